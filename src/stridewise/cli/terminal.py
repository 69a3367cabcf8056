"""What the commands share: a progress bar, errors as one line, and checks on the files that they write."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from ..errors import InvalidArgumentError, StridewiseError
from ..runtime.files import is_same

Progress = Callable[[float], None]  # it is told the share that is done
PATH = click.Path(path_type=Path)
REPORTED = (StridewiseError, OSError, MemoryError)  # without a traceback
_SIGNATURES = {".npy": b"\x93NUMPY", ".npz": b"PK"}


def report(error: Exception, about: Path | None = None) -> None:
    text = " ".join((str(error) if isinstance(error, REPORTED) else repr(error)).split()) or "out of memory"
    if isinstance(error, OSError) and error.filename:
        text = f"{error.filename}: {error.strerror}"
    if about is not None and str(about) not in text:
        text = f"{about}: {text}"
    print(f"error: {text}", file=sys.stderr)


@contextlib.contextmanager
def progress_bar(description: str) -> Iterator[Progress]:
    """Gives a function to call with the share that is done. Off a terminal it shows nothing."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress as Bar

    with Bar(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as progress:
        task = progress.add_task(description, total=1)
        yield lambda done: progress.update(task, completed=done)


def check_destination(path: Path, *inputs: Path) -> None:
    """Refuse a path that cannot be written, before the work and not after it."""
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InvalidArgumentError(f"cannot write {path}: {path.parent} is not a writable folder")
    if path.is_dir():
        raise InvalidArgumentError(f"cannot write {path}: it is a folder")
    if any(is_same(path, source) for source in inputs):
        raise InvalidArgumentError(f"cannot write {path}: this command already uses that file")


def check_array_destination(path: Path, suffix: str, *inputs: Path) -> None:
    """Check the output of a command that replaces it unasked: only a file of its own kind may go."""
    check_destination(path, *inputs)
    is_misnamed = path.suffix.lower() in (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".zarr", ".nii", ".gz")
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            is_misnamed = not file.read(8).startswith(_SIGNATURES[suffix])
    if is_misnamed:
        raise InvalidArgumentError(
            f"cannot write {path}: it names another kind of file, and the result is {suffix}"
        )
