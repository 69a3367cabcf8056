"""The ops on labels and objects, for which a void is background.

Those on components take one volume, as a NumPy or a Dask array: so the same code serves a block that holds
the volume, and a volume that is larger than any block.
"""

from collections.abc import Callable

import numpy as np

from .. import ndimage
from ..common.dtypes import FLOAT32, FLOATS, limits
from ..engine.dask.chunks import DaskArray
from ..engine.numpy.backend import NUMPY
from ..engine.voids import Voided
from ..errors import InvalidArgumentError
from .settings import Settings

Volume = np.ndarray | DaskArray
OnVolume = Callable[[Volume, Volume | None, Settings], Volume]  # it takes labels, and their voids


def _whole_numbers(labels: np.ndarray) -> np.ndarray:
    """Labels that are stored as floats, as integers."""
    lowest, highest = float(labels.min()), float(labels.max())
    with np.errstate(invalid="ignore"):
        numbers = labels.astype(np.int32 if max(-lowest, highest) < 2**31 else np.int64)
    if (differs := numbers != labels).any():
        raise InvalidArgumentError(
            f"labels must be whole numbers; the image holds {labels.dtype}, such as {labels[differs][0]}"
        )
    return numbers


def labels_in(x: Voided) -> np.ndarray:
    labels = x.values if x.voids is None else NUMPY.filled(x.values, x.voids, 0, x.values.dtype)
    return _whole_numbers(labels) if labels.dtype in FLOATS else labels


def _on_labels(function: Callable[..., np.ndarray], x: Voided, *arguments: object) -> np.ndarray:
    return function(labels_in(x), *arguments, axes=range(1, x.values.ndim - 1))


def relabelled(function: Callable[..., np.ndarray], x: Voided, settings: Settings) -> Voided:
    return x._replace(values=_on_labels(function, x, settings.element).astype(x.values.dtype, copy=False))


def label_distance(x: Voided, settings: Settings) -> Voided:
    distances = _on_labels(ndimage.distance_transform_labels, x, settings.spacing)
    return x._replace(values=distances.astype(FLOAT32))


def threshold(x: Voided, settings: Settings) -> Voided:
    return x._replace(values=(x.values > settings.level).astype(settings.dtype, copy=False))


def _checked_numbers(labels: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Labels that `dtype` holds, with its highest value to spare for voids."""
    if labels.max() >= (highest := limits(dtype)[1]):
        raise InvalidArgumentError(
            f"label finds more than {highest - 1} objects, the most that this output's {dtype} can "
            "number; write .ome.tif, .zarr, .nii or .npy"
        )
    return labels


def label(labels: Volume, voids: Volume | None, settings: Settings) -> Volume:
    numbers, _ = ndimage.label(labels)
    if isinstance(numbers, np.ndarray):
        return _checked_numbers(numbers, settings.dtype)
    return numbers.map_blocks(_checked_numbers, settings.dtype, meta=numbers._meta)


def _as_mask(objects: Volume, settings: Settings) -> Volume:
    value = settings.mask_value or 0
    return objects * np.min_scalar_type(value).type(value)


def remove_small(labels: Volume, voids: Volume | None, settings: Settings) -> Volume:
    """A mask loses components, and a label image whole labels."""
    if settings.mask_value is None:
        return ndimage.remove_small_objects(labels, max_size=settings.max_size)
    return _as_mask(ndimage.remove_small_objects(labels != 0, max_size=settings.max_size), settings)


def keep_largest(labels: Volume, voids: Volume | None, settings: Settings) -> Volume:
    return ndimage.keep_largest(labels)


def fill_mask(labels: Volume, voids: Volume | None, settings: Settings) -> Volume:
    """A hole that touches a void drains into it."""
    filled = ndimage.binary_fill_holes(labels != 0)
    if voids is not None:
        filled = filled & ~ndimage.binary_propagation(voids, mask=labels == 0)
    return _as_mask(filled, settings)


def expand_labels(labels: Volume, voids: Volume | None, settings: Settings) -> Volume:
    return ndimage.expand_labels(labels, settings.distance, settings.spacing)


def each_volume(function: OnVolume, x: Voided, settings: Settings) -> Voided:
    """Apply an op to each volume of `[batch, *spatial, channels]`."""
    labels = labels_in(x)
    result = np.empty(labels.shape, settings.dtype)
    for number, channel in np.ndindex(labels.shape[0], labels.shape[-1]):
        volume = np.s_[number, ..., channel]
        result[volume] = function(labels[volume], None if x.voids is None else x.voids[volume], settings)
    return x._replace(values=result)
