"""SciPy's `size`, `footprint`, `structure`, `mode`, `cval`, `origin` and `axes`, as filters."""

import warnings
from numbers import Real
from typing import Any

import numpy as np

from ..dtypes import FLOATS, limits, narrow
from ..errors import InvalidArgumentError
from ..geometry.arguments import Shape, choice, integer, integers, is_scalar, show
from ..geometry.windows import parse_nan_policy
from .arrays import element_for, numbers
from .filters import Filter

_MODES = {
    **{mode: mode for mode in ("reflect", "constant", "nearest", "mirror", "wrap")},
    "grid-mirror": "reflect",
    "grid-constant": "constant",
    "grid-wrap": "wrap",
}


def parse_axes(axes: Any, rank: int) -> list[int]:
    given = range(rank) if axes is None else integers("axes", [axes] if is_scalar(axes) else axes)
    if not all(-rank <= axis < rank for axis in given) or len({axis % rank for axis in given}) < len(given):
        raise InvalidArgumentError(f"axes must be distinct axes of an array of rank {rank}, got {show(axes)}")
    return [axis % rank for axis in given]


def _each(name: str, value: Any, count: int) -> list[Any]:
    values = [value] * count if isinstance(value, str) or is_scalar(value) else list(value)
    if len(values) != count:
        raise InvalidArgumentError(
            f"{name} must be one value, or one for each of the {count} filtered axes; got {show(value)}"
        )
    return values


def _border_value(cval: Any, dtype: np.dtype) -> Any:
    if not isinstance(cval, Real | np.bool_) or (cval != cval and dtype not in FLOATS):
        raise InvalidArgumentError(
            f"cval must be a number that an image of dtype {dtype} can hold, got {show(cval)}"
        )
    if dtype in FLOATS:
        return float(narrow(np.array(float(cval)), dtype))
    lowest, highest = limits(dtype)
    return int(min(max(np.asarray(cval).item(), lowest), highest))


def _element(footprint: Any, structure: Any, rank: int, dtype: np.dtype) -> np.ndarray:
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
    if dtype.kind == "b" and (element[element != -np.inf] != 0).any():
        raise InvalidArgumentError(
            "structure has heights other than 0; on a bool image, pass the element as footprint"
        )
    heights = element.astype(np.uint8) if element.dtype == bool else element
    if footprint is not None:
        present = numbers("footprint", footprint) != 0
        if present.shape != heights.shape:
            raise InvalidArgumentError(
                f"footprint has shape {present.shape}; it must have structure's, {heights.shape}"
            )
        if not present.all():
            if heights.dtype.kind in "iu" and np.abs(heights[present].astype(float)).max(initial=0) >= 2**53:
                raise InvalidArgumentError(
                    "structure has a height beyond 2**53; with a footprint, heights must lie within it"
                )
            heights = np.where(present, heights.astype(float), -np.inf)
    return element_for(dtype, heights, "structure")


def parse_filters(
    shape: Shape,
    dtype: np.dtype,
    size: Any,
    footprint: Any,
    structure: Any,
    mode: Any,
    cval: Any,
    origin: Any,
    axes: Any,
    nan_policy: Any,
    *,
    minimum: bool,
    mirrored: bool,
) -> list[Filter]:
    """The filters to run in turn: one, unless a box has several modes or more than three axes."""
    axes = parse_axes(axes, len(shape))
    element = None
    if footprint is not None or structure is not None:
        if size is not None and footprint is not None:
            warnings.warn("ignoring size because footprint is set", UserWarning, stacklevel=4)
        element = _element(footprint, structure, len(axes), dtype)
        sizes = list(element.shape)
        element = None if element.dtype == bool and element.all() else element
    elif size is None:
        raise InvalidArgumentError("one of size, footprint and structure must be given")
    else:
        sizes = [integer("size", taps, least=1) for taps in _each("size", size, len(axes))]
    origins = [integer("origin", shift) for shift in _each("origin", origin, len(axes))]
    modes = [_MODES[choice("mode", name, _MODES)] for name in _each("mode", mode, len(axes))]
    if mirrored:
        origins = [-shift - (taps % 2 == 0) for shift, taps in zip(origins, sizes)]
    if element is not None:
        if len(set(modes)) > 1:
            raise InvalidArgumentError(
                f"mode must be the same on every axis unless the footprint is a box, got {show(mode)}"
            )
        # As in SciPy, such an element lies along the axes in rising order, however they are listed.
        origins = origins if len(axes) == len(shape) else [shift for _, shift in sorted(zip(axes, origins))]
        axes = sorted(axes)
        element = np.ascontiguousarray(np.flip(element)) if mirrored != minimum else element

    windows = []
    for axis, taps, shift, border in sorted(zip(axes, sizes, origins, modes)):
        before = taps // 2 + shift
        if taps > 1 and not 0 <= before < taps:
            raise InvalidArgumentError(
                f"origin must lie inside the window, of size {tuple(sizes)}; got {show(origin)}"
            )
        if taps > 1 and element is None:  # past twice the axis, a box meets no new value in any mode
            before, after = min(before, 2 * shape[axis]), min(taps - 1 - before, 2 * shape[axis])
            taps = before + 1 + after
        if taps > 1:
            windows.append((axis, taps, before, border))
    if element is not None and len(windows) > 3:
        raise InvalidArgumentError(
            f"the element has shape {element.shape}; unless it is a box, at most three axes may exceed 1"
        )
    together = len(windows) <= 3 and len({border for *_, border in windows}) <= 1
    propagate = parse_nan_policy(nan_policy) == "propagate"
    filters = []
    for group in [windows] if together else [[window] for window in windows]:
        own_axes, own_size, own_before, borders = zip(*group) if group else ((), (), (), ("ignore",))
        fill = _border_value(cval, dtype) if borders[0] == "constant" else 0
        filters.append(Filter(own_axes, own_size, own_before, element, minimum, borders[0], fill, propagate))
    return filters
