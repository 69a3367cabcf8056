"""Keeps object code on disk, so that a later process need not compile it.

A file holds a checksum, a digest of the LLVM code that it was compiled from, and the object code. The
checksum covers the other two and the file's key. So a truncated, damaged or renamed file is never run.
Nothing here raises: without a usable folder, every process compiles for itself.
"""

import contextlib
import functools
import hashlib
import os
import stat
import sys
from io import FileIO
from typing import NamedTuple

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from ....runtime import kernel_folder, source
from ....runtime.kernel_folder import SUFFIX
from ....runtime.ownership import is_trusted
from .target import target

_DIGEST_BYTES = 32


class Compiled(NamedTuple):
    source_digest: bytes
    object_code: bytes


def digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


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

    It is None if our source files changed while this process ran, since its modules may then be a mixture.
    """
    if (our_source := _source_digest()) is None or not source.is_unchanged():
        return None
    versions = (sys.version, np.__version__, llvmlite.__version__, llvm.llvm_version_info)
    layout = (object.__basicsize__, tuple.__basicsize__)
    return digest(repr((name, llvm.get_process_triple(), target(), versions, layout, our_source)).encode())


def read(name: str) -> Compiled | None:
    if (folder := kernel_folder.folder()) is None or (key := _key_of(name)) is None:
        return None
    try:
        with kernel_folder.open_file(folder / f"{key.hex()}{SUFFIX}", "r") as file:
            status = os.fstat(file.fileno())
            is_plain = stat.S_ISREG(status.st_mode) and status.st_size <= kernel_folder.MAX_BYTES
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


def write(name: str, compiled: Compiled) -> None:
    """Store a kernel. The rename is atomic, so processes need no lock; the checksum catches a torn file."""
    if (folder := kernel_folder.folder()) is None or (key := _key_of(name)) is None:
        return
    content = compiled.source_digest + compiled.object_code
    draft = folder / f"{os.urandom(8).hex()}.draft{SUFFIX}"
    try:
        kernel_folder.create(draft, digest(key + content) + content)
        draft.replace(folder / f"{key.hex()}{SUFFIX}")
        kernel_folder.forget_note(folder, key.hex())
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()


def note_wanted(name: str) -> bool:
    """Note that this process wanted a kernel. Return whether another did too, and it could be stored."""
    return (key := _key_of(name)) is not None and kernel_folder.note_wanted(key.hex())
