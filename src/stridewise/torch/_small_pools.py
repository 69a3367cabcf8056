"""A fast path for eager training on small CPU tensors, where Python's overhead would dominate a pool."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..engine.primitives.scatter_gather import Scatter
from ..geometry.bounds import SMALL_ITEMS
from ..geometry.windows import Geometry, Window
from ..kernels import cpu
from . import _devices
from ._binder import bind
from ._compat import is_forward_mode, plain_apply
from ._modes import is_plain_call
from ._tensors import as_numpy, from_numpy, torch_threads


def is_small_and_trained(x: Tensor) -> bool:
    if not (x.requires_grad and torch.is_grad_enabled() and is_plain_call([x])):
        return False
    has_kernel = _devices.device_for(x) is _devices.Device.CPU
    return has_kernel and x.numel() <= SMALL_ITEMS and x.is_contiguous() and not is_forward_mode()


class _SmallPool(torch.autograd.Function):
    """A max pool of a small tensor, whose winners stay a NumPy array.

    The general rules take over for anything but a plain gradient.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, geometry: Geometry) -> Tensor:
        values = x.new_empty(geometry.output_shape)
        ctx.geometry = geometry
        ctx.winners = np.empty(geometry.output_shape, geometry.window.winner_type)
        with torch_threads():
            cpu.window_max(as_numpy(x), None, geometry, as_numpy(values), ctx.winners)
        return values

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        geometry = ctx.geometry
        shape = ctx.geometry.input_shape
        if torch.is_grad_enabled() or is_forward_mode() or not is_plain_call([grad]):
            return bind(Scatter(geometry.window, shape, shape, False), grad, from_numpy(ctx.winners))[0], None
        result = grad.new_empty(shape)
        with torch_threads():
            cpu.scatter_input(as_numpy(grad.contiguous()), ctx.winners, geometry, as_numpy(result))
        return result, None


_apply = plain_apply(_SmallPool)


def small_pool(x: Tensor, window: Window) -> Tensor:
    return _apply(x, window.resolve(tuple(x.shape)))
