"""Morphological reconstruction."""

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.arrays import numbers
from ..arguments.reconstruction import batched_axes, check_seed, is_by_erosion, parse_spread
from ..arguments.windows import parse_nan_policy
from ..common.choices import DataFormat, Method, NanPolicy
from ..engine.numpy.reconstruction import reconstructed


def reconstruction(
    seed: ArrayLike,
    mask: ArrayLike,
    *,
    method: Method = "dilation",
    footprint: ArrayLike | None = None,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Spread `seed` under `mask` until nothing changes, in each image and channel.

    Args:
        seed: `[batch, *spatial, channels]`. It must not exceed `mask` anywhere.
        mask: The ceiling, with the shape and dtype of `seed`.
        method: With `"erosion"`, low values spread, and `seed` must not be below `mask` anywhere.
        footprint: Its nonzero taps are the neighbours that a value at its centre spreads to. It has an odd
            size on each spatial axis. The default is full connectivity, diagonals included.
        data_format: The layout, such as `"NCHW"`. It must be given for one spatial axis.
        nan_policy: With `"keep"`, NaN in either array is a void: nothing passes it, and it stays NaN.
            Otherwise NaN is an error.
        out: An array to write the result to. It may be `seed`.

    Returns:
        An array like `seed`. Each item is a copy of one item of `seed` or `mask`.

    Raises:
        InvalidArgumentError: If the shapes or dtypes differ, or `seed` is on the wrong side of `mask`.

    Examples:
        >>> mask = np.array([[5, 7, 0, 9], [0, 3, 0, 9]])[None, :, :, None]
        >>> seed = np.array([[5, 0, 0, 0], [0, 0, 0, 0]])[None, :, :, None]
        >>> reconstruction(seed, mask)[0, :, :, 0]
        array([[5, 5, 0, 0],
               [0, 3, 0, 0]])
    """
    seed = numbers("seed", seed)
    mask = numbers("mask", mask)
    axes = batched_axes((seed.shape, mask.shape), (seed.dtype.name, mask.dtype.name), data_format, nan_policy)
    spread = parse_spread(seed.shape, axes, is_by_erosion(method), footprint)
    check_seed(seed, mask, spread.by_erosion, parse_nan_policy(nan_policy) == "keep")
    return reconstructed(seed, mask, spread, out)
