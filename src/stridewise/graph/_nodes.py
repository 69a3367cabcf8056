"""The graph itself: nodes, the tensors between them, and their names."""

from __future__ import annotations

import contextlib
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, NoReturn

import numpy as np

from ..arguments.arrays import as_array
from ..common.checks import Shape, show
from ..errors import InvalidArgumentError, StridewiseError
from ._attributes import Strict

# The dtype of a variable's handle.
RESOURCE = np.dtype([("resource", object)])
# The dtype of an unsupported node's output, if no node that reads it declares one.
UNKNOWN = np.dtype([("unknown", object)])
_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\-/>]*")


class Spec(NamedTuple):
    """What is known of a tensor before it is computed."""

    dtype: Any
    shape: Shape | None
    variable: Spec | None = None  # what a handle points to


class Folded(NamedTuple):
    """The items of a small integer tensor, as far as they are known before a run."""

    values: np.ndarray
    is_known: np.ndarray


class Edge(NamedTuple):
    """A connection between two nodes. Both indices of a control edge are -1."""

    src: Node
    src_output: int
    dst: Node
    dst_input: int


class Site(NamedTuple):
    """Where a new node goes, what it is called, and what must run before it."""

    graph: Graph
    prefix: str = ""
    name: str = ""  # by default, the op type's
    control_inputs: tuple[Node, ...] = ()


class OpType(Strict):
    """What the graph and its file format need to know of an op class. `Op` has the rest."""

    _required: ClassVar[tuple[str, ...]] = ()
    _defaults: ClassVar[Mapping[str, Any]] = {}  # of the optional attrs, as a GraphDef means them
    _node: Node

    def __init_subclass__(cls) -> None:
        if not cls.__name__.startswith("_") and OpType not in cls.__bases__:
            OPS.setdefault(cls.__name__, cls)

    @classmethod
    def _add_node(cls, site: Site, operands: Sequence[Any], attrs: dict[str, Any]) -> Node:
        raise NotImplementedError

    @classmethod
    def _signature(cls, count: int) -> Sequence[tuple[str, str]]:
        """The name of each of `count` inputs, and the attr that holds its dtype."""
        raise NotImplementedError

    @classmethod
    def _from_index(cls, site: Site, x: Output, index: object) -> Output:
        """`x[index]`. Only StridedSlice has it."""
        raise NotImplementedError


OPS: dict[str, type[OpType]] = {}


class _Part(Strict):
    """A part of a graph, which C++ and Java reach through a getter and we through an attribute."""

    __slots__: tuple[str, ...] = ()  # the public fields, each of which is set once

    def _can_set(self, name: str) -> bool:
        if name not in self.__slots__:
            return super()._can_set(name)
        try:
            object.__getattribute__(self, name)
        except AttributeError:
            return True
        return False

    def _instead_of_setting(self, name: str) -> str:
        return "what is built never changes, so build a new op"

    def __call__(self, *arguments: object) -> NoReturn:
        raise TypeError(
            f"this {type(self).__name__} is an attribute, not a method: "
            "read it without parentheses, and set it with ="
        )


class Node(_Part):
    """One op in a graph. Its `name`, `op_type`, `attrs`, `inputs` and `outputs` never change."""

    __slots__ = ("attrs", "control_inputs", "graph", "inputs", "name", "outputs")
    _imported = b""  # the NodeDef that it came from, serialised, without its name, inputs and value
    _has_custom_gradient = False
    _assumed: frozenset[Output] = frozenset()  # the folded tensors whose values `gradients` built into it

    def __init__(
        self,
        graph: Graph,
        op: type[OpType],
        name: str,
        inputs: tuple[Output, ...],
        control_inputs: tuple[Node, ...],
        attrs: dict[str, Any],
        results: list[Spec],
    ) -> None:
        self.graph = graph
        self.name = name
        self.inputs = inputs
        self.control_inputs = control_inputs
        self.attrs: Mapping[str, Any] = MappingProxyType(attrs)
        self.outputs = tuple([Output(self, index, spec) for index, spec in enumerate(results)])
        self._op = op
        self._id = len(graph._nodes)  # ids rise along every edge
        self._consumers: list[Node] = []

    @property
    def op_type(self) -> str:
        return self._op.__name__

    @property
    def in_edges(self) -> list[Edge]:
        data = [Edge(source.node, source.index, self, index) for index, source in enumerate(self.inputs)]
        return data + [Edge(source, -1, self, -1) for source in self.control_inputs]

    @property
    def out_edges(self) -> list[Edge]:
        return [edge for node in dict.fromkeys(self._consumers) for edge in node.in_edges if edge.src is self]

    def _sources(self) -> list[Node]:
        return [*[source.node for source in self.inputs], *self.control_inputs]

    def __repr__(self) -> str:
        return f"<Node {self.name!r} {self.op_type}>"


class Output(_Part):
    """A tensor: one result of a node. In `shape`, None is an unknown size, or an unknown rank."""

    __slots__ = ("dtype", "index", "node", "shape")
    _folded: Folded | None = None

    def __init__(self, node: Node, index: int, spec: Spec) -> None:
        self.node = node
        self.index = index
        self.dtype, self.shape, self._variable = spec

    @property
    def op(self) -> Operation:
        return Operation(self.node)

    @property
    def name(self) -> str:
        return f"{self.node.name}:{self.index}"

    def __getitem__(self, index: Any) -> Output:
        """Build a StridedSlice. An index, a bound or a step may be an integer tensor of no axes."""
        folder, slash, _ = self.node.name.rpartition("/")
        with self.node.graph._all_or_nothing():
            return OPS["StridedSlice"]._from_index(Site(self.node.graph, folder + slash), self, index)

    __iter__ = None  # or `list(output)` would build slices for ever

    def __repr__(self) -> str:
        return f"<Output {self.name!r} {type_name(self.dtype)} {self.shape}>"


@dataclass(frozen=True)
class Operation(_Part):
    """A node, seen as something to run."""

    node: Node

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def inputs(self) -> tuple[Output, ...]:
        return self.node.inputs

    @property
    def outputs(self) -> tuple[Output, ...]:
        return self.node.outputs

    @property
    def input_types(self) -> tuple[np.dtype, ...]:
        return tuple(source.dtype for source in self.inputs)

    @property
    def output_types(self) -> tuple[np.dtype, ...]:
        return tuple(output.dtype for output in self.outputs)


class Input(Strict):
    """An operand: an Output or an op (then `output` is set), or a scalar, list or array (`value`)."""

    output: Output | None
    value: Any

    def __init__(self, source: Any) -> None:
        if isinstance(source, Input):
            source = source.output or source.value
        elif not isinstance(source, Output) and hasattr(source, "as_output"):
            source = source.as_output()
        output = source if isinstance(source, Output) else None
        vars(self).update(output=output, value=None if output else source)
        if self.output is None and as_array("an input", source).dtype.hasobject:
            raise InvalidArgumentError(
                f"an input must be an Output, an op, a scalar, a nested list or an array; got {show(source)}"
            )


class Graph(_Part):
    """The nodes that a root scope, and every scope derived from it, have built."""

    def __init__(self) -> None:
        self._nodes: dict[str, Node] = {}
        self._counters: dict[str, int] = {}  # for each name handed out, the next suffix to try
        self._lock = threading.RLock()
        self._undo: list[Callable[[], Any]] | None = None
        self._imported = b""  # the GraphDef that it came from, serialised, without its nodes

    @property
    def nodes(self) -> tuple[Node, ...]:
        """The nodes in the order in which they were built, so inputs come first."""
        with self._lock:
            return tuple(self._nodes.values())

    def node(self, name: str) -> Node:
        if name not in self._nodes:
            raise InvalidArgumentError(f"the graph has no node named {name!r}")
        return self._nodes[name]

    def _find(self, reference: Any) -> Output | Node:
        """A tensor, or a node if it has no single one, from a name or from any object that stands for it."""
        if isinstance(reference, str):
            name, colon, index = reference.partition(":")
            found: Any = self.node(name)
            if colon and not (index.isdecimal() and int(index) < len(found.outputs)):
                raise InvalidArgumentError(
                    f"there is no tensor {reference!r}: {name!r} has {len(found.outputs)} outputs"
                )
            return found.outputs[int(index or 0)] if found.outputs else found
        found = reference._node if isinstance(reference, OpType) else reference
        if isinstance(found, Operation):
            found = found.node
        elif isinstance(found, Input):
            found = found.output
        if not isinstance(found, Output | Node):
            raise InvalidArgumentError(
                f"expected an op, an Output, an Operation or a name; got {show(reference)}"
            )
        node = found.node if isinstance(found, Output) else found
        if self._nodes.get(node.name) is not node:
            raise InvalidArgumentError(f"node {node.name!r} belongs to another graph")
        return node.outputs[0] if isinstance(reference, OpType) and node.outputs else found

    def _find_node(self, reference: Any) -> Node:
        found = self._find(reference)
        return found.node if isinstance(found, Output) else found

    def _find_output(self, reference: Any) -> Output:
        found = self._find(reference)
        if isinstance(found, Node):
            raise InvalidArgumentError(f"{found.name!r} is an operation; a tensor is needed here")
        return found

    @contextlib.contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """A transaction: if the block raises, the nodes and names that it added are removed."""
        with self._lock:
            outer = self._undo
            undo = self._undo = [] if outer is None else outer
            start = len(undo)
            try:
                yield
            except BaseException:
                while len(undo) > start:
                    undo.pop()()
                raise
            finally:
                self._undo = outer

    def _set_counter(self, name: str, suffix: int) -> None:
        before = self._counters.get(name)
        self._counters[name] = suffix
        if self._undo is not None:
            self._undo.append(
                lambda: self._counters.pop(name) if before is None else self._counters.update({name: before})
            )

    def _unique(self, base: str) -> str:
        with self._lock:
            name = base
            suffix = self._counters.get(base, 1)
            while name in self._counters or name in self._nodes:
                name = f"{base}_{suffix}"
                suffix = suffix + 1
            self._set_counter(name, 1)
            self._set_counter(base, suffix)
            return name

    def _add(self, node: Node) -> None:
        if not _NAME.fullmatch(node.name):
            raise InvalidArgumentError(f"a node's name must match {_NAME.pattern}")
        if node.name in self._nodes:
            raise InvalidArgumentError("the graph already has a node of this name")
        self._nodes[node.name] = node
        for source in node._sources():
            source._consumers.append(node)
        assert self._undo is not None
        self._undo.append(self._remove_last)

    def _remove_last(self) -> None:
        _, node = self._nodes.popitem()
        for source in node._sources():
            source._consumers.pop()


def error_at_node(name: str, op_type: str, error: StridewiseError) -> StridewiseError:
    return type(error)(f"node {name!r} ({op_type}): {error}")


def as_list(items: Any) -> Any:
    return items if isinstance(items, list | tuple) else [items]


def type_name(dtype: np.dtype) -> str:
    return str(dtype.names[0] if dtype in (RESOURCE, UNKNOWN) else dtype)  # type: ignore[index]


def ancestors(roots: list[Node], sources: Callable[[Node], list[Node]]) -> list[Node]:
    """The roots and all that they depend on, inputs first."""
    seen = set(roots)
    stack = list(roots)
    while stack:
        for source in sources(stack.pop()):
            if source not in seen:
                seen.add(source)
                stack.append(source)
    return sorted(seen, key=lambda node: node._id)
