"""The source that kernels are traced from, which an upgrade may change under a running process."""

import os

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# All the source that tracing can run, since imports only point down from the kernels.
_FOLDERS = (".", "common", "runtime", "geometry", "kernels")
_TREE = os.path.join("kernels", "cpu")


def _stamps() -> list[tuple[str, int, int, int]]:
    """Each file's path, size, time and inode. There are none in a frozen program."""
    folders = [os.path.join(_PACKAGE, name) for name in (*_FOLDERS, _TREE)]
    stamps = []
    try:
        while folders:
            folder = folders.pop()
            with os.scandir(folder) as entries:
                for entry in entries:
                    if entry.name.endswith(".py"):
                        status = entry.stat()
                        stamps.append((entry.path, status.st_size, status.st_mtime_ns, status.st_ino))
                    elif _TREE in folder and entry.name != "__pycache__" and entry.is_dir():
                        folders.append(entry.path)
    except OSError:
        return []
    return sorted(stamps)


# The package imports this module as it starts, so every other is at least as new as these.
_FIRST_STAMPS = _stamps()
PATHS = [path for path, *_ in _FIRST_STAMPS]


def is_unchanged() -> bool:
    """Whether the files are still the source of every module that this process has imported, or will."""
    return bool(_FIRST_STAMPS) and _stamps() == _FIRST_STAMPS
