"""Constants, placeholders and the ops that compute nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...common.checks import integer, show
from ...common.dtypes import INT32
from ...errors import InvalidArgumentError
from .._nodes import Node, Output, Spec
from .._op import Attrs, AttrSetter, Kernel, Op, merged
from .._operands import checked_dtype, literal
from .._scope import Scope
from ._glue import Attributes, _Glue


def partial_shape(shape: Any) -> tuple[int | None, ...] | None:
    """A checked shape. None or -1 is an unknown size, and None for the whole an unknown rank."""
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
        dtype = None if attrs.get("dtype") is None else checked_dtype("dtype", attrs["dtype"])
        value = literal("value", attrs["value"], dtype)
        value = np.array(value, checked_dtype("value", value.dtype), order="C")
        value.flags.writeable = False
        attrs.update(value=value, dtype=value.dtype)
        return Spec(value.dtype, value.shape)


@dataclass
class _PlaceholderAttrs(Attrs):
    shape_: Any = None


class Placeholder(Op):
    """A tensor that each run feeds."""

    Attrs = _PlaceholderAttrs
    shape = AttrSetter()
    _required = ("dtype",)
    _defaults = {"shape": None}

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
    _passes_handles = True

    def __init__(self, scope: Scope, input: Any) -> None:
        self._build(scope, [input])

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> Spec:
        return Spec(inputs[0].dtype, inputs[0].shape, inputs[0]._variable)

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        return lambda x: x


class IdentityN(Op):
    """`Identity` for inputs of any dtypes. It stands for a call, once the function has been inlined."""

    _passes_handles = True

    @classmethod
    def _signature(cls, count: int) -> Sequence[tuple[str, str]]:
        return [(f"input[{i}]", f"T[{i}]") for i in range(count)]

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> list[Spec]:
        attrs["T"] = tuple(attrs.pop(attr) for _, attr in cls._signature(len(inputs)))
        return [Spec(tensor.dtype, tensor.shape, tensor._variable) for tensor in inputs]

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        return lambda *values: values[0] if len(values) == 1 else values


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


class _Measure(_Glue):
    _inputs = {"input": "T"}
    _defaults = {"out_type": INT32}
    _dtype_attr = "out_type"


def _sizes(attrs: Attributes, sizes: object) -> np.ndarray:
    return literal("the shape", sizes, attrs["out_type"])


class Shape(_Measure):
    """The shape of a tensor, as a vector."""

    Attrs = _ShapeAttrs
    out_type = AttrSetter()
    _shape = staticmethod(lambda attrs, x: (None if x.shape is None else len(x.shape),))
    _compute = staticmethod(lambda attrs, shape, x: _sizes(attrs, list(x.shape)))

    def __init__(
        self, scope: Scope, input: Any, attrs: _ShapeAttrs | None = None, *, out_type: DTypeLike | None = None
    ) -> None:
        self._build(scope, [input], **merged(_ShapeAttrs, attrs, out_type=out_type))


class ShapeN(_Measure):
    """The shapes of several tensors."""

    _inputs = {"input[]": "T"}
    _shape = staticmethod(lambda attrs, *tensors: [Shape._shape(attrs, x) for x in tensors])
    _compute = staticmethod(lambda attrs, shapes, *arrays: [_sizes(attrs, list(x.shape)) for x in arrays])


class Size(_Measure):
    """The number of a tensor's items."""

    _shape = staticmethod(lambda attrs, x: ())
    _compute = staticmethod(lambda attrs, shape, x: _sizes(attrs, x.size))


class Rank(Op):
    """The number of a tensor's axes."""

    _inputs = {"input": "T"}

    def __init__(self, scope: Scope, input: Any) -> None:
        self._build(scope, [input])

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> Spec:
        return Spec(INT32, ())

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        return lambda x: np.array(x.ndim, INT32)
