"""Reverse-mode differentiation, by adding nodes."""

from collections import defaultdict
from typing import Any

from ..common.checks import check_dtype, check_shape
from ..common.dtypes import FLOATS
from ..errors import InvalidArgumentError
from . import ops
from ._derivatives import filled_like, input_gradients
from ._nodes import RESOURCE, UNKNOWN, Input, Node, Output, ancestors, as_list
from ._operands import SHAPING_ATTRS
from ._scope import Scope
from ._unsupported import Unsupported


def _has_gradient(tensor: Output) -> bool:
    return tensor.dtype in FLOATS or tensor.dtype in (RESOURCE, UNKNOWN)


def _seed(scope: Scope, output: Output, given: Any) -> Output:
    if output.dtype not in FLOATS:
        raise InvalidArgumentError(f"{output.name!r} has dtype {output.dtype}; only floats have gradients")
    if given is None:
        return filled_like(scope, output, 1)
    operand = Input(given)
    name = f"grad_outputs for {output.name!r}"
    seed = scope.graph._find_output(operand.output or ops.Const(scope, operand.value, output.dtype))
    check_dtype(name, seed.dtype, output.dtype)
    check_shape(name, seed.shape, output.shape, "that output's")
    return seed


def _assumed(nodes: list[Node]) -> frozenset[Output]:
    """The folded axes, sizes and bounds that shaped these nodes, and what those were folded from."""
    assumed: set[Output] = set()
    for node in reversed(nodes):
        if not assumed.isdisjoint(node.outputs):
            assumed.update(source for source in node.inputs if source._folded)
        elif any(source._folded for source in node.inputs) and node._op is not Unsupported:
            operands = zip(node.inputs, node._op._signature(len(node.inputs)), strict=True)
            assumed.update(
                source for source, (_, attr) in operands if source._folded and attr in SHAPING_ATTRS
            )
    return frozenset(assumed)


def gradients(scope: Scope, outputs: Any, inputs: Any, grad_outputs: Any = None) -> list[Output]:
    """Add the nodes for the gradient of the sum of `outputs`, and return one tensor for each of `inputs`.

    `grad_outputs` has a seed for each output; None stands for ones. An input may be a variable's
    handle, which collects from all its reads.

    Examples:
        >>> from stridewise.graph import Scope, Session, ops
        >>> scope = Scope.new_root_scope()
        >>> x = ops.Const(scope, [[1.0, 2.0], [3.0, 4.0]])
        >>> (slope,) = gradients(scope, [ops.Square(scope, x)], [x])
        >>> Session(scope).run(slope).tolist()
        [[2.0, 4.0], [6.0, 8.0]]
    """
    graph = scope.graph
    if not isinstance(outputs, list | tuple):
        outputs = [outputs]
        grad_outputs = [grad_outputs]
    ends = list(map(graph._find_output, outputs))
    starts = list(map(graph._find_output, as_list(inputs)))
    seeds = [None] * len(ends) if grad_outputs is None else grad_outputs
    if not isinstance(seeds, list | tuple) or len(seeds) != len(ends):
        raise InvalidArgumentError(
            f"grad_outputs must be a list with one entry for each of the {len(ends)} outputs"
        )

    nodes = ancestors([end.node for end in ends], lambda node: [source.node for source in node.inputs])
    varying = set(filter(_has_gradient, starts))
    for node in nodes:
        if not varying.isdisjoint(node.inputs):
            varying.update(filter(_has_gradient, node.outputs))

    with graph._all_or_nothing():
        count_before = len(graph._nodes)
        scope = scope.new_sub_scope("gradients")
        terms: dict[Output, list[Output]] = defaultdict(list)

        def total(tensor: Output) -> Output:
            if len(terms[tensor]) > 1:
                terms[tensor] = [ops.AddN(scope, terms[tensor]).output]
            return terms[tensor][0]

        for end, given in zip(ends, seeds, strict=True):
            terms[end].append(_seed(scope, end, given))
        for node in reversed(nodes):
            if any(output in terms for output in node.outputs) and not varying.isdisjoint(node.inputs):
                grads = [total(output) if output in terms else None for output in node.outputs]
                rules = input_gradients(scope, node, grads)  # the last inputs may have none
                for source, rule in zip(node.inputs, rules, strict=False):
                    if rule is not None and source in varying:
                        terms[source].append(graph._find_output(rule()))
        if unreached := [start.name for start in starts if start not in terms]:
            raise InvalidArgumentError(f"no gradient reaches {unreached} from {[end.name for end in ends]}")
        results = [total(start) for start in starts]
        assumed = _assumed(nodes).union(*{node._assumed for node in nodes})
        for node in graph.nodes[count_before:]:
            node._assumed = assumed
        return results
