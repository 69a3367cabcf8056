"""What the commands share: a progress bar, errors as one line, and text that is safe to print."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from ..errors import StridewiseError

Progress = Callable[[float], None]  # called with the fraction that is done
PATH = click.Path(path_type=Path)
REPORTED = (StridewiseError, OSError, MemoryError)  # without a traceback


def printable(text: str) -> str:
    """A text with its control characters spelled out, so that a file's names cannot steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def say(line: str) -> None:
    print(printable(line))


def report(error: Exception, about: Path | None = None) -> None:
    text = " ".join((str(error) if isinstance(error, REPORTED) else repr(error)).split()) or "out of memory"
    if isinstance(error, OSError) and error.filename:
        text = f"{error.filename}: {error.strerror}"
    if about is not None and str(about) not in text:
        text = f"{about}: {text}"
    print(f"error: {printable(text)}", file=sys.stderr)


@contextlib.contextmanager
def progress_bar(description: str) -> Iterator[Progress]:
    """Gives a function to call with the fraction that is done. Off a terminal it shows nothing."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress as Bar

    with Bar(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as progress:
        task = progress.add_task(description, total=1)
        yield lambda done: progress.update(task, completed=done)
