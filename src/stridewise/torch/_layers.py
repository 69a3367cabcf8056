"""Morphological layers with learnable elements, and max pooling that can replace `torch.nn`'s."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from ..arguments.windows import check_keeps_places, parse_nan_policy, parse_padding, torch_pooling_window
from ..checks import PaddingLike, PerAxis, integer, per_axis
from ..errors import InvalidArgumentError
from . import _calls, _functions
from ._tensors import check_tensor


class _Morphology(nn.Module):
    rank: ClassVar[int]
    _function: ClassVar[Callable[..., Tensor]]

    def __init__(
        self,
        channels: int,
        kernel_size: PerAxis,
        *,
        dilation: PerAxis = 1,
        nan_policy: str = "propagate",
        device: torch.device | str | int | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.channels = integer("channels", channels, least=1)
        self.kernel_size = per_axis("kernel_size", kernel_size, self.rank)
        self._options: dict[str, Any] = {
            "rates": per_axis("dilation", dilation, self.rank),
            "nan_policy": parse_nan_policy(nan_policy),
        }
        self.element = nn.Parameter(
            torch.empty((*self.kernel_size, self.channels), device=device, dtype=dtype)
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Nearly flat: a tap learns only where it wins, so at the start every tap must win somewhere."""
        nn.init.uniform_(self.element, -0.01, 0.0)

    def forward(self, x: Tensor) -> Tensor:
        batched = _has_batch_axis(x, self.rank)
        data_format = ("NCW", "NCHW", "NCDHW")[self.rank - 1]
        result = self._function(
            x if batched else x[None], self.element, data_format=data_format, **self._options
        )
        return result if batched else result[0]

    def extra_repr(self) -> str:
        return f"{self.channels}, kernel_size={self.kernel_size}"


class _Strided(_Morphology):
    def __init__(
        self,
        channels: int,
        kernel_size: PerAxis,
        *,
        stride: PerAxis = 1,
        padding: PaddingLike | PerAxis = "same",
        dilation: PerAxis = 1,
        nan_policy: str = "propagate",
        device: torch.device | str | int | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(
            channels, kernel_size, dilation=dilation, nan_policy=nan_policy, device=device, dtype=dtype
        )
        if not isinstance(padding, str) and np.ndim(padding) < 2:
            padding = [(amount, amount) for amount in per_axis("padding", padding, self.rank, least=0)]
        self._options |= {
            "strides": per_axis("stride", stride, self.rank),
            "padding": parse_padding(padding, self.rank),
        }
        check_keeps_places(*[self._options[name] for name in ("nan_policy", "strides", "padding")])


class _MaxPool(nn.Module):
    rank: ClassVar[int]

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis | str = 0,
        dilation: PerAxis = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        torch_pooling_window(
            self.rank, kernel_size, stride, padding, dilation, ceil_mode
        )  # refuses now, not later
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation = padding, dilation
        self.return_indices, self.ceil_mode = return_indices, ceil_mode

    def forward(self, input: Tensor) -> Any:
        batched = _has_batch_axis(input, self.rank)
        options = (self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode)
        results = _calls.pool_like_torch(input if batched else input[None], *options, self.return_indices)
        results = results if batched else tuple([result[0] for result in results])
        return results if self.return_indices else results[0]

    def extra_repr(self) -> str:
        names = ("kernel_size", "stride", "padding", "dilation", "ceil_mode")
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


def _has_batch_axis(x: Tensor, rank: int) -> bool:
    check_tensor("x", x)
    if x.ndim not in (rank + 1, rank + 2):
        raise InvalidArgumentError(
            f"x has shape {tuple(x.shape)}; it must have an optional batch axis, channels and {rank} "
            "spatial axes"
        )
    return x.ndim == rank + 2


class Dilation1d(_Strided):
    """1-D dilation by a learnable `element`. With `channels=1`, all channels share it."""

    rank, _function = 1, staticmethod(_functions.dilation)


class Dilation2d(_Strided):
    """2-D dilation by a learnable `element`. With `channels=1`, all channels share it."""

    rank, _function = 2, staticmethod(_functions.dilation)


class Dilation3d(_Strided):
    """3-D dilation by a learnable `element`. With `channels=1`, all channels share it."""

    rank, _function = 3, staticmethod(_functions.dilation)


class Erosion1d(_Strided):
    """1-D erosion by a learnable `element`. With `channels=1`, all channels share it."""

    rank, _function = 1, staticmethod(_functions.erosion)


class Erosion2d(_Strided):
    """2-D erosion by a learnable `element`. With `channels=1`, all channels share it."""

    rank, _function = 2, staticmethod(_functions.erosion)


class Erosion3d(_Strided):
    """3-D erosion by a learnable `element`. With `channels=1`, all channels share it."""

    rank, _function = 3, staticmethod(_functions.erosion)


class Opening1d(_Morphology):
    """1-D opening by a learnable `element`. With `channels=1`, all channels share it."""

    rank, _function = 1, staticmethod(_functions.opening)


class Opening2d(_Morphology):
    """2-D opening by a learnable `element`. With `channels=1`, all channels share it."""

    rank, _function = 2, staticmethod(_functions.opening)


class Opening3d(_Morphology):
    """3-D opening by a learnable `element`. With `channels=1`, all channels share it."""

    rank, _function = 3, staticmethod(_functions.opening)


class Closing1d(_Morphology):
    """1-D closing by a learnable `element`. With `channels=1`, all channels share it."""

    rank, _function = 1, staticmethod(_functions.closing)


class Closing2d(_Morphology):
    """2-D closing by a learnable `element`. With `channels=1`, all channels share it."""

    rank, _function = 2, staticmethod(_functions.closing)


class Closing3d(_Morphology):
    """3-D closing by a learnable `element`. With `channels=1`, all channels share it."""

    rank, _function = 3, staticmethod(_functions.closing)


class MaxPool1d(_MaxPool):
    """`torch.nn.MaxPool1d`, which also takes `padding="same"`."""

    rank = 1


class MaxPool2d(_MaxPool):
    """`torch.nn.MaxPool2d`, which also takes `padding="same"`."""

    rank = 2


class MaxPool3d(_MaxPool):
    """`torch.nn.MaxPool3d`, which also takes `padding="same"`."""

    rank = 3
