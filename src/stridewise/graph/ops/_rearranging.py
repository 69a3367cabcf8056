"""The ops that give one tensor's items another shape or order."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...common.checks import Indices, Shape, check_shape
from ...errors import InvalidArgumentError
from .._op import Attrs, AttrSetter, merged
from .._scope import Scope
from . import _shapes
from ._glue import Attributes, _Glue
from ._known import MAX_RANK, Operand, constant_of, entries_of, items_of, length_of, scalar_of


class _Reshaping(_Glue):
    _compute = staticmethod(lambda attrs, shape, x, *others: x.reshape(shape))


class Reshape(_Reshaping):
    """The same items in another shape. One size may be -1."""

    _inputs = {"tensor": "T", "shape": "Tshape"}
    _shape = staticmethod(lambda attrs, x, shape: _shapes.reshaped(x.shape, entries_of("shape", shape)))

    def __init__(self, scope: Scope, tensor: Any, shape: Any) -> None:
        self._build(scope, [tensor, shape])


class ExpandDims(_Reshaping):
    """`input` with a new axis of size 1, at `axis` of the result."""

    _inputs = {"input": "T", "axis": "Tdim"}
    _shape = staticmethod(lambda attrs, x, axis: _shapes.inserted(x.shape, scalar_of("axis", axis), 1))

    def __init__(self, scope: Scope, input: Any, axis: Any) -> None:
        self._build(scope, [input, axis])


@dataclass
class _SqueezeAttrs(Attrs):
    axis_: Indices = ()


class Squeeze(_Reshaping):
    """`input` without the axes in the list `axis`, which must have size 1; by default, without all such."""

    Attrs = _SqueezeAttrs
    axis = AttrSetter()
    _inputs = {"input": "T"}
    _defaults = {"squeeze_dims": ()}

    def __init__(
        self, scope: Scope, input: Any, attrs: _SqueezeAttrs | None = None, *, axis: Indices | None = None
    ) -> None:
        self._build(scope, [input], squeeze_dims=merged(_SqueezeAttrs, attrs, axis=axis)["axis"])

    @staticmethod
    def _shape(attrs: Attributes, x: Operand) -> Shape | None:
        if x.shape is None or (None in x.shape and not attrs["squeeze_dims"]):
            return None
        axes = {_shapes.axis_in(x.shape, axis) for axis in attrs["squeeze_dims"]}
        if any(size not in (1, None) for axis, size in enumerate(x.shape) if axis in axes):
            raise InvalidArgumentError(
                f"axis is {list(attrs['squeeze_dims'])}; shape {x.shape} must have size 1 there"
            )
        return tuple(size for axis, size in enumerate(x.shape) if (axis not in axes if axes else size != 1))


class BroadcastTo(_Glue):
    """A tensor, repeated to fill a shape."""

    _inputs = {"input": "T", "shape": "Tidx"}
    _shape = staticmethod(lambda attrs, x, shape: _shapes.broadcast_to(x.shape, entries_of("shape", shape)))
    _compute = staticmethod(lambda attrs, shape, x, _: np.broadcast_to(x, shape))

    def __init__(self, scope: Scope, input: Any, shape: Any) -> None:
        self._build(scope, [input, shape])


class Fill(_Glue):
    """A tensor of shape `dims` that holds the scalar `value` everywhere."""

    _inputs = {"dims": "index_type", "value": "T"}
    _compute = staticmethod(lambda attrs, shape, dims, value: np.broadcast_to(value, shape))

    def __init__(self, scope: Scope, dims: Any, value: Any) -> None:
        self._build(scope, [dims, value])

    @staticmethod
    def _shape(attrs: Attributes, dims: Operand, value: Operand) -> Shape | None:
        check_shape("value", value.shape, (), "a scalar's")
        return _shapes.broadcast_to((), entries_of("dims", dims))


class Tile(_Glue):
    """Copies of a tensor, `multiples` along each axis."""

    _inputs = {"input": "T", "multiples": "Tmultiples"}
    _shape = staticmethod(lambda attrs, x, counts: _shapes.tiled(x.shape, entries_of("multiples", counts)))
    _compute = staticmethod(lambda attrs, shape, x, counts: np.tile(x, counts))

    def __init__(self, scope: Scope, input: Any, multiples: Any) -> None:
        self._build(scope, [input, multiples])


class ReverseV2(_Glue):
    """A tensor, reversed along some axes."""

    _inputs = {"tensor": "T", "axis": "Tidx"}
    _compute = staticmethod(lambda attrs, shape, x, axis: np.flip(x, _shapes.axes_of(axis, x.ndim)))

    def __init__(self, scope: Scope, tensor: Any, axis: Any) -> None:
        self._build(scope, [tensor, axis])

    @staticmethod
    def _shape(attrs: Attributes, x: Operand, axis: Operand) -> Shape | None:
        length_of("axis", axis)
        _shapes.reduced(x.shape, constant_of(axis), True)
        return x.shape


class Transpose(_Glue):
    """`x` with its axes in another order: axis `i` of the result is axis `perm[i]` of `x`."""

    _inputs = {"x": "T", "perm": "Tperm"}
    _compute = staticmethod(lambda attrs, shape, x, perm: x.transpose(perm))

    def __init__(self, scope: Scope, x: Any, perm: Any) -> None:
        self._build(scope, [x, perm])

    @staticmethod
    def _shape(attrs: Attributes, x: Operand, perm: Operand) -> Shape | None:
        order = entries_of("perm", perm)
        if order is None:
            return None if x.shape is None else (None,) * len(x.shape)
        shape = (None,) * len(order) if x.shape is None else x.shape
        check_shape("perm", (len(order),), (len(shape),), "this")
        _shapes.axes_of(np.array([axis for axis in order if axis is not None]), len(shape), "perm")
        return tuple(None if axis is None else shape[axis] for axis in order)


class _Padding(_Glue):
    @staticmethod
    def _shape(attrs: Attributes, x: Operand, paddings: Operand, *value: Operand) -> Shape | None:
        check_shape("paddings", paddings.shape, (None if x.shape is None else len(x.shape), 2), "this")
        check_shape("constant_values", value[0].shape if value else (), (), "a scalar's")
        rank = (paddings.shape or (None,))[0] if x.shape is None else len(x.shape)
        if rank is None or rank > MAX_RANK:
            return None
        amounts = items_of(paddings, 2 * rank)
        if any(amount is not None and amount < 0 for amount in amounts):
            raise InvalidArgumentError(f"paddings must have no negative amount, got {list(amounts)}")
        lengths = zip(x.shape or (None,) * rank, amounts[::2], amounts[1::2], strict=True)
        return tuple(None if None in parts else sum(parts) for parts in lengths)

    @staticmethod
    def _compute(
        attrs: Attributes, shape: Shape, x: np.ndarray, paddings: np.ndarray, value: np.ndarray | int = 0
    ) -> np.ndarray:
        result = np.full(shape, value, x.dtype)
        ranges = zip(paddings[:, 0].tolist(), x.shape, strict=True)
        result[tuple(slice(first, first + size) for first, size in ranges)] = x
        return result


class Pad(_Padding):
    """`input` among zeros. `paddings` has a pair for each axis: how many go before, and how many after."""

    _inputs = {"input": "T", "paddings": "Tpaddings"}

    def __init__(self, scope: Scope, input: Any, paddings: Any) -> None:
        self._build(scope, [input, paddings])


class PadV2(_Padding):
    """`Pad`, with a scalar in place of the zeros."""

    _inputs = {**Pad._inputs, "constant_values": "T"}


class Slice(_Glue):
    """A block of `input`. A size of -1 runs to the end."""

    _inputs = {"input": "T", "begin": "Index", "size": "Index"}

    @staticmethod
    def _shape(attrs: Attributes, x: Operand, begin: Operand, size: Operand) -> Shape | None:
        starts = entries_of("begin", begin)
        counts = entries_of("size", size)
        rank = next((len(known) for known in (x.shape, starts, counts) if known is not None), None)
        if rank is None:
            return None
        lengths, starts, counts = (
            (None,) * rank if known is None else known for known in (x.shape, starts, counts)
        )
        shape = []
        fits = len(starts) == len(counts) == rank
        for whole, start, count in zip(lengths, starts, counts, strict=False):
            rest = None if whole is None or start is None else whole - start
            shape.append(rest if count == -1 else count)
            fits &= (start or 0) >= 0 and (shape[-1] or 0) >= 0 and (rest is None or (count or 0) <= rest)
        if not fits:
            raise InvalidArgumentError(f"begin is {starts} and size is {counts}; they must lie in {x.shape}")
        return tuple(shape)

    @staticmethod
    def _compute(attrs: Attributes, shape: Shape, x: np.ndarray, begin: np.ndarray, _: object) -> np.ndarray:
        ranges = zip(begin.tolist(), shape, strict=True)
        return x[tuple(slice(start, start + count) for start, count in ranges)]
