"""Inlines the calls in a GraphDef: a function's nodes join the graph, under the name of the call."""

import graphlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..errors import InvalidArgumentError
from ._nodes import OPS

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_MAX_NODES = 2**20  # nested calls let a small file expand to any number


class NodeEntry(NamedTuple):
    """A NodeDef's fields. `attr` is that of the message, so that no constant is copied."""

    name: str
    op: str
    input: Sequence[str]
    attr: Mapping[str, Any]
    device: str
    message: Any  # the NodeDef itself
    colocated: Sequence[str] | None = None  # in a function, its attr `_class` with the graph's names


def _callee(node: NodeEntry, library: Mapping[str, Any]) -> str | None:
    if node.op not in _CALLS:
        return None
    name = node.attr["f"].func.name if "f" in node.attr else ""
    if name not in library:
        raise InvalidArgumentError(f"node {node.name!r} calls {name!r}, which the GraphDef's library lacks")
    return name


def _check_size(nodes: Iterable[NodeEntry], library: Mapping[str, Any]) -> None:
    callees = {
        name: [_callee(node, library) for node in function.node_def] for name, function in library.items()
    }
    sizes: dict[str | None, int] = {None: 0}
    try:
        for name in filter(None, graphlib.TopologicalSorter(callees).static_order()):
            sizes[name] = sum(1 + sizes[callee] for callee in callees[name])
    except graphlib.CycleError as error:
        raise InvalidArgumentError(f"the function {error.args[1][0]!r} calls itself; it must not") from None
    if (count := sum(sizes[_callee(node, library)] for node in nodes)) > _MAX_NODES:
        raise InvalidArgumentError(f"the GraphDef's calls add {count} nodes; the limit is {_MAX_NODES}")


def _body(call: NodeEntry, function: Any) -> Iterator[NodeEntry]:
    """The function's nodes, and then one with the call's name that passes on their results."""
    signature = function.signature
    ops = {node.name: node.op for node in function.node_def}
    controls = [source for source in call.input if source.startswith("^")]
    given = [source for source in call.input if not source.startswith("^")]
    if len(given) != len(signature.input_arg) or any(
        r.name not in function.ret for r in signature.output_arg
    ):
        raise InvalidArgumentError(f"node {call.name!r} does not fit the signature of {signature.name!r}")
    arguments = {parameter.name: source for parameter, source in zip(signature.input_arg, given, strict=True)}

    def graph_name(source: str) -> str:
        """The graph's name for a function's tensor, which is a parameter or `node:result:index`."""
        name, _, rest = source.lstrip("^").partition(":")
        if source.startswith("^"):
            return "^" + arguments.get(name, f"{call.name}/{name}").partition(":")[0]
        if name in arguments and not rest:
            return arguments[name]
        result, _, index = rest.partition(":")
        first = getattr(getattr(OPS.get(ops.get(name, "")), result, None), "index", 0)
        return f"{call.name}/{name}:{first + int(index) if index.isdecimal() else rest}"

    for node in function.node_def:
        groups = node.attr["_class"].list.s if "_class" in node.attr else ()
        partners = [group.decode(errors="replace").removeprefix("loc:@") for group in groups]
        yield NodeEntry(
            f"{call.name}/{node.name}",
            node.op,
            [*map(graph_name, node.input), *controls],
            node.attr,
            node.device or call.device,
            node,
            ["loc:@" + graph_name(f"^{name}")[1:] for name in partners if name in ops or name in arguments],
        )
    results = [graph_name(function.ret[result.name]) for result in signature.output_arg]
    effects = [f"^{call.name}/{name}" for name in sorted(function.control_ret.values())]
    op = "IdentityN" if results else "NoOp"
    yield NodeEntry(call.name, op, [*results, *effects, *controls], {}, call.device, type(call.message)())


def inlined(graph_def: Any) -> list[NodeEntry]:
    """The nodes of a GraphDef, with no call among them."""
    library = {function.signature.name: function for function in graph_def.library.function}
    waiting = [
        NodeEntry(node.name, node.op, node.input, node.attr, node.device, node)
        for node in reversed(graph_def.node)
    ]
    _check_size(waiting, library)
    nodes = []
    while waiting:
        node = waiting.pop()
        if (name := _callee(node, library)) is None:
            nodes.append(node)
        else:
            waiting += reversed([*_body(node, library[name])])
    return nodes
