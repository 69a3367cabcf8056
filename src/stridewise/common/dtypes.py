"""The number types of the window ops, and exact integer arithmetic on them."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..errors import InvalidArgumentError
from ..runtime.forking import delaying_forks

BOOL = np.dtype(bool)
UINT8 = np.dtype(np.uint8)
FLOAT16 = np.dtype(np.float16)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
INT32 = np.dtype(np.int32)
INT64 = np.dtype(np.int64)
# Holds sums of 64-bit integers inside an op. It never reaches a user.
INT128 = np.dtype([("low", np.uint64), ("high", np.int64)])


@cache
def bfloat16() -> np.dtype:
    """The dtype bfloat16. Its library is slow to import, so call this only where one is needed."""
    with delaying_forks():
        import ml_dtypes
    return np.dtype(ml_dtypes.bfloat16)


def is_bfloat16(dtype: np.dtype) -> bool:
    return dtype.type.__name__ == "bfloat16" and dtype.isnative


def as_dtype(dtype: DTypeLike) -> np.dtype:
    """`np.dtype`, which also knows the name "bfloat16"."""
    return bfloat16() if isinstance(dtype, str) and dtype == "bfloat16" else np.dtype(dtype)


class _WithBfloat16:
    """A set of dtypes that also holds bfloat16, without importing it."""

    def __init__(self, others: Iterable[np.dtype]) -> None:
        self.others = frozenset(others)
        self.names = frozenset({"bfloat16", *(dtype.name for dtype in self.others)})

    def __contains__(self, dtype: np.dtype) -> bool:
        return dtype in self.others or is_bfloat16(dtype)


HALVES = _WithBfloat16([FLOAT16])
FLOATS = _WithBfloat16([FLOAT16, FLOAT32, FLOAT64])
INTEGERS = frozenset(np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8))
WINDOW_TYPES = _WithBfloat16([*FLOATS.others, *INTEGERS, BOOL])
_PLAIN = {dtype: dtype for dtype in WINDOW_TYPES.others}

# Any height beyond this saturates every image type, and two of them still fit INT128.
HEIGHT_LIMIT = 2**120


def check_window_type(name: str, dtype: str) -> None:
    """Refuse a dtype, given by name, that has no window kernel."""
    if dtype not in WINDOW_TYPES.names:
        raise InvalidArgumentError(
            f"{name} has dtype {dtype}; it must be float16, bfloat16, float32, float64, "
            "an integer type or bool"
        )


def check_float_type(name: str, dtype: str, purpose: str) -> None:
    """Refuse a dtype that is no float. It is given by name, so that any framework can ask."""
    if dtype not in FLOATS.names:
        raise InvalidArgumentError(f"{name} has dtype {dtype}; {purpose}, it must be a float type")


def _float_info(dtype: np.dtype) -> np.finfo:
    if not is_bfloat16(dtype):
        return np.finfo(dtype)
    import ml_dtypes  # it is loaded, since one of its dtypes is here

    return ml_dtypes.finfo(dtype)


def resolution(dtype: np.dtype) -> np.floating:
    """The decimal precision of a float type, such as 1e-6 for float32."""
    return _float_info(dtype).resolution


def lowest_finite(dtype: np.dtype) -> float:
    return float(_float_info(dtype).min)


def native(dtype: np.dtype) -> np.dtype:
    """The dtype in native byte order. A number type loses its metadata, which `==` and caches do not see."""
    dtype = dtype if dtype.isnative else dtype.newbyteorder("=")
    return _PLAIN.get(dtype, dtype)


@cache
def limits(dtype: np.dtype) -> tuple[Any, Any]:
    """The lowest and the highest value of a type, infinities included."""
    if dtype in FLOATS:
        return -np.inf, np.inf
    if dtype == BOOL:
        return 0, 1
    if dtype == INT128:
        return -headroom(dtype), headroom(dtype)  # so that sums of its limits cannot wrap
    info = np.iinfo(dtype)
    return int(info.min), int(info.max)


def worst_of(dtype: np.dtype, minimum: bool) -> float:
    """The value that never wins: a type's highest for a minimum, and its lowest for a maximum."""
    lowest, highest = limits(dtype)
    return highest if minimum else lowest


def headroom(dtype: np.dtype) -> int:
    """The bound on sums in a `sum_type`. Beyond it lie the values that mark padding and absent taps."""
    return 2 ** (8 * dtype.itemsize - 3)


def sum_type(dtype: np.dtype, height: int) -> np.dtype:
    """The narrowest signed type with headroom for any value of `dtype`, plus or minus `height`."""
    lowest, highest = limits(dtype)
    bound = max(-lowest, highest) + height
    narrow_first = map(np.dtype, (np.int16, np.int32, np.int64))
    return next((wide for wide in narrow_first if bound < headroom(wide)), INT128)


def overshoot(value: float, dtype: np.dtype) -> int:
    """How far a whole number lies outside the range of a type."""
    lowest, highest = limits(dtype)
    return 0 if dtype in FLOATS else max(lowest - int(value), int(value) - highest, 0)


def tallest(element: np.ndarray | None) -> int:
    """The largest magnitude among an element's whole heights."""
    if element is None or element.dtype == BOOL:
        return 0
    present = element[element != -np.inf]
    return min(max(int(present.max(initial=0)), -int(present.min(initial=0))), HEIGHT_LIMIT)


def from_integers(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Whole numbers of any type, as an array of a `sum_type`."""
    if dtype != INT128:
        return values.astype(dtype)
    words = [(int(value) & (2**64 - 1), int(value) >> 64) for value in values.ravel().tolist()]
    return np.array(words, INT128).reshape(values.shape)


def to_integers(values: np.ndarray) -> np.ndarray:
    """An array that NumPy can compute with: INT128 becomes Python's integers."""
    if values.dtype != INT128:
        return values
    return values["high"].astype(object) * 2**64 + values["low"].astype(object)


def rounded(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Round floats, or saturate integers, to a narrower type."""
    if dtype in FLOATS:
        with np.errstate(over="ignore"):
            return values.astype(dtype)
    lowest, highest = limits(dtype)
    if values.dtype.kind in "iu":  # NumPy 2.0 refuses a bound that the values' own type cannot hold
        lowest = max(lowest, np.iinfo(values.dtype).min)
        highest = min(highest, np.iinfo(values.dtype).max)
    return np.clip(to_integers(values), lowest, highest).astype(dtype)


def convert(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Convert anything to bool or a float, or a float to an integer: truncated, saturated, NaN as 0."""
    if values.dtype == INT128:  # read with a signed low word, small negative numbers stay exact
        low = values["low"].view(INT64)
        values = (values["high"] + (low < 0)) * 2.0**64 + low
    if dtype == BOOL:
        return values != 0
    if dtype in FLOATS:
        return rounded(values, dtype)
    lowest, highest = limits(dtype)
    floats = np.nan_to_num(values.astype(np.float64))
    return np.where(
        floats >= highest,
        dtype.type(highest),
        floats.clip(lowest, np.nextafter(float(highest), 0)).astype(dtype),
    )
