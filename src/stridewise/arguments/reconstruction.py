"""The arguments of a reconstruction, as a `Spread`, and the check of a seed against its mask."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..common.checks import Shape, check_dtype, check_shape, choice, integers, show
from ..errors import InvalidArgumentError
from ..geometry.spreads import MAX_AXES, Spread
from ..runtime.caches import memoised
from .arrays import numbers
from .windows import parse_nan_policy, spatial_axes


def is_by_erosion(method: object) -> bool:
    return choice("method", method, ("dilation", "erosion")) == "erosion"


def check_footprint_shape(shape: Shape, rank: int, has_offset: bool = False) -> None:
    if len(shape) != rank or 0 in shape or not (has_offset or all(size % 2 for size in shape)):
        rule = "not be empty" if has_offset else "an odd size on each"
        raise InvalidArgumentError(f"footprint has shape {shape}; it must have {rank} axes, and {rule}")


def _check_axes(count: int, shape: Shape) -> None:
    if count > MAX_AXES:
        raise InvalidArgumentError(
            f"values would spread along {count} axes of shape {shape}; at most {MAX_AXES} are served. "
            "For a stack of images, pass a footprint whose size is 1 on the other axes; otherwise use "
            "scikit-image"
        )


@memoised
def parse_spread(
    shape: tuple[int, ...],
    axes: Sequence[int],
    by_erosion: bool,
    footprint: ArrayLike | None,
    offset: ArrayLike | None = None,
) -> Spread:
    """How values spread in an array.

    `footprint` lies along `axes`, about `offset` or its middle. None stands for all nearest neighbours.
    """
    if footprint is None:
        _check_axes(sum(shape[axis] > 1 for axis in axes), shape)
        sizes = [3 if shape[axis] > 1 or offset is not None else 1 for axis in axes]
        taps = np.ones(sizes, bool)
    else:
        taps = numbers("footprint", footprint)
    check_footprint_shape(taps.shape, len(axes), offset is not None)
    centre = [size // 2 for size in taps.shape] if offset is None else integers("offset", offset)
    if len(centre) != taps.ndim or not all(
        0 <= index < size for index, size in zip(centre, taps.shape, strict=True)
    ):
        raise InvalidArgumentError(
            f"offset must be a position in the footprint, of shape {taps.shape}; got {show(offset)}"
        )
    steps = np.zeros((np.count_nonzero(taps), len(shape)), np.int64)
    steps[:, list(axes)] = np.argwhere(taps) - centre
    spread = Spread.of(steps, shape, by_erosion)
    _check_axes(len(spread.axes), shape)
    return spread


def spread_in_volumes(rank: int, by_erosion: bool, footprint: ArrayLike | None) -> Spread:
    """How values spread in volumes of any size."""
    return parse_spread((2**62,) * rank, tuple(range(rank)), by_erosion, footprint)


def batched_axes(
    shapes: tuple[Shape, Shape],
    dtypes: tuple[str, str],
    data_format: object,
    nan_policy: object,
    *,
    channels_first: bool = False,
) -> range:
    """The spatial axes of a seed and a mask that have a batch axis and a channel axis."""
    axes = spatial_axes("seed", shapes[0], data_format, channels_first=channels_first)
    check_shape("mask", shapes[1], shapes[0], "the seed's")
    check_dtype("mask", dtypes[1], dtypes[0])
    parse_nan_policy(nan_policy)
    return axes


def check_seed(
    seed: np.ndarray, mask: np.ndarray, by_erosion: bool, keeps_nan: bool, voids: np.ndarray | None = None
) -> None:
    with np.errstate(invalid="ignore"):
        if keeps_nan:
            is_fine = ~np.asarray(seed < mask if by_erosion else seed > mask)
        else:
            is_fine = seed >= mask if by_erosion else seed <= mask
    if voids is not None:
        is_fine |= voids
    if is_fine.all():
        return
    position = np.unravel_index(np.argmin(is_fine), is_fine.shape)
    low = seed[position].item()
    high = mask[position].item()
    if low != low or high != high:
        name = "mask" if high != high else "seed"
        raise InvalidArgumentError(f"{name} holds NaN; pass nan_policy='keep' to treat NaN as a void")
    side, method = ("below", "erosion") if by_erosion else ("above", "dilation")
    raise InvalidArgumentError(
        f"seed is {low} where mask is {high}; in a reconstruction by {method} it must nowhere be {side} it"
    )
