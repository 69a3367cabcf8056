"""Strided slices, their gradient and assignment, for any dtype and rank.

Bit `i` of a mask belongs to entry `i` of `begin`, `end` and `strides`, not to axis `i`.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.arrays import as_array
from ..common.checks import Indices, sizes
from ..engine.numpy import slices
from ..geometry.slices import SliceSpec, parse_slice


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
    """A slice of `x`, as a new array. `encode_index` makes the arguments from Python's syntax.

    Bit `i` of a mask belongs to entry `i` of `begin`, `end` and `strides`, not to axis `i`.

    Args:
        x: An array of any dtype and rank.
        begin: Where each range starts. Negative numbers count from the end, and ranges clamp as Python's do.
        end: Where each stops, exclusive.
        strides: The steps, which may be negative; by default ones.
        begin_mask: These entries ignore `begin`, and start as early as they can.
        end_mask: These ignore `end`, and run to the end.
        ellipsis_mask: This one entry is `...`. Without it, one is implied at the end.
        new_axis_mask: These add an axis of one item.
        shrink_axis_mask: These take the index `begin`, and drop their axis.
        out: Receives the result.

    Raises:
        InvalidArgumentError: For lengths that differ, a stride of 0, two ellipses, more entries than axes,
            or a shrinking index that is out of range.

    Examples:
        >>> strided_slice([[0, 1, 2], [3, 4, 5]], [0, 0], [2, 0], [1, -2], begin_mask=2, end_mask=2)
        array([[2, 0],
               [5, 3]])
    """
    spec = parse_slice(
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

    `dy` must have the slice's shape. The other arguments and the errors are those of `strided_slice`.

    Examples:
        >>> strided_slice_grad([2, 3], [1, 0], [2, 3], [1, 2], [[5, 6]])
        array([[0, 0, 0],
               [5, 0, 6]])
    """
    spec = parse_slice(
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
    """Write `value` to a slice of `ref`, in place. It must have the slice's shape, unless `broadcast`.

    `ref` is a writable array. An array `value` must have its dtype, and may overlap it; numbers and lists
    are converted. The other arguments and the errors are those of `strided_slice`.

    Examples:
        >>> ref = np.zeros((2, 3), int)
        >>> strided_slice_assign(ref, [0, 0], [2, 3], [1, 2], 7, broadcast=True)
        >>> ref
        array([[7, 0, 7],
               [7, 0, 7]])
    """
    spec = parse_slice(
        begin, end, strides, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    )
    slices.assign(ref, spec, value, broadcast)


def encode_index(index: Any) -> dict[str, Any]:
    """Python's index syntax as keywords: `strided_slice(x, **encode_index(index))` is `x[index]`.

    Args:
        index: Integers, slices, `None` and `...`, alone or in a tuple, as `np.s_` gives them.

    Raises:
        InvalidArgumentError: For any other index, such as an array or a mask.

    Examples:
        >>> strided_slice([[0, 1, 2], [3, 4, 5]], **encode_index(np.s_[1, ::-1]))
        array([5, 4, 3])
    """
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
    """The index tuple that selects the same items. The arguments and errors are those of `strided_slice`.

    Examples:
        >>> decode_index(**encode_index(np.s_[1, ..., None, ::-2]))
        (1, Ellipsis, None, slice(None, None, -2))
    """
    return parse_slice(
        begin, end, strides, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    ).as_index
