"""From a public call's arguments to the custom ops: the checks, and the choice of layout."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import InvalidArgumentError
from ..geometry.arguments import integer
from ..geometry.slices import SliceSpec, check_value_shape
from ..geometry.windows import Window, element_window, pooling_window, torch_pooling_window
from ..kernels import portable
from ..ops import composites
from ..ops.arrays import check_dtype, contiguous, exactly, numbers
from ..ops.windows import check_tensor_types
from . import _slices, _windows
from ._backends import TORCH, from_numpy, geometry_of
from ._library import is_exporting_onnx


def _type_name(tensor: Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def check_tensor(name: str, value: Any, like: Tensor | None = None) -> None:
    if not isinstance(value, Tensor) or value.layout != torch.strided or value.is_nested:
        kind = f"a tensor of layout {value.layout}" if isinstance(value, Tensor) else type(value).__name__
        raise InvalidArgumentError(f"{name} must be a dense torch.Tensor, got {kind}")
    if like is not None and value.device != like.device:
        raise InvalidArgumentError(
            f"{name} is on {value.device}; it must be on the device of x, {like.device}"
        )


def _shape(x: Tensor) -> tuple[Any, ...]:
    return tuple(map(int, x.shape)) if torch.jit.is_tracing() else tuple(x.shape)


def _channels_first(x: Tensor, window: Window, apply: Callable[[Tensor, Window], Tensor]) -> Tensor:
    """The ops take one order of axes. Changing it moves no data."""
    window.output_shape(_shape(x))
    if window.channels_first:
        return apply(x, window)
    return apply(x.movedim(-1, 1), window._replace(channels_first=True)).movedim(1, -1)


def _pool(x: Tensor, *options: Any) -> Tensor:
    check_tensor("x", x)
    check_tensor_types(_type_name(x), None)
    window = pooling_window(_shape(x), *options, channels_first=True)
    return _channels_first(x, window, lambda image, window: _windows.search(image, None, window)[0])


def _pool_like_torch(x: Tensor, return_indices: bool, *options: Any) -> tuple[Tensor, ...]:
    check_tensor_types(_type_name(x), None)
    window = torch_pooling_window(x.ndim - 2, *options)
    window.output_shape(_shape(x))
    values, winners = _windows.search(x, None, window, return_indices)
    return (
        (values, portable.input_places(TORCH, winners, geometry_of(window, _shape(x)))[0])
        if return_indices
        else (values,)
    )


def _composite(name: str, x: Tensor, element: Tensor, window: Window) -> Tensor:
    exact_steps = x.is_floating_point() or x.dtype == torch.bool
    if not exact_steps and x.is_cpu and not is_exporting_onnx():
        return _windows.integer_composite(x, element.detach(), _windows.encode(window), name)
    result = composites.compose(
        name,
        x if exact_steps else x.long(),
        composites.windows_of(name, window),
        lambda image, window: _windows.search(image, element, window)[0],
        lambda a, b: portable.difference(TORCH, a, b),
    )
    return result if exact_steps else result.clamp(*TORCH.limits(x)).to(x.dtype)


def _morph(name: str, x: Tensor, element: Any, *options: Any) -> Tensor:
    check_tensor("x", x)
    if not isinstance(element, Tensor):
        element = from_numpy(np.array(contiguous(numbers("element", element)))).to(x.device)
    check_tensor("element", element, x)
    check_tensor_types(_type_name(x), _type_name(element))
    window = element_window(
        _shape(x), _shape(element), *options, minimum=name == "erosion", channels_first=True
    )
    if element.ndim == window.rank:
        element = element[..., None]
    if x.is_floating_point() and element.dtype not in (torch.bool, x.dtype):
        element = element.to(x.dtype)
    if name in composites.NAMES:
        return _channels_first(x, window, lambda image, window: _composite(name, image, element, window))
    return _channels_first(x, window, lambda image, window: _windows.search(image, element, window)[0])


def _slice(x: Tensor, *spec: Any) -> Tensor:
    check_tensor("x", x)
    parsed = SliceSpec.parse(*spec)
    parsed.expand(_shape(x))
    return _slices.take(x, parsed)


def _update(x: Tensor, value: Any, broadcast: bool, *spec: Any) -> Tensor:
    check_tensor("x", x)
    parsed = SliceSpec.parse(*spec)
    if not isinstance(value, Tensor):
        value = from_numpy(np.array(contiguous(exactly("value", value, np.dtype(_type_name(x)))))).to(
            x.device
        )
    check_tensor("value", value, x)
    check_dtype("value", _type_name(value), _type_name(x))
    shape = parsed.resolve(_shape(x))[1]
    check_value_shape(_shape(value), shape, broadcast)
    return _slices.put(value.expand(shape), x, parsed)


def _skeleton(x: Tensor, iterations: int) -> Tensor:
    rank = x.ndim - 2
    box = pooling_window(_shape(x), 3, 1, 1, "SAME", None, "propagate", channels_first=True)
    offsets = torch.arange(-1, 2, device=x.device).abs()
    cross: Any = sum(offsets.view(3, *[1] * (rank - axis)) for axis in range(rank)) <= 1
    erosion = box._replace(pooling=False, minimum=True)
    skeleton: Any = None
    for _ in range(integer("iterations", iterations, least=0) + 1):
        eroded = _windows.search(x, cross, erosion)[0]
        detail = (x - _windows.search(eroded, None, box)[0]).relu()
        skeleton = detail if skeleton is None else skeleton + (detail - skeleton * detail).relu()
        x = eroded
    return skeleton


_REQUESTS: dict[str, Callable[..., Any]] = {
    "pool": _pool,
    "pool_like_torch": _pool_like_torch,
    "morph": _morph,
    "slice": _slice,
    "update": _update,
    "skeleton": _skeleton,
}


def serve(request: str, *arguments: Any) -> Any:
    return _REQUESTS[request](*arguments)


def run(request: str, *arguments: Any) -> Any:
    if torch.compiler.is_dynamo_compiling():
        from ._dynamo import serve_unseen  # importing Dynamo takes seconds, so wait until it is there

        return serve_unseen(request, *arguments)
    return serve(request, *arguments)
