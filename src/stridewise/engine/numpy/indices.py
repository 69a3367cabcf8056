"""Winners as indices into the input, and values or sums at given indices, on NumPy arrays. -1 is none."""

import functools
import math

import numpy as np

from ...common.dtypes import BOOL, FLOAT32, FLOATS, HALVES, INT64, native, rounded
from ...geometry.windows import Geometry
from ...runtime.memory import check_size


def input_indices(winners: np.ndarray, geometry: Geometry) -> np.ndarray:
    """Each winner's row-major index among the input's spatial positions."""
    if not winners.size:
        return winners.astype(INT64)
    axes = geometry.axes
    steps = [math.prod(axis.size for axis in axes[index + 1 :]) for index in range(len(axes))]
    taps = [np.arange(axis.taps) * axis.rate * step for axis, step in zip(axes, steps, strict=True)]
    corners = [
        (np.arange(axis.out) * axis.stride - axis.before) * step
        for axis, step in zip(axes, steps, strict=True)
    ]
    indices = functools.reduce(np.add.outer, taps).ravel().take(winners, mode="clip")
    starts = functools.reduce(np.add.outer, corners)
    indices += starts.reshape(geometry.window.join(1, starts.shape, 1))
    indices[winners == ~winners.dtype.type(0)] = -1
    return indices


def sums_at(indices: np.ndarray, terms: np.ndarray, count: int) -> np.ndarray:
    """`count` sums, to which `terms[i]` goes at `indices[i]`. Halves round once, and integers saturate."""
    dtype = native(terms.dtype)
    if dtype in FLOATS or dtype.kind == "c":
        wide = FLOAT32 if dtype in HALVES else dtype
    else:
        wide = INT64 if dtype.itemsize < 8 else np.dtype(object)
    sums = np.zeros((count + 1, *terms.shape[1:]), wide)  # -1 goes to a spare last entry
    with np.errstate(all="ignore"):
        np.add.at(sums, indices, terms.astype(wide, copy=False))
    return sums[:-1].copy() if wide == dtype else rounded(sums[:-1], dtype)


def unpool(
    values: np.ndarray, indices: np.ndarray, size: tuple[int, ...], channels_first: bool
) -> np.ndarray:
    """`values` at their `indices` among the spatial axes, on zeros. Where indices repeat, the last stays."""
    batch, channels = values.shape[0], values.shape[1 if channels_first else -1]
    shape = (batch, channels, *size) if channels_first else (batch, *size, channels)
    positions = math.prod(size)
    check_size(shape, INT64)
    if not values.size:
        return np.zeros(shape, native(values.dtype))
    planes, step = (batch * channels, 1) if channels_first else (batch, channels)
    in_plane = indices.reshape(planes, -1, step).astype(INT64)
    targets = np.where(
        in_plane < 0, -1, (np.arange(planes)[:, None, None] * positions + in_plane) * step + np.arange(step)
    )
    owners = np.full(math.prod(shape) + 1, -1)  # -1 goes to a spare last entry, and reads a spare zero
    np.maximum.at(owners, targets.ravel(), np.arange(values.size))
    values = values != 0 if values.dtype == BOOL else values  # a true bool may be any byte but 0
    return np.append(values, np.zeros(1, values.dtype))[owners[:-1].reshape(shape)]
