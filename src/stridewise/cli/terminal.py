"""What the commands share: a progress bar, and the check on a file that they will write."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from ..errors import InvalidArgumentError


@contextlib.contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the share that is done. Off a terminal it shows nothing."""
    console = Console(stderr=True)
    progress = Progress(console=console, transient=True)
    with progress if console.is_terminal else contextlib.nullcontext():
        task = progress.add_task(description, total=1)
        yield lambda done: progress.update(task, completed=done)


def check_destination(path: Path, *inputs: Path) -> None:
    """Fail before the work, not after it."""
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InvalidArgumentError(f"cannot write {path}: {path.parent} is not a writable folder")
    if path.is_dir():
        raise InvalidArgumentError(f"cannot write {path}: it is a folder")
    if any(path.resolve() == source.resolve() for source in inputs):
        raise InvalidArgumentError(f"cannot write {path}: this command already uses that file")
