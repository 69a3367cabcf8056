"""Late imports: of a module when it is first needed, and of a package's names when they are first used."""

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType

from ..errors import MissingExtraError
from .forking import delaying_forks


def import_late(name: str) -> ModuleType:
    """Import a module. A child that was forked during an import would wait for ever on that module's lock."""
    with delaying_forks():
        return importlib.import_module(name)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_late(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{module.partition('.')[0]} is needed here, and comes with the '{extra}' extra: "
            f"install stridewise[{extra}]",
            name=error.name,
        ) from error


def imported_on_use(package: str, modules: Mapping[str, Sequence[str]]) -> Callable[[str], object]:
    """A `__getattr__` for a package. `modules` gives the names that each of its modules holds.

    A module that lists its own name is that name's value.
    """
    homes = {name: module for module, names in modules.items() for name in names}

    def look_up(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_late(f"{package}.{homes[name]}")
        value = module if homes[name] == name else getattr(module, name)
        setattr(sys.modules[package], name, value)
        return value

    return look_up
