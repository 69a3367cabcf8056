"""From a call's arguments to a backend, for PyTorch, JAX and TensorFlow. Slices are in each front end."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...arguments.arrays import numbers
from ...arguments.distances import check_spacing_shape, parse_spacing_table
from ...arguments.elements import Convention, check_element_type, checked_element
from ...arguments.reconstruction import batched_axes, is_by_erosion
from ...arguments.temperatures import (
    check_soft,
    check_temperature_tensor,
    parse_temperature,
    temperature_for,
    temperature_type,
)
from ...arguments.unpooling import check_indices, parse_unpooling
from ...arguments.windows import WindowOptions, element_window, mixing_window, pooling_window, spatial_rank
from ...common.checks import PerAxis, Shape, integer
from ...common.dtypes import BOOL, FLOATS, check_float_type
from ...errors import InvalidArgumentError
from ...geometry.windows import Window
from ...kernels import portable
from ...kernels.portable import Framework, Tensor
from ..evaluate import evaluate, evaluate_with_indices
from ..primitives.base import Primitive, Tensors
from ..primitives.distances import Distances
from ..recipes import Recipe, recipe_for
from ..soft import softened
from .portable import PortableBackend
from .skeletons import cross_of, soft_skeleton

Given = Any  # a tensor, a variable, an array or nested lists, as the user passed it
# Values; or, with `return_indices`, values and indices. Callers know which they asked for.
Result = Any


class Adapter(ABC):
    """What the calls need to know of one framework."""

    framework: Framework
    channels_first = False  # the layout that holds without a `data_format`

    @abstractmethod
    def image(self, name: str, value: Given, data_format: str | None) -> Tensor:
        """`value` as a tensor of a type that has kernels."""

    @abstractmethod
    def tensor(self, name: str, value: Given) -> Tensor | None:
        """The tensor that `value` is or holds. None stands for numbers on the host."""

    @abstractmethod
    def constant(self, array: np.ndarray, like: Tensor) -> Tensor:
        """An array as a tensor on the device of another."""

    @abstractmethod
    def visible(self, tensor: Tensor) -> np.ndarray | None:
        """The values of a tensor, or None in a trace. On a GPU, a framework may also give None."""

    @abstractmethod
    def backend(self, x: Tensor) -> PortableBackend:
        """The backend that serves a call on `x`."""

    @abstractmethod
    def apply(self, primitive: Primitive, *operands: Tensor) -> Tensors:
        """A primitive's results: from our op, or from its portable form where the call cannot hold one."""

    @abstractmethod
    def relu(self, x: Tensor) -> Tensor: ...

    @abstractmethod
    def moveaxis(self, x: Tensor, source: int, destination: int) -> Tensor: ...

    @abstractmethod
    def distances(self, primitive: Distances, mask: Tensor, spacing: np.ndarray | Tensor) -> Tensor:
        """The distance transform. `spacing` is [batch, rank] or [1, rank]."""

    @abstractmethod
    def reconstruction(self, seed: Tensor, mask: Tensor, footprint: Given, by_erosion: bool) -> Tensor:
        """The reconstruction of channels-first images. The footprint is still as the user passed it."""

    def shape_of(self, name: str, x: Tensor) -> Shape:
        """The shape for checks, with None for a size that only a run will tell."""
        return tuple(x.shape)

    def type_name(self, x: Tensor) -> str:
        return self.framework.type_of(x).name

    def check_device(self, name: str, tensor: Tensor, like: Tensor) -> None:  # noqa: B027
        """Refuse a tensor on another device, unless the framework moves it by itself."""

    def moved(self, tensor: Tensor, like: Tensor, dtype: np.dtype) -> Tensor:
        """A few numbers as `dtype`, on the device of another tensor."""
        return self.framework.cast(tensor, dtype)

    def heights(self, array: np.ndarray, like: Tensor) -> Tensor:
        """A checked element from the host, in a form that keeps its values exact."""
        return self.constant(array, like)

    def cross(self, rank: int, like: Tensor) -> Tensor:
        return self.constant(cross_of(np.arange(-1, 2), rank), like)

    def over_batch(
        self, function: Callable[..., Result], images: Sequence[Tensor], shared: Sequence[Tensor] = ()
    ) -> Result:
        """`function(*images, *shared)`, which treats each image alone, so that the batch can be split."""
        return function(*images, *shared)

    def run(
        self,
        recipe: Recipe,
        x: Tensor,
        element: Tensor | None,
        temperature: Tensor | None,
        with_indices: bool,
    ) -> Result:
        """A window op on checked tensors. `element` is [*taps, channels]."""
        if with_indices:
            return evaluate_with_indices(self.backend(x), recipe, x, element)
        return evaluate(softened(self.backend(x), temperature), recipe, x, element)

    def unpooled(self, values: Tensor, indices: Tensor, size: Shape, channels_first: bool) -> Tensor:
        return portable.unpool(self.framework, values, indices, size, channels_first)


class Calls:
    """The checks and the steps of the functions that the frameworks share, over one framework's adapter."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self._framework = adapter.framework
        self._layout = {"channels_first": adapter.channels_first}

    def element(
        self, name: str, element: Given, x: Tensor, convention: Convention = Convention.TRACED
    ) -> tuple[np.ndarray | Tensor, Shape]:
        """A checked element and its shape. Heights from the host are rounded as the NumPy API does it."""
        adapter = self._adapter
        image_type = self._framework.type_of(x)
        tensor = adapter.tensor(name, element)
        if tensor is None:
            array = numbers(name, element)
            check_element_type(array.dtype.name, convention, name)
            return checked_element(array, image_type, convention, name), array.shape
        adapter.check_device(name, tensor, x)
        type_name = adapter.type_name(tensor)
        shape = adapter.shape_of(name, tensor)
        check_element_type(type_name, convention, name)
        if any(size is None for size in shape):
            raise InvalidArgumentError(f"{name} has shape {shape}; all its sizes must be known while tracing")
        if image_type not in FLOATS:
            if (values := adapter.visible(tensor)) is not None:
                checked_element(values, image_type, convention, name)
        elif type_name not in ("bool", adapter.type_name(x)):
            tensor = self._framework.cast(tensor, image_type)
        return tensor, shape

    def _temperature(self, temperature: Given, x: Tensor, return_indices: bool) -> Tensor | None:
        """A scalar, or None for a hard maximum. A tensor that holds 0 is kept, as it needs a gradient."""
        if temperature is None:
            return None
        adapter = self._adapter
        image_type = self._framework.type_of(x)
        check_soft(adapter.type_name(x), return_indices)
        tensor = adapter.tensor("temperature", temperature)
        if tensor is None:
            number = temperature_for(temperature, image_type)
            return adapter.constant(number, x) if number > 0 else None
        check_temperature_tensor(adapter.shape_of("temperature", tensor), adapter.type_name(tensor))
        if (value := adapter.visible(tensor)) is not None:
            parse_temperature(float(value.item()))
        return adapter.moved(tensor.reshape(()), x, temperature_type(image_type))

    def run(
        self,
        name: str,
        window: Window,
        x: Tensor,
        element: np.ndarray | Tensor | None,
        temperature: Given = None,
        return_indices: bool = False,
    ) -> Result:
        """The op `name` on a checked image and element, with a parsed window."""
        temperature = self._temperature(temperature, x, return_indices)
        if isinstance(element, np.ndarray):
            if temperature is None and _is_box(element, window):
                window = window._replace(pooling=True)
                element = None
            else:
                element = self._adapter.heights(element, x)
        return self._adapter.run(recipe_for(name, window), x, element, temperature, return_indices)

    def pool(
        self, x: Given, ksize: PerAxis, options: WindowOptions, temperature: Given, return_indices: bool
    ) -> Result:
        x = self._adapter.image("x", x, options.data_format)
        window = pooling_window(self._adapter.shape_of("x", x), ksize, *options, **self._layout)
        return self.run("max_pool", window, x, None, temperature, return_indices)

    def morph(
        self,
        name: str,
        x: Given,
        element: Given,
        options: WindowOptions,
        temperature: Given,
        return_indices: bool = False,
    ) -> Result:
        x = self._adapter.image("x", x, options.data_format)
        element, shape = self.element("element", element, x)
        window = element_window(self._adapter.shape_of("x", x), shape, *options, **self._layout)
        if len(shape) == window.rank:
            element = element.reshape(*window.size, 1)
        return self.run(name, window, x, element, temperature, return_indices)

    def mix(self, name: str, x: Given, element: Given, options: WindowOptions) -> Tensor:
        x = self._adapter.image("x", x, options.data_format)
        check_float_type("x", self._adapter.type_name(x), "to mix channels")
        element, shape = self.element("element", element, x)
        window = mixing_window(self._adapter.shape_of("x", x), shape, *options, **self._layout)
        return self.run(name, window, x, element.reshape(*window.size, -1))

    def unpool(self, values: Given, indices: Given, size: object, data_format: str | None) -> Tensor:
        adapter = self._adapter
        values = adapter.image("values", values, data_format)
        if adapter.tensor("indices", indices) is None:
            host_indices: np.ndarray | None = numbers("indices", indices)
            index_tensor = adapter.constant(numbers("indices", indices), values)
        else:
            index_tensor = adapter.image("indices", indices, data_format)
            adapter.check_device("indices", index_tensor, values)
            host_indices = adapter.visible(index_tensor)
        shapes = adapter.shape_of("values", values), adapter.shape_of("indices", index_tensor)
        size, channels_first = parse_unpooling(
            shapes, adapter.type_name(index_tensor), size, data_format, **self._layout
        )
        if host_indices is not None and all(type(length) is int for length in size):
            check_indices(host_indices, size)
        return adapter.unpooled(values, index_tensor, size, channels_first)

    def skeleton(self, x: Given, iterations: int, data_format: str | None) -> Tensor:
        adapter = self._adapter
        x = adapter.image("x", x, data_format)
        check_float_type("x", adapter.type_name(x), "for a skeleton")
        options = WindowOptions(1, 1, "SAME", data_format, "propagate")
        box = pooling_window(adapter.shape_of("x", x), 3, *options, **self._layout)
        count = integer("iterations", iterations, least=0)
        skeleton_of = partial(soft_skeleton, adapter.backend(x), adapter.relu, box=box, iterations=count)
        return adapter.over_batch(skeleton_of, [x], [adapter.cross(box.rank, x)])

    def _spacing(self, spacing: Given, mask: Tensor, rank: int) -> np.ndarray | Tensor:
        """The spacings as [batch, rank] or [1, rank]: an array if they can be read, or else a tensor."""
        adapter = self._adapter
        batch = adapter.shape_of("mask", mask)[0]
        tensor = adapter.tensor("spacing", spacing)
        if tensor is None:
            return parse_spacing_table(spacing, batch, rank)
        if (values := adapter.visible(tensor)) is not None:
            return parse_spacing_table(values.astype(np.float64), batch, rank)
        shape = adapter.shape_of("spacing", tensor)
        check_spacing_shape(shape, batch, rank)
        tensor = adapter.moved(self._framework.detach(tensor), mask, self._framework.sum_type(mask))
        if not shape:
            return self._framework.concatenate([tensor.reshape(1, 1)] * rank, 1)
        return tensor.reshape(1, rank) if len(shape) == 1 else tensor

    def distances(self, mask: Given, spacing: Given, data_format: str | None, signed: bool) -> Tensor:
        mask = self._adapter.image("mask", mask, data_format)
        shape = self._adapter.shape_of("mask", mask)
        rank, channels_first = spatial_rank(shape, data_format, name="mask", **self._layout)
        primitive = Distances(channels_first, bool(signed))
        return self._adapter.distances(primitive, mask, self._spacing(spacing, mask, rank))

    def reconstruct(
        self,
        seed: Given,
        mask: Given,
        method: str,
        footprint: Given,
        data_format: str | None,
        nan_policy: str,
    ) -> Tensor:
        adapter = self._adapter
        seed = adapter.image("seed", seed, data_format)
        mask = adapter.image("mask", mask, data_format)
        adapter.check_device("mask", mask, seed)
        shapes = adapter.shape_of("seed", seed), adapter.shape_of("mask", mask)
        dtypes = adapter.type_name(seed), adapter.type_name(mask)
        axes = batched_axes(shapes, dtypes, data_format, nan_policy, **self._layout)
        by_erosion = is_by_erosion(method)
        is_channels_first = axes[0] == 2
        if is_channels_first:
            return adapter.reconstruction(seed, mask, footprint, by_erosion)
        seed = adapter.moveaxis(seed, -1, 1)
        mask = adapter.moveaxis(mask, -1, 1)
        return adapter.moveaxis(adapter.reconstruction(seed, mask, footprint, by_erosion), 1, -1)


def _is_box(element: np.ndarray, window: Window) -> bool:
    """Whether a footprint is a plain pool's window, which exports write in far fewer ops."""
    return element.dtype == BOOL and element.shape[-1] == 1 and not window.mixing and bool(element.all())
