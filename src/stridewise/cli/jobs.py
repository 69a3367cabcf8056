"""What `stridewise apply` computes on one block of an image."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..engine.numpy.backend import release_results
from ..engine.voids import Voided
from ..errors import InvalidArgumentError
from ..geometry.blocks import blocks
from ..geometry.regions import Index, with_halo, within
from .formats.image import Block, Image
from .operations import OPERATIONS, Settings, reversed_order

# The bytes of work for each item of a block, with heights: they can make integers 16 bytes wide.
_BYTES_WITH_HEIGHTS = 80
_BYTES_FOR_VOIDS = 8
_BYTES_ON_WHOLE_AXES = 16  # beside some copies of the pixels


@dataclass
class Job:
    """Everything that a worker needs to compute any block."""

    image: Image
    result: Image  # what is to be written; it has no pixels of its own
    steps: list[tuple[str, Settings]]
    axes: list[int]
    channel_axis: int | None
    halo: tuple[int, ...]
    # With a negative scale, stored values fall as the real ones rise: the steps then see them reversed.
    reverses: tuple[bool, bool] = (False, False)  # before, and after

    def _bytes_per_item(self) -> int:
        size = max(self.image.dtype.itemsize, self.result.dtype.itemsize)
        costs = []
        for name, settings in self.steps:
            if OPERATIONS[name].needs_whole_axes:
                costs.append(_BYTES_ON_WHOLE_AXES + 6 * size)
            else:
                is_flat = (
                    OPERATIONS[name].recipe
                    and settings.element is not None
                    and settings.element.dtype == bool
                )
                costs.append(8 * size if is_flat else _BYTES_WITH_HEIGHTS)
        has_voids = self.image.nodata is not None or self.image.has_mask or self.image.alpha_marks_voids
        return max(costs) + (_BYTES_FOR_VOIDS if has_voids else 0)

    def blocks(self, memory: int) -> list[Index]:
        """Parts of the image, on each of which the work fits in `memory`."""
        shape = self.image.shape
        cost = self._bytes_per_item()
        whole = [name for name, _ in self.steps if OPERATIONS[name].needs_whole_axes]
        kept = {self.channel_axis, *self.axes} if whole else {self.channel_axis}
        least = math.prod(size for axis, size in enumerate(shape) if axis in kept)
        if whole and least * cost > memory:
            raise InvalidArgumentError(
                f"--memory is too small: {whole[0]} needs the filtered axes whole, which takes "
                f"{math.ceil(least * cost / 2**20)}M"
            )
        # Axes that stay whole are planned as one item, of that much more work.
        outer = tuple(1 if axis in kept else size for axis, size in enumerate(shape))
        found = blocks(outer, self.halo, memory // (cost * least), None)
        if found is None:
            raise InvalidArgumentError(
                f"--memory is too small for this element, which reaches {list(self.halo)} along the axes"
            )
        return [
            tuple(slice(0, shape[a]) if a in kept else part for a, part in enumerate(own)) for own in found
        ]

    def check(self) -> None:
        """Filter one pixel, so that what the op refuses is refused before any work."""
        shape = [size if axis == self.channel_axis else 1 for axis, size in enumerate(self.image.shape)]
        self._filter(np.zeros(shape, self.image.dtype), None)

    def to_send(self, index: Index) -> "Job":
        """A job that can compute this block, and carries no pixels that the block does not need."""
        if not self.image.is_in_memory:
            return self
        pixels = self.image.read(with_halo(index, self.halo, self.image.shape))
        image, result = (replace(own, read=lambda _: pixels) for own in (self.image, self.result))
        return replace(self, image=image, result=result)

    def compute(self, index: Index) -> Block:
        release_results()  # what the last block left would count against `--memory`
        grown = with_halo(index, self.halo, self.image.shape)
        pixels = self.image.read(grown).astype(self.image.dtype, copy=False)
        own = within(index, grown)
        values, voids = self._filter(pixels, self.image.voids_in(grown, pixels))
        if self.result.bits:
            values = np.minimum(values, 2**self.result.bits - 1)
        if voids is None:
            return Block(index, values[own])
        # Under a mask, a void keeps what it held, unless that would be no value of the result's kind.
        filling: float | np.ndarray | None = self.result.nodata
        if filling is None:
            filling = 0 if self.result.has_new_range else pixels
        values = np.where(voids, np.asarray(filling, values.dtype), values)
        return Block(index, values[own], voids[own] if self.result.has_mask else None)

    def _filter(self, pixels: np.ndarray, voids: np.ndarray | None) -> Voided:
        """Run the steps. They see [batch, *filtered axes, channels], without alpha."""
        own = [*self.axes, pixels.ndim if self.channel_axis is None else self.channel_axis]
        last = range(-len(own), 0)
        has_alpha = self.image.has_alpha and self.image.axes.find("S") == self.channel_axis
        colours = slice(None, -1 if has_alpha else None)

        def moved(array: np.ndarray) -> np.ndarray:
            return np.moveaxis(array[..., None] if self.channel_axis is None else array, own, last)

        def packed(array: np.ndarray) -> np.ndarray:
            return moved(array).reshape(-1, *moved(array).shape[-len(own) :])

        def unpacked(result: np.ndarray, original: np.ndarray) -> np.ndarray:
            if has_alpha:
                result = np.concatenate([result, packed(original)[..., -1:]], axis=-1, dtype=result.dtype)
            return np.moveaxis(result.reshape(moved(pixels).shape), last, own).reshape(pixels.shape)

        values = packed(pixels)[..., colours]
        x = Voided(
            reversed_order(values) if self.reverses[0] else values,
            None if voids is None else packed(voids)[..., colours],
        )
        with np.errstate(over="ignore", invalid="ignore"):
            for name, settings in self.steps:
                x = OPERATIONS[name].function(x, settings)
        values = unpacked(reversed_order(x.values) if self.reverses[1] else x.values, pixels)
        return Voided(values, None if voids is None else unpacked(x.voids, voids))
