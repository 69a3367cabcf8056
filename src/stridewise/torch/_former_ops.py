"""The ops that only stored programs hold: those that were exported with format version 1 or 2."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..arguments.distances import parse_spacing_table
from ..engine.primitives.distances import Distances
from ..engine.primitives.searches import Composite
from ._binder import define, register, run
from ._ops import Op
from ._tensors import spacing_tensor


def _distances(mask: Tensor, axes: list[int], spacing: list[float]) -> Tensor:
    """`axes` count from the end: they are the last, or those before the channels."""
    channels_first = axes[-1] == -1
    kept = mask.shape[axes[0] :]
    batch = mask.reshape(math.prod(mask.shape[: axes[0]]), *([1, *kept] if channels_first else kept))
    table = spacing_tensor(parse_spacing_table(spacing, None, len(axes)), mask)
    return run(Distances(channels_first, False), batch, table)[0].reshape(mask.shape)


def _batched_distances(info: object, dims: Sequence[int], mask: Tensor, *attrs: object) -> tuple[Tensor, int]:
    return torch.ops.stridewise.distance_transform(mask.movedim(dims[0], 0), *attrs), 0


define(
    "distance_transform(Tensor mask, int[] axes, float[] spacing) -> Tensor",
    _distances,
    lambda mask, axes, spacing: mask.new_empty(mask.shape, dtype=torch.float32),
    _batched_distances,
)
register(
    Op(
        Composite,
        "integer_composite(Tensor x, Tensor element, str window, str name) -> Tensor",
        waits=True,
        is_detached=True,
    )
)
