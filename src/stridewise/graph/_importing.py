"""A graph from a GraphDef."""

import contextlib
import graphlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..common.checks import show
from ..errors import InvalidArgumentError
from ._files import MAX_BYTES, check_bytes, parse
from ._functions import NodeEntry, inlined
from ._nodes import OPS, UNKNOWN, Graph, Node, Output, Site, error_at_node
from ._operands import FIXED_TYPES
from ._protos import FIRST_WITH_SCALAR_PLACEHOLDERS, read_attr, tensor_bytes, type_in
from ._unsupported import add_unsupported, refuse_ops

_MAX_OUTPUTS = 2**16
# Attrs of TensorFlow's that change no result here. So do all that start with an underscore.
_IGNORED_ATTRS = {
    "AssignVariableOp": ("validate_shape",),
    "Const": ("dtype",),
    "Equal": ("incompatible_shape_error",),
    "IdentityN": ("T",),
    "NotEqual": ("incompatible_shape_error",),
    "VarHandleOp": ("allowed_devices", "debug_name"),
}


def _data_inputs(proto: NodeEntry) -> list[str]:
    return [source for source in proto.input if not source.startswith("^")]


def _inputs_first(protos: Sequence[NodeEntry]) -> list[NodeEntry]:
    by_name = {}
    for proto in protos:
        if proto.name in by_name or not proto.name:
            raise InvalidArgumentError(
                f"the GraphDef has a node whose name is empty or repeated: {proto.name!r}"
            )
        by_name[proto.name] = proto
    sources = {p.name: [source.lstrip("^").partition(":")[0] for source in p.input] for p in protos}
    for proto in protos:
        if proto.op == "NextIteration":  # it closes a loop of TensorFlow 1, which is not supported anyway
            sources[proto.name] = []
            by_name[proto.name] = proto._replace(input=())
    seen: set[str] = set()
    in_order = True
    for name, needed in sources.items():
        if missing := [source for source in needed if source not in by_name]:
            raise InvalidArgumentError(
                f"node {name!r} reads {missing}, which the GraphDef lacks; is it truncated?"
            )
        in_order = in_order and seen.issuperset(needed)
        seen.add(name)
    try:
        order = sources if in_order else graphlib.TopologicalSorter(sources).static_order()
        return [by_name[name] for name in order]
    except graphlib.CycleError as error:
        raise InvalidArgumentError(f"the GraphDef has a cycle, through {show(error.args[1])}") from None


def _types_as_read(protos: Sequence[NodeEntry]) -> dict[str, dict[int, np.dtype]]:
    """For each node, the outputs that others read, with their dtypes where the readers declare them."""
    types: dict[str, dict[int, np.dtype]] = defaultdict(dict)
    for proto in protos:
        sources = _data_inputs(proto)
        attrs = [""] * len(sources)
        with contextlib.suppress(KeyError, InvalidArgumentError):
            attrs = [attr for _, attr in OPS[proto.op]._signature(len(sources))]
        for source, attr in zip(sources, attrs, strict=True):
            name, _, index = source.partition(":")
            number = min(int(index), _MAX_OUTPUTS) if index.isdecimal() else 0
            dtype = FIXED_TYPES.get(attr, type_in(proto, attr))
            if dtype is not None or number not in types[name]:
                types[name][number] = UNKNOWN if dtype is None else dtype
    return types


def _check_attr_names(proto: NodeEntry, input_count: int) -> None:
    """Refuse a mistyped or misplaced attr. A false one passes, as a later TensorFlow may add it."""
    op = OPS[proto.op]
    types = {attr for _, attr in op._signature(input_count)} - set(FIXED_TYPES)
    known = {*op._required, *op._defaults, *types, *_IGNORED_ATTRS.get(proto.op, ())}
    for name in sorted(set(proto.attr) - known - {"N"}):
        kind = proto.attr[name].WhichOneof("value")
        is_off = kind in ("b", "i", "s") and not getattr(proto.attr[name], kind)
        if not name.startswith("_") and not is_off:
            raise InvalidArgumentError(f"it has no attr {name!r}; its attrs are {sorted(known)}")


def _serialised_remainder(proto: NodeEntry) -> bytes:
    """The fields that an export restores: all but the name, the op, the inputs and a constant's value."""
    remainder = type(proto.message)()
    remainder.CopyFrom(proto.message)
    for field in ("name", "op", "input"):
        remainder.ClearField(field)
    remainder.attr.pop("value", None)
    remainder.device = proto.device
    if proto.colocated is not None and "_class" in remainder.attr:
        remainder.attr["_class"].list.s[:] = [group.encode() for group in proto.colocated]
    return remainder.SerializeToString()


def _serialised_header(graph_def: Any) -> bytes:
    """The versions, the library and the debug information."""
    fields = {field.name: value for field, value in graph_def.ListFields() if field.name != "node"}
    return type(graph_def)(**fields).SerializeToString()


def _build(site: Site, proto: NodeEntry, operands: list[Output], producer: int) -> Node:
    op = OPS[proto.op]
    attrs = dict(OPS[proto.op]._defaults)
    try:
        if missing := [name for name in op._required if name not in proto.attr]:
            raise InvalidArgumentError(f"it lacks the attrs {missing}")
        _check_attr_names(proto, len(operands))
        if untyped := [tensor.name for tensor in operands if tensor.dtype == UNKNOWN]:
            raise InvalidArgumentError(f"the dtype of its input {untyped[0]!r} is not supported")
        attrs |= {name: read_attr(proto.attr[name]) for name in (*op._required, *attrs) if name in proto.attr}
    except InvalidArgumentError as error:
        raise error_at_node(proto.name, proto.op, error) from None
    if proto.op == "Placeholder" and producer < FIRST_WITH_SCALAR_PLACEHOLDERS:
        attrs["shape"] = attrs["shape"] or None
    return op._add_node(site, operands, attrs)


def from_graph_def(graph_def: Any, strict: bool) -> Graph:
    if isinstance(graph_def, str | bytes):
        graph_def = parse(graph_def.encode() if isinstance(graph_def, str) else graph_def, "graph_def")
    if type(graph_def).__name__ != "GraphDef":
        raise InvalidArgumentError(
            f"graph_def must be a GraphDef message, its bytes or its text; got {show(graph_def)}"
        )
    protos = inlined(graph_def)
    refuse_ops("the GraphDef has", [proto.op for proto in protos if strict and proto.op not in OPS])
    constants = sum(tensor_bytes(proto.attr["value"].tensor) for proto in protos if "value" in proto.attr)
    check_bytes("the GraphDef, with its constants filled in,", constants, MAX_BYTES)
    graph = Graph()
    graph._imported = _serialised_header(graph_def)
    types = {} if strict else _types_as_read(protos)
    for proto in _inputs_first(protos):
        try:
            operands = [graph._find_output(source) for source in _data_inputs(proto)]
        except InvalidArgumentError as error:
            raise error_at_node(proto.name, proto.op, error) from None
        controls = dict.fromkeys(graph._find_node(s[1:]) for s in proto.input if s.startswith("^"))
        site = Site(graph, "", proto.name, tuple(controls))
        reason = ""
        if proto.op in OPS:
            try:
                node = _build(site, proto, operands, graph_def.versions.producer)
                node._imported = _serialised_remainder(proto)
                node._has_custom_gradient = "_gradient_op_type" in proto.attr
                continue
            except InvalidArgumentError as error:
                if strict:
                    raise
                reason = str(error)
        as_read = types[proto.name]
        dtypes = [as_read.get(index, UNKNOWN) for index in range(max(as_read, default=0) + 1)]
        add_unsupported(site, proto.op, reason, operands, dtypes)
    return graph
