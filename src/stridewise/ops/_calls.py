"""Runs a window op on parsed arguments: in NumPy or Dask, hard or soft, with or without indices."""

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.arrays import check_gradient, check_out, gradient_for
from ..arguments.temperatures import check_soft, soft_temperature
from ..common.choices import Ties
from ..common.dtypes import check_float_type
from ..engine.dask.backend import DASK, lazy_element_gradient, lazy_input_gradient
from ..engine.dask.chunks import DaskArray, as_dask, checked_image, is_dask
from ..engine.evaluate import evaluate, evaluate_with_indices
from ..engine.numpy import gradients
from ..engine.numpy.backend import NUMPY
from ..engine.numpy.prepared import compute
from ..engine.numpy.results import deliver
from ..engine.recipes import Recipe
from ..engine.soft import softened
from ..errors import InvalidArgumentError
from ..geometry.windows import Geometry

Indexed = tuple[np.ndarray, np.ndarray]  # values, and the indices of their winners


def _refuse_for_dask(**options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise InvalidArgumentError(
                f"{name} is given with a Dask array, whose result is lazy; leave it out, or compute the array"
            )


def values(
    recipe: Recipe,
    x: np.ndarray,
    element: np.ndarray | None,
    temperature: float | None,
    out: np.ndarray | None,
) -> np.ndarray:
    temperature = soft_temperature(temperature, x.dtype)
    if is_dask(x):
        _refuse_for_dask(temperature=temperature, out=out)
        return evaluate(DASK, recipe, x, element)
    if temperature is None:
        return compute(recipe, x, element, out)
    check_out(out, recipe.steps[0].output_shape(x.shape), x.dtype)
    backend = softened(NUMPY, temperature)
    return deliver(evaluate(backend, recipe, x, element), out)


def values_and_indices(
    recipe: Recipe,
    x: np.ndarray,
    element: np.ndarray | None,
    temperature: float | None,
    out: np.ndarray | None,
) -> Indexed:
    if is_dask(x):
        _refuse_for_dask(return_indices=True)
    check_out(out, recipe.steps[0].output_shape(x.shape), x.dtype)
    if temperature is not None:
        check_soft(x.dtype.name, True)
    result, indices = evaluate_with_indices(NUMPY, recipe, x, element)
    return deliver(result, out), indices


def _lazy_gradient(
    geometry: Geometry, x: DaskArray, element: np.ndarray | None, grad: object, for_element: bool, ties: Ties
) -> DaskArray:
    if geometry.window.mixing:
        raise InvalidArgumentError("x or grad is a Dask array; a gradient that mixes channels needs NumPy's")
    lazy_grad = as_dask(checked_image("grad", grad))
    check_gradient("grad", lazy_grad.shape, lazy_grad.dtype, geometry.output_shape, "the output's")
    if for_element:
        assert element is not None
        return lazy_element_gradient(as_dask(x), element, lazy_grad, geometry)
    return lazy_input_gradient(as_dask(x), element, lazy_grad, geometry, ties)


def gradient(
    recipe: Recipe,
    x: np.ndarray,
    element: np.ndarray | None,
    grad: ArrayLike,
    temperature: float | None,
    out: np.ndarray | None,
    *,
    for_element: bool = False,
    ties: Ties = "first",
) -> np.ndarray:
    geometry = recipe.steps[0].resolve(x.shape)
    temperature = soft_temperature(temperature, x.dtype)
    if is_dask(x) or is_dask(grad):
        _refuse_for_dask(temperature=temperature, out=out)
        return _lazy_gradient(geometry, x, element, grad, for_element, ties)
    grad = gradient_for(x, "grad", grad, geometry.output_shape)
    if ties == "all":
        return gradients.tied_gradient(x, None, grad, geometry, out)
    target = element if for_element else x
    assert target is not None
    if temperature is None and not geometry.window.mixing:
        call = gradients.prepare_gradient(element, geometry=geometry, dtype=x.dtype, for_element=for_element)
        return call(x, grad, out)
    check_float_type("grad", grad.dtype.name, "for this op")
    check_out(out, target.shape, grad.dtype)
    if temperature is None:
        winners = gradients.Winners(x, element, geometry.window, keep=True)
        scatter = winners.scatter_to_element if for_element else winners.scatter_to_input
        return deliver(scatter(grad), out)
    to_input, to_element, _ = gradients.soft_gradients(x, element, temperature, grad, geometry)
    return deliver(to_element.reshape(target.shape) if for_element else to_input, out)
