"""The `stridewise` command. Its commands and flags are public; its modules are not."""

import signal
import sys

import typer

from . import apply, graphs, learn
from .terminal import REPORTED, report

__all__ = ["main"]

_app = typer.Typer(
    help="Fast, exact grayscale morphology.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for _command in (learn.demo, learn.learn, apply.apply, graphs.run, graphs.show):
    _app.command()(_command)


def main() -> None:
    for name in ("SIGTERM", "SIGHUP"):  # so that half-written files are removed
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        _app(prog_name="stridewise")
    except REPORTED as error:
        report(error)
        sys.exit(1)
