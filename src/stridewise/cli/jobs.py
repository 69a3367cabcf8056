"""What `stridewise apply` computes on one block of an image."""

import importlib.util
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..common.dtypes import FLOATS
from ..engine.numpy.backend import release_results
from ..engine.recipes import recipe_for
from ..engine.voids import Voided
from ..errors import InvalidArgumentError
from ..geometry.blocks import blocks
from ..geometry.regions import Index, with_halo, within
from ..geometry.windows import Window
from ..runtime.lazy import import_late
from .formats.image import Image
from .meaning import declares_voids, voids_in
from .objects import OnVolume
from .operations import FILL_MASK, OPERATIONS, Gives, Operation, reversed_order
from .settings import Settings

# The bytes of work for each item of a block, with heights: they can make integers 16 bytes wide.
_BYTES_WITH_HEIGHTS = 80
_BYTES_FOR_VOIDS = 6
_COPIES = 8  # of each item, with a flat element
_SMALLEST_CHUNK = 2**12  # items. With fewer, Dask's task graph would take more memory than the chunks


class Step(NamedTuple):
    name: str
    settings: Settings
    axes: list[int]

    @property
    def operation(self) -> Operation:
        fills_mask = self.name == "fill-holes" and self.settings.mask_value is not None
        return FILL_MASK if fills_mask else OPERATIONS[self.name]

    @property
    def on_components(self) -> OnVolume | None:
        return self.operation.on_components

    def reach(self) -> list[int]:
        """How far it reads along each of its axes."""
        recipe, element = self.operation.recipe, self.settings.element
        rank = len(self.axes)
        if self.settings.distance:
            return [math.ceil(self.settings.distance / size) for size in self.settings.spacing]
        if recipe is None or element is None:
            return [math.ceil(self.settings.radius)] * rank
        return list(
            recipe_for(recipe, Window(element.shape[:rank], (1,) * rank, (1,) * rank, "SAME")).reach()
        )


class Computed(NamedTuple):
    """A block of the result, and how many objects the last `label` found in it."""

    region: Index
    pixels: np.ndarray
    voids: np.ndarray | None
    objects: int


def _free_memory() -> int:
    return import_late("psutil").virtual_memory().available


@dataclass
class Job:
    """Everything that a worker needs to compute any block."""

    image: Image
    result: Image  # what is to be written; it has no pixels of its own
    steps: list[Step]
    channel_axis: int | None
    memory: int  # for the work on one block
    has_memory_limit: bool  # if not, an op that needs its axes whole may take all free memory
    # With a negative scale, stored values fall as the real ones rise: the steps then see them reversed.
    reverses_input: bool = False
    reverses_output: bool = False
    can_make_voids: bool = False  # true if a window may hold no candidate
    source: Image | None = None  # the file's image, if `image` is what an earlier pass made of it

    @property
    def halo(self) -> tuple[int, ...]:
        halo = [0] * len(self.image.shape)
        for step in self.steps:
            for axis, reach in zip(step.axes, step.reach(), strict=True):
                halo[axis] += reach
        return tuple(halo)

    @property
    def image_can_have_voids(self) -> bool:
        return declares_voids(self.image) or self.image.dtype in FLOATS

    def _bytes_per_item(self) -> int:
        size = self.image.dtype.itemsize
        costs = []
        for step in self.steps:
            element, whole_axes = step.settings.element, step.operation.whole_axes
            if whole_axes:
                costs.append(whole_axes.bytes + whole_axes.copies * size)
            elif step.operation.gives is Gives.MASK or (element is not None and element.dtype == bool):
                costs.append(_COPIES * size)
            else:
                costs.append(_BYTES_WITH_HEIGHTS)
            size = max(size, step.settings.dtype.itemsize)  # distances and labels may be wider
        return max(costs, default=_COPIES * size) + (_BYTES_FOR_VOIDS if self.image_can_have_voids else 0)

    def _whole_axes(self) -> set[int | None]:
        whole = [step for step in self.steps if step.operation.needs_whole_axes]
        return {self.channel_axis, *(axis for step in whole for axis in step.axes)}

    def _least_items(self) -> int:
        return math.prod(size for axis, size in enumerate(self.image.shape) if axis in self._whole_axes())

    def needs_several_passes(self) -> bool:
        """Whether it is too large for a block, and only ops on components need their axes whole."""
        whole = [step for step in self.steps if step.operation.needs_whole_axes]
        needed = self._least_items() * self._bytes_per_item()
        if not whole or needed <= self.memory or not all(step.on_components for step in whole):
            return False
        # Passes need Dask. Without it, the job takes what is free, or else the error names the extra.
        if self.has_memory_limit or importlib.util.find_spec("dask") is not None:
            return True
        return needed > _free_memory()

    def chunk_shape(self, memory: int) -> tuple[int, ...]:
        """For a job of one op on components: parts of a volume, on which the work fits in `memory`."""
        shape = tuple(self.image.shape[axis] for axis in sorted(self.steps[0].axes))
        items = max(memory // self._bytes_per_item(), _SMALLEST_CHUNK)
        chunks = blocks(shape, (0,) * len(shape), items, None)
        return tuple(part.stop for part in chunks[0]) if chunks else ()

    def blocks(self) -> list[Index]:
        """Parts of the image, on each of which the work fits in the memory."""
        shape, memory = self.image.shape, self.memory
        cost = self._bytes_per_item()
        whole = [step for step in self.steps if step.operation.needs_whole_axes and not step.on_components]
        kept, least = self._whole_axes(), self._least_items()
        if least * cost > memory and any(step.operation.needs_whole_axes for step in self.steps):
            if self.has_memory_limit or least * cost > _free_memory():
                cause = "--memory is too small"
                if not self.has_memory_limit:
                    cause = f"only {_free_memory() >> 20}M is free"
                raise InvalidArgumentError(
                    f"{cause}: {(whole or self.steps)[0].name} needs the filtered axes whole, which takes "
                    f"{math.ceil(least * cost / 2**20)}M"
                )
            memory = least * cost
        # Axes that stay whole are planned as size 1, and the cost of an item grows to match.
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
        """Filter one pixel, so that an op's errors are raised before any work."""
        shape = [size if axis == self.channel_axis else 1 for axis, size in enumerate(self.image.shape)]
        self._filter(np.zeros(shape, self.image.dtype), None)

    def to_send(self, index: Index) -> "Job":
        """A job that can compute this block, and carries no pixels that the block does not need."""
        if not self.image.is_in_memory:
            return self
        pixels = self.image.read(with_halo(index, self.halo, self.image.shape))
        image, result = (replace(kind, read=lambda _: pixels) for kind in (self.image, self.result))
        return replace(self, image=image, result=result)

    def compute(self, index: Index) -> Computed:
        release_results()  # what the last block left would count against `--memory`
        grown = with_halo(index, self.halo, self.image.shape)
        pixels = self.image.read(grown)
        inner = within(index, grown)
        voids = voids_in(self.image, grown, pixels)
        if voids is not None and not (self.can_make_voids or self.result.has_mask or voids.any()):
            voids = None  # most floats hold no NaN, and are filtered faster without a mask
        (values, voids), objects = self._filter(pixels, voids)
        if self.result.bits:
            values = np.minimum(values, 2**self.result.bits - 1)
        if voids is None:
            return Computed(index, values[inner], None, objects)
        values = np.where(voids, self._filling(self.source.read(grown) if self.source else pixels), values)
        return Computed(index, values[inner], voids[inner] if self.result.has_mask else None, objects)

    def _filling(self, pixels: np.ndarray) -> np.ndarray:
        """What the result's voids hold. NaN stays NaN."""
        result = self.result
        if result.nodata is not None:
            filling = np.asarray(result.nodata, result.dtype)
        elif result.dtype in FLOATS and not (result.has_mask or (self.source or self.image).read_voids):
            filling = np.asarray(math.nan, result.dtype)
        else:  # under a mask, a void keeps its value, unless the result has another range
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
        values, voids = step.operation.function(given, step.settings)
        return Voided(unpacked(values), None if voids is None else unpacked(voids))

    def _filter(self, pixels: np.ndarray, voids: np.ndarray | None) -> tuple[Voided, int]:
        """Run the steps on all but alpha. It also gives the number of objects."""
        axis = self.image.axes.find("S")
        has_alpha = self.image.has_alpha and axis == self.channel_axis
        colours = (*[slice(None)] * axis, slice(-1)) if has_alpha else ...

        def with_alpha(result: np.ndarray, original: np.ndarray) -> np.ndarray:
            if not has_alpha:
                return result
            return np.concatenate([result, original.take([-1], axis)], axis, dtype=result.dtype)

        values = reversed_order(pixels[colours]) if self.reverses_input else pixels[colours]
        x = Voided(values, None if voids is None else voids[colours])
        objects = 0
        with np.errstate(over="ignore", invalid="ignore"):
            for step in self.steps:
                x = self._run(step, x)
                if step.operation.gives is Gives.LABELS:
                    objects = int(x.values.max(tuple(step.axes)).sum())
        values = with_alpha(reversed_order(x.values) if self.reverses_output else x.values, pixels)
        return Voided(values, None if voids is None else with_alpha(x.voids, voids)), objects
