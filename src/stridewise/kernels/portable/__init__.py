"""The primitives in a framework's own ops, for devices that have no kernel of ours and for ONNX.

They give the kernels' results, at the cost of a pass over the input for each tap.
"""

from .framework import Framework, Tensor
from .integers import Wide, difference, narrowed
from .routes import gather, input_places, scatter
from .search import window_max

__all__ = [
    "Framework",
    "Tensor",
    "Wide",
    "difference",
    "gather",
    "input_places",
    "narrowed",
    "scatter",
    "window_max",
]
