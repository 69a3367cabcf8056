"""Graphs to and from GraphDef, binary or text, without TensorFlow."""

import graphlib
from pathlib import Path
from typing import Any

from ..checks import show
from ..errors import InvalidArgumentError, _import_extra
from ..files import PathLike, reading, replacing
from ._nodes import OPS, Graph, Site, about
from ._protos import read_attr, tensor_bytes, write_attr

_MAX_BYTES = 2**31 - 1  # protobuf's own limit
_MAX_TEXT_BYTES = 2**26  # text is parsed at about a megabyte a second
_PRODUCER = 1000  # under 22, TensorFlow would read a scalar placeholder's shape as unknown
_TEXT_SUFFIXES = (".pbtxt", ".txt", ".textproto", ".txtpb")


def _new_message() -> Any:
    return _import_extra("tensorboard.compat.proto.graph_pb2", "graphdef").GraphDef()


def _check_bytes(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise InvalidArgumentError(f"{what} is too large: {size} bytes, and the limit is {limit}")


def to_graph_def(graph: Graph) -> Any:
    message, nodes = _new_message(), graph.nodes
    ours = [
        n
        for n in nodes
        if not n._op._in_tensorflow or (n.op_type == "MaxPoolGradGrad" and n.attrs["explicit_paddings"])
    ]
    if ours:
        listed = ", ".join(f"{node.name!r} ({node.op_type})" for node in ours)
        raise InvalidArgumentError(
            f"TensorFlow has no op for these second derivatives, so they cannot be exported: {listed}"
        )
    message.versions.producer = _PRODUCER
    for node in nodes:
        proto = message.node.add(name=node.name, op=node.op_type)
        proto.input.extend(source.name.removesuffix(":0") for source in node.inputs)
        proto.input.extend(f"^{source.name}" for source in node.control_inputs)
        for name, value in node.attrs.items():
            if name != "broadcast" and not (name == "explicit_paddings" and not value):
                write_attr(proto.attr[name], name, value)
    return message


def _parse(data: bytes, name: Any) -> Any:
    message = _new_message()
    # Binary has control bytes among its first few: the tags of a node's fields.
    start = data[:4096]
    is_utf16 = data[:2] in (b"\xff\xfe", b"\xfe\xff")
    is_text = is_utf16 or not any(byte < 32 and byte not in b"\t\n\r" for byte in start)
    _check_bytes(str(name), len(data), _MAX_TEXT_BYTES if is_text else _MAX_BYTES)
    with reading(name, "a GraphDef"):
        if is_text:
            text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
            _import_extra("google.protobuf.text_format", "graphdef").Parse(text, message)
        else:
            message.ParseFromString(data)
    return message


def read_graph_def(path: PathLike) -> Any:
    """The `GraphDef` message in a binary or a text file, for `Scope.from_graph_def`."""
    _check_bytes(str(path), Path(path).stat().st_size, _MAX_BYTES)
    message = _parse(Path(path).read_bytes(), path)
    if not message.node:
        raise InvalidArgumentError(f"{path} holds no nodes: it is empty, truncated or not a GraphDef")
    return message


def write_graph_def(graph_def: Any, path: PathLike, *, as_text: bool | None = None) -> None:
    """Write a `GraphDef` message, whole or not at all. By default a name such as `x.pbtxt` gets text."""
    if not hasattr(graph_def, "SerializeToString"):
        raise InvalidArgumentError(
            f"graph_def must be a message, such as scope.to_graph_def(); got {show(graph_def)}"
        )
    if Path(path).suffix.lower() in _TEXT_SUFFIXES if as_text is None else as_text:
        data = _import_extra("google.protobuf.text_format", "graphdef").MessageToString(graph_def).encode()
    else:
        data = graph_def.SerializeToString(deterministic=True)
    with replacing(path) as draft:
        draft.write_bytes(data)


def _inputs_first(protos: Any) -> list[Any]:
    by_name = {}
    for proto in protos:
        if proto.name in by_name or not proto.name:
            raise InvalidArgumentError(
                f"the GraphDef has a node whose name is empty or repeated: {proto.name!r}"
            )
        by_name[proto.name] = proto
    sources = {p.name: [source.lstrip("^").partition(":")[0] for source in p.input] for p in protos}
    seen: set[str] = set()
    in_order = True
    for name, own in sources.items():
        if missing := [source for source in own if source not in by_name]:
            raise InvalidArgumentError(
                f"node {name!r} reads {missing}, which the GraphDef lacks; is it truncated?"
            )
        in_order = in_order and seen.issuperset(own)
        seen.add(name)
    try:
        return [
            by_name[name]
            for name in (sources if in_order else graphlib.TopologicalSorter(sources).static_order())
        ]
    except graphlib.CycleError as error:
        raise InvalidArgumentError(f"the GraphDef has a cycle, through {show(error.args[1])}") from None


def from_graph_def(graph_def: Any) -> Graph:
    if isinstance(graph_def, str | bytes):
        graph_def = _parse(graph_def.encode() if isinstance(graph_def, str) else graph_def, "graph_def")
    if type(graph_def).__name__ != "GraphDef":
        raise InvalidArgumentError(
            f"graph_def must be a GraphDef message, its bytes or its text; got {show(graph_def)}"
        )
    if unsupported := sorted({proto.op for proto in graph_def.node} - OPS.keys()):
        raise InvalidArgumentError(
            f"the GraphDef has ops that are not supported: {', '.join(map(repr, unsupported))}"
        )
    constants = sum(
        tensor_bytes(proto.attr["value"].tensor) for proto in graph_def.node if "value" in proto.attr
    )
    _check_bytes("the GraphDef, with its constants filled in,", constants, _MAX_BYTES)
    graph = Graph()
    for proto in _inputs_first(graph_def.node):
        op, attrs = OPS[proto.op], dict(OPS[proto.op]._defaults)
        try:
            if missing := [name for name in op._required if name not in proto.attr]:
                raise InvalidArgumentError(f"it lacks the attrs {missing}")
            attrs |= {
                name: read_attr(proto.attr[name]) for name in (*op._required, *attrs) if name in proto.attr
            }
            operands = [graph._find_output(source) for source in proto.input if not source.startswith("^")]
        except InvalidArgumentError as error:
            raise about(proto.name, proto.op, error) from None
        controls = dict.fromkeys(graph._find_node(s[1:]) for s in proto.input if s.startswith("^"))
        op._add_node(Site(graph, "", proto.name, tuple(controls)), operands, attrs)
    return graph
