"""The ops on objects as data: which items form objects, and how their measures decide what each becomes.

An object is a connected component. The same rule serves an array in memory and one in chunks.
"""

from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

import numpy as np

from ..common.dtypes import BOOL, INT64
from ..errors import InvalidArgumentError
from ..geometry.neighbours import Members, Moves


class TooManyObjectsError(InvalidArgumentError, RuntimeError):
    """Also a RuntimeError, as in SciPy, since a program may catch that to try a wider dtype."""


class Measure(Enum):
    SIZE = auto()
    VALUE = auto()
    ON_BORDER = auto()  # whether a move leads from it out of the array


class Rule(NamedTuple):
    """`decide` takes the number of objects, their `measures`, and their maxima in any further arrays.

    It gives a value of `dtype` for each. Objects come in the row-major order of their first items.
    """

    members: Members
    moves: Moves
    measures: tuple[Measure, ...]
    decide: Callable[..., np.ndarray]
    dtype: np.dtype
    background: int | None = 0  # what all other items become; None leaves them as they are


def _numbers(dtype: np.dtype, count: int) -> np.ndarray:
    limit = 2 ** (np.finfo(dtype).nmant + 1) if dtype.kind == "f" else np.iinfo(dtype).max
    if count > limit:
        raise TooManyObjectsError(
            f"output has dtype {dtype}, which counts to {limit}; there are {count} objects"
        )
    return np.arange(1, count + 1, dtype=INT64 if dtype.kind == "f" else dtype).astype(dtype, copy=False)


def numbering(members: Members, moves: Moves, dtype: np.dtype) -> Rule:
    return Rule(members, moves, (), partial(_numbers, dtype), dtype)


def _grouped(values: np.ndarray) -> tuple[np.ndarray, int]:
    """A small index for each label, and a bound on those. Small labels are their own indices."""
    bound = int(values.max(initial=0)) + 1
    if values.min(initial=0) >= 0 and bound <= 4 * len(values) + 2**10:
        return values.astype(np.intp), bound
    labels, groups = np.unique(values, return_inverse=True)
    return groups, len(labels)


def _is_larger(max_size: int, count: int, sizes: np.ndarray) -> np.ndarray:
    return sizes > max_size


def _large_labels(max_size: int, count: int, sizes: np.ndarray, values: np.ndarray) -> np.ndarray:
    groups, bound = _grouped(values)
    totals = np.zeros(bound, INT64)
    np.add.at(totals, groups, sizes)
    return values * (totals > max_size)[groups]


def removing_small_objects(moves: Moves, max_size: int, dtype: np.dtype) -> Rule:
    if dtype == BOOL:
        return Rule(Members.NONZERO, moves, (Measure.SIZE,), partial(_is_larger, max_size), BOOL)
    return Rule(Members.EQUAL, moves, (Measure.SIZE, Measure.VALUE), partial(_large_labels, max_size), dtype)


def _is_at_most(max_size: int, count: int, sizes: np.ndarray) -> np.ndarray:
    return sizes <= max_size


def removing_small_holes(moves: Moves, max_size: int) -> Rule:
    return Rule(Members.ZERO, moves, (Measure.SIZE,), partial(_is_at_most, max_size), BOOL, background=1)


def _largest_of_each_label(count: int, sizes: np.ndarray, values: np.ndarray) -> np.ndarray:
    groups, bound = _grouped(values)
    largest = np.zeros(bound, INT64)
    np.maximum.at(largest, groups, sizes)
    candidates = np.flatnonzero(sizes == largest[groups])
    chosen = candidates[np.unique(groups[candidates], return_index=True)[1]]
    kept = np.zeros_like(values)
    kept[chosen] = values[chosen]
    return kept


def keeping_largest(moves: Moves, dtype: np.dtype) -> Rule:
    return Rule(Members.EQUAL, moves, (Measure.SIZE, Measure.VALUE), _largest_of_each_label, dtype)


def _is_enclosed(count: int, on_border: np.ndarray) -> np.ndarray:
    return ~on_border


def filling_holes(moves: Moves) -> Rule:
    return Rule(Members.ZERO, moves, (Measure.ON_BORDER,), _is_enclosed, BOOL, background=1)


def _is_reached(from_border: bool, count: int, on_border: np.ndarray, has_seed: np.ndarray) -> np.ndarray:
    return has_seed | (on_border & from_border)


def propagating(moves: Moves, from_border: bool) -> Rule:
    """The further array holds the seeds."""
    return Rule(Members.NONZERO, moves, (Measure.ON_BORDER,), partial(_is_reached, from_border), BOOL)


def _surrounding_labels(
    max_size: int,
    dtype: np.dtype,
    count: int,
    sizes: np.ndarray,
    on_border: np.ndarray,
    highest: np.ndarray,
    negated_lowest: np.ndarray,
) -> np.ndarray:
    return (highest * ((highest == -negated_lowest) & ~on_border & (sizes <= max_size))).view(dtype)


def filling_label_holes(moves: Moves, max_size: int, dtype: np.dtype) -> Rule:
    """The further arrays hold the highest unsigned label beside each zero, and the highest negated one."""
    decide = partial(_surrounding_labels, max_size, dtype)
    return Rule(Members.ZERO, moves, (Measure.SIZE, Measure.ON_BORDER), decide, dtype, background=None)
