"""Keeps object code on disk, so that a later process need not compile it.

A file holds a checksum, a digest of the LLVM code that it was compiled from, and the object code. The
checksum covers the other two and the file's key. So a file that is cut, altered or moved is never run.
Nothing here raises: without a usable folder, every process compiles for itself.
"""

import contextlib
import functools
import hashlib
import os
import stat
import sys
from pathlib import Path
from typing import NamedTuple

import llvmlite
import llvmlite.binding as llvm
import numpy as np
import platformdirs

from .target import target

MAX_BYTES = 2**26
_BLOCK_BYTES = 2**12  # the least that a file takes of the disk
_BYTES_BETWEEN_COUNTS = 2**20  # other processes fill the folder too
_DIGEST_BYTES = 32
_SUFFIX = ".stridewise-kernel"
_PACKAGE = Path(__file__).parents[3]
# All the source that tracing can run, since imports only point down from the kernels.
_SOURCE_FOLDERS = (".", "common", "runtime", "geometry", "kernels")
_SOURCE_TREE = "kernels/cpu"
# Windows would translate line ends, and opening a pipe would wait for a writer.
_OPEN_FLAGS = getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)


class Compiled(NamedTuple):
    source_digest: bytes
    object_code: bytes


def digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def _digest_of_our_source() -> bytes | None:
    """A digest of the source that tracing runs, or None if it cannot be read, as in a frozen program."""
    folders = [os.path.join(_PACKAGE, name) for name in _SOURCE_FOLDERS]
    for parent, children, _ in os.walk(_PACKAGE / _SOURCE_TREE):
        children[:] = sorted(set(children) - {"__pycache__"})
        folders.append(parent)
    digests = []
    try:
        for parent in folders:
            for name in sorted(os.listdir(parent)):
                if name.endswith(".py"):
                    with open(os.path.join(parent, name), "rb", buffering=0) as file:
                        digests.append(digest(file.read()))
    except OSError:
        return None
    return digest(b"".join(digests)) if digests else None


# Taken now, with the source that is running: the files may change later.
_our_source = _digest_of_our_source()
_room = 0  # the bytes that may be written before the folder is counted again


@functools.cache
def folder() -> Path | None:
    """The folder for kernels, or None if none are to be kept."""
    given = os.environ.get("STRIDEWISE_KERNEL_DIR")
    if given == "" or _our_source is None:
        return None
    try:
        if given is not None:
            return Path(given).expanduser().absolute()
        own = platformdirs.user_cache_path("stridewise", appauthor=False) / "kernels"
    except (OSError, RuntimeError):  # there is no home, or no working directory
        return None
    return own if own.is_absolute() else None


def _key_of(name: str) -> bytes:
    """A file's key: the `name` that tells one kernel from another, and all else that its code depends on."""
    versions = (sys.version, np.__version__, llvmlite.__version__, llvm.llvm_version_info)
    layout = (object.__basicsize__, tuple.__basicsize__)
    return digest(repr((name, llvm.get_process_triple(), target(), versions, layout, _our_source)).encode())


def _is_private(status: os.stat_result) -> bool:
    """Whether only the user can change a file, as anyone can make a checksum. Windows guards the folder."""
    if not hasattr(os, "geteuid"):
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def read(name: str) -> Compiled | None:
    if (place := folder()) is None:
        return None
    key = _key_of(name)
    try:
        with open(place / f"{key.hex()}{_SUFFIX}", "rb", opener=_open) as file:
            status = os.fstat(file.fileno())
            if not (stat.S_ISREG(status.st_mode) and _is_private(status) and status.st_size <= MAX_BYTES):
                return None
            checksum = file.read(_DIGEST_BYTES)
            content = file.read()
    except OSError:
        return None
    if checksum != digest(key + content):
        return None
    return Compiled(content[:_DIGEST_BYTES], content[_DIGEST_BYTES:])


def _open(path: str, flags: int) -> int:
    return os.open(path, flags | _OPEN_FLAGS, 0o600)


def write(name: str, compiled: Compiled) -> None:
    """Keep a kernel. Its file appears whole, so processes need no lock; the checksum tells a torn one."""
    place = folder()
    if place is None or _digest_of_our_source() != _our_source:  # a module may be newer than the key says
        return
    key = _key_of(name)
    content = compiled.source_digest + compiled.object_code
    draft = place / f"{os.urandom(8).hex()}.draft{_SUFFIX}"
    try:
        place.mkdir(0o700, parents=True, exist_ok=True)
        _make_room(place, _on_disk(_DIGEST_BYTES + len(content)))
        with open(draft, "xb", opener=_open) as file:
            file.write(digest(key + content) + content)
        draft.replace(place / f"{key.hex()}{_SUFFIX}")
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()


def _on_disk(size: int) -> int:
    return size + -size % _BLOCK_BYTES


def _make_room(place: Path, needed: int) -> None:
    """If the folder is full, delete a quarter of it: those of our files that have lain unused the longest."""
    global _room
    if needed > _room:
        files = _oldest_first(place)
        free = MAX_BYTES - sum(size for _, size, _ in files)
        wanted = needed if free >= needed else needed + MAX_BYTES // 4
        for _, size, path in files:
            if free >= wanted:
                break
            with contextlib.suppress(OSError):
                os.unlink(path)
            free += size
        _room = min(free, _BYTES_BETWEEN_COUNTS)
    _room -= needed


def _oldest_first(place: Path) -> list[tuple[float, int, str]]:
    """The time of last use, the bytes and the path of each of our files."""
    files = []
    with os.scandir(place) as entries:
        for entry in entries:
            if entry.name.endswith(_SUFFIX):
                with contextlib.suppress(OSError):  # another process has deleted it
                    status = entry.stat()
                    last_use = max(status.st_atime, status.st_mtime)
                    files.append((last_use, _on_disk(status.st_size), entry.path))
    return sorted(files)
