"""scikit-image's reconstruction, and the extrema that it finds."""

import math
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.reconstruction import check_seed, is_by_erosion, parse_spread
from ..arguments.windows import parse_nan_policy
from ..common.checks import check_shape, real, show
from ..common.choices import Method, NanPolicy
from ..common.dtypes import BOOL, FLOAT32, FLOAT64, FLOATS, HALVES, UINT8, native, resolution
from ..engine.dask.chunks import checked_image
from ..engine.dask.halos import now_or_by_halos, whole_on
from ..engine.numpy.backend import NUMPY
from ..engine.numpy.reconstruction import reconstructed
from ..engine.numpy.results import contiguous
from ..engine.voids import Voided, nan_mask
from ..errors import InvalidArgumentError
from ..geometry.spreads import Spread
from ._images import Image, as_type, rejoined, separated
from ._typing import gives_its_kind


def _result_type(mask: Image) -> np.dtype:
    dtype = native(mask.dtype)
    return FLOAT32 if dtype == FLOAT32 or dtype in HALVES else FLOAT64


def _in_floats(
    seed: np.ndarray, mask: np.ndarray, *voids: np.ndarray, spread: Spread, keeps_nan: bool
) -> np.ndarray:
    """The reconstruction as floats. Rounding keeps order, so any type that is no coarser may serve."""
    hidden = voids[0] | voids[-1] if voids else None  # the seed's, the mask's, or both
    check_seed(seed, mask, spread.by_erosion, keeps_nan, hidden)
    work_type = dtype = _result_type(mask)
    if not voids and native(seed.dtype) not in HALVES and native(mask.dtype) not in HALVES:
        work_type = min(dtype, native(np.result_type(seed, mask)), key=lambda choice: choice.itemsize)
    low = as_type(seed, work_type)
    if hidden is not None:
        low = NUMPY.filled(low, hidden, math.nan, dtype)
    return as_type(reconstructed(low, as_type(mask, work_type), spread, None if low is seed else low), dtype)


@gives_its_kind
def reconstruction(
    seed: Image,
    mask: Image,
    method: Method = "dilation",
    footprint: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    *,
    nan_policy: NanPolicy = "propagate",
) -> Image:
    """Spread `seed` under `mask` until nothing changes.

    Args:
        seed: A NumPy or Dask array of any number type, nowhere above `mask`. If either is a masked array,
            nothing passes the masked items, and the result is masked there.
        mask: The ceiling, with the shape of `seed`.
        method: With `"erosion"`, low values spread, and `mask` is a floor that `seed` is nowhere below.
        footprint: The neighbours that a value spreads to: nonzero taps, with the rank of `seed`. By default
            they are all that touch, diagonally too. At most three of its axes may exceed 1, and a Dask
            array is taken whole along those.
        offset: The position of the footprint's centre. Without it, the footprint must have odd sizes.
        nan_policy: With `"keep"`, nothing passes a NaN, and it stays NaN. Otherwise NaN is an error.

    Returns:
        As in scikit-image, float32 if `mask` has floats of up to 32 bits, and otherwise float64.
        `stridewise.reconstruction` keeps the dtype.

    Raises:
        InvalidArgumentError: If the shapes differ, or `seed` is on the wrong side of `mask`; for a Dask
            array, the latter when it is computed.

    Examples:
        >>> reconstruction([[5, 0, 0, 0], [0, 0, 0, 0]], [[5, 7, 0, 9], [0, 3, 0, 9]])
        array([[5., 5., 0., 0.],
               [0., 3., 0., 0.]])
    """
    seed, seed_voids = separated("seed", seed)
    mask, mask_voids = separated("mask", mask)
    check_shape("mask", mask.shape, seed.shape, "the seed's")
    spread = parse_spread(seed.shape, tuple(range(seed.ndim)), is_by_erosion(method), footprint, offset)
    function = partial(_in_floats, spread=spread, keeps_nan=parse_nan_policy(nan_policy) == "keep")
    voids = [marked for marked in (seed_voids, mask_voids) if marked is not None]
    halo = whole_on(spread.axes, seed.shape)
    result = now_or_by_halos(function, [seed, mask, *voids], halo, _result_type(mask))
    return rejoined(Voided(result, nan_mask(result))) if voids else result


def _float_peaks(x: np.ndarray, h: float, spread: Spread) -> np.ndarray:
    with np.errstate(over="ignore"):
        # As in scikit-image, a margin keeps rounding from hiding a peak whose height is exactly `h`.
        seed = x - x.dtype.type(h) - 2 * resolution(x.dtype) * np.abs(x)
        return as_type(x, _result_type(x)) - reconstructed(seed, x, spread, seed) >= h


def _integer_peaks(x: np.ndarray, h: int, spread: Spread) -> np.ndarray:
    unsigned = x.view(f"u{x.itemsize}")
    if x.dtype.kind == "i":  # flipping the sign bit keeps the order, and then no difference overflows
        unsigned = unsigned ^ unsigned.dtype.type(1 << 8 * x.itemsize - 1)
    seed = np.maximum(unsigned, h) - h
    return np.subtract(unsigned, reconstructed(seed, unsigned, spread, seed), out=seed) >= h


def _extrema(x: np.ndarray, h: float, spread: Spread, are_minima: bool) -> np.ndarray:
    shape = x.shape
    x = np.atleast_1d(contiguous(x))
    lowest, highest = (x.min().item(), x.max().item()) if x.size else (0, 0)
    if not (math.isfinite(lowest) and math.isfinite(highest)):
        raise InvalidArgumentError(f"image ranges from {lowest} to {highest}; it must be finite")
    if h > (np.ptp(np.array([lowest, highest], x.dtype)) if x.dtype in FLOATS else highest - lowest):
        return np.zeros(shape, UINT8)
    if x.dtype in FLOATS or h % 1:
        x = x if x.dtype in FLOATS else as_type(x, FLOAT64)
        peaks = _float_peaks(-x if are_minima else x, h, spread)
    else:
        x = x.astype(UINT8) if x.dtype == BOOL else x
        peaks = _integer_peaks(~x if are_minima else x, int(h), spread)
    return peaks.view(UINT8).reshape(shape)


def _find_extrema(image: Image, h: float, footprint: ArrayLike | None, are_minima: bool) -> Image:
    x = checked_image("image", image)
    height = real(h)
    if height is None or not height > 0:
        raise InvalidArgumentError(f"h must be a number above 0, got {show(h)}")
    spread = parse_spread(x.shape, tuple(range(x.ndim)), False, footprint)
    return now_or_by_halos(
        partial(_extrema, h=height, spread=spread, are_minima=are_minima), [x], x.shape, UINT8
    )


@gives_its_kind
def h_maxima(image: Image, h: float, footprint: ArrayLike | None = None) -> Image:
    """Mark the local maxima from which every path to a higher one first drops by at least `h`.

    Args:
        image: A NumPy or Dask array of finite numbers. A Dask array is taken whole.
        h: The least height, above 0. If it exceeds the range of the image, nothing is marked.
        footprint: The neighbours, as for `reconstruction`.

    Returns:
        uint8 with the shape of `image`: 1 on those maxima, and 0 elsewhere.

    Raises:
        InvalidArgumentError: For an `h` that is not positive, NaN, an infinity, or a masked array.

    Examples:
        >>> h_maxima([[0, 5, 4, 9, 0], [0, 0, 0, 0, 0], [3, 0, 0, 1, 0]], 2)
        array([[0, 0, 0, 1, 0],
               [0, 0, 0, 0, 0],
               [1, 0, 0, 0, 0]], dtype=uint8)
    """
    return _find_extrema(image, h, footprint, are_minima=False)


@gives_its_kind
def h_minima(image: Image, h: float, footprint: ArrayLike | None = None) -> Image:
    """Mark the local minima that are at least `h` deep. The arguments and the result are `h_maxima`'s.

    Examples:
        >>> h_minima([[9, 4, 5, 0, 9], [9, 9, 9, 9, 9], [6, 9, 9, 8, 9]], 2)
        array([[0, 0, 0, 1, 0],
               [0, 0, 0, 0, 0],
               [1, 0, 0, 0, 0]], dtype=uint8)
    """
    return _find_extrema(image, h, footprint, are_minima=True)
