"""The primitives on the CPU, over contiguous NumPy arrays."""

from .allocator import allocate, is_reused, release_kept
from .copying import strided_copy, strided_copy_on_zeros
from .distance.passes import distance_pass, follow
from .elementwise import difference, fill_places
from .reconstruction.flooding import reconstruct
from .routes.collecting import scatter_input
from .routes.ties import scatter_ties
from .routes.to_element import gather_element, scatter_element
from .routes.to_input import gather_input
from .search.planner import window_max, window_pair
from .soft.gradients import soft_gradients
from .soft.values import soft_max

__all__ = [
    "allocate",
    "difference",
    "distance_pass",
    "fill_places",
    "follow",
    "gather_element",
    "gather_input",
    "is_reused",
    "reconstruct",
    "release_kept",
    "scatter_element",
    "scatter_input",
    "scatter_ties",
    "soft_gradients",
    "soft_max",
    "strided_copy",
    "strided_copy_on_zeros",
    "window_max",
    "window_pair",
]
