"""SciPy's border modes, inside a kernel."""

from ..jit import language as kl
from ..jit.language import Value, Variable

FILLED = ("ignore", "constant")  # the modes that read no input beyond the edge


def folded(position: Value, size: int, border: str) -> Value:
    """The position inside an axis that one of SciPy's border modes reads."""
    if border == "nearest":
        return kl.smaller(kl.larger(position, 0), size - 1)
    period = (
        kl.larger(size * 2 - 2, 1)
        if border == "mirror"
        else kl.as_value(size if border == "wrap" else size * 2)
    )
    wrapped = Variable(kl.select(position < 0, position + period, position))
    with kl.when(~wrapped.in_range(period)):
        wrapped.set((position % period + period) % period)
    mirrored = period - wrapped - 1 if border == "reflect" else period - wrapped
    return kl.select(wrapped < size, wrapped, mirrored)
