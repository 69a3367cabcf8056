"""From the parsed arguments of a window op to its result: hard or soft, and with indices or without."""

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.arrays import check_out, gradient_for
from ..arguments.temperatures import check_soft, parse_temperature
from ..common.dtypes import check_float_type
from ..engine.evaluate import evaluate, evaluate_with_places
from ..engine.numpy import gradients
from ..engine.numpy.backend import NUMPY
from ..engine.numpy.prepared import compute
from ..engine.numpy.results import deliver
from ..engine.recipes import Recipe
from ..engine.soft import softened

Indexed = tuple[np.ndarray, np.ndarray]  # values, and the places of their winners


def values(
    recipe: Recipe,
    x: np.ndarray,
    element: np.ndarray | None,
    temperature: float | None,
    out: np.ndarray | None,
) -> np.ndarray:
    if temperature is None:
        return compute(recipe, x, element, out)
    check_out(out, recipe.steps[0].output_shape(x.shape), x.dtype)
    check_soft(x.dtype.name)
    backend = softened(NUMPY, parse_temperature(temperature))
    return deliver(evaluate(backend, recipe, x, element), out)


def values_and_indices(
    recipe: Recipe,
    x: np.ndarray,
    element: np.ndarray | None,
    temperature: float | None,
    out: np.ndarray | None,
) -> Indexed:
    check_out(out, recipe.steps[0].output_shape(x.shape), x.dtype)
    if temperature is not None:
        check_soft(x.dtype.name, True)
    best, places = evaluate_with_places(NUMPY, recipe, x, element)
    return deliver(best, out), places


def gradient(
    recipe: Recipe,
    x: np.ndarray,
    element: np.ndarray | None,
    grad: ArrayLike,
    temperature: float | None,
    out: np.ndarray | None,
    *,
    for_element: bool = False,
) -> np.ndarray:
    geometry = recipe.steps[0].resolve(x.shape)
    grad = gradient_for(x, "grad", grad, geometry.output_shape)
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
    check_soft(x.dtype.name)
    to_input, to_element, _ = gradients.soft_gradients(
        x, element, parse_temperature(temperature), grad, geometry
    )
    return deliver(to_element.reshape(target.shape) if for_element else to_input, out)
