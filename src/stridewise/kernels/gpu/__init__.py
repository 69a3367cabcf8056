"""The primitives in Triton, over contiguous float tensors, with the CPU's winners.

No kernel uses atomics or waits for the host, so results repeat bit for bit and CUDA graphs work.
"""

from .planner import window_max
from .routes import gather_element, gather_input, scatter_element, scatter_input

__all__ = ["gather_element", "gather_input", "scatter_element", "scatter_input", "window_max"]
