"""The reference workloads: float32 normal noise, SAME padding, channels last."""

import numpy as np

# shape, element size
DILATIONS = {"D1": ((8, 128, 128, 32), 5), "D2": ((4, 512, 512, 1), 7), "D3": ((4, 256, 256, 3), 7)}
# shape, window size, stride
POOLS = {
    "P1": ((2, 64, 64, 64, 32), 2, 2),
    "P2": ((2, 32, 56, 56, 64), 3, 2),
    "P3": ((2, 96, 96, 96, 1), 3, 1),
}
SLICED_SHAPE = (16, 512, 512, 4)
SLICES = {
    "[:,32:-32,32:-32]": np.s_[:, 32:-32, 32:-32],
    "[:,::2,::2]": np.s_[:, ::2, ::2],
    "[...,::-1]": np.s_[..., ::-1],
    "[...,1]": np.s_[..., 1],
}


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def dilation_arrays(shape, size):
    """An input, heights, and an upstream gradient."""
    return noise(shape), noise((size, size, shape[-1]), 1), noise(shape, 2)


def pool_arrays(shape, stride):
    """An input and an upstream gradient."""
    return noise(shape), noise((shape[0], *(-(-n // stride) for n in shape[1:-1]), shape[-1]), 2)


def same_padding(n, size, stride):
    total = max((-(-n // stride) - 1) * stride + size - n, 0)
    return total // 2, total - total // 2
