"""Distances and reconstruction as custom ops: on our kernels, or else in PyTorch's own ops."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..arguments.distances import check_spacing_shape, parse_spacing_table
from ..arguments.reconstruction import spread_in_volumes
from ..checks import check_dtype, check_shape
from ..engine.frameworks.vmap import mapped_first
from ..engine.numpy.distances import batched_distances
from ..engine.numpy.reconstruction import reconstruct_volumes, source_type
from ..errors import InvalidArgumentError
from ..kernels import portable
from . import _devices
from ._library import define, is_differentiated, is_recorded, register_batching, run, takes_own_ops
from ._tensors import (
    TORCH,
    as_numpy,
    from_numpy,
    numpy_type,
    shape_of,
    torch_threads,
    torch_type,
    type_name,
)


def _has_kernel(x: Tensor) -> bool:
    return _devices.device_for(x) is _devices.Cpu


def _distances(mask: Tensor, spacing: Tensor, channels_first: bool, signed: bool) -> Tensor:
    """The kernel of the op. `spacing` is [batch, rank], or [1, rank] for all samples."""
    check_shape("spacing", tuple(spacing.shape), (None, mask.ndim - 2), "this")
    check_spacing_shape(tuple(spacing.shape), len(mask), mask.ndim - 2)
    device, result = _devices.device_for(spacing, mask), _empty_distances(mask)
    if device is _devices.Cpu:
        with torch_threads():
            batched_distances(as_numpy(mask), as_numpy(spacing), channels_first, signed, as_numpy(result))
    elif device is _devices.Gpu:
        operands = (mask != 0).contiguous(), spacing.double().contiguous()
        with torch.cuda.device_of(mask):
            _devices.gpu_kernels().distances(*operands, channels_first, signed, result)
    else:
        may_wait = not (mask.is_cuda and torch.cuda.is_current_stream_capturing())
        result.copy_(portable.distances(TORCH, mask, spacing, channels_first, signed, may_wait))
    return result


def _distances_of_version_2(mask: Tensor, axes: list[int], spacing: list[float]) -> Tensor:
    """The kernel of the older op. `axes` count from the end: the last, or those before the channels."""
    channels_first = axes[-1] == -1
    kept = mask.shape[axes[0] :]
    batch = mask.reshape(math.prod(mask.shape[: axes[0]]), *([1, *kept] if channels_first else kept))
    table = spacing_tensor(parse_spacing_table(spacing, None, len(axes)), mask)
    return _distances(batch, table, channels_first, False).reshape(mask.shape)


def _empty_distances(mask: Tensor, *options: object) -> Tensor:
    return mask.new_empty(mask.shape, dtype=torch.float32)


def spacing_tensor(table: np.ndarray, mask: Tensor) -> Tensor:
    """The spacings as a tensor. One row is made on the device, as a CUDA graph cannot copy from the host."""
    dtype = torch_type(TORCH.sum_type(mask))
    if mask.is_cpu or len(table) != 1:
        return from_numpy(table).to(mask.device, dtype)
    return torch.cat([mask.new_full((1, 1), size, dtype=dtype) for size in table[0].tolist()], 1)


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
    if _has_kernel(seed):
        with torch_threads():
            operands = as_numpy(seed.contiguous()), as_numpy(mask.contiguous())
            reconstruct_volumes(*operands, spread, rank, *map(as_numpy, wanted))
    else:
        index = numpy_type(index_type) if index_type else None
        for result, found in zip(wanted, portable.reconstruction(TORCH, seed, mask, spread, rank, index)):
            result.copy_(found)
    return results


distances_op = define(
    "distances(Tensor mask, Tensor spacing, bool channels_first, bool signed) -> Tensor",
    _distances,
    _empty_distances,
)
# Only programs that were exported with format version 2 hold this one.
_version_2_op = define(
    "distance_transform(Tensor mask, int[] axes, float[] spacing) -> Tensor",
    _distances_of_version_2,
    _empty_distances,
)
reconstruction_op = define(
    "reconstruction(Tensor seed, Tensor mask, Tensor? footprint, int rank, bool by_erosion, "
    "ScalarType? index_type) -> (Tensor, Tensor)",
    _reconstruction,
    lambda seed, mask, footprint, rank, by_erosion, index_type: _empty_results(seed, index_type),
    waits=True,
)


def _batched_distances(
    info: Any, dims: Sequence[int | None], mask: Tensor, spacing: Tensor, *options: bool
) -> Any:
    mask, spacing = (mapped_first(torch, x, dim, info.batch_size) for x, dim in zip((mask, spacing), dims))
    spacing = spacing.expand(*mask.shape[:2], -1)
    return distances_op(mask.flatten(0, 1), spacing.flatten(0, 1), *options).reshape(mask.shape), 0


def _batched_version_2(info: Any, dims: Sequence[int | None], mask: Tensor, *options: object) -> Any:
    return _version_2_op(mapped_first(torch, mask, dims[0], info.batch_size), *options), 0


def _batched_reconstruction(
    info: Any, dims: Sequence[int | None], seed: Tensor, mask: Tensor, *options: object
) -> Any:
    if dims[2] is not None:
        raise InvalidArgumentError("footprint is mapped by vmap; all entries must share one")
    seed, mask = (mapped_first(torch, x, dim, info.batch_size) for x, dim in zip((seed, mask), dims))
    return reconstruction_op(seed, mask, *options), (0, 0 if options[-1] else None)


register_batching(distances_op, _batched_distances)
register_batching(_version_2_op, _batched_version_2)
register_batching(reconstruction_op, _batched_reconstruction)


def distances(mask: Tensor, spacing: np.ndarray | Tensor, channels_first: bool, signed: bool) -> Tensor:
    table = spacing_tensor(spacing, mask) if isinstance(spacing, np.ndarray) else spacing
    if is_recorded() and takes_own_ops():
        return portable.distances(TORCH, mask.detach(), table, channels_first, signed, may_loop=False)
    return run(distances_op, mask.detach(), table, channels_first, signed)


def reconstruct(seed: Tensor, mask: Tensor, footprint: Tensor | None, by_erosion: bool) -> Tensor:
    """Reconstruct channels-first images. For a derivative, PyTorch picks the values at their sources."""
    if is_recorded() and takes_own_ops():
        raise InvalidArgumentError(
            "reconstruction cannot be exported to ONNX or in PyTorch's own ops: its steps depend on the data"
        )
    operands, rank = (seed.detach(), mask.detach(), footprint), seed.ndim - 2
    if not (seed.is_floating_point() and (is_recorded() or is_differentiated(seed, mask))):
        return reconstruction_op(*operands, rank, by_erosion, None)[0]
    _, sources = reconstruction_op(*operands, rank, by_erosion, torch_type(source_type(shape_of(seed))))
    return portable.from_sources(TORCH, seed, mask, sources, rank, math.nan)
