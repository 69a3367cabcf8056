"""The `stridewise` command. Its commands and flags are public; its modules are not."""

import signal
import sys

import typer

from ..errors import StridewiseError
from . import apply, graphs, learn

__all__ = ["main"]

_app = typer.Typer(
    help="Fast, exact grayscale morphology.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for _command in (learn.demo, learn.learn, apply.apply, graphs.run, graphs.show):
    _app.command()(_command)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).split()) or "out of memory"


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that half-written files are removed
    try:
        _app(prog_name="stridewise")
    except (StridewiseError, OSError, MemoryError) as error:
        print(f"error: {_describe(error)}", file=sys.stderr)
        sys.exit(1)
