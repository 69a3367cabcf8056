"""Errors for attributes that are mistyped, misplaced, or spelled as in C++ and Java."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NoReturn

_OTHER_NAMES = {
    "AddSymbolicGradients": "gradients",
    "ClientSession": "Session",
    "Concat": "ConcatV2",
    "Multiply": "Mul",
    "Negate": "Neg",
    "ReduceMean": "Mean",
    "ReduceProd": "Prod",
    "ReduceSum": "Sum",
    "Reverse": "ReverseV2",
    "Stack": "Pack",
    "Subtract": "Sub",
    "type": "dtype",
    "type_string": "op_type",
}
_NOT_NEEDED = {
    **dict.fromkeys(("ok", "status", "Status"), "a mistake raises an exception"),
    **dict.fromkeys(
        ("address", "capacity", "close", "deallocate", "getPointer", "isNull", "limit", "position"),
        "there is no native memory to manage",
    ),
}


def _letters(name: str) -> str:
    return name.replace("_", "").lower()


def _spelling(name: str, names: Iterable[str]) -> str | None:
    """Our spelling of `name`. Of a method and its field, the one that ends as `name` does comes first."""
    wanted = {_letters(name), _letters(_OTHER_NAMES.get(name, name))}
    matches = [ours for ours in names if not ours.startswith("_") and _letters(ours) in wanted]
    return min(matches, key=lambda ours: ours.endswith("_") != name.endswith("_"), default=None)


def refuse_missing(owner: str, name: str, names: Iterable[str]) -> NoReturn:
    """Raise the error for reading `name` from an object that only has `names`."""
    message = f"{owner} has no attribute {name!r}"
    if ours := _spelling(name, names):
        message += f"; here it is called {ours!r}"
    elif name in _NOT_NEEDED:
        message += f"; {_NOT_NEEDED[name]}"
    raise AttributeError(message)


class _StrictClass(type):
    if not TYPE_CHECKING:  # or a type checker would accept every name

        def __getattr__(cls, name: str) -> NoReturn:
            refuse_missing(cls.__name__, name, () if name.startswith("_") else dir(cls))

        def __setattr__(cls, name: str, value: object) -> None:
            is_method = callable(value) or hasattr(value, "__get__")  # as when one is mocked
            if not name.startswith("_") and not is_method:
                raise AttributeError(
                    f"cannot set {name!r} on the class {cls.__name__}; "
                    "give attrs to an op as keywords, or in an instance of its Attrs"
                )
            super().__setattr__(name, value)


class Strict(metaclass=_StrictClass):
    """An object that refuses assignments that would have no effect, and suggests the right spelling."""

    def _can_set(self, name: str) -> bool:
        """Private state and descriptors, which check their values. A user's subclass may add names."""
        if name.startswith("_"):
            return True
        if hasattr(type(self), name):
            return hasattr(getattr(type(self), name), "__set__")
        return not type(self).__module__.startswith(__name__.rpartition(".")[0])

    def _instead_of_setting(self, name: str) -> str:
        return "it has no attribute that can be set"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            if any(name in vars(base) for base in type(self).__mro__):
                return object.__getattribute__(self, name)  # raises the descriptor's more specific error
            refuse_missing(type(self).__name__, name, () if name.startswith("_") else dir(self))

        def __setattr__(self, name: str, value: object) -> None:
            if not self._can_set(name):
                ours = _spelling(name, filter(self._can_set, dir(self)))
                advice = f"set {ours!r}" if ours else self._instead_of_setting(name)
                raise AttributeError(f"cannot set {name!r} on this {type(self).__name__}; {advice}")
            object.__setattr__(self, name, value)
