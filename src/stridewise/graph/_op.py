"""What every op class shares. A subclass declares its inputs, attrs, shape rule and kernel."""

import copy
import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from ..common.checks import show
from ..errors import InvalidArgumentError
from ._attributes import Strict
from ._folding import fold
from ._nodes import OPS, Input, Node, Operation, OpType, Output, Site, Spec, error_at_node
from ._operands import connect
from ._scope import Scope

Kernel = Callable[..., Any]
A = TypeVar("A", bound="Attrs")


def _setter(name: str) -> Callable[["Attrs", object], "Attrs"]:
    def with_value(self: Attrs, value: object) -> Attrs:
        return self._with(**{name: value})

    with_value.__name__ = name
    return with_value


class Attrs(Strict):
    """An op's optional attrs. For each field `name_`, the method `name(value)` returns a changed copy."""

    def __init_subclass__(cls) -> None:
        for field in cls.__annotations__:
            name = field.removesuffix("_")
            setattr(cls, name, _setter(name))

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[[object], Self]: ...

    def _fields(self) -> list[str]:
        return [field.name for field in dataclasses.fields(self)]  # type: ignore[arg-type]

    def _can_set(self, name: str) -> bool:
        return name in self._fields()

    def _instead_of_setting(self, name: str) -> str:
        return f"its fields are {', '.join(self._fields())}"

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
    return {
        name.removesuffix("_"): value for name, value in vars((attrs or kind())._with(**keywords)).items()
    }


class AttrSetter:
    """The static form of a method of `Attrs`. An op that is built refuses it, since it cannot change."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, op: "Op | None", owner: Any) -> Callable[[object], Any]:
        if op is not None:
            raise AttributeError(
                f"{self.name!r} is set when a {owner.__name__} is built, by a keyword or by Attrs; "
                "read it from node().attrs, and the result's shape from output.shape"
            )
        return getattr(owner.Attrs(), self.name)


class Result:
    """A named output of an op. Setting it points the op object at that output's node."""

    def __init__(self, index: int = 0) -> None:
        self.index = index

    def __get__(self, op: Any, owner: Any = None) -> Output:
        if op is None:
            return self  # type: ignore[return-value]
        if not op._node.outputs:
            raise AttributeError(f"{op._node.op_type} has no output; use its operation")
        return op._node.outputs[self.index]

    def __set__(self, op: Any, output: Output) -> None:
        if not isinstance(output, Output) or output.index != self.index:
            raise InvalidArgumentError(
                f"expected output {self.index} of a {type(op).__name__}, got {show(output)}"
            )
        op.operation = output.op


class Op(OpType):
    """An op in a graph. It passes wherever an Input does."""

    # Each input, with the attr that holds its dtype, or a fixed one: "resource", "int32" or "bool".
    # Inputs that share an attr must agree. A name that ends in "[]" stands for a list of N inputs.
    _inputs: ClassVar[dict[str, str]] = {}
    _passes_handles: ClassVar[bool] = False

    output = Result()

    def _instead_of_setting(self, name: str) -> str:
        return "only its outputs and operation can be set, and attrs are given when it is built"

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Any) -> Spec | list[Spec]:
        """Check the node, normalise `attrs` in place, and return its outputs' specs."""
        raise NotImplementedError

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        """A function of the inputs' values, which it must not change. `constants` has those known already."""
        raise NotImplementedError

    @classmethod
    def _search_key(cls, node: Node) -> Hashable:
        """Equal for the nodes that search the same windows."""
        return None

    @classmethod
    def _signature(cls, count: int) -> Sequence[tuple[str, str]]:
        lists = [name for name in cls._inputs if name.endswith("[]")]
        length, remainder = divmod(count - len(cls._inputs) + len(lists), len(lists) or 1)
        if lists and (length < 1 or remainder):
            raise InvalidArgumentError(
                f"{lists[0].removesuffix('[]')} must not be empty, and lists must have one length"
            )
        if length and not lists:
            raise InvalidArgumentError(
                f"it takes {len(cls._inputs)} inputs ({', '.join(cls._inputs)}), got {count}"
            )
        return [
            (name.replace("[]", f"[{i}]"), attr)
            for name, attr in cls._inputs.items()
            for i in range(length if name in lists else 1)
        ]

    @classmethod
    def _listed(cls, name: str, operands: object) -> Sequence[Any]:
        if not isinstance(operands, list | tuple):
            raise InvalidArgumentError(f"the {name} of {cls.__name__} must be a list, got {show(operands)}")
        return operands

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
                inputs = connect(cls._signature(len(operands)), site, operands, attrs, cls._passes_handles)
                results = cls._infer(attrs, *inputs)
                specs = results if isinstance(results, list) else [results]
                node = Node(graph, cls, name, inputs, site.control_inputs, attrs, specs)
                graph._add(node)
                fold(node, lambda: cls._kernel(node, [None] * len(inputs)))
            except InvalidArgumentError as error:
                raise error_at_node(name, cls.__name__, error) from None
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
