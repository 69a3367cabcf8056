"""Runs the `sitecustomize` that this one hides, and then switches the accelerator on in a child process.

Any Python 3 may run this file, also one that lacks Stridewise.
"""

import importlib
import os
import sys


def _switch_on() -> None:
    import importlib.util

    needed = ("stridewise", "llvmlite")
    if sys.version_info >= (3, 11) and all(map(importlib.util.find_spec, needed)):
        importlib.import_module("stridewise.accel._switch").install_in_child()


def _run_the_hidden_one() -> None:
    ours = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")
    except ImportError as error:
        sys.modules["sitecustomize"] = ours
        if error.name != "sitecustomize":
            raise


_folder = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != _folder]
try:
    _run_the_hidden_one()  # first, as it may be what puts Stridewise on the path
finally:
    if "STRIDEWISE_ACCEL" in os.environ:
        _switch_on()
