"""The primitives in a framework's own ops, for devices that have no kernel of ours and for ONNX.

They give the kernels' results, at the cost of a pass over the input for each tap.
"""

from .distances import distances
from .framework import Framework, State, Tensor
from .integers import Wide, difference, narrowed
from .reconstruction import differentiable_reconstruction, from_sources, reconstruction
from .routes import at_winners, gather, input_places, scatter
from .search import window_max
from .soft import soft_max
from .unpooling import unpool

__all__ = [
    "Framework",
    "State",
    "Tensor",
    "Wide",
    "at_winners",
    "difference",
    "differentiable_reconstruction",
    "distances",
    "from_sources",
    "gather",
    "input_places",
    "narrowed",
    "reconstruction",
    "scatter",
    "soft_max",
    "unpool",
    "window_max",
]
