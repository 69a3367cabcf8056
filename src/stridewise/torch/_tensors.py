"""Tensors: checks, NumPy views, order in memory, and PyTorch's ops for the portable path."""

import contextlib
import ctypes
import sys
import warnings
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from ..common.checks import Shape
from ..common.dtypes import FLOAT32, FLOAT64, WINDOW_TYPES, as_dtype, is_bfloat16
from ..errors import InvalidArgumentError
from ..geometry.windows import Window
from ..kernels import portable
from ..runtime import workers
from ._modes import is_differentiated, is_recorded

Wrapped = TypeVar("Wrapped")
_NUMPY_TYPES: dict[torch.dtype, np.dtype] = {
    getattr(torch, dtype.name): dtype for dtype in WINDOW_TYPES.others
}
_TORCH_TYPES = {numpy: dtype for dtype, numpy in _NUMPY_TYPES.items()}


def has_window_type(tensor: Tensor) -> bool:
    return tensor.dtype in _NUMPY_TYPES or tensor.dtype == torch.bfloat16


def numpy_type(dtype: torch.dtype) -> np.dtype:
    return _NUMPY_TYPES.get(dtype) or as_dtype(str(dtype).removeprefix("torch."))


def torch_type(dtype: np.dtype) -> torch.dtype:
    return _TORCH_TYPES.get(dtype) or getattr(torch, dtype.name)


def type_name(tensor: Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def unwrapped(value: Wrapped) -> Wrapped | Tensor:
    """The tensor inside a Keras variable. Through NumPy it would lose its gradient."""
    inside = None if isinstance(value, Tensor) else getattr(value, "value", None)
    return inside if isinstance(inside, Tensor) else value


def check_tensor(name: str, value: object, like: Tensor | None = None) -> None:
    if not isinstance(value, Tensor) or value.layout != torch.strided or value.is_nested:
        kind = f"a tensor of layout {value.layout}" if isinstance(value, Tensor) else type(value).__name__
        raise InvalidArgumentError(f"{name} must be a dense torch.Tensor, got {kind}")
    if like is not None and value.device != like.device:
        raise InvalidArgumentError(
            f"{name} is on {value.device}; it must be on the input's device, {like.device}"
        )


def shape_of(x: Tensor) -> Shape:
    """A tensor's shape, for checks. Under `jit.trace` it is the example's, so no op may be given it."""
    if not torch.jit.is_tracing():
        return tuple(x.shape)
    with warnings.catch_warnings(action="ignore", category=torch.jit.TracerWarning):
        return tuple(map(int, x.shape))


class _BorrowedMemory(ctypes.c_char * sys.maxsize):  # type: ignore[misc]
    """A buffer over a tensor's memory, which it keeps alive. `Tensor.numpy` would forbid resizing it."""

    tensor: Tensor


def as_numpy(tensor: Tensor) -> np.ndarray:
    """A view of a tensor's memory, valid during one call; or a copy of one from another device."""
    if not tensor.is_cpu or tensor.is_neg() or tensor.is_conj():
        tensor = tensor.detach().cpu().resolve_neg().resolve_conj()
    dtype = _NUMPY_TYPES.get(tensor.dtype) or as_dtype(type_name(tensor))
    if not tensor.numel():
        return np.empty(tuple(tensor.shape), dtype)
    if not tensor.untyped_storage().nbytes():
        raise InvalidArgumentError(f"a tensor of shape {tuple(tensor.shape)} has had its memory freed")
    memory = _BorrowedMemory.from_address(tensor.data_ptr())
    memory.tensor = tensor
    strides = None if tensor.is_contiguous() else [dtype.itemsize * step for step in tensor.stride()]
    return np.ndarray(tensor.shape, dtype, memory, 0, strides)


def memory_of(tensor: Tensor, shape: Shape, dtype: np.dtype) -> np.ndarray:
    """The memory of a new tensor on the CPU, as a contiguous array."""
    memory = _BorrowedMemory.from_address(tensor.data_ptr() or id(tensor))  # an empty tensor has none
    memory.tensor = tensor
    return np.ndarray(shape, dtype, memory)


def from_numpy(array: np.ndarray) -> Tensor:
    if is_bfloat16(array.dtype):
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16).detach()
    return torch.from_numpy(array)


def torch_threads() -> contextlib.AbstractContextManager[None]:
    return workers.limited_to(torch.get_num_threads())


def memory_order(x: Tensor, window: Window) -> tuple[int, ...] | None:
    """The axes of `x` from outermost to innermost, if its memory has the other layout than its shape."""
    axis = 1 if window.channels_first else -1
    if x.is_contiguous() or x.shape[axis] <= 1 or bool(x.stride(axis) == 1) != window.channels_first:
        return None
    return (0, *range(2, x.ndim), 1) if window.channels_first else (0, x.ndim - 1, *range(1, x.ndim - 1))


def spacing_tensor(table: np.ndarray, mask: Tensor) -> Tensor:
    """The spacings as a tensor. One row is made on the device, as a CUDA graph cannot copy from the host."""
    dtype = torch_type(TORCH.sum_type(mask))
    if mask.is_cpu or len(table) != 1:
        return from_numpy(table).to(mask.device, dtype)
    return torch.cat([mask.new_full((1, 1), size, dtype=dtype) for size in table[0].tolist()], 1)


def _where(condition: Tensor, a: Tensor | int, b: Tensor) -> Tensor:
    if isinstance(a, Tensor) and a.dtype == torch.bool:  # ONNX Runtime cannot select among bools
        return (condition & a) | (~condition & b)
    return torch.where(condition, a, b)


def _pad(x: Tensor, pairs: list[tuple[int, int]], value: float) -> Tensor:
    return torch.nn.functional.pad(x, [amount for pair in pairs[::-1] for amount in pair], value=value)


def _derived_as(quick: portable.Formula, formula: portable.Formula, operands: portable.Operands) -> Tensor:
    """Run `quick`, or `formula` where a derivative may be wanted: a program cannot hold a custom one."""
    return (formula if is_recorded() or is_differentiated(*operands) else quick)(*operands)


def _repeat(
    condition: Callable[[portable.State], Tensor],
    advance: Callable[[portable.State], portable.State],
    state: portable.State,
) -> portable.State:
    while condition(state):
        state = advance(state)
    return state


TORCH = portable.Framework(
    type_of=lambda x: numpy_type(x.dtype),
    cast=lambda x, dtype: x.to(torch_type(dtype)),
    where=_where,
    pad=_pad,
    arange=lambda count, like: torch.arange(count, device=like.device),
    full=lambda shape, value, like: like.new_full(shape, value),
    add_at=lambda sums, indices, terms: sums.index_add_(0, indices, terms),
    max_at=lambda best, indices, values: best.scatter_reduce(0, indices, values, "amax"),
    sum_type=lambda like: FLOAT32 if like.device.type == "mps" else FLOAT64,
    take=lambda x, indices, axis: x.index_select(axis, indices),
    concatenate=torch.cat,
    sqrt=torch.sqrt,
    exp=torch.exp,
    log=torch.log,
    repeat=_repeat,
    detach=lambda x: x.detach(),
    maximum=lambda a, b: a.clamp(min=b) if isinstance(a, Tensor) else torch.sym_max(a, b),  # a traced size
    larger=torch.maximum,
    smaller=torch.minimum,
    extreme=lambda x, axis, minimum: x.amin(axis) if minimum else x.amax(axis),
    expand=torch.unsqueeze,
    derived_as=_derived_as,
    storage_types=frozenset(map(np.dtype, ("u2", "u4", "u8"))),
)
