"""The lowest and the highest value of each volume, in one pass."""

import math
from typing import NamedTuple

import numpy as np

from ....common.dtypes import FLOAT64
from ....runtime.caches import cached
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.launch import Launch, ceil_div
from ..jit.numbers import compute_type, widen
from ..jit.target import lanes_of

_ITEMS_PER_PIECE = 2**16


class _Plan(NamedTuple):
    items: int  # of a volume
    pieces_per_volume: int
    pieces: int
    pieces_per_task: int


def _ranges(task: Value, lanes: int, plan: _Plan, x: Array, result: Array) -> None:
    dtype = compute_type(x.dtype)
    first_piece = task * plan.pieces_per_task
    for piece in kl.loop(first_piece, kl.smaller(first_piece + plan.pieces_per_task, plan.pieces)):
        start = piece % plan.pieces_per_volume * _ITEMS_PER_PIECE
        items = x.at(piece // plan.pieces_per_volume * plan.items + start)
        least = Variable(kl.constant(math.inf, dtype, lanes))
        most = Variable(kl.constant(-math.inf, dtype, lanes))
        for index, count in kl.partition(kl.smaller(plan.items - start, _ITEMS_PER_PIECE), lanes):
            values = widen(items.load(index, count), dtype)
            least.set(kl.smaller(values, least))
            most.set(kl.larger(kl.select(values.is_nan(), math.inf, values), most))
        result[piece] = kl.reduced(least.now(), kl.smaller).astype(FLOAT64)
        result[plan.pieces + piece] = kl.reduced(most.now(), kl.larger).astype(FLOAT64)


@cached
def _launch(volumes: int, items: int, dtype: np.dtype) -> Launch:
    pieces_per_volume = ceil_div(items, _ITEMS_PER_PIECE)
    plan = _Plan(items, pieces_per_volume, volumes * pieces_per_volume, ceil_div(_ITEMS_PER_PIECE, items))
    lanes = 2 * lanes_of(compute_type(dtype).itemsize)
    tasks = ceil_div(plan.pieces, plan.pieces_per_task)
    return Launch(_ranges, lanes, plan, tasks=tasks, cycles=volumes * items / 4)


def ranges_of(x: np.ndarray, volumes: int) -> np.ndarray:
    """[2, volumes], in float64, of a contiguous array of floats. NaN counts as infinity."""
    items = x.size // volumes
    pieces = np.empty((2, volumes, ceil_div(items, _ITEMS_PER_PIECE)))
    _launch(volumes, items, x.dtype)(x, pieces)
    return np.array([pieces[0].min(axis=1), pieces[1].max(axis=1)])
