"""scikit-image's watershed, with an order that is stated in full."""

from functools import partial
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.arrays import numbers
from ..arguments.structures import parse_connectivity
from ..common.checks import check_shape
from ..common.dtypes import INT64, native
from ..engine.dask.chunks import checked_image
from ..engine.dask.halos import now_or_by_halos
from ..engine.numpy.watershed import flooded
from ._images import Image, checked_labels
from ._typing import gives_its_kind


def _parse_steps(connectivity: int | ArrayLike, rank: int) -> np.ndarray:
    """The steps from an item to its neighbours, as [taps, axes]."""
    if not np.ndim(connectivity):
        moves = parse_connectivity(rank, cast(int, connectivity))
        return np.array(moves, INT64).reshape(len(moves), rank)
    taps = numbers("connectivity", connectivity)
    check_shape("connectivity", taps.shape, (3,) * rank, "a neighbourhood's")
    return np.argwhere(taps) - 1


@gives_its_kind
def watershed(
    image: Image, markers: Image, connectivity: int | ArrayLike = 1, *, mask: Image | None = None
) -> Image:
    """Flood `image` from the markers, and give each item the label that reaches it first.

    An item's level is the larger of its value and the level of the neighbour that reached it. The lowest
    level spreads first; of equals, markers in row-major order, and then the item that was reached first.
    That is scikit-image 0.26's result wherever markers of equal value have one label.

    Args:
        image: A NumPy or Dask array of any number type. A Dask array is taken whole.
        markers: Integers or bools with the shape of `image`. The nonzero ones are the labels that spread.
        connectivity: On how many axes a neighbour may differ; or nonzero taps, three a side.
        mask: The flood stays where this is nonzero, and markers elsewhere are ignored.

    Returns:
        An array with the shape and dtype of `markers`. Items that no marker reaches are 0.

    Raises:
        InvalidArgumentError: If the shapes differ, for markers that are floats, for a masked array, or
            for NaN within the mask; for a Dask array, the last when it is computed.

    Examples:
        >>> watershed([0, 1, 2, 9, 3, 0, 5], [1, 0, 0, 0, 0, 2, 0], mask=[1, 1, 1, 1, 1, 1, 0])
        array([1, 1, 1, 1, 2, 2, 0])
    """
    x = checked_image("image", image)
    others = {"markers": checked_labels(markers, "markers")}
    if mask is not None:
        others["mask"] = checked_image("mask", mask)
    for name, array in others.items():
        check_shape(name, array.shape, x.shape, "the image's")
    function = partial(flooded, steps=_parse_steps(connectivity, x.ndim))
    return now_or_by_halos(function, [x, *others.values()], x.shape, native(others["markers"].dtype))
