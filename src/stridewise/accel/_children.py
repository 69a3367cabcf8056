"""Carries the accelerator into child processes, through their environment."""

import os
import sys
from collections.abc import Sequence

from . import _ledger

# It holds the libraries, with commas between, and then after a colon `min_items`, if that is given.
VARIABLE = "STRIDEWISE_ACCEL"
# Python imports the `sitecustomize` in this folder as it starts.
_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_startup")
_THREAD_VARIABLES = ("STRIDEWISE_NUM_THREADS", "OMP_NUM_THREADS")


def pass_on(libraries: Sequence[str], min_items: int | None) -> None:
    os.environ[VARIABLE] = f"{','.join(libraries)}:{'' if min_items is None else min_items}"
    os.environ[_ledger.VARIABLE] = _ledger.folder_for_children()
    path = os.environ.get("PYTHONPATH")
    # An empty entry would put the working directory on the path.
    os.environ["PYTHONPATH"] = os.pathsep.join([_STARTUP, path]) if path else _STARTUP


def stop_passing_on() -> None:
    os.environ.pop(VARIABLE, None)
    os.environ.pop(_ledger.VARIABLE, None)
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    if _STARTUP in entries:
        entries.remove(_STARTUP)
        os.environ["PYTHONPATH"] = os.pathsep.join(entries)
        if not entries:
            del os.environ["PYTHONPATH"]


def inherited() -> tuple[list[str], int | None]:
    """The parent's libraries and `min_items`."""
    libraries, _, min_items = os.environ[VARIABLE].partition(":")
    return [name for name in libraries.split(",") if name], int(min_items) if min_items else None


def take_one_thread() -> None:
    """A pool of children fills the cores already, so each takes one thread unless a variable says more."""
    if VARIABLE not in os.environ or any(os.environ.get(name) for name in _THREAD_VARIABLES):
        return
    os.environ["STRIDEWISE_NUM_THREADS"] = "1"
    # A forked child has inherited its parent's count.
    if workers := sys.modules.get("stridewise.runtime.workers"):
        workers.set_count(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=take_one_thread)
