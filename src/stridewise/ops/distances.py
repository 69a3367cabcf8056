"""The Euclidean distance transform."""

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.arrays import numbers
from ..arguments.distances import BatchSpacing, parse_spacing_table
from ..arguments.windows import spatial_rank
from ..common.choices import DataFormat
from ..engine.numpy.distances import batched_distances


def distance_transform(
    mask: ArrayLike,
    *,
    spacing: BatchSpacing = 1,
    data_format: DataFormat | None = None,
    out: np.ndarray | None = None,
    signed: bool = False,
) -> np.ndarray:
    """The exact Euclidean distance from each nonzero item to the nearest zero, over the spatial axes.

    Args:
        mask: A batch of images, `[batch, *spatial, channels]`, of any number type or bool. Each image
            and channel is measured separately. The border is not a zero, and NaN is not one either.
        spacing: The distance between neighbours: one positive number, one for each spatial axis, or
            `[batch, rank]` with a row for each sample.
        data_format: The layout, such as `"NCHW"`. It must be given for one spatial axis.
        out: An array to write the result to.
        signed: Give each zero minus its distance to the nearest nonzero item. An image of zeros is `-inf`.

    Returns:
        float32, with the shape of `mask`: 0 at the zeros, and `inf` throughout an image that has none.

    Raises:
        InvalidArgumentError: For a wrong rank, a spacing that is not positive, or a wrong `out`.

    Examples:
        >>> mask = np.array([[0, 1, 1], [1, 1, 1]])
        >>> distance_transform(mask[None, :, :, None], spacing=(4, 3))[0, :, :, 0].round(1)
        array([[0. , 3. , 6. ],
               [4. , 5. , 7.2]], dtype=float32)
    """
    mask = numbers("mask", mask)
    rank, channels_first = spatial_rank(mask.shape, data_format, name="mask")
    table = parse_spacing_table(spacing, len(mask), rank)
    return batched_distances(mask, table, channels_first, bool(signed), out)
