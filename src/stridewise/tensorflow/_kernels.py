"""The CPU kernels of our TensorFlow ops, on TensorFlow's own buffers.

A SavedModel can hand an op anything, so each checks what our kernels take on trust.
"""

import json

import numpy as np

from ..arguments.elements import Convention, checked_element
from ..arguments.reconstruction import spread_in_volumes
from ..arguments.temperatures import parse_temperature
from ..common.checks import Shape, check_dtype, check_shape, choice, sizes
from ..common.dtypes import FLOAT32, FLOATS, INT64, check_float_type, rounded
from ..engine.frameworks.tensorflow_api import Allocate
from ..engine.frameworks.windows import check_element, check_input, check_outputs, decode
from ..engine.numpy import slices
from ..engine.numpy.distances import batched_distances
from ..engine.numpy.places import input_places
from ..engine.numpy.prepared import compute
from ..engine.numpy.reconstruction import reconstruct_volumes
from ..engine.recipes import OUTLINES, recipe_for
from ..geometry.slices import SliceSpec
from ..geometry.windows import Geometry, Window
from ..kernels import cpu


def _heights(x: np.ndarray, element: np.ndarray, window: Window) -> np.ndarray | None:
    check_input(window, x.shape)
    if window.pooling:
        return None
    check_element(element.shape, window, x.shape)
    return checked_element(element, x.dtype, Convention.CHECKED)


def window_values(allocate: Allocate, x: np.ndarray, element: np.ndarray, *, window: str, op: str) -> None:
    recipe = recipe_for(choice("op", op, OUTLINES), decode(window))
    heights = _heights(x, element, decode(window))
    compute(recipe, x, heights, allocate(decode(window).output_shape(x.shape), x.dtype))


def window_max(allocate: Allocate, x: np.ndarray, element: np.ndarray, *, window: str) -> None:
    heights = _heights(x, element, decode(window))
    geometry = decode(window).resolve(x.shape)
    values = allocate(geometry.output_shape, x.dtype)
    winners = allocate(geometry.output_shape, np.dtype(geometry.window.winner_type))
    cpu.window_max(x, heights, geometry, values, winners)


def _routes(winners: np.ndarray, input_shape: np.ndarray, window: Window) -> Geometry:
    shape = sizes("input_shape", input_shape.tolist())
    check_outputs(window, shape, winners)
    check_dtype("winners", winners.dtype, np.dtype(window.winner_type))
    return window.resolve(shape)


def _check_routed(shape: Shape, geometry: Geometry, is_element: bool) -> None:
    if is_element:
        check_element(shape, geometry.window, geometry.input_shape)
    else:
        check_shape("the gradient", shape, geometry.input_shape, "the input's")


def winner_places(allocate: Allocate, winners: np.ndarray, input_shape: np.ndarray, *, window: str) -> None:
    geometry = _routes(winners, input_shape, decode(window))
    allocate(winners.shape, INT64)[...] = input_places(winners, geometry)


def scatter(
    allocate: Allocate,
    grad: np.ndarray,
    winners: np.ndarray,
    input_shape: np.ndarray,
    result_shape: np.ndarray,
    *,
    window: str,
    to_element: bool,
) -> None:
    geometry = _routes(winners, input_shape, decode(window))
    shape = sizes("result_shape", result_shape.tolist())
    check_float_type("grad", grad.dtype.name, "to be scattered")
    check_shape("the gradient", grad.shape, winners.shape, "the output's")
    _check_routed(shape, geometry, to_element)
    result = allocate(shape, grad.dtype)
    if to_element:
        sums = cpu.scatter_element(grad, winners, geometry, shape[-1])
        result[...] = rounded(sums, grad.dtype).reshape(shape)
    else:
        cpu.scatter_input(grad, winners, geometry, result)


def gather(
    allocate: Allocate,
    source: np.ndarray,
    winners: np.ndarray,
    input_shape: np.ndarray,
    *,
    window: str,
    from_element: bool,
) -> None:
    geometry = _routes(winners, input_shape, decode(window))
    _check_routed(source.shape, geometry, from_element)
    route = cpu.gather_element if from_element else cpu.gather_input
    route(source, winners, geometry, allocate(winners.shape, source.dtype))


def _soft_operands(
    x: np.ndarray, element: np.ndarray, temperature: np.ndarray, window: Window
) -> tuple[np.ndarray | None, float, Geometry]:
    if x.dtype not in FLOATS:
        check_float_type("x", x.dtype.name, "with a temperature")
    heights = _heights(x, element, window)
    geometry = window.resolve(x.shape)
    geometry.check_searchable()
    return heights, parse_temperature(temperature), geometry


def soft_max(
    allocate: Allocate, x: np.ndarray, element: np.ndarray, temperature: np.ndarray, *, window: str
) -> None:
    heights, number, geometry = _soft_operands(x, element, temperature, decode(window))
    cpu.soft_max(x, heights, number, geometry, allocate(geometry.output_shape, x.dtype))


def soft_gradients(
    allocate: Allocate,
    x: np.ndarray,
    element: np.ndarray,
    temperature: np.ndarray,
    grad: np.ndarray,
    *,
    window: str,
) -> None:
    heights, number, geometry = _soft_operands(x, element, temperature, decode(window))
    check_shape("the gradient", grad.shape, geometry.output_shape, "the output's")
    to_input, to_element, to_temperature = [
        allocate(own.shape, own.dtype) for own in (x, element, temperature)
    ]
    sums, to_temperature[...] = cpu.soft_gradients(x, heights, number, grad, geometry, to_input)
    to_element[...] = 0 if heights is None else rounded(sums, element.dtype).reshape(element.shape)


def distances(
    allocate: Allocate, mask: np.ndarray, spacing: np.ndarray, *, channels_first: bool, signed: bool
) -> None:
    batched_distances(mask, spacing, channels_first, signed, allocate(mask.shape, FLOAT32))


def reconstruction(
    allocate: Allocate,
    seed: np.ndarray,
    mask: np.ndarray,
    footprint: np.ndarray,
    *,
    by_erosion: bool,
    with_sources: bool,
) -> None:
    rank = footprint.ndim
    check_shape("seed", seed.shape, (None,) * (rank + 2), "a batch's")
    check_shape("mask", mask.shape, seed.shape, "the seed's")
    spread = spread_in_volumes(rank, by_erosion, footprint)
    values = allocate(seed.shape, seed.dtype)
    sources = allocate(seed.shape if with_sources else (0,), INT64)
    reconstruct_volumes(seed, mask, spread, rank, values, sources if with_sources else None)


def strided_slice(allocate: Allocate, x: np.ndarray, *, spec: str) -> None:
    parsed = SliceSpec.parse(**json.loads(spec))
    slices.take(x, parsed, allocate(parsed.resolve(x.shape)[1], x.dtype))


def strided_slice_grad(allocate: Allocate, grad: np.ndarray, input_shape: np.ndarray, *, spec: str) -> None:
    shape = sizes("input_shape", input_shape.tolist())
    slices.spread(shape, SliceSpec.parse(**json.loads(spec)), grad, allocate(shape, grad.dtype))
