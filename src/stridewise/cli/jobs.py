"""What `stridewise apply` computes on one block of an image."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..common.dtypes import FLOATS
from ..engine.numpy.backend import release_results
from ..engine.voids import Voided
from ..errors import InvalidArgumentError
from ..geometry.blocks import blocks
from ..geometry.regions import Index, with_halo, within
from ..runtime.lazy import import_late
from .formats.image import Block, Image
from .meaning import voids_in
from .operations import OPERATIONS, Settings, reversed_order

# The bytes of work for each item of a block, with heights: they can make integers 16 bytes wide.
_BYTES_WITH_HEIGHTS = 80
_BYTES_FOR_VOIDS = 6


class Step(NamedTuple):
    name: str
    settings: Settings
    axes: list[int]


def _free_memory() -> int:
    return import_late("psutil").virtual_memory().available


@dataclass
class Job:
    """Everything that a worker needs to compute any block."""

    image: Image
    result: Image  # what is to be written; it has no pixels of its own
    steps: list[Step]
    channel_axis: int | None
    halo: tuple[int, ...]
    # With a negative scale, stored values fall as the real ones rise: the steps then see them reversed.
    reverses: tuple[bool, bool] = (False, False)  # before, and after
    can_make_voids: bool = False  # as an element does whose window may hold no candidate

    @property
    def axes(self) -> list[int]:
        """The filtered axes. Those of the other steps are among the longest step's."""
        return max((step.axes for step in self.steps), key=len)

    def _bytes_per_item(self) -> int:
        size = self.image.dtype.itemsize
        costs = []
        for name, settings, _ in self.steps:
            operation = OPERATIONS[name]
            is_flat = settings.element is not None and settings.element.dtype == bool
            if operation.whole_axes:
                costs.append(operation.whole_axes.bytes + operation.whole_axes.copies * size)
            else:
                costs.append(8 * size if is_flat else _BYTES_WITH_HEIGHTS)
            size = max(size, self.result.dtype.itemsize)  # distances may be wider
        has_voids = self.image.nodata is not None or self.image.read_voids or self.image.dtype in FLOATS
        return max(costs) + (_BYTES_FOR_VOIDS if has_voids else 0)

    def blocks(self, memory: int, *, is_strict: bool) -> list[Index]:
        """Parts of the image, on each of which the work fits in `memory`.

        Unless that bound `is_strict`, an op that needs its axes whole may take all that is free.
        """
        shape = self.image.shape
        cost = self._bytes_per_item()
        whole = [step for step in self.steps if OPERATIONS[step.name].needs_whole_axes]
        kept = {self.channel_axis, *(axis for step in whole for axis in step.axes)}
        least = math.prod(size for axis, size in enumerate(shape) if axis in kept)
        if whole and least * cost > memory:
            if is_strict or least * cost > _free_memory():
                cause = "--memory is too small" if is_strict else f"only {_free_memory() >> 20}M is free"
                raise InvalidArgumentError(
                    f"{cause}: {whole[0].name} needs the filtered axes whole, which takes "
                    f"{math.ceil(least * cost / 2**20)}M"
                )
            memory = least * cost
        # Axes that stay whole are planned as one item, of that much more work.
        outer = tuple(1 if axis in kept else size for axis, size in enumerate(shape))
        found = blocks(outer, self.halo, memory // (cost * least), None)
        if found is None:
            raise InvalidArgumentError(
                f"--memory is too small for this element, which reaches {list(self.halo)} along the axes"
            )
        return [
            tuple(slice(0, shape[a]) if a in kept else part for a, part in enumerate(index))
            for index in found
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
        image, result = (replace(kind, read=lambda _: pixels) for kind in (self.image, self.result))
        return replace(self, image=image, result=result)

    def compute(self, index: Index) -> Block:
        release_results()  # what the last block left would count against `--memory`
        grown = with_halo(index, self.halo, self.image.shape)
        pixels = self.image.read(grown)
        inner = within(index, grown)
        voids = voids_in(self.image, grown, pixels)
        if voids is not None and not (self.can_make_voids or self.result.has_mask or voids.any()):
            voids = None  # most floats hold no NaN, and are filtered faster without a mask
        values, voids = self._filter(pixels, voids)
        if self.result.bits:
            values = np.minimum(values, 2**self.result.bits - 1)
        if voids is None:
            return Block(index, values[inner])
        values = np.where(voids, self._filling(pixels), values)
        return Block(index, values[inner], voids[inner] if self.result.has_mask else None)

    def _filling(self, pixels: np.ndarray) -> np.ndarray:
        """What the result's voids hold. NaN stays NaN."""
        result = self.result
        if result.nodata is not None:
            filling = np.asarray(result.nodata, result.dtype)
        elif result.dtype in FLOATS and not (result.has_mask or self.image.read_voids):
            filling = np.asarray(math.nan, result.dtype)
        else:  # under a mask, a void keeps what it held, unless that would be no value of the result's kind
            filling = np.zeros((), result.dtype) if result.has_new_range else pixels
        if pixels.dtype == result.dtype and pixels.dtype in FLOATS:
            return np.where(pixels != pixels, pixels, filling)
        return filling

    def _run(self, step: Step, x: Voided) -> Voided:
        """One step. Its function sees [batch, *filtered axes, channels]."""
        shape = x.values.shape if self.channel_axis is not None else (*x.values.shape, 1)
        taken = [*step.axes, len(shape) - 1 if self.channel_axis is None else self.channel_axis]
        order = [*(axis for axis in range(len(shape)) if axis not in taken), *taken]

        def packed(array: np.ndarray) -> np.ndarray:
            return array.reshape(shape).transpose(order).reshape(-1, *[shape[axis] for axis in taken])

        def unpacked(array: np.ndarray) -> np.ndarray:
            moved = array.reshape([shape[axis] for axis in order])
            return moved.transpose(np.argsort(order)).reshape(x.values.shape)

        given = Voided(packed(x.values), None if x.voids is None else packed(x.voids))
        values, voids = OPERATIONS[step.name].function(given, step.settings)
        return Voided(unpacked(values), None if voids is None else unpacked(voids))

    def _filter(self, pixels: np.ndarray, voids: np.ndarray | None) -> Voided:
        """Run the steps on all but alpha."""
        axis = self.image.axes.find("S")
        has_alpha = self.image.has_alpha and axis == self.channel_axis
        colours = (*[slice(None)] * axis, slice(-1)) if has_alpha else ...

        def with_alpha(result: np.ndarray, original: np.ndarray) -> np.ndarray:
            if not has_alpha:
                return result
            return np.concatenate([result, original.take([-1], axis)], axis, dtype=result.dtype)

        values = reversed_order(pixels[colours]) if self.reverses[0] else pixels[colours]
        x = Voided(values, None if voids is None else voids[colours])
        with np.errstate(over="ignore", invalid="ignore"):
            for step in self.steps:
                x = self._run(step, x)
        values = with_alpha(reversed_order(x.values) if self.reverses[1] else x.values, pixels)
        return Voided(values, None if voids is None else with_alpha(x.voids, voids))
