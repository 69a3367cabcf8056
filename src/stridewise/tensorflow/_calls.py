"""From a public call's arguments to the backend: the checks."""

import tensorflow as tf
from numpy.typing import ArrayLike

from ..arguments.arrays import numbers
from ..arguments.distances import Spacing, parse_spacing
from ..arguments.elements import Convention, check_element_type, checked_element
from ..arguments.reconstruction import batched_axes, is_by_erosion, spread_in_volumes
from ..arguments.windows import element_window, pooling_window, spatial_axes
from ..checks import PaddingLike, PerAxis
from ..errors import InvalidArgumentError
from . import _propagation
from ._backend import run
from ._tensors import TensorLike, as_image, holds_tensors, in_shape, known_shape, type_of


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


def pool(
    x: TensorLike,
    ksize: PerAxis,
    strides: PerAxis | None,
    rates: PerAxis,
    padding: PaddingLike,
    data_format: str | None,
    nan_policy: str,
) -> tf.Tensor:
    x = as_image("x", x, data_format)
    window = pooling_window(known_shape("x", x), ksize, strides, rates, padding, data_format, nan_policy)
    return run("max_pool", window, x, None)


def morph(
    name: str,
    x: TensorLike,
    element: TensorLike,
    strides: PerAxis,
    rates: PerAxis,
    padding: PaddingLike,
    data_format: str | None,
    nan_policy: str,
) -> tf.Tensor:
    x = as_image("x", x, data_format)
    taps = as_element("element", element, x, Convention.TRACED)
    shapes = known_shape("x", x), known_shape("element", taps)
    window = element_window(*shapes, strides, rates, padding, data_format, nan_policy)
    return run(name, window, x, tf.expand_dims(taps, -1) if taps.shape.rank == window.rank else taps)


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
