"""The distance transform as a custom op: on our kernels, or else in PyTorch's own ops."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..arguments.distances import check_spacing_shape, parse_spacing_table
from ..common.checks import check_shape
from ..engine.frameworks.vmap import mapped_first
from ..engine.numpy.distances import batched_distances
from ..kernels import portable
from . import _devices
from ._library import define, is_recorded, register_batching, run, takes_own_ops
from ._tensors import (
    TORCH,
    as_numpy,
    from_numpy,
    torch_threads,
    torch_type,
)


def _distances(mask: Tensor, spacing: Tensor, channels_first: bool, signed: bool) -> Tensor:
    """The kernel of the op. `spacing` is [batch, rank], or [1, rank] for all samples."""
    check_shape("spacing", tuple(spacing.shape), (None, mask.ndim - 2), "this")
    check_spacing_shape(tuple(spacing.shape), len(mask), mask.ndim - 2)
    device = _devices.device_for(spacing, mask)
    result = _empty_distances(mask)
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


def _batched_distances(
    info: Any, dims: Sequence[int | None], mask: Tensor, spacing: Tensor, *options: bool
) -> Any:
    mask, spacing = (mapped_first(torch, x, dim, info.batch_size) for x, dim in zip((mask, spacing), dims))
    spacing = spacing.expand(*mask.shape[:2], -1)
    return distances_op(mask.flatten(0, 1), spacing.flatten(0, 1), *options).reshape(mask.shape), 0


def _batched_version_2(info: Any, dims: Sequence[int | None], mask: Tensor, *options: object) -> Any:
    return _version_2_op(mapped_first(torch, mask, dims[0], info.batch_size), *options), 0


register_batching(distances_op, _batched_distances)
register_batching(_version_2_op, _batched_version_2)


def distances(mask: Tensor, spacing: np.ndarray | Tensor, channels_first: bool, signed: bool) -> Tensor:
    table = spacing_tensor(spacing, mask) if isinstance(spacing, np.ndarray) else spacing
    if is_recorded() and takes_own_ops():
        return portable.distances(TORCH, mask.detach(), table, channels_first, signed, may_loop=False)
    return run(distances_op, mask.detach(), table, channels_first, signed)
