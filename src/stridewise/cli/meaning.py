"""What a file's stored numbers mean to an op: which are voids, and whether high is bright."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ..common.dtypes import BOOL, FLOATS, limits, rounded
from ..errors import InvalidArgumentError
from ..geometry.blocks import blocks
from ..geometry.regions import Index
from .formats.image import WHITE_IS_ZERO, Blocks, Image, Scaling

_SCANNED_COPIES = 4
_CORNER = 256
_MASK_VALUES = (1, 255, 65535)
_LIMIT_ROUNDING = 1e-3  # a float's limit is printed with few digits, as in -3.4e38


def _in_dtype(value: float | None, dtype: np.dtype) -> float | None:
    """A value as the pixels would hold it, or None if they cannot."""
    if value is None:
        return None
    if dtype in FLOATS:
        stored = float(rounded(np.array(float(value)), dtype))
        return stored if math.isinf(stored) == math.isinf(value) else None
    lowest, highest = limits(dtype)
    return int(value) if value % 1 == 0 and lowest <= value <= highest else None


def with_nodata(image: Image, given: float | str | None) -> Image:
    """The image with `--nodata` applied. A file's own value that no pixel can hold marks nothing."""
    if given is None and image.unread_voids:
        raise InvalidArgumentError(
            f"the image marks its voids by {image.unread_voids}, which is not supported; "
            "pass --nodata with one value, or --nodata none"
        )
    if given is None:
        return replace(image, nodata=_in_dtype(image.nodata, image.dtype))
    image = replace(image, read_voids=None, has_mask=False)
    if isinstance(given, str):
        return replace(image, nodata=None, nan_is_void=False)
    if (stored := _in_dtype(given, image.dtype)) is None:
        raise InvalidArgumentError(f"--nodata is {given}; the image's {image.dtype.name} cannot hold that")
    return replace(image, nodata=stored)


def voids_in(image: Image, index: Index, pixels: np.ndarray) -> np.ndarray | None:
    """The voids among the pixels that were read at `index`, or None if the image cannot have any."""
    nodata = image.nodata
    marked = None
    if image.read_voids is not None:
        marked = image.read_voids(index)
    elif nodata is not None and _is_near_a_limit(nodata, image.dtype):
        marked = np.isclose(pixels, nodata, rtol=_LIMIT_ROUNDING, atol=0)
    elif nodata is not None:
        marked = pixels == nodata
    if image.dtype in FLOATS and image.nan_is_void:
        return pixels != pixels if marked is None else marked | (pixels != pixels)
    return marked


def _is_near_a_limit(value: float, dtype: np.dtype) -> bool:
    is_wide_float = dtype in (np.float32, np.float64)
    return is_wide_float and math.isclose(abs(value), float(np.finfo(dtype).max), rel_tol=_LIMIT_ROUNDING)


def _scan(image: Image, memory: int) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """The pixels and the voids of a corner, which settles most questions, and then of the whole image.

    The blocks are as large as they may be, since each decodes all the file's chunks that it meets.
    """
    items = max(memory // (_SCANNED_COPIES * (image.dtype.itemsize + 1)), 1)
    corner = tuple(
        slice(0, min(size, _CORNER if axis in "YX" else 1))
        for axis, size in zip(image.axes, image.shape, strict=True)
    )
    for index in (corner, *(blocks(image.shape, (0,) * len(image.shape), items, None) or ())):
        pixels = image.read(index)
        yield pixels, voids_in(image, index, pixels)


def declares_voids(image: Image) -> bool:
    return image.nodata is not None or image.read_voids is not None


def has_voids(image: Image, memory: int) -> bool:
    """Whether it declares voids, or holds a NaN that is one."""
    if declares_voids(image):
        return True
    return image.dtype in FLOATS and any(
        voids is not None and voids.any() for _, voids in _scan(image, memory)
    )


def mask_value(image: Image, memory: int) -> int | None:
    """1, 255 or 65535, if that is its only value other than 0 and voids."""
    if image.dtype == BOOL:
        return 1
    possible = set(_MASK_VALUES)
    for pixels, voids in _scan(image, memory):
        values = pixels[(pixels != 0) if voids is None else (pixels != 0) & ~voids]
        if not (possible := {value for value in possible if (values == value).all()}):
            return None
    return min(possible)


def zero_is_background(image: Image, has_objects: bool, memory: int) -> bool:
    """Whether a nodata of 0 means background. `has_objects` says that an op measures or labels objects."""
    is_plain_zero = image.nodata == 0 and not any(scaling.offset for scaling in image.scalings)
    return is_plain_zero and (has_objects or mask_value(image, memory) is not None)


def differences_can_overflow(image: Image, memory: int) -> bool:
    """Whether it holds signed integers of up to 32 bits, two of which differ by more than they can hold."""
    if image.dtype.kind != "i" or image.dtype.itemsize > 4:
        return False
    highest, lowest = limits(image.dtype)  # reversed, so that any pixel replaces them
    for pixels, voids in _scan(image, memory):
        is_valid = True if voids is None else ~voids
        lowest = int(pixels.min(initial=lowest, where=is_valid))
        highest = int(pixels.max(initial=highest, where=is_valid))
    return highest - lowest > limits(image.dtype)[1]


def _read_floats(image: Image, dtype: np.dtype, index: Index) -> np.ndarray:
    pixels = image.read(index)
    voids = voids_in(image, index, pixels)
    return (
        pixels.astype(dtype) if voids is None else np.where(voids, dtype.type(math.nan), pixels.astype(dtype))
    )


def as_floats(image: Image) -> Image:
    """The same stored values as floats, with NaN for every void."""
    dtype = image.dtype if image.dtype in FLOATS else np.promote_types(image.dtype, np.float32)
    nodata = math.nan if declares_voids(image) else None
    floats = replace(image, dtype=dtype, read=partial(_read_floats, image, dtype), bits=None, palette=None)
    return replace(floats, nodata=nodata, read_voids=None, has_mask=False, nan_is_void=True)


def _negative(image: Image, pixels: np.ndarray) -> np.ndarray:
    if image.bits:
        return 2**image.bits - 1 - pixels
    return 0 - pixels if image.dtype in FLOATS else ~pixels


def _inverted(image: Image, index: Index, pixels: np.ndarray) -> np.ndarray:
    if not image.has_alpha:
        return _negative(image, pixels)
    axis = image.axes.index("S")
    is_alpha = np.arange(image.samples)[index[axis]] == image.samples - 1
    return np.where(is_alpha.reshape(-1, *[1] * (pixels.ndim - axis - 1)), pixels, _negative(image, pixels))


def _read_inverted(image: Image, index: Index) -> np.ndarray:
    return _inverted(image, index, image.read(index))


def _inverted_nodata(image: Image) -> float | None:
    return None if image.nodata is None else _negative(image, np.array(image.nodata, image.dtype)).item()


def is_negative(image: Image) -> bool:
    """Whether white is zero, and no scale says what the values mean."""
    return image.colour == WHITE_IS_ZERO and image.scaling == Scaling()


def as_shown(image: Image) -> Image:
    """An image in which black is zero."""
    if not is_negative(image):
        return image
    return replace(image, read=partial(_read_inverted, image), nodata=_inverted_nodata(image), colour="")


def as_negative(image: Image, results: Blocks) -> tuple[Image, Blocks]:
    """The same picture, in which white is zero."""
    inverted = (block._replace(pixels=_inverted(image, block.region, block.pixels)) for block in results)
    return replace(image, nodata=_inverted_nodata(image), colour=WHITE_IS_ZERO), inverted
