"""What `stridewise apply` computes on one block of an image."""

from dataclasses import dataclass, replace

import numpy as np

from .. import ndimage
from ..engine.blocks import blocks
from ..engine.numpy import NUMPY, release_results
from ..errors import InvalidArgumentError
from ..geometry.regions import Index, with_halo, within
from ..ops import morphology
from .formats.image import Image

_LAYOUTS = ("NWC", "NHWC", "NDHWC")
# The bytes of work for each item of a block, with heights: they can make integers 16 bytes wide.
_BYTES_WITH_HEIGHTS = 80


@dataclass
class Job:
    """Everything that a worker needs to compute any block."""

    image: Image
    op: str  # a function of `stridewise`; unused if there is no element, which means a rolling ball
    axes: list[int]
    channel_axis: int | None
    element: np.ndarray | None
    radius: float
    halo: tuple[int, ...]

    def blocks(self, memory: int) -> list[Index]:
        """Parts of the image, on each of which the work fits in `memory`."""
        is_flat = self.element is not None and self.element.dtype == bool
        bytes_per_item = 8 * self.image.dtype.itemsize if is_flat else _BYTES_WITH_HEIGHTS
        found = blocks(self.image.shape, self.halo, memory // bytes_per_item, self.channel_axis)
        if found is None:
            raise InvalidArgumentError(
                f"--memory is too small for this element, which reaches {list(self.halo)} along the axes"
            )
        return found

    def check(self) -> None:
        """Filter one pixel, so that what the op refuses is refused before any work."""
        shape = [size if axis == self.channel_axis else 1 for axis, size in enumerate(self.image.shape)]
        self._filter(np.zeros(shape, self.image.dtype))

    def to_send(self, index: Index) -> "Job":
        """A job that can compute this block, and carries no pixels that the block does not need."""
        if not self.image.is_in_memory:
            return self
        pixels = self.image.read(with_halo(index, self.halo, self.image.shape))
        return replace(self, image=replace(self.image, read=lambda _: pixels))

    def compute(self, index: Index) -> tuple[Index, np.ndarray]:
        release_results()  # what the last block left would count against `--memory`
        grown = with_halo(index, self.halo, self.image.shape)
        result = self._filter(self.image.read(grown).astype(self.image.dtype, copy=False))
        return index, result[within(index, grown)]

    def _filter(self, pixels: np.ndarray) -> np.ndarray:
        rank, has_alpha = (
            len(self.axes),
            self.image.has_alpha and self.image.axes.find("S") == self.channel_axis,
        )
        pixels = pixels[..., None] if self.channel_axis is None else pixels
        own, last = [*self.axes, -1 if self.channel_axis is None else self.channel_axis], range(-rank - 1, 0)
        moved = np.moveaxis(pixels, own, last)
        x = moved.reshape(-1, *moved.shape[-rank - 1 :])
        colour = x[..., :-1] if has_alpha else x
        if self.element is None:
            result = NUMPY.subtract(
                colour,
                ndimage.rolling_ball(colour, radius=self.radius, axes=range(1, rank + 1)),
                colour.dtype,
            )
        else:
            result = getattr(morphology, self.op)(colour, self.element, data_format=_LAYOUTS[rank - 1])
        result = np.concatenate([result, x[..., -1:]], axis=-1) if has_alpha else result
        result = np.moveaxis(result.reshape(moved.shape), last, own)
        return result[..., 0] if self.channel_axis is None else result
