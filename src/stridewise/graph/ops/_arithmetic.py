"""The few arithmetic and shape ops that a loss, an erosion and their gradients need."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ...checks import check_shape, integers, show, sizes
from ...dtypes import BOOL, FLOAT64, FLOATS
from ...errors import InvalidArgumentError
from ...memory import check_size
from .._nodes import Node, Output, Spec
from .._op import Attrs, Gradients, Kernel, Op, Result, as_shape, constant_of, is_known, length_of, merged
from .._scope import Scope
from . import _shapes
from ._basics import shape_of


def _check_numbers(dtype: np.dtype, floats_only: bool = False) -> None:
    if dtype == BOOL or (floats_only and dtype.kind in "iu"):
        raise InvalidArgumentError(
            f"its inputs have dtype {dtype}; they must be {'floats' if floats_only else 'numbers'}"
        )


def ones_like(scope: Scope, x: Output) -> Output:
    return BroadcastTo(scope, np.ones((), x.dtype), shape_of(scope, x)).output


def zeros_like(scope: Scope, x: Output) -> Output:
    return BroadcastTo(scope, np.zeros((), x.dtype), shape_of(scope, x)).output


def unbroadcast(scope: Scope, grad: Output, x: Output) -> Output:
    """Sum a gradient over the axes along which `x` was repeated."""
    if is_known(x.shape) and x.shape == grad.shape:
        return grad
    shape = shape_of(scope, x)
    if is_known(x.shape) and is_known(grad.shape):
        axes: Any = _shapes.repeated_axes(x.shape, grad.shape)
    else:
        axes = BroadcastGradientArgs(scope, shape, shape_of(scope, grad)).r0
    return Reshape(scope, Sum(scope, grad, axes), shape).output


class _Unary(Op):
    _inputs = {"x": "T"}
    _function: ClassVar[Any]
    y = Result()

    def __init__(self, scope: Scope, x: Any) -> None:
        self._build(scope, [x])

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> Spec:
        _check_numbers(attrs["T"])
        return Spec(attrs["T"], inputs[0].shape)

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        return lambda x: np.asarray(cls._function(x))


class Neg(_Unary):
    """`-x`."""

    _function = np.negative

    @classmethod
    def _gradient(cls, scope: Scope, node: Node, grad: Output) -> Gradients:
        return [lambda: Neg(scope, grad)]


class Square(_Unary):
    """`x * x`."""

    _function = np.square

    @classmethod
    def _gradient(cls, scope: Scope, node: Node, grad: Output) -> Gradients:
        return [lambda: Mul(scope, grad, Mul(scope, node.inputs[0], 2))]


class ZerosLike(_Unary):
    """Zeros of the shape and dtype of `x`."""

    _function = staticmethod(np.zeros_like)


class _Binary(Op):
    _inputs = {"x": "T", "y": "T"}
    _ufunc: ClassVar[np.ufunc]
    # Each gives a gradient from (scope, grad, x, y), in the broadcast shape.
    _partials: ClassVar[tuple[Callable[..., Any], Callable[..., Any]]]
    z = Result()

    def __init__(self, scope: Scope, x: Any, y: Any) -> None:
        self._build(scope, [x, y])

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> Spec:
        _check_numbers(attrs["T"], floats_only=cls._ufunc is np.divide)
        return Spec(attrs["T"], _shapes.broadcast(inputs[0].shape, inputs[1].shape))

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        def compute(x: np.ndarray, y: np.ndarray) -> np.ndarray:
            check_size(_shapes.broadcast(x.shape, y.shape) or (), x.dtype)
            return np.asarray(cls._ufunc(x, y))

        return compute

    @classmethod
    def _gradient(cls, scope: Scope, node: Node, grad: Output) -> Gradients:
        def rule(position: int) -> Output:
            whole = scope.graph._find_output(cls._partials[position](scope, grad, *node.inputs))
            return unbroadcast(scope, whole, node.inputs[position])

        return [lambda: rule(0), lambda: rule(1)]


class Add(_Binary):
    """`x + y`, with broadcasting."""

    _ufunc, _partials = np.add, (lambda s, g, x, y: g, lambda s, g, x, y: g)


class AddV2(_Binary):
    """`Add`, as TensorFlow 2 writes it."""

    _ufunc, _partials = Add._ufunc, Add._partials


class Sub(_Binary):
    """`x - y`, with broadcasting."""

    _ufunc, _partials = np.subtract, (lambda s, g, x, y: g, lambda s, g, x, y: Neg(s, g))


class Mul(_Binary):
    """`x * y`, with broadcasting."""

    _ufunc, _partials = np.multiply, (lambda s, g, x, y: Mul(s, g, y), lambda s, g, x, y: Mul(s, g, x))


class RealDiv(_Binary):
    """`x / y` of floats, with broadcasting."""

    _ufunc = np.divide
    _partials = (
        lambda s, g, x, y: RealDiv(s, g, y),
        lambda s, g, x, y: Mul(s, g, RealDiv(s, RealDiv(s, Neg(s, x), y), y)),
    )


class AddN(Op):
    """The sum of tensors of one shape."""

    sum = Result()

    def __init__(self, scope: Scope, inputs: Sequence[Any]) -> None:
        if not isinstance(inputs, list | tuple):
            raise InvalidArgumentError(f"the inputs of AddN must be a list, got {show(inputs)}")
        self._build(scope, inputs)

    @classmethod
    def _signature(cls, count: int) -> Sequence[tuple[str, str]]:
        if count == 0:
            raise InvalidArgumentError("inputs must not be empty")
        return [(f"inputs[{i}]", "T") for i in range(count)]

    @staticmethod
    def _common_shape(terms: Sequence[Any]) -> Any:
        shape = None
        for i, term in enumerate(terms):
            check_shape(f"inputs[{i}]", term.shape, shape, "the other inputs'")
            shape = (
                shape
                if term.shape is None
                else term.shape
                if shape is None
                else _shapes.broadcast(shape, term.shape)
            )
        return shape

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> Spec:
        _check_numbers(attrs["T"])
        attrs["N"] = len(inputs)
        return Spec(attrs["T"], cls._common_shape(inputs))

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        def compute(*terms: np.ndarray) -> np.ndarray:
            cls._common_shape(terms)
            return np.asarray(functools.reduce(np.add, terms))

        return compute

    @classmethod
    def _gradient(cls, scope: Scope, node: Node, grad: Output) -> Gradients:
        return [lambda: grad] * len(node.inputs)


@dataclass
class _ReductionAttrs(Attrs):
    keep_dims_: bool = False

    def keep_dims(self, value: bool) -> "_ReductionAttrs":
        return self._with(keep_dims=value)


class _Reduction(Op):
    Attrs, keep_dims = _ReductionAttrs, staticmethod(_ReductionAttrs().keep_dims)
    _inputs, _defaults = {"input": "T", "axis": "Tidx"}, {"keep_dims": False}
    _averages: ClassVar[bool]

    def __init__(
        self,
        scope: Scope,
        input: Any,
        axis: Any,
        attrs: _ReductionAttrs | None = None,
        *,
        keep_dims: bool | None = None,
    ) -> None:
        self._build(scope, [input, axis], **merged(_ReductionAttrs, attrs, keep_dims=keep_dims))

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> Spec:
        _check_numbers(attrs["T"], floats_only=cls._averages)
        attrs["keep_dims"] = bool(attrs["keep_dims"])
        return Spec(attrs["T"], _shapes.reduced(inputs[0].shape, constant_of(inputs[1]), attrs["keep_dims"]))

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        def compute(x: np.ndarray, axis: np.ndarray) -> np.ndarray:
            axes = _shapes.axes_of(axis, x.ndim)
            if not axes:
                return x
            total = x.sum(axes, FLOAT64 if x.dtype in FLOATS else x.dtype, keepdims=node.attrs["keep_dims"])
            return np.asarray(total / math.prod(x.shape[a] for a in axes) if cls._averages else total).astype(
                x.dtype
            )

        return compute

    @classmethod
    def _gradient(cls, scope: Scope, node: Node, grad: Output) -> Gradients:
        def rule() -> Op:
            x, axis = node.inputs
            kept: Any = _shapes.reduced(x.shape, constant_of(axis), True)
            if is_known(x.shape) and is_known(kept):
                counts: Any = math.prod(x.shape or ()) / max(math.prod(kept), 1)
            else:
                counts = Sum(scope, ones_like(scope, x), axis, keep_dims=True).output
                kept = shape_of(scope, counts)
            spread = Reshape(scope, grad, kept)
            return BroadcastTo(
                scope, RealDiv(scope, spread, counts) if cls._averages else spread, shape_of(scope, x)
            )

        return [rule]


class Sum(_Reduction):
    """The sum over some axes. Floats add up in float64."""

    _averages = False


class Mean(_Reduction):
    """The mean of floats over some axes."""

    _averages = True


class _Rearrangement(Op):
    """An op of a tensor and a vector of integers, from which its shape follows."""

    _rule: ClassVar[Any]
    _function: ClassVar[Any]

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> Spec:
        return Spec(attrs["T"], cls._rule(inputs[0].shape, as_shape(list(cls._inputs)[1], inputs[1])))

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        def compute(x: np.ndarray, vector: np.ndarray) -> np.ndarray:
            values = integers(list(cls._inputs)[1], vector)
            check_size(cls._rule(x.shape, values), x.dtype)
            return cls._function(x, values)

        return compute


class Reshape(_Rearrangement):
    """The same items in another shape. One size may be -1."""

    _inputs, _rule, _function = (
        {"tensor": "T", "shape": "Tshape"},
        staticmethod(_shapes.reshaped),
        staticmethod(np.reshape),
    )

    def __init__(self, scope: Scope, tensor: Any, shape: Any) -> None:
        self._build(scope, [tensor, shape])

    @classmethod
    def _gradient(cls, scope: Scope, node: Node, grad: Output) -> Gradients:
        return [lambda: Reshape(scope, grad, shape_of(scope, node.inputs[0]))]


class BroadcastTo(_Rearrangement):
    """A tensor, repeated to fill a shape."""

    _inputs, _rule, _function = (
        {"input": "T", "shape": "Tidx"},
        staticmethod(_shapes.broadcast_to),
        staticmethod(np.broadcast_to),
    )

    def __init__(self, scope: Scope, input: Any, shape: Any) -> None:
        self._build(scope, [input, shape])

    @classmethod
    def _gradient(cls, scope: Scope, node: Node, grad: Output) -> Gradients:
        return [lambda: unbroadcast(scope, grad, node.inputs[0])]


class Tile(_Rearrangement):
    """Copies of a tensor, `multiples` along each axis."""

    _inputs, _rule, _function = (
        {"input": "T", "multiples": "Tmultiples"},
        staticmethod(_shapes.tiled),
        staticmethod(np.tile),
    )

    def __init__(self, scope: Scope, input: Any, multiples: Any) -> None:
        self._build(scope, [input, multiples])

    @classmethod
    def _gradient(cls, scope: Scope, node: Node, grad: Output) -> Gradients:
        def rule() -> Op:
            shape, multiples = node.inputs[0].shape, constant_of(node.inputs[1])
            if shape is None or multiples is None or shape.count(None) > 1:
                raise InvalidArgumentError(
                    f"the gradient of {node.name!r} (Tile) needs constant multiples and at most one "
                    "unknown size"
                )
            split = [-1 if size is None else size for pair in zip(multiples.tolist(), shape) for size in pair]
            return Sum(scope, Reshape(scope, grad, split), range(0, len(split), 2))

        return [rule]


class ReverseV2(Op):
    """A tensor, reversed along some axes."""

    _inputs = {"tensor": "T", "axis": "Tidx"}

    def __init__(self, scope: Scope, tensor: Any, axis: Any) -> None:
        self._build(scope, [tensor, axis])

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> Spec:
        length_of("axis", inputs[1])
        _shapes.reduced(inputs[0].shape, constant_of(inputs[1]), True)
        return Spec(attrs["T"], inputs[0].shape)

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        return lambda x, axis: np.asarray(np.flip(x, _shapes.axes_of(axis, x.ndim)))

    @classmethod
    def _gradient(cls, scope: Scope, node: Node, grad: Output) -> Gradients:
        return [lambda: ReverseV2(scope, grad, node.inputs[1])]


class BroadcastGradientArgs(Op):
    """For each of two shapes, the axes along which broadcasting repeats it."""

    _inputs = {"s0": "T", "s1": "T"}
    r0, r1 = Result(0), Result(1)

    def __init__(self, scope: Scope, s0: Any, s1: Any) -> None:
        self._build(scope, [s0, s1])

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> list[Spec]:
        return [Spec(attrs["T"], (None,))] * 2

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        def compute(s0: np.ndarray, s1: np.ndarray) -> list[np.ndarray]:
            shapes = sizes("s0", s0), sizes("s1", s1)
            return [
                np.array(_shapes.repeated_axes(shape, _shapes.broadcast(*shapes)), s0.dtype)
                for shape in shapes
            ]

        return compute
