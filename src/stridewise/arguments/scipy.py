"""The arguments of SciPy's filters, as windows and an element."""

import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..common.checks import PerAxis, choice, integer, integers, is_scalar, real, show
from ..common.choices import Mode
from ..common.dtypes import BOOL, FLOATS, limits, rounded
from ..errors import InvalidArgumentError
from ..geometry.windows import Window
from .arrays import numbers
from .elements import Convention, checked_element
from .windows import parse_nan_policy

Sizes = float | Sequence[float] | np.ndarray
Modes = Mode | Sequence[Mode]

_MODES = {
    **{mode: mode for mode in ("reflect", "constant", "nearest", "mirror", "wrap")},
    "grid-mirror": "reflect",
    "grid-constant": "constant",
    "grid-wrap": "wrap",
}


def parse_axes(axes: PerAxis | None, rank: int) -> list[int]:
    given = range(rank) if axes is None else integers("axes", [axes] if is_scalar(axes) else axes)
    if not all(-rank <= axis < rank for axis in given) or len({axis % rank for axis in given}) < len(given):
        raise InvalidArgumentError(f"axes must be distinct axes of an array of rank {rank}, got {show(axes)}")
    return [axis % rank for axis in given]


def for_each_axis(name: str, value: Any, count: int) -> list[Any]:
    values = [value] * count if isinstance(value, str) or is_scalar(value) else list(value)
    if len(values) != count:
        raise InvalidArgumentError(
            f"{name} must be one value, or one for each of the {count} filtered axes; got {show(value)}"
        )
    return values


class FilterArguments(NamedTuple):
    """The arguments that SciPy's filters share, as they were given."""

    size: Sizes | None = None
    footprint: ArrayLike | None = None
    structure: ArrayLike | None = None
    mode: Modes = "reflect"
    cval: float = 0.0
    origin: PerAxis = 0
    axes: PerAxis | None = None
    nan_policy: str = "propagate"

    def needs_floats(self, dtype: np.dtype) -> bool:
        """Whether they may hold a number that an integer image cannot."""
        cval = real(self.cval)
        lowest, highest = limits(dtype)
        is_held = cval is not None and lowest <= cval <= highest and cval % 1 == 0
        return self.structure is not None or (not is_held and "constant" in str(self.mode))


def _border_value(cval: object, dtype: np.dtype, result_type: np.dtype) -> float:
    """`cval`, as the image holds it.

    On an integer image it is truncated, and kept within what the input or an integer result can hold.
    """
    number = real(cval)
    is_huge = number is not None and sys.float_info.max < abs(number) < math.inf  # an integer can be
    if number is None or (is_huge if dtype in FLOATS else number != number):
        raise InvalidArgumentError(
            f"cval must be a number that an image of dtype {dtype} can hold, got {show(cval)}"
        )
    if dtype in FLOATS:
        # One NaN serves all calls, since caches tell NaNs apart by their identity.
        return math.nan if number != number else float(rounded(np.array(float(number)), dtype))
    bounds = (*limits(dtype), *limits(dtype if result_type in FLOATS else result_type))
    return int(min(max(number, min(bounds)), max(bounds)))


def _box_side(size: object) -> int:
    """A box's side. As in SciPy, it is truncated, and an axis whose size is below 2 is left alone."""
    number = real(size)
    if number is None or not -math.inf < number < math.inf:
        raise InvalidArgumentError(f"size must be a finite number, got {show(size)}")
    return max(math.trunc(number), 1)


def _element(arguments: FilterArguments, rank: int, dtype: np.dtype) -> np.ndarray:
    """The footprint, or the structure with `-inf` outside the footprint."""
    footprint, structure = arguments.footprint, arguments.structure
    name = "footprint" if structure is None else "structure"
    element = numbers(name, footprint if structure is None else structure)
    if element.ndim != rank or element.size == 0:
        raise InvalidArgumentError(
            f"{name} has shape {element.shape}; it must not be empty, and have the {rank} filtered axes"
        )
    if structure is None:
        if not element.any():
            raise InvalidArgumentError("footprint is all zeros; it must have at least one tap")
        return element != 0
    if footprint is not None:
        present = numbers("footprint", footprint) != 0
        if present.shape != element.shape:
            raise InvalidArgumentError(
                f"footprint has shape {present.shape}; it must have structure's, {element.shape}"
            )
        if not present.all():
            if element.dtype.kind in "iu" and np.abs(element[present].astype(float)).max(initial=0) >= 2**53:
                raise InvalidArgumentError(
                    "structure has a height beyond 2**53; with a footprint, heights must lie within it"
                )
            element = np.where(present, element.astype(float), -np.inf)
    return checked_element(element, dtype, Convention.SCIPY, "structure")


def _window(
    arguments: FilterArguments, rank: int, axes: list[int], sizes: list[int], is_box: bool, mirrored: bool
) -> Window:
    origins = [integer("origin", shift) for shift in for_each_axis("origin", arguments.origin, len(axes))]
    modes = [
        _MODES[choice("mode", name, _MODES)] for name in for_each_axis("mode", arguments.mode, len(axes))
    ]
    if mirrored:
        origins = [-shift if taps % 2 else -shift - 1 for shift, taps in zip(origins, sizes, strict=True)]
    if not is_box:
        if len(set(modes)) > 1:
            raise InvalidArgumentError(
                f"mode must be the same on every axis, except for a box; got {show(arguments.mode)}"
            )
        if sum(taps > 1 for taps in sizes) > 3:
            raise InvalidArgumentError(
                f"the element has shape {tuple(sizes)}; unless it is a box, at most three axes may exceed 1. "
                "scipy.ndimage has no such limit"
            )
        # As in SciPy, such an element lies along the axes in rising order, however they are listed.
        origins = (
            origins if len(axes) == rank else [shift for _, shift in sorted(zip(axes, origins, strict=True))]
        )
        axes = sorted(axes)
    size = [1] * rank
    padding = [(0, 0)] * rank
    borders = {}
    for axis, taps, shift, border in zip(axes, sizes, origins, modes, strict=True):
        if taps > 1:
            before = taps // 2 + shift
            if not 0 <= before < taps:
                raise InvalidArgumentError(
                    f"origin must lie inside the window, of size {tuple(sizes)}; got {show(arguments.origin)}"
                )
            size[axis] = taps
            padding[axis] = (before, taps - 1 - before)
            borders[axis] = border
    each_border = tuple(borders.get(axis, "ignore") for axis in range(rank))
    nan_policy = parse_nan_policy(arguments.nan_policy)
    return Window(
        tuple(size),
        (1,) * rank,
        (1,) * rank,
        tuple(padding),
        propagate_nan=nan_policy == "propagate",
        pooling=is_box,
        border=each_border if len(set(borders.values())) > 1 else next(iter(borders.values()), "ignore"),
        unbatched=True,
        keeps_voids=nan_policy == "keep",
    )


def parse_windows(
    arguments: FilterArguments, rank: int, dtype: np.dtype, result_type: np.dtype, mirrors: Sequence[bool]
) -> tuple[list[Window], np.ndarray | None]:
    """A window for each step, mirrored about its origin or not; and the element, or None for a box."""
    axes = parse_axes(arguments.axes, rank)
    element = None
    if arguments.footprint is not None or arguments.structure is not None:
        element = _element(arguments, len(axes), dtype)
        sizes = list(element.shape)
        element = None if element.dtype == BOOL and element.all() else element
    elif arguments.size is None:
        raise InvalidArgumentError("one of size, footprint and structure must be given")
    else:
        sizes = [_box_side(size) for size in for_each_axis("size", arguments.size, len(axes))]
    windows = [_window(arguments, rank, axes, sizes, element is None, mirrored) for mirrored in mirrors]
    if "constant" in map(windows[0].border_of, range(rank)):
        cval = _border_value(arguments.cval, dtype, result_type)
        windows = [window._replace(cval=cval) for window in windows]
    return windows, element
