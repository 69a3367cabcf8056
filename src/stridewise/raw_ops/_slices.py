"""The four strided-slice ops."""

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.arrays import as_array
from ..common.checks import Indices, sizes
from ..engine.numpy import slices
from ..geometry.slices import parse_slice


def StridedSlice(
    *,
    input: ArrayLike,
    begin: Indices,
    end: Indices,
    strides: Indices,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """A slice of `input`, as a new array.

    The arguments and errors are those of `stridewise.strided_slice`.

    Examples:
        >>> StridedSlice(input=[[0, 1, 2], [3, 4, 5]], begin=[1, 0], end=[2, 3], strides=[1, 2])
        array([[3, 5]])
    """
    spec = parse_slice(
        begin, end, strides, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    )
    return slices.take(as_array("input", input), spec, out)


def StridedSliceGrad(
    *,
    shape: Indices,
    begin: Indices,
    end: Indices,
    strides: Indices,
    dy: ArrayLike,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """An array of `shape` that holds `dy` where the slice selects, and zero elsewhere.

    The arguments and errors are those of `stridewise.strided_slice_grad`.

    Examples:
        >>> StridedSliceGrad(shape=[2, 3], begin=[1, 0], end=[2, 3], strides=[1, 2], dy=[[5, 6]]).tolist()
        [[0, 0, 0], [5, 0, 6]]
    """
    spec = parse_slice(
        begin, end, strides, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    )
    return slices.spread(sizes("shape", shape), spec, as_array("dy", dy), out)


def ResourceStridedSliceAssign(
    *,
    ref: np.ndarray,
    begin: Indices,
    end: Indices,
    strides: Indices,
    value: ArrayLike,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    broadcast: bool = False,
    name: str | None = None,
) -> None:
    """Write `value` to a slice of `ref`, in place.

    The arguments and errors are those of `stridewise.strided_slice_assign`.

    Examples:
        >>> ref = np.zeros((2, 3), int)
        >>> ResourceStridedSliceAssign(ref=ref, begin=[1, 0], end=[2, 3], strides=[1, 2], value=[[5, 6]])
        >>> ref.tolist()
        [[0, 0, 0], [5, 0, 6]]
    """
    spec = parse_slice(
        begin, end, strides, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    )
    slices.assign(ref, spec, value, broadcast)


def TensorStridedSliceUpdate(
    *,
    input: ArrayLike,
    begin: Indices,
    end: Indices,
    strides: Indices,
    value: ArrayLike,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    broadcast: bool = False,
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """A copy of `input` with `value` in the slice.

    The arguments and errors are those of `stridewise.strided_slice_assign`.

    Examples:
        >>> x = np.zeros((2, 3), int)
        >>> TensorStridedSliceUpdate(input=x, begin=[1, 0], end=[2, 3], strides=[1, 2], value=[[5, 6]])[1]
        array([5, 0, 6])
    """
    spec = parse_slice(
        begin, end, strides, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    )
    return slices.update(as_array("input", input), spec, value, broadcast, out)
