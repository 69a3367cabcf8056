"""The two functions of scikit-image that we serve. Its other morphology calls SciPy's."""

import math

import numpy as np

from ._conditions import (
    FITS_A_DOUBLE,
    NO_NAN,
    Call,
    Condition,
    Test,
    has_nan,
    is_array,
    is_flag,
    is_integer,
    optional,
)
from ._in_place import find_own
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


_RECONSTRUCTION_ARGUMENTS: dict[str, Test] = {
    "mask": is_array,
    "method": lambda method: type(method) is str,
    "footprint": optional(is_array),
    "offset": lambda offset: offset is None,
}
_RECONSTRUCTION_CONDITIONS = (
    Condition("a footprint that reaches past the image", _footprint_lies_within),
    NO_NAN,
    Condition("NaN", lambda call: not has_nan(call.get("mask"))),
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
    "reconstruction",
    _RECONSTRUCTION_ARGUMENTS,
    _RECONSTRUCTION_CONDITIONS,
    lambda call: 2e-7 * call.image.size,
    least_items=1024,
)
_BALL = Service("ball", _BALL_ARGUMENTS, _BALL_CONDITIONS, _ball_seconds)

# From version 0.27 on, `skimage` holds a copy of this module's function, and `h_maxima` calls the original.
_NEXT_API = "_skimage2.morphology.grayreconstruct"


def _homes_of_reconstruction() -> list[str]:
    """The next API is among them only while it shares the code. We know nothing of results it may change."""
    homes = ["skimage.morphology", "skimage.morphology.grayreconstruct"]
    public = find_own("reconstruction", homes, "skimage")  # a lazy package imports it here
    codes = {function.__code__ for function in [*public, *find_own("reconstruction", [_NEXT_API], "skimage")]}
    return [*homes, _NEXT_API] if public and len(codes) == 1 else homes


def accelerate(module: str, min_items: int | None) -> None:
    if module == "skimage.morphology":
        patch(_homes_of_reconstruction(), module, {"reconstruction": _RECONSTRUCTION}, min_items)
    else:
        patch([module], "skimage.restoration", {"rolling_ball": _BALL}, min_items)
