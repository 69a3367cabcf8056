"""SciPy's grey morphology and its maximum and minimum filters."""

from numpy.typing import ArrayLike

from ..arguments.scipy import FilterArguments, Modes, Sizes
from ..checks import PerAxis
from ._running import Image, Output, run_filter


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
