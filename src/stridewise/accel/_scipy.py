"""The functions of `scipy.ndimage` that we serve, and the conditions for each. The table is at the end."""

import math

import numpy as np

from ._conditions import (
    FITS_A_DOUBLE,
    NO_NAN,
    WHOLE_IN_A_DOUBLE,
    Call,
    Condition,
    Test,
    is_array,
    is_array_or_list,
    is_flag,
    is_integer,
    is_number,
    is_plain_type,
    one_or_each,
    optional,
)
from ._patching import Service, patch

_ELEMENTS = ("footprint", "structure", "structure1", "structure2")
_SYMMETRIC_MODES = ("reflect", "mirror", "wrap")

# The window


def _axes(call: Call) -> list[int] | None:
    """The filtered axes, or None unless they are in range and rise."""
    rank = call.image.ndim
    given = call.get("axis", -1) if call.name.endswith("1d") else call.get("axes")
    if given is None:
        return list(range(rank))
    axes = [int(axis) for axis in np.atleast_1d(given)]
    if not axes or not all(-rank <= axis < rank for axis in axes):
        return None
    axes = [axis % rank for axis in axes]
    return axes if axes == sorted(set(axes)) else None


def _elements(call: Call) -> list[np.ndarray]:
    return [np.asarray(call.get(name)) for name in _ELEMENTS if call.get(name) is not None]


def _sides(call: Call, count: int) -> list[tuple[int, ...]]:
    """The shape of each window on `count` filtered axes. A binary op's default structure has sides of 3."""
    size = call.get("size")
    if size is not None:
        return [(size,) * count if is_integer(size) else tuple(size)]
    shapes = [element.shape for element in _elements(call)]
    has_default = call.get("structure1") is None if "hit_or_miss" in call.name else not shapes
    return [*shapes, (3,) * count] if has_default else shapes


def _window_lies_within(call: Call) -> bool:
    axes = _axes(call)
    if axes is None:
        return False
    origins = [call.get(name) for name in ("origin", "origin1", "origin2") if call.get(name) is not None]
    for sides in _sides(call, len(axes)):
        if len(sides) != len(axes) or not all(
            1 <= side <= call.image.shape[axis] for side, axis in zip(sides, axes, strict=True)
        ):
            return False
        for origin in origins:
            shifts = [origin] * len(axes) if is_integer(origin) else origin
            if not all(
                0 <= side // 2 + int(shift) < side for side, shift in zip(sides, shifts, strict=False)
            ):
                return False
    return True


def _has_one_window(call: Call) -> bool:
    """SciPy warns if `size` comes with a footprint, and takes a mode for each axis only for a box."""
    size = call.get("size")
    footprint = call.get("footprint")
    if size is not None:
        return not _elements(call) and (is_integer(size) or not call.name.endswith("1d"))
    return isinstance(call.get("mode", ""), str) and (footprint is None or bool(np.any(footprint)))


def _is_1d_call_plain(call: Call) -> bool:
    return isinstance(call.get("mode", ""), str) and is_integer(call.get("origin", 0))


# Values


def _has_constant_border(call: Call) -> bool:
    return "constant" in str(call.get("mode"))


def _holds(dtype: np.dtype, values: np.ndarray) -> bool:
    """Whether the dtype holds these numbers exactly, as a double does too."""
    if dtype.kind != "f" and not (np.abs(values) <= WHOLE_IN_A_DOUBLE).all():
        return False
    with np.errstate(all="ignore"):
        return bool((values.astype(dtype) == values).all())


def _holds_cval(call: Call) -> bool:
    cval = call.get("cval", 0)
    if isinstance(cval, int) and abs(cval) > WHOLE_IN_A_DOUBLE:
        return False
    return not _has_constant_border(call) or _holds(call.image.dtype, np.array(cval, float))


def _holds_heights(call: Call) -> bool:
    """SciPy casts them to the image's dtype, and for an erosion it negates them first."""
    if call.get("structure") is None:
        return True
    heights = np.asarray(call.get("structure"), float)
    return bool(np.isfinite(heights).all()) and _holds(call.image.dtype, np.stack([heights, -heights]))


def _range_of_steps(call: Call) -> tuple[float, float]:
    """Bounds on every value that up to two steps can give."""
    lowest, highest = call.range()
    if _has_constant_border(call):
        cval = float(call.get("cval", 0))
        lowest = min(lowest, cval)
        highest = max(highest, cval)
    heights = call.get("structure")
    reach = 0 if heights is None else 2 * np.abs(np.asarray(heights, float)).max().item()
    return lowest - reach, highest + reach


def _limits(dtype: np.dtype) -> tuple[float, float]:
    """The range in which SciPy's arithmetic is exact, or for floats finite."""
    if dtype.kind == "f":
        return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    return max(np.iinfo(dtype).min, -WHOLE_IN_A_DOUBLE), min(np.iinfo(dtype).max, WHOLE_IN_A_DOUBLE)


def _sums_fit(call: Call) -> bool:
    if call.get("structure") is None or call.image.dtype.kind in "bf":
        return True
    lowest, highest = _range_of_steps(call)
    least, most = _limits(call.image.dtype)
    return least <= lowest and highest <= most


def _is_never_negative(call: Call) -> bool:
    """Whether a top hat or a gradient stays from 0 up, as its window is centred and symmetric."""
    footprint = call.get("footprint")
    sides = _sides(call, call.image.ndim)[0]
    is_centred = all(side % 2 for side in sides) and not np.any(call.get("origin", 0))
    if call.name == "morphological_laplace" or not is_centred or call.get("structure") is not None:
        return False
    taps = np.ones([1] * len(sides), bool) if footprint is None else np.asarray(footprint) != 0
    if call.name == "morphological_gradient":
        return bool(taps[tuple(side // 2 for side in taps.shape)])
    is_symmetric = all(np.array_equal(taps, np.flip(taps, axis)) for axis in range(taps.ndim))
    mode = call.get("mode", "reflect")
    return is_symmetric and isinstance(mode, str) and mode in _SYMMETRIC_MODES


def _differences_fit(call: Call) -> bool:
    """NumPy wraps integers, warns of floats that overflow, and subtracts no bools but in a top hat."""
    dtype = call.image.dtype
    if dtype.kind == "b":
        return call.name.endswith("tophat")
    if dtype.kind == "u":
        return _is_never_negative(call)
    lowest, highest = _range_of_steps(call)
    span = 2 * max(abs(lowest), abs(highest)) if dtype.kind == "f" else highest - lowest
    return (2 if call.name == "morphological_laplace" else 1) * span <= _limits(dtype)[1]


# Results


def _is_fillable(array: object, shape: tuple[int, ...], dtype: type | np.dtype, call: Call) -> bool:
    if (
        type(array) is not np.ndarray
        or array.shape != shape
        or array.dtype != dtype
        or not array.flags.writeable
    ):
        return False
    others = [value for value in call.given.values() if isinstance(value, np.ndarray)]
    return sum(np.may_share_memory(array, other) for other in others) == 1  # with itself alone


def _keeps_dtype(call: Call) -> bool:
    output = call.get("output")
    image = call.image
    if isinstance(output, type | np.dtype):
        return image.dtype == output and is_plain_type(np.dtype(output))
    return output is None or _is_fillable(output, image.shape, image.dtype, call)


def _gives_bools(call: Call) -> bool:
    output = call.get("output")
    return output is None or _is_fillable(output, call.image.shape, bool, call)


def _has_bool_mask(call: Call) -> bool:
    """SciPy takes any other mask as int8 from the second iteration on."""
    return call.get("mask") is None or call.get("mask").dtype == bool


def _fills_plain_arrays(call: Call) -> bool:
    distances = call.get("distances")
    indices = call.get("indices")
    shape = call.image.shape
    if distances is not None and not _is_fillable(distances, shape, np.float64, call):
        return False
    return indices is None or _is_fillable(indices, (len(shape), *shape), np.int32, call)


def _has_positive_spacing(call: Call) -> bool:
    """Whether the spacing is positive. With a negative one, SciPy often misses the nearest zero."""
    sampling = call.get("sampling")
    steps = [1] if sampling is None else np.atleast_1d(sampling).tolist()
    return bool(steps) and all(1e-100 <= step <= 1e100 for step in steps)


def _ties_are_exact(call: Call) -> bool:
    """Whether every squared distance, and its product with a length, is a whole number of units."""
    sampling = call.get("sampling")
    shape = call.image.shape
    if not call.get("return_indices") or sampling is None:
        return True
    steps = [float(step) for step in np.atleast_1d(sampling)]
    unit = min((top & -top) / bottom for top, bottom in map(float.as_integer_ratio, steps))
    longest = max(steps) / unit * math.hypot(*shape)
    return longest * longest * max(shape) < WHOLE_IN_A_DOUBLE


# SciPy's time, at the least


def _grey_seconds(call: Call) -> float:
    elements = _elements(call)
    is_box = call.get("structure") is None and all(element.all() for element in elements)
    if is_box:
        taps = 10
    elif call.get("footprint") is not None:
        taps = int(np.count_nonzero(elements[0]))
    else:
        taps = elements[0].size
    return 1e-9 * call.image.size * taps


def _anything(value: object) -> bool:
    return True


_INTEGERS = one_or_each(is_integer)
_ELEMENT = optional(is_array_or_list)
_WITHIN = Condition("a window that reaches past the image, or axes out of order", _window_lies_within)

_GREY_ARGUMENTS: dict[str, Test] = {
    "size": optional(_INTEGERS),
    "footprint": _ELEMENT,
    "structure": _ELEMENT,
    "output": _anything,
    "mode": one_or_each(lambda mode: type(mode) is str),
    "cval": is_number,
    "origin": _INTEGERS,
    "axes": optional(_INTEGERS),
    "axis": is_integer,
}
_GREY_CONDITIONS = (
    Condition("a size with a footprint, an empty footprint, or several modes for one", _has_one_window),
    _WITHIN,
    Condition("an output of another dtype, or one that overlaps an input", _keeps_dtype),
    Condition("a cval that the image's dtype cannot hold", _holds_cval),
    Condition("heights that the image's dtype cannot hold", _holds_heights),
    NO_NAN,
    FITS_A_DOUBLE,
    Condition("integer sums that could wrap", _sums_fit),
)
_GREY = Service("grey", _GREY_ARGUMENTS, _GREY_CONDITIONS, _grey_seconds)
_GREY_1D = _GREY._replace(conditions=(*_GREY_CONDITIONS, Condition("a list for one axis", _is_1d_call_plain)))
_GREY_DIFFERENCE = _GREY._replace(
    conditions=(*_GREY_CONDITIONS, Condition("differences that could wrap or overflow", _differences_fit))
)

_BINARY_ARGUMENTS: dict[str, Test] = {
    "structure": _ELEMENT,
    "structure1": _ELEMENT,
    "structure2": _ELEMENT,
    "iterations": lambda count: is_integer(count) and abs(count) < 2**31,  # type: ignore[arg-type]
    "mask": optional(is_array),
    "output": _anything,
    "border_value": lambda value: is_flag(value) and not isinstance(value, np.bool_),
    "origin": _INTEGERS,
    "origin1": _INTEGERS,
    "origin2": optional(_INTEGERS),
    "brute_force": is_flag,
    "axes": optional(_INTEGERS),
}
_BINARY_CONDITIONS = (
    _WITHIN,
    Condition("an output that is not bool, or overlaps an input", _gives_bools),
    Condition("a mask that is not bool", _has_bool_mask),
)
_BINARY = Service("binary", _BINARY_ARGUMENTS, _BINARY_CONDITIONS, lambda call: 5e-9 * call.image.size)
_FLOODING = Service(
    "reconstruction", _BINARY_ARGUMENTS, _BINARY_CONDITIONS, lambda call: 2e-8 * call.image.size
)

_DISTANCE_ARGUMENTS: dict[str, Test] = {
    "sampling": optional(one_or_each(is_number)),
    "return_distances": is_flag,
    "return_indices": is_flag,
    "distances": _anything,
    "indices": _anything,
}
_DISTANCE_CONDITIONS = (
    Condition("arrays to fill that are not plain, or overlap", _fills_plain_arrays),
    Condition("a spacing that is not positive", _has_positive_spacing),
    Condition("indices with a spacing that is not exact", _ties_are_exact),
    Condition("a mask with no zero", lambda call: not call.image.all()),
)

SERVICES = {
    "grey_dilation": _GREY,
    "grey_erosion": _GREY,
    "grey_opening": _GREY,
    "grey_closing": _GREY,
    "maximum_filter": _GREY,
    "minimum_filter": _GREY,
    "maximum_filter1d": _GREY_1D,
    "minimum_filter1d": _GREY_1D,
    "white_tophat": _GREY_DIFFERENCE,
    "black_tophat": _GREY_DIFFERENCE,
    "morphological_gradient": _GREY_DIFFERENCE,
    "morphological_laplace": _GREY_DIFFERENCE,
    "binary_dilation": _BINARY,
    "binary_erosion": _BINARY,
    "binary_opening": _BINARY,
    "binary_closing": _BINARY,
    "binary_hit_or_miss": _BINARY._replace(returns_output=False),
    "binary_propagation": _FLOODING,
    "binary_fill_holes": _FLOODING._replace(returns_output=False),
    "distance_transform_edt": Service(
        "distances", _DISTANCE_ARGUMENTS, _DISTANCE_CONDITIONS, lambda call: 6e-8 * call.image.size
    ),
}


def accelerate(module: str, min_items: int | None) -> None:
    # A mock may stand in a function's place in the public module, or in the one that defines it.
    patch([module, f"{module}._filters", f"{module}._morphology"], module, SERVICES, min_items)
