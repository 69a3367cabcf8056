"""Session: runs parts of a graph, and holds the values of its variables."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from ..arguments.arrays import exactly
from ..common.checks import check_shape, show
from ..common.files import PathLike, load_arrays, save_arrays
from ..engine.numpy.results import contiguous
from ..errors import FailedPreconditionError, InvalidArgumentError
from ..runtime.caches import Cache
from ._attributes import Strict
from ._nodes import RESOURCE, Node, Output, Spec, as_list
from ._operands import literal
from ._schedule import Schedule
from ._scope import Scope
from ._variable import Variable, identity_of

_KEPT_SCHEDULE_BYTES = 2**28


def _feed(tensor: Output, value: Any) -> Any:
    name = f"the feed for {tensor.name!r}"
    spec = tensor._variable
    if tensor.dtype == RESOURCE:
        array = literal(name, value, spec.dtype if spec else None)
        check_shape(name, array.shape, spec.shape if spec else None, "the variable's")
    else:
        array = exactly(name, value, tensor.dtype)
        check_shape(name, array.shape, tensor.shape, "the tensor's")
    view = (array if array.dtype.isnative else contiguous(array)).view()  # so that a fetch of it is copied
    return Variable(tensor.node.name, spec, view) if tensor.dtype == RESOURCE else view


class Session(Strict):
    """Runs the graph of a scope, nodes added later included. Threads may share one.

    Args:
        scope: Any scope of the graph.

    Examples:
        >>> from stridewise.graph import Scope, Session, ops
        >>> scope = Scope.new_root_scope()
        >>> x = ops.Const(scope, [[1.0, 2.0], [3.0, 4.0]])
        >>> Session(scope).run(ops.Square(scope, x)).tolist()
        [[1.0, 4.0], [9.0, 16.0]]
    """

    def __init__(self, scope: Scope) -> None:
        if not isinstance(scope, Scope):
            raise InvalidArgumentError(f"scope must be a Scope, got {show(scope)}")
        self._graph = scope.graph
        self._closed = False
        self._schedules: Cache[Schedule] = Cache(_KEPT_SCHEDULE_BYTES)
        self._variables: dict[tuple[str, str], Variable] = {}

    def run(self, fetches: Any = (), feeds: Mapping[Any, Any] | None = None, targets: Any = ()) -> Any:
        """The value of one fetch, or a list for a list. `targets` are run for their effects alone.

        Ops, Outputs and names such as "x:0" all work. Fetching an op that has no output gives None.
        """
        self._check_open()
        if feeds is not None and not isinstance(feeds, Mapping):
            raise InvalidArgumentError(f"feeds must be a dict from tensors to values, got {show(feeds)}")
        graph = self._graph
        feeds = feeds or {}
        fed = tuple(map(graph._find_output, feeds))
        signature = (
            tuple(map(graph._find, as_list(fetches))),
            fed,
            tuple(map(graph._find_node, as_list(targets))),
        )
        schedule = self._schedules.get(signature)
        if schedule is None:
            if len(set(fed)) < len(fed):
                raise InvalidArgumentError(f"feeds names a tensor twice: {[tensor.name for tensor in fed]}")
            schedule = self._schedules.keep(signature, Schedule(*signature, self._variable))
        results = schedule.run(
            [_feed(tensor, value) for tensor, value in zip(fed, feeds.values(), strict=True)]
        )
        return results if isinstance(fetches, list | tuple) else results[0]

    def save_variables(self, path: PathLike) -> None:
        """Write every variable that has a value to a `.npz` file, whole or not at all."""
        self._check_open()
        save_arrays(path, {name: v.read() for name, v in self._by_stored_name().items() if v.is_initialised})

    def load_variables(self, path: PathLike) -> None:
        """Assign the variables in a `.npz` file. If one does not fit the graph, none is assigned."""
        self._check_open()
        variables = self._by_stored_name()
        values: dict[str, np.ndarray] = {name: contiguous(value) for name, value in load_arrays(path).items()}
        # A name without its container fills that variable in every container.
        targets = {name: [v for v in variables.values() if v.name == name] for name in values}
        targets |= {name: [variables[name]] for name in values if name in variables}
        if unknown := sorted(name for name, matches in targets.items() if not matches):
            raise InvalidArgumentError(
                f"{path} holds {unknown}; the graph's variables are {sorted(variables)}"
            )
        pairs = [(variable, values[name]) for name, matches in targets.items() for variable in matches]
        for variable, value in pairs:
            variable.check(value)
        for variable, value in pairs:
            variable.assign(value)

    def close(self) -> None:
        """Free the variables. The session cannot be used again."""
        self._closed = True
        self._variables = {}
        self._schedules.clear()

    def __enter__(self) -> Self:
        self._check_open()
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if self._closed:
            raise FailedPreconditionError("this session is closed; make a new Session to run the graph again")

    def _variable(self, node: Node) -> Variable:
        container, name = identity_of(node)
        spec = Spec(node.attrs["dtype"], node.attrs["shape"])
        return self._variables.setdefault((container, name), Variable(name, spec))

    def _by_stored_name(self) -> dict[str, Variable]:
        """A variable is stored under its name, or as `container::name` if another has that name too."""
        found = {identity_of(n): self._variable(n) for n in self._graph.nodes if n.op_type == "VarHandleOp"}
        counts = Counter(name for _, name in found)
        return {
            f"{container}::{name}" if counts[name] > 1 else name: variable
            for (container, name), variable in found.items()
        }
