"""scikit-image's rolling ball."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.arrays import numbers
from ..arguments.scipy import FilterArguments, parse_axes
from ..common.checks import PerAxis, real, show
from ..common.choices import NanPolicy
from ..common.dtypes import FLOAT32, FLOAT64, HALVES, native
from ..engine.dask.chunks import is_dask
from ..engine.voids import Voided
from ..errors import InvalidArgumentError
from ..geometry.windows import MAX_TAPS
from ..runtime.memory import check_size
from ._images import Image, as_type, rejoined, separated
from ._running import parse_filter, run_around_voids, run_recipe
from ._typing import gives_its_kind

_WORKING_COPIES = 6  # of the heights, while they are made and planned
_ROUNDING = 1e-5  # a generous bound on float32's


def _value_range(x: Image) -> float:
    """The highest value less the lowest; infinite if that is not known, or the image holds NaN."""
    if is_dask(x) or not x.size:
        return math.inf
    difference = float(x.max()) - float(x.min())
    return math.inf if math.isnan(difference) else difference


def _useful_reach(radius: float, value_range: float) -> int:
    """How far out a tap can win. Beyond it, the ball has dropped by more than the image's range."""
    drop = min(value_range + _ROUNDING * (value_range + radius), radius)
    return min(math.ceil(math.sqrt(drop * (2 * radius - drop))), math.ceil(radius))


def _ball(radius: float, shape: list[int], value_range: float) -> np.ndarray:
    """Heights of a ball, infinite outside it, cut to what can matter for an image of `shape`."""
    if (number := real(radius)) is None or not 0 <= number < 1e150:
        raise InvalidArgumentError(f"radius must be a finite number, at least 0; got {show(radius)}")
    reaches = [min(_useful_reach(number, value_range), max(size - 1, 0)) for size in shape]
    sides = [2 * reach + 1 for reach in reaches]
    if math.prod(sides) > MAX_TAPS:
        raise InvalidArgumentError(
            f"radius is {radius}; on this image the ball has sides of {sides}, and the limit is 2**25 taps. "
            "Pass `axes` to roll it over planes, or shrink the image first"
        )
    check_size((_WORKING_COPIES, *sides), FLOAT64)
    offsets = np.ogrid[tuple(slice(-reach, reach + 1) for reach in reaches)]
    squares = np.asarray(sum(np.square(axis, dtype=float) for axis in offsets))
    return np.where(np.sqrt(squares) > radius, np.inf, np.sqrt(np.maximum(float(radius) ** 2 - squares, 0)))


@gives_its_kind
def rolling_ball(
    image: Image,
    *,
    radius: float = 100,
    kernel: ArrayLike | None = None,
    nansafe: bool = False,
    workers: int | None = None,
    axes: PerAxis | None = None,
    nan_policy: NanPolicy = "propagate",
    num_threads: int | None = None,
) -> Image:
    """The background of an image: its erosion by a ball whose height is in units of intensity.

    Args:
        image: A NumPy, masked or Dask array. The result is computed in floats, and has its shape and dtype.
        radius: The ball's, in pixels and in intensity.
        kernel: Other heights, infinite where absent. They replace the ball.
        nansafe: Changes nothing: NaN is always handled.
        workers: Changes nothing; see `sw.set_num_threads`.
        axes: The axes that the ball lies on; by default all.
        nan_policy: As in `grey_dilation`.
        num_threads: The older name of `workers`.

    Raises:
        InvalidArgumentError: For a negative radius, a ball of more than 2**25 taps that can win, or a
            kernel of the wrong rank or with no finite centre.

    Examples:
        >>> rolling_ball(np.array([[10, 10, 10], [10, 90, 10]]), radius=1)
        array([[10, 10, 10],
               [10, 11, 10]])
    """
    x, voids = separated("image", image)
    dtype = native(x.dtype)
    axes = sorted(parse_axes(axes, x.ndim))
    floats = FLOAT32 if dtype == FLOAT32 or dtype in HALVES else FLOAT64
    x = as_type(x, floats)
    if kernel is None:
        heights = _ball(radius, [x.shape[axis] for axis in axes], _value_range(x)).astype(floats)
    else:
        heights = numbers("kernel", kernel).astype(floats)
    centre = heights[tuple(size // 2 for size in heights.shape)] if heights.size else np.nan
    if heights.ndim != len(axes) or not np.isfinite(centre):
        raise InvalidArgumentError(
            f"kernel has shape {heights.shape}; it must have the {len(axes)} filtered axes and a "
            "finite centre"
        )
    structure = np.where(heights == np.inf, -np.inf, np.subtract(heights, centre))
    arguments = FilterArguments(structure=structure, axes=axes, nan_policy=nan_policy)
    recipe, element = parse_filter("erosion", x.ndim, floats, floats, *arguments)
    recipe = recipe._replace(steps=(recipe.steps[0]._replace(border="ignore"),))
    if voids is None:
        return as_type(run_recipe(recipe, x, element, floats), dtype)
    values, voids = run_around_voids(recipe, Voided(x, voids), element, floats)
    return rejoined(Voided(as_type(values, dtype), voids), image)
