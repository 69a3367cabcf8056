"""The base of the general ops, such as Reshape and Sum. Each is a shape rule and a NumPy call."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from ...arguments.tensorflow import index_type
from ...common.checks import Shape, integer, integers
from ...common.dtypes import FLOATS
from ...errors import InvalidArgumentError
from ...runtime.memory import check_size
from .._nodes import Node, Output, Spec, type_name
from .._op import Kernel, Op
from .._operands import flag
from .._scope import Scope
from ._known import MAX_RANK

Attributes = Mapping[str, Any]
# Sets of dtypes, as NumPy's letters for their kinds.
ANY = "biufc"
NUMBERS = "iufc"
REALS = "iuf"
INEXACT = "fc"
FLOATING = "f"
_KIND_NAMES = {
    ANY: "numbers or bools",
    NUMBERS: "numbers",
    REALS: "real numbers",
    INEXACT: "floats",
    FLOATING: "real floats",
}


def check_kind(dtype: np.dtype, kinds: str) -> None:
    if ("f" if dtype in FLOATS else dtype.kind) not in kinds:
        raise InvalidArgumentError(
            f"its inputs have dtype {type_name(dtype)}; they must be {_KIND_NAMES[kinds]}"
        )


def _plain(name: str, value: object, default: object) -> object:
    """An optional attr, in the form of its default."""
    if isinstance(default, np.dtype):
        return index_type(name, value)
    if isinstance(default, bool):
        return flag(name, value)
    if isinstance(default, str):  # the op's shape rule checks the choice
        return value.decode(errors="replace") if isinstance(value, bytes) else value
    return integers(name, value) if isinstance(default, tuple) else integer(name, value)


class _Glue(Op):
    """An op over NumPy, whose shape rule checks the operands when the node is built and when it runs."""

    _dtype_attr: ClassVar[str] = "T"  # the attr that holds the results' dtype
    _kinds: ClassVar[str] = ANY  # of that dtype
    # From (attrs, *operands), the result's shape, or a list of shapes for a list of results.
    _shape: ClassVar[Callable[..., Shape | Sequence[Shape | None] | None]]
    # From (attrs, shape, *arrays), the result or the list.
    _compute: ClassVar[Callable[..., Any]]

    def __init__(self, scope: Scope, *operands: Any, **attrs: Any) -> None:
        self._build(scope, operands, **{**self._defaults, **attrs})

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> list[Spec]:
        attrs.update({name: _plain(name, attrs[name], default) for name, default in cls._defaults.items()})
        if lists := [name for name in cls._inputs if name.endswith("[]")]:
            attrs["N"] = (len(inputs) - len(cls._inputs)) // len(lists) + 1
        check_kind(attrs[cls._dtype_attr], cls._kinds)
        shapes: Any = cls._shape(attrs, *inputs)
        return [
            Spec(attrs[cls._dtype_attr], shape)
            for shape in (shapes if isinstance(shapes, list) else [shapes])
        ]

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        attrs = node.attrs
        dtype = node.attrs[cls._dtype_attr]

        def compute(*arrays: np.ndarray) -> np.ndarray | list[np.ndarray]:
            shape = cls._shape(attrs, *arrays)
            if isinstance(shape, list):
                results = [np.asarray(result, dtype) for result in cls._compute(attrs, shape, *arrays)]
                return results[0] if len(results) == 1 else results
            assert isinstance(shape, tuple)
            if len(shape) > MAX_RANK:
                raise InvalidArgumentError(
                    f"the result has {len(shape)} axes; it can have at most {MAX_RANK}"
                )
            check_size(shape, dtype)
            return np.asarray(cls._compute(attrs, shape, *arrays), dtype)

        return compute
