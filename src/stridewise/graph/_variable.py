"""A variable's value in one session."""

import threading
import weakref
from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..common.checks import check_dtype, check_shape
from ..errors import FailedPreconditionError
from ._nodes import Node, Spec

# The `shared_name` by which TensorFlow asks for a variable that is shared with no other node.
_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"


def identity_of(handle: Node) -> tuple[str, str]:
    """The container and the name of a VarHandleOp's variable."""
    name = handle.attrs["shared_name"]
    return handle.attrs["container"], handle.name if name in ("", _ANONYMOUS) else name


class Variable:
    """A value that reads share without a copy.

    A write is in place, unless an earlier read is still in use: then it copies first.
    """

    def __init__(self, name: str, spec: Spec | None, borrowed: np.ndarray | None = None) -> None:
        self.name = name
        self._spec = spec
        self._value = borrowed
        self._lock = threading.Lock()
        self._reader: Callable[[], np.ndarray | None] = lambda: borrowed

    @property
    def is_initialised(self) -> bool:
        return self._value is not None

    def _current(self) -> np.ndarray:
        if self._value is None:
            raise FailedPreconditionError(
                f"variable {self.name!r} has no value yet; run an AssignVariableOp on it first"
            )
        return self._value

    def read(self) -> np.ndarray:
        with self._lock:
            view = self._reader()
            if view is None:
                # Unlike a plain view, this one is kept alive by every view that is made of it.
                view = as_strided(self._current(), writeable=False)
                self._reader = weakref.ref(view)
            return view

    def check(self, value: np.ndarray) -> None:
        if self._spec is not None:
            check_dtype(f"the value for {self.name!r}", value.dtype, self._spec.dtype)
            check_shape(f"the value for {self.name!r}", value.shape, self._spec.shape, "the variable's")

    def assign(self, value: np.ndarray) -> None:
        self.check(value)
        owned = np.array(value, order="C")
        with self._lock:
            self._value = owned
            self._reader = lambda: None

    def update(self, change: Callable[[np.ndarray], object]) -> None:
        """Apply `change` to the value. `change` works in place, and raises before it writes if it refuses."""
        with self._lock:
            if self._reader() is not None:
                self._value = self._current().copy()
                self._reader = lambda: None
            change(self._current())
