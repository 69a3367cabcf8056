"""Max pooling that can replace `torch.nn.functional`'s."""

from torch import Tensor

from ..common.checks import PerAxis
from ..common.choices import NamedPadding
from ..engine.frameworks.calls import Result
from . import _calls


def max_pool1d(
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis | NamedPadding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Result:
    """`torch.nn.functional.max_pool1d`, on our kernels. See `max_pool2d`."""
    options = kernel_size, stride, padding, dilation, ceil_mode
    return _calls.pool_layer(1, input, options, None, return_indices)


def max_pool2d(
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis | NamedPadding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Result:
    """`torch.nn.functional.max_pool2d`, on our kernels. It also takes `padding="same"`.

    Args:
        input: `[batch, channels, height, width]`, or the same without a batch.
        kernel_size: An integer, or one for each spatial axis.
        stride: The steps between windows, in the same form; by default `kernel_size`.
        padding: An amount for both sides, in the same form; or `"same"` or `"valid"`. It never wins.
        dilation: The steps between taps, in the same form.
        ceil_mode: Keep a last window that hangs over the end.
        return_indices: Also give each winner's flat position in its channel. Of several NaN the first wins,
            where PyTorch takes the last.

    Returns:
        The maxima; or, with `return_indices`, the maxima and their indices.

    Raises:
        InvalidArgumentError: For a size below 1, a padding of more than half the window, or a wrong shape.

    Examples:
        >>> import torch
        >>> max_pool2d(torch.tensor([[[[1.0, 5, 2], [0, 3, 4]]]]), 2, stride=1)
        tensor([[[[5., 5.]]]])
    """
    options = kernel_size, stride, padding, dilation, ceil_mode
    return _calls.pool_layer(2, input, options, None, return_indices)


def max_pool3d(
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis | NamedPadding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Result:
    """`torch.nn.functional.max_pool3d`, on our kernels. See `max_pool2d`."""
    options = kernel_size, stride, padding, dilation, ceil_mode
    return _calls.pool_layer(3, input, options, None, return_indices)
