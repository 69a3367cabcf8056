"""All the private names of PyTorch that we use. `.ci/frameworks` tries them on the supported versions."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor
from torch.autograd import forward_ad

is_in_transform = torch._C._are_functorch_transforms_active  # one of `torch.func`
# A call may skip the dispatcher only if these are false: a mode or a profile would miss the op.
count_dispatch_modes = torch._C._len_torch_dispatch_stack
is_profiling = torch._C._autograd._profiler_enabled


def is_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def plain_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """`function.apply`, without its slow binding of arguments, which only `torch.func` needs."""
    return super(torch.autograd.Function, function).apply  # type: ignore[misc]


class ConvertedFlat(torch.nn.Module):
    """Flattens its tensors while converting them, or `to(memory_format=...)` would treat them as filters."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        def convert(tensor: Tensor) -> Tensor:
            if tensor.ndim <= 3:
                return fn(tensor)
            return fn(tensor.detach().flatten()).view(tensor.shape).detach()

        return super()._apply(convert, recurse)


class AdaptsCheckpoints(torch.nn.Module):
    """May change a checkpoint before it is loaded. PyTorch's public hook for that would go into pickles."""

    def adapt_checkpoint(self, state_dict: dict[str, Any], prefix: str) -> None:
        raise NotImplementedError

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        self.adapt_checkpoint(state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *others)
