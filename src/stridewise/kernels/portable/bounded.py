"""Chains for a graph that others may quantise or compile, with the same results as the plain ones.

A quantiser scales each tensor to the range that it saw, so while the image is finite, no tensor here holds an
infinity: what must not win is a *floor*, just worse than every candidate. And no NaN is left to a maximum,
since XLA's may drop it.
"""

import functools
import math
from collections.abc import Iterator

import numpy as np

from ...common.dtypes import lowest_finite
from .chains import Candidates, Chain, RowChain
from .framework import Tensor

_MARGIN = 1 / 16  # more than a few roundings, even in bfloat16


class BoundedChain(Chain):
    def _floor(self, clean: Tensor, heights: Tensor | None) -> Tensor:
        """A value that loses to every candidate, with any of the heights or none. It may be infinite."""
        fw = self._fw
        minimum = self._window.minimum
        worst = fw.extreme(clean.reshape(-1), 0, not minimum)
        if heights is None:
            return worst
        reach = fw.extreme(abs(self._without_nan(heights)).reshape(-1), 0, False)
        gap = abs(worst) * _MARGIN + reach * (2 + 2 * _MARGIN)
        return self._without_nan(worst + gap if minimum else worst - gap)

    def _apart(self, x: Tensor, floor: Tensor) -> Tensor:
        """`x`, less a zero that no converter can fold away.

        TFLite gives a maximum's operands the range of its result, and so all that they were sliced from.
        That would clip the image for its other readers, unless some arithmetic stands between.
        """
        return x - self._fw.cast(floor != floor, self._fw.type_of(x))

    def _finite_or_zero(self, heights: Tensor) -> Tensor:
        """The heights, with 0 for an absent tap. A select would be a product in ONNX, and so give NaN."""
        fw = self._fw
        dtype = fw.type_of(heights)
        raised = fw.larger(heights, fw.full((), lowest_finite(dtype), heights))
        return fw.where(heights != heights, heights, raised * fw.cast(heights != -math.inf, dtype))

    def _ones(self) -> Tensor:
        """Ones in the shape of one channel of one image."""
        _, sizes, _ = self._window.split(self._fw.shape_of(self._x))
        return self._fw.full(self._window.join(1, sizes, 1), 1, self._x)

    def _always_has_candidate(self, rows: np.ndarray | None) -> bool:
        """Whether every window is known to have a candidate, whatever the sizes and the heights."""
        window = self._window
        if rows is None and isinstance(window.padding, str) and set(window.rates) == {1}:
            return True
        if window.padding == "VALID":
            return True
        is_centred = isinstance(window.padding, str) and set(window.strides) == {1}
        if not is_centred or (tap := window.origin_tap()) is None:
            return False
        return rows is None or bool(rows[-1 - tap if window.minimum else tap])

    def _where_any(self, best: Tensor, counts: Iterator[Tensor]) -> Tensor:
        """`best`, but an infinity where no tap counts."""
        is_met = functools.reduce(self._fw.larger, counts)
        return self._without_nan(self._raised(best, self._fw.log(is_met)))  # the floor may be infinite too

    def _finished(self, best: Tensor, rows: np.ndarray | None) -> Tensor:
        """The best of a clean image, with the rules for NaN and for windows with no candidate."""
        fw = self._fw
        if not self._always_has_candidate(rows):
            best = self._where_any(best, self._offers_inside(rows))
        if not self._window.propagate_nan:
            return best
        marks = fw.cast(self._x != self._x, fw.type_of(best))
        if self._window.mixing:
            axis = 1 if self._window.channels_first else -1
            marks = fw.expand(fw.extreme(marks, axis, False), axis)
        if self._window.minimum:
            marks = -marks
        is_box = rows is None or rows.all()
        met = self._box_of(marks, 0) if is_box else self.best_of(self._offers(marks, 0, None, rows))
        return fw.where(met != 0, fw.full((), math.nan, best), best)

    def _offers_inside(self, rows: np.ndarray | None) -> Iterator[Tensor]:
        return self._offers(self._ones(), 0, None, rows)

    def box(self) -> Tensor:
        clean = self._without_nan(self._x)
        floor = self._floor(clean, None)
        return self._finished(self._box_of(self._apart(clean, floor), self._apart(floor, floor)), None)

    def finite(self, heights: Tensor | None = None, rows: np.ndarray | None = None) -> Candidates:
        clean = self._without_nan(self._x)
        has_absent_taps = heights is not None and rows is not None and not rows.all()
        floor = self._floor(clean, self._finite_or_zero(heights) if has_absent_taps else heights)

        def best() -> Tensor:
            if heights is None:
                offers = self._offers(self._apart(clean, floor), self._apart(floor, floor), None, rows)
            else:
                offers = self._offers(clean, floor, self._apart(heights, floor), rows)
            return self._finished(self.best_of(offers), rows)

        return Candidates(
            lambda: self._offers(clean, floor, heights, rows), best, lambda: self._offers_inside(rows)
        )

    def _presence(self, heights: Tensor) -> Iterator[Tensor]:
        """For each part of each tap: 1 where it is present and inside the input, and otherwise 0."""
        present = self._fw.cast(heights != -math.inf, self._fw.type_of(self._x))
        for row, inside in self._under_taps(self._ones(), self._axes, 0):
            for _, entries in self._with_entries(self._x, present, row):
                yield self._beside_channels(inside) * entries

    def general(self, heights: Tensor) -> Candidates:
        fw = self._fw
        minimum = self._window.minimum
        finite_heights = self._finite_or_zero(heights)
        floor = self._floor(self._without_nan(self._x), finite_heights)
        presence = list(self._presence(heights))
        conditions = [part > 0 for part in presence]

        def with_nan(finite_heights: Tensor, floor: Tensor) -> Iterator[Tensor]:
            is_present = iter(conditions)
            for row, under in self._under_taps(self._x, self._axes, 0):
                for inputs, entries in self._with_entries(under, finite_heights, row):
                    yield fw.where(next(is_present), self._raised(inputs, entries), floor)

        def each() -> Iterator[Tensor]:
            return (
                self._over_inputs(self._without_nan(sums), minimum)
                for sums in with_nan(finite_heights, floor)
            )

        def counts() -> Iterator[Tensor]:
            return (self._over_inputs(part, False) for part in presence)

        def best() -> Tensor:
            marks: list[Tensor] = []

            def noting_nan() -> Iterator[Tensor]:
                for sums in with_nan(self._apart(finite_heights, floor), self._apart(floor, floor)):
                    if self._window.propagate_nan:
                        mark = self._over_inputs(fw.cast(sums != sums, fw.type_of(sums)), False)
                        marks.append(fw.larger(marks.pop(), mark) if marks else mark)
                    yield self._over_inputs(self._without_nan(sums), minimum)

            values = self._where_any(self.best_of(noting_nan()), counts())
            return fw.where(marks[0] != 0, fw.full((), math.nan, values), values) if marks else values

        return Candidates(each, best, counts)


class BoundedRowChain(RowChain, BoundedChain):
    pass
