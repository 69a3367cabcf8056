"""What users of PyTorch and JAX write today."""

import functools
import itertools

import numpy as np

from .workloads import same_padding


def unrolled_dilation(maximum, padded, heights, shape):
    """Channels last, over an input that is padded already."""
    taps = itertools.product(range(heights.shape[0]), range(heights.shape[1]))
    return functools.reduce(
        maximum, (padded[:, i : i + shape[1], j : j + shape[2]] + heights[i, j] for i, j in taps)
    )


def jax_dilation(x, heights):
    import jax.numpy as jnp

    reach = (heights.shape[0] // 2,) * 2
    padded = jnp.pad(x, ((0, 0), reach, reach, (0, 0)), constant_values=-np.inf)
    return unrolled_dilation(jnp.maximum, padded, heights, x.shape)


def jax_pool(x, size, stride):
    from jax import lax

    return lax.reduce_window(
        x, -np.inf, lax.max, (1, size, size, size, 1), (1, stride, stride, stride, 1), "SAME"
    )


def jitted(function, *arrays, grad=None):
    """Forward, or with `grad` forward and backward: the value, then a gradient for each array."""
    import jax

    def both(grad, *arrays):
        value, pullback = jax.vjp(function, *arrays)
        return value, *pullback(grad)

    compiled = jax.jit(function if grad is None else both)
    arguments = jax.device_put(arrays if grad is None else (grad, *arrays))
    return lambda: jax.block_until_ready(compiled(*arguments))


def torch_pool(x, size, stride):
    """SAME, for sizes at which `ceil_mode` gives the extra padding at the end."""
    import torch

    before = [same_padding(n, size, stride)[0] for n in x.shape[2:]]
    return torch.nn.functional.max_pool3d(x, size, stride, before, ceil_mode=True)


def as_tensor(array, channels_last, device="cpu", dtype=None):
    import torch

    tensor = torch.from_numpy(array).to(device, dtype).movedim(-1, 1)
    return tensor if channels_last else tensor.contiguous()


def backward(function, grad, *tensors):
    """Forward and backward in PyTorch: the value, then a gradient for each tensor."""
    import torch

    tensors = [tensor.detach().requires_grad_() for tensor in tensors]

    def call():
        value = function(*tensors)
        return value, *torch.autograd.grad(value, tensors, grad)

    return call


def kornia_dilations(x, heights, grad, engines):
    """Kornia takes one element for all channels, and mirrors it."""
    import torch
    from kornia.morphology import dilation

    def with_engine(engine):
        return backward(
            lambda x, heights: dilation(x, ones, heights.flip(0, 1), engine=engine), grad, x, heights
        )

    ones = torch.ones_like(heights)
    return {f"Kornia, {engine}": with_engine(engine) for engine in engines}


def _patches(x, size):
    """[batch, channels, taps, pixels], with SAME padding that never wins."""
    from torch.nn import functional

    padded = functional.pad(x, [size // 2] * 4, value=-1e30)
    return functional.unfold(padded, size).unflatten(1, (x.shape[1], -1))


def unfolded_soft_dilation(x, heights, temperature):
    sums = _patches(x, len(heights)) + heights.flatten(0, 1).T[..., None]
    return (temperature * (sums / temperature).logsumexp(2)).view(x.shape)


def unfolded_max_plus_conv(x, heights):
    sums = (
        _patches(x, len(heights)).flatten(1, 2)[:, None] + heights.permute(3, 2, 0, 1).flatten(1)[..., None]
    )
    return sums.max(2).values.unflatten(2, x.shape[2:])
