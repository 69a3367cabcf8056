"""The `stridewise` command. Its commands and flags are public; its modules are not."""

import importlib
import io
import signal
import sys

import click

from ..version import __version__
from .terminal import REPORTED, report

__all__ = ["main"]

# The module of each command. Only the one that is run is imported.
_MODULES = {
    "demo": "learn",
    "learn": "learn",
    "apply": "apply",
    "run": "graphs",
    "show": "graphs",
    "info": "info",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[cmd_name]}"), cmd_name)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(128 + signal.SIGINT)


@click.group(cls=_Commands, context_settings={"show_default": True, "max_content_width": 110})
@click.version_option(__version__, message="%(prog)s %(version)s")
def _app() -> None:
    """Fast, exact morphology and distances, for images, volumes and terrain."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a character of a file name
        sys.stdout.reconfigure(errors="backslashreplace")
    for name in ("SIGTERM", "SIGHUP"):  # so that half-written files are removed
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:  # nohup's choice to ignore it stands
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        _app(prog_name="stridewise")
    except REPORTED as error:
        report(error)
        sys.exit(1)
