"""Strided slices, their gradient and assignment, for any dtype and rank.

Bit `i` of a mask belongs to entry `i` of `begin`, `end` and `strides`, not to axis `i`.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InvalidArgumentError
from ..geometry.arguments import Indices, check_shape, sizes
from ..geometry.slices import SliceSpec, check_value_shape
from ..kernels import cpu
from .arrays import as_array, check_out, check_size, check_writable, deliver, exactly, produce

_MAX_RANK = 64  # NumPy's


def _check_rank(name: str, rank: int) -> None:
    if rank > _MAX_RANK:
        raise InvalidArgumentError(f"{name} gives an array of rank {rank}; NumPy allows at most {_MAX_RANK}")


def _view(x: np.ndarray, spec: SliceSpec) -> np.ndarray:
    entries = spec.expand(x.shape)
    if len(entries) > _MAX_RANK:
        _check_rank("new_axis_mask", sum(type(entry) is not int for entry in entries))
    return x[(*SliceSpec(tuple(entries)).as_index, ...)]  # the ellipsis keeps a scalar an array


def take(x: np.ndarray, spec: SliceSpec, out: Any = None) -> np.ndarray:
    view = _view(x, spec)
    return produce(lambda result: cpu.strided_copy(view, result), view.shape, x.dtype, out, x)


def spread(shape: tuple[int, ...], spec: SliceSpec, dy: np.ndarray, out: Any = None) -> np.ndarray:
    _check_rank("shape", len(shape))
    check_shape("dy", dy.shape, spec.resolve(shape)[1], "the slice's")
    check_out(out, shape, dy.dtype)
    if out is None or np.may_share_memory(out, dy):
        check_size(shape, dy.dtype)
        # Fresh pages are zero already; an array that the slice fills needs no zeros at all.
        result = (np.empty if dy.size == np.prod(shape, dtype=object) else np.zeros)(shape, dy.dtype)
        cpu.strided_copy(dy, _view(result, spec))
        return deliver(result, out)
    out[...] = np.zeros((), dy.dtype)
    cpu.strided_copy(dy, _view(np.asarray(out), spec))
    return out


def _checked_value(x: np.ndarray, spec: SliceSpec, value: Any, broadcast: bool) -> np.ndarray:
    shape = _view(x, spec).shape
    value = exactly("value", value, x.dtype)
    check_value_shape(value.shape, shape, broadcast)
    value = value.copy() if np.may_share_memory(x, value) else value
    return value if value.shape == shape else np.broadcast_to(value, shape)


def assign(ref: Any, spec: SliceSpec, value: Any, broadcast: bool) -> None:
    check_writable("ref", ref)
    ref = as_array("ref", ref)
    cpu.strided_copy(_checked_value(ref, spec, value, broadcast), _view(ref, spec))


def update(x: np.ndarray, spec: SliceSpec, value: Any, broadcast: bool, out: Any = None) -> np.ndarray:
    value = _checked_value(x, spec, value, broadcast)

    def fill(result: np.ndarray) -> None:
        cpu.strided_copy(x, result)
        cpu.strided_copy(value, _view(result, spec))

    return produce(fill, x.shape, x.dtype, out, x, value)


def strided_slice(
    x: ArrayLike,
    begin: Indices,
    end: Indices,
    strides: Indices | None = None,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """A slice of `x`, as a new array.

    >>> strided_slice([0, 1, 2], [0], [0], [-1], begin_mask=1, end_mask=1)
    array([2, 1, 0])
    """
    spec = SliceSpec.parse(
        begin, end, strides, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    )
    return take(as_array("x", x), spec, out)


def strided_slice_grad(
    shape: Indices,
    begin: Indices,
    end: Indices,
    strides: Indices | None,
    dy: ArrayLike,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """An array of `shape` that holds `dy` where the slice selects, and zero elsewhere.

    >>> strided_slice_grad([4], [1], [4], [2], [5, 6])
    array([0, 5, 0, 6])
    """
    spec = SliceSpec.parse(
        begin, end, strides, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    )
    return spread(sizes("shape", shape), spec, as_array("dy", dy), out)


def strided_slice_assign(
    ref: np.ndarray,
    begin: Indices,
    end: Indices,
    strides: Indices | None,
    value: ArrayLike,
    *,
    broadcast: bool = False,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> None:
    """Write `value` to a slice of `ref`, in place. It must have the slice's shape, unless `broadcast`."""
    spec = SliceSpec.parse(
        begin, end, strides, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    )
    assign(ref, spec, value, broadcast)


def encode_index(index: Any) -> dict[str, Any]:
    """Python's index syntax as keywords: `strided_slice(x, **encode_index(index))` is `x[index]`."""
    return SliceSpec.from_index(index).encode()


def decode_index(
    begin: Indices,
    end: Indices,
    strides: Indices | None = None,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> tuple[Any, ...]:
    """The index tuple that selects the same items.

    >>> decode_index(**encode_index(np.s_[1, ..., None, ::-2]))
    (1, Ellipsis, None, slice(None, None, -2))
    """
    return SliceSpec.parse(
        begin, end, strides, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    ).as_index
