"""Winners as TensorFlow's `argmax`: indices into a flattened channels-last image, or into the whole batch."""

import math

import numpy as np

from ...common.checks import check_shape
from ...common.dtypes import native
from ...errors import InvalidArgumentError
from ...geometry.windows import Geometry, Window
from .backend import NUMPY
from .indices import sums_at


def _image_starts(geometry: Geometry) -> tuple[np.ndarray, int]:
    """Where each image starts in the flattened batch, shaped to broadcast, and the items of one."""
    items = math.prod(geometry.input_shape[1:])
    return np.arange(geometry.batch).reshape(-1, 1, 1, 1) * items, items


def pool_with_argmax(
    x: np.ndarray, window: Window, with_batch: bool, dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray]:
    geometry = window.resolve(x.shape)
    starts, items = _image_starts(geometry)
    if (count := items * (geometry.batch if with_batch else 1)) > np.iinfo(dtype).max + 1:
        raise InvalidArgumentError(f"Targmax is {dtype}; it must be int64, to number {count} items")
    values, argmax = NUMPY.search_with_indices(x, None, window)
    missing = argmax < 0
    argmax *= geometry.channels
    argmax += np.arange(geometry.channels) + (starts if with_batch else 0)
    argmax[missing] = -1
    return values, argmax.astype(dtype, copy=False)


def _batch_indices(argmax: np.ndarray, geometry: Geometry, with_batch: bool) -> np.ndarray:
    """Checked indices into the flattened batch."""
    check_shape("argmax", argmax.shape, geometry.output_shape, "the output's")
    if argmax.dtype.kind != "i":
        raise InvalidArgumentError(f"argmax has dtype {argmax.dtype}; it must be int32 or int64")
    starts, items = _image_starts(geometry)
    within = argmax - starts if with_batch else argmax
    missing = argmax == -1
    if (outside := ((within < 0) | (within >= items)) & ~missing).any():
        raise InvalidArgumentError(
            f"argmax has the index {argmax[outside][0]}; it must be -1 or lie in its own image of {items} "
            f"items (is include_batch_in_index={with_batch} what it was made with?)"
        )
    return np.where(missing, -1, within + starts)


def scatter_by_argmax(
    grad: np.ndarray, argmax: np.ndarray, geometry: Geometry, with_batch: bool
) -> np.ndarray:
    indices = _batch_indices(argmax, geometry, with_batch)
    shape = geometry.input_shape
    return sums_at(indices.ravel(), grad.ravel(), math.prod(shape)).reshape(shape)


def gather_by_argmax(
    source: np.ndarray, argmax: np.ndarray, geometry: Geometry, with_batch: bool
) -> np.ndarray:
    indices = _batch_indices(argmax, geometry, with_batch)
    picked = source.ravel()[indices].astype(native(source.dtype), copy=False)
    picked[indices < 0] = 0
    return picked
