"""The functions of scikit-image that we serve. Its other morphology calls SciPy's."""

import math
import sys

import numpy as np

from ._conditions import (
    FITS_A_DOUBLE,
    NO_FLOATS,
    NO_NAN,
    PLAIN_BOOLS,
    UP_TO_THREE_AXES,
    Call,
    Condition,
    Test,
    by_form,
    has_nan,
    is_array,
    is_flag,
    is_integer,
    ndimage,
    optional,
)
from ._patching import Service, patch

_DEFAULT_RADIUS = 100


def _footprint_lies_within(call: Call) -> bool:
    footprint = call.get("footprint")
    shape = call.image.shape
    sides = (3,) * len(shape) if footprint is None else footprint.shape
    return len(sides) == len(shape) and all(side <= size for side, size in zip(sides, shape, strict=True))


def _is_a_dome(call: Call) -> bool:
    """Whether the kernel has a middle and is highest there, so that the result stays in the image's range."""
    kernel = call.get("kernel")
    if kernel is None:
        return True
    if kernel.dtype.kind != "f" or not all(side % 2 for side in kernel.shape):
        return False
    centre = kernel[tuple(side // 2 for side in kernel.shape)]
    return bool(abs(centre) < 1e30 and ((kernel == np.inf) | ((kernel <= centre) & (kernel > -1e30))).all())


def _is_finite(call: Call) -> bool:
    return all(abs(value) < 1e30 for value in call.range())


def _ball_seconds(call: Call) -> float:
    kernel = call.get("kernel")
    radius = float(call.get("radius", _DEFAULT_RADIUS))
    taps = math.prod([2 * radius + 1] * call.image.ndim) if kernel is None else kernel.size
    return 5e-10 * call.image.size * taps


def _has_valid_connectivity(call: Call) -> bool:
    return call.get("connectivity") is None or 1 <= call.get("connectivity") <= call.image.ndim


def _label(call: Call) -> object:
    x = call.image
    structure = ndimage().generate_binary_structure(x.ndim, call.get("connectivity") or x.ndim)
    if x.dtype == bool:
        labels, count = ndimage().label(x, structure)
    else:
        labels, count = ndimage().split_labels(x, structure)
        labels = labels.astype(np.intp, copy=False)
    return (labels, count) if call.get("return_num") else labels


def _is_size_or_unset(size: object) -> bool:
    return getattr(size, "__name__", None) == "DEPRECATED" or (is_integer(size) and size > 0)  # type: ignore[operator]


def _max_size(call: Call) -> int:
    """The older arguments name the smallest size that stays."""
    least = call.get("min_size", call.get("area_threshold"))
    return int(least) - 1 if is_integer(least) else call.get("max_size")


def _has_plain_labels(call: Call) -> bool:
    """scikit-image refuses negative labels, warns of a single one, and makes a table up to the highest."""
    if call.image.dtype == bool:
        return True
    lowest, highest = call.range()
    return call.image.dtype != np.uint64 and lowest >= 0 and highest != 1 and highest < 2**28


def _without_small_objects(call: Call) -> np.ndarray:
    options = {"max_size": _max_size(call), "connectivity": call.get("connectivity")}
    return ndimage().remove_small_objects(call.image, **options)


def _without_small_holes(call: Call) -> np.ndarray:
    """Like scikit-image, this keeps the order of the image's axes in memory."""
    order = np.argsort(-np.abs(call.image.strides), kind="stable")
    options = {"max_size": _max_size(call), "connectivity": call.get("connectivity")}
    return ndimage().remove_small_holes(call.image.transpose(order), **options).transpose(np.argsort(order))


def _floods_in_our_order(call: Call) -> bool:
    major, minor = sys.modules["skimage"].__version__.split(".")[:2]
    return (int(major), int(minor)) >= (0, 26)


def _arrays_are_alike(call: Call) -> bool:
    return all(
        array is None or array.shape == call.image.shape for array in (call.get("markers"), call.get("mask"))
    )


def _equal_markers_agree(call: Call) -> bool:
    """scikit-image leaves the order of markers of equal value to its heap."""
    markers = call.get("markers")
    mask = call.get("mask")
    indices = np.flatnonzero(markers != 0 if mask is None else np.logical_and(markers, mask))
    order = np.argsort(values := call.image.flat[indices])
    values = values[order]
    labels = markers.flat[indices[order]]
    return not ((values[1:] == values[:-1]) & (labels[1:] != labels[:-1])).any()


def _watershed(call: Call) -> np.ndarray:
    return ndimage().watershed(
        call.image, call.get("markers"), call.get("connectivity"), mask=call.get("mask")
    )


_RECONSTRUCTION_ARGUMENTS: dict[str, Test] = {
    "mask": is_array,
    "method": lambda method: type(method) is str,
    "footprint": optional(is_array),
    "offset": lambda offset: offset is None,
}
_RECONSTRUCTION_CONDITIONS = (
    Condition("a footprint that reaches past the image", _footprint_lies_within),
    NO_NAN,
    Condition("NaN in the mask", lambda call: not has_nan(call.get("mask"))),
    FITS_A_DOUBLE,
)
_BALL_ARGUMENTS: dict[str, Test] = {
    "radius": lambda radius: (is_integer(radius) or isinstance(radius, float)) and 0 < radius < 2**15,  # type: ignore[operator]
    "kernel": optional(is_array),
    "nansafe": is_flag,
    "workers": optional(lambda count: is_integer(count) and count >= 0),  # type: ignore[operator]
}
_BALL_CONDITIONS = (
    Condition("an image of bools", lambda call: call.image.dtype != bool),
    Condition("a kernel that is not highest in its middle", _is_a_dome),
    NO_NAN,
    Condition("infinite or huge values", _is_finite),
    FITS_A_DOUBLE,
)

_RECONSTRUCTION = Service(
    "flooding",
    _RECONSTRUCTION_ARGUMENTS,
    _RECONSTRUCTION_CONDITIONS,
    lambda call: 2e-7 * call.image.size,
)
_BALL = Service("ball", _BALL_ARGUMENTS, _BALL_CONDITIONS, _ball_seconds)

_CONNECTIVITY = by_form("a connectivity beyond the axes", _has_valid_connectivity)
_LABEL = Service(
    "components",
    {
        "background": optional(lambda value: is_integer(value) and value == 0),
        "return_num": is_flag,
        "connectivity": optional(is_integer),
    },
    (
        NO_FLOATS,
        UP_TO_THREE_AXES,
        _CONNECTIVITY,
        Condition("an axis of one item, which changes its numbering", lambda call: 1 not in call.image.shape),
    ),
    lambda call: 6e-9 * call.image.size,
    run=_label,
    least_items=2**15,
)
_SMALL_OBJECTS = Service(
    "components",
    {
        "min_size": _is_size_or_unset,
        "area_threshold": _is_size_or_unset,
        "connectivity": is_integer,
        "max_size": lambda size: is_integer(size) and size > 0,  # type: ignore[operator]
    },
    (
        NO_FLOATS,
        UP_TO_THREE_AXES,
        _CONNECTIVITY,
        Condition("labels that it refuses or warns of", _has_plain_labels),
        PLAIN_BOOLS,
    ),
    lambda call: 1.2e-8 * call.image.size,
    run=_without_small_objects,
    least_items=2**14,
)
_SMALL_HOLES = _SMALL_OBJECTS._replace(
    conditions=(
        by_form("an image that is not bool", lambda call: call.image.dtype == bool),
        UP_TO_THREE_AXES,
        _CONNECTIVITY,
    ),
    run=_without_small_holes,
)
_WATERSHED = Service(
    "watershed",
    {
        "markers": lambda markers: is_array(markers) and markers.dtype.kind in "iu",  # type: ignore[attr-defined]
        "connectivity": is_integer,
        "mask": optional(is_array),
        "compactness": lambda value: type(value) in (int, float) and value == 0,
        "watershed_line": lambda flag: is_flag(flag) and not flag,
    },
    (
        by_form("a scikit-image before 0.26, which floods in another order", _floods_in_our_order),
        UP_TO_THREE_AXES,
        _CONNECTIVITY,
        by_form("markers or a mask of another shape", _arrays_are_alike),
        by_form("markers that are not in C order", lambda call: call.get("markers").flags.c_contiguous),
        NO_NAN,
        FITS_A_DOUBLE,
        Condition("markers of equal value with different labels", _equal_markers_agree),
    ),
    lambda call: 5e-8 * call.image.size,
    run=_watershed,
)

# By the module whose import we wait for: the package that users know, and the services.
SERVICES = {
    "skimage.morphology": (
        "skimage.morphology",
        {"remove_small_objects": _SMALL_OBJECTS, "remove_small_holes": _SMALL_HOLES},
    ),
    "skimage.measure._label": ("skimage.measure", {"label": _LABEL}),
    "skimage.segmentation._watershed": ("skimage.segmentation", {"watershed": _WATERSHED}),
    "skimage.restoration._rolling_ball": ("skimage.restoration", {"rolling_ball": _BALL}),
}


def accelerate(module: str, min_items: int | None) -> None:
    if module == "skimage.morphology":
        modules = [module, f"{module}.grayreconstruct"]
        patch(modules, module, {"reconstruction": _RECONSTRUCTION}, min_items)
    patch([module, "skimage.morphology.misc"], *SERVICES[module], min_items)
