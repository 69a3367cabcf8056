"""TensorFlow's adapter for the shared calls. Inside them, each tensor is an `Operand`."""

import math
from functools import partial

import numpy as np
import tensorflow as tf

from ..arguments.reconstruction import spread_in_volumes
from ..common.checks import PerAxis, Shape
from ..engine.frameworks.calls import Adapter, Calls, Given, Result
from ..engine.frameworks.portable import PortableBackend
from ..engine.frameworks.tensorflow_compat import is_recorded
from ..engine.numpy.reconstruction import source_type
from ..engine.primitives.base import Primitive, Tensors
from ..engine.primitives.distances import Distances
from ..engine.primitives.reconstruction import Reconstruction
from ..engine.recipes import Recipe
from ..errors import InvalidArgumentError
from ..geometry.windows import Window
from ..kernels import portable
from ._backend import backend_for, takes_compiled_call, takes_kernels
from ._binder import BINDER, bind
from ._compiled import compiled_call
from ._operands import TENSORFLOW, Operand
from ._tensors import TensorLike, as_image, holds_tensors, in_shape, known_shape, shaped


def _asserted(condition: tf.Tensor, message: list[str | tf.Tensor], x: tf.Tensor) -> tf.Tensor:
    with tf.control_dependencies([tf.Assert(condition, message, 5)]):
        return tf.identity(x)


def _checked_to_fit(window: Window, x: tf.Tensor) -> tf.Tensor:
    """`x`, with a run-time check that the window fits the sizes that the trace does not know."""
    if window.padding == "SAME":
        return x
    _, static_sizes, _ = window.split(known_shape("x", x))
    if None not in static_sizes:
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
        with_indices: bool,
    ) -> Result:
        window = recipe.steps[0]
        image = x.tensor
        if element is not None and (window.mixing or element.shape[-1] != 1):
            channels = window.mixing[0] if window.mixing else element.shape[-1]
            _, _, static_channels = window.split(known_shape("x", image))
            if static_channels is None:
                image = shaped(image, window.join(None, (None,) * window.rank, channels))
        shape = window.output_shape(known_shape("x", image))
        if takes_kernels(image):
            return super().run(recipe, Operand(image), element, temperature, with_indices)
        run = partial(compiled_call, super().run) if takes_compiled_call(image) else super().run
        results = run(recipe, Operand(_checked_to_fit(window, image)), element, temperature, with_indices)
        return tf.nest.map_structure(lambda item: Operand(shaped(item.tensor, shape)), results)

    def unpooled(self, values: Operand, indices: Operand, size: Shape, channels_first: bool) -> Operand:
        if not tf.executing_eagerly():
            checked = in_shape("indices", indices.tensor, tf.shape(values.tensor), "the values")
            positions = Operand(tf.cast(checked, tf.int64))
            fits = ((positions >= -1) & (positions < math.prod(size))).all()
            rule = "each of indices must be -1 or a position within size"
            indices = Operand(_asserted(fits.tensor, [rule], positions.tensor))
        return super().unpooled(values, indices, size, channels_first)

    def apply(self, primitive: Primitive, *operands: Operand | np.ndarray) -> Tensors:
        """The first operand says which device is in use. A later one may be a few numbers on the host."""
        if not takes_kernels(operands[0].tensor):  # type: ignore[union-attr]
            return primitive.portable(BINDER, *operands)
        return bind(
            primitive, *[Operand(tf.constant(x)) if isinstance(x, np.ndarray) else x for x in operands]
        )

    def distances(self, primitive: Distances, mask: Operand, spacing: np.ndarray | Operand) -> Operand:
        if isinstance(spacing, np.ndarray) and len(spacing) != 1:
            spacing = self.constant(spacing, mask)
        (result,) = self.apply(primitive, mask, spacing)
        return result if tf.executing_eagerly() else Operand(shaped(result.tensor, mask.tensor.shape))

    def reconstruction(self, seed: Operand, mask: Operand, footprint: Given, by_erosion: bool) -> Operand:
        is_tensor = holds_tensors(footprint) and tf.is_tensor(footprint)
        if is_tensor and (footprint := tf.get_static_value(footprint)) is None:
            raise InvalidArgumentError("footprint is traced; it must be static, such as a NumPy array")
        shape = known_shape("seed", seed.tensor)
        if not tf.executing_eagerly() and None in (*shape, *known_shape("mask", mask.tensor)):
            mask = Operand(in_shape("mask", mask.tensor, tf.shape(seed.tensor), "the seed"))
        rank = len(shape) - 2
        spread = spread_in_volumes(rank, by_erosion, footprint)
        if takes_kernels(seed.tensor):
            taps = np.ones((3,) * rank, bool) if footprint is None else np.asarray(footprint) != 0
            primitive = Reconstruction(rank, by_erosion)
            operands = seed, mask, Operand(tf.constant(taps))
            if not (seed.tensor.dtype.is_floating and is_recorded()):
                return bind(primitive, *operands)[0]
            (result,) = primitive.formula(BINDER, *operands)  # so that a gradient need not search again
        else:
            index_type = source_type(shape)
            result = portable.differentiable_reconstruction(TENSORFLOW, seed, mask, spread, rank, index_type)
        return Operand(shaped(result.tensor, shape))


CALLS = Calls(_TensorFlow())


def bare(results: Operand | tuple[Operand, ...]) -> Result:
    """The tensor, or the tensors, that a call gave."""
    return results.tensor if isinstance(results, Operand) else tuple(item.tensor for item in results)


def static_where_known(size: PerAxis | TensorLike) -> object:
    """Sizes that may hold tensors, or be one, as integers and `Operand`s."""
    if isinstance(size, tf.TensorShape):
        return size.as_list()
    if not holds_tensors(size):
        return size
    sizes = tf.unstack(tf.cast(size, tf.int64))
    return [Operand(item) if (known := tf.get_static_value(item)) is None else int(known) for item in sizes]
