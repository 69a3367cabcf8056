"""Works out, once for each signature of `Session.run`, what to run and when each value can be freed."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from ..errors import InvalidArgumentError, StridewiseError
from ._nodes import RESOURCE, Node, Output, ancestors, error_at_node
from ._op import Kernel, Op
from ._unsupported import check_supported
from ._variable import Variable


class _Step(NamedTuple):
    node: Node
    kernel: Kernel
    inputs: list[int]
    outputs: list[int]
    finished: list[int]  # the values that no later step reads


class Schedule:
    def __init__(
        self,
        fetches: tuple[Output | Node, ...],
        fed: tuple[Output, ...],
        targets: tuple[Node, ...],
        variable: Callable[[Node], Variable],
    ) -> None:
        self._slots: dict[Any, int] = {output: slot for slot, output in enumerate(fed)}
        self._preset: list[Any] = [None] * len(fed)
        self._steps: list[_Step] = []
        nodes = _needed([*fetches, *targets], set(fed))
        check_supported(nodes, "this run needs")
        if unfed := [node.name for node in nodes if node.op_type == "Placeholder"]:
            raise InvalidArgumentError(
                f"this run needs a feed for the placeholder {', '.join(map(repr, unfed))}"
            )
        _check_assumptions(nodes, fed)
        shared = _shared_searches(nodes)
        for node in nodes:
            if node.op_type == "Const":
                self._preset[self._slot(node.outputs[0])] = node.attrs["value"]
            elif node.op_type == "VarHandleOp":
                self._preset[self._slot(node.outputs[0])] = variable(node)
            else:
                self._add(node, shared.get(node))
        for fetch in fetches:
            if isinstance(fetch, Output) and fetch.dtype == RESOURCE:
                raise InvalidArgumentError(
                    f"{fetch.name!r} is a variable's handle; fetch a ReadVariableOp of it"
                )
        self._fetched = [self._slots[fetch] if isinstance(fetch, Output) else None for fetch in fetches]
        in_use = set(self._fetched)
        for step in reversed(self._steps):
            step.finished.extend(set(step.inputs + step.outputs) - in_use)
            in_use.update(step.finished)

    @property
    def nbytes(self) -> int:
        """Its rough size, for the cache. Constants and variables belong to others, and do not count."""
        return 2**10 * len(self._steps) + 2**7 * len(self._preset)

    def _slot(self, key: Any) -> int:
        """A new slot for a value. If the value was fed, its readers still use the feed's slot."""
        self._preset.append(None)
        self._slots.setdefault(key, len(self._preset) - 1)
        return len(self._preset) - 1

    def _add(self, node: Node, search: Any) -> None:
        op: Any = node._op
        inputs = [self._slots[source] for source in node.inputs]
        try:
            if search is None:
                constants = [
                    self._preset[slot] if source.node.op_type == "Const" else None
                    for source, slot in zip(node.inputs, inputs, strict=True)
                ]
                kernel = op._kernel(node, constants)
            else:
                searched, rest = op._split_inputs(inputs)
                if search not in self._slots:
                    self._steps.append(_Step(node, op._searcher(node), [*searched], [self._slot(search)], []))
                kernel = op._kernel_after_search(node)
                inputs = [self._slots[search], *rest]
        except StridewiseError as error:
            raise error_at_node(node.name, node.op_type, error) from None
        self._steps.append(_Step(node, kernel, inputs, [self._slot(output) for output in node.outputs], []))

    def run(self, feeds: list[Any]) -> list[Any]:
        values = feeds + self._preset[len(feeds) :]
        with np.errstate(all="ignore"):
            for node, kernel, inputs, outputs, finished in self._steps:
                try:
                    result = kernel(*[values[slot] for slot in inputs])
                except StridewiseError as error:
                    raise error_at_node(node.name, node.op_type, error) from None
                if len(outputs) == 1:
                    values[outputs[0]] = result
                elif outputs:
                    for index, slot in enumerate(outputs):
                        values[slot] = result[index]
                result = None
                for slot in finished:
                    values[slot] = None
        return _unshared([None if slot is None else values[slot] for slot in self._fetched])


def _needed(wanted: list[Output | Node], fed: set[Output]) -> list[Node]:
    def producers(items: Any) -> list[Node]:
        nodes = [item.node if isinstance(item, Output) else item for item in items if item not in fed]
        return [node for node in nodes if not (node.outputs and fed.issuperset(node.outputs))]

    return ancestors(producers(wanted), lambda node: producers(node.inputs + node.control_inputs))


def _check_assumptions(nodes: list[Node], fed: tuple[Output, ...]) -> None:
    for assumed in {node._assumed for node in nodes}:
        if names := [tensor.name for tensor in fed if tensor in assumed]:
            raise InvalidArgumentError(
                f"{names[0]!r} cannot be fed in this run, which needs gradients that were built for its "
                "known value; make it a Placeholder"
            )


def _shared_searches(nodes: list[Node]) -> dict[Node, Any]:
    """The key of its search, for each node that has one in common with another."""
    groups = defaultdict(list)
    for node in nodes:
        if (key := cast(type[Op], node._op)._search_key(node)) is not None:
            groups[key].append(node)
    return {node: key for key, group in groups.items() if len(group) > 1 for node in group}


def _unshared(values: list[Any]) -> list[Any]:
    """Arrays that are the caller's alone: no feed, constant, variable or other result shares them."""
    results: list[Any] = []
    given = set()
    for value in values:
        if value is not None and not (
            value.flags.owndata
            and value.flags.writeable
            and value.flags.c_contiguous
            and id(value) not in given
        ):
            value = np.array(value, order="C")
        given.add(id(value))
        results.append(value)
    return results
