"""SciPy's grey morphology and its maximum and minimum filters."""

from numpy.typing import ArrayLike

from ..arguments.scipy import FilterArguments, Modes, Sizes
from ..checks import PerAxis, integer
from ._images import Image
from ._running import Output, run_filter


def maximum_filter(
    input: Image,
    size: Sizes | None = None,
    footprint: ArrayLike | None = None,
    output: Output = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: PerAxis = 0,
    *,
    axes: PerAxis | None = None,
    nan_policy: str = "propagate",
) -> Image:
    """The maximum of each window."""
    arguments = FilterArguments(size, footprint, None, mode, cval, origin, axes, nan_policy)
    return run_filter("max_pool", input, output, arguments)


def minimum_filter(
    input: Image,
    size: Sizes | None = None,
    footprint: ArrayLike | None = None,
    output: Output = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: PerAxis = 0,
    *,
    axes: PerAxis | None = None,
    nan_policy: str = "propagate",
) -> Image:
    """The minimum of each window."""
    arguments = FilterArguments(size, footprint, None, mode, cval, origin, axes, nan_policy)
    return run_filter("erosion", input, output, arguments)


def grey_dilation(
    input: Image,
    size: Sizes | None = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: Output = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: PerAxis = 0,
    *,
    axes: PerAxis | None = None,
    nan_policy: str = "propagate",
) -> Image:
    """`max of input[p - t] + structure[t]`: the element is mirrored, unlike in `sw.dilation`."""
    arguments = FilterArguments(size, footprint, structure, mode, cval, origin, axes, nan_policy)
    return run_filter("dilation", input, output, arguments)


def grey_erosion(
    input: Image,
    size: Sizes | None = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: Output = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: PerAxis = 0,
    *,
    axes: PerAxis | None = None,
    nan_policy: str = "propagate",
) -> Image:
    """`min of input[p + t] - structure[t]`."""
    arguments = FilterArguments(size, footprint, structure, mode, cval, origin, axes, nan_policy)
    return run_filter("erosion", input, output, arguments)


def grey_opening(
    input: Image,
    size: Sizes | None = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: Output = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: PerAxis = 0,
    *,
    axes: PerAxis | None = None,
    nan_policy: str = "propagate",
) -> Image:
    """Erosion, then dilation."""
    arguments = FilterArguments(size, footprint, structure, mode, cval, origin, axes, nan_policy)
    return run_filter("opening", input, output, arguments)


def grey_closing(
    input: Image,
    size: Sizes | None = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: Output = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: PerAxis = 0,
    *,
    axes: PerAxis | None = None,
    nan_policy: str = "propagate",
) -> Image:
    """Dilation, then erosion."""
    arguments = FilterArguments(size, footprint, structure, mode, cval, origin, axes, nan_policy)
    return run_filter("closing", input, output, arguments)


def white_tophat(
    input: Image,
    size: Sizes | None = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: Output = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: PerAxis = 0,
    *,
    axes: PerAxis | None = None,
    nan_policy: str = "propagate",
) -> Image:
    """The input minus its opening."""
    arguments = FilterArguments(size, footprint, structure, mode, cval, origin, axes, nan_policy)
    return run_filter("top_hat", input, output, arguments)


def black_tophat(
    input: Image,
    size: Sizes | None = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: Output = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: PerAxis = 0,
    *,
    axes: PerAxis | None = None,
    nan_policy: str = "propagate",
) -> Image:
    """The closing minus the input."""
    arguments = FilterArguments(size, footprint, structure, mode, cval, origin, axes, nan_policy)
    return run_filter("black_hat", input, output, arguments)


def morphological_gradient(
    input: Image,
    size: Sizes | None = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: Output = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: PerAxis = 0,
    *,
    axes: PerAxis | None = None,
    nan_policy: str = "propagate",
) -> Image:
    """The dilation minus the erosion."""
    arguments = FilterArguments(size, footprint, structure, mode, cval, origin, axes, nan_policy)
    return run_filter("morphological_gradient", input, output, arguments)


def morphological_laplace(
    input: Image,
    size: Sizes | None = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: Output = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: PerAxis = 0,
    *,
    axes: PerAxis | None = None,
    nan_policy: str = "propagate",
) -> Image:
    """`dilation + erosion - 2 * input`: negative on the bright side of an edge, positive on the dark side.

    The arguments and errors are those of `grey_dilation`. An unsigned result saturates at 0, so for an
    unsigned image give `output` a signed type.

    >>> morphological_laplace([[1, 1, 5, 5], [1, 1, 5, 5]], size=3)
    array([[ 0,  4, -4,  0],
           [ 0,  4, -4,  0]])
    """
    arguments = FilterArguments(size, footprint, structure, mode, cval, origin, axes, nan_policy)
    return run_filter("laplace", input, output, arguments)


def _along(size: int, axis: int, mode: str, cval: float, origin: int, nan_policy: str) -> FilterArguments:
    size, axis = integer("size", size, least=1), integer("axis", axis)
    return FilterArguments(size, None, None, mode, cval, origin, axis, nan_policy)


def maximum_filter1d(
    input: Image,
    size: int,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
    *,
    nan_policy: str = "propagate",
) -> Image:
    """The maximum of each run of `size` items along `axis`.

    `size` is an integer, at least 1. The other arguments and the errors are those of `maximum_filter`.

    >>> maximum_filter1d([[2, 8, 0, 4], [1, 0, 0, 9]], 3)
    array([[8, 8, 8, 4],
           [1, 1, 9, 9]])
    """
    return run_filter("max_pool", input, output, _along(size, axis, mode, cval, origin, nan_policy))


def minimum_filter1d(
    input: Image,
    size: int,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
    *,
    nan_policy: str = "propagate",
) -> Image:
    """The minimum of each run of `size` items along `axis`. The arguments are those of `maximum_filter1d`.

    >>> minimum_filter1d([[2, 8, 5, 4], [1, 3, 6, 9]], 3)
    array([[2, 2, 4, 4],
           [1, 1, 3, 6]])
    """
    return run_filter("erosion", input, output, _along(size, axis, mode, cval, origin, nan_policy))
