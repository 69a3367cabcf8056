"""Halos: the part of an input that a part of the work reads, for pieces, chunks and blocks."""

from typing import NamedTuple

import numpy as np

from .axes import Axis
from .windows import Geometry

Box = tuple[range, ...]  # a part of an array: a range on each axis
Index = tuple[slice, ...]


def as_index(box: Box) -> Index:
    return tuple([slice(part.start, part.stop) for part in box])


def within(inner: Index, outer: Index) -> Index:
    """Where `inner` lies in an array that holds only `outer`."""
    return tuple([slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True)])


def with_halo(index: Index, halo: tuple[int, ...], shape: tuple[int, ...]) -> Index:
    """`index`, grown on both sides of each axis as far as the array allows."""
    return tuple(
        [
            slice(max(part.start - n, 0), min(part.stop + n, size))
            for part, n, size in zip(index, halo, shape, strict=True)
        ]
    )


def fold(positions: np.ndarray, size: int, border: str) -> np.ndarray:
    """The positions inside an axis that one of SciPy's border modes reads in place of those outside."""
    if border == "nearest":
        return positions.clip(0, size - 1)
    period = {"wrap": size, "reflect": 2 * size, "mirror": max(2 * size - 2, 1)}[border]
    positions = positions % period
    last = period - 1 if border == "reflect" else period
    return np.where(positions < size, positions, last - positions)


class Piece(NamedTuple):
    """A part of an op's work. The indices select from the whole arrays.

    `scattered` is right only if no axis but the outermost was cut: a scatter tests a flat index.
    """

    searched: Geometry
    scattered: Geometry
    inputs: tuple[slice | np.ndarray, ...]  # positions, on an axis whose border is folded into them
    outputs: Index
    owned: Index  # the inputs whose gradient this piece completes
    channels: slice

    @classmethod
    def whole(cls, geometry: Geometry) -> "Piece":
        return cls(geometry, geometry, (), (), (), slice(None))

    def element_of(self, element: np.ndarray | None) -> np.ndarray | None:
        """The element's channels that this piece uses."""
        if element is None or element.size == self.searched.taps or self.searched.window.mixing:
            return element
        return np.ascontiguousarray(element[..., self.channels])


def _ranges(axis: Axis, part: range, border: str, of_inputs: bool) -> tuple[range, range]:
    """The inputs that a part of an axis reads, and the outputs that it computes."""
    if len(part) == (axis.size if of_inputs else axis.out):
        return range(axis.size), range(axis.out)
    if of_inputs:
        outputs = axis.outputs_of(part)
        read = axis.inputs_of(outputs)  # strides can skip some of the part
        return range(min(read.start, part.start), max(read.stop, part.stop)) if read else part, outputs
    if border in ("ignore", "constant") or not part:
        return axis.inputs_of(part), part
    return range(part.start - axis.before, part.stop - axis.before + axis.span - 1), part


def piece(geometry: Geometry, box: Box, *, of_inputs: bool = False) -> Piece:
    """The work for a box of the outputs, or for the gradient of a box of the inputs."""
    window = geometry.window
    batch, parts, channels = (range(1), box, range(1)) if window.unbatched else window.split(box)
    if window.mixing:  # every output reads every channel
        channels = range(geometry.channels)
    borders = [window.border_of(index) for index in range(window.rank)]
    pairs = [
        _ranges(axis, part, border, of_inputs)
        for axis, part, border in zip(geometry.axes, parts, borders, strict=True)
    ]
    inputs = tuple(read for read, _ in pairs)
    outputs = tuple(written for _, written in pairs)
    owned = parts if of_inputs else inputs

    def cropped(spatial: Box) -> Geometry:
        axes = tuple(
            axis.crop(*ranges) for axis, *ranges in zip(geometry.axes, spatial, outputs, strict=True)
        )
        return Geometry(window, len(batch), len(channels), axes)

    def index(spatial: Box) -> Index:
        return as_index(window.join(batch, spatial, channels))

    positions = tuple(
        slice(read.start, read.stop)
        if read.start >= 0 and read.stop <= axis.size
        else fold(np.arange(read.start, read.stop), axis.size, border)
        for read, axis, border in zip(inputs, geometry.axes, borders, strict=True)
    )
    images, planes = as_index((batch, channels))
    read = window.join(images, positions, planes)
    return Piece(cropped(inputs), cropped(owned), read, index(outputs), index(owned), planes)
