"""The primitives in Triton, over contiguous float tensors, with the CPU's winners.

No kernel uses atomics or waits for the host, so results repeat bit for bit and CUDA graphs work.
"""

from .distances import distances
from .planner import scatter_input, window_max
from .scatter_gather import gather_element, gather_input, scatter_element
from .soft import soft_gradients, soft_max

__all__ = [
    "distances",
    "gather_element",
    "gather_input",
    "scatter_element",
    "scatter_input",
    "soft_gradients",
    "soft_max",
    "window_max",
]
