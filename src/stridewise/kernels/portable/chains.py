"""A search's values as a pad of infinities and a chain of maxima.

Exports hold these ops, so they use no wider type than the image's own. Each select has a test for NaN as
its condition, or NaN as a branch: the converter from TensorFlow to ONNX writes any other as products.
"""

import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...common.dtypes import BOOL
from ...geometry.axes import Axis
from ...geometry.windows import Geometry
from .framework import Formula, Framework, Lazy, Tensor
from .search import live_taps

_SHORT_PIXEL = 8
_MIXED_CHANNELS = 16  # so many input channels are reduced in one op, which bounds its temporary


class AxisTaps(NamedTuple):
    padding: tuple[int, int]
    parts: dict[int, slice]  # for each tap that can meet the input: its items of the padded axis


def _axis_taps(fw: Framework, geometry: Geometry, index: int) -> AxisTaps:
    axis = geometry.axes[index]
    window = geometry.window
    if type(axis.size) is int:
        axis, skipped = live_taps(axis)
        first = max(-axis.before, 0)
        starts = [first + tap * axis.rate for tap in range(axis.taps)]
        parts = [slice(start, start + axis.out * axis.stride, axis.stride) for start in starts]
        return AxisTaps((max(axis.before, 0), max(axis.after, 0)), dict(enumerate(parts, skipped)))
    # Counted from the end, a slice needs no size. Only a strided SAME padding depends on one.
    if window.padding == "VALID" or not isinstance(window.padding, str):
        padding = window.given_padding(index)
    elif axis.stride == 1:
        padding = window.reach(index)
    else:
        padding = axis.before, fw.maximum(axis.after, 0)
    starts = [tap * axis.rate for tap in range(axis.taps)]
    parts = [slice(start, (start + 1 - axis.span) or None, axis.stride) for start in starts]
    return AxisTaps(padding, dict(enumerate(parts)))


WHOLE_AXIS = AxisTaps((0, 0), {0: slice(None)})


class Candidates(NamedTuple):
    """The taps' candidates. Each field is lazy: it emits its ops when it is called."""

    each: Callable[[], Iterator[Tensor]]
    best: Lazy
    # For each of them, 1 where it counts and 0 where it is a filler. None if fillers are infinite.
    counts: Callable[[], Iterator[Tensor]] | None = None


class Chain:
    """The candidates of one window on one image of floats, a tap at a time."""

    def __init__(self, fw: Framework, x: Tensor, geometry: Geometry) -> None:
        self._fw = fw
        self._x = x
        self._geometry = geometry
        self._window = geometry.window
        self._axes = [_axis_taps(fw, geometry, index) for index in range(self._window.rank)]
        self._worst = math.inf if self._window.minimum else -math.inf

    def _without_nan(self, x: Tensor) -> Tensor:
        return self._fw.where(x != x, self._fw.full((), self._worst, x), x)

    def _image(self) -> Tensor:
        return self._x if self._window.propagate_nan else self._without_nan(self._x)

    def _under_taps(
        self, x: Tensor, axes: list[AxisTaps], fill: float | Tensor, sliced: Formula = operator.getitem
    ) -> Iterator[tuple[int, Tensor]]:
        """Each tap's row in the element, and what lies under it."""
        window = self._window
        tap_shape = self._geometry.tap_shape
        paddings = tuple(axis.padding for axis in axes)
        if any(type(amount) is not int or amount for pair in paddings for amount in pair):
            x = self._fw.pad(x, list(window.join((0, 0), paddings, (0, 0))), fill)
        for taps in itertools.product(*[axis.parts for axis in axes]):
            row = int(np.ravel_multi_index(taps, tap_shape))
            index = tuple(axis.parts[tap] for axis, tap in zip(axes, taps, strict=True))
            under = sliced(x, window.join(slice(None), index, slice(None)))
            yield (self._geometry.taps - 1 - row if window.minimum else row), under

    def best_of(self, candidates: Iterator[Tensor]) -> Tensor:
        better = self._fw.smaller if self._window.minimum else self._fw.larger
        best = next(candidates)
        while True:
            with self._fw.after(best):
                candidate = next(candidates, None)
            if candidate is None:
                return best
            best = better(best, candidate)

    def _box_of(self, x: Tensor, fill: float | Tensor) -> Tensor:
        for index, axis in enumerate(self._axes):
            axes = [axis if other == index else WHOLE_AXIS for other in range(len(self._axes))]
            x = self.best_of(under for _, under in self._under_taps(x, axes, fill, self._fw.sliced))
        return x

    def box(self) -> Tensor:
        """The best of a flat box, one axis at a time."""
        return self._box_of(self._image(), self._worst)

    def _with_entries(self, under: Tensor, element: Tensor, row: int) -> Iterator[tuple[Tensor, Tensor]]:
        """The input and the element's entries of a tap, shaped to broadcast. Mixing adds an axis."""
        window = self._window
        ones = (1,) * self._window.rank
        if not window.mixing:
            entries = element.reshape(self._geometry.taps, -1)[row]
            yield under, entries.reshape(window.join(1, ones, -1))
            return
        inputs, outputs = window.mixing
        matrix = element.reshape(self._geometry.taps, inputs, outputs)[row]
        for first in range(0, inputs, _MIXED_CHANNELS):
            part = slice(first, first + _MIXED_CHANNELS)
            channels = under
            entries = matrix
            if inputs > _MIXED_CHANNELS:
                channels = under[window.join(slice(None), (slice(None),) * window.rank, part)]
                entries = matrix[part]
            if window.channels_first:
                yield self._fw.expand(channels, 2), entries.reshape(-1, outputs, *ones)
            else:
                yield self._fw.expand(channels, -1), entries

    def _raised(self, under: Tensor, heights: Tensor) -> Tensor:
        return under - heights if self._window.minimum else under + heights

    def _over_inputs(self, candidates: Tensor, minimum: bool) -> Tensor:
        if not self._window.mixing:
            return candidates
        return self._fw.extreme(candidates, 1 if self._window.channels_first else -2, minimum)

    def _offers(
        self, x: Tensor, fill: float | Tensor, heights: Tensor | None, rows: np.ndarray | None
    ) -> Iterator[Tensor]:
        for row, under in self._under_taps(x, self._axes, fill):
            if rows is not None and not rows[row]:
                continue
            if heights is None:
                yield under
                continue
            for inputs, entries in self._with_entries(under, heights, row):
                yield self._over_inputs(self._raised(inputs, entries), self._window.minimum)

    def finite(self, heights: Tensor | None = None, rows: np.ndarray | None = None) -> Candidates:
        """For a flat element, or finite heights. `rows` says which taps are present, if not all."""

        def each() -> Iterator[Tensor]:
            return self._offers(self._image(), self._worst, heights, rows)

        return Candidates(each, lambda: self.best_of(each()))

    def _beside_channels(self, inside: Tensor) -> Tensor:
        """A tensor of one channel, shaped to broadcast with the sums of a tap."""
        if not self._window.mixing:
            return inside
        return self._fw.expand(inside, 1 if self._window.channels_first else -1)

    def _any_offers(self, heights: Tensor) -> Iterator[Tensor]:
        fw, window = self._fw, self._window
        one_channel = self._x[window.join(slice(None), (slice(None),) * window.rank, slice(1))]
        ones = fw.full(fw.shape_of(one_channel), 1, self._x)
        both = zip(
            self._under_taps(self._x, self._axes, self._worst),
            self._under_taps(ones, self._axes, 0),
            strict=True,
        )
        for (row, under), (_, inside) in both:
            inside = self._beside_channels(inside)
            for inputs, entries in self._with_entries(under, heights, row):
                sums = self._raised(inputs, entries)
                candidates = self._without_nan(sums)
                if window.propagate_nan:
                    counts = (sums != sums) & (inside > 0) & (entries != -math.inf)
                    candidates = fw.where(counts, fw.full((), math.nan, sums), candidates)
                yield self._over_inputs(candidates, window.minimum)

    def general(self, heights: Tensor) -> Candidates:
        """For any heights. Padding and absent taps never make the result NaN."""
        return Candidates(lambda: self._any_offers(heights), lambda: self.best_of(self._any_offers(heights)))

    def combined(self, element: Tensor | None, combine: Callable[[Candidates], Tensor]) -> Tensor:
        """What `combine` makes of the candidates, which it is given in the cheapest form that is right."""
        fw = self._fw
        if element is None:
            return combine(self.finite())
        dtype = fw.type_of(self._x)
        heights = fw.cast(element, dtype)
        if fw.type_of(element) == BOOL:
            heights = fw.log(heights)
        if (known := fw.known(element)) is None:
            return fw.either(
                lambda: (abs(heights) < math.inf).all(),
                lambda: combine(self.finite(heights)),
                lambda: combine(self.general(heights)),
            )
        known = np.where(known, 0, -math.inf) if known.dtype == BOOL else known.astype(np.float64)
        known = known.reshape(self._geometry.taps, -1)
        rows = (known != -math.inf).any(axis=1)
        if not (np.isfinite(known[rows]).all() and self._meets_input(rows)):
            return combine(self.general(heights))
        is_flat = not (known[rows].any() or self._window.mixing)
        return combine(self.finite(None if is_flat else heights, rows))

    def _meets_input(self, rows: np.ndarray) -> bool:
        """Whether any of these taps gives a candidate."""
        present = (rows[::-1] if self._window.minimum else rows).reshape(self._geometry.tap_shape)
        return bool(present[np.ix_(*[list(axis.parts) for axis in self._axes])].any())


class RowChain(Chain):
    """A chain for a few channels, which come last. It takes each row as one run: short vectors are slow."""

    def __init__(self, fw: Framework, x: Tensor, geometry: Geometry) -> None:
        *others, last = geometry.axes
        channels = geometry.channels
        self._pixels = (last.out, geometry.channels)
        run = Axis(
            last.size * channels,
            last.out * channels,
            last.taps,
            1,
            last.rate * channels,
            last.before * channels,
        )
        rows = x.reshape(*fw.shape_of(x)[:-2], run.size, 1)
        super().__init__(fw, rows, geometry._replace(channels=1, axes=(*others, run)))

    def _with_entries(self, under: Tensor, element: Tensor, row: int) -> Iterator[tuple[Tensor, Tensor]]:
        entries = element.reshape(self._geometry.taps, -1)[row]
        # Not a sum with zeros: in int8, TFLite aborts on a sum whose results are all 0.
        yield under, (self._fw.full(self._pixels, 1, entries) * entries).reshape(-1, 1)

    def as_pixels(self, rows: Tensor) -> Tensor:
        return rows.reshape(*self._fw.shape_of(rows)[:-2], *self._pixels)


def has_short_pixels(fw: Framework, element: Tensor, geometry: Geometry) -> bool:
    window = geometry.window
    last = geometry.axes[-1]
    channels = fw.shape_of(element)[-1]
    is_known = all(type(size) is int for size in (last.size, channels, geometry.channels))
    if window.channels_first or window.mixing or not is_known:
        return False
    return last.stride == 1 and 1 < channels < _SHORT_PIXEL
