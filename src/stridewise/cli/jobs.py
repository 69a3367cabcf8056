"""What `stridewise apply` computes: from its arguments to a function of one block, and the blocks."""

import itertools
import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .. import elements, ndimage
from ..dtypes import difference
from ..errors import InvalidArgumentError
from ..files import load_array
from ..geometry.arguments import choice
from ..ops import morphology
from .formats.image import Image, Index

_OPS = {
    "dilation": morphology.dilation,
    "erosion": morphology.erosion,
    "opening": morphology.opening,
    "closing": morphology.closing,
    "top-hat": morphology.top_hat,
    "black-hat": morphology.black_hat,
    "gradient": morphology.morphological_gradient,
}
_BACKGROUND = "subtract-background"
OP_NAMES = (*_OPS, _BACKGROUND)
_SHAPES = ("disk", "ball", "box", "diamond", "paraboloid")


def _parse_axes(text: str, image: Image) -> list[int]:
    names = re.findall(r"-?\d+|[^\s,]", text.upper())
    letters = image.axes
    if "Z" not in letters:  # the unnamed axis nearest to Y serves as Z
        letters = re.sub(r"[QI](?!.*[QI])", "Z", letters)
    rank = len(letters)
    axes = [
        int(n) % rank if n.lstrip("-").isdigit() and -rank <= int(n) < rank else letters.find(n)
        for n in names
    ]
    if (
        not 1 <= len(axes) <= 3
        or -1 in axes
        or len(set(axes)) < len(axes)
        or letters.find("S") in axes[: 3 * image.has_alpha]
    ):
        raise InvalidArgumentError(
            f"--axes is {text!r}; it must name one to three axes, by letter or by number, of the "
            f"image's {letters} (shape {image.shape})"
        )
    return axes


def _parse_shape(text: str, rank: int) -> tuple[str, list[float]]:
    name, _, numbers = text.strip().lower().partition(":")
    try:
        radii = [float(number) for number in re.split("[,x]", numbers)]
    except ValueError:
        radii = []
    if name not in _SHAPES or len(radii) not in (1, rank) or not all(0 <= radius < 2**31 for radius in radii):
        raise InvalidArgumentError(
            f"--element is {text!r}; it must be a .npy file, or SHAPE:RADIUS with one radius or one "
            "for each of "
            f"the {rank} filtered axes. The shapes are {', '.join(_SHAPES)}"
        )
    return name, radii * (rank // len(radii))


def _make_element(name: str, radii: list[float]) -> np.ndarray:
    if name == "box":
        return elements.box([2 * int(radius) + 1 for radius in radii])
    if name in ("disk", "ball"):
        return elements.ball([0] * (3 - len(radii)) + radii)[(0,) * (3 - len(radii))]
    return getattr(elements, name)(radii)


def _check_fits(text: str, shape: tuple[int, ...], image: Image, rank: int, channel_axes: list[int]) -> None:
    """In the terms of the command line: the op's own check would speak of a block that nobody passed."""
    channels = 1
    if channel_axes:
        channels = image.shape[channel_axes[0]] - (image.has_alpha and image.axes[channel_axes[0]] == "S")
    if len(shape) < rank or shape[rank:] not in ((), (1,), (channels,)):
        raise InvalidArgumentError(
            f"--element {text} has shape {shape}; it must have the {rank} axes that --axes names, then "
            f"optionally the image's channels, of which there are {channels} (shape {image.shape}, "
            f"axes {image.axes})"
        )


@dataclass
class Job:
    """Everything that a worker needs to compute any block."""

    image: Image
    op: str
    axes: list[int]
    channel_axis: int | None
    element: np.ndarray | None
    radius: float
    halo: list[int]

    @classmethod
    def parse(cls, image: Image, op: str, element_text: str, axes_text: str) -> "Job":
        op, axes = choice("OP", op.lower().replace("_", "-"), OP_NAMES), _parse_axes(axes_text, image)
        channels = [i for letter in "SC" if (i := image.axes.find(letter)) not in (-1, *axes)]
        element, radius = None, 0.0
        if op == _BACKGROUND:
            name, radii = _parse_shape(element_text, len(axes)) if ":" in element_text else ("", [])
            if name not in ("disk", "ball") or len(set(radii)) > 1:
                raise InvalidArgumentError(
                    f"--element is {element_text!r}; {op} needs one radius, as in ball:25"
                )
            radius, reach = radii[0], [math.ceil(radii[0])] * len(axes)
        else:
            is_file = element_text.lower().endswith(".npy") or Path(element_text).is_file()
            element = (
                np.array(load_array(element_text))
                if is_file
                else _make_element(*_parse_shape(element_text, len(axes)))
            )
            _check_fits(element_text, element.shape, image, len(axes), channels)
            reach = [
                size // 2 if op in ("dilation", "erosion", "gradient") else size - 1 for size in element.shape
            ]
        has_own_channels = element is not None and element.ndim > len(axes) and element.shape[-1] > 1
        channel_axis = (
            channels[0] if channels and (has_own_channels or image.axes[channels[0]] == "S") else None
        )
        halo = [dict(zip(axes, reach)).get(axis, 0) for axis in range(len(image.shape))]
        job = cls(image, op, axes, channel_axis, element, radius, halo)
        job._filter(
            np.zeros([n if axis == channel_axis else 1 for axis, n in enumerate(image.shape)], image.dtype)
        )  # refuses now
        return job

    def blocks(self, memory: int) -> list[Index]:
        """Halve the block along the axis that adds the least overlap, until its work fits in `memory`."""
        shape, block = self.image.shape, list(self.image.shape)
        is_flat = self.element is not None and self.element.dtype == bool
        bytes_per_item = (
            8 * self.image.dtype.itemsize if is_flat else 80
        )  # heights can make integers 16 bytes wide

        def read(size: int, axis: int) -> int:
            return min(size + 2 * self.halo[axis], shape[axis])

        def overlap(axis: int) -> float:
            # Rows are cut last: they are what files store together.
            return (
                2 * read(-(-block[axis] // 2), axis) / read(block[axis], axis)
                + 0.03 * axis
                - block[axis] % 2 / block[axis]
            )

        while math.prod(map(read, block, range(len(block)))) * bytes_per_item > memory:
            cuts = [
                axis
                for axis, size in enumerate(block)
                if axis != self.channel_axis and size > max(self.halo[axis] // 2, 1)
            ]
            if not cuts:
                raise InvalidArgumentError(
                    f"--memory is too small for this element, which reaches {self.halo} pixels along the axes"
                )
            axis = min(cuts, key=overlap)
            block[axis] = -(-block[axis] // 2)
        return list(
            itertools.product(
                *([slice(a, min(a + step, n)) for a in range(0, n, step)] for n, step in zip(shape, block))
            )
        )

    def _with_halo(self, index: Index) -> Index:
        return tuple(
            slice(max(s.start - halo, 0), min(s.stop + halo, n))
            for s, halo, n in zip(index, self.halo, self.image.shape)
        )

    def to_send(self, index: Index) -> "Job":
        """A job that can compute this block, and carries no pixels that the block does not need."""
        if not self.image.is_in_memory:
            return self
        pixels = self.image.read(self._with_halo(index))
        return replace(self, image=replace(self.image, read=lambda _: pixels))

    def compute(self, index: Index) -> tuple[Index, np.ndarray]:
        grown = self._with_halo(index)
        result = self._filter(self.image.read(grown).astype(self.image.dtype, copy=False))
        return index, result[tuple(slice(s.start - g.start, s.stop - g.start) for s, g in zip(index, grown))]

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
            result = difference(
                colour,
                ndimage.rolling_ball(colour, radius=self.radius, axes=range(1, rank + 1)),
                colour.dtype,
            )
        else:
            result = _OPS[self.op](colour, self.element, data_format=("NWC", "NHWC", "NDHWC")[rank - 1])
        result = np.concatenate([result, x[..., -1:]], axis=-1) if has_alpha else result
        result = np.moveaxis(result.reshape(moved.shape), last, own)
        return result[..., 0] if self.channel_axis is None else result
