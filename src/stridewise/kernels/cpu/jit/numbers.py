"""Conversions inside a kernel: half floats to and from float32, and saturation of integers."""

import numpy as np
from llvmlite import ir

from ....common.dtypes import BOOL, FLOAT16, FLOAT32, FLOATS, HALVES, INT128, UINT8, is_bfloat16, limits
from . import language
from .language import Value, constant, larger, llvm_type, select, smaller
from .target import target


def compute_type(dtype: np.dtype) -> np.dtype:
    """The type in which a kernel holds and compares values of `dtype`."""
    if dtype == BOOL:
        return UINT8
    return FLOAT32 if dtype in HALVES else dtype


def widen(value: Value, dtype: np.dtype) -> Value:
    """Convert to a type that holds every value of this one."""
    if is_bfloat16(value.dtype):
        value = (value.astype(np.uint32) << 16).view(FLOAT32)
    elif value.dtype == FLOAT16:
        value = _from_float16(value)
    return value.astype(dtype)


def narrow(value: Value, dtype: np.dtype) -> Value:
    """Round a float to nearest, with ties to even, or saturate an integer."""
    if is_bfloat16(dtype):
        bits = select(value.is_nan(), 0x7FC00000, value.view(np.uint32))
        return (_round_off(bits, 16) >> 16).astype(dtype)
    if dtype == FLOAT16:
        return _to_float16(value)
    if dtype not in FLOATS:
        lowest, highest = limits(dtype)
        source_lowest, source_highest = limits(value.dtype)
        value = larger(value, lowest) if lowest > source_lowest else value
        value = smaller(value, highest) if highest < source_highest else value
    return value.astype(dtype)


def subtracted(a: Value, b: Value, dtype: np.dtype) -> Value:
    """`a - b` as `dtype`; exact for integers, until the result saturates."""
    if dtype in FLOATS:
        return narrow(widen(a, compute_type(dtype)) - widen(b, compute_type(dtype)), dtype)
    if a.dtype == b.dtype and a.dtype.kind == "u" and dtype.kind in "ub":
        return narrow(larger(a, b) - b, dtype)
    size = 2 * max(a.dtype.itemsize, b.dtype.itemsize)
    wide = np.dtype(f"i{size}") if size <= 8 else INT128
    return narrow(a.astype(wide) - b.astype(wide), dtype)


def round_sum(value: Value, dtype: np.dtype) -> Value:
    """Give a float32 sum of two half floats the precision of their type."""
    if is_bfloat16(dtype):  # a NaN here has no low bits to carry out of its payload
        return (_round_off(value.view(np.uint32), 16) & 0xFFFF0000).view(FLOAT32)
    return _from_float16(_to_float16(value)) if dtype == FLOAT16 else value


def _round_off(bits: Value, count: int) -> Value:
    """Add what makes dropping the low `count` bits round to nearest, ties to even."""
    return bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)


def _half_type(lanes: int) -> ir.Type:
    return ir.VectorType(ir.HalfType(), lanes) if lanes > 1 else ir.HalfType()


# LLVM's own conversions call a library that is missing on x86 without F16C, hence the bit work.
def _from_float16(value: Value) -> Value:
    if target().converts_float16:
        half = language.builder.bitcast(value.code, _half_type(value.lanes))
        return Value(language.builder.fpext(half, llvm_type(FLOAT32, value.lanes)), FLOAT32)
    bits = value.astype(np.uint32)
    magnitude = (bits & 0x7FFF) << 13
    normal = magnitude + ((127 - 15) << 23)
    subnormal = ((normal + (1 << 23)).view(FLOAT32) - 2.0**-14).view(np.uint32)
    finite = select(magnitude < (1 << 23), subnormal, normal)
    unsigned = select(magnitude >= (31 << 23), magnitude | 0x7F800000, finite)
    return (unsigned | ((bits & 0x8000) << 16)).view(FLOAT32)


def _to_float16(value: Value) -> Value:
    if target().converts_float16:
        half = language.builder.fptrunc(value.code, _half_type(value.lanes))
        return Value(language.builder.bitcast(half, llvm_type(FLOAT16, value.lanes)), FLOAT16)
    bits = value.view(np.uint32)
    magnitude = bits & 0x7FFFFFFF
    normal = smaller(_round_off(magnitude - ((127 - 15) << 23), 13) >> 13, 0x7C00)
    # Near 0.5, one float32 ulp is float16's smallest step, so the addition does the rounding.
    subnormal = (magnitude.view(FLOAT32) + 0.5).view(np.uint32) - constant(0.5, FLOAT32).view(np.uint32)
    number = select(magnitude < ((127 - 14) << 23), subnormal, normal)
    return (select(value.is_nan(), 0x7E00, number) | ((bits >> 16) & 0x8000)).astype(FLOAT16)
