"""Sums, products and extremes along axes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...common.checks import Shape
from ...common.dtypes import FLOAT64, FLOATS, limits
from .._op import Attrs, AttrSetter, merged
from .._scope import Scope
from . import _shapes
from ._glue import INEXACT, NUMBERS, REALS, Attributes, _Glue
from ._known import Operand, constant_of, scalar_of


def _wide(x: np.ndarray) -> np.dtype:
    return FLOAT64 if x.dtype in FLOATS else x.dtype


@dataclass
class _ReductionAttrs(Attrs):
    keep_dims_: bool = False


class _Reduction(_Glue):
    Attrs = _ReductionAttrs
    keep_dims = AttrSetter()
    _inputs = {"input": "T", "axis": "Tidx"}
    _defaults = {"keep_dims": False}
    _kinds = NUMBERS
    _shape = staticmethod(
        lambda attrs, x, axis: _shapes.reduced(x.shape, constant_of(axis), attrs["keep_dims"])
    )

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

    @staticmethod
    def _reduce(x: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
        raise NotImplementedError

    @classmethod
    def _compute(cls, attrs: Attributes, shape: Shape, x: np.ndarray, axis: np.ndarray) -> np.ndarray:
        axes = _shapes.axes_of(axis, x.ndim)
        return np.reshape(cls._reduce(x, axes), shape) if axes else x


class Sum(_Reduction):
    """The sum over some axes. Floats add up in float64."""

    _reduce = staticmethod(lambda x, axes: x.sum(axes, _wide(x)))


class Mean(_Reduction):
    """The mean of floats over some axes."""

    _kinds = INEXACT
    _reduce = staticmethod(lambda x, axes: x.sum(axes, _wide(x)) / math.prod(x.shape[a] for a in axes))


class Prod(_Reduction):
    """The product over some axes. Floats multiply in float64. Its gradient needs constant axes."""

    _reduce = staticmethod(lambda x, axes: x.prod(axes, _wide(x)))


class Max(_Reduction):
    """The largest over some axes, or NaN. Ties share the gradient."""

    _kinds = REALS
    _reduce = staticmethod(lambda x, axes: x.max(axes, initial=limits(x.dtype)[0]))


class Min(_Reduction):
    """The smallest over some axes, or NaN. Ties share the gradient."""

    _kinds = REALS
    _reduce = staticmethod(lambda x, axes: x.min(axes, initial=limits(x.dtype)[1]))


class Cumprod(_Glue):
    """Running products along an axis: from its end if `reverse`, and without each item if `exclusive`."""

    _inputs = {"x": "T", "axis": "Tidx"}
    _defaults = {"exclusive": False, "reverse": False}
    _kinds = NUMBERS

    @staticmethod
    def _shape(attrs: Attributes, x: Operand, axis: Operand) -> Shape | None:
        _shapes.axis_in(x.shape, scalar_of("axis", axis))
        return x.shape

    @staticmethod
    def _compute(attrs: Attributes, shape: Shape, x: np.ndarray, axis: np.ndarray) -> np.ndarray:
        order = slice(None, None, -1 if attrs["reverse"] else 1)
        factors = np.moveaxis(x, axis.item(), 0)[order]
        if attrs["exclusive"]:
            factors = np.concatenate([np.ones_like(factors[:1]), factors[:-1]])
        return np.moveaxis(np.cumprod(factors, 0, _wide(x))[order], 0, axis.item())
