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
from ._nodes import OPS, UNKNOWN, Graph, Output, Site, about
from ._operands import FIXED_TYPES
from ._protos import read_attr, tensor_bytes, type_in
from ._unsupported import add_unsupported, refuse_ops

_MAX_OUTPUTS = 2**16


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
    for name, own in sources.items():
        if missing := [source for source in own if source not in by_name]:
            raise InvalidArgumentError(
                f"node {name!r} reads {missing}, which the GraphDef lacks; is it truncated?"
            )
        in_order = in_order and seen.issuperset(own)
        seen.add(name)
    try:
        order = sources if in_order else graphlib.TopologicalSorter(sources).static_order()
        return [by_name[name] for name in order]
    except graphlib.CycleError as error:
        raise InvalidArgumentError(f"the GraphDef has a cycle, through {show(error.args[1])}") from None


def _types_as_read(protos: Sequence[NodeEntry]) -> dict[str, dict[int, np.dtype]]:
    """For each node, the outputs that others read, with their dtypes as far as those others tell them."""
    types: dict[str, dict[int, np.dtype]] = defaultdict(dict)
    for proto in protos:
        sources = _data_inputs(proto)
        attrs = [""] * len(sources)
        with contextlib.suppress(KeyError, InvalidArgumentError):
            attrs = [attr for _, attr in OPS[proto.op]._signature(len(sources))]
        for source, attr in zip(sources, attrs):
            name, _, index = source.partition(":")
            number = min(int(index), _MAX_OUTPUTS) if index.isdecimal() else 0
            dtype = FIXED_TYPES.get(attr, type_in(proto, attr))
            if dtype is not None or number not in types[name]:
                types[name][number] = UNKNOWN if dtype is None else dtype
    return types


def _build(site: Site, proto: NodeEntry, operands: list[Output]) -> None:
    op = OPS[proto.op]
    attrs = dict(OPS[proto.op]._defaults)
    try:
        if missing := [name for name in op._required if name not in proto.attr]:
            raise InvalidArgumentError(f"it lacks the attrs {missing}")
        if untyped := [tensor.name for tensor in operands if tensor.dtype == UNKNOWN]:
            raise InvalidArgumentError(f"the dtype of its input {untyped[0]!r} is not supported")
        attrs |= {name: read_attr(proto.attr[name]) for name in (*op._required, *attrs) if name in proto.attr}
    except InvalidArgumentError as error:
        raise about(proto.name, proto.op, error) from None
    op._add_node(site, operands, attrs)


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
    types = {} if strict else _types_as_read(protos)
    for proto in _inputs_first(protos):
        try:
            operands = [graph._find_output(source) for source in _data_inputs(proto)]
        except InvalidArgumentError as error:
            raise about(proto.name, proto.op, error) from None
        controls = dict.fromkeys(graph._find_node(s[1:]) for s in proto.input if s.startswith("^"))
        site = Site(graph, "", proto.name, tuple(controls))
        reason = ""
        if proto.op in OPS:
            try:
                _build(site, proto, operands)
                continue
            except InvalidArgumentError as error:
                if strict:
                    raise
                reason = str(error)
        own = types[proto.name]
        dtypes = [own.get(index, UNKNOWN) for index in range(max(own, default=0) + 1)]
        add_unsupported(site, proto.op, reason, operands, dtypes)
    return graph
