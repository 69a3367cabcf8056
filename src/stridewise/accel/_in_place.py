"""Changes what a library's function does, while it stays the same object.

So whoever holds it is served, others' wrappers around it still run, and it pickles as before.
"""

import inspect
import sys
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType

_PLACEHOLDER = "the callable"  # a constant of the trampoline, until the real one takes its place


def _is_from(function: FunctionType, package: str) -> bool:
    return function.__globals__.get("__name__", "").lstrip("_").startswith(package)


def beneath_library_decorators(function: object, package: str) -> FunctionType | None:
    """The function that the package's own decorators wrap, or None if anything else is around it."""
    if type(function) is not FunctionType or not _is_from(function, package):
        return None
    inner = getattr(function, "__wrapped__", None)
    return function if inner is None else beneath_library_decorators(inner, package)


def _layers(function: object) -> list[object]:
    """A function, and each one that it wraps."""
    layers: list[object] = []
    try:
        innermost = inspect.unwrap(function, stop=layers.append)  # type: ignore[arg-type]
    except ValueError:  # a mock may claim to wrap without end
        return []
    return [*layers, innermost]


def find_original(name: str, modules: Iterable[str], package: str) -> list[FunctionType]:
    """The functions of that name that `package` itself defines, beneath whatever wraps them in `modules`.

    There can be several. scikit-image 0.27 exports copies, each of which claims to wrap its original, and
    its other functions call the originals.
    """
    found = []
    for module in modules:
        for function in _layers(getattr(sys.modules.get(module), name, None)):
            if type(function) is not FunctionType or function in found:
                continue
            code = function.__code__
            is_wrapper = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS) or function.__closure__
            if _is_from(function, package) and code.co_name == name and not is_wrapper:
                found.append(function)
    return found


def parameter_names(code: CodeType) -> tuple[str, ...]:
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def positional_copy(function: FunctionType) -> FunctionType:
    """A function with the same body, which takes all its arguments by position."""
    count = len(parameter_names(function.__code__))
    return FunctionType(
        function.__code__.replace(co_argcount=count, co_kwonlyargcount=0), function.__globals__
    )


def called_from_its_module(function: FunctionType) -> FunctionType:
    """The same, behind a frame of its own module. A warning that names its caller then names that module."""
    return FunctionType(trampoline(function.__code__, function), function.__globals__)


def trampoline(original: CodeType, target: Callable[..., object]) -> CodeType:
    """Code with the parameters, file and line of `original`, which passes each argument on to `target`."""
    names = ", ".join(parameter_names(original))
    source = f"def trampoline({names}): _target = {_PLACEHOLDER!r}; return _target({names})"
    (code,) = filter(inspect.iscode, compile(source, "", "exec").co_consts)
    return code.replace(
        co_consts=tuple(target if constant == _PLACEHOLDER else constant for constant in code.co_consts),
        co_argcount=original.co_argcount,
        co_posonlyargcount=original.co_posonlyargcount,
        co_kwonlyargcount=original.co_kwonlyargcount,
        co_name=original.co_name,
        co_qualname=original.co_qualname,
        co_filename=original.co_filename,
        co_firstlineno=original.co_firstlineno,
    )
