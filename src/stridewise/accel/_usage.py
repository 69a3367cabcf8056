"""What this process and its children have served and declined, for `report`."""

import os
from collections import Counter, defaultdict
from time import perf_counter
from typing import NamedTuple

from . import _ledger

SERVED = ""  # the outcome of a call that has no reason to be declined


class Usage(NamedTuple):
    """The calls of one function.

    Attributes:
        served: How many ran on our kernels.
        declined: How many ran the library's own function.
        seconds: The time in all of them.
        reasons: For each reason to decline, how often it applied.
    """

    served: int
    declined: int
    seconds: float
    reasons: dict[str, int]


# By a function's full name and the outcome: a row that holds the calls and their seconds.
_rows: dict[tuple[str, str], _ledger.Row] = {}
_start = perf_counter()


def count(name: str, outcome: str, seconds: float) -> None:
    row = _rows.get((name, outcome)) or _rows.setdefault((name, outcome), _ledger.new_row(name, outcome))
    row[0] += 1
    row[1] += seconds


def _start_afresh() -> None:
    global _start
    _rows.clear()
    _start = perf_counter()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


def _split(entries: list[_ledger.Entry]) -> tuple[float, float]:
    """The seconds of the served calls, and of the declined ones."""
    served = sum(entry.seconds for entry in entries if entry.outcome == SERVED)
    return served, sum(entry.seconds for entry in entries if entry.outcome != SERVED)


class _Report(dict[str, Usage]):
    def __init__(self) -> None:
        self._seconds = perf_counter() - _start
        self._here = [_ledger.Entry(*key, int(row[0]), row[1]) for key, row in list(_rows.items())]
        self._in_children = _ledger.entries_of_children()
        self._by_name = defaultdict(list)
        for entry in sorted(self._here + self._in_children):
            self._by_name[entry.name].append(entry)
        for name, entries in self._by_name.items():
            calls: Counter[str] = Counter()
            for entry in entries:
                calls[entry.outcome] += entry.calls
            served = calls.pop(SERVED, 0)
            self[name] = Usage(served, calls.total(), sum(_split(entries)), dict(calls.most_common()))

    def _summary(self) -> list[str]:
        served, declined = (seconds / self._seconds for seconds in _split(self._here))
        shares = f"{served:.0%} in served calls, and {declined:.0%} in declined ones"
        lines = [f"The run took {self._seconds:.2f} s: {shares}."]
        if self._in_children:
            served, declined = _split(self._in_children)
            times = f"{served:.2f} s in served calls, and {declined:.2f} s in declined ones"
            lines.append(f"Its children spent {times}.")
        return lines

    def __repr__(self) -> str:
        if not self:
            return f"Stridewise saw no call that it could serve, in {self._seconds:.2f} s."
        width = max(map(len, self))
        lines = [*self._summary(), f"{'function':{width}}  served  seconds  declined  seconds  why"]
        for name, usage in self.items():
            ours, theirs = _split(self._by_name[name])
            reasons = "; ".join(f"{reason} ({calls})" for reason, calls in usage.reasons.items())
            columns = f"{usage.served:6}  {ours:7.3f}  {usage.declined:8}  {theirs:7.3f}"
            lines.append(f"{name:{width}}  {columns}  {reasons}".rstrip())
        return "\n".join(lines)


def report() -> dict[str, Usage]:
    """What this process and its children have served and declined so far, by each function's full name.

    It prints as a table, under the run's whole time and the shares of it that were served and declined.
    A declined call may make others, as a top hat makes an erosion. Those count only if we serve them, and
    their time then counts for them alone.

    Examples:
        >>> report().get("scipy.ndimage.zoom") is None  # it is not one that we serve
        True
    """
    return _Report()
