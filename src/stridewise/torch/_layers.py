"""Morphological layers with learnable elements, and max pooling that can replace `torch.nn`'s."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ..arguments.elements import layer_footprint
from ..arguments.temperatures import check_temperature_tensor, parse_temperature
from ..arguments.windows import (
    WindowOptions,
    check_keeps_shape,
    parse_nan_policy,
    parse_padding,
    torch_pooling_window,
)
from ..common.checks import PaddingLike, PerAxis, Shape, choice, integer, per_axis
from ..common.choices import NamedPadding, NanPolicy
from ..errors import FailedPreconditionError, InvalidArgumentError
from . import _calls
from ._compat import AdaptsCheckpoints, ConvertedFlat
from ._tensors import as_numpy, type_name


class _Layer(nn.Module):
    """A layer whose `temperature` is None, a fixed float, or a parameter."""

    _first_temperature = 1.0  # the value that `reset_parameters` restores, if it began on the meta device

    def __init__(self, temperature: float | nn.Parameter | None) -> None:
        super().__init__()
        if isinstance(temperature, nn.Parameter):
            check_temperature_tensor(tuple(temperature.shape), type_name(temperature))
            if not temperature.is_meta:
                self._first_temperature = parse_temperature(temperature.item())
        elif isinstance(temperature, Tensor):
            raise InvalidArgumentError(
                "temperature is a plain tensor; it must be a float, or a Parameter to learn it"
            )
        elif temperature is not None:
            temperature = parse_temperature(temperature)
        self.temperature = temperature

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if not hasattr(self, "temperature"):  # a pickle that was written before this field existed
            self.temperature = None

    def reset_parameters(self) -> None:
        """Give a learned temperature the value that it started with."""
        if isinstance(self.temperature, Tensor):
            nn.init.constant_(self.temperature, self._first_temperature)

    def _temperature_in_use(self) -> Any:
        """The temperature's magnitude, since an optimiser may step past 0."""
        given: Any = self.temperature
        return given if given is None or isinstance(given, float | int) else given.abs()

    def _refuse_scripting(self, what: str) -> NoReturn:
        raise FailedPreconditionError(f"{what} cannot be scripted; use torch.jit.trace or torch.export")


def _checked_footprint(footprint: Tensor | ArrayLike, size: Shape, channels: int) -> np.ndarray:
    """A copy of a layer's footprint, as [*size, channels] or [*size, 1]."""
    if isinstance(footprint, Tensor) and footprint.is_meta:
        raise InvalidArgumentError("footprint is on the meta device, so it has no values; pass a NumPy array")
    taps = as_numpy(footprint) if isinstance(footprint, Tensor) else footprint
    return layer_footprint(taps, size, channels)


class _Morphology(_Layer, ConvertedFlat, AdaptsCheckpoints):
    rank: ClassVar[int]
    footprint: Tensor | None  # a buffer: -inf in the parameter itself would turn to NaN in training
    _op: ClassVar[str]

    def __init__(
        self,
        channels: int,
        kernel_size: PerAxis,
        *,
        footprint: Tensor | ArrayLike | None = None,
        dilation: PerAxis = 1,
        nan_policy: NanPolicy = "propagate",
        temperature: float | nn.Parameter | None = None,
        device: torch.device | str | int | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(temperature)
        self.channels = integer("channels", channels, least=1)
        self.kernel_size = per_axis("kernel_size", kernel_size, self.rank)
        self._options: dict[str, Any] = {
            "rates": per_axis("dilation", dilation, self.rank),
            "nan_policy": parse_nan_policy(nan_policy),
        }
        self.element = nn.Parameter(
            torch.empty((*self.kernel_size, self.channels), device=device, dtype=dtype)
        )
        self.register_buffer("footprint", None)
        if footprint is not None:
            self._first_footprint = _checked_footprint(footprint, self.kernel_size, self.channels)
            self.footprint = torch.empty(self._first_footprint.shape, device=device, dtype=torch.bool)
        self.reset_parameters()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if not hasattr(self, "footprint"):  # a pickle that was written before this field existed
            self.register_buffer("footprint", None)

    def adapt_checkpoint(self, state_dict: dict[str, Any], prefix: str) -> None:
        """If a checkpoint has no footprint, keep ours, and zero the absent taps: -inf would not train."""
        heights = state_dict.get(f"{prefix}element")
        lacks_footprint = self.footprint is not None and f"{prefix}footprint" not in state_dict
        if lacks_footprint and heights is not None and heights.shape == self.element.shape:
            footprint = torch.tensor(self._first_footprint, device=heights.device)
            state_dict[f"{prefix}footprint"] = footprint
            state_dict[f"{prefix}element"] = heights.masked_fill(~footprint, 0)

    def reset_parameters(self) -> None:
        """Make the element nearly flat. A tap learns only where it wins, so each must win somewhere."""
        super().reset_parameters()
        nn.init.uniform_(self.element, -0.01, 0.0)
        if self.footprint is not None:  # `to_empty` leaves it undefined
            self.footprint.copy_(torch.from_numpy(self._first_footprint))

    def forward(self, x: Tensor) -> Tensor:
        settings = self._options
        layout = ("NCW", "NCHW", "NCDHW")[self.rank - 1]
        strides = settings.get("strides", 1)
        padding = settings.get("padding", "SAME")
        options = WindowOptions(strides, settings["rates"], padding, layout, settings["nan_policy"])
        element = self.element if self.footprint is None else self.element.where(self.footprint, -math.inf)
        return _calls.layer(self._op, self.rank, x, element, options, self._temperature_in_use())

    def __prepare_scriptable__(self) -> NoReturn:
        self._refuse_scripting(type(self).__name__)

    def extra_repr(self) -> str:
        return f"{self.channels}, kernel_size={self.kernel_size}"


class _Strided(_Morphology):
    def __init__(
        self,
        channels: int,
        kernel_size: PerAxis,
        *,
        footprint: Tensor | ArrayLike | None = None,
        stride: PerAxis = 1,
        padding: PaddingLike | PerAxis = "same",
        dilation: PerAxis = 1,
        nan_policy: NanPolicy = "propagate",
        temperature: float | nn.Parameter | None = None,
        device: torch.device | str | int | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(
            channels,
            kernel_size,
            footprint=footprint,
            dilation=dilation,
            nan_policy=nan_policy,
            temperature=temperature,
            device=device,
            dtype=dtype,
        )
        if not isinstance(padding, str) and np.ndim(padding) < 2:
            padding = [(amount, amount) for amount in per_axis("padding", padding, self.rank, least=0)]
        self._options |= {
            "strides": per_axis("stride", stride, self.rank),
            "padding": parse_padding(padding, self.rank),
        }
        check_keeps_shape(*[self._options[name] for name in ("nan_policy", "strides", "padding")])


class _Mixing(_Strided):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        *,
        stride: PerAxis = 1,
        padding: PaddingLike | PerAxis = "same",
        dilation: PerAxis = 1,
        nan_policy: NanPolicy = "propagate",
        device: torch.device | str | int | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        in_channels = integer("in_channels", in_channels, least=1)
        out_channels = integer("out_channels", out_channels, least=1)
        policy: NanPolicy = choice("nan_policy", nan_policy, ("propagate", "omit"))
        super().__init__(
            in_channels,
            kernel_size,
            stride=stride,
            padding=padding,
            dilation=dilation,
            nan_policy=policy,
            device="meta",
        )
        self.in_channels = in_channels
        self.out_channels = out_channels
        shape = (*self.kernel_size, in_channels, out_channels)
        self.element = nn.Parameter(torch.empty(shape, device=device, dtype=dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw heights far enough apart for the outputs to differ, yet so that every tap wins somewhere."""
        nn.init.uniform_(self.element, -0.25, 0.0)

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}"


class _MaxPool(_Layer):
    __constants__ = ("kernel_size", "stride", "padding", "dilation", "return_indices", "ceil_mode")
    rank: ClassVar[int]
    _scripted: Callable[..., Any]  # PyTorch's own pool, so that a script needs nothing of ours

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis | NamedPadding = 0,
        dilation: PerAxis = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
        *,
        temperature: float | nn.Parameter | None = None,
    ) -> None:
        super().__init__(temperature)
        torch_pooling_window(self.rank, kernel_size, stride, padding, dilation, ceil_mode)  # validates
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride
        self.padding = padding
        self.dilation = dilation
        self.return_indices = return_indices
        self.ceil_mode = ceil_mode

    # With no return type, TorchScript infers one result or two.
    def forward(self, input: Tensor):  # type: ignore[no-untyped-def]
        if torch.jit.is_scripting():
            return self._scripted(input)
        else:  # TorchScript skips only an explicit branch
            options = (self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode)
            return _calls.pool_layer(
                self.rank, input, options, self._temperature_in_use(), self.return_indices
            )

    def __prepare_scriptable__(self) -> Self:
        if isinstance(self.padding, str) or self.temperature is not None:
            self._refuse_scripting("a pool with a named padding or a temperature")
        return self

    def extra_repr(self) -> str:
        names = ("kernel_size", "stride", "padding", "dilation", "ceil_mode")
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


class Dilation1d(_Strided):
    """A 1-D dilation by a learnable element. See `Dilation2d`."""

    rank = 1
    _op = "dilation"


class Dilation2d(_Strided):
    """Grayscale dilation of each channel by a learnable element: the maximum of `x + element` in each window.

    It takes `[batch, channels, height, width]`. The parameter `element` is `[*kernel_size, channels]`. It
    starts nearly flat, since a tap learns only where it wins; that suits inputs with a range of about 1.

    Args:
        channels: The input's channels, or 1 for an element that all share.
        kernel_size: An integer, or one for each spatial axis.
        footprint: Bools of shape `kernel_size`, then optionally channels: the taps that take part. It is kept
            as a buffer, so `element` stays finite and any optimiser trains it.
        stride: The steps between windows, in the form of `kernel_size`.
        padding: `"same"`, `"valid"`, an amount for both sides, or `(before, after)` pairs. It never wins.
        dilation: The steps between taps, in the form of `kernel_size`.
        nan_policy: `"propagate"`, `"omit"` or `"keep"`, as in `stridewise.dilation`.
        temperature: Above 0 the maximum is soft, and at 0 hard. A scalar `nn.Parameter` is learned.
        device: The device of `element`.
        dtype: The dtype of `element`.

    Raises:
        InvalidArgumentError: For a size below 1 or an unknown option; when called, for a wrong shape.

    Examples:
        >>> layer = Dilation2d(3, 5, stride=2)
        >>> layer(torch.rand(1, 3, 8, 8)).shape, layer.element.shape
        (torch.Size([1, 3, 4, 4]), torch.Size([5, 5, 3]))
    """

    rank = 2
    _op = "dilation"


class Dilation3d(_Strided):
    """A 3-D dilation by a learnable element. See `Dilation2d`."""

    rank = 3
    _op = "dilation"


class Erosion1d(_Strided):
    """A 1-D erosion by a learnable element. See `Dilation2d`."""

    rank = 1
    _op = "erosion"


class Erosion2d(_Strided):
    """A 2-D erosion by a learnable element. See `Dilation2d`."""

    rank = 2
    _op = "erosion"


class Erosion3d(_Strided):
    """A 3-D erosion by a learnable element. See `Dilation2d`."""

    rank = 3
    _op = "erosion"


class Opening1d(_Morphology):
    """A 1-D opening by a learnable element. See `Dilation2d`; it has no `stride` or `padding`."""

    rank = 1
    _op = "opening"


class Opening2d(_Morphology):
    """A 2-D opening by a learnable element. See `Dilation2d`; it has no `stride` or `padding`."""

    rank = 2
    _op = "opening"


class Opening3d(_Morphology):
    """A 3-D opening by a learnable element. See `Dilation2d`; it has no `stride` or `padding`."""

    rank = 3
    _op = "opening"


class Closing1d(_Morphology):
    """A 1-D closing by a learnable element. See `Dilation2d`; it has no `stride` or `padding`."""

    rank = 1
    _op = "closing"


class Closing2d(_Morphology):
    """A 2-D closing by a learnable element. See `Dilation2d`; it has no `stride` or `padding`."""

    rank = 2
    _op = "closing"


class Closing3d(_Morphology):
    """A 3-D closing by a learnable element. See `Dilation2d`; it has no `stride` or `padding`."""

    rank = 3
    _op = "closing"


class MaxPool1d(_MaxPool):
    """`torch.nn.MaxPool1d`, which also takes `padding="same"` and a `temperature`. See `MaxPool2d`."""

    rank = 1

    def _scripted(self, x: Tensor):  # type: ignore[no-untyped-def]
        options = self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        return nn.functional.max_pool1d(x, *options, return_indices=self.return_indices)  # type: ignore[call-overload]


class MaxPool2d(_MaxPool):
    """`torch.nn.MaxPool2d`, which also takes `padding="same"` and a `temperature`.

    Args:
        kernel_size: An integer, or one for each spatial axis.
        stride: The steps between windows, in the same form; by default `kernel_size`.
        padding: An amount for both sides, in the same form; or `"same"` or `"valid"`. It never wins.
        dilation: The steps between taps, in the same form.
        return_indices: Also give each winner's flat position in its channel.
        ceil_mode: Keep a last window that hangs over the end.
        temperature: Above 0 the maximum is soft, and at 0 hard. A scalar `nn.Parameter` is learned.

    Raises:
        InvalidArgumentError: For a size below 1; when called, for a wrong shape.

    Examples:
        >>> MaxPool2d(2, padding="same")(torch.tensor([[[[1.0, 5, 2], [0, 3, 4]]]]))
        tensor([[[[5., 4.]]]])
    """

    rank = 2

    def _scripted(self, x: Tensor):  # type: ignore[no-untyped-def]
        options = self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        return nn.functional.max_pool2d(x, *options, return_indices=self.return_indices)  # type: ignore[call-overload]


class MaxPool3d(_MaxPool):
    """`torch.nn.MaxPool3d`, which also takes `padding="same"` and a `temperature`. See `MaxPool2d`."""

    rank = 3

    def _scripted(self, x: Tensor):  # type: ignore[no-untyped-def]
        options = self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        return nn.functional.max_pool3d(x, *options, return_indices=self.return_indices)  # type: ignore[call-overload]


class MaxPlusConv1d(_Mixing):
    """A 1-D dilation that mixes channels. See `MaxPlusConv2d`."""

    rank = 1
    _op = "dilation"


class MaxPlusConv2d(_Mixing):
    """A dilation that mixes channels: each output is the maximum of `x + element` over taps and channels.

    The parameter `element` is `[*kernel_size, in_channels, out_channels]`, and starts between -0.25 and 0.

    Args:
        in_channels: The input's channels.
        out_channels: The result's channels.
        kernel_size: An integer, or one for each spatial axis. A size of 1 is the tropical dense layer.
        stride: The steps between windows, in the same form.
        padding: `"same"`, `"valid"`, an amount for both sides, or `(before, after)` pairs. It never wins.
        dilation: The steps between taps, in the form of `kernel_size`.
        nan_policy: `"propagate"`, or `"omit"` to skip NaN.
        device: The device of `element`.
        dtype: The dtype of `element`.

    Raises:
        InvalidArgumentError: For a size or a number of channels below 1, or an unknown option.

    Examples:
        >>> MaxPlusConv2d(3, 6, 3)(torch.rand(1, 3, 8, 8)).shape
        torch.Size([1, 6, 8, 8])
    """

    rank = 2
    _op = "dilation"


class MaxPlusConv3d(_Mixing):
    """A 3-D dilation that mixes channels. See `MaxPlusConv2d`."""

    rank = 3
    _op = "dilation"


class MinPlusConv1d(_Mixing):
    """A 1-D erosion that mixes channels. See `MaxPlusConv2d`."""

    rank = 1
    _op = "erosion"


class MinPlusConv2d(_Mixing):
    """A 2-D erosion that mixes channels. See `MaxPlusConv2d`."""

    rank = 2
    _op = "erosion"


class MinPlusConv3d(_Mixing):
    """A 3-D erosion that mixes channels. See `MaxPlusConv2d`."""

    rank = 3
    _op = "erosion"
