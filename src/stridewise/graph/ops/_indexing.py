"""The ops that gather by, scatter by or make indices."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...common.checks import Shape, check_shape, integer, sizes
from ...common.dtypes import INT32
from ...engine.numpy.indices import sums_at
from ...errors import InvalidArgumentError
from .._nodes import Node, Output, Spec
from .._op import Attrs, AttrSetter, Kernel, Result, merged
from .._scope import Scope
from . import _shapes
from ._glue import NUMBERS, Attributes, _Glue
from ._known import Operand, constant_of, length_of, scalar_of


def _check_range(name: str, indices: np.ndarray | None, count: int | None) -> None:
    if indices is not None and count is not None and (outside := (indices < 0) | (indices >= count)).any():
        raise InvalidArgumentError(f"{name} has the index {indices[outside][0]}; it must lie in [0, {count})")


@dataclass
class _GatherAttrs(Attrs):
    batch_dims_: int = 0


class GatherV2(_Glue):
    """The entries of `params` at `indices` along `axis`, which is replaced by the axes of `indices`.

    The first `batch_dims` axes of both are paired instead. An index out of range, or negative, is an error.
    """

    Attrs = _GatherAttrs
    batch_dims = AttrSetter()
    _inputs = {"params": "Tparams", "indices": "Tindices", "axis": "Taxis"}
    _defaults = {"batch_dims": 0}
    _dtype_attr = "Tparams"

    def __init__(
        self,
        scope: Scope,
        params: Any,
        indices: Any,
        axis: Any,
        attrs: _GatherAttrs | None = None,
        *,
        batch_dims: int | None = None,
    ) -> None:
        self._build(scope, [params, indices, axis], **merged(_GatherAttrs, attrs, batch_dims=batch_dims))

    @staticmethod
    def _batch_dims(attrs: Attributes, rank: int) -> int:
        return attrs["batch_dims"] + (rank if attrs["batch_dims"] < 0 else 0)

    @classmethod
    def _shape(cls, attrs: Attributes, params: Operand, indices: Operand, along: Operand) -> Shape | None:
        axis = _shapes.axis_in(params.shape, scalar_of("axis", along))
        if params.shape is None or indices.shape is None:
            return None
        batch_dims = cls._batch_dims(attrs, len(indices.shape))
        if axis is None:
            return (None,) * (len(params.shape) - 1 + len(indices.shape[batch_dims:]))
        if not 0 <= batch_dims <= min(axis, len(indices.shape)):
            raise InvalidArgumentError(
                f"batch_dims is {attrs['batch_dims']}; it must not pass axis {axis} or the axes of indices"
            )
        check_shape(
            "the batch of indices", indices.shape[:batch_dims], params.shape[:batch_dims], "that of params'"
        )
        _check_range("indices", constant_of(indices), params.shape[axis])
        return (*params.shape[:axis], *indices.shape[batch_dims:], *params.shape[axis + 1 :])

    @classmethod
    def _compute(
        cls, attrs: Attributes, shape: Shape, params: np.ndarray, indices: np.ndarray, axis: np.ndarray
    ) -> np.ndarray:
        batch_dims = cls._batch_dims(attrs, indices.ndim)
        result = np.empty(shape, params.dtype)
        if not result.size:
            return result
        for sample in np.ndindex(shape[:batch_dims]):
            result[sample] = params[sample].take(indices[sample], axis.item() % params.ndim - batch_dims)
        return result


class UnsortedSegmentSum(_Glue):
    """`num_segments` sums, to which the entries of `data` go by their ids. Negative ids are skipped."""

    _inputs = {"data": "T", "segment_ids": "Tindices", "num_segments": "Tnumsegments"}
    _kinds = NUMBERS

    @staticmethod
    def _shape(attrs: Attributes, data: Operand, ids: Operand, num_segments: Operand) -> Shape | None:
        count = scalar_of("num_segments", num_segments)
        integer("num_segments", count or 0, least=0)
        if data.shape is None or ids.shape is None:
            return None
        check_shape("segment_ids", ids.shape, data.shape[: len(ids.shape)], "the start of data's")
        return (count, *data.shape[len(ids.shape) :])

    @staticmethod
    def _compute(attrs: Attributes, shape: Shape, data: np.ndarray, ids: np.ndarray, _: object) -> np.ndarray:
        _check_range("segment_ids", ids[ids >= 0], shape[0])
        return sums_at(np.maximum(ids, -1).ravel(), data.reshape(ids.size, *shape[1:]), shape[0])


class DynamicStitch(_Glue):
    """A tensor that has `data[n][i]` at `indices[n][i]`. Where indices repeat, the last stays."""

    _inputs = {"indices[]": "int32", "data[]": "T"}

    @staticmethod
    def _shape(attrs: Attributes, *operands: Operand) -> Shape | None:
        lists = operands[: attrs["N"]]
        rows = []
        for indices, data in zip(lists, operands[attrs["N"] :], strict=True):
            if indices.shape is not None and data.shape is not None:
                check_shape("indices", indices.shape, data.shape[: len(indices.shape)], "the start of data's")
                rows.append(data.shape[len(indices.shape) :])
        arrays = [indices for indices in map(constant_of, lists) if indices is not None]
        count = max(int(x.max(initial=-1)) for x in arrays) + 1 if len(arrays) == len(lists) else None
        for indices in arrays:
            _check_range("indices", indices, count)
        row = _shapes.common("the rows of data", rows)
        return None if row is None else (count, *row)

    @staticmethod
    def _compute(attrs: Attributes, shape: Shape, *arrays: np.ndarray) -> np.ndarray:
        result = np.zeros(shape, attrs["T"])
        for indices, data in zip(arrays[: attrs["N"]], arrays[attrs["N"] :], strict=True):
            result[indices] = data
        return result


class Range(_Glue):
    """The integers from `start` up to `limit`, in steps of `delta`."""

    _inputs = dict.fromkeys(("start", "limit", "delta"), "Tidx")
    _dtype_attr = "Tidx"
    _compute = staticmethod(lambda attrs, shape, start, _, delta: np.arange(*shape) * delta + start)

    @classmethod
    def _shape(cls, attrs: Attributes, *operands: Operand) -> Shape:
        start, limit, delta = map(scalar_of, cls._inputs, operands)
        if start is None or limit is None or delta is None:
            return (None,)
        if delta == 0 or (limit - start) * delta < 0:
            raise InvalidArgumentError(f"delta is {delta}; it must lead from start {start} to limit {limit}")
        return (-((start - limit) // delta),)


class InvertPermutation(_Glue):
    """The order that undoes `x`."""

    _inputs = {"x": "T"}
    _shape = staticmethod(lambda attrs, x: (length_of("x", x),))

    @staticmethod
    def _compute(attrs: Attributes, shape: Shape, x: np.ndarray) -> np.ndarray:
        if not np.array_equal(np.sort(x), np.arange(len(x))):
            raise InvalidArgumentError(f"x must hold each index below {len(x)} once, got {x}")
        return np.argsort(x)


class ListDiff(_Glue):
    """The entries of the vector `x` that `y` lacks, and their indices."""

    _inputs = {"x": "T", "y": "T"}
    _defaults = {"out_idx": INT32}
    out = Result(0)
    idx = Result(1)

    @staticmethod
    def _shape(attrs: Attributes, x: Operand, y: Operand) -> Shape:
        entries, excluded = constant_of(x), constant_of(y)
        return (None if entries is None or excluded is None else int((~np.isin(entries, excluded)).sum()),)

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> list[Spec]:
        (kept,) = super()._infer(attrs, *inputs)
        return [kept, Spec(attrs["out_idx"], kept.shape)]

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        def compute(x: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
            length_of("x", x)
            indices = np.flatnonzero(~np.isin(x, y))
            return [x[indices], indices.astype(node.attrs["out_idx"])]

        return compute


class BroadcastGradientArgs(_Glue):
    """For each of two shapes, the axes along which broadcasting repeats it."""

    _inputs = {"s0": "T", "s1": "T"}
    r0 = Result(0)
    r1 = Result(1)

    def __init__(self, scope: Scope, s0: Any, s1: Any) -> None:
        self._build(scope, [s0, s1])

    @classmethod
    def _shape(cls, attrs: Attributes, s0: Operand, s1: Operand) -> list[Shape]:
        first, second = constant_of(s0), constant_of(s1)
        if first is None or second is None:
            return [(None,)] * 2
        return [(len(axes),) for axes in cls._compute(attrs, None, first, second)]

    @staticmethod
    def _compute(attrs: Attributes, _: object, s0: np.ndarray, s1: np.ndarray) -> list[list[int]]:
        shapes = sizes("s0", s0), sizes("s1", s1)
        return [_shapes.repeated_axes(shape, _shapes.broadcast(*shapes)) for shape in shapes]
