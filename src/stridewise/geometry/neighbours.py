"""Which items of a grid are neighbours, and so can belong to one object."""

import itertools
from enum import Enum, auto

import numpy as np

from ..runtime.caches import cached
from .structures import BinaryStep

# The steps from an item to its neighbours: -1, 0 or 1 on each axis. With each step comes its reverse.
Moves = tuple[tuple[int, ...], ...]
# Sides of an array: an axis, and whether it is the side of that axis's last item.
Sides = tuple[tuple[int, bool], ...]


class Members(Enum):
    """The items that objects are made of."""

    NONZERO = auto()
    ZERO = auto()
    EQUAL = auto()  # nonzero ones, each joined only to those of its own value


def as_moves(steps: np.ndarray) -> Moves:
    return tuple(tuple(step) for step in steps.tolist() if any(step))


@cached
def moves_within(rank: int, connectivity: int) -> Moves:
    """The steps along at most `connectivity` axes at once."""
    moves = []
    for count in range(1, min(connectivity, rank) + 1):
        for axes in itertools.combinations(range(rank), count):
            for signs in itertools.product((-1, 1), repeat=count):
                steps = dict(zip(axes, signs, strict=True))
                moves.append(tuple(steps.get(axis, 0) for axis in range(rank)))
    return tuple(moves)


def moves_of(step: BinaryStep) -> Moves | None:
    """None if the step goes further than to neighbours, is not symmetric, or has no axis."""
    if not step.window.rank or max(step.halo(1)) > 1 or not step.is_two_way():
        return None
    return as_moves(step.moves())


def sides_crossed_by(moves: Moves) -> Sides:
    """The sides through which a move leads out of an array."""
    axes = sorted({axis for move in moves for axis, step in enumerate(move) if step})
    return tuple(itertools.product(axes, (False, True)))
