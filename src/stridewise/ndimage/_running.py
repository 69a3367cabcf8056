"""From a call of a grey filter to the engine: its recipe, its `output`, and the types in between."""

import warnings

import numpy as np
from numpy.typing import DTypeLike

from ..arguments.scipy import FilterArguments, parse_windows
from ..common.dtypes import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INTEGERS,
    UINT8,
    WINDOW_TYPES,
    check_window_type,
    native,
    tallest,
)
from ..engine.dask.backend import DASK
from ..engine.dask.chunks import is_dask
from ..engine.evaluate import evaluate, evaluate_around_voids
from ..engine.numpy.prepared import Call, compute, prepare
from ..engine.numpy.results import deliver
from ..engine.recipes import OUTLINES, Recipe
from ..engine.voids import Voided, nan_mask
from ..geometry.bounds import Extent, extent_of
from ..runtime.caches import memoised
from ._images import Image, as_type, backend_for, check_destination, output_type, rejoined, separated

Output = np.ndarray | DTypeLike | None


def run_recipe(
    recipe: Recipe, x: Image, element: np.ndarray | None, dtype: np.dtype, out: np.ndarray | None = None
) -> Image:
    if is_dask(x):
        return evaluate(DASK, recipe, x, element, dtype)
    return compute(recipe, x, element, out, dtype)


def run_around_voids(recipe: Recipe, x: Voided, element: np.ndarray | None, dtype: np.dtype) -> Voided:
    if recipe.steps[0].keeps_voids and native(x.values.dtype) in FLOATS:
        x = Voided(x.values, x.voids | nan_mask(x.values))
    return evaluate_around_voids(backend_for(x.values), recipe, x, element, dtype)


@memoised
def parse_filter(
    name: str, rank: int, dtype: np.dtype, result_type: np.dtype, *arguments: object
) -> tuple[Recipe, np.ndarray | None]:
    """The recipe and the element of a filter, from its `FilterArguments`.

    SciPy mirrors the element of a dilation, and we that of an erosion: so one flip serves all steps.
    Its maximum filter, which is our pool, mirrors nothing.
    """
    minima, combine, is_pool = OUTLINES[name]
    mirrors = [not (is_pool or minimum) for minimum in minima]
    windows, element = parse_windows(FilterArguments._make(arguments), rank, dtype, result_type, mirrors)
    steps = tuple(window._replace(minimum=minimum) for window, minimum in zip(windows, minima, strict=True))
    if element is not None:
        element = (element if is_pool else np.flip(element)).copy()
    return Recipe(name, steps, combine), element


def parse_output(x: Image, output: Output, is_masked: bool) -> tuple[np.dtype, np.ndarray | None]:
    if output is None:
        return native(x.dtype), None
    out = output if isinstance(output, np.ndarray) else None
    dtype = output_type(output) if out is None else native(out.dtype)
    if dtype not in WINDOW_TYPES:
        check_window_type("output", dtype.name)
    check_destination("output", out, x.shape, dtype, x, masked=is_masked)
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
    if given == FLOAT16 and result.itemsize > 1:  # the result's integers can exceed its largest number
        return FLOAT32
    return UINT8 if given == BOOL else given


def _is_direct(recipe: Recipe, dtype: np.dtype, result_type: np.dtype) -> bool:
    """Whether the engine can give the result as it is."""
    if dtype == result_type == BOOL:
        return not recipe.subtracts  # SciPy's difference of bools is true whatever its sign
    return dtype == result_type or (dtype in INTEGERS and result_type in INTEGERS)


@memoised
def _prepare_filter(name: str, *arguments: object, extent: Extent, dtype: np.dtype) -> Call | None:
    """The prepared call for a plain array with no `output`, or None if it needs more than the engine."""
    given = FilterArguments._make(arguments)
    if dtype not in WINDOW_TYPES or (given.size is not None and given.footprint is not None):
        return None
    recipe, element = parse_filter(name, len(extent.shape), dtype, dtype, *arguments)
    if not _is_direct(recipe, dtype, dtype):
        return None
    return prepare(element, recipe=recipe, extent=extent, types=(dtype, dtype))


def run_filter(name: str, input: Image, output: Output, arguments: FilterArguments) -> Image:
    if output is None and type(input) is np.ndarray:
        call = _prepare_filter(name, *arguments, extent=extent_of(input.shape), dtype=input.dtype)
        if call is not None:
            return call(input)
    x, voids = separated("input", input)
    result_type, out = parse_output(x, output, voids is not None)
    given = native(x.dtype)
    dtype = _image_type(given, result_type, arguments)
    recipe, element = parse_filter(name, x.ndim, dtype, result_type, *arguments)
    if arguments.size is not None and arguments.footprint is not None:
        warnings.warn("ignoring size because footprint is set", UserWarning, stacklevel=3)
    if dtype != given:
        x = as_type(x, dtype) if dtype in FLOATS else x.astype(dtype)
    is_direct = _is_direct(recipe, dtype, result_type)
    if is_direct and voids is None:
        return run_recipe(recipe, x, element, result_type, out)
    exact = result_type if is_direct else recipe.exact_type(dtype, 0 if dtype in FLOATS else tallest(element))
    if voids is None:
        return deliver(as_type(run_recipe(recipe, x, element, exact), result_type), out)
    values, voids = run_around_voids(recipe, Voided(x, voids), element, exact)
    return rejoined(Voided(as_type(values, result_type), voids), input, out)
