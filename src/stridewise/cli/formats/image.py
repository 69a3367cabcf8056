"""An image file that has been opened: what it holds, and a way to read any part of it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...geometry.regions import Index

# The parts of a result, each with its place.
Blocks = Iterable[tuple[Index, np.ndarray]]

MICRONS = {
    "nm": 1e-3,
    "µm": 1.0,
    "um": 1.0,
    "micron": 1.0,
    "\\u00B5m": 1.0,
    "mm": 1e3,
    "cm": 1e4,
    "inch": 25400.0,
    "in": 25400.0,
    "m": 1e6,
}


@dataclass
class Image:
    shape: tuple[int, ...]
    dtype: np.dtype
    axes: str  # tifffile's letters: S is the samples of a colour pixel, and Q or I is unnamed
    read: Callable[[Index], np.ndarray]  # can be pickled, and holds no open file
    has_alpha: bool = False  # as the last sample
    pixel_size: dict[str, tuple[float, str]] = field(default_factory=dict)  # for each axis, with its unit
    # What only a file of the same format can keep, under that format's name.
    extras: dict[str, Any] = field(default_factory=dict)
    is_in_memory: bool = False  # `read` holds every pixel, and not a path

    @property
    def whole(self) -> Index:
        return tuple(slice(0, size) for size in self.shape)

    @property
    def samples(self) -> int:
        return self.shape[self.axes.index("S")] if "S" in self.axes else 1

    def plane_first(self, pixels: np.ndarray) -> np.ndarray:
        """Pixels that have this image's axes, with Y, X and S moved to the front."""
        order = [self.axes.index(axis) for axis in "YXS" if axis in self.axes]
        return np.moveaxis(pixels, order, range(len(order)))

    def dots_per_inch(self) -> tuple[float, float] | None:
        sizes = [self.pixel_size.get(axis, (0, "")) for axis in "XY"]
        across, down = (size * MICRONS.get(unit, 0) for size, unit in sizes)
        return (MICRONS["inch"] / across, MICRONS["inch"] / down) if across and down else None


def guess_axes(shape: tuple[int, ...]) -> str:
    """The last axes are Y and X, unless up to four samples follow them."""
    last = "YXS" if len(shape) > 2 and shape[-1] <= 4 else "YX"
    return last.rjust(len(shape), "Q")[-len(shape) :] if shape else ""


def gathered(image: Image, blocks: Blocks) -> np.ndarray:
    pixels = np.empty(image.shape, image.dtype)
    for index, block in blocks:
        pixels[index] = block
    return pixels
