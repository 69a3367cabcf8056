"""Runs a script or a module as `python` itself would, with the accelerator switched on."""

import atexit
import builtins
import os
import pkgutil
import runpy
import sys
from importlib.machinery import BuiltinImporter, SourceFileLoader, SourcelessFileLoader
from types import ModuleType, TracebackType
from typing import NoReturn

from ..errors import InvalidArgumentError
from ._switch import LIBRARIES, install
from ._usage import report

_USAGE = (
    "usage: python -m stridewise.accel [--report] [--only NAMES] (script | -m module | -c code | -) [ARGS]"
)
_HELP = f"""{_USAGE}

Runs a Python program, with its morphology on Stridewise's kernels wherever the results are the same.

  --report      At the end, print what was served, and what was declined and why.
  --only NAMES  Some of {",".join(LIBRARIES)}, with commas between."""


def _refuse(problem: str) -> NoReturn:
    print(f"{_USAGE}\nerror: {problem}", file=sys.stderr)
    sys.exit(2)


def _take_options(words: list[str]) -> tuple[list[str], bool]:
    """Remove our options from the start of `words`. It gives the libraries, and whether to report."""
    libraries = list(LIBRARIES)
    reports = False
    while words and words[0].startswith("-") and words[0][:2] not in ("-m", "-c", "-"):
        option, has_value, value = words.pop(0).partition("=")
        if option in ("-h", "--help"):
            print(_HELP)
            sys.exit(0)
        elif option == "--report":
            reports = True
        elif option == "--only" and (has_value or words):
            libraries = [name.strip() for name in (value if has_value else words.pop(0)).split(",")]
        else:
            _refuse(f"{option} is unknown, or lacks its value")
    if words in ([], ["-m"], ["-c"]):
        _refuse("name a script, a module after -m, or code after -c")
    return libraries, reports


def _print_report(process: int) -> None:
    if os.getpid() == process:  # a forked child inherits this handler
        print(report(), file=sys.stderr)


def _put_first_on_path(entry: str) -> None:
    """Put `entry` in place of the working directory, which `-m` has put there for us."""
    if not sys.flags.safe_path:
        sys.path[0] = entry


def _name_file(program: ModuleType, path: str) -> None:
    program.__file__ = path
    if sys.version_info < (3, 15):
        vars(program)["__cached__"] = None


def _run_text(program: ModuleType, text: str | bytes, name: str) -> None:
    _put_first_on_path("")
    program.__loader__ = BuiltinImporter  # type: ignore[assignment]
    exec(compile(text, name, "exec", dont_inherit=True), vars(program))


def _run(words: list[str]) -> None:
    program = sys.modules["__main__"] = ModuleType("__main__")
    vars(program)["__builtins__"] = builtins
    if sys.version_info < (3, 14):
        program.__annotations__ = {}
    run_as_main = runpy._run_module_as_main  # type: ignore[attr-defined]  # what `python -m` calls
    option = words[0][:2]
    if option in ("-m", "-c"):
        value, *arguments = words[1:] if words[0] == option else [words[0][2:], *words[1:]]
        sys.argv = [option, *arguments]
        if option == "-m":
            return run_as_main(value)
        return _run_text(program, value, "<string>")
    sys.argv = words
    if option == "-":
        _name_file(program, "<stdin>")
        return _run_text(program, sys.stdin.buffer.read(), "<stdin>")
    path = os.path.join(os.getcwd(), words[0])
    if pkgutil.get_importer(path) is not None:  # a folder, or a zip file
        _put_first_on_path(path)
        return run_as_main("__main__", alter_argv=False)
    is_compiled = path.endswith(".pyc")
    loader = (SourcelessFileLoader if is_compiled else SourceFileLoader)("__main__", path)
    try:
        source = loader.get_data(path)
    except OSError as error:
        print(
            f"{sys.executable}: can't open file {path!r}: [Errno {error.errno}] {error.strerror}",
            file=sys.stderr,
        )
        sys.exit(2)
    _put_first_on_path(os.path.dirname(os.path.realpath(path)))
    _name_file(program, path)
    program.__loader__ = loader
    code = loader.get_code("__main__") if is_compiled else compile(source, path, "exec", dont_inherit=True)
    assert code is not None
    exec(code, vars(program))


def _hide_our_frames(traceback: TracebackType | None) -> None:
    """Have the interpreter print an uncaught error as if the program had been its first frame."""
    while traceback is not None and traceback.tb_frame.f_globals is globals():
        traceback = traceback.tb_next
    hook = sys.excepthook
    sys.excepthook = lambda kind, error, _: hook(kind, error.with_traceback(traceback), traceback)


def main(words: list[str]) -> None:
    libraries, reports = _take_options(words)
    try:
        install(libraries=libraries)
    except InvalidArgumentError as error:
        _refuse(f"--only: {error}")
    if reports:
        atexit.register(_print_report, os.getpid())
    try:
        _run(words)
    except BaseException as error:
        _hide_our_frames(error.__traceback__)
        raise
