"""SciPy's grey morphology and its maximum and minimum filters."""

from numpy.typing import ArrayLike

from ..arguments.scipy import FilterArguments, Modes, Sizes
from ..common.checks import PerAxis, integer
from ..common.choices import Mode, NanPolicy
from ._images import Image
from ._running import Output, run_filter
from ._typing import gives_its_kind


@gives_its_kind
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
    nan_policy: NanPolicy = "propagate",
) -> Image:
    """The maximum of each window.

    The arguments and errors are those of `grey_dilation`, but the footprint is not mirrored.

    Examples:
        >>> maximum_filter([[0, 4, 0, 9, 9], [7, 7, 1, 7, 7]], size=(1, 3))
        array([[4, 4, 9, 9, 9],
               [7, 7, 7, 7, 7]])
    """
    arguments = FilterArguments(size, footprint, None, mode, cval, origin, axes, nan_policy)
    return run_filter("max_pool", input, output, arguments)


@gives_its_kind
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
    nan_policy: NanPolicy = "propagate",
) -> Image:
    """The minimum of each window.

    The arguments and errors are those of `grey_dilation`, but the footprint is not mirrored.

    Examples:
        >>> minimum_filter([[0, 4, 0, 9, 9], [7, 7, 1, 7, 7]], size=(1, 3))
        array([[0, 0, 0, 0, 9],
               [7, 1, 1, 1, 7]])
    """
    arguments = FilterArguments(size, footprint, None, mode, cval, origin, axes, nan_policy)
    return run_filter("erosion", input, output, arguments)


@gives_its_kind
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
    nan_policy: NanPolicy = "propagate",
) -> Image:
    """Grey dilation, the maximum of `input[p - t] + structure[t]`. Unlike `sw.dilation`, it mirrors.

    Args:
        input: A NumPy, masked or Dask array of any rank, with no batch axis.
        size: The sides of a flat box: a number, or one for each filtered axis.
        footprint: Nonzero where the element has a tap. It replaces `size`.
        structure: The element's heights.
        output: An array to write to, or the result's dtype; by default that of `input`.
        mode: What lies beyond the border: `"reflect"`, `"constant"`, `"nearest"`, `"mirror"` or `"wrap"`.
            A box may have one for each axis.
        cval: The value beyond the border, with `"constant"`.
        origin: Shifts the element: an integer, or one for each filtered axis.
        axes: The axes to filter; by default all.
        nan_policy: With `"propagate"` a window that holds NaN gives NaN. `"omit"` skips NaN, and `"keep"`
            also leaves it where it was.

    Returns:
        An array of the shape and kind of `input`. Integers are exact, and saturate.

    Raises:
        InvalidArgumentError: If no element is given, its rank is wrong, or it lies on more than three axes
            and is no box; or for an origin outside it, or an unknown option.

    Examples:
        >>> grey_dilation([[0, 4, 0, 9, 9], [7, 7, 1, 7, 7]], size=(1, 3))
        array([[4, 4, 9, 9, 9],
               [7, 7, 7, 7, 7]])
    """
    arguments = FilterArguments(size, footprint, structure, mode, cval, origin, axes, nan_policy)
    return run_filter("dilation", input, output, arguments)


@gives_its_kind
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
    nan_policy: NanPolicy = "propagate",
) -> Image:
    """Grey erosion, the minimum of `input[p + t] - structure[t]`.

    The arguments and errors are those of `grey_dilation`.

    Examples:
        >>> grey_erosion([[0, 4, 0, 9, 9], [7, 7, 1, 7, 7]], size=(1, 3))
        array([[0, 0, 0, 0, 9],
               [7, 1, 1, 1, 7]])
    """
    arguments = FilterArguments(size, footprint, structure, mode, cval, origin, axes, nan_policy)
    return run_filter("erosion", input, output, arguments)


@gives_its_kind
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
    nan_policy: NanPolicy = "propagate",
) -> Image:
    """Erosion, then dilation.

    The arguments and errors are those of `grey_dilation`.

    Examples:
        >>> grey_opening([[0, 4, 0, 9, 9], [7, 7, 1, 7, 7]], size=(1, 3))
        array([[0, 0, 0, 9, 9],
               [7, 7, 1, 7, 7]])
    """
    arguments = FilterArguments(size, footprint, structure, mode, cval, origin, axes, nan_policy)
    return run_filter("opening", input, output, arguments)


@gives_its_kind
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
    nan_policy: NanPolicy = "propagate",
) -> Image:
    """Dilation, then erosion.

    The arguments and errors are those of `grey_dilation`.

    Examples:
        >>> grey_closing([[0, 4, 0, 9, 9], [7, 7, 1, 7, 7]], size=(1, 3))
        array([[4, 4, 4, 9, 9],
               [7, 7, 7, 7, 7]])
    """
    arguments = FilterArguments(size, footprint, structure, mode, cval, origin, axes, nan_policy)
    return run_filter("closing", input, output, arguments)


@gives_its_kind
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
    nan_policy: NanPolicy = "propagate",
) -> Image:
    """The input minus its opening.

    The arguments and errors are those of `grey_dilation`.

    Examples:
        >>> white_tophat([[0, 4, 0, 9, 9], [7, 7, 1, 7, 7]], size=(1, 3))
        array([[0, 4, 0, 0, 0],
               [0, 0, 0, 0, 0]])
    """
    arguments = FilterArguments(size, footprint, structure, mode, cval, origin, axes, nan_policy)
    return run_filter("top_hat", input, output, arguments)


@gives_its_kind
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
    nan_policy: NanPolicy = "propagate",
) -> Image:
    """The closing minus the input.

    The arguments and errors are those of `grey_dilation`.

    Examples:
        >>> black_tophat([[0, 4, 0, 9, 9], [7, 7, 1, 7, 7]], size=(1, 3))
        array([[4, 0, 4, 0, 0],
               [0, 0, 6, 0, 0]])
    """
    arguments = FilterArguments(size, footprint, structure, mode, cval, origin, axes, nan_policy)
    return run_filter("black_hat", input, output, arguments)


@gives_its_kind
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
    nan_policy: NanPolicy = "propagate",
) -> Image:
    """The dilation minus the erosion.

    The arguments and errors are those of `grey_dilation`.

    Examples:
        >>> morphological_gradient([[0, 4, 0, 9, 9], [7, 7, 1, 7, 7]], size=(1, 3))
        array([[4, 4, 9, 9, 0],
               [0, 6, 6, 6, 0]])
    """
    arguments = FilterArguments(size, footprint, structure, mode, cval, origin, axes, nan_policy)
    return run_filter("morphological_gradient", input, output, arguments)


@gives_its_kind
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
    nan_policy: NanPolicy = "propagate",
) -> Image:
    """The Laplacian `dilation + erosion - 2 * input`, which is negative on the bright side of an edge.

    The arguments and errors are those of `grey_dilation`. An unsigned result saturates at 0, so for an
    unsigned image give `output` a signed type.

    Examples:
        >>> morphological_laplace([[1, 1, 5, 5], [1, 1, 5, 5]], size=3)
        array([[ 0,  4, -4,  0],
               [ 0,  4, -4,  0]])
    """
    arguments = FilterArguments(size, footprint, structure, mode, cval, origin, axes, nan_policy)
    return run_filter("laplace", input, output, arguments)


def _along(size: int, axis: int, mode: Mode, cval: float, origin: int, nan_policy: str) -> FilterArguments:
    size = integer("size", size, least=1)
    axis = integer("axis", axis)
    return FilterArguments(size, None, None, mode, cval, origin, axis, nan_policy)


@gives_its_kind
def maximum_filter1d(
    input: Image,
    size: int,
    axis: int = -1,
    output: Output = None,
    mode: Mode = "reflect",
    cval: float = 0.0,
    origin: int = 0,
    *,
    nan_policy: NanPolicy = "propagate",
) -> Image:
    """The maximum of each run of `size` items along `axis`.

    `size` is an integer, at least 1. The other arguments and the errors are those of `maximum_filter`.

    Examples:
        >>> maximum_filter1d([[2, 8, 0, 4], [1, 0, 0, 9]], 3)
        array([[8, 8, 8, 4],
               [1, 1, 9, 9]])
    """
    return run_filter("max_pool", input, output, _along(size, axis, mode, cval, origin, nan_policy))


@gives_its_kind
def minimum_filter1d(
    input: Image,
    size: int,
    axis: int = -1,
    output: Output = None,
    mode: Mode = "reflect",
    cval: float = 0.0,
    origin: int = 0,
    *,
    nan_policy: NanPolicy = "propagate",
) -> Image:
    """The minimum of each run of `size` items along `axis`. The arguments are those of `maximum_filter1d`.

    Examples:
        >>> minimum_filter1d([[2, 8, 5, 4], [1, 3, 6, 9]], 3)
        array([[2, 2, 4, 4],
               [1, 1, 3, 6]])
    """
    return run_filter("erosion", input, output, _along(size, axis, mode, cval, origin, nan_policy))
