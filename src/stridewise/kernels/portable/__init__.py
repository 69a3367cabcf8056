"""The primitives in a framework's own ops, for devices that have no kernel of ours and for ONNX.

They give the kernels' results, at the cost of a pass over the input for each tap.
"""

from .distances import distances
from .framework import Formula, Framework, Lazy, Operands, State, Tensor
from .integers import Wide, difference, narrowed
from .reconstruction import differentiable_reconstruction, from_sources, reconstruction
from .scatter_gather import at_winners, gather, input_indices, scatter
from .search import window_max
from .soft import soft_max
from .unpooling import unpool
from .values import has_values_only_form, soft_values, window_values

__all__ = [
    "Formula",
    "Framework",
    "Lazy",
    "Operands",
    "State",
    "Tensor",
    "Wide",
    "at_winners",
    "difference",
    "differentiable_reconstruction",
    "distances",
    "from_sources",
    "gather",
    "has_values_only_form",
    "input_indices",
    "narrowed",
    "reconstruction",
    "scatter",
    "soft_max",
    "soft_values",
    "unpool",
    "window_max",
    "window_values",
]
