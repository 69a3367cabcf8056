"""Compares results, then times the contenders of a row in interleaved rounds."""

import contextlib
import math
import statistics
import time
import tracemalloc
from dataclasses import dataclass

import numpy as np

import stridewise as sw

ROUNDS = 4
_SECONDS_PER_TURN = 0.1
_WARM_UP_SECONDS = 0.3  # a program that makes one call for so long has our fastest kernel for it


@dataclass
class Row:
    work: str
    ours: float  # seconds
    peer: str
    theirs: float
    target: float | None
    floor: float | None = None
    memory: int | None = None  # our peak bytes beyond inputs and results

    @property
    def ratio(self):
        return self.theirs / self.ours


class Local:
    """A contender in this process. `convert` brings its result to our layout, outside the timing."""

    def __init__(self, call, convert=lambda result: result, seconds=_SECONDS_PER_TURN):
        self.call, self._convert, self._seconds = call, convert, seconds

    def result(self):
        return as_arrays(self._convert(self.call()))

    def warm_up(self):
        deadline = time.perf_counter() + _WARM_UP_SECONDS
        while time.perf_counter() < deadline:
            self.call()

    def best_time(self):
        time.sleep(self._seconds / 5)  # lets the last contender's threads stop spinning
        best, deadline = math.inf, time.perf_counter() + self._seconds
        while best == math.inf or time.perf_counter() < deadline:
            start = time.perf_counter()
            self.call()
            best = min(best, time.perf_counter() - start)
        return best


def as_arrays(result):
    """Tensors stay where they are."""
    results = result if isinstance(result, tuple | list) else [result]
    return [item.detach() if hasattr(item, "detach") else np.asarray(item) for item in results]


def check(work, name, ours, theirs, tolerance, outliers):
    """`outliers` is the share of entries that may differ, for a peer that breaks ties another way."""
    for mine, other in zip(ours, theirs, strict=True):
        assert mine.shape == other.shape, f"{work}: {name} gives shape {other.shape}, we give {mine.shape}"
        other = np.asarray(other) if isinstance(mine, np.ndarray) else other
        if not (mine == other).all():
            mine, other = (a.double() if hasattr(a, "double") else a.astype(float) for a in (mine, other))
            wrong = float((~(abs(mine - other) <= tolerance * abs(mine).max())).sum()) / math.prod(mine.shape)
            assert wrong <= outliers, f"{work}: {name} differs from us in {wrong:.2%} of the entries"


def _peak_memory(call):
    tracemalloc.start()
    result = call()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del result
    return peak - kept


def copy_floor(moved_bytes):
    """One thread's plain copy, with as many bytes read and written as the op must."""
    return Local(np.ones(moved_bytes // 2, np.uint8).copy)


def best_times(work, ours, peers, floor=None, *, tolerance=0, outliers=0, rounds=ROUNDS):
    """Ours, each peer's and the floor's, once the peers' results agree with ours."""
    if isinstance(ours, Local):
        ours.warm_up()
    expected = ours.result()
    for name, peer in peers.items():
        check(work, name, expected, peer.result(), tolerance, outliers)
    contenders = [ours, *peers.values(), *([floor] if floor else [])]
    return np.min([[contender.best_time() for contender in contenders] for _ in range(rounds)], 0).tolist()


def race(work, ours, peers, target, *, floor=None, memory=True, **options):
    """One row: us against the fastest of `peers`, a dict of contenders or plain calls."""
    ours, *others = (c if hasattr(c, "best_time") else Local(c) for c in (ours, *peers.values()))
    times = best_times(work, ours, dict(zip(peers, others, strict=True)), floor, **options)
    theirs, name = min(zip(times[1:], peers, strict=False))
    return Row(
        work,
        times[0],
        name,
        theirs,
        target,
        times[-1] if floor else None,
        _peak_memory(ours.call) if memory else None,
    )


def moving(*arrays):
    return copy_floor(sum(array.nbytes for array in arrays))


@contextlib.contextmanager
def on_threads(threads):
    previous = sw.get_num_threads()
    sw.set_num_threads(threads)
    try:
        yield
    finally:
        sw.set_num_threads(previous)


def mean_row(work, rows, target):
    """Its ratio is the geometric mean of theirs."""
    ours, theirs = (
        statistics.geometric_mean(getattr(row, side) for row in rows) for side in ("ours", "theirs")
    )
    return Row(work, ours, " or ".join(sorted({row.peer for row in rows})), theirs, target)
