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
from io import BufferedWriter, FileIO
from pathlib import Path
from typing import NamedTuple

import llvmlite
import llvmlite.binding as llvm
import numpy as np
import platformdirs

from ....runtime import source
from ....runtime.ownership import is_trusted
from .target import target

MAX_BYTES = 2**26
_BLOCK_BYTES = 2**12  # the least that a file takes of the disk
_BYTES_BETWEEN_COUNTS = 2**20  # other processes fill the folder too
_DIGEST_BYTES = 32
_SUFFIX = ".stridewise-kernel"
# Windows would translate line ends, and opening a pipe would wait for a writer.
_OPEN_FLAGS = getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)


class Compiled(NamedTuple):
    source_digest: bytes
    object_code: bytes


def digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


_room = 0  # the bytes that may be written before the folder is counted again


@functools.cache
def folder() -> Path | None:
    """The folder for kernels, or None if none are to be kept."""
    given = os.environ.get("STRIDEWISE_KERNEL_DIR")
    if given == "":
        return None
    try:
        if given is not None:
            return Path(given).expanduser().absolute()
        own = platformdirs.user_cache_path("stridewise", appauthor=False) / "kernels"
    except (OSError, RuntimeError):  # there is no home, or no working directory
        return None
    return own if own.is_absolute() else None


@functools.cache
def _source_digest() -> bytes | None:
    digests = []
    try:
        for path in source.PATHS:
            with FileIO(path) as file:
                digests.append(digest(file.readall()))
    except OSError:
        return None
    return digest(b"".join(digests))


def _key_of(name: str) -> bytes | None:
    """A file's key: the `name` that tells one kernel from another, and all else that its code depends on.

    There is none once our source has changed under this process, whose modules may then be of both versions.
    """
    if (our_source := _source_digest()) is None or not source.is_unchanged():
        return None
    versions = (sys.version, np.__version__, llvmlite.__version__, llvm.llvm_version_info)
    layout = (object.__basicsize__, tuple.__basicsize__)
    return digest(repr((name, llvm.get_process_triple(), target(), versions, layout, our_source)).encode())


def read(name: str) -> Compiled | None:
    if (place := folder()) is None or (key := _key_of(name)) is None:
        return None
    try:
        with _open(place / f"{key.hex()}{_SUFFIX}", "r") as file:
            status = os.fstat(file.fileno())
            is_plain = stat.S_ISREG(status.st_mode) and status.st_size <= MAX_BYTES
            if not (is_plain and is_trusted(file.fileno())):  # anyone can make a checksum
                return None
            whole = file.readall()
    except OSError:
        return None
    checksum = whole[:_DIGEST_BYTES]
    content = whole[_DIGEST_BYTES:]
    if checksum != digest(key + content):
        return None
    return Compiled(content[:_DIGEST_BYTES], content[_DIGEST_BYTES:])


def _open(path: Path, mode: str) -> FileIO:
    """Open a file, also where a program's tests have mocked `open`."""
    return FileIO(path, mode, opener=lambda name, flags: os.open(name, flags | _OPEN_FLAGS, 0o644))


def write(name: str, compiled: Compiled) -> None:
    """Keep a kernel. Its file appears whole, so processes need no lock; the checksum tells a torn one."""
    if (place := folder()) is None or (key := _key_of(name)) is None:
        return
    content = compiled.source_digest + compiled.object_code
    draft = place / f"{os.urandom(8).hex()}.draft{_SUFFIX}"
    try:
        _create(draft, digest(key + content) + content)
        draft.replace(place / f"{key.hex()}{_SUFFIX}")
        _note_for(place, key).unlink(missing_ok=True)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()


def note_wanted(name: str) -> bool:
    """Note that this process wanted a kernel. It gives whether another did, and the kernel could be kept."""
    if (place := folder()) is None or (key := _key_of(name)) is None:
        return False
    try:
        _create(_note_for(place, key), b"")
    except FileExistsError:
        return os.access(place, os.W_OK) and place.is_dir()
    except OSError:
        pass
    return False


def _note_for(place: Path, key: bytes) -> Path:
    return place / f"{key.hex()}.wanted{_SUFFIX}"


def _create(path: Path, content: bytes) -> None:
    # A folder that the user names may be meant for other users too, as in a container's image.
    mode = 0o755 if os.environ.get("STRIDEWISE_KERNEL_DIR") else 0o700
    path.parent.mkdir(mode, parents=True, exist_ok=True)
    _make_room(path.parent, _on_disk(len(content)))
    with BufferedWriter(_open(path, "x")) as file:
        file.write(content)


def _on_disk(size: int) -> int:
    return max(size + -size % _BLOCK_BYTES, _BLOCK_BYTES)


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
