"""`scipy.ndimage`'s grey morphology and scikit-image's rolling ball, for NumPy and Dask arrays.

Geometry, borders, `footprint` and `structure` are SciPy's. Integers saturate where SciPy wraps,
and a window that holds a NaN gives NaN, unless `nan_policy="omit"`.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from .dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    FLOATS,
    HALVES,
    check_window_type,
    convert,
    difference,
    exact_type,
    native,
)
from .errors import InvalidArgumentError
from .geometry.arguments import show
from .kernels import cpu
from .ops import chunked, composites
from .ops.arrays import check_out, check_size, deliver, numbers
from .ops.scipy_arguments import parse_axes, parse_filters

__all__ = [
    "black_tophat",
    "grey_closing",
    "grey_dilation",
    "grey_erosion",
    "grey_opening",
    "maximum_filter",
    "minimum_filter",
    "morphological_gradient",
    "rolling_ball",
    "white_tophat",
]


def _image(name: str, value: Any) -> Any:
    return chunked.checked(name, value) if chunked.is_dask(value) else numbers(name, value)


def _elementwise(function: Any, dtype: np.dtype, first: Any, *others: Any) -> Any:
    call = partial(function, dtype=dtype)
    if chunked.is_dask(first):
        return first.map_blocks(call, *others, meta=np.empty((0,) * first.ndim, dtype))
    return np.asarray(call(first, *others))


def _converted(x: Any, dtype: np.dtype) -> Any:
    return x if x.dtype == dtype else _elementwise(convert, dtype, x)


def _output(x: Any, output: Any) -> tuple[np.dtype, np.ndarray | None]:
    out = output if isinstance(output, np.ndarray) else None
    try:
        dtype = native(x.dtype if output is None else np.dtype(output) if out is None else out.dtype)
    except TypeError:
        raise InvalidArgumentError(f"output must be a dtype or a NumPy array, got {show(output)}") from None
    check_window_type("output", dtype.name)
    if out is not None and chunked.is_dask(x):
        raise InvalidArgumentError("output is an array; with a Dask input it must be a dtype or None")
    check_out(out, x.shape, dtype, "output")
    return dtype, out


def _differs(a: np.ndarray, b: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return a != b  # SciPy's difference of bools


def _filter(
    name: str, input: Any, size: Any, footprint: Any, structure: Any, output: Any, *options: Any
) -> Any:
    x = _image("input", input)
    result_type, out = _output(x, output)
    dtype = result_type if np.can_cast(x.dtype, result_type) and structure is not None else native(x.dtype)
    parse = partial(parse_filters, x.shape, dtype, size, footprint, structure, *options)
    filters = {
        minimum: parse(minimum=minimum, mirrored=not minimum and name != "maximum")
        for minimum in _steps(name)
    }
    element = next(iter(filters.values()))[0].element
    wide = exact_type(dtype, cpu.tallest(element)) if element is not None and dtype not in FLOATS else dtype

    def step(image: Any, minimum: bool, step_type: np.dtype = wide, target: np.ndarray | None = None) -> Any:
        *early, last = filters[minimum]
        for one in early:
            image = one.apply(image, step_type)
        return last.apply(image, step_type, target)

    x = _converted(x, dtype)
    if name in composites.NAMES:
        subtract = partial(_elementwise, _differs if dtype == BOOL else difference, dtype)
        result = _converted(composites.compose(name, x, composites.erodes(name), step, subtract), dtype)
    else:
        result = step(x, name == "erosion", dtype, out if dtype == result_type else None)
    return result if result is out else deliver(_converted(result, result_type), out)


def _steps(name: str) -> tuple[bool, ...]:
    return composites.erodes(name) if name in composites.NAMES else (name == "erosion",)


def maximum_filter(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
    nan_policy: str = "propagate",
) -> Any:
    """The maximum of each window."""
    return _filter("maximum", input, size, footprint, None, output, mode, cval, origin, axes, nan_policy)


def minimum_filter(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
    nan_policy: str = "propagate",
) -> Any:
    """The minimum of each window."""
    return _filter("erosion", input, size, footprint, None, output, mode, cval, origin, axes, nan_policy)


def grey_dilation(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
    nan_policy: str = "propagate",
) -> Any:
    """`max of input[p - t] + structure[t]`: the element is mirrored, unlike in `sw.dilation`."""
    return _filter(
        "dilation", input, size, footprint, structure, output, mode, cval, origin, axes, nan_policy
    )


def grey_erosion(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
    nan_policy: str = "propagate",
) -> Any:
    """`min of input[p + t] - structure[t]`."""
    return _filter("erosion", input, size, footprint, structure, output, mode, cval, origin, axes, nan_policy)


def grey_opening(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
    nan_policy: str = "propagate",
) -> Any:
    """Erosion, then dilation."""
    return _filter("opening", input, size, footprint, structure, output, mode, cval, origin, axes, nan_policy)


def grey_closing(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
    nan_policy: str = "propagate",
) -> Any:
    """Dilation, then erosion."""
    return _filter("closing", input, size, footprint, structure, output, mode, cval, origin, axes, nan_policy)


def white_tophat(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
    nan_policy: str = "propagate",
) -> Any:
    """The input minus its opening."""
    return _filter("top_hat", input, size, footprint, structure, output, mode, cval, origin, axes, nan_policy)


def black_tophat(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
    nan_policy: str = "propagate",
) -> Any:
    """The closing minus the input."""
    return _filter(
        "black_hat", input, size, footprint, structure, output, mode, cval, origin, axes, nan_policy
    )


def morphological_gradient(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
    nan_policy: str = "propagate",
) -> Any:
    """The dilation minus the erosion."""
    return _filter(
        "morphological_gradient",
        input,
        size,
        footprint,
        structure,
        output,
        mode,
        cval,
        origin,
        axes,
        nan_policy,
    )


def _ball(radius: Any, shape: list[int]) -> np.ndarray:
    """Heights of a ball, infinite outside it, cut to what can meet an image of `shape`."""
    if not isinstance(radius, int | float | np.number) or not 0 <= radius < 1e150:
        raise InvalidArgumentError(f"radius must be a finite number, at least 0; got {show(radius)}")
    reaches = [min(math.ceil(radius), max(size - 1, 0)) for size in shape]
    check_size(tuple(8 * reach + 1 for reach in reaches), FLOAT64)
    squares = np.asarray(
        sum(np.square(axis, dtype=float) for axis in np.ogrid[tuple(slice(-r, r + 1) for r in reaches)])
    )
    return np.where(np.sqrt(squares) > radius, np.inf, np.sqrt(np.maximum(float(radius) ** 2 - squares, 0)))


def rolling_ball(
    image: Any,
    *,
    radius: float = 100,
    kernel: Any = None,
    nansafe: bool = False,
    workers: int | None = None,
    axes: Any = None,
    nan_policy: str = "propagate",
) -> Any:
    """The background of an image: its erosion by a ball whose height is in units of intensity.

    It is computed in floats, and has the image's dtype. `kernel` gives other heights, infinite where
    absent. `nansafe` and `workers` change nothing: NaN is always handled, and see `sw.set_num_threads`.
    """
    x = _image("image", image)
    dtype, axes = native(x.dtype), sorted(parse_axes(axes, x.ndim))
    floats = FLOAT32 if dtype == FLOAT32 or dtype in HALVES else FLOAT64
    heights = (
        _ball(radius, [x.shape[axis] for axis in axes]) if kernel is None else numbers("kernel", kernel)
    ).astype(floats)
    centre: Any = heights[tuple(size // 2 for size in heights.shape)] if heights.size else np.nan
    if heights.ndim != len(axes) or not np.isfinite(centre):
        raise InvalidArgumentError(
            f"kernel has shape {heights.shape}; it must have the {len(axes)} filtered axes and a "
            "finite centre"
        )
    structure = np.where(heights == np.inf, -np.inf, heights - centre)
    (erosion,) = parse_filters(
        x.shape,
        floats,
        None,
        None,
        structure,
        "constant",
        0,
        0,
        axes,
        nan_policy,
        minimum=True,
        mirrored=False,
    )
    return _converted(erosion._replace(border="ignore").apply(_converted(x, floats), floats), dtype)
