"""Reconstruction as a custom op: on our kernels, or else in PyTorch's own ops."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..arguments.reconstruction import spread_in_volumes
from ..common.checks import check_dtype, check_shape
from ..engine.frameworks.vmap import mapped_first
from ..engine.numpy.reconstruction import reconstruct_volumes, source_type
from ..errors import InvalidArgumentError
from ..kernels import portable
from . import _devices
from ._library import define, is_differentiated, is_recorded, register_batching, takes_own_ops
from ._tensors import (
    TORCH,
    as_numpy,
    numpy_type,
    shape_of,
    torch_threads,
    torch_type,
    type_name,
)


def _empty_results(seed: Tensor, index_type: torch.dtype | None) -> tuple[Tensor, Tensor]:
    sources = seed.new_empty(seed.shape if index_type else (0,), dtype=index_type or torch.int32)
    return seed.new_empty(seed.shape), sources


def _reconstruction(
    seed: Tensor,
    mask: Tensor,
    footprint: Tensor | None,
    rank: int,
    by_erosion: bool,
    index_type: torch.dtype | None,
) -> tuple[Tensor, Tensor]:
    """The kernel of the op.

    The last `rank` axes are a volume. Without an `index_type`, the sources are empty.
    """
    # The kernel trusts its arguments, and an exported program can hand an op anything.
    check_shape("mask", tuple(mask.shape), tuple(seed.shape), "the seed's")
    check_dtype("mask", type_name(mask), type_name(seed))
    spread = spread_in_volumes(rank, by_erosion, None if footprint is None else as_numpy(footprint))
    results = _empty_results(seed, index_type)
    wanted = results if index_type else results[:1]
    if _devices.device_for(seed) is _devices.Cpu:
        with torch_threads():
            operands = as_numpy(seed.contiguous()), as_numpy(mask.contiguous())
            reconstruct_volumes(*operands, spread, rank, *map(as_numpy, wanted))
    else:
        index = numpy_type(index_type) if index_type else None
        for result, found in zip(wanted, portable.reconstruction(TORCH, seed, mask, spread, rank, index)):
            result.copy_(found)
    return results


reconstruction_op = define(
    "reconstruction(Tensor seed, Tensor mask, Tensor? footprint, int rank, bool by_erosion, "
    "ScalarType? index_type) -> (Tensor, Tensor)",
    _reconstruction,
    lambda seed, mask, footprint, rank, by_erosion, index_type: _empty_results(seed, index_type),
    waits=True,
)


def _batched_reconstruction(
    info: Any, dims: Sequence[int | None], seed: Tensor, mask: Tensor, *options: object
) -> Any:
    if dims[2] is not None:
        raise InvalidArgumentError("footprint is mapped by vmap; all entries must share one")
    seed, mask = (mapped_first(torch, x, dim, info.batch_size) for x, dim in zip((seed, mask), dims))
    return reconstruction_op(seed, mask, *options), (0, 0 if options[-1] else None)


register_batching(reconstruction_op, _batched_reconstruction)


def reconstruct(seed: Tensor, mask: Tensor, footprint: Tensor | None, by_erosion: bool) -> Tensor:
    """Reconstruct channels-first images. For a derivative, PyTorch picks the values at their sources."""
    if is_recorded() and takes_own_ops():
        raise InvalidArgumentError(
            "reconstruction cannot be exported to ONNX or in PyTorch's own ops: its steps depend on the data"
        )
    operands = (seed.detach(), mask.detach(), footprint)
    rank = seed.ndim - 2
    if not (seed.is_floating_point() and (is_recorded() or is_differentiated(seed, mask))):
        return reconstruction_op(*operands, rank, by_erosion, None)[0]
    _, sources = reconstruction_op(*operands, rank, by_erosion, torch_type(source_type(shape_of(seed))))
    return portable.from_sources(TORCH, seed, mask, sources, rank, math.nan)
