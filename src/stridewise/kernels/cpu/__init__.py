"""Internal. The primitives on the CPU, over NumPy arrays."""

from .copying import strided_copy
from .elements import gather_element, scatter_element
from .gradients import Piece, element_gradient, find_winners, input_gradient, piece
from .inputs import gather_input, scatter_input, scatter_ties
from .taps import tallest
from .window import window_max

__all__ = [
    "Piece",
    "element_gradient",
    "find_winners",
    "gather_element",
    "gather_input",
    "input_gradient",
    "piece",
    "scatter_element",
    "scatter_input",
    "scatter_ties",
    "strided_copy",
    "tallest",
    "window_max",
]
