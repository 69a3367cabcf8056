"""TensorFlow's adapter for the shared calls. Inside them, each tensor is an `Operand`."""

import math

import numpy as np
import tensorflow as tf

from ..common.checks import PerAxis, Shape
from ..engine.frameworks.calls import Adapter, Calls, Given, Result
from ..engine.frameworks.portable import PortableBackend
from ..engine.recipes import Recipe
from ..errors import InvalidArgumentError
from ..geometry.windows import Window
from . import _distances, _reconstruction
from ._backend import backend_for, takes_kernels
from ._operands import TENSORFLOW, Operand
from ._tensors import TensorLike, as_image, holds_tensors, in_shape, known_shape, shaped


def _asserted(condition: tf.Tensor, message: list[str | tf.Tensor], x: tf.Tensor) -> tf.Tensor:
    with tf.control_dependencies([tf.Assert(condition, message, 5)]):
        return tf.identity(x)


def _checked_to_fit(window: Window, x: tf.Tensor) -> tf.Tensor:
    """`x`, once a run has checked the sizes that the trace does not know."""
    if window.padding == "SAME" or None not in window.split(known_shape("x", x))[1]:
        return x
    batch, sizes, channels = window.split(tuple(tf.unstack(tf.shape(x))))
    least = [min(window.least_size(index), tf.int32.max) for index in range(window.rank)]
    fits = tf.reduce_all(tf.stack(sizes) >= np.maximum(least, 0)) | tf.equal(batch * channels, 0)
    rule = f"the window (size {window.size}, rates {window.rates}) must fit the padded input, of shape"
    return _asserted(fits, [rule, tf.shape(x)], x)


class _TensorFlow(Adapter):
    framework = TENSORFLOW

    def image(self, name: str, value: Given, data_format: str | None) -> Operand:
        return Operand(as_image(name, value, data_format))

    def tensor(self, name: str, value: Given) -> Operand | None:
        return self.image(name, value, None) if holds_tensors(value) else None

    def constant(self, array: np.ndarray, like: Operand) -> Operand:
        return Operand(tf.constant(array))

    def visible(self, tensor: Operand) -> np.ndarray | None:
        return TENSORFLOW.known(tensor)

    def shape_of(self, name: str, x: Operand) -> Shape:
        return known_shape(name, x.tensor)

    def type_name(self, x: Operand) -> str:
        return x.tensor.dtype.name

    def backend(self, x: Operand) -> PortableBackend:
        return backend_for(x.tensor)

    def relu(self, x: Operand) -> Operand:
        return Operand(tf.nn.relu(x.tensor))

    def moveaxis(self, x: Operand, source: int, destination: int) -> Operand:
        order = list(range(x.ndim))
        order.insert(destination % x.ndim, order.pop(source))
        return Operand(tf.transpose(x.tensor, order))

    def run(
        self,
        recipe: Recipe,
        x: Operand,
        element: Operand | None,
        temperature: Operand | None,
        with_places: bool,
    ) -> Result:
        window = recipe.steps[0]
        image = x.tensor
        if element is not None and (window.mixing or element.shape[-1] != 1):
            channels = window.mixing[0] if window.mixing else element.shape[-1]
            if window.split(known_shape("x", image))[2] is None:
                image = shaped(image, window.join(None, (None,) * window.rank, channels))
        shape = window.output_shape(known_shape("x", image))
        if takes_kernels(image):
            return super().run(recipe, Operand(image), element, temperature, with_places)
        results = super().run(
            recipe, Operand(_checked_to_fit(window, image)), element, temperature, with_places
        )
        return tf.nest.map_structure(lambda own: Operand(shaped(own.tensor, shape)), results)

    def unpooled(self, values: Operand, indices: Operand, size: Shape, channels_first: bool) -> Operand:
        if not tf.executing_eagerly():
            checked = in_shape("indices", indices.tensor, tf.shape(values.tensor), "the values")
            places = Operand(tf.cast(checked, tf.int64))
            fits = ((places >= -1) & (places < math.prod(size))).all()
            rule = "each of indices must be -1 or a position within size"
            indices = Operand(_asserted(fits.tensor, [rule], places.tensor))
        return super().unpooled(values, indices, size, channels_first)

    def distances(
        self, mask: Operand, spacing: np.ndarray | Operand, channels_first: bool, signed: bool
    ) -> Operand:
        return _distances.distances(mask, spacing, channels_first, signed)

    def reconstruction(self, seed: Operand, mask: Operand, footprint: Given, by_erosion: bool) -> Operand:
        if tf.is_tensor(footprint) and (footprint := tf.get_static_value(footprint)) is None:
            raise InvalidArgumentError("footprint is traced; it must be static, such as a NumPy array")
        if not (seed.tensor.shape.is_fully_defined() and mask.tensor.shape.is_fully_defined()):
            mask = Operand(in_shape("mask", mask.tensor, tf.shape(seed.tensor), "the seed"))
        return _reconstruction.reconstruct(seed, mask, footprint, by_erosion)


CALLS = Calls(_TensorFlow())


def bare(results: Operand | tuple[Operand, ...]) -> Result:
    """The tensor, or the tensors, that a call gave."""
    return results.tensor if isinstance(results, Operand) else tuple(own.tensor for own in results)


def static_where_known(size: PerAxis | TensorLike) -> object:
    """Sizes that may hold tensors, or be one, as integers and `Operand`s."""
    if isinstance(size, tf.TensorShape):
        return size.as_list()
    if not holds_tensors(size):
        return size
    sizes = tf.unstack(tf.cast(size, tf.int64))
    return [Operand(own) if (known := tf.get_static_value(own)) is None else int(known) for own in sizes]
