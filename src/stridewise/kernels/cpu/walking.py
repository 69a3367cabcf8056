"""Large windows are walked with loops, and not listed in tables, so that no plan grows with their taps."""

from ...geometry.axes import Axis
from ...geometry.windows import Geometry
from .jit import language as kl
from .jit.language import Value
from .jit.launch import ceil_div

MAX_LISTED_TAPS = 2**12


def is_listed(geometry: Geometry) -> bool:
    return geometry.taps <= MAX_LISTED_TAPS


def taps_inside(axis: Axis, corner: Value) -> tuple[Value, Value]:
    """The start and the stop of the taps that lie inside the input, for a window that begins at `corner`."""
    start = ceil_div(kl.larger(0 - corner, 0), axis.rate)
    stop = kl.smaller(ceil_div(axis.size - corner, axis.rate), axis.taps)
    return start, stop
