"""What this process has served and declined, for `report`."""

import os
from collections import Counter
from typing import NamedTuple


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


class Tally:
    """The running counts of one function."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.served = 0
        self.served_seconds = self.declined_seconds = 0.0
        self.reasons: Counter[str] = Counter()

    def add_served(self, seconds: float) -> None:
        self.served += 1
        self.served_seconds += seconds

    def add_declined(self, reason: str, seconds: float) -> None:
        self.reasons[reason] += 1
        self.declined_seconds += seconds

    def usage(self) -> Usage:
        seconds = self.served_seconds + self.declined_seconds
        return Usage(self.served, self.reasons.total(), seconds, dict(self.reasons.most_common()))


_tallies: dict[str, Tally] = {}


def tally_for(name: str) -> Tally:
    return _tallies.setdefault(name, Tally())


def _start_afresh() -> None:
    for tally in _tallies.values():
        tally.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


class _Report(dict[str, Usage]):
    def __init__(self) -> None:
        usages = {name: tally.usage() for name, tally in sorted(_tallies.items())}
        super().__init__({name: usage for name, usage in usages.items() if usage.served or usage.declined})
        self._served_seconds = {name: _tallies[name].served_seconds for name in self}

    def __repr__(self) -> str:
        if not self:
            return "Stridewise saw no call that it could serve."
        width = max(map(len, self))
        lines = [f"{'function':{width}}  served  seconds  declined  seconds  why"]
        for name, usage in self.items():
            ours = self._served_seconds.get(name, 0.0)
            reasons = "; ".join(f"{reason} ({count})" for reason, count in usage.reasons.items())
            served = f"{usage.served:6}  {ours:7.3f}"
            declined = f"{usage.declined:8}  {usage.seconds - ours:7.3f}"
            lines.append(f"{name:{width}}  {served}  {declined}  {reasons}".rstrip())
        return "\n".join(lines)


def report() -> dict[str, Usage]:
    """What this process has served and declined so far, by each function's full name. It prints as a table.

    A declined call may make others, as a top hat makes an erosion. Those count too, and so does their time.

    Examples:
        >>> report().get("scipy.ndimage.label") is None  # it is not one that we serve
        True
    """
    return _Report()
