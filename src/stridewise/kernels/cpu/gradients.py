"""Gradients when no winners were kept: search a piece, scatter it, and move on to the next.

A piece's winners stay in the cache, and the memory in use does not grow with the input.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...geometry.windows import Geometry
from .elements import scatter_element
from .inputs import scatter_input
from .window import window_max

_PIECE_OUTPUTS = 2**22


class Piece(NamedTuple):
    """A part of a gradient's work. The indices select from the whole arrays.

    `scattered` is right only if no axis but the outermost was cut: scatter tests a flat index.
    """

    searched: Geometry
    scattered: Geometry
    x: tuple[slice, ...]
    grad: tuple[slice, ...]
    result: tuple[slice, ...]
    channels: slice

    def own(self, element: Any) -> Any:
        """The element's channels that this piece uses."""
        if element is None or element.size == self.searched.taps:
            return element
        return np.ascontiguousarray(element[..., self.channels])


def _ranges(total: int, step: int) -> list[range]:
    return [range(start, min(start + step, total)) for start in range(0, total, step)]


def piece(geometry: Geometry, batch: range, channels: range, parts: list[range], owns_inputs: bool) -> Piece:
    """The work for a box of inputs (`owns_inputs`), or of outputs. An axis that is not cut stays whole."""
    inputs, outputs = [], []
    for axis, part in zip(geometry.axes, parts):
        whole = len(part) == (axis.size if owns_inputs else axis.out)
        outputs.append(range(axis.out) if whole else axis.outputs_of(part) if owns_inputs else part)
        read = range(axis.size) if whole else axis.inputs_of(outputs[-1])
        if owns_inputs:  # strides can skip some of them
            read = range(min(read.start, part.start), max(read.stop, part.stop)) if read else part
        inputs.append(read)
    owned = parts if owns_inputs else inputs

    def cropped(spatial: list[range]) -> Geometry:
        axes = tuple(axis.crop(*ranges) for axis, *ranges in zip(geometry.axes, spatial, outputs))
        return Geometry(geometry.window, len(batch), len(channels), axes)

    def index(spatial: list[range]) -> tuple[slice, ...]:
        return tuple(slice(r.start, r.stop) for r in geometry.window.join(batch, tuple(spatial), channels))

    return Piece(
        cropped(inputs),
        cropped(owned),
        index(inputs),
        index(outputs),
        index(owned),
        slice(channels.start, channels.stop),
    )


def _pieces(geometry: Geometry, owns_inputs: bool) -> Iterator[Piece]:
    """Cut the outermost axes only, so that every piece is contiguous."""
    if math.prod(geometry.output_shape) <= _PIECE_OUTPUTS:
        yield Piece(geometry, geometry, (), (), (), slice(None))
        return
    geometry.check_searchable()  # each piece alone might pass
    first, *inner = geometry.axes
    plane = math.prod(axis.out for axis in geometry.axes)
    channels = geometry.channels
    if geometry.window.channels_first:
        channels = min(max(_PIECE_OUTPUTS // plane, 1), channels)
    batch = max(_PIECE_OUTPUTS // (plane * geometry.channels), 1)
    layers = max(_PIECE_OUTPUTS * first.out // (plane * channels), 4 * first.span // first.stride, 1)
    total = first.size if owns_inputs else first.out
    slabs = _ranges(total, total if layers >= first.out else layers * first.stride if owns_inputs else layers)
    whole = [range(axis.size if owns_inputs else axis.out) for axis in inner]
    for images, planes, slab in itertools.product(
        _ranges(geometry.batch, batch), _ranges(geometry.channels, channels), slabs
    ):
        yield piece(geometry, images, planes, [slab, *whole], owns_inputs)


def find_winners(x: np.ndarray, element: np.ndarray | None, geometry: Geometry) -> np.ndarray:
    winners = np.empty(geometry.output_shape, geometry.window.winner_type)
    window_max(x, element, geometry, None, winners)
    return winners


def input_gradient(
    x: np.ndarray, element: np.ndarray | None, grad: np.ndarray, geometry: Geometry, result: np.ndarray
) -> None:
    for part in _pieces(geometry, owns_inputs=True) if result.size else ():
        scatter_input(
            grad[part.grad],
            find_winners(x[part.x], part.own(element), part.searched),
            part.scattered,
            result[part.result],
        )


def element_gradient(x: np.ndarray, element: np.ndarray, grad: np.ndarray, geometry: Geometry) -> np.ndarray:
    """As `scatter_element` returns it."""
    channels = element.size // geometry.taps
    if grad.size <= _PIECE_OUTPUTS:
        return scatter_element(grad, find_winners(x, element, geometry), geometry, channels)
    total = None
    for part in _pieces(geometry, owns_inputs=False):
        own = part.channels if channels > 1 else slice(None)
        winners = find_winners(x[part.x], part.own(element), part.searched)
        sums = scatter_element(grad[part.grad], winners, part.searched, len(range(channels)[own]))
        total = np.zeros((geometry.taps, channels), sums.dtype) if total is None else total
        with np.errstate(invalid="ignore", over="ignore"):
            total[:, own] += sums
    assert total is not None
    return total
