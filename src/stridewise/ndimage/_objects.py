"""Connected components: numbering them, finding them, and keeping or dropping them by size."""

import math
from typing import overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..arguments.structures import parse_connectivity, parse_max_size, parse_neighbours
from ..common.checks import integer
from ..common.dtypes import INT32, INT64, WINDOW_TYPES, native
from ..engine import objects
from ..engine.dask.chunks import DaskArray, is_dask
from ..engine.dask.objects import applied_lazily, computed_slices
from ..engine.numpy.objects import Slices, applied, object_slices
from ..geometry.neighbours import Members, moves_within
from ..runtime.lazy import import_extra
from ._images import Image, check_destination, checked_labels, output_type
from ._typing import Lazy, gives_its_kind


def _apply(rule: objects.Rule, x: Image) -> tuple[Image, Image]:
    return applied_lazily(rule, x) if is_dask(x) else applied(rule, x)


def _as_scipy_reads(input: Image) -> Image:
    """An array without its mask, if it has one.

    A Dask array stays lazy, unless it is in expression mode or its chunks' sizes are unknown.
    """
    if not is_dask(input) or hasattr(input, "expr") or math.isnan(input.size):
        return np.asarray(input)
    return input.map_blocks(np.asarray, meta=np.empty((0,) * input.ndim, input.dtype))


def _count_type(x: Image) -> np.dtype:
    return INT32 if x.size < 2**31 - 2 else INT64  # as SciPy chooses


@overload
def label(input: ArrayLike, structure: ArrayLike | None, output: np.ndarray) -> int: ...  # type: ignore[overload-overlap]
@overload
def label(input: ArrayLike, structure: ArrayLike | None = None, *, output: np.ndarray) -> int: ...  # type: ignore[overload-overlap]
@overload
def label(
    input: Lazy, structure: ArrayLike | None = None, output: DTypeLike | None = None
) -> tuple[DaskArray, DaskArray]: ...
@overload
def label(
    input: ArrayLike, structure: ArrayLike | None = None, output: DTypeLike | None = None
) -> tuple[np.ndarray, int]: ...
def label(
    input: Image, structure: ArrayLike | None = None, output: np.ndarray | DTypeLike | None = None
) -> tuple[Image, Image] | int:
    """Number the connected sets of nonzero items from 1, in the row-major order of their first items.

    Args:
        input: A NumPy or Dask array of any rank and number type. As in SciPy, a masked array counts by
            its data alone.
        structure: Which items are neighbours: 3 taps on each axis, symmetric about the centre. By default
            they are the nearest ones along each axis.
        output: The labels' dtype, or an array to write them to. By default it is int32, and int64 from
            about 2³¹ items on.

    Returns:
        The labels and their count, both lazy for a Dask array. If `output` is an array, only the count.

    Raises:
        InvalidArgumentError: For a wrong structure, or more objects than `output` can count.

    Examples:
        >>> label([1, 1, 0, 1, 2, 2, 0, 2])
        (array([1, 1, 0, 2, 2, 2, 0, 3], dtype=int32), 3)
    """
    out = output if isinstance(output, np.ndarray) else None
    x = _as_scipy_reads(input) if out is None else np.asarray(input)
    dtype = _count_type(x) if output is None else output_type(output if out is None else out.dtype)
    if native(x.dtype) not in WINDOW_TYPES or dtype not in WINDOW_TYPES or dtype.kind not in "iuf":
        return import_extra("scipy.ndimage", "scipy").label(x, structure, output)
    rule = objects.numbering(Members.NONZERO, parse_neighbours(x.ndim, structure), dtype)
    if out is None:
        return _apply(rule, x)
    check_destination("output", out, x.shape, out.dtype)
    return applied(rule, x, out)[1]


@overload
def split_labels(labels: Lazy, structure: ArrayLike | None = None) -> tuple[DaskArray, DaskArray]: ...
@overload
def split_labels(labels: ArrayLike, structure: ArrayLike | None = None) -> tuple[np.ndarray, int]: ...
def split_labels(labels: Image, structure: ArrayLike | None = None) -> tuple[Image, Image]:
    """Number the connected parts of every label: `label`, where only equal values connect.

    It is `skimage.measure.label`, but by default items connect only through their faces.

    Args:
        labels: A NumPy or Dask array of integers or bools. 0 is the background.
        structure: Which items are neighbours, as for `label`.

    Returns:
        The parts and their count, as `label` gives them.

    Examples:
        >>> split_labels([1, 1, 0, 1, 2, 2, 0, 2])
        (array([1, 1, 0, 2, 3, 3, 0, 4], dtype=int32), 4)
    """
    x = checked_labels(labels)
    return _apply(objects.numbering(Members.EQUAL, parse_neighbours(x.ndim, structure), _count_type(x)), x)


def find_objects(input: Image, max_label: int = 0) -> Slices:
    """The smallest box around each label, from 1 up.

    Args:
        input: A NumPy or Dask array of labels. A Dask array is computed, chunk by chunk.
        max_label: The last label to look for. Below 1, it is the highest one there is.

    Returns:
        For each label a tuple of slices, or None if no item has it.

    Examples:
        >>> find_objects([1, 1, 0, 3, 1])
        [(slice(0, 5, None),), None, (slice(3, 4, None),)]
    """
    x = _as_scipy_reads(input)
    if x.dtype.kind not in "biu" or not x.ndim or not x.size:
        return import_extra("scipy.ndimage", "scipy").find_objects(x, max_label)
    count = None if max_label < 1 else integer("max_label", 1 if max_label is True else max_label)
    return computed_slices(x, count) if is_dask(x) else object_slices(x, count)


@gives_its_kind
def remove_small_objects(ar: Image, *, max_size: int = 64, connectivity: int = 1) -> Image:
    """Clear the objects of up to `max_size` items, as scikit-image does.

    Args:
        ar: A NumPy or Dask array. The objects of bools are their connected components. Those of integers
            are whole labels, connected or not.
        max_size: The largest size that is removed.
        connectivity: Along how many axes at once a step to a neighbour may go.

    Returns:
        An array with the shape and dtype of `ar`.

    Raises:
        InvalidArgumentError: For an image of floats, a negative size, or a masked array.

    Examples:
        >>> remove_small_objects([1, 1, 0, 1, 2, 2, 0, 3], max_size=2)
        array([1, 1, 0, 1, 0, 0, 0, 0])
    """
    x = checked_labels(ar, "ar")
    moves = parse_connectivity(x.ndim, connectivity)
    if x.dtype.kind != "b":
        moves = moves_within(x.ndim, 1)  # any give the same result, and these cost least
    return _apply(objects.removing_small_objects(moves, parse_max_size(max_size), native(x.dtype)), x)[0]


@gives_its_kind
def remove_small_holes(ar: Image, *, max_size: int = 64, connectivity: int = 1) -> Image:
    """Fill the connected sets of up to `max_size` zeros, also at the border, as scikit-image does.

    The arguments are those of `remove_small_objects`. The result is bools, whatever `ar` holds.

    Examples:
        >>> remove_small_holes([True, False, True, False, False, True], max_size=1).astype(int)
        array([1, 1, 1, 0, 0, 1])
    """
    x = checked_labels(ar, "ar")
    rule = objects.removing_small_holes(parse_connectivity(x.ndim, connectivity), parse_max_size(max_size))
    return _apply(rule, x)[0]


@gives_its_kind
def keep_largest(labels: Image, structure: ArrayLike | None = None) -> Image:
    """Keep only the largest connected part of each label; of equal ones, the first in row-major order.

    The arguments are those of `split_labels`. The result has the shape and dtype of `labels`.

    Examples:
        >>> keep_largest([1, 1, 0, 1, 2, 2, 0, 2])
        array([1, 1, 0, 0, 2, 2, 0, 0])
    """
    x = checked_labels(labels)
    return _apply(objects.keeping_largest(parse_neighbours(x.ndim, structure), native(x.dtype)), x)[0]
