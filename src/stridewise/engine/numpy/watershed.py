"""The watershed of NumPy arrays."""

import numpy as np

from ...common.dtypes import BOOL, FLOATS, native
from ...errors import InvalidArgumentError
from ...kernels import cpu
from .labels import as_unsigned
from .results import contiguous, converted


def flooded(
    image: np.ndarray, markers: np.ndarray, mask: np.ndarray | None = None, *, steps: np.ndarray
) -> np.ndarray:
    """The markers' basins. The flood goes from `p` to `p + step`, for `steps` of [taps, axes] within ±1."""
    dtype = native(markers.dtype)
    if not image.size:
        return np.zeros(image.shape, dtype)
    if mask is not None:
        mask = contiguous(mask) if mask.dtype == BOOL else converted(mask, BOOL)
    is_long = np.array(image.shape, int) > 1  # the other axes would only cost padding
    steps = steps[steps.any(axis=1) & ~steps[:, ~is_long].any(axis=1)][:, is_long]
    shape = tuple(size for size in image.shape if size > 1)
    if not shape:
        shape, steps = (1,), np.zeros((0, 1), np.int64)

    grid = cpu.Grid(shape)
    listing = cpu.list_values(contiguous(image), mask, grid)
    if not listing.values.size:
        return np.zeros(image.shape, dtype)
    if listing.values.dtype in FLOATS and np.isnan(listing.values).any():
        raise InvalidArgumentError(
            "image holds NaN, which has no place in the flood's order; leave it out with "
            "mask=~np.isnan(image), or replace it"
        )
    ranks = cpu.rank_values(listing)
    del listing  # it may be larger than the image
    result = cpu.allocate(image.shape, dtype)
    cpu.flood(grid, ranks, as_unsigned(markers), steps, as_unsigned(result))
    return result
