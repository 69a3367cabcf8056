"""A GraphDef from a graph, if TensorFlow can run it."""

from collections.abc import Collection
from typing import Any

import numpy as np

from ..common.dtypes import FLOAT64, INT32, INTEGERS
from ..errors import InvalidArgumentError
from ..geometry.slices import MASKS
from ._files import new_message
from ._nodes import Graph, Node
from ._protos import FIRST_WITH_SCALAR_PLACEHOLDERS, write_attr
from ._unsupported import check_supported
from ._variable import identity_of

_PRODUCER = 1000
_NOT_IN_TENSORFLOW = ("Dilation2DGatherInput", "Dilation2DGatherFilter")
_ARGMAX_GRADIENTS = ("MaxPoolGradWithArgmax", "MaxPoolGradGradWithArgmax")
_UNSIGNED = {dtype for dtype in INTEGERS if dtype.kind == "u"}
# The dtypes that we compute in, but for which TensorFlow has no kernel on any device.
_NO_KERNEL: dict[str, Collection[np.dtype]] = {
    **dict.fromkeys(("Abs", "MatMul", "Neg", "Pow", "Sign"), _UNSIGNED),
    **dict.fromkeys(("MaxPool", "MaxPoolV2"), (np.dtype("u4"), np.dtype("u8"))),
    **dict.fromkeys(("MaxPool3D", "MaxPool3DGrad", "MaxPool3DGradGrad"), (*INTEGERS, FLOAT64)),
    "Tile": (np.dtype("u2"),),
    "Add": _UNSIGNED - {np.dtype("u1")},
    "MaxPoolGradGradWithArgmax": INTEGERS,
    "SquaredDifference": {*_UNSIGNED, np.dtype("i1"), np.dtype("i2")},
}
_MAX_RANK = 8
_LIMITED_IN_RANK = ("Pad", "PadV2", "ReverseV2", "Tile")  # and the slices


def _attrs_of(node: Node) -> dict[str, Any]:
    attrs = dict(node.attrs)
    attrs.pop("broadcast", None)
    for name in ("explicit_paddings", "container", "grad_a", "grad_b"):  # which older versions lack
        if not attrs.get(name):
            attrs.pop(name, None)
    if node.op_type == "VarHandleOp":  # in TensorFlow, all unnamed handles share one variable
        _, attrs["shared_name"] = identity_of(node)
    if "begin_mask" in attrs:  # TensorFlow reads int32, and only the bits of a slice's entries count
        attrs |= {mask: (attrs[mask] + 2**31) % 2**32 - 2**31 for mask in MASKS}
    return attrs


def _refusal_reason(node: Node) -> str | None:
    """Why TensorFlow would refuse a node."""
    op = node.op_type
    attrs = node.attrs
    amounts = node.attrs.get("explicit_paddings")
    if op in _NOT_IN_TENSORFLOW or (op == "MaxPoolGradGrad" and amounts):
        return "it has no op for this second derivative"
    if attrs.get("T") in _NO_KERNEL.get(op, ()):
        return f"it has no kernel for {attrs['T']}"
    if attrs.get("TInput", attrs.get("T")) != attrs.get("T"):
        return f"it has no kernel for a {attrs['T']} gradient of a {attrs['TInput']} input"
    if op in _ARGMAX_GRADIENTS and attrs["Targmax"] == INT32:
        return "it needs an int64 argmax"
    if op == "ConcatV2" and attrs["N"] < 2:
        return "it needs two tensors or more"
    if amounts and any(amount >= attrs["ksize"][i // 2] for i, amount in enumerate(amounts)):
        return "its padding must be smaller than the window"
    if any(entry >= 2**31 for name in ("ksize", "strides", "rates") for entry in attrs.get(name, ())):
        return "its sizes, strides and rates must fit int32"
    rank = max(len(tensor.shape or ()) for tensor in (*node.inputs, *node.outputs)) if node.inputs else 0
    if rank > _MAX_RANK and ("begin_mask" in attrs or op in _LIMITED_IN_RANK):
        return f"it takes at most {_MAX_RANK} axes"
    return None


def to_graph_def(graph: Graph) -> Any:
    message = new_message()
    nodes = graph.nodes
    check_supported(nodes, "the graph has")
    if refused := [f"{n.name!r} ({n.op_type}): {why}" for n in nodes if (why := _refusal_reason(n))]:
        raise InvalidArgumentError(
            f"these nodes cannot be exported, since TensorFlow would refuse them: {'; '.join(refused)}"
        )
    message.MergeFromString(graph._imported)
    if message.versions.producer < FIRST_WITH_SCALAR_PLACEHOLDERS:
        message.versions.producer = _PRODUCER
    for node in nodes:
        proto = message.node.add(name=node.name, op=node.op_type)
        proto.MergeFromString(node._imported)
        proto.input.extend(source.name.removesuffix(":0") for source in node.inputs)
        proto.input.extend(f"^{source.name}" for source in node.control_inputs)
        for name, value in _attrs_of(node).items():
            proto.attr[name].Clear()
            write_attr(proto.attr[name], name, value)
    return message
