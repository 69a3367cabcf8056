"""The folder for kernels: where it is, the bound on its size, and notes of what a process wanted."""

import contextlib
import functools
import os
from io import BufferedWriter, FileIO
from pathlib import Path

import platformdirs

MAX_BYTES = 2**26
_BLOCK_BYTES = 2**12  # the least that a file takes of the disk
_BYTES_BETWEEN_COUNTS = 2**20  # other processes fill the folder too
SUFFIX = ".stridewise-kernel"
# Windows would translate line ends, and opening a pipe would wait for a writer.
_OPEN_FLAGS = getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)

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
        default = platformdirs.user_cache_path("stridewise", appauthor=False) / "kernels"
    except (OSError, RuntimeError):  # there is no home, or no working directory
        return None
    return default if default.is_absolute() else None


def open_file(path: Path, mode: str) -> FileIO:
    """Open a file, also where a program's tests have mocked `open`."""
    return FileIO(path, mode, opener=lambda name, flags: os.open(name, flags | _OPEN_FLAGS, 0o644))


def note_wanted(name: str) -> bool:
    """Note that this process wanted a kernel. True if an earlier one did too, and the folder is writable."""
    if (directory := folder()) is None:
        return False
    try:
        create(directory / f"{name}.wanted{SUFFIX}", b"")
    except FileExistsError:
        return os.access(directory, os.W_OK) and directory.is_dir()
    except OSError:
        pass
    return False


def forget_note(directory: Path, name: str) -> None:
    (directory / f"{name}.wanted{SUFFIX}").unlink(missing_ok=True)


def create(path: Path, content: bytes) -> None:
    # A folder that the user names may be meant for other users too, as in a container's image.
    mode = 0o755 if os.environ.get("STRIDEWISE_KERNEL_DIR") else 0o700
    path.parent.mkdir(mode, parents=True, exist_ok=True)
    _make_room(path.parent, _on_disk(len(content)))
    with BufferedWriter(open_file(path, "x")) as file:
        file.write(content)


def _on_disk(size: int) -> int:
    return max(size + -size % _BLOCK_BYTES, _BLOCK_BYTES)


def _make_room(directory: Path, needed: int) -> None:
    """If the folder is full, delete a quarter of it: those of our files that have lain unused the longest."""
    global _room
    if needed > _room:
        files = _oldest_first(directory)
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


def _oldest_first(directory: Path) -> list[tuple[float, int, str]]:
    """The time of last use, the bytes and the path of each of our files."""
    files = []
    with os.scandir(directory) as entries:
        for entry in entries:
            if entry.name.endswith(SUFFIX):
                with contextlib.suppress(OSError):  # another process has deleted it
                    status = entry.stat()
                    last_use = max(status.st_atime, status.st_mtime)
                    files.append((last_use, _on_disk(status.st_size), entry.path))
    return sorted(files)
