"""Where counts are kept. A child keeps them in a mapped file, as a pool ends its workers without warning.

The first process names a temporary folder for those files, and removes it as it exits.
"""

import atexit
import contextlib
import mmap
import os
import struct
import threading
from collections.abc import MutableSequence
from io import FileIO
from typing import NamedTuple, cast

from ..runtime.lazy import import_late

VARIABLE = "STRIDEWISE_ACCEL_COUNTS"  # holds that folder
_ROW = struct.Struct("dd240s")  # calls, seconds, and the name with the outcome on a second line
_FILE_BYTES = 2**8 * _ROW.size

Row = MutableSequence[float]


class Entry(NamedTuple):
    name: str
    outcome: str
    calls: int
    seconds: float


class _Membership:
    """This process's part in the ledger."""

    def __init__(self, folder: str | None) -> None:
        self.folder = folder
        self.is_child = folder is not None
        self.free_rows: list[memoryview] = []
        self.lock = threading.RLock()


_membership = _Membership(os.environ.get(VARIABLE) or None)


def _become_a_child() -> None:
    global _membership
    _membership = _Membership(_membership.folder)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_become_a_child)


def _files() -> list[str]:
    """Those of this process's children."""
    if _membership.is_child or _membership.folder is None or not os.path.isdir(_membership.folder):
        return []
    return [os.path.join(_membership.folder, name) for name in os.listdir(_membership.folder)]


def _remove_folder() -> None:
    with contextlib.suppress(OSError):
        for path in _files():
            os.unlink(path)
        if _membership.folder is not None and not _membership.is_child:
            os.rmdir(_membership.folder)


def folder_for_children() -> str:
    """Its name cannot be guessed. The first child that has something to count makes it."""
    if _membership.folder is None:
        name = f"stridewise-counts-{os.urandom(8).hex()}"
        try:
            _membership.folder = os.path.join(import_late("tempfile").gettempdir(), name)
        except OSError:  # no folder can be written, so children keep their counts to themselves
            return ""
        atexit.register(_remove_folder)
    return _membership.folder


def _rows_of_a_new_file(folder: str) -> list[memoryview]:
    os.makedirs(folder, 0o700, exist_ok=True)
    with FileIO(os.path.join(folder, os.urandom(8).hex()), "x+") as file:
        file.write(bytes(_FILE_BYTES))  # or a full disk would end the process as it first writes to the map
        memory = memoryview(mmap.mmap(file.fileno(), _FILE_BYTES))
    return [memory[start : start + _ROW.size] for start in range(0, _FILE_BYTES, _ROW.size)]


def new_row(name: str, outcome: str) -> Row:
    """Two zeros, for the calls and their seconds."""
    if not _membership.is_child or _membership.folder is None:
        return [0, 0.0]
    with _membership.lock:
        try:
            _membership.free_rows = _membership.free_rows or _rows_of_a_new_file(_membership.folder)
        except (OSError, ValueError):  # the parent's report then lacks this child
            return [0, 0.0]
        row = _membership.free_rows.pop()
    _ROW.pack_into(row, 0, 0, 0, f"{name}\n{outcome}".encode())
    return cast(Row, row[:16].cast("d"))


def entries_of_children() -> list[Entry]:
    entries = []
    for path in _files():
        with FileIO(path) as file:
            content = file.readall()
        for calls, seconds, text in _ROW.iter_unpack(content) if len(content) == _FILE_BYTES else ():
            if calls:
                name, _, outcome = text.rstrip(b"\0").decode().partition("\n")
                entries.append(Entry(name, outcome, int(calls), seconds))
    return entries
