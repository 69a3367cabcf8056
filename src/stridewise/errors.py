"""The exceptions that Stridewise raises."""

import importlib
from typing import Any

__all__ = ["FailedPreconditionError", "InvalidArgumentError", "StridewiseError"]


class StridewiseError(Exception):
    """The base of every error that Stridewise raises on purpose."""


class InvalidArgumentError(StridewiseError, ValueError):
    """An argument breaks a rule. Nothing has been written."""


class FailedPreconditionError(StridewiseError, RuntimeError):
    """The arguments are fine, but the state is not: an uninitialised variable, a closed session."""


class NoExecutableMemoryError(FailedPreconditionError):
    """The system lets this process run no code that it has compiled."""


class _MissingExtraError(StridewiseError, ImportError):
    pass


def _import_extra(module: str, extra: str) -> Any:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise _MissingExtraError(
            f"{module.partition('.')[0]} is needed here, and comes with the '{extra}' extra: "
            f"install stridewise[{extra}]",
            name=error.name,
        ) from error
