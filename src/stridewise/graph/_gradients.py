"""Reverse-mode differentiation, by adding nodes."""

from collections import defaultdict
from typing import Any, cast

from ..checks import check_dtype, check_shape
from ..dtypes import FLOATS
from ..errors import InvalidArgumentError
from . import ops
from ._nodes import RESOURCE, Input, Output, ancestors, as_list
from ._op import Op
from ._scope import Scope
from .ops._arithmetic import ones_like


def _seed(scope: Scope, output: Output, given: Any) -> Output:
    if output.dtype not in FLOATS:
        raise InvalidArgumentError(f"{output.name!r} has dtype {output.dtype}; only floats have gradients")
    if given is None:
        return ones_like(scope, output)
    operand, name = Input(given), f"grad_outputs for {output.name!r}"
    seed = scope.graph._find_output(operand.output or ops.Const(scope, operand.value, output.dtype))
    check_dtype(name, seed.dtype, output.dtype)
    check_shape(name, seed.shape, output.shape, "that output's")
    return seed


def gradients(scope: Scope, outputs: Any, inputs: Any, grad_outputs: Any = None) -> list[Output]:
    """Add the nodes for the gradient of the sum of `outputs`, and return one tensor for each of `inputs`.

    `grad_outputs` has a seed for each output; None stands for ones. An input may be a variable's
    handle, which collects from all its reads.
    """
    graph = scope.graph
    if not isinstance(outputs, list | tuple):
        outputs, grad_outputs = [outputs], [grad_outputs]
    ends = list(map(graph._find_output, outputs))
    starts = list(map(graph._find_output, as_list(inputs)))
    seeds = [None] * len(ends) if grad_outputs is None else grad_outputs
    if not isinstance(seeds, list | tuple) or len(seeds) != len(ends):
        raise InvalidArgumentError(
            f"grad_outputs must be a list with one entry for each of the {len(ends)} outputs"
        )

    nodes = ancestors([end.node for end in ends], lambda node: [source.node for source in node.inputs])
    varying = set(starts)
    for node in nodes:
        if not varying.isdisjoint(node.inputs):
            varying.update(
                output for output in node.outputs if output.dtype in FLOATS or output.dtype == RESOURCE
            )

    with graph._all_or_nothing():
        scope = scope.new_sub_scope("gradients")
        terms: dict[Output, list[Output]] = defaultdict(list)

        def total(tensor: Output) -> Output:
            if len(terms[tensor]) > 1:
                terms[tensor] = [ops.AddN(scope, terms[tensor]).output]
            return terms[tensor][0]

        for end, given in zip(ends, seeds):
            terms[end].append(_seed(scope, end, given))
        for node in reversed(nodes):
            if node.outputs[0] in terms and not varying.isdisjoint(node.inputs):
                for source, rule in zip(
                    node.inputs, cast(type[Op], node._op)._gradient(scope, node, total(node.outputs[0]))
                ):
                    if rule is not None and source in varying:
                        terms[source].append(graph._find_output(rule()))
        if unreached := [start.name for start in starts if start not in terms]:
            raise InvalidArgumentError(f"no gradient reaches {unreached} from {[end.name for end in ends]}")
        return [total(start) for start in starts]
