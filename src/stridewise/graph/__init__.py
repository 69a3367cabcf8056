"""The op-builder API of TensorFlow's C++ library, in Python and on our kernels."""

from typing import TYPE_CHECKING, NoReturn

from . import ops
from ._attributes import refuse_missing
from ._files import read_graph_def, write_graph_def
from ._gradients import gradients
from ._nodes import RESOURCE, Graph, Input, Node, Operation, Output
from ._scope import Scope
from ._session import Session

__all__ = [
    "RESOURCE",
    "Graph",
    "Input",
    "Node",
    "Operation",
    "Output",
    "Scope",
    "Session",
    "gradients",
    "ops",
    "read_graph_def",
    "write_graph_def",
]


if not TYPE_CHECKING:  # or a type checker would accept every name

    def __getattr__(name: str) -> NoReturn:
        refuse_missing(f"module {__name__!r}", name, __all__)
