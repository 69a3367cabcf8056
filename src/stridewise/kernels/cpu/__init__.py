"""The primitives on the CPU, over contiguous NumPy arrays."""

from typing import TYPE_CHECKING

from ...runtime.lazy import imported_on_use
from .allocator import allocate, is_reused, release_kept
from .copies.copying import strided_copy, strided_copy_on_zeros
from .distance.passes import distance_pass, follow
from .elementwise import difference, fill_where
from .jit.kernels import release_kernels
from .jit.launch import Launch, Runner
from .jit.target import target
from .reconstruction.flooding import reconstruct, reconstruction_launch
from .search.entry import Pair, Search, search_within, window_max, window_pair
from .search.scalar import ScalarSearch, Wanted, scalar_search

# Few scripts need these, so they are imported on use.
if TYPE_CHECKING:
    from .components.closing import closing_labels
    from .components.joining import join_pairs, join_runs
    from .components.measuring import component_sizes, components_on, label_boxes
    from .components.painting import paint_runs
    from .components.runs import find_runs
    from .fronts import fill_regions, grow_front
    from .ranks.planner import plan_ranks
    from .scatter_gather.collecting import scatter_input
    from .scatter_gather.near import scatter_near
    from .scatter_gather.ties import scatter_ties
    from .scatter_gather.to_element import gather_element, scatter_element
    from .scatter_gather.to_input import gather_input
    from .small_dilations import small_dilation
    from .soft.gradients import soft_gradients
    from .soft.values import soft_max
    from .watershed.flooding import flood
    from .watershed.grid import Grid
    from .watershed.ranking import list_values, rank_values
else:
    __getattr__ = imported_on_use(
        __name__,
        {
            "components.closing": ["closing_labels"],
            "components.joining": ["join_pairs", "join_runs"],
            "components.measuring": ["component_sizes", "components_on", "label_boxes"],
            "components.painting": ["paint_runs"],
            "components.runs": ["find_runs"],
            "fronts": ["fill_regions", "grow_front"],
            "ranks.planner": ["plan_ranks"],
            "scatter_gather.collecting": ["scatter_input"],
            "scatter_gather.near": ["scatter_near"],
            "scatter_gather.ties": ["scatter_ties"],
            "scatter_gather.to_element": ["gather_element", "scatter_element"],
            "scatter_gather.to_input": ["gather_input"],
            "small_dilations": ["small_dilation"],
            "soft.gradients": ["soft_gradients"],
            "soft.values": ["soft_max"],
            "watershed.flooding": ["flood"],
            "watershed.grid": ["Grid"],
            "watershed.ranking": ["list_values", "rank_values"],
        },
    )

__all__ = [
    "Grid",
    "Launch",
    "Pair",
    "Runner",
    "ScalarSearch",
    "Search",
    "Wanted",
    "allocate",
    "closing_labels",
    "component_sizes",
    "components_on",
    "difference",
    "distance_pass",
    "fill_regions",
    "fill_where",
    "find_runs",
    "flood",
    "follow",
    "gather_element",
    "gather_input",
    "grow_front",
    "is_reused",
    "join_pairs",
    "join_runs",
    "label_boxes",
    "list_values",
    "paint_runs",
    "plan_ranks",
    "rank_values",
    "reconstruct",
    "reconstruction_launch",
    "release_kept",
    "release_kernels",
    "scalar_search",
    "scatter_element",
    "scatter_input",
    "scatter_near",
    "scatter_ties",
    "search_within",
    "small_dilation",
    "soft_gradients",
    "soft_max",
    "strided_copy",
    "strided_copy_on_zeros",
    "target",
    "window_max",
    "window_pair",
]
