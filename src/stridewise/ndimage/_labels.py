"""Morphology of label images. Each op serves all labels at once, and gives no label's item to another."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.scipy import parse_axes
from ..arguments.structures import check_served, check_symmetric, parse_max_size, parse_step, parse_structure
from ..common.checks import PerAxis
from ..common.dtypes import native
from ..engine.dask.halos import now_or_by_halos, whole_on
from ..engine.dask.objects import is_cut, label_holes_filled_lazily
from ..engine.numpy.labels import closed_labels, eroded_labels, opened_labels, with_label_holes_filled
from ..errors import InvalidArgumentError
from ..geometry.neighbours import moves_of
from ..geometry.structures import BinaryStep
from ._images import Image, checked_labels
from ._typing import gives_its_kind


def _parse_footprint(
    rank: int, footprint: ArrayLike | None, axes: PerAxis | None, *, erodes: bool
) -> BinaryStep:
    taps = parse_structure("footprint", footprint, len(parse_axes(axes, rank)))
    centre = tuple(size // 2 for size in taps.shape)
    if not taps[centre]:
        raise InvalidArgumentError(
            f"footprint lacks its centre, at {centre}; without it one label could take another's items"
        )
    if not taps.all():
        check_served("footprint", taps.shape)
    return parse_step(rank, taps, 0, axes, 0, erodes=erodes)


def _in_two_steps(
    function: Callable[..., np.ndarray], labels: Image, footprint: ArrayLike | None, axes: PerAxis | None
) -> Image:
    x = checked_labels(labels)
    erosion = _parse_footprint(x.ndim, footprint, axes, erodes=True)
    dilation = _parse_footprint(x.ndim, footprint, axes, erodes=False)
    both = partial(function, erosion=erosion, dilation=dilation)
    return now_or_by_halos(both, [x], erosion.halo(2), native(x.dtype))


@gives_its_kind
def erode_labels(labels: Image, footprint: ArrayLike | None = None, *, axes: PerAxis | None = None) -> Image:
    """Shrink every label: an item keeps its label only where `footprint` covers no other value.

    For each label it is SciPy's `binary_erosion` with `border_value=1`, so the border takes nothing away.

    Args:
        labels: A NumPy or Dask array of integers or bools. 0 is the background.
        footprint: Its nonzero taps, with one axis for each filtered axis. It must hold its centre, at
            `size // 2`. By default it is the centre and its nearest neighbours along each axis.
        axes: The axes to filter; all by default.

    Returns:
        An array with the shape and dtype of `labels`.

    Raises:
        InvalidArgumentError: For an image of floats, a footprint without its centre, or a masked array.

    Examples:
        >>> erode_labels([1, 1, 1, 2, 2, 2, 0])
        array([1, 1, 0, 0, 2, 0, 0])
    """
    x = checked_labels(labels)
    erosion = _parse_footprint(x.ndim, footprint, axes, erodes=True)
    return now_or_by_halos(partial(eroded_labels, erosion=erosion), [x], erosion.halo(1), native(x.dtype))


@gives_its_kind
def open_labels(labels: Image, footprint: ArrayLike | None = None, *, axes: PerAxis | None = None) -> Image:
    """Remove from every label the parts that `footprint` does not fit into.

    For each label it is the `binary_dilation` of what `erode_labels` leaves. The arguments are the same.

    Examples:
        >>> open_labels([1, 1, 1, 2, 2, 0, 3, 3, 3])
        array([1, 1, 1, 0, 0, 0, 3, 3, 3])
    """
    return _in_two_steps(opened_labels, labels, footprint, axes)


@gives_its_kind
def close_labels(labels: Image, footprint: ArrayLike | None = None, *, axes: PerAxis | None = None) -> Image:
    """Fill in every label the gaps that `footprint` does not fit into.

    A zero takes a label if it lies in the closing of that label, and of no other. Other items never change.
    The closing is SciPy's `binary_closing`, on an image that goes on as background for ever. The arguments
    are those of `erode_labels`.

    Examples:
        >>> close_labels([1, 1, 0, 1, 2, 2, 0, 2, 0, 3])
        array([1, 1, 1, 1, 2, 2, 2, 2, 0, 3])
    """
    return _in_two_steps(closed_labels, labels, footprint, axes)


@gives_its_kind
def fill_label_holes(
    labels: Image,
    structure: ArrayLike | None = None,
    *,
    axes: PerAxis | None = None,
    max_size: int | None = None,
) -> Image:
    """Give each region of zeros the label that surrounds it.

    A region stays as it is if it touches the border, or more than one label. A label inside another stays.

    Args:
        labels: A NumPy or Dask array of integers or bools.
        structure: Which items are neighbours. It must be symmetric about its centre. By default they are
            the nearest ones along each axis.
        axes: The axes to filter; all by default.
        max_size: Regions of more items than this stay as they are.

    Returns:
        An array with the shape and dtype of `labels`.

    Raises:
        InvalidArgumentError: For an image of floats, a structure that is not symmetric, or a masked array.

    Examples:
        >>> fill_label_holes([1, 0, 1, 0, 2])
        array([1, 1, 1, 0, 2])
    """
    x = checked_labels(labels)
    step = parse_step(x.ndim, structure, 0, axes, 1, erodes=False)
    check_served("structure", step.window.size)
    check_symmetric(step.is_two_way(), np.shape(structure))  # type: ignore[arg-type]
    limit = x.size if max_size is None else parse_max_size(max_size)
    if is_cut(step.axes, x) and (moves := moves_of(step)) is not None:
        return label_holes_filled_lazily(x, step, moves, limit)
    filled = partial(with_label_holes_filled, step=step, max_size=limit)
    return now_or_by_halos(filled, [x], whole_on(step.axes, x.shape), native(x.dtype))
