"""The op-builder API of TensorFlow's C++ library, in Python and on our kernels."""

from . import ops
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
