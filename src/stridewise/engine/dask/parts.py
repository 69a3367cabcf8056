"""The tasks that find objects across chunks. A *part* is a component of one chunk alone."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...common.dtypes import INT64
from ...geometry.neighbours import Members, Moves, Sides, sides_crossed_by
from ...kernels import cpu
from ..numpy.binary import as_bools
from ..numpy.objects import Objects
from ..objects import Measure, Rule
from .chunks import unmasked
from .packing import Packed

Direction = tuple[int, ...]  # from a chunk to one that it touches: -1, 0 or 1 on each axis


class Parts(NamedTuple):
    first_items: np.ndarray  # as flat indices in the whole array
    columns: list[np.ndarray]  # the rule's measures, and then the maxima of the further arrays


class Survey(NamedTuple):
    parts: Parts
    values: np.ndarray | None  # of the parts, where only equal ones are joined
    faces: dict[tuple[int, bool], Packed]  # the parts' numbers from 1, on each side that has a chunk beyond


class Decision(NamedTuple):
    colours: np.ndarray  # of all parts, chunk after chunk
    offsets: np.ndarray  # where each chunk's parts start in that
    objects: int


def packed_chunk(rule: Rule, chunk: np.ndarray) -> Packed:
    """As much of a chunk as the rule reads."""
    chunk = np.asarray(unmasked(chunk))
    needs_values = rule.members is Members.EQUAL or rule.background is None
    return Packed.of(chunk if needs_values else as_bools(chunk))


def _faces(objects: Objects, shape: tuple[int, ...], sides: Sides) -> dict[tuple[int, bool], Packed]:
    if not sides:
        return {}
    numbers = cpu.allocate(shape, np.min_scalar_type(objects.count))
    objects.paint(np.arange(1, objects.count + 1, dtype=numbers.dtype), 0, numbers)
    return {(axis, is_last): Packed.of(numbers.take([-1 if is_last else 0], axis)) for axis, is_last in sides}


def surveyed(
    rule: Rule, origin: tuple[int, ...], shape: tuple[int, ...], chunk: Packed, *further: np.ndarray
) -> Survey:
    """Find and measure the parts of the chunk at `origin` in an array of `shape`."""
    objects = Objects(chunk.unpacked(), rule.members, rule.moves)
    sides = sides_crossed_by(rule.moves)
    border = tuple(
        (axis, is_last)
        for axis, is_last in sides
        if origin[axis] == (shape[axis] - chunk.shape[axis] if is_last else 0)
    )
    columns = [objects.measured(measure, border) for measure in rule.measures]
    columns += [objects.maxima(unmasked(array)) for array in further]
    positions = np.unravel_index(objects.first_items(), chunk.shape)
    first_items = np.ravel_multi_index(positions, shape) + np.ravel_multi_index(origin, shape)
    return Survey(
        Parts(first_items, columns),
        objects.measured(Measure.VALUE, border) if rule.members is Members.EQUAL else None,
        _faces(objects, chunk.shape, tuple(side for side in sides if side not in border)),
    )


def moves_towards(direction: Direction, moves: Moves) -> Moves:
    """The moves that can lead into the chunk that lies in a direction."""
    return tuple(
        move for move in moves if all(way in (0, step) for way, step in zip(direction, move, strict=True))
    )


def _rim(survey: Survey, direction: Direction) -> np.ndarray:
    """The parts on the face, edge or corner that lies in a direction."""
    axis = next(axis for axis, way in enumerate(direction) if way)
    ends = {-1: slice(1), 0: slice(None), 1: slice(-1, None)}
    return survey.faces[axis, direction[axis] > 0].unpacked()[tuple(ends[way] for way in direction)]


def _touching(moves: Moves, direction: Direction, here: Survey, there: Survey) -> np.ndarray:
    """[pairs, 2]: a part of one chunk, and one that it touches of the chunk in a direction."""
    near, far = _rim(here, direction), _rim(there, tuple(-way for way in direction))
    base = len(there.parts.first_items) + 1
    sources = {-1: slice(1, None), 0: slice(None), 1: slice(-1)}
    codes = []
    for move in moves_towards(direction, moves):
        along = [0 if way else step for way, step in zip(direction, move, strict=True)]
        a = near[tuple(sources[step] for step in along)].ravel()
        b = far[tuple(sources[-step] for step in along)].ravel()
        is_new = (a != 0) & (b != 0)
        is_new[1:] &= (a[1:] != a[:-1]) | (b[1:] != b[:-1])  # dropping repeats leaves few to sort
        codes.append(a[is_new].astype(INT64) * base + b[is_new].astype(INT64))
    pairs = np.stack(np.divmod(np.unique(np.concatenate(codes)), base), axis=1) - 1
    if here.values is None or there.values is None:
        return pairs
    return pairs[here.values[pairs[:, 0]] == there.values[pairs[:, 1]]]


def contacts(
    moves: Moves, neighbours: Sequence[tuple[Direction, int]], here: Survey, *others: Survey
) -> dict[int, np.ndarray]:
    """For each neighbouring chunk, by its number, the pairs of parts that touch."""
    return {
        number: _touching(moves, direction, here, there)
        for (direction, number), there in zip(neighbours, others, strict=True)
    }


def decided(rule: Rule, chunks: list[Parts], touching: list[dict[int, np.ndarray]]) -> Decision:
    """Join the parts of all chunks into objects, and apply the rule to those."""
    offsets = np.cumsum([0, *(len(parts.first_items) for parts in chunks)])
    # With the parts in the order of their first items, objects are numbered as in a NumPy array.
    order = np.argsort(np.concatenate([parts.first_items for parts in chunks]), kind="stable")
    nodes = np.empty(len(order), INT64)
    nodes[order] = np.arange(len(order))
    pairs = [
        nodes[found + offsets[[chunk, other]]]
        for chunk, neighbours in enumerate(touching)
        for other, found in neighbours.items()
    ]
    object_of_node, roots = cpu.join_pairs(len(nodes), np.concatenate([np.empty((0, 2), INT64), *pairs]))
    object_of_part = object_of_node[nodes]
    totals = []
    columns = zip(*(parts.columns for parts in chunks), strict=True)
    for pieces, measure in itertools.zip_longest(columns, rule.measures):
        column = np.concatenate(pieces)
        if measure is Measure.SIZE:
            total = np.zeros(len(roots), INT64)
            np.add.at(total, object_of_part, column)
        else:
            total = column[order[roots]]
            np.maximum.at(total, object_of_part, column)
        totals.append(total)
    return Decision(rule.decide(len(roots), *totals)[object_of_part], offsets, len(roots))


def painted(rule: Rule, number: int, chunk: Packed, decision: Decision) -> np.ndarray:
    """A chunk of the result. Finding its parts again costs less than keeping them would."""
    x = chunk.unpacked()
    result = cpu.allocate(x.shape, rule.dtype)
    colours = decision.colours[decision.offsets[number] : decision.offsets[number + 1]]
    Objects(x, rule.members, rule.moves).paint(colours, rule.background or 0, result)
    if rule.background is None:
        result |= x
    return result
