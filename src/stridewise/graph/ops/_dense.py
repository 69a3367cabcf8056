"""The head of a classifier: a matrix product, a bias and a softmax."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...common.checks import Shape, check_shape, choice
from ...common.dtypes import FLOAT32, HALVES
from ...errors import InvalidArgumentError
from .._op import Attrs, AttrSetter, Result, merged
from .._scope import Scope
from . import _shapes
from ._glue import FLOATING, NUMBERS, Attributes, _Glue
from ._known import Operand, length_of
from ._reductions import Sum
from ._searches import Text

# For each data format, the axis of the channels and the lowest rank.
_LAYOUTS = {"NHWC": (-1, 2), "NCHW": (1, 3)}


def _widened(x: np.ndarray) -> np.ndarray:
    """Halves are computed in float32, and rounded once."""
    return x.astype(FLOAT32) if x.dtype in HALVES else x


def _matrix_shape(name: str, matrix: Operand, is_transposed: bool) -> Shape:
    shape = (None, None) if matrix.shape is None else matrix.shape
    if len(shape) != 2:
        raise InvalidArgumentError(f"{name} has shape {shape}; it must be a matrix")
    return shape[::-1] if is_transposed else shape


@dataclass
class _MatMulAttrs(Attrs):
    transpose_a_: bool = False
    transpose_b_: bool = False
    grad_a_: bool = False
    grad_b_: bool = False


class MatMul(_Glue):
    """The product of the matrices `a` and `b`, each transposed first if its attr says so.

    `grad_a` and `grad_b` are hints for TensorFlow's compiler, and change no value.
    """

    Attrs = _MatMulAttrs
    transpose_a = AttrSetter()
    transpose_b = AttrSetter()
    grad_a = AttrSetter()
    grad_b = AttrSetter()
    _inputs = {"a": "T", "b": "T"}
    _defaults = merged(_MatMulAttrs, None)
    _kinds = NUMBERS
    product = Result()

    def __init__(
        self,
        scope: Scope,
        a: Any,
        b: Any,
        attrs: _MatMulAttrs | None = None,
        *,
        transpose_a: bool | None = None,
        transpose_b: bool | None = None,
        grad_a: bool | None = None,
        grad_b: bool | None = None,
    ) -> None:
        optional = merged(
            _MatMulAttrs,
            attrs,
            transpose_a=transpose_a,
            transpose_b=transpose_b,
            grad_a=grad_a,
            grad_b=grad_b,
        )
        self._build(scope, [a, b], **optional)

    @staticmethod
    def _shape(attrs: Attributes, a: Operand, b: Operand) -> Shape:
        if attrs["T"] in (np.int8, np.int16):
            raise InvalidArgumentError(
                f"its inputs have dtype {attrs['T']}; signed integers must be int32 or int64"
            )
        rows, columns_of_a = _matrix_shape("a", a, attrs["transpose_a"])
        rows_of_b, columns = _matrix_shape("b", b, attrs["transpose_b"])
        if None not in (columns_of_a, rows_of_b) and columns_of_a != rows_of_b:
            raise InvalidArgumentError(
                f"a has shape {a.shape} and b has shape {b.shape}; after any transposing, "
                f"the {columns_of_a} columns of a must match the {rows_of_b} rows of b"
            )
        return rows, columns

    @staticmethod
    def _compute(attrs: Attributes, shape: Shape, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return _widened(a.T if attrs["transpose_a"] else a) @ _widened(b.T if attrs["transpose_b"] else b)


def _channel_axis(attrs: Attributes, name: str, shape: Shape | None) -> int:
    data_format = choice("data_format", attrs["data_format"], _LAYOUTS)
    axis, lowest_rank = _LAYOUTS[data_format]
    if shape is not None and len(shape) < lowest_rank:
        raise InvalidArgumentError(
            f"{name} has shape {shape}; in {data_format} it must have at least {lowest_rank} axes"
        )
    return axis if shape is None else axis % len(shape)


@dataclass
class _BiasAttrs(Attrs):
    data_format_: Text = "NHWC"


class BiasAdd(_Glue):
    """`value` plus the vector `bias`, which runs along the last axis, or in "NCHW" along axis 1."""

    Attrs = _BiasAttrs
    data_format = AttrSetter()
    _inputs = {"value": "T", "bias": "T"}
    _defaults = merged(_BiasAttrs, None)
    _kinds = NUMBERS

    def __init__(
        self,
        scope: Scope,
        value: Any,
        bias: Any,
        attrs: _BiasAttrs | None = None,
        *,
        data_format: Text | None = None,
    ) -> None:
        self._build(scope, [value, bias], **merged(_BiasAttrs, attrs, data_format=data_format))

    @staticmethod
    def _shape(attrs: Attributes, value: Operand, bias: Operand) -> Shape | None:
        axis = _channel_axis(attrs, "value", value.shape)
        channels = length_of("bias", bias)
        if value.shape is None or channels is None:
            return value.shape
        check_shape("bias", bias.shape, (value.shape[axis],), "the channels'")
        return _shapes.replaced(value.shape, axis, channels)

    @staticmethod
    def _compute(attrs: Attributes, shape: Shape, value: np.ndarray, bias: np.ndarray) -> np.ndarray:
        later_axes = value.ndim - 1 - _channel_axis(attrs, "value", shape)
        return value + bias.reshape(len(bias), *[1] * later_axes)


class BiasAddGrad(_Glue):
    """The gradient of `BiasAdd` for its bias: the sum over all axes but that of the channels."""

    _inputs = {"out_backprop": "T"}
    _defaults = BiasAdd._defaults
    _kinds = NUMBERS

    @staticmethod
    def _shape(attrs: Attributes, grad: Operand) -> Shape:
        axis = _channel_axis(attrs, "out_backprop", grad.shape)
        return (None if grad.shape is None else grad.shape[axis],)

    @staticmethod
    def _compute(attrs: Attributes, shape: Shape, grad: np.ndarray) -> np.ndarray:
        channels = _channel_axis(attrs, "out_backprop", grad.shape)
        return Sum._reduce(grad, tuple(axis for axis in range(grad.ndim) if axis != channels))


class Softmax(_Glue):
    """`exp(logits)`, divided by its sum along the last axis. Large logits do not overflow."""

    _inputs = {"logits": "T"}
    _kinds = FLOATING
    softmax = Result()

    def __init__(self, scope: Scope, logits: Any) -> None:
        self._build(scope, [logits])

    @staticmethod
    def _shape(attrs: Attributes, logits: Operand) -> Shape | None:
        if logits.shape == ():
            raise InvalidArgumentError("logits has shape (); it must have at least one axis")
        return logits.shape

    @staticmethod
    def _compute(attrs: Attributes, shape: Shape, logits: np.ndarray) -> np.ndarray:
        logits = _widened(logits)
        weights = np.exp(logits - logits.max(-1, keepdims=True, initial=-np.inf))
        return weights / weights.sum(-1, np.float64, keepdims=True)
