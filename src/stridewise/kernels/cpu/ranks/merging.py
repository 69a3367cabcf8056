"""Selection networks: the minima and maxima that give one rank of a few windows, each a row below the last.

The windows share what they can (Adams, SIGGRAPH 2021). The taps that all of them hold are sorted once, and
those that are too low or too high to be anyone's answer are dropped. Each half of the windows then merges
in the taps that it has in common, and so on. Only what an answer depends on is ever computed.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

Tap = tuple[int, int, int]  # its row, plane and column
Item = TypeVar("Item")


class _Wire(Generic[Item]):
    """A value in the network, which is computed when it is first asked for."""

    def __init__(self, compute: Callable[..., Item], *inputs: "_Wire[Item]") -> None:
        self._compute = compute
        self._inputs = inputs
        self._value: Item | None = None

    def value(self) -> Item:
        if self._value is None:
            self._value = self._compute(*[wire.value() for wire in self._inputs])
        return self._value


class Network(Generic[Item]):
    def __init__(
        self,
        load: Callable[[Tap], Item],
        smaller: Callable[[Item, Item], Item],
        larger: Callable[[Item, Item], Item],
    ) -> None:
        self._load = load
        self._smaller = smaller
        self._larger = larger
        self._runs: dict[tuple[Tap, ...], list[_Wire[Item]]] = {}

    def _exchanged(self, a: _Wire[Item], b: _Wire[Item]) -> list[_Wire[Item]]:
        return [_Wire(self._smaller, a, b), _Wire(self._larger, a, b)]

    def _merged(self, a: list[_Wire[Item]], b: list[_Wire[Item]]) -> list[_Wire[Item]]:
        """Batcher's odd-even merge, of sorted runs of any lengths."""
        if not a or not b:
            return a + b
        if len(a) == len(b) == 1:
            return self._exchanged(a[0], b[0])
        first, *evens = self._merged(a[::2], b[::2])
        odds = self._merged(a[1::2], b[1::2])
        pairs = min(len(evens), len(odds))
        exchanged = itertools.chain.from_iterable(map(self._exchanged, odds, evens))
        return [first, *exchanged, *odds[pairs:], *evens[pairs:]]

    def _sorted(self, taps: tuple[Tap, ...]) -> list[_Wire[Item]]:
        if len(taps) <= 1:
            return [_Wire(lambda: self._load(taps[0]))] if taps else []
        if taps not in self._runs:
            # Cut between rows, then planes, then columns, so that other windows meet the same parts.
            axis = next(axis for axis in range(3) if taps[0][axis] != taps[-1][axis])
            cuts = [cut for cut in range(1, len(taps)) if taps[cut - 1][axis] != taps[cut][axis]]
            cut = min(cuts, key=lambda cut: abs(2 * cut - len(taps)))
            self._runs[taps] = self._merged(self._sorted(taps[:cut]), self._sorted(taps[cut:]))
        return self._runs[taps]

    def _narrowed(self, windows: list[set[Tap]], run: list[_Wire[Item]], rank: int) -> Iterator[Item]:
        """Each window's answer: that rank among its remaining taps and the sorted `run`."""
        common = set.intersection(*windows)
        run = self._merged(run, self._sorted(tuple(sorted(common))))
        windows = [window - common for window in windows]
        too_low = max(rank - len(windows[0]), 0)
        run = run[too_low : rank + 1]
        if len(windows) == 1:
            yield run[0].value()
            return
        half = len(windows) // 2
        for part in (windows[:half], windows[half:]):
            yield from self._narrowed(part, run, rank - too_low)

    def select(self, taps: list[Tap], rows: list[int], rank: int) -> Iterator[Item]:
        """That rank of the taps, when they are moved down by each of `rows`."""
        return self._narrowed([{(y + row, z, x) for y, z, x in taps} for row in rows], [], rank)
