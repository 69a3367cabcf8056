"""Scope: where an op is built, what it is called, and what must run before it."""

from dataclasses import dataclass, replace
from typing import Any

from ..common.checks import show
from ..errors import InvalidArgumentError
from ._attributes import Strict
from ._exporting import to_graph_def
from ._importing import from_graph_def
from ._nodes import Graph, Node, as_list


def _text(name: Any) -> str:
    if not isinstance(name, str | bytes):
        raise InvalidArgumentError(f"a name must be a string, got {show(name)}")
    return name.decode(errors="replace") if isinstance(name, bytes) else name


@dataclass(frozen=True, eq=False)
class Scope(Strict):
    """The graph, the name prefix and the control dependencies with which ops are built.

    Start with `Scope.new_root_scope()`. Every scope derived from it shares its graph.

    Examples:
        >>> from stridewise.graph import ops
        >>> scope = Scope.new_root_scope().new_sub_scope("layer")
        >>> ops.Const(scope.with_op_name("bias"), [[1.0, 2.0]]).output.node.name
        'layer/bias'
    """

    graph: Graph
    _prefix: str = ""
    _op_name: str = ""
    _control_inputs: tuple[Node, ...] = ()

    @classmethod
    def new_root_scope(cls) -> "Scope":
        return cls(Graph())

    def new_sub_scope(self, name: str | bytes) -> "Scope":
        """A scope whose ops are called `name/...`."""
        prefix = f"{self.graph._unique(self._prefix + _text(name))}/" if _text(name) else self._prefix
        return replace(self, _prefix=prefix, _op_name="")

    def with_op_name(self, name: str | bytes) -> "Scope":
        """A scope whose op gets exactly this name, which must be free."""
        return replace(self, _op_name=_text(name))

    def with_control_dependencies(self, *dependencies: Any) -> "Scope":
        """A scope whose ops run after these: ops, Operations, Outputs, or lists of them."""
        flat = [item for entry in dependencies for item in as_list(entry)]
        nodes = dict.fromkeys([*self._control_inputs, *map(self.graph._find_node, flat)])
        return replace(self, _control_inputs=tuple(nodes))

    def with_no_control_dependencies(self) -> "Scope":
        return replace(self, _control_inputs=())

    def get_unique_name_for_op(self, default_name: str | bytes) -> str:
        """A free name, which no later default name will take."""
        return self.graph._unique(self._prefix + (self._op_name or _text(default_name)))

    def to_graph_def(self) -> Any:
        """The whole graph as a `GraphDef` message. Needs the `graphdef` extra.

        Nodes that TensorFlow would refuse, such as a MaxPool3D of float64, are listed in an error.
        """
        return to_graph_def(self.graph)

    @classmethod
    def from_graph_def(cls, graph_def: Any, *, strict: bool = True) -> "Scope":
        """A new root scope that holds a `GraphDef`, given as a message, as bytes or as text.

        Calls of functions are inlined. A node that cannot be built is an error, unless `strict` is false:
        then it has the op type "Unsupported", its outputs can be fed, and only a run that needs it fails.
        """
        return cls(from_graph_def(graph_def, strict))
