"""The fallback for a node of a GraphDef that cannot be built. Only a run that needs it fails."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..errors import InvalidArgumentError
from ._nodes import Node, OpType, Output, Site, Spec


class Unsupported(OpType):
    """An imported node that cannot run.

    Its attrs are the GraphDef's `op`, and the `reason`, which is empty if there is no such op here.
    """


def add_unsupported(
    site: Site, op: str, reason: str, inputs: Sequence[Output], dtypes: Sequence[np.dtype]
) -> None:
    attrs = {"op": op, "reason": reason}
    specs = [Spec(dtype, None) for dtype in dtypes]
    with site.graph._all_or_nothing():
        site.graph._add(
            Node(site.graph, Unsupported, site.name, (*inputs,), site.control_inputs, attrs, specs)
        )


def refuse_ops(who: str, ops: Iterable[str]) -> None:
    if listed := ", ".join(map(repr, sorted(set(ops)))):
        raise InvalidArgumentError(f"{who} ops that are not supported: {listed}")


def check_supported(nodes: Sequence[Node], who: str) -> None:
    attrs = [node.attrs for node in nodes if node._op is Unsupported]
    refuse_ops(who, [entry["op"] for entry in attrs if not entry["reason"]])
    if attrs:
        raise InvalidArgumentError(attrs[0]["reason"])
