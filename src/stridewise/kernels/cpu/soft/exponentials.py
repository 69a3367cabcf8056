"""Powers and logarithms of 2 in vectors, accurate to about one ulp of float32 or float64."""

import math

import numpy as np

from ....common.dtypes import FLOAT32
from ..jit import language as kl
from ..jit.language import Value


def _polynomial(x: Value, coefficients: list[float]) -> Value:
    total = kl.constant(coefficients[-1], x.dtype, x.lanes)
    for coefficient in reversed(coefficients[:-1]):
        total = total.times_plus(x, coefficient)
    return total


def _least_exponent(dtype: np.dtype) -> int:
    """Below it, the products of powers could be subnormal, which is slow."""
    return -90 if dtype == FLOAT32 else -900


def is_significant(exponent: Value) -> Value:
    """False for NaN, and for powers too small to count."""
    return exponent > _least_exponent(exponent.dtype)


def clamped_exponent(exponent: Value) -> Value:
    """Raises NaN and the smallest exponents to one whose power vanishes in a sum that holds 1."""
    return kl.larger(exponent, _least_exponent(exponent.dtype))


def exp2(exponent: Value) -> Value:
    """Raise 2 to an exponent whose power is a normal number. Other lanes get any bits."""
    dtype = exponent.dtype
    digits = np.finfo(exponent.dtype).nmant
    bits = f"i{dtype.itemsize}"
    rounder = 1.5 * 2**digits
    shifted = exponent + rounder  # its last bits now hold the nearest whole number
    series = [math.log(2) ** n / math.factorial(n) for n in range(7 if dtype == FLOAT32 else 14)]
    power = _polynomial(exponent - (shifted - rounder), series)
    return (power.view(bits) + (shifted.view(bits) << digits)).view(dtype)


def log2(x: Value) -> Value:
    """The binary logarithm of a positive, normal number. Other lanes get any bits."""
    dtype = x.dtype
    digits = np.finfo(x.dtype).nmant
    bits = x.view(f"i{dtype.itemsize}")
    bias = np.finfo(dtype).maxexp - 1  # keeps what is shifted from being negative
    whole = (
        (bits - (kl.constant(math.sqrt(0.5), dtype).view(bits.dtype) - (bias << digits))) >> digits
    ) - bias
    near_one = (bits - (whole << digits)).view(dtype)
    ratio = (near_one - 1) / (near_one + 1)
    series = [2 / math.log(2) / (2 * n + 1) for n in range(5 if dtype == FLOAT32 else 11)]
    return _polynomial(ratio * ratio, series).times_plus(ratio, whole.convert(dtype))
