"""The functions of `scipy.ndimage` that we serve, and the conditions for each. The table is at the end."""

import itertools
import math
import operator

import numpy as np

from ._conditions import (
    FITS_A_DOUBLE,
    NO_NAN,
    PLAIN_BOOLS,
    UP_TO_THREE_AXES,
    WHOLE_IN_A_DOUBLE,
    Call,
    Condition,
    Test,
    anything,
    by_form,
    is_array,
    is_array_or_list,
    is_flag,
    is_integer,
    is_number,
    is_plain_type,
    memoised_by_form,
    one_or_each,
    optional,
)
from ._patching import Service, call_our_version, patch

_ELEMENTS = ("footprint", "structure", "structure1", "structure2")
_RANK_FILTERS = ("median_filter", "percentile_filter", "rank_filter")
_INTEGER_TYPES = {np.dtype(code).type for code in np.typecodes["AllInteger"]}
_SYMMETRIC_MODES = ("reflect", "mirror", "wrap")

# The window


@memoised_by_form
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


def _has_a_side_for_each_axis(call: Call) -> bool:
    count = len(_axes(call) or ())
    return all(len(sides) == count and min(sides) >= 1 for sides in _sides(call, count))


def _origins_lie_within(call: Call) -> bool:
    count = len(_axes(call) or ())
    origins = [call.get(name) for name in ("origin", "origin1", "origin2") if call.get(name) is not None]
    for sides, origin in itertools.product(_sides(call, count), origins):
        shifts = [origin] * count if is_integer(origin) else origin
        if len(shifts) != count:
            return False
        if not all(0 <= side // 2 + int(shift) < side for side, shift in zip(sides, shifts, strict=True)):
            return False
    return True


@memoised_by_form
def _least_shape(call: Call) -> list[int]:
    """The shape of the smallest image that the windows fit."""
    axes = _axes(call) or []
    shape = [1] * call.image.ndim
    for sides in _sides(call, len(axes)):
        for axis, side in zip(axes, sides, strict=True):
            shape[axis] = max(shape[axis], int(side))
    return shape


def _has_size_or_element(call: Call) -> bool:
    """SciPy warns if it has both."""
    return (call.get("size") is None) == bool(_elements(call))


def _has_a_tap(call: Call) -> bool:
    return call.get("footprint") is None or bool(np.any(call.get("footprint")))


def _has_one_mode(call: Call) -> bool:
    return isinstance(call.get("mode"), str)


def _is_1d_call_plain(call: Call) -> bool:
    return _has_one_mode(call) and is_integer(call.get("origin")) and is_integer(call.get("size"))


def _avoids_scipys_1d_fault(call: Call) -> bool:
    """SciPy's own path for the ranks of a 1-D array ignores the holes of a footprint."""
    is_whole = call.get("footprint") is None or bool(np.all(call.get("footprint")))
    return call.image.ndim > 1 or (is_whole and is_integer(call.get("origin")))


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
    is_converted = _has_constant_border(call) or (call.image.ndim == 1 and call.name in _RANK_FILTERS)
    return not is_converted or _holds(call.image.dtype, np.array(cval, float))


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


@memoised_by_form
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


def _is_like(array: object, shape: tuple[int, ...], dtype: type | np.dtype) -> bool:
    return (
        type(array) is np.ndarray and array.shape == shape and array.dtype == dtype and array.flags.writeable
    )


def _overlapped(array: object, call: Call) -> list[np.ndarray]:
    """The other arguments that may share memory with an array that is to be filled."""
    if not isinstance(array, np.ndarray):
        return []
    arrays = [value for value in call.given.values() if isinstance(value, np.ndarray)]
    sharing = [other for other in arrays if np.may_share_memory(array, other)]
    position = next(index for index, other in enumerate(sharing) if other is array)
    del sharing[position]  # only once: the same array may also be the input
    return sharing


def _overlaps_nothing(call: Call) -> bool:
    return not _overlapped(call.get("output"), call)


def _overlaps_at_most_in_place(call: Call) -> bool:
    """SciPy copes with an output that is its input, item for item. Other overlaps can change its result."""
    others = _overlapped(call.get("output"), call)
    if len(others) != 1 or others[0] is not call.image:
        return not others
    layouts = [(array.ctypes.data, array.strides, array.dtype) for array in (call.image, call.get("output"))]
    return layouts[0] == layouts[1]


def _keeps_dtype(call: Call) -> bool:
    output = call.get("output")
    image = call.image
    if isinstance(output, type | np.dtype):
        return image.dtype == output and is_plain_type(np.dtype(output))
    return output is None or _is_like(output, image.shape, image.dtype)


def _gives_bools(call: Call) -> bool:
    output = call.get("output")
    return output is None or _is_like(output, call.image.shape, bool)


def _gives_integers(call: Call) -> bool:
    output = call.get("output")
    if isinstance(output, type | np.dtype):
        is_integer_type = isinstance(output, np.dtype) or output is int or output in _INTEGER_TYPES
        return is_integer_type and np.dtype(output).kind in "iu" and is_plain_type(np.dtype(output))
    if not is_array(output):
        return output is None
    return output.dtype.kind in "iu" and _is_like(output, call.image.shape, output.dtype)


def _numbers_by_rows(call: Call) -> bool:
    """SciPy numbers components in the order in which its output lies in memory."""
    return not isinstance(call.get("output"), np.ndarray) or call.get("output").flags.c_contiguous


def _returning_nothing_if_filled(call: Call) -> object:
    result = call_our_version(call)
    return result if call.get("output") is None else None


def _has_bool_mask(call: Call) -> bool:
    """SciPy takes any other mask as int8 from the second iteration on."""
    return call.get("mask") is None or call.get("mask").dtype == bool


def _fills_plain_arrays(call: Call) -> bool:
    distances = call.get("distances")
    indices = call.get("indices")
    shape = call.image.shape
    if distances is not None and not _is_like(distances, shape, np.float64):
        return False
    return indices is None or _is_like(indices, (len(shape), *shape), np.int32)


def _fills_separate_arrays(call: Call) -> bool:
    return not (_overlapped(call.get("distances"), call) or _overlapped(call.get("indices"), call))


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


# SciPy's time, by a low estimate


def _taps(call: Call) -> int:
    if call.get("footprint") is not None:
        return int(np.count_nonzero(call.get("footprint")))
    return math.prod(_least_shape(call))


def _grey_seconds(call: Call) -> float:
    steps = 1 if call.name.endswith(("filter", "filter1d", "dilation", "erosion")) else 2
    is_box = call.get("structure") is None and all(element.all() for element in _elements(call))
    windowed_axes = sum(side > 1 for side in _least_shape(call))
    return 1e-9 * call.image.size * steps * (9 * windowed_axes if is_box else 3 + _taps(call))


def _rank_seconds(call: Call) -> float:
    return 1e-9 * call.image.size * (30 if call.image.ndim == 1 else 5 * _taps(call))


def _binary_seconds(call: Call) -> float:
    iterations = call.get("iterations", 1)
    steps = 2 if call.name.endswith(("opening", "closing", "miss")) else 1
    return 1e-9 * call.image.size * steps * (5 if iterations == 1 else 15)


_INTEGERS = one_or_each(is_integer)
_ELEMENT = optional(is_array_or_list)
_WINDOW = (
    by_form("axes that are out of range or out of order", lambda call: _axes(call) is not None),
    by_form("a window without one side for each axis", _has_a_side_for_each_axis),
    by_form("an origin outside the window", _origins_lie_within),
    Condition(
        "a window that is larger than the image",
        lambda call: all(map(operator.ge, call.image.shape, _least_shape(call))),
    ),
)
_IN_PLACE = by_form(
    "an output that overlaps an input, and is not the image itself", _overlaps_at_most_in_place
)
_APART = by_form("an output that overlaps an input", _overlaps_nothing)

_FILTER_ARGUMENTS: dict[str, Test] = {
    "size": optional(_INTEGERS),
    "footprint": _ELEMENT,
    "structure": _ELEMENT,
    "output": anything,
    "mode": one_or_each(lambda mode: type(mode) is str),
    "cval": is_number,
    "origin": _INTEGERS,
    "axes": optional(_INTEGERS),
    "axis": is_integer,
    "rank": is_integer,
    "percentile": lambda value: is_integer(value) or type(value) in (float, np.float64),
}
_FILTER = (
    by_form("both a size and a footprint, or neither", _has_size_or_element),
    by_form("an empty footprint", _has_a_tap),
    *_WINDOW,
    by_form("an output of another dtype or shape", _keeps_dtype),
    by_form("a cval that the image's dtype cannot hold", _holds_cval),
    NO_NAN,
    PLAIN_BOOLS,
    FITS_A_DOUBLE,
)
_GREY_CONDITIONS = (
    *_FILTER,
    by_form("several modes for a footprint", lambda call: _has_one_mode(call) or not _elements(call)),
    by_form("heights that the image's dtype cannot hold", _holds_heights),
    Condition("integer sums that could wrap", _sums_fit),
)
_GREY = Service("grey", _FILTER_ARGUMENTS, (*_GREY_CONDITIONS, _IN_PLACE), _grey_seconds, least_items=1024)
_GREY_1D = _GREY._replace(
    conditions=(*_GREY.conditions, by_form("a list for one axis", _is_1d_call_plain)), least_items=4096
)
_GREY_DIFFERENCE = _GREY._replace(
    conditions=(
        *_GREY_CONDITIONS,
        _APART,
        Condition("differences that could wrap or overflow", _differences_fit),
    )
)
_RANKS = Service(
    "ranks",
    _FILTER_ARGUMENTS,
    (
        *_FILTER,
        by_form("several modes", _has_one_mode),
        by_form(
            "a window on more than three axes", lambda call: sum(side > 1 for side in _least_shape(call)) <= 3
        ),
        by_form("a 1-D footprint with holes, or a list for its origin", _avoids_scipys_1d_fault),
        _IN_PLACE,
    ),
    _rank_seconds,
)

_BINARY_ARGUMENTS: dict[str, Test] = {
    "structure": _ELEMENT,
    "structure1": _ELEMENT,
    "structure2": _ELEMENT,
    "iterations": lambda count: is_integer(count) and abs(count) < 2**31,  # type: ignore[arg-type]
    "mask": optional(is_array),
    "output": anything,
    "border_value": lambda value: is_flag(value) and not isinstance(value, np.bool_),
    "origin": _INTEGERS,
    "origin1": _INTEGERS,
    "origin2": optional(_INTEGERS),
    "brute_force": is_flag,
    "axes": optional(_INTEGERS),
}
_BINARY_CONDITIONS = (
    *_WINDOW,
    by_form("an output that is not bool, or of another shape", _gives_bools),
    by_form("a mask that is not bool", _has_bool_mask),
)
_BINARY = Service("binary", _BINARY_ARGUMENTS, (*_BINARY_CONDITIONS, _IN_PLACE), _binary_seconds)
_FLOODING = _BINARY._replace(kind="flooding", seconds=lambda call: 2e-8 * call.image.size)

_DISTANCES = Service(
    "distances",
    {
        "sampling": optional(one_or_each(is_number)),
        "return_distances": is_flag,
        "return_indices": is_flag,
        "distances": anything,
        "indices": anything,
    },
    (
        by_form("arrays to fill that have another shape or dtype", _fills_plain_arrays),
        by_form("arrays to fill that overlap another argument", _fills_separate_arrays),
        by_form("a spacing that is not positive", _has_positive_spacing),
        Condition("indices with a spacing that is not exact", _ties_are_exact),
        Condition("a mask with no zero", lambda call: np.count_nonzero(call.image) < call.image.size),
    ),
    lambda call: 6e-8 * call.image.size,
    least_items=512,
)

_LABEL = Service(
    "components",
    {"structure": _ELEMENT, "output": anything},
    (
        UP_TO_THREE_AXES,
        by_form("an output that is not of integers, or of another shape", _gives_integers),
        by_form("an output that is not in C order", _numbers_by_rows),
        _APART,
    ),
    lambda call: 5e-9 * call.image.size,
    least_items=2**15,
)
_BOXES = Service(
    "components",
    {"max_label": is_integer},
    (
        UP_TO_THREE_AXES,
        by_form("labels that are not integers", lambda call: call.image.dtype.kind in "iu"),
        FITS_A_DOUBLE,
    ),
    lambda call: 4e-9 * call.image.size,
    least_items=2**15,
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
    **dict.fromkeys(_RANK_FILTERS, _RANKS),
    "binary_dilation": _BINARY,
    "binary_erosion": _BINARY,
    "binary_opening": _BINARY,
    "binary_closing": _BINARY,
    "binary_hit_or_miss": _BINARY._replace(
        conditions=(*_BINARY_CONDITIONS, _APART), run=_returning_nothing_if_filled
    ),
    "binary_propagation": _FLOODING,
    "binary_fill_holes": _FLOODING._replace(run=_returning_nothing_if_filled),
    "distance_transform_edt": _DISTANCES,
    "label": _LABEL,
    "find_objects": _BOXES,
}


def accelerate(module: str, min_items: int | None) -> None:
    # A mock may have replaced a function in the public module, or in the one that defines it.
    patch(
        [module, *(f"{module}._{name}" for name in ("filters", "morphology", "measurements"))],
        module,
        SERVICES,
        min_items,
    )
