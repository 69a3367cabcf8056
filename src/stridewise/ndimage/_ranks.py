"""SciPy's median, percentile and rank filters."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.ranks import in_rising_order, parse_percentile, parse_rank_filter, windowed_axes
from ..arguments.scipy import FilterArguments, Modes, Sizes
from ..arguments.windows import parse_nan_policy
from ..common.checks import PerAxis, show
from ..common.choices import NanPolicy
from ..common.dtypes import FLOATS, INTEGERS, native, rounded
from ..engine.dask.backend import elementwise
from ..engine.dask.chunks import is_dask, is_masked
from ..engine.dask.ranks import lazy_ranks
from ..engine.numpy.ranks import ranks
from ..engine.numpy.results import deliver
from ..engine.voids import AroundVoids, Voided, nan_mask
from ..errors import InvalidArgumentError
from ..runtime.lazy import import_extra
from ._images import Image, as_type, backend_for, rejoined, separated
from ._running import Output, parse_output, run_filter
from ._typing import gives_its_kind


def _as_exactly(x: Image, dtype: np.dtype) -> Image:
    """`as_type`, which between integers does not pass through floats."""
    if native(x.dtype) == dtype or native(x.dtype) not in INTEGERS or dtype not in INTEGERS:
        return as_type(x, dtype)
    return elementwise(rounded, dtype, x) if is_dask(x) else rounded(x, dtype)


def _needs_scipy(ndim: int, dtype: np.dtype, arguments: FilterArguments) -> bool:
    """Whether the window lies on more than three axes, or integers are padded with NaN."""
    is_padded_with_nan = "constant" in str(arguments.mode) and np.any(arguments.cval != arguments.cval)
    if ndim > 1 and is_padded_with_nan and dtype not in FLOATS:
        return True
    return ndim > 3 and windowed_axes(arguments, ndim) > 3


def _by_scipy(
    input: Image, rank: int | None, percentile: float | None, output: Output, arguments: FilterArguments
) -> np.ndarray:
    if is_masked(input) or parse_nan_policy(arguments.nan_policy) != "propagate":
        raise InvalidArgumentError(
            "with a masked input, or a nan_policy other than 'propagate', the window may lie on at most "
            "three axes, and the cval of integers cannot be NaN; got "
            f"{windowed_axes(arguments, np.ndim(input))} axes and cval {show(arguments.cval)}"
        )
    scipy = import_extra("scipy.ndimage", "scipy")
    x = np.asarray(input)
    options = {
        name: getattr(arguments, name) for name in ("size", "footprint", "mode", "cval", "origin", "axes")
    }
    nans = nan_mask(x)
    if percentile is None:
        result = scipy.rank_filter(x, rank, output=output, **options)
    else:
        result = scipy.percentile_filter(x, percentile, output=output, **options)
    options["cval"] = arguments.cval != arguments.cval
    if native(result.dtype) in FLOATS and (options["cval"] or nans.any()):
        result[scipy.rank_filter(nans, -1, **options)] = np.nan
    return result


def _run(
    input: Image, rank: int | None, percentile: float | None, output: Output, arguments: FilterArguments
) -> Image:
    if arguments.footprint is not None:
        if arguments.size is not None:
            warnings.warn("ignoring size because footprint is set", UserWarning, stacklevel=3)
        arguments = arguments._replace(size=None)
    if is_dask(input) and isinstance(output, np.ndarray):  # SciPy's functions compute it, and fill the array
        input = input.compute()
    x, voids = separated("input", input)
    result_type, out = parse_output(x, output, voids is not None)
    dtype = native(x.dtype)
    if _needs_scipy(x.ndim, dtype, arguments):
        return _by_scipy(input, rank, percentile, output, arguments)
    arguments = in_rising_order(arguments, x.ndim)
    ranking = parse_rank_filter(rank, percentile, *arguments, ndim=x.ndim, dtype=dtype)
    window = ranking.window
    has_voids = voids is not None or (dtype in FLOATS and not window.propagate_nan)
    if ranking.rank in (0, ranking.taps - 1) and not has_voids:
        return run_filter("erosion" if ranking.rank == 0 else "max_pool", x, output, arguments)
    if not isinstance(window.border, str):
        raise InvalidArgumentError(f"mode must be the same on every axis, got {show(arguments.mode)}")
    if is_dask(x):
        values = lazy_ranks(ranking, x, voids)
    else:
        is_direct = voids is None and dtype == result_type
        values = ranks(ranking, x, voids, out if is_direct else None)
        if is_direct:
            return values
    values = _as_exactly(values, result_type)
    if voids is None:
        return deliver(values, out)
    if window.keeps_voids and dtype in FLOATS:
        voids = voids | nan_mask(x)
    footprint = None if ranking.footprint is None else ranking.mask()
    voids = AroundVoids(backend_for(x), dtype).grown(voids, footprint, window)
    return rejoined(Voided(values, voids), input, out)


@gives_its_kind
def median_filter(
    input: Image,
    size: Sizes | None = None,
    footprint: ArrayLike | None = None,
    output: Output = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: PerAxis = 0,
    *,
    axes: PerAxis | None = None,
    nan_policy: NanPolicy = "propagate",
) -> Image:
    """The median of each window: item `n // 2` of its `n` sorted candidates, and never a mean of two.

    Args:
        input: A NumPy, masked or Dask array of any rank, with no batch axis.
        size: The sides of a box: a number, or one for each filtered axis.
        footprint: Nonzero where the window has a tap. It replaces `size`.
        output: An array to write to, or the result's dtype; by default that of `input`.
        mode: What lies beyond the border: `"reflect"`, `"constant"`, `"nearest"`, `"mirror"` or `"wrap"`.
        cval: The value beyond the border, with `"constant"`.
        origin: Shifts the window: an integer, or one for each filtered axis.
        axes: The axes to filter; by default all. A window on more than three is left to SciPy.
        nan_policy: With `"propagate"` a window that holds NaN gives NaN. `"omit"` skips NaN, and `"keep"`
            also leaves it where it was. A window with no candidate gives NaN.

    Returns:
        An array of the shape and kind of `input`.

    Raises:
        InvalidArgumentError: If no window is given, or its rank is wrong; for an origin outside it, or an
            unknown option; or for voids under a window on more than three axes.

    Examples:
        >>> median_filter([1, 9, 2, 3, 0, 4], 3)
        array([1, 2, 3, 2, 3, 4])
        >>> median_filter([1, float("nan"), 2, 3], 3, nan_policy="omit")
        array([1., 2., 3., 3.])
    """
    arguments = FilterArguments(size, footprint, None, mode, cval, origin, axes, nan_policy)
    return _run(input, None, 50.0, output, arguments)


@gives_its_kind
def percentile_filter(
    input: Image,
    percentile: float,
    size: Sizes | None = None,
    footprint: ArrayLike | None = None,
    output: Output = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: PerAxis = 0,
    *,
    axes: PerAxis | None = None,
    nan_policy: NanPolicy = "propagate",
) -> Image:
    """A percentile of each window: item `int(n * percentile / 100)` of its `n` sorted candidates.

    `percentile` is from -100 to 100. 100 gives the largest candidate, and a negative one has 100 added. The
    other arguments and the errors are those of `median_filter`.

    Examples:
        >>> percentile_filter([1, 9, 2, 3, 0, 4], 25, size=5)
        array([1, 1, 1, 2, 2, 0])
    """
    arguments = FilterArguments(size, footprint, None, mode, cval, origin, axes, nan_policy)
    return _run(input, None, parse_percentile(percentile), output, arguments)


@gives_its_kind
def rank_filter(
    input: Image,
    rank: int,
    size: Sizes | None = None,
    footprint: ArrayLike | None = None,
    output: Output = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: PerAxis = 0,
    *,
    axes: PerAxis | None = None,
) -> Image:
    """Item `rank` of each window's sorted values. A negative rank counts from the largest, which is -1.

    A window that holds NaN gives NaN. Masked items are refused, since they could leave a window without
    that rank. The other arguments and the errors are those of `median_filter`.

    Examples:
        >>> rank_filter([1, 9, 2, 3, 0, 4], -2, size=5)
        array([9, 3, 3, 4, 4, 4])
    """
    if is_masked(input):
        if is_dask(input) or np.ma.is_masked(input):
            raise InvalidArgumentError(
                "input has a mask, which could leave a window without that rank; use percentile_filter"
            )
        input = np.ma.getdata(input)
    return _run(input, rank, None, output, FilterArguments(size, footprint, None, mode, cval, origin, axes))
