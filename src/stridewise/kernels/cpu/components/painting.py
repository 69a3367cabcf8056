"""Writes an array from its runs."""

import numpy as np

from ....common.dtypes import INT64
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.launch import Launch
from .runs import Runs, Slabs, as_bits

_STORED_BYTES = 64  # at a time; most runs then take one store, and no branch is mispredicted


def _paint(
    task: Value,
    lanes: int,
    plan: tuple[Slabs, int],
    records: Array,
    starts: Array,
    stops: Array,
    components: Array,
    colours: Array,
    result: Array,
) -> None:
    slabs, background_bits = plan
    background = kl.as_value(background_bits).astype(result.dtype)
    first_row, stop_row = slabs.rows_of(task)
    end = stop_row * slabs.width

    def fill(start: Value, stop: Value, colour: Value) -> None:
        """A vector may pass `stop`, since what follows is written later. It never leaves the slab."""
        index = Variable(start)
        vector, vectors_stop = colour.splat(lanes), kl.smaller(stop, end - (lanes - 1))
        with kl.as_long_as(lambda: index < vectors_stop):
            kl.stop_if_interrupted()
            result[index] = vector
            index.set(index + lanes)
        for item in kl.loop(index, stop):
            result[item] = colour

    done = Variable(first_row * slabs.width)
    for run in kl.loop(slabs.runs_before(records, first_row), slabs.runs_before(records, stop_row)):
        start, stop = starts[run].astype(INT64), stops[run].astype(INT64)
        fill(done, start, background)
        fill(start, stop, colours[components[run].astype(INT64)])
        done.set(stop)
    fill(done, end, background)


def paint_runs(
    runs: Runs, components: np.ndarray, colours: np.ndarray, background: int, result: np.ndarray
) -> None:
    """Give each run its component's colour, which has the result's dtype, and all else `background`."""
    lanes = _STORED_BYTES // result.itemsize
    cycles = runs.cycles + result.nbytes / 4
    launch = Launch(_paint, lanes, (runs.slabs, background), tasks=runs.slabs.tasks, cycles=cycles)
    launch(runs.records, runs.starts, runs.stops, components, as_bits(colours), as_bits(result))
