"""From a SciPy call to the engine: the input, the `output`, and the types in between."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..arguments.arrays import check_out, numbers
from ..arguments.scipy import FilterArguments, parse_windows
from ..checks import show
from ..dtypes import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INTEGERS,
    WINDOW_TYPES,
    check_window_type,
    native,
    tallest,
)
from ..engine.chunks import checked_dask, is_dask
from ..engine.dask import DASK, elementwise
from ..engine.evaluate import evaluate
from ..engine.numpy import compute
from ..engine.recipes import OUTLINES, Recipe
from ..engine.results import converted, deliver
from ..errors import InvalidArgumentError
from ..memory import remembered

Image = Any  # anything that NumPy can read, or a Dask array; the result is lazy if the input is
Output = np.ndarray | DTypeLike | None

_BYTE = np.dtype(np.uint8)


def checked_image(name: str, value: Image) -> Image:
    return checked_dask(name, value) if is_dask(value) else numbers(name, value)


def as_type(x: Image, dtype: np.dtype) -> Image:
    if x.dtype == dtype:
        return x
    return elementwise(converted, dtype, x) if is_dask(x) else converted(x, dtype)


def run_recipe(
    recipe: Recipe, x: Image, element: np.ndarray | None, dtype: np.dtype, out: np.ndarray | None = None
) -> Image:
    return (
        evaluate(DASK, recipe, x, element, dtype) if is_dask(x) else compute(recipe, x, element, out, dtype)
    )


@remembered
def parse_filter(
    name: str, rank: int, dtype: np.dtype, result_type: np.dtype, *arguments: object
) -> tuple[Recipe, np.ndarray | None]:
    """`arguments` are `FilterArguments`.

    SciPy mirrors the element of a dilation, and we that of an erosion: so one flip serves all steps.
    """
    minima, combine = OUTLINES[name]
    is_grey = name != "max_pool"
    mirrors = [is_grey and not minimum for minimum in minima]
    windows, element = parse_windows(FilterArguments._make(arguments), rank, dtype, result_type, mirrors)
    steps = tuple(window._replace(minimum=minimum) for window, minimum in zip(windows, minima))
    if element is not None:
        element = (np.flip(element) if is_grey else element).copy()
    return Recipe(name, steps, combine), element


def _parse_output(x: Image, output: Output) -> tuple[np.dtype, np.ndarray | None]:
    if output is None:
        return native(x.dtype), None
    out = output if isinstance(output, np.ndarray) else None
    try:
        dtype = native(np.dtype(output) if out is None else out.dtype)  # type: ignore[arg-type]
    except TypeError:
        raise InvalidArgumentError(f"output must be a dtype or a NumPy array, got {show(output)}") from None
    if dtype not in WINDOW_TYPES:
        check_window_type("output", dtype.name)
    if out is not None and is_dask(x):
        raise InvalidArgumentError("output is an array; with a Dask input it must be a dtype or None")
    check_out(out, x.shape, dtype, "output")
    return dtype, out


def _image_type(given: np.dtype, result: np.dtype, arguments: FilterArguments) -> np.dtype:
    """The type to filter in, so that nothing is clipped or rounded that the result could hold."""
    if given == result:
        return given
    if result in FLOATS and (given in FLOATS or arguments.needs_floats(given)):
        wide_enough = (
            t for t in (given, result, FLOAT32) if np.can_cast(given, t) and np.can_cast(result, t)
        )
        return next((t for t in wide_enough if t in FLOATS), FLOAT64)
    if given == FLOAT16 and result.itemsize > 1:  # integers pass its largest number
        return FLOAT32
    return _BYTE if given == BOOL else given


def run_filter(name: str, input: Image, output: Output, arguments: FilterArguments) -> Image:
    x = checked_image("input", input)
    result_type, out = _parse_output(x, output)
    given = native(x.dtype)
    dtype = _image_type(given, result_type, arguments)
    recipe, element = parse_filter(name, x.ndim, dtype, result_type, *arguments)
    if arguments.size is not None and arguments.footprint is not None:
        warnings.warn("ignoring size because footprint is set", UserWarning, stacklevel=3)
    if dtype != given:
        x = as_type(x, dtype) if dtype in FLOATS else x.astype(dtype)
    # SciPy's difference of bools is true whatever its sign, so that one must not saturate.
    is_direct = dtype == result_type and (dtype != BOOL or not recipe.subtracts)
    if is_direct or (dtype in INTEGERS and result_type in INTEGERS):
        return run_recipe(recipe, x, element, result_type, out)
    exact = run_recipe(
        recipe, x, element, recipe.exact_type(dtype, 0 if dtype in FLOATS else tallest(element))
    )
    return deliver(as_type(exact, result_type), out)
