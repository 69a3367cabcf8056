"""The lean portable search: values without winners, as a pad of infinities and a chain of maxima.

Exports hold these ops, so they use no wider type than the image's own. Each select has a test for NaN as
its condition, or NaN as a branch: the converter from TensorFlow to ONNX writes any other as products.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...common.dtypes import BOOL, FLOAT32, FLOATS, HALVES, limits
from ...geometry.axes import Axis
from ...geometry.windows import Geometry
from .framework import Formula, Framework, Tensor
from .integers import Wide
from .search import live_taps

_SHORT_PIXEL = 8
_MIXED_CHANNELS = 16  # so many input channels are reduced in one op, which bounds its temporary


class _AxisTaps(NamedTuple):
    padding: tuple[int, int]
    parts: dict[int, slice]  # for each tap that can meet the input: its items of the padded axis


def _axis_taps(fw: Framework, geometry: Geometry, index: int) -> _AxisTaps:
    axis = geometry.axes[index]
    window = geometry.window
    if type(axis.size) is int:
        axis, skipped = live_taps(axis)
        first = max(-axis.before, 0)
        starts = [first + tap * axis.rate for tap in range(axis.taps)]
        parts = [slice(start, start + axis.out * axis.stride, axis.stride) for start in starts]
        return _AxisTaps((max(axis.before, 0), max(axis.after, 0)), dict(enumerate(parts, skipped)))
    # Counted from the end, a slice needs no size. Only a strided SAME padding depends on one.
    if window.padding == "VALID" or not isinstance(window.padding, str):
        padding = window.given_padding(index)
    elif axis.stride == 1:
        padding = window.reach(index)
    else:
        padding = axis.before, fw.maximum(axis.after, 0)
    starts = [tap * axis.rate for tap in range(axis.taps)]
    parts = [slice(start, (start + 1 - axis.span) or None, axis.stride) for start in starts]
    return _AxisTaps(padding, dict(enumerate(parts)))


_WHOLE_AXIS = _AxisTaps((0, 0), {0: slice(None)})


class _Chain:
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
        self, x: Tensor, axes: list[_AxisTaps], fill: float, sliced: Formula = operator.getitem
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

    def box(self) -> Tensor:
        """The best of a flat box, one axis at a time."""
        x = self._image()
        for index, axis in enumerate(self._axes):
            axes = [axis if other == index else _WHOLE_AXIS for other in range(len(self._axes))]
            taps = self._under_taps(x, axes, self._worst, self._fw.sliced)
            x = self.best_of(under for _, under in taps)
        return x

    def _with_entries(self, under: Tensor, element: Tensor, row: int) -> Iterator[tuple[Tensor, Tensor]]:
        """The input and the element's entries of a tap, shaped to meet. A mixing has an axis more."""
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
            own = under
            entries = matrix
            if inputs > _MIXED_CHANNELS:
                own = under[window.join(slice(None), (slice(None),) * window.rank, part)]
                entries = matrix[part]
            if window.channels_first:
                yield self._fw.expand(own, 2), entries.reshape(-1, outputs, *ones)
            else:
                yield self._fw.expand(own, -1), entries

    def _raised(self, under: Tensor, heights: Tensor) -> Tensor:
        return under - heights if self._window.minimum else under + heights

    def _over_inputs(self, candidates: Tensor, minimum: bool) -> Tensor:
        if not self._window.mixing:
            return candidates
        return self._fw.extreme(candidates, 1 if self._window.channels_first else -2, minimum)

    def flat(self, rows: np.ndarray | None = None) -> Iterator[Tensor]:
        """The candidates of a flat element. `rows` says which taps are present, if not all."""
        for row, under in self._under_taps(self._image(), self._axes, self._worst):
            if rows is None or rows[row]:
                yield under

    def finite(self, heights: Tensor, rows: np.ndarray | None = None) -> Iterator[Tensor]:
        """The candidates, if the heights of the taps that are present are all finite."""
        for row, under in self._under_taps(self._image(), self._axes, self._worst):
            if rows is None or rows[row]:
                for own, entries in self._with_entries(under, heights, row):
                    yield self._over_inputs(self._raised(own, entries), self._window.minimum)

    def general(self, heights: Tensor) -> Iterator[Tensor]:
        """The candidates for any heights. A sum is no NaN on account of padding, or of an absent tap."""
        fw, window = self._fw, self._window
        one_channel = self._x[window.join(slice(None), (slice(None),) * window.rank, slice(1))]
        ones = fw.full(fw.shape_of(one_channel), 1, self._x)
        both = zip(
            self._under_taps(self._x, self._axes, self._worst),
            self._under_taps(ones, self._axes, 0),
            strict=True,
        )
        for (row, under), (_, inside) in both:
            if window.mixing:
                inside = fw.expand(inside, 1 if window.channels_first else -1)
            for own, entries in self._with_entries(under, heights, row):
                sums = self._raised(own, entries)
                candidates = self._without_nan(sums)
                if window.propagate_nan:
                    counts = (sums != sums) & (inside > 0) & (entries != -math.inf)
                    candidates = fw.where(counts, fw.full((), math.nan, sums), candidates)
                yield self._over_inputs(candidates, window.minimum)

    def combined(
        self, element: Tensor | None, combine: Callable[[Callable[[], Iterator[Tensor]]], Tensor]
    ) -> Tensor:
        """What `combine` makes of the candidates, which it is given in the leanest form that is right."""
        fw = self._fw
        if element is None:
            return combine(self.flat)
        dtype = fw.type_of(self._x)
        heights = fw.cast(element, dtype)
        if fw.type_of(element) == BOOL:
            heights = fw.log(heights)
        if (known := fw.known(element)) is None:
            return fw.either(
                lambda: (abs(heights) < math.inf).all(),
                lambda: combine(lambda: self.finite(heights)),
                lambda: combine(lambda: self.general(heights)),
            )
        known = np.where(known, 0, -math.inf) if known.dtype == BOOL else known.astype(np.float64)
        known = known.reshape(self._geometry.taps, -1)
        rows = (known != -math.inf).any(axis=1)
        if not (np.isfinite(known[rows]).all() and self._meets_input(rows)):
            return combine(lambda: self.general(heights))
        if known[rows].any() or self._window.mixing:
            return combine(lambda: self.finite(heights, rows))
        return combine(lambda: self.flat(rows))

    def _meets_input(self, rows: np.ndarray) -> bool:
        """Whether any of these taps gives a candidate."""
        present = (rows[::-1] if self._window.minimum else rows).reshape(self._geometry.tap_shape)
        return bool(present[np.ix_(*[list(axis.parts) for axis in self._axes])].any())


class _RowChain(_Chain):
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
        yield under, (self._fw.full(self._pixels, 0, entries) + entries).reshape(-1, 1)

    def as_pixels(self, rows: Tensor) -> Tensor:
        return rows.reshape(*self._fw.shape_of(rows)[:-2], *self._pixels)


def _has_short_pixels(fw: Framework, element: Tensor, geometry: Geometry) -> bool:
    window = geometry.window
    last = geometry.axes[-1]
    channels = fw.shape_of(element)[-1]
    is_known = all(type(size) is int for size in (last.size, channels, geometry.channels))
    if window.channels_first or window.mixing or not is_known:
        return False
    return last.stride == 1 and 1 < channels < _SHORT_PIXEL


def has_lean_form(fw: Framework, x: Tensor | Wide, element: Tensor | None) -> bool:
    """Floats have, and under a flat element so have the types that float32 holds exactly."""
    if isinstance(x, Wide):
        return False
    dtype = fw.type_of(x)
    return dtype in FLOATS or (dtype.itemsize <= 2 and (element is None or fw.type_of(element) == BOOL))


def window_values(fw: Framework, x: Tensor, element: Tensor | None, geometry: Geometry) -> Tensor:
    """The best value of each window. `element` is [*taps, channels]."""
    dtype = fw.type_of(x)
    if dtype not in FLOATS:
        values = window_values(fw, fw.cast(x, FLOAT32), element, geometry)
        return values > 0 if dtype == BOOL else fw.cast(values.clip(*limits(dtype)), dtype)
    if element is None:
        return _Chain(fw, x, geometry).box()
    chain = (_RowChain if _has_short_pixels(fw, element, geometry) else _Chain)(fw, x, geometry)
    values = chain.combined(element, lambda candidates: chain.best_of(candidates()))
    return chain.as_pixels(values) if isinstance(chain, _RowChain) else values


def soft_values(
    fw: Framework, x: Tensor, element: Tensor | None, temperature: Tensor, geometry: Geometry
) -> Tensor:
    """The soft maximum of each window. A temperature of 0 gives the hard one, and a negative one NaN."""
    dtype = fw.type_of(x)
    chain = _Chain(fw, fw.cast(x, FLOAT32) if dtype in HALVES else x, geometry)
    scale = -temperature if geometry.window.minimum else temperature

    def soften(candidates: Callable[[], Iterator[Tensor]]) -> Tensor:
        best = chain.best_of(candidates())
        weights = (fw.exp((value - best) / scale) for value in candidates())
        soft = best + fw.log(functools.reduce(operator.add, weights)) * scale
        return fw.where(soft != soft, best, soft)  # where the best is infinite, or the temperature 0

    soft = chain.combined(element, soften)
    return fw.cast(fw.where(temperature >= 0, soft, fw.full((), math.nan, soft)), dtype)
