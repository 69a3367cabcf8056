"""The rules for `temperature`, which makes a maximum soft."""

import math

import numpy as np

from ..common.checks import Shape, real, show
from ..common.dtypes import FLOAT32, FLOAT64, FLOATS, check_float_type
from ..errors import InvalidArgumentError


def parse_temperature(temperature: object) -> float:
    number = None if isinstance(temperature, bool) else real(temperature)
    if number is None or not 0 <= number < math.inf:
        raise InvalidArgumentError(
            f"temperature must be a finite number of 0 or more, or None; got {show(temperature)}"
        )
    return float(number)


def temperature_for(temperature: object, dtype: np.dtype) -> np.ndarray:
    """A number, as a scalar of the float type that a soft search of `dtype` computes in."""
    limits = np.finfo(temperature_type(dtype))
    number = parse_temperature(temperature)
    if number > 0:
        number = min(max(number, float(limits.tiny)), float(limits.max))
    return np.array(number, limits.dtype)


def temperature_type(dtype: np.dtype) -> np.dtype:
    return FLOAT64 if dtype == FLOAT64 else FLOAT32


def check_temperature_tensor(shape: Shape, dtype: str) -> None:
    if any(size != 1 for size in shape) or dtype not in FLOATS.names:
        raise InvalidArgumentError(f"temperature has shape {shape} and dtype {dtype}; it must be one float")


def check_soft(image_type: str, return_indices: bool = False) -> None:
    """What a call with a temperature needs of its other arguments."""
    check_float_type("x", image_type, "with a temperature")
    if return_indices:
        raise InvalidArgumentError("return_indices needs a hard maximum, so temperature must be None")


def soft_temperature(temperature: object, dtype: np.dtype) -> float | None:
    """A checked number above 0, or None where the maximum is hard, as it is at 0."""
    if temperature is None:
        return None
    check_soft(dtype.name)
    return parse_temperature(temperature) or None
