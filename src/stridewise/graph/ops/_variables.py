"""Resource variables. Each session keeps its own values."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from ...common.checks import Shape, check_dtype, check_shape, show
from ...common.dtypes import BOOL
from ...errors import InvalidArgumentError
from .._nodes import RESOURCE, Node, Output, Spec
from .._op import Attrs, AttrSetter, Kernel, Op, Result, merged
from .._operands import checked_dtype
from .._scope import Scope
from .._variable import Variable
from ._basics import partial_shape


def variable_shape(handle: Output) -> Shape | None:
    return handle._variable.shape if handle._variable else None


@dataclass
class _HandleAttrs(Attrs):
    shared_name_: str | bytes = ""


class VarHandleOp(Op):
    """A variable, known by its `shared_name` or else by the node's name. It starts without a value."""

    Attrs = _HandleAttrs
    shared_name = AttrSetter()
    _required = ("dtype", "shape")
    _defaults = {"shared_name": "", "container": ""}
    resource = Result()

    def __init__(
        self,
        scope: Scope,
        dtype: DTypeLike,
        shape: Any,
        attrs: _HandleAttrs | None = None,
        *,
        shared_name: str | bytes | None = None,
    ) -> None:
        optional = merged(_HandleAttrs, attrs, shared_name=shared_name)
        self._build(scope, (), dtype=dtype, shape=shape, container="", **optional)

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> Spec:
        for attr in cls._defaults:
            if not isinstance(text := attrs[attr], str | bytes):
                raise InvalidArgumentError(f"{attr} must be a string, got {show(text)}")
            attrs[attr] = text if isinstance(text, str) else text.decode(errors="replace")
        attrs.update(dtype=checked_dtype("dtype", attrs["dtype"]), shape=partial_shape(attrs["shape"]))
        return Spec(RESOURCE, (), Spec(attrs["dtype"], attrs["shape"]))


class ReadVariableOp(Op):
    """The variable's value now. Later assignments do not change it."""

    _inputs = {"resource": "resource"}
    _required = ("dtype",)
    value = Result()

    def __init__(self, scope: Scope, resource: Any, dtype: DTypeLike | None = None) -> None:
        self._build(scope, [resource], dtype=dtype)

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> Spec:
        declared = inputs[0]._variable
        if declared and attrs["dtype"] is None:
            attrs["dtype"] = declared.dtype
        attrs["dtype"] = checked_dtype("dtype", attrs["dtype"])
        if declared:
            check_dtype("the variable", declared.dtype, attrs["dtype"])
        return Spec(attrs["dtype"], variable_shape(inputs[0]))

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        def read(variable: Variable) -> np.ndarray:
            value = variable.read()
            check_dtype(f"variable {variable.name!r}", value.dtype, node.attrs["dtype"])
            return value

        return read


class VarIsInitializedOp(Op):
    """Whether the variable has a value in this session, as a bool scalar."""

    _inputs = {"resource": "resource"}
    is_initialized = Result()

    def __init__(self, scope: Scope, resource: Any) -> None:
        self._build(scope, [resource])

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> Spec:
        return Spec(BOOL, ())

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        return lambda variable: np.array(variable.is_initialised)


class _Assignment(Op):
    _inputs = {"resource": "resource", "value": "dtype"}
    _ufunc: ClassVar[np.ufunc | None] = None

    def __init__(self, scope: Scope, resource: Any, value: Any) -> None:
        self._build(scope, [resource, value])

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> list[Spec]:
        check_shape("value", inputs[1].shape, variable_shape(inputs[0]), "the variable's")
        if cls._ufunc and attrs["dtype"] == BOOL:
            raise InvalidArgumentError("value has dtype bool; it must be a number type")
        return []

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        ufunc: Any = cls._ufunc

        def change(current: np.ndarray, value: np.ndarray) -> None:
            check_dtype("value", value.dtype, current.dtype)
            check_shape("value", value.shape, current.shape, "the variable's")
            ufunc(current, value, out=current)

        if ufunc is None:
            return Variable.assign
        return lambda variable, value: variable.update(lambda current: change(current, value))


class AssignVariableOp(_Assignment):
    """Gives a variable a value."""


class AssignAddVariableOp(_Assignment):
    """Adds to a variable, in place and in one step."""

    _ufunc = np.add


class AssignSubVariableOp(_Assignment):
    """Subtracts from a variable, in place and in one step."""

    _ufunc = np.subtract
