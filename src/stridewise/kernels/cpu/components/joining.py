"""Joins runs that touch, by union-find. A set's root is its lowest member, whatever the order of work."""

from typing import NamedTuple

import numpy as np

from ....common.dtypes import INT64
from ..allocator import allocate
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.launch import Launch
from .layout import BLOCKED, DISTANCE, IN_LINE, INSIDE, LEFT, LINK, RECORD, RIGHT, RUNS_BEFORE, STARTS, STOPS
from .runs import CYCLES_PER_RUN, Runs, Slabs, as_bits, set_bits

_CYCLES_PER_PAIR = 40


def _unite(parents: Array, first: Value, second: Value) -> None:
    """Rem's algorithm: climb on the side with the higher parent, and hang each node under the other's."""
    a, b = Variable(first), Variable(second)
    above_a, above_b = Variable(parents[first].astype(INT64)), Variable(parents[second].astype(INT64))
    with kl.as_long_as(lambda: ~above_a.equals(above_b)):
        climbs_a = above_a > above_b
        higher, lower = kl.larger(above_a, above_b), kl.smaller(above_a, above_b)
        parents[kl.select(climbs_a, a, b)] = lower.astype(parents.dtype)
        b.set(kl.select(climbs_a, b, a))
        above_b.set(lower)
        a.set(higher)
        above_a.set(parents[higher].astype(INT64))


def _join_at(
    contacts: Value, a: Array, b: Array, parents: Array, values: Array | None, *, lags: bool
) -> None:
    """At each set bit, unite the runs of two records. If `b` lags, its item is the one before the bit."""
    for rest in set_bits(contacts):
        up_to_here = rest ^ (rest - 1)
        first, second = (
            record[RUNS_BEFORE] + (record[STARTS] & bits).count_bits() - 1
            for record, bits in ((a, up_to_here), (b, up_to_here >> 1 if lags else up_to_here))
        )
        if values is None:
            _unite(parents, first, second)
        else:
            with kl.when(values[first].equals(values[second])):
                _unite(parents, first, second)


def _diagonal_contacts(a: Array, b: Array, is_in_line: Value) -> Value:
    """Where an item of `a` touches the one before it in `b`.

    If items in line are joined too, that only adds the runs that meet corner to corner.
    """
    follows = b[STOPS] | (b[INSIDE] & ~b[STARTS])
    return kl.select(is_in_line, a[STARTS] & b[STOPS], a[INSIDE] & follows)


def _join_rows(slabs: Slabs, link: Array, row: Array, parents: Array, values: Array | None) -> None:
    earlier = row.at(0 - link[DISTANCE] * slabs.records * RECORD)
    left, in_line, right = (link[field] > 0 for field in (LEFT, IN_LINE, RIGHT))
    for offset in kl.loop(0, slabs.records * RECORD, RECORD):
        kl.stop_if_interrupted()
        a, b = row.at(offset), earlier.at(offset)
        overlaps_begin = a[INSIDE] & b[INSIDE] & (a[STARTS] | b[STARTS])
        _join_at(kl.select(in_line, overlaps_begin, 0), a, b, parents, values, lags=False)
        with kl.when(left):
            _join_at(_diagonal_contacts(a, b, in_line), a, b, parents, values, lags=True)
        with kl.when(right):
            _join_at(_diagonal_contacts(b, a, in_line), b, a, parents, values, lags=True)


class _JoiningPlan(NamedTuple):
    slabs: Slabs
    links: int
    slabs_per_task: int
    rows: int  # that are visited, from the start of each slab
    crosses_seams: int  # 1 to follow only the links into earlier slabs, and 0 for all the others


def _join(
    task: Value,
    _: None,
    plan: _JoiningPlan,
    records: Array,
    links: Array,
    sides: Array,
    parents: Array,
    values: Array | None,
) -> None:
    slabs = plan.slabs
    crosses_seams = kl.as_value(plan.crosses_seams) > 0
    for slab in kl.loop(task * plan.slabs_per_task, (task + 1) * plan.slabs_per_task):
        first, stop = slabs.rows_of(slab)
        with kl.when(~crosses_seams):
            for run in kl.loop(slabs.runs_before(records, first), slabs.runs_before(records, stop)):
                parents[run] = run.astype(parents.dtype)
        for row in kl.loop(first, kl.smaller(stop, first + plan.rows)):
            has_runs = slabs.runs_before(records, row + 1) > slabs.runs_before(records, row)
            for number in kl.loop(0, kl.select(has_runs, plan.links, 0)):
                link = links.at(number * LINK)
                exists = (sides[row].astype(INT64) & link[BLOCKED]).equals(0)
                leaves_slab = row - link[DISTANCE] < first
                with kl.when(exists & leaves_slab.equals(crosses_seams)):
                    _join_rows(slabs, link, records.at(row * slabs.records * RECORD), parents, values)


def _number(task: Value, _: None, plan: tuple[int], parents: Array, roots: Array, count: Array) -> None:
    """A parent comes before its children, so it has its number by the time that they ask for it."""
    found = Variable(0)
    (nodes,) = plan
    for node in kl.loop(0, nodes):
        kl.stop_if_interrupted()
        parent = parents[node].astype(INT64)
        is_root = parent.equals(node)
        parents[node] = kl.select(is_root, found.astype(parents.dtype), parents[parent])
        roots[found] = node.astype(roots.dtype)  # overwritten unless it is a root, which avoids a branch
        found.set(found + is_root.bits())
    count[0] = found


def _numbered(parents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn each parent into the number of its set, in the order of the roots. Returns both."""
    roots, count = allocate(parents.shape, parents.dtype), np.zeros(1, INT64)
    launch = Launch(_number, None, (len(parents),), tasks=1, cycles=CYCLES_PER_RUN * len(parents))
    launch(parents, roots, count)
    return parents, roots[: count[0]]


def join_runs(runs: Runs) -> tuple[np.ndarray, np.ndarray]:
    """The component of each run, counted from 0 in row-major order; and the first run of each component."""
    layout, slabs = runs.layout, runs.slabs
    parents = allocate(runs.starts.shape, layout.index_type)
    values = None if runs.values is None else as_bits(runs.values)
    arrays = runs.records, layout.links, layout.sides, parents, values
    links = len(layout.links)
    cycles = 2 * runs.cycles * max(links, 1)
    within = _JoiningPlan(slabs, links, slabs_per_task=1, rows=slabs.depth, crosses_seams=0)
    Launch(_join, None, within, tasks=slabs.tasks, cycles=cycles)(*arrays)
    if slabs.tasks > 1:
        seams = _JoiningPlan(slabs, links, slabs_per_task=slabs.tasks, rows=layout.reach, crosses_seams=1)
        Launch(_join, None, seams, tasks=1, cycles=cycles * layout.reach / slabs.depth)(*arrays)
    return _numbered(parents)


def _join_pairs(task: Value, _: None, plan: tuple[int], pairs: Array, parents: Array) -> None:
    (length,) = plan
    for index in kl.loop(0, length, 2):
        kl.stop_if_interrupted()
        _unite(parents, pairs[index], pairs[index + 1])


def join_pairs(nodes: int, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`join_runs` for any nodes, of which `pairs`, in int64 and of shape [n, 2], lists those that touch."""
    parents = np.arange(nodes, dtype=INT64)
    Launch(_join_pairs, None, (pairs.size,), tasks=1, cycles=_CYCLES_PER_PAIR * len(pairs))(pairs, parents)
    return _numbered(parents)
