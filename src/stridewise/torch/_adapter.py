"""PyTorch's adapter for the shared calls."""

import numpy as np
import torch
from torch import Tensor

from ..arguments.arrays import numbers
from ..arguments.reconstruction import check_footprint_shape
from ..common.checks import Shape
from ..common.dtypes import FLOAT32, FLOAT64, check_window_type, native, rounded
from ..engine.frameworks.calls import Adapter, Given, Result
from ..engine.frameworks.portable import PortableBackend
from ..engine.frameworks.skeletons import cross_of
from ..engine.numpy.reconstruction import source_type
from ..engine.primitives.base import Primitive, Tensors
from ..engine.primitives.distances import Distances
from ..engine.primitives.reconstruction import Reconstruction
from ..engine.recipes import Recipe
from ..errors import InvalidArgumentError
from ..runtime.exporting import uses_framework_ops
from ._backend import backend
from ._binder import BINDER, WITHOUT_RULES, bind, run
from ._modes import is_differentiated, is_recorded, is_visible, takes_native_ops
from ._small_pools import is_small_and_trained, small_pool
from ._tensors import (
    TORCH,
    as_numpy,
    check_tensor,
    from_numpy,
    has_window_type,
    shape_of,
    spacing_tensor,
    torch_type,
    type_name,
)


class _PyTorch(Adapter):
    framework = TORCH
    channels_first = True

    def image(self, name: str, value: Given, data_format: str | None) -> Tensor:
        check_tensor(name, value)
        if not has_window_type(value):
            check_window_type(name, type_name(value))
        return value

    def tensor(self, name: str, value: Given) -> Tensor | None:
        return value if isinstance(value, Tensor) else None

    def constant(self, array: np.ndarray, like: Tensor) -> Tensor:
        if array.ndim == 0 and array.dtype in (FLOAT32, FLOAT64):  # a CUDA graph cannot copy from the host
            return like.new_full((), array.item(), dtype=torch_type(array.dtype))
        return from_numpy(np.array(array, native(array.dtype), order="C")).to(like.device)

    def heights(self, array: np.ndarray, like: Tensor) -> Tensor:
        """The heights as a tensor. For an integer image they are float64, which MPS lacks."""
        if array.dtype == FLOAT64 and TORCH.sum_type(like) == FLOAT32:
            is_exact = np.array_equal(rounded(array, FLOAT32), array)
            array = array.astype(FLOAT32) if is_exact else array
        return self.constant(array, like)

    def cross(self, rank: int, like: Tensor) -> Tensor:
        return cross_of(torch.arange(-1, 2, device=like.device), rank)

    def visible(self, tensor: Tensor) -> np.ndarray | None:
        return as_numpy(tensor) if is_visible(tensor) else None

    def shape_of(self, name: str, x: Tensor) -> Shape:
        return shape_of(x)

    def type_name(self, x: Tensor) -> str:
        return type_name(x)

    def check_device(self, name: str, tensor: Tensor, like: Tensor) -> None:
        check_tensor(name, tensor, like)

    def moved(self, tensor: Tensor, like: Tensor, dtype: np.dtype) -> Tensor:
        return tensor.to(like.device, torch_type(dtype))

    def backend(self, x: Tensor) -> PortableBackend:
        return backend()

    def relu(self, x: Tensor) -> Tensor:
        return torch.relu(x)

    def moveaxis(self, x: Tensor, source: int, destination: int) -> Tensor:
        return x.movedim(source, destination)

    def run(
        self,
        recipe: Recipe,
        x: Tensor,
        element: Tensor | None,
        temperature: Tensor | None,
        with_indices: bool,
    ) -> Result:
        window = recipe.steps[0]
        is_hard_pool = recipe.is_pool and temperature is None
        is_plain_pool = is_hard_pool and not with_indices and not window.keeps_voids
        if is_plain_pool and is_small_and_trained(x) and not uses_framework_ops():
            return small_pool(x, window)
        # A window that does not fit is refused now, and not inside an op, whose errors a tracer would wrap.
        if window.padding != "SAME" and (
            type(x) is not Tensor or torch.jit.is_tracing() or takes_native_ops()
        ):
            window.output_shape(shape_of(x))
        return super().run(recipe, x, element, temperature, with_indices)

    def apply(self, primitive: Primitive, *operands: Tensor) -> Tensors:
        if is_recorded() and takes_native_ops():
            return primitive.portable(BINDER._replace(may_loop=False), *operands)
        return bind(primitive, *operands)

    def distances(self, primitive: Distances, mask: Tensor, spacing: np.ndarray | Tensor) -> Tensor:
        table = spacing_tensor(spacing, mask) if isinstance(spacing, np.ndarray) else spacing
        return self.apply(primitive, mask.detach(), table)[0]

    def reconstruction(self, seed: Tensor, mask: Tensor, footprint: Given, by_erosion: bool) -> Tensor:
        if footprint is not None:
            if not isinstance(footprint, Tensor):
                footprint = from_numpy(np.array(numbers("footprint", footprint) != 0))
            check_footprint_shape(shape_of(footprint), seed.ndim - 2)
            footprint = footprint.detach()
        if is_recorded() and takes_native_ops():
            raise InvalidArgumentError(
                "reconstruction cannot be exported to ONNX or in PyTorch's own ops: "
                "its steps depend on the data"
            )
        rank = seed.ndim - 2
        if seed.is_floating_point() and (is_recorded() or is_differentiated(seed, mask)):
            primitive = Reconstruction(rank, by_erosion, True, source_type(shape_of(seed)))
            return primitive.formula(WITHOUT_RULES, seed, mask, footprint)[0]  # it saves only the sources
        return run(Reconstruction(rank, by_erosion), seed.detach(), mask.detach(), footprint)[0]


PYTORCH = _PyTorch()
