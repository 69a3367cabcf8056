"""Keeps a forked child from inheriting a lock that a thread of its parent holds."""

import os
from contextlib import AbstractContextManager
from functools import partial


def hold_across_fork(*locks: AbstractContextManager[object]) -> None:
    """Make every fork take these reentrant locks first. List them in the order in which threads nest them."""
    if not hasattr(os, "register_at_fork"):
        return
    for lock in reversed(locks):  # a fork starts with the hook that was registered last
        release = partial(lock.__exit__, None, None, None)
        os.register_at_fork(before=lock.__enter__, after_in_parent=release, after_in_child=release)
