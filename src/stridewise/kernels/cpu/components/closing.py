"""Gives a zero the label whose closing holds it: the one that every window over that zero meets."""

from typing import NamedTuple

import numpy as np

from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.launch import Launch, ceil_div
from ..jit.tracing import table

_GAPS_PER_TASK = 256
_CYCLES_PER_TAP = 4


class _Plan(NamedTuple):
    offsets: Array
    taps: int
    gaps: int


def _next_label(plan: _Plan, x: Array, window: Value, label: Value) -> Value:
    """The lowest label in a window above this one, or 0."""
    least_step = Variable(kl.constant(-1).astype(x.dtype))  # unsigned, so steps to lower labels are huge
    for tap in kl.loop(0, plan.taps):
        least_step.set(kl.smaller(least_step, x[window - plan.offsets[tap]] - label - 1))
    following = label + least_step + 1
    return kl.select(following > label, following, 0)


def _closes(plan: _Plan, x: Array, lowest: Array, highest: Array, gap: Value, label: Value) -> Value:
    """Whether each window over the gap meets the label. Its extremes mostly tell, with no search."""
    tap = Variable(0)
    is_met = Variable(tap.equals(0))  # true
    with kl.as_long_as(lambda: is_met & (tap < plan.taps)):
        window = gap + plan.offsets[tap]
        low, high = lowest[window], highest[window]
        is_met.set(low.equals(label) | high.equals(label))
        with kl.when((low < label) & (label < high)):
            kl.stop_if_interrupted()
            is_met.set(_next_label(plan, x, window, label - 1).equals(label))
        tap.set(tap + 1)
    return is_met.now()


def _close(
    task: Value, _: None, plan: _Plan, x: Array, lowest: Array, highest: Array, gaps: Array, fillings: Array
) -> None:
    for number in kl.loop(task * _GAPS_PER_TASK, kl.smaller((task + 1) * _GAPS_PER_TASK, plan.gaps)):
        gap = gaps[number]
        window = gap + plan.offsets[0]
        label = Variable(lowest[window])
        filling, claims = Variable(label), Variable(0)
        with kl.as_long_as(lambda: (label > 0) & (claims < 2)):  # noqa: B023 (it is called at once)
            kl.stop_if_interrupted()
            with kl.when(_closes(plan, x, lowest, highest, gap, label.now())):
                filling.set(label)
                claims.set(claims + 1)
            is_last = label.equals(highest[window])
            with kl.when(is_last):
                label.set(0)
            with kl.when(~is_last):
                label.set(_next_label(plan, x, window, label.now()))
        fillings[number] = kl.select(claims.equals(1), filling, 0)


def closing_labels(
    x: np.ndarray, lowest: np.ndarray, highest: np.ndarray, gaps: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """For each flat index in `gaps`, the only label whose closing holds it, or 0.

    The window at `q` has the items of the unsigned `x` at `q - offsets`, and `lowest` and `highest` hold
    the extremes of its labels. The windows over a gap are at `gap + offsets`, and lie inside the array.
    """
    fillings = np.empty(len(gaps), x.dtype)
    plan = _Plan(table(offsets), len(offsets), len(gaps))
    cycles = _CYCLES_PER_TAP * len(gaps) * len(offsets)
    launch = Launch(_close, None, plan, tasks=ceil_div(len(gaps), _GAPS_PER_TASK), cycles=cycles)
    launch(x, lowest, highest, gaps, fillings)
    return fillings
