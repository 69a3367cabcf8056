"""What every op class shares. A subclass declares its inputs, attrs, shape rule, kernel and gradient."""

import copy
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from ..arguments.arrays import as_array, exactly
from ..checks import Shape, check_dtype, integers, show
from ..dtypes import BFLOAT16, native
from ..errors import InvalidArgumentError
from ._nodes import OPS, RESOURCE, Input, Node, Operation, OpType, Output, Site, Spec, about, type_name
from ._scope import Scope

Kernel = Callable[..., Any]
# For each input, a function that builds its gradient, or None.
Gradients = Sequence[Callable[[], Any] | None]
A = TypeVar("A", bound="Attrs")

INDEX_TYPES = (np.dtype(np.int32), np.dtype(np.int64))
_INDEX_ATTRS = ("Index", "Tidx", "Tshape", "Tmultiples")


class Attrs:
    """An op's optional attrs, as fields `name_`. Each method returns a changed copy."""

    def _with(self, **changes: Any) -> Self:
        changed = copy.copy(self)
        for name, value in changes.items():
            if value is not None:
                setattr(changed, f"{name}_", value)
        return changed


def merged(kind: type[A], attrs: A | None, **keywords: Any) -> dict[str, Any]:
    """All optional attrs by name: the keywords that were given, then `attrs`, then the defaults."""
    if attrs is not None and not isinstance(attrs, kind):
        raise InvalidArgumentError(f"attrs must be this op's own Attrs, got {show(attrs)}")
    return {name[:-1]: value for name, value in vars((attrs or kind())._with(**keywords)).items()}


class Result:
    """A named output of an op. Setting it points the op object at that output's node."""

    def __init__(self, index: int = 0) -> None:
        self._index = index

    def __get__(self, op: Any, owner: Any = None) -> Output:
        if op is None:
            return self  # type: ignore[return-value]
        if not op._node.outputs:
            raise AttributeError(f"{op._node.op_type} has no output; use its operation")
        return op._node.outputs[self._index]

    def __set__(self, op: Any, output: Output) -> None:
        if not isinstance(output, Output) or output.index != self._index:
            raise InvalidArgumentError(
                f"expected output {self._index} of a {type(op).__name__}, got {show(output)}"
            )
        op.operation = output.op


class Op(OpType):
    """An op in a graph. It passes wherever an Input does."""

    # Each input, with the attr that holds its dtype, or "resource". Inputs that share one must agree.
    _inputs: ClassVar[dict[str, str]] = {}
    _node: Node

    output = Result()

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Any) -> Spec | list[Spec]:
        """Check the node, bring `attrs` to plain values in place, and say what it gives."""
        raise NotImplementedError

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        """A function of the inputs' values, which it must not change. `constants` has those known already."""
        raise NotImplementedError

    @classmethod
    def _gradient(cls, scope: Scope, node: Node, grad: Output) -> Gradients:
        return ()

    @classmethod
    def _search_key(cls, node: Node) -> Hashable:
        """Equal for the nodes that search the same windows."""
        return None

    @classmethod
    def _signature(cls, count: int) -> Sequence[tuple[str, str]]:
        if count != len(cls._inputs):
            raise InvalidArgumentError(
                f"it takes {len(cls._inputs)} inputs ({', '.join(cls._inputs)}), got {count}"
            )
        return list(cls._inputs.items())

    def _build(self, scope: Scope, operands: Sequence[Any], **attrs: Any) -> None:
        if not isinstance(scope, Scope):
            raise InvalidArgumentError(
                f"the first argument of {type(self).__name__} must be a Scope, got {show(scope)}"
            )
        site = Site(scope.graph, scope._prefix, scope._op_name, scope._control_inputs)
        self._node = OPS[type(self).__name__]._add_node(site, operands, attrs)

    @classmethod
    def _add_node(cls, site: Site, operands: Sequence[Any], attrs: dict[str, Any]) -> Node:
        graph = site.graph
        with graph._all_or_nothing():
            name = site.prefix + site.name if site.name else graph._unique(site.prefix + cls.__name__)
            try:
                inputs = _connect(cls, site, operands, attrs)
                results = cls._infer(attrs, *inputs)
                specs = results if isinstance(results, list) else [results]
                node = Node(graph, cls, name, inputs, site.control_inputs, attrs, specs)
                graph._add(node)
            except InvalidArgumentError as error:
                raise about(name, cls.__name__, error) from None
        return node

    @classmethod
    def from_operation(cls, operation: Operation) -> Self:
        """Wrap an existing operation, which must be of this op type."""
        op = cls.__new__(cls)
        op.operation = operation
        return op

    @property
    def operation(self) -> Operation:
        return Operation(self._node)

    @operation.setter
    def operation(self, operation: Operation) -> None:
        if not isinstance(operation, Operation) or not isinstance(self, operation.node._op):
            raise InvalidArgumentError(
                f"operation must be the Operation of a {type(self).__name__}, got {operation!r}"
            )
        self._node = operation.node

    def node(self) -> Node:
        return self._node

    def as_operation(self) -> Operation:
        return self.operation

    def as_output(self) -> Output:
        if not self._node.outputs:
            raise InvalidArgumentError(f"node {self._node.name!r} ({self._node.op_type}) has no output")
        return self._node.outputs[0]

    def as_input(self) -> Input:
        return Input(self)

    def __getitem__(self, index: Any) -> Output:
        return self.as_output()[index]

    __iter__ = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._node.name!r}>"


def checked_dtype(name: str, dtype: Any) -> np.dtype:
    try:
        result = native(np.dtype(dtype))
    except TypeError:
        result = None
    if dtype is None or result is None or not (result.kind in "biufc" or result in (BFLOAT16, RESOURCE)):
        raise InvalidArgumentError(f"{name} must be a number type or bool, got {show(dtype)}")
    return result


def literal(name: str, value: Any, dtype: np.dtype | None) -> np.ndarray:
    """As in TensorFlow, Python's floats are float32 and its ints int32, unless another input decides."""
    if dtype is None:
        array = as_array(name, value)
        dtype = array.dtype
        if not hasattr(value, "dtype") and not isinstance(value, memoryview):
            fits = dtype.kind == "i" and np.array_equal(array, array.astype(np.int32))
            dtype = np.dtype("i4" if fits else {"f": "f4", "c": "c8"}.get(dtype.kind, dtype))
    return exactly(name, value, checked_dtype(name, dtype))


def _index_literals(names: list[str], operands: list[Input], dtype: np.dtype | None) -> list[np.ndarray]:
    arrays = []
    for name, operand in zip(names, operands):
        scalar = np.ndim(operand.value) == 0
        array = exactly(
            name, list(integers(name, [operand.value] if scalar else operand.value)), INDEX_TYPES[1]
        )
        arrays.append(array.reshape(()) if scalar else array)
    fits = all(np.array_equal(array, array.astype(np.int32)) for array in arrays)
    return [
        exactly(name, array.tolist(), dtype or INDEX_TYPES[not fits]) for name, array in zip(names, arrays)
    ]


def _connect(op: type[Op], site: Site, given: Sequence[Any], attrs: dict[str, Any]) -> tuple[Output, ...]:
    """The operands as tensors of matching types. Literals become Const nodes."""
    signature, operands = op._signature(len(given)), [Input(operand) for operand in given]
    inputs: list[Any] = [operand.output and site.graph._find_output(operand.output) for operand in operands]
    for attr in dict.fromkeys(attr for _, attr in signature):
        group = [i for i, (_, own) in enumerate(signature) if own == attr]
        literals = [i for i in group if inputs[i] is None]
        dtype = next((inputs[i].dtype for i in group if inputs[i]), None)
        if attr == "resource":
            dtype = RESOURCE
            if literals or inputs[0].dtype != RESOURCE:
                raise InvalidArgumentError(
                    f"{signature[0][0]} must be a variable's handle, such as a VarHandleOp"
                )
        elif attr in _INDEX_ATTRS:
            if dtype is not None and dtype not in INDEX_TYPES:
                raise InvalidArgumentError(
                    f"{signature[group[0]][0]} has dtype {dtype}; indices must be int32 or int64"
                )
            arrays = _index_literals(
                [signature[i][0] for i in literals], [operands[i] for i in literals], dtype
            )
            for i, array in zip(literals, arrays):
                operands[i] = Input(array)
        elif dtype == RESOURCE and op.__name__ != "Identity":
            raise InvalidArgumentError(
                f"{signature[group[0]][0]} is a variable's handle; read it with ReadVariableOp"
            )
        elif signature[0][1] == "resource" and inputs[0]._variable:
            dtype = inputs[0]._variable.dtype
        for i in sorted(literals, key=lambda i: not hasattr(operands[i].value, "dtype")):
            value = literal(signature[i][0], operands[i].value, dtype)
            inputs[i] = OPS["Const"]._add_node(Site(site.graph, site.prefix), (), {"value": value}).outputs[0]
            dtype = inputs[i].dtype
        for i in group:
            if inputs[i].dtype != dtype:
                check_dtype(signature[i][0], type_name(inputs[i].dtype), dtype)
        if attr != "resource":
            attrs[attr] = dtype
    return tuple(inputs)


def constant_of(output: Output) -> Any:
    """A Const's value, or None."""
    return output.node.attrs["value"] if output.node.op_type == "Const" else None


def length_of(name: str, vector: Output) -> int | None:
    if vector.shape is not None and len(vector.shape) != 1:
        raise InvalidArgumentError(f"{name} has shape {vector.shape}; it must be a vector")
    return vector.shape[0] if vector.shape else None


def as_shape(name: str, vector: Output) -> Shape | None:
    """What is known of the shape that a vector holds."""
    length, value = length_of(name, vector), constant_of(vector)
    if value is not None:
        return tuple(value.tolist())
    if vector.node.op_type == "Shape":
        return vector.node.inputs[0].shape
    return None if length is None or length > 64 else (None,) * length


def is_known(shape: Shape | None) -> bool:
    return shape is not None and None not in shape
