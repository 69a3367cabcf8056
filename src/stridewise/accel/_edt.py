"""The transforms of the package `edt`, which PoreSpy and StarDist call instead of SciPy's.

They are compiled, so they cannot be patched in place. As their module is imported, each is replaced for good
by a Python function, and that is patched. `edt.sdf` calls these.
"""

import functools
import inspect
import math
import sys
from collections.abc import Callable
from types import FunctionType

import numpy as np

from ..runtime.lazy import import_late
from ._conditions import (
    NO_FLOATS,
    UP_TO_THREE_AXES,
    Call,
    Condition,
    by_form,
    is_flag,
    is_integer,
    is_number,
    ndimage,
    one_or_each,
    optional,
)
from ._patching import Service, patch_function

_WHOLE_IN_A_FLOAT = 2**24
_BATCH_FORMATS = ("NCW", "NCHW", "NCDHW")


def _spacing(call: Call) -> list[float]:
    given = call.get("anisotropy")
    return [1.0] * call.image.ndim if given is None else np.atleast_1d(given).astype(float).tolist()


def _has_a_spacing_for_each_axis(call: Call) -> bool:
    given = call.get("anisotropy")
    has_right_shape = given is None or np.shape(given) == (() if call.image.ndim == 1 else (call.image.ndim,))
    return has_right_shape and all(1e-6 < step < 1e6 for step in _spacing(call))


def _squares_are_exact(call: Call) -> bool:
    """Whether float32, which `edt` computes in, holds every squared distance exactly."""
    spacing = _spacing(call)
    unit = min((top & -top) / bottom for top, bottom in map(float.as_integer_ratio, spacing))
    lengths = [step / unit * (size + 1) for step, size in zip(spacing, call.image.shape, strict=True)]
    return math.hypot(*lengths) ** 2 < _WHOLE_IN_A_FLOAT


def _distances(call: Call) -> np.ndarray:
    """They are float32 from a mask, and otherwise float64. Like `edt`, this keeps Fortran's order."""
    is_fortran = call.image.flags.f_contiguous
    x = call.image.T if is_fortran else call.image
    spacing = _spacing(call)[::-1] if is_fortran else _spacing(call)
    if x.dtype == bool and not call.get("black_border") and call.name == "edt":
        transform = import_late("stridewise").distance_transform
        found = transform(x[None, None], spacing=spacing, data_format=_BATCH_FORMATS[x.ndim - 1])[0, 0]
    else:
        found = ndimage().distance_transform_labels(x, spacing, border=bool(call.get("black_border")))
    return found.T if is_fortran else found


def _squared_distances(call: Call) -> np.ndarray:
    """A square of a float64 root lies much nearer to the exact square than to any other float32."""
    found = _distances(call)
    return np.square(found, out=found).astype(np.float32)


_TRANSFORM = Service(
    "distances",
    {
        "anisotropy": optional(one_or_each(is_number)),
        "black_border": is_flag,
        "parallel": is_integer,
        "order": lambda order: order in (None, "C", "F", "K") if isinstance(order, str | None) else False,
    },
    (
        NO_FLOATS,
        UP_TO_THREE_AXES,
        Condition(
            "read-only bools, which it refuses",
            lambda call: call.image.flags.writeable or call.image.dtype != bool,
        ),
        by_form("a spacing that is not one positive number for each axis", _has_a_spacing_for_each_axis),
        Condition("squared distances that float32 would round", _squares_are_exact),
    ),
    lambda call: 8e-9 * call.image.size * call.image.ndim,
    run=lambda call: _distances(call).astype(np.float32, copy=False),
)
SERVICES = {"edt": _TRANSFORM, "edtsq": _TRANSFORM._replace(run=_squared_distances)}


def _in_python(compiled: Callable[..., np.ndarray]) -> FunctionType:
    """A function with the same parameters, which calls `compiled`."""
    signature = inspect.signature(compiled)
    names = {"compiled": compiled}
    exec(f"def {compiled.__name__}{signature}: return compiled({', '.join(signature.parameters)})", names)
    return functools.update_wrapper(names[compiled.__name__], compiled)  # type: ignore[return-value]


_replacements: list[FunctionType] = []


def take_over(module: str) -> None:
    """Call this as the module is imported, when nothing can hold one of its functions yet."""
    for name in SERVICES:
        compiled = getattr(sys.modules[module], name, None)
        if type(compiled).__name__ == "cython_function_or_method" and compiled is not None:
            _replacements.append(_in_python(compiled))
            setattr(sys.modules[module], name, _replacements[-1])


def accelerate(module: str, min_items: int | None) -> None:
    for function in _replacements:
        patch_function(function, module, SERVICES, min_items)
