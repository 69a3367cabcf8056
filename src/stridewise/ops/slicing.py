"""Strided slices, their gradient and assignment, for any dtype and rank.

Bit `i` of a mask belongs to entry `i` of `begin`, `end` and `strides`, not to axis `i`.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.arrays import as_array
from ..checks import Indices, sizes
from ..engine import slices
from ..geometry.slices import SliceSpec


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
    return slices.take(as_array("x", x), spec, out)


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
    return slices.spread(sizes("shape", shape), spec, as_array("dy", dy), out)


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
    slices.assign(ref, spec, value, broadcast)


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
