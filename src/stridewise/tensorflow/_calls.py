"""From a public call's arguments to the backend: the checks."""

import math

import tensorflow as tf
from numpy.typing import ArrayLike

from ..arguments.arrays import numbers
from ..arguments.distances import Spacing, parse_spacing
from ..arguments.elements import Convention, check_element_type, checked_element
from ..arguments.reconstruction import batched_axes, is_by_erosion, spread_in_volumes
from ..arguments.temperatures import check_soft, check_temperature_tensor, temperature_for, temperature_type
from ..arguments.unpooling import check_indices, parse_unpooling
from ..arguments.windows import WindowOptions, element_window, mixing_window, pooling_window, spatial_axes
from ..checks import PerAxis, integer
from ..dtypes import check_float_type
from ..engine.frameworks.skeletons import soft_skeleton
from ..errors import InvalidArgumentError
from ..kernels import portable
from . import _propagation
from ._backend import Result, backend_for, run
from ._operands import TENSORFLOW, Operand
from ._tensors import TensorLike, as_image, as_tensor, holds_tensors, in_shape, known_shape, type_of


def as_element(name: str, element: TensorLike, x: tf.Tensor, convention: Convention) -> tf.Tensor:
    """Heights that are not yet a tensor are checked and rounded as the NumPy API does it."""
    if not holds_tensors(element):
        array = numbers(name, element)
        check_element_type(array.dtype.name, convention, name)
        return tf.convert_to_tensor(checked_element(array, type_of(x), convention, name))
    tensor = as_image(name, element, None)
    check_element_type(tensor.dtype.name, convention, name)
    if None in (shape := known_shape(name, tensor)):
        raise InvalidArgumentError(f"{name} has shape {shape}; all its sizes must be known while tracing")
    if x.dtype.is_floating:
        return tensor if tensor.dtype in (tf.bool, x.dtype) else tf.cast(tensor, x.dtype)
    if (values := tf.get_static_value(tensor)) is not None:
        checked_element(values, type_of(x), convention, name)
    return tensor


def _temperature(temperature: TensorLike | None, x: tf.Tensor, return_indices: bool) -> tf.Tensor | None:
    if temperature is None:
        return None
    check_soft(x.dtype.name, return_indices)
    if not holds_tensors(temperature):
        return tf.constant(temperature_for(temperature, type_of(x)))
    tensor = as_tensor("temperature", temperature)
    check_temperature_tensor(known_shape("temperature", tensor), tensor.dtype.name)
    return tf.cast(tf.reshape(tensor, ()), temperature_type(type_of(x)))


def pool(
    x: TensorLike,
    ksize: PerAxis,
    options: WindowOptions,
    temperature: TensorLike | None,
    return_indices: bool,
) -> Result:
    x = as_image("x", x, options[3])
    window = pooling_window(known_shape("x", x), ksize, *options)
    return run("max_pool", window, x, None, _temperature(temperature, x, return_indices), return_indices)


def morph(
    name: str,
    x: TensorLike,
    element: TensorLike,
    options: WindowOptions,
    temperature: TensorLike | None,
    return_indices: bool = False,
) -> Result:
    x = as_image("x", x, options[3])
    taps = as_element("element", element, x, Convention.TRACED)
    window = element_window(known_shape("x", x), known_shape("element", taps), *options)
    taps = tf.expand_dims(taps, -1) if taps.shape.rank == window.rank else taps
    return run(name, window, x, taps, _temperature(temperature, x, return_indices), return_indices)


def mix(name: str, x: TensorLike, element: TensorLike, options: WindowOptions) -> tf.Tensor:
    x = as_image("x", x, options[3])
    check_float_type("x", x.dtype.name, "to mix channels")
    taps = as_element("element", element, x, Convention.TRACED)
    window = mixing_window(known_shape("x", x), known_shape("element", taps), *options)
    return run(name, window, x, tf.reshape(taps, (*window.size, -1)))


def unpool(values: TensorLike, indices: TensorLike, size: PerAxis, data_format: str | None) -> tf.Tensor:
    """`size` may hold tensors, or be one."""
    items, places = as_image("values", values, data_format), as_image("indices", indices, data_format)
    given: object = size
    if holds_tensors(size):
        sizes = tf.unstack(tf.cast(size, tf.int64))
        given = [Operand(own) if (n := tf.get_static_value(own)) is None else int(n) for own in sizes]
    shapes = known_shape("values", items), known_shape("indices", places)
    spatial, channels_first = parse_unpooling(shapes, places.dtype.name, given, data_format)
    if tf.executing_eagerly():
        check_indices(places.numpy(), spatial)
    else:
        own = Operand(tf.cast(in_shape("indices", places, tf.shape(items), "the values"), tf.int64))
        fits = ((own >= -1) & (own < math.prod(spatial))).all().tensor
        with tf.control_dependencies(
            [tf.Assert(fits, ["each of indices must be -1 or a position within size"])]
        ):
            places = tf.identity(own.tensor)
    return portable.unpool(TENSORFLOW, Operand(items), Operand(places), spatial, channels_first).tensor


def skeleton(x: TensorLike, iterations: int, data_format: str | None) -> tf.Tensor:
    x, count = as_image("x", x, data_format), integer("iterations", iterations, least=0)
    check_float_type("x", x.dtype.name, "for a skeleton")
    box, offsets = (
        pooling_window(known_shape("x", x), 3, 1, 1, "SAME", data_format, "propagate"),
        tf.range(-1, 2),
    )
    return soft_skeleton(
        backend_for(x), lambda own: Operand(tf.nn.relu(own.tensor)), Operand(x), Operand(offsets), box, count
    ).tensor


def measure(mask: TensorLike, spacing: Spacing, data_format: str | None) -> tf.Tensor:
    mask = as_image("mask", mask, data_format)
    axes = spatial_axes("mask", known_shape("mask", mask), data_format)
    return _propagation.measure(mask, parse_spacing("spacing", spacing, axes))


def reconstruct(
    seed: TensorLike,
    mask: TensorLike,
    method: str,
    footprint: ArrayLike | None,
    data_format: str | None,
    nan_policy: str,
) -> tf.Tensor:
    low, high = as_image("seed", seed, data_format), as_image("mask", mask, data_format)
    shapes = known_shape("seed", low), known_shape("mask", high)
    axes = batched_axes(shapes, (low.dtype.name, high.dtype.name), data_format, nan_policy)
    if tf.is_tensor(footprint) and (footprint := tf.get_static_value(footprint)) is None:
        raise InvalidArgumentError("footprint is traced; it must be static, such as a NumPy array")
    spread = spread_in_volumes(len(axes), is_by_erosion(method), footprint)
    if None in (*shapes[0], *shapes[1]):
        high = in_shape("mask", high, tf.shape(low), "the seed")
    if axes[0] == 2:
        return _propagation.reconstruct(low, high, spread)
    order = [0, len(axes) + 1, *axes]
    result = _propagation.reconstruct(tf.transpose(low, order), tf.transpose(high, order), spread)
    return tf.transpose(result, [0, *range(2, len(order)), 1])
