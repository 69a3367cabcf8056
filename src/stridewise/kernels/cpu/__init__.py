"""The primitives on the CPU, over contiguous NumPy arrays."""

from .copying import strided_copy
from .routes.to_element import gather_element, scatter_element
from .routes.to_input import gather_input, scatter_input, scatter_ties
from .search.planner import window_max
from .subtraction import difference

__all__ = [
    "difference",
    "gather_element",
    "gather_input",
    "scatter_element",
    "scatter_input",
    "scatter_ties",
    "strided_copy",
    "window_max",
]
