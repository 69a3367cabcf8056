"""The ops that work item by item, with broadcasting."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from ...common.checks import Shape
from ...common.dtypes import BOOL, FLOATS
from ...errors import InvalidArgumentError
from ...runtime.memory import check_size
from .._nodes import Node, Output, Spec
from .._op import Kernel, Op, Result
from .._operands import checked_dtype
from .._scope import Scope
from . import _shapes
from ._glue import ANY, FLOATING, INEXACT, NUMBERS, REALS, _Glue, check_kind
from ._known import Operand


def _broadcast(*operands: Operand) -> Shape | None:
    return functools.reduce(_shapes.broadcast, [operand.shape for operand in operands])


class _Elementwise(Op):
    _function: ClassVar[Callable[..., Any]]
    _kinds: ClassVar[str]
    _compares: ClassVar[bool] = False

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> Spec:
        check_kind(attrs["T"], cls._kinds)
        return Spec(BOOL if cls._compares else attrs["T"], _broadcast(*inputs))

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        function = cls._function
        dtype = node.outputs[0].dtype

        def compute(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
            if others:
                shape = _broadcast(first, *others)
                check_size(shape or (), dtype)
            return np.asarray(function(first, *others), dtype)

        return compute


class _Unary(_Elementwise):
    _inputs = {"x": "T"}
    y = Result()

    def __init__(self, scope: Scope, x: Any) -> None:
        self._build(scope, [x])


class _Binary(_Elementwise):
    _inputs = {"x": "T", "y": "T"}
    z = Result()

    def __init__(self, scope: Scope, x: Any, y: Any) -> None:
        self._build(scope, [x, y])


class _Comparison(_Binary):
    _compares = True


class _Activation(_Elementwise):
    _inputs = {"features": "T"}
    activations = Result()

    def __init__(self, scope: Scope, features: Any) -> None:
        self._build(scope, [features])


class _Choice(_Elementwise):
    _inputs = {"condition": "bool", "t": "T", "e": "T"}

    def __init__(self, scope: Scope, condition: Any, t: Any, e: Any) -> None:
        self._build(scope, [condition, t, e])


Form = TypeVar("Form", bound=_Elementwise)


def _op(name: str, form: type[Form], kinds: str, function: Callable[..., Any], doc: str) -> type[Form]:
    members = {"_function": staticmethod(function), "_kinds": kinds, "__doc__": doc}
    return cast(type[Form], type(name, (form,), members))


def _divisor(y: np.ndarray) -> np.ndarray:
    if y.dtype not in FLOATS and not y.all():
        raise InvalidArgumentError("y holds a 0; integers cannot be divided by it")
    return y


def _floor_divide(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """TensorFlow rounds the quotient of floats first, so that 1 // 0.1 is 10, and not NumPy's 9."""
    return np.floor(x / y) if x.dtype in FLOATS else x // _divisor(y)


def _power(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    if y.dtype.kind == "i" and (y < 0).any():
        raise InvalidArgumentError(f"y holds {y.min()}; integers cannot be raised to a negative power")
    return x**y


Abs = _op("Abs", _Unary, REALS, np.abs, "`abs(x)`.")
Neg = _op("Neg", _Unary, NUMBERS, np.negative, "`-x`.")
OnesLike = _op("OnesLike", _Unary, ANY, np.ones_like, "Ones of the shape and dtype of `x`.")
Relu = _op("Relu", _Activation, REALS, lambda x: np.maximum(x, 0), "`max(features, 0)`. NaN stays.")
Sign = _op("Sign", _Unary, REALS, np.sign, "-1, 0 or 1.")
Sqrt = _op("Sqrt", _Unary, INEXACT, np.sqrt, "The square root of `x`.")
Square = _op("Square", _Unary, NUMBERS, np.square, "`x * x`.")
StopGradient = _op("StopGradient", _Unary, ANY, np.asarray, "`x`, with no gradient.")
ZerosLike = _op("ZerosLike", _Unary, ANY, np.zeros_like, "Zeros of the shape and dtype of `x`.")

Add = _op("Add", _Binary, NUMBERS, np.add, "`x + y`, with broadcasting.")
AddV2 = _op("AddV2", _Binary, NUMBERS, np.add, "`Add`, as TensorFlow 2 writes it.")
FloorDiv = _op("FloorDiv", _Binary, REALS, _floor_divide, "`x / y`, rounded down, with broadcasting.")
FloorMod = _op("FloorMod", _Binary, REALS, lambda x, y: x % _divisor(y), "`x % y`, with the sign of `y`.")
Maximum = _op("Maximum", _Binary, REALS, np.maximum, "The larger, or NaN. At a tie, `x` gets the gradient.")
Minimum = _op("Minimum", _Binary, REALS, np.minimum, "The smaller, or NaN. At a tie, `x` gets the gradient.")
Mul = _op("Mul", _Binary, NUMBERS, np.multiply, "`x * y`, with broadcasting.")
Pow = _op("Pow", _Binary, NUMBERS, _power, "`x ** y`.")
RealDiv = _op("RealDiv", _Binary, INEXACT, np.divide, "`x / y` of floats, with broadcasting.")
ReluGrad = _op("ReluGrad", _Binary, REALS, lambda x, y: x * (y > 0), "`x` where `y` is positive, else 0.")
SqrtGrad = _op("SqrtGrad", _Binary, FLOATING, lambda x, y: y / x / 2, "`y / 2x`, where `x` is the root.")
SquaredDifference = _op("SquaredDifference", _Binary, REALS, lambda x, y: (x - y) ** 2, "`(x - y) ** 2`.")
Sub = _op("Sub", _Binary, NUMBERS, np.subtract, "`x - y`, with broadcasting.")

Equal = _op("Equal", _Comparison, ANY, np.equal, "`x == y`.")
Greater = _op("Greater", _Comparison, REALS, np.greater, "`x > y`.")
GreaterEqual = _op("GreaterEqual", _Comparison, REALS, np.greater_equal, "`x >= y`.")
Less = _op("Less", _Comparison, REALS, np.less, "`x < y`.")
LessEqual = _op("LessEqual", _Comparison, REALS, np.less_equal, "`x <= y`.")
NotEqual = _op("NotEqual", _Comparison, ANY, np.not_equal, "`x != y`.")
SelectV2 = _op("SelectV2", _Choice, ANY, np.where, "`t` where `condition` holds, else `e`.")


class AddN(_Glue):
    """The sum of tensors of one shape."""

    _inputs = {"inputs[]": "T"}
    _kinds = NUMBERS
    _shape = staticmethod(lambda attrs, *terms: _shapes.common("inputs", [term.shape for term in terms]))
    _compute = staticmethod(lambda attrs, shape, *terms: functools.reduce(np.add, terms))
    sum = Result()

    def __init__(self, scope: Scope, inputs: Sequence[Any]) -> None:
        self._build(scope, self._listed("inputs", inputs))


class Cast(_Glue):
    """`x` as the dtype `DstT`. Floats are rounded to the nearest float, or toward zero to an integer."""

    _inputs = {"x": "SrcT"}
    _required = ("DstT",)
    _defaults = {"Truncate": False}
    _dtype_attr = "DstT"
    _shape = staticmethod(lambda attrs, x: x.shape)
    _compute = staticmethod(lambda attrs, shape, x: x if attrs["DstT"].kind in "cb" else x.real)
    y = Result()

    def __init__(self, scope: Scope, x: Any, DstT: DTypeLike) -> None:
        self._build(scope, [x], DstT=DstT, Truncate=False)

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> list[Spec]:
        if attrs["Truncate"]:
            raise InvalidArgumentError("Truncate is true; only casts that round are supported")
        attrs["DstT"] = checked_dtype("DstT", attrs["DstT"])
        return super()._infer(attrs, *inputs)
