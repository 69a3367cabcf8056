"""The exceptions that Stridewise raises."""

__all__ = ["FailedPreconditionError", "InvalidArgumentError", "StridewiseError"]


class StridewiseError(Exception):
    """The base of every error that Stridewise raises on purpose."""


class InvalidArgumentError(StridewiseError, ValueError):
    """An argument breaks a rule. Nothing has been written."""


class FailedPreconditionError(StridewiseError, RuntimeError):
    """The arguments are fine, but the state is not: an uninitialised variable, a closed session."""


class NoExecutableMemoryError(FailedPreconditionError):
    """The system lets this process run no code that it has compiled."""


class MissingExtraError(StridewiseError, ImportError):
    """An optional library is needed, and is not installed."""
