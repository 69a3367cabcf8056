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


def outputs_over(axis: Axis, first: Value, last: Value) -> tuple[Value, Value]:
    """The start and the stop of the outputs whose windows begin from `first` to `last` in the input."""
    start = kl.larger(first + axis.before + axis.stride - 1, 0) // axis.stride
    stop = kl.larger(last + axis.before + axis.stride, 0) // axis.stride
    return start, kl.smaller(stop, axis.out)


def outputs_covering(axis: Axis, position: Value) -> tuple[Value, Value]:
    """The start and the stop of the outputs whose windows hold an input, at a rate of 1."""
    return outputs_over(axis, position - axis.taps + 1, position)
