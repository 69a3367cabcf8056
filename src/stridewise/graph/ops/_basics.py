"""Constants, placeholders and the ops that compute nothing."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...checks import integer, show
from ...errors import InvalidArgumentError
from .._nodes import Node, Output, Spec
from .._op import INDEX_TYPES, Attrs, Gradients, Kernel, Op, checked_dtype, is_known, literal, merged
from .._scope import Scope


def partial_shape(shape: Any) -> tuple[int | None, ...] | None:
    """None or -1 is an unknown size; None for the whole is an unknown rank."""
    if shape is None:
        return None
    if isinstance(shape, str | bytes) or not hasattr(shape, "__len__") or getattr(shape, "ndim", 1) != 1:
        raise InvalidArgumentError(f"shape must be a sequence of sizes, got {show(shape)}")
    return tuple(
        None if n is None or integer("a size in shape", n, least=-1) == -1 else int(n) for n in shape
    )


class Const(Op):
    """A value, copied when the op is built."""

    _required = ("value",)

    def __init__(self, scope: Scope, value: Any, dtype: DTypeLike | None = None) -> None:
        self._build(scope, (), value=value, dtype=dtype)

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> Spec:
        value = literal(
            "value",
            attrs["value"],
            None if attrs.get("dtype") is None else checked_dtype("dtype", attrs["dtype"]),
        )
        value = np.array(value, checked_dtype("value", value.dtype), order="C")
        value.flags.writeable = False
        attrs.update(value=value, dtype=value.dtype)
        return Spec(value.dtype, value.shape)


@dataclass
class _PlaceholderAttrs(Attrs):
    shape_: Any = None

    def shape(self, value: Any) -> "_PlaceholderAttrs":
        return self._with(shape=value)


class Placeholder(Op):
    """A tensor that each run feeds."""

    Attrs, shape = _PlaceholderAttrs, staticmethod(_PlaceholderAttrs().shape)
    _required, _defaults = ("dtype",), {"shape": None}

    def __init__(
        self, scope: Scope, dtype: DTypeLike, attrs: _PlaceholderAttrs | None = None, *, shape: Any = None
    ) -> None:
        self._build(scope, (), dtype=dtype, **merged(_PlaceholderAttrs, attrs, shape=shape))

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> Spec:
        attrs.update(dtype=checked_dtype("dtype", attrs["dtype"]), shape=partial_shape(attrs["shape"]))
        return Spec(attrs["dtype"], attrs["shape"])


class Identity(Op):
    """Its input, under a new name or after some control dependencies."""

    _inputs = {"input": "T"}

    def __init__(self, scope: Scope, input: Any) -> None:
        self._build(scope, [input])

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> Spec:
        return Spec(inputs[0].dtype, inputs[0].shape, inputs[0]._variable)

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        return lambda x: x

    @classmethod
    def _gradient(cls, scope: Scope, node: Node, grad: Output) -> Gradients:
        return [lambda: grad]


class NoOp(Op):
    """Does nothing. Running it runs its control dependencies."""

    def __init__(self, scope: Scope) -> None:
        self._build(scope, ())

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> list[Spec]:
        return []

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        return lambda: None


@dataclass
class _ShapeAttrs(Attrs):
    out_type_: DTypeLike = np.int32

    def out_type(self, value: DTypeLike) -> "_ShapeAttrs":
        return self._with(out_type=value)


class Shape(Op):
    """The shape of a tensor, as a vector."""

    Attrs, out_type = _ShapeAttrs, staticmethod(_ShapeAttrs().out_type)
    _inputs, _defaults = {"input": "T"}, {"out_type": np.int32}

    def __init__(
        self, scope: Scope, input: Any, attrs: _ShapeAttrs | None = None, *, out_type: DTypeLike | None = None
    ) -> None:
        self._build(scope, [input], **merged(_ShapeAttrs, attrs, out_type=out_type))

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> Spec:
        attrs["out_type"] = checked_dtype("out_type", attrs["out_type"])
        if attrs["out_type"] not in INDEX_TYPES:
            raise InvalidArgumentError(f"out_type must be int32 or int64, got {attrs['out_type']}")
        return Spec(attrs["out_type"], (None if inputs[0].shape is None else len(inputs[0].shape),))

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        return lambda x: literal("the shape", list(x.shape), node.attrs["out_type"])


def shape_of(scope: Scope, x: Output, dtype: DTypeLike = np.int64) -> Output:
    """A constant where possible, so that `x` need not be computed for it."""
    return (
        Const(scope, list(x.shape or ()), dtype) if is_known(x.shape) else Shape(scope, x, out_type=dtype)
    ).output
