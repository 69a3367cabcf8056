"""The ops that join tensors, and those that split one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...common.checks import Shape, integer, sizes
from ...errors import InvalidArgumentError
from .._op import Attrs, AttrSetter, merged
from .._scope import Scope
from . import _shapes
from ._glue import Attributes, _Glue
from ._known import Operand, scalar_of

_MAX_PARTS = 2**16


@dataclass
class _PackAttrs(Attrs):
    axis_: int = 0


class Pack(_Glue):
    """A list of tensors of one shape, stacked along a new `axis`, by default the first."""

    Attrs = _PackAttrs
    axis = AttrSetter()
    _inputs = {"values[]": "T"}
    _defaults = {"axis": 0}
    _compute = staticmethod(lambda attrs, shape, *values: np.stack(values, attrs["axis"]))

    def __init__(
        self, scope: Scope, values: Sequence[Any], attrs: _PackAttrs | None = None, *, axis: int | None = None
    ) -> None:
        self._build(scope, self._listed("values", values), **merged(_PackAttrs, attrs, axis=axis))

    @staticmethod
    def _shape(attrs: Attributes, *values: Operand) -> Shape | None:
        shape = _shapes.common("values", [value.shape for value in values])
        return _shapes.inserted(shape, attrs["axis"], len(values))


def _joined(shapes: Sequence[Shape | None], axis: int | None) -> Shape | None:
    if axis is None:
        return next(((None,) * len(shape) for shape in shapes if shape is not None), None)
    across = _shapes.common("values", [_shapes.replaced(shape, axis, None) for shape in shapes])
    lengths = [None if shape is None else shape[axis] for shape in shapes]
    return _shapes.replaced(across, axis, None if None in lengths else sum(lengths))  # type: ignore[arg-type]


class ConcatV2(_Glue):
    """A list of tensors, joined along `axis`. Their other sizes must agree."""

    _inputs = {"values[]": "T", "axis": "Tidx"}
    _shape = staticmethod(
        lambda attrs, *ins: _joined([x.shape for x in ins[:-1]], scalar_of("axis", ins[-1]))
    )
    _compute = staticmethod(lambda attrs, shape, *ins: np.concatenate(ins[:-1], ins[-1].item()))

    def __init__(self, scope: Scope, values: Sequence[Any], axis: Any) -> None:
        self._build(scope, [*self._listed("values", values), axis])


class ConcatOffset(_Glue):
    """For each of some shapes, where a tensor of that shape starts once they are joined."""

    _inputs = {"concat_dim": "int32", "shape[]": "shape_type"}
    _dtype_attr = "shape_type"
    _shape = staticmethod(lambda attrs, axis, *shapes: [shape.shape for shape in shapes])

    @staticmethod
    def _compute(attrs: Attributes, _: object, concat_dim: np.ndarray, *shapes: np.ndarray) -> np.ndarray:
        axis = scalar_of("concat_dim", concat_dim)
        _joined([sizes("shape", shape) for shape in shapes], axis)
        offsets = np.zeros_like(shapes)
        offsets[1:, axis] = np.cumsum([shape[axis] for shape in shapes[:-1]])
        return offsets


def _parts(attrs: Attributes, name: str) -> int:
    if (count := integer(name, attrs[name], least=1)) > _MAX_PARTS:
        raise InvalidArgumentError(f"{name} must be at most {_MAX_PARTS}, got {count}")
    return count


class Unpack(_Glue):
    """The `num` tensors that `Pack` would stack along `axis`."""

    _inputs = {"value": "T"}
    _required = ("num",)
    _defaults = {"axis": 0}
    _compute = staticmethod(lambda attrs, shapes, x: np.moveaxis(x, attrs["axis"], 0))

    @staticmethod
    def _shape(attrs: Attributes, x: Operand) -> list[Shape | None]:
        count = _parts(attrs, "num")
        axis = _shapes.axis_in(x.shape, attrs["axis"])
        if x.shape is not None and x.shape[attrs["axis"]] not in (count, None):
            raise InvalidArgumentError(f"num is {count}; it must be the size of axis {axis} of {x.shape}")
        return [_shapes.reduced(x.shape, np.array(attrs["axis"]), False)] * count


class Split(_Glue):
    """`num_split` equal parts along an axis."""

    _inputs = {"split_dim": "int32", "value": "T"}
    _required = ("num_split",)
    _compute = staticmethod(lambda attrs, shapes, axis, x: np.split(x, len(shapes), axis.item()))

    @staticmethod
    def _shape(attrs: Attributes, split_dim: Operand, x: Operand) -> list[Shape | None]:
        count = _parts(attrs, "num_split")
        axis = _shapes.axis_in(x.shape, scalar_of("split_dim", split_dim))
        if x.shape is None or axis is None:
            return [None if x.shape is None else (None,) * len(x.shape)] * count
        size = x.shape[axis]
        if (size or 0) % count:
            raise InvalidArgumentError(f"num_split is {count}; it must divide axis {axis} of {x.shape}")
        return [_shapes.replaced(x.shape, axis, size and size // count)] * count
