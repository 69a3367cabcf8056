"""Reconstruction. Each value is a copy of a seed's or a mask's, so a derivative picks at those sources."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from ...arguments.reconstruction import spread_in_volumes
from ...common.checks import check_dtype, check_shape, integer
from ...common.dtypes import INT32, INT64
from ...errors import InvalidArgumentError
from ...kernels import portable
from ...kernels.portable import Tensor
from ..numpy.reconstruction import reconstruct_volumes
from .base import Binder, Call, Mapping, Spec, Tensors, WithTangent, record


@record
class Reconstruction(WithTangent):
    """The values, and on request their sources. The last `rank` axes are a volume, and any may come before.

    Without a footprint, all nearest neighbours count. The portable form needs it as a NumPy array.
    """

    operands = ("seed", "mask", "footprint")
    rank: int
    by_erosion: bool
    with_sources: bool = False
    index_type: np.dtype = INT64  # of the sources

    def results(self, seed: Spec, mask: Spec, footprint: Spec | None) -> list[Spec]:
        values = Spec(seed.shape, seed.dtype)
        return [values, Spec(seed.shape, self.index_type)] if self.with_sources else [values]

    def check(self, seed: Spec, mask: Spec, footprint: Spec | None) -> None:
        if len(seed.shape) < integer("rank", self.rank, least=1) + 2:
            check_shape("seed", seed.shape, (None,) * (self.rank + 2), "a batch's")
        check_shape("mask", mask.shape, seed.shape, "the seed's")
        check_dtype("mask", mask.dtype, seed.dtype)
        check_dtype("sources", self.index_type, INT32 if self.index_type == INT32 else INT64)

    def on_host(self, results: Sequence[np.ndarray], *operands: np.ndarray) -> None:
        seed, mask, footprint = operands
        spread = spread_in_volumes(self.rank, self.by_erosion, footprint)
        reconstruct_volumes(seed, mask, spread, self.rank, *results)

    def portable(self, binder: Binder, seed: Tensor, mask: Tensor, footprint: np.ndarray | None) -> Tensors:
        spread = spread_in_volumes(self.rank, self.by_erosion, footprint)
        index_type = self.index_type if self.with_sources else None
        return portable.reconstruction(binder.framework, seed, mask, spread, self.rank, index_type)

    def batched(self, vmap: Mapping, seed: Tensor, mask: Tensor, footprint: Tensor | None) -> Tensors:
        if vmap.dims[2] is not None:
            raise InvalidArgumentError("footprint is mapped by vmap; all entries must share one")
        return vmap.binder.bind(self, vmap.first(seed, 0), vmap.first(mask, 1), footprint)

    def for_derivative(self) -> "Reconstruction":
        return Reconstruction(self.rank, self.by_erosion, True, self.index_type)

    def saved(self, operands: Tensors, results: Tensors) -> Tensors:
        return (*operands, *results[1:])

    def _picked(self, binder: Binder, seed: Tensor, mask: Tensor, sources: Tensor, void: float) -> Tensor:
        pick = partial(portable.from_sources, binder.framework, rank=self.rank, void=void)
        return binder.by_images(pick, seed, mask, sources)

    def formula(self, binder: Binder, seed: Tensor, mask: Tensor, footprint: Tensor | None) -> Tensors:
        detach = binder.framework.detach
        _, sources = binder.bind(self.for_derivative(), detach(seed), detach(mask), footprint)
        return [self._picked(binder, seed, mask, sources, math.nan)]

    def tangent(self, call: Call, *tangents: Tensor) -> Tensor:
        seed, _, _, sources = call.saved
        zeros = partial(call.binder.framework.full, seed.shape, 0, seed)
        of_seed, of_mask = [zeros() if tangent is None else tangent for tangent in tangents[:2]]
        return self._picked(call.binder, of_seed, of_mask, sources, 0)
