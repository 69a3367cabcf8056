"""The portable scatter and gather: winners become flat indices, for the framework's own indexing."""

import math

from ...common.checks import Shape
from ...common.dtypes import BOOL, FLOAT32, HALVES, INT32, worst_of
from ...geometry.windows import Geometry
from .framework import Framework, Tensor, along, is_empty
from .search import mirrored


def _codes(fw: Framework, winners: Tensor, geometry: Geometry) -> tuple[Tensor, Tensor]:
    codes = fw.cast(winners, fw.index_type(winners))
    return codes, (codes >= 0) & (codes < geometry.candidates)


def input_indices(fw: Framework, winners: Tensor, geometry: Geometry) -> tuple[Tensor, Tensor]:
    """Each winner's row-major index among the input's spatial positions, and whether it has one."""
    codes = fw.cast(winners, INT32)  # TFLite cannot divide wider ones
    found = (codes >= 0) & (codes < geometry.candidates)
    position = 0
    later_taps = geometry.candidates
    for i, axis in enumerate(geometry.axes):
        later_taps //= axis.taps
        start = along(fw.arange(axis.out, winners) * axis.stride - axis.before, geometry, i)
        tap = fw.cast(codes // later_taps % axis.taps, fw.index_type(winners))
        position = position * axis.size + start + tap * axis.rate
    return fw.where(found, position, 0), found


def _flat_indices(
    fw: Framework, winners: Tensor, geometry: Geometry, element_channels: int | None
) -> tuple[Tensor, Tensor]:
    """Each winner's index in the flattened input or, given its channels, in the flattened element."""
    window = geometry.window
    outputs = geometry.output_channels
    channel = fw.arange(outputs, winners).reshape(window.join(1, (1,) * window.rank, outputs))
    if element_channels is not None:
        codes, found = _codes(fw, winners, geometry)
        columns = outputs if window.mixing else element_channels
        return fw.where(found, mirrored(codes, geometry) * columns + channel % columns, 0), found
    position, found = input_indices(fw, winners, geometry)
    if window.mixing:
        channel = _codes(fw, winners, geometry)[0] % window.mixing[0]
    image = fw.arange(geometry.batch, winners).reshape(geometry.batch, *[1] * (window.rank + 1))
    positions = math.prod(axis.size for axis in geometry.axes)
    if window.channels_first:
        return (image * geometry.channels + channel) * positions + position, found
    return (image * positions + position) * geometry.channels + channel, found


def gather(fw: Framework, source: Tensor, winners: Tensor, geometry: Geometry, from_element: bool) -> Tensor:
    """For each window, the entry of `source` (shaped like the input, or the element) at its winner."""
    if is_empty(source.shape):
        return fw.full(winners.shape, 0, source)
    indices, found = _flat_indices(fw, winners, geometry, source.shape[-1] if from_element else None)
    picked = source.reshape(-1)[indices]
    return fw.where(
        found, -picked if from_element and geometry.window.minimum else picked, fw.full((), 0, source)
    )


def at_winners(
    fw: Framework, x: Tensor, element: Tensor | None, winners: Tensor, geometry: Geometry
) -> Tensor:
    """A search's values, in ops whose derivatives go only to the winners, and add up in a wide type."""
    dtype = fw.type_of(x)
    wide = fw.cast(x, FLOAT32 if dtype in HALVES else dtype)
    values = fw.cast(gather(fw, wide, winners, geometry, False), dtype)
    if element is not None and fw.type_of(element) != BOOL:
        values = values + fw.cast(
            gather(fw, fw.cast(element, fw.sum_type(x)), winners, geometry, True), dtype
        )
    return fw.where(winners >= 0, values, fw.full((), worst_of(dtype, geometry.window.minimum), x))


def scatter(
    fw: Framework, grad: Tensor, winners: Tensor, geometry: Geometry, element_channels: int | None
) -> Tensor:
    """The transpose of `gather`: to the input or, given its channels, to the element."""
    dtype = fw.type_of(grad)
    to_input = element_channels is None
    shape: Shape = geometry.input_shape if to_input else (*geometry.window.size, element_channels)
    input_sum_type = FLOAT32 if dtype in HALVES else dtype
    terms = fw.cast(grad, input_sum_type if to_input else fw.sum_type(grad))
    sums = fw.full((math.prod(shape),), 0, terms)
    if not is_empty(shape):
        indices, found = _flat_indices(fw, winners, geometry, element_channels)
        terms = fw.where(found, -terms if geometry.window.minimum and not to_input else terms, 0)
        sums = fw.add_at(sums, indices.reshape(-1), terms.reshape(-1))
    return fw.cast(sums.reshape(shape), dtype)
