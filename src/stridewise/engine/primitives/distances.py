"""The distance transform of a batch of images."""

from collections.abc import Sequence

import numpy as np

from ...arguments.distances import check_spacing_shape
from ...common.checks import check_shape
from ...common.dtypes import FLOAT32
from ...kernels import portable
from ...kernels.portable import Tensor
from ..numpy.distances import batched_distances
from .base import Binder, Mapping, Primitive, Spec, Tensors, record


@record
class Distances(Primitive):
    """`spacing` is [batch, rank], or [1, rank] for all samples."""

    operands = ("mask", "spacing")
    channels_first: bool
    signed: bool

    def results(self, mask: Spec, spacing: Spec) -> list[Spec]:
        return [Spec(mask.shape, FLOAT32)]

    def check(self, mask: Spec, spacing: Spec) -> None:
        rank = len(mask.shape) - 2
        check_shape("spacing", spacing.shape, (None, rank), "this")
        check_spacing_shape(spacing.shape, mask.shape[0], rank)

    def on_host(self, results: Sequence[np.ndarray], mask: np.ndarray, spacing: np.ndarray) -> None:
        batched_distances(mask, spacing, self.channels_first, self.signed, results[0])

    def portable(self, binder: Binder, mask: Tensor, spacing: Tensor) -> Tensors:
        fw = binder.framework
        options = self.channels_first, self.signed, binder.may_loop
        return [portable.distances(fw, fw.detach(mask), spacing, *options)]

    def batched(self, vmap: Mapping, mask: Tensor, spacing: Tensor) -> Tensors:
        masks = vmap.first(mask, 0)
        size, batch, *image = masks.shape
        rows, rank = spacing.shape[0], len(image) - 1
        if vmap.dims[1] is not None or rows != 1:
            spacings = vmap.binder.broadcast(vmap.first(spacing, 1), (size, batch, rank))
            spacing = spacings.reshape(size * batch, rank)
        (found,) = vmap.binder.bind(self, masks.reshape(size * batch, *image), spacing)
        return [found.reshape(masks.shape)]
