"""`--preview`: the middle plane, before and after."""

from pathlib import Path

import numpy as np

from ..files import replacing
from ..geometry.regions import Index
from . import formats
from .formats.image import Block, Image

_PREVIEW_PIXELS = 800


def _middle(image: Image) -> Index:
    step = -(-max(image.size_of("Y"), image.size_of("X")) // _PREVIEW_PIXELS)
    parts = {
        "S": slice(0, 3 if image.samples >= 3 else 1, 1),
        **{a: slice(0, image.size_of(a), step) for a in "YX"},
    }
    return tuple(parts.get(axis, slice(n // 2, n // 2 + 1, 1)) for n, axis in zip(image.shape, image.axes))


def _scaled(image: Image, pixels: np.ndarray, voids: np.ndarray | None) -> np.ndarray:
    """[height, width, 3], from 0 to 1. Voids are black."""
    plane = image.plane_first(np.where(False if voids is None else voids, np.nan, pixels.astype(float)))
    plane = plane.reshape(*plane.shape[:2], -1) if "Y" in image.axes else plane[None, :, None]
    finite = plane[np.isfinite(plane)] if np.isfinite(plane).any() else np.zeros(1)
    scaled = np.nan_to_num((plane - finite.min()) / (np.ptp(finite) or 1)).clip(0, 1)
    return np.broadcast_to(scaled, (*plane.shape[:2], 3))


def picture_of(image: Image) -> np.ndarray:
    pixels = image.read(_middle(image))
    return _scaled(image, pixels, image.voids_in(_middle(image), pixels))


class MiddlePlane:
    """Of a result. It is taken from the blocks as they pass, whatever the format then makes of the axes."""

    def __init__(self, image: Image) -> None:
        self._image, self._places = (
            image,
            [np.arange(part.start, part.stop, part.step) for part in _middle(image)],
        )
        self._pixels = np.zeros([len(own) for own in self._places])

    def collect(self, block: Block) -> Block:
        inside = [(own >= part.start) & (own < part.stop) for own, part in zip(self._places, block.place)]
        picks = np.ix_(
            *[own[kept] - part.start for own, kept, part in zip(self._places, inside, block.place)]
        )
        pixels = block.pixels[picks]
        voids = pixels == self._image.nodata if block.voids is None else block.voids[picks]
        self._pixels[np.ix_(*inside)] = np.where(voids, np.nan, pixels.astype(float))
        return block

    def picture(self) -> np.ndarray:
        return _scaled(self._image, self._pixels, None)


def draw(path: Path, before: np.ndarray, after: np.ndarray) -> None:
    pixels = (np.hstack([before, after]) * 255).round().astype(np.uint8)
    picture = Image(pixels.shape, pixels.dtype, "YXS", pixels.__getitem__)
    with replacing(path) as draft:
        formats.write(draft, picture, [Block(picture.whole, pixels)])
