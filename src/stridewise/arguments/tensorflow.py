"""Windows from TensorFlow's attrs, which have an entry for the batch and the channels too."""

import contextlib
from typing import Any

import numpy as np

from ..common.checks import Shape, choice, integer, integers, is_scalar, show
from ..common.dtypes import INT32, INT64
from ..errors import InvalidArgumentError
from ..geometry.windows import Window
from ..runtime.caches import memoised
from .windows import element_window, pooling_window


def _check_rank(name: str, shape: Shape, rank: int) -> None:
    if len(shape) != rank:
        raise InvalidArgumentError(f"{name} has shape {shape}; it must have rank {rank}")


def _spatial(name: str, entries: tuple[Any, ...], data_format: str, neutral: Any) -> tuple[Any, ...]:
    if len(entries) != len(data_format):
        raise InvalidArgumentError(
            f"{name} must have {len(data_format)} entries, in the order {data_format}; got {list(entries)}"
        )
    if entries[0] != neutral or entries[data_format.index("C")] != neutral:
        raise InvalidArgumentError(
            f"{name} must be {neutral} on the batch and channel axes of {data_format}, got {list(entries)}"
        )
    return tuple([entry for entry, axis in zip(entries, data_format, strict=True) if axis not in "NC"])


def index_type(name: str, dtype: object) -> np.dtype:
    """int32 or int64, as NumPy or TensorFlow names it."""
    for option in (INT32, INT64):
        with contextlib.suppress(TypeError):
            if option == getattr(dtype, "as_numpy_dtype", dtype):
                return option
    raise InvalidArgumentError(f"{name} must be int32 or int64, got {show(dtype)}")


def full_length(name: str, value: Any, data_format: str) -> tuple[int, ...]:
    """An entry for every axis. `tf.nn` also takes one integer, or one for each spatial axis."""
    entries = (integer(name, value),) if is_scalar(value) else integers(name, value)
    if len(entries) == 1:
        entries *= len(data_format) - 2
    if len(entries) != len(data_format) - 2:
        return entries
    return (1, 1, *entries) if data_format[1] == "C" else (1, *entries, 1)


@memoised
def pooling_from_attrs(
    rank: int,
    shape: Shape,
    ksize: object,
    strides: object,
    padding: Any,
    data_format: object,
    explicit_paddings: object = None,
    nan_policy: object = "omit",
) -> Window:
    """A pool's window. `explicit_paddings` is None for the ops that have no such attr."""
    data_format = choice("data_format", data_format, ("NHWC", "NCHW") if rank == 2 else ("NDHWC", "NCDHW"))
    _check_rank("input", shape, rank + 2)
    ksize = _spatial("ksize", integers("ksize", ksize), data_format, 1)
    strides = _spatial("strides", integers("strides", strides), data_format, 1)
    kinds = ("SAME", "VALID") if explicit_paddings is None else ("SAME", "VALID", "EXPLICIT")
    padding = choice("padding", padding, kinds)
    amounts = () if explicit_paddings is None else integers("explicit_paddings", explicit_paddings)
    if len(amounts) != (2 * len(data_format) if padding == "EXPLICIT" else 0):
        raise InvalidArgumentError(
            "explicit_paddings must have two entries for each axis if padding is 'EXPLICIT', and none "
            f"otherwise; got {list(amounts)} with padding {padding!r}"
        )
    if amounts:
        padding = _spatial(
            "explicit_paddings", tuple(zip(amounts[::2], amounts[1::2], strict=True)), data_format, (0, 0)
        )
    return pooling_window(shape, ksize, strides, 1, padding, data_format, nan_policy)


@memoised
def dilation_from_attrs(
    shape: Shape,
    filter_shape: Shape,
    strides: object,
    rates: object,
    padding: Any,
    nan_policy: object = "omit",
) -> Window:
    _check_rank("input", shape, 4)
    _check_rank("filter", filter_shape, 3)
    if None not in (shape[3], filter_shape[2]) and shape[3] != filter_shape[2]:
        raise InvalidArgumentError(
            f"filter has {filter_shape[2]} channels (shape {filter_shape}); it must have the "
            f"{shape[3]} of input (shape {shape})"
        )
    strides = _spatial("strides", integers("strides", strides), "NHWC", 1)
    rates = _spatial("rates", integers("rates", rates), "NHWC", 1)
    padding = choice("padding", padding, ("SAME", "VALID"))
    return element_window(shape, filter_shape[:2], strides, rates, padding, "NHWC", nan_policy)
