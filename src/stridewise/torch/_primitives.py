"""The window primitives as custom ops. They carry the derivatives of every hard window op.

The search's derivative is a gather at its winners, and gather and scatter transpose each other.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..common.checks import check_shape
from ..engine.frameworks.vmap import Folding, mapped_first
from ..engine.frameworks.windows import check_element, check_input, check_outputs, decode, encode
from ..geometry.windows import Window
from ..kernels import portable
from . import _devices
from ._devices import winner_type
from ._library import (
    Sizes,
    apply,
    attach,
    call,
    define,
    is_differentiated,
    one_by_one,
    register_batching,
    run,
)
from ._tensors import TORCH, empty, memory_order


def _search(x: Tensor, element: Tensor | None, text: str, with_winners: bool) -> tuple[Tensor, Tensor]:
    window = decode(text)
    check_input(window, x.shape)
    if element is not None or window.mixing:
        check_element(() if element is None else element.shape, window, x.shape)
    values, winners = _devices.device_for(x)(window, x.shape, x).window_max(x, element, with_winners)
    return values, x.new_empty((0,), dtype=torch.uint8) if winners is None else winners


def _fake_search(x: Tensor, element: Tensor | None, text: str, with_winners: bool) -> tuple[Tensor, Tensor]:
    window = decode(text)
    shape = window.output_shape(tuple(x.shape))
    order = memory_order(x, window)
    winners = (
        empty(shape, x, winner_type(window), order) if with_winners else x.new_empty((0,), dtype=torch.uint8)
    )
    return empty(shape, x, x.dtype, order), winners


def _scatter(
    grad: Tensor, winners: Tensor, text: str, shape: list[int], element_channels: int | None
) -> Tensor:
    window = decode(text)
    check_outputs(window, shape, grad, winners)
    if element_channels is not None:
        check_element((*window.size, element_channels), window, shape)
    return _devices.device_for(grad)(window, tuple(shape), winners).scatter(grad, winners, element_channels)


def _fake_scatter(
    grad: Tensor, winners: Tensor, text: str, shape: list[int], element_channels: int | None
) -> Tensor:
    if element_channels is None:
        return empty(tuple(shape), grad, grad.dtype, memory_order(winners, decode(text)))
    return grad.new_empty((*decode(text).size, element_channels))


def _gather(source: Tensor, winners: Tensor, text: str, shape: list[int], from_element: bool) -> Tensor:
    window = decode(text)
    check_outputs(window, tuple(shape), winners)
    if from_element:
        check_element(source.shape, window, shape)
    else:
        check_shape("source", tuple(source.shape), tuple(shape), "the input's")
    device = _devices.device_for(source, winners)(window, tuple(shape), winners)
    return device.gather(source, winners, from_element)


def _fake_gather(source: Tensor, winners: Tensor, text: str, shape: list[int], from_element: bool) -> Tensor:
    return empty(winners.shape, source, source.dtype, memory_order(winners, decode(text)))


def _composite(x: Tensor, element: Tensor | None, text: str, name: str) -> Tensor:
    window = decode(text)
    check_input(window, x.shape)
    if element is not None:
        check_element(element.shape, window, x.shape)
    device = _devices.Cpu if _devices.device_for(x) is _devices.Cpu else _devices.Portable
    return device(window, x.shape, x).composite(name, x, element)


def _fake_composite(x: Tensor, element: Tensor | None, text: str, name: str) -> Tensor:
    return empty(x.shape, x, x.dtype, memory_order(x, decode(text)))


def _winner_places(winners: Tensor, text: str, shape: list[int]) -> Tensor:
    window = decode(text)
    check_outputs(window, shape, winners)
    return portable.input_places(TORCH, winners, window.resolve(tuple(shape)))[0].contiguous()


def _fake_winner_places(winners: Tensor, text: str, shape: list[int]) -> Tensor:
    return winners.new_empty(winners.shape, dtype=torch.int64)


# Each of the next three ops has a twin for windows that mix channels, whose winners are numbered otherwise.
_MIXING: dict[Callable[..., Any], Callable[..., Any]] = {}


def _define_twins(schema: str, kernel: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    op = define(schema, kernel, fake)
    _MIXING[op] = define(f"mixing_{schema}", kernel, fake)
    return op


def _for(text: str, op: Callable[..., Any]) -> Callable[..., Any]:
    return _MIXING[op] if decode(text).mixing else op


search_op = _define_twins(
    "window_max(Tensor x, Tensor? element, str window, bool with_winners) -> (Tensor, Tensor)",
    _search,
    _fake_search,
)
scatter_op = _define_twins(
    "scatter(Tensor grad, Tensor winners, str window, SymInt[] shape, SymInt? element_channels) -> Tensor",
    _scatter,
    _fake_scatter,
)
gather_op = _define_twins(
    "gather(Tensor source, Tensor winners, str window, SymInt[] shape, bool from_element) -> Tensor",
    _gather,
    _fake_gather,
)
# All steps of an op at once, with no derivative: they can be fused, and those of integers need a type that
# PyTorch lacks. On a GPU it waits for the host, to check that an integer image's heights are whole.
composite_op = define(
    "composite(Tensor x, Tensor? element, str window, str name) -> Tensor",
    _composite,
    _fake_composite,
    waits=True,
)
# Only programs that were exported with format version 1 or 2 hold this one.
_integer_composite_op = define(
    "integer_composite(Tensor x, Tensor element, str window, str name) -> Tensor",
    _composite,
    _fake_composite,
    waits=True,
)
# Winners are numbered among the taps that a shape leaves, so they are read only once it is known.
places_op = define(
    "winner_places(Tensor winners, str window, SymInt[] shape) -> Tensor", _winner_places, _fake_winner_places
)


class _WindowMax(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, element: Tensor | None, text: str, with_winners: bool) -> Any:
        return run(_for(text, search_op), x, element, text, with_winners)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        x, element, ctx.text, ctx.has_winners = inputs
        ctx.shape = tuple(x.shape)
        ctx.channels = None if element is None else element.shape[-1]
        ctx.set_materialize_grads(False)
        # Only a program that was exported without gradients in mind has no winners to keep.
        saved = output[1:] if ctx.has_winners else (x, element)
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, _: Any) -> Any:  # type: ignore[override]
        if ctx.has_winners:
            (winners,) = ctx.saved_tensors
        else:
            _, winners = _for(ctx.text, search_op)(*ctx.saved_tensors, ctx.text, True)
        gradients = [
            scattered(grad, winners, ctx.text, ctx.shape, channels) if needed and grad is not None else None
            for needed, channels in zip((*ctx.needs_input_grad, False), (None, ctx.channels))
        ]
        return *gradients, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        first, *rest = (
            _gathered(tangent, ctx.saved_tensors[0], ctx, from_element)
            for tangent, from_element in zip(tangents, (False, True))
            if tangent is not None
        )
        return sum(rest, first), None


def scattered(grad: Tensor, winners: Tensor, text: str, shape: Sequence[int], channels: int | None) -> Tensor:
    """`grad`, sent to the winners in the input; or, given its `channels`, in the element."""
    return call(_for(text, scatter_op), _Scatter, grad, winners, text, Sizes(shape), channels)


def _gathered(source: Tensor, winners: Tensor, ctx: Any, from_element: bool) -> Tensor:
    return call(_for(ctx.text, gather_op), _Gather, source, winners, ctx.text, Sizes(ctx.shape), from_element)


def _remember_route(ctx: Any, inputs: Any, channels: int | None) -> None:
    _, winners, ctx.text, shape, _ = inputs
    ctx.shape = tuple(shape)
    ctx.channels = channels
    ctx.save_for_backward(winners)
    ctx.save_for_forward(winners)


class _Scatter(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(
        grad: Tensor, winners: Tensor, text: str, shape: Sequence[int], channels: int | None
    ) -> Tensor:
        return run(_for(text, scatter_op), grad, winners, text, shape, channels)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        _remember_route(ctx, inputs, inputs[-1])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:  # type: ignore[override]
        return _gathered(grad, ctx.saved_tensors[0], ctx, ctx.channels is not None), None, None, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        return scattered(tangents[0], ctx.saved_tensors[0], ctx.text, ctx.shape, ctx.channels)


class _Gather(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(
        source: Tensor, winners: Tensor, text: str, shape: Sequence[int], from_element: bool
    ) -> Tensor:
        return run(_for(text, gather_op), source, winners, text, shape, from_element)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        _remember_route(ctx, inputs, inputs[0].shape[-1] if inputs[-1] else None)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:  # type: ignore[override]
        to_source = scattered(grad, ctx.saved_tensors[0], ctx.text, ctx.shape, ctx.channels)
        return to_source, None, None, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        return _gathered(tangents[0], ctx.saved_tensors[0], ctx, ctx.channels is not None)


def _batched_search(
    info: Any, dims: Sequence[int | None], x: Tensor, element: Tensor | None, text: str, with_winners: bool
) -> Any:
    op = _for(text, search_op)
    if op is not search_op and dims[1] is not None:
        return one_by_one(op, info, dims, x, element, text, with_winners)
    shape = mapped_first(torch, x, dims[0], 1).shape[1:]
    fold = Folding(torch, info.batch_size, dims, decode(text), shape, dims[1] is not None)
    values, winners = op(*fold.operands(x, element), text, with_winners)
    if with_winners:
        return (fold.unfold(values), fold.unfold(winners)), (0, 0)
    return (fold.unfold(values), winners), (0, None)


def _batched_scatter(
    info: Any,
    dims: Sequence[int | None],
    grad: Tensor,
    winners: Tensor,
    text: str,
    shape: Sequence[int],
    channels: int | None,
) -> Any:
    op = _for(text, scatter_op)
    if op is not scatter_op and channels is not None:
        return one_by_one(op, info, dims, grad, winners, text, shape, channels)
    fold = Folding(torch, info.batch_size, dims, decode(text), tuple(shape), channels is not None)
    return fold.scatter(lambda g, w, *folded: op(g, w, text, *folded), grad, winners, channels), 0


def _batched_gather(
    info: Any,
    dims: Sequence[int | None],
    source: Tensor,
    winners: Tensor,
    text: str,
    shape: Sequence[int],
    from_element: bool,
) -> Any:
    op = _for(text, gather_op)
    if op is not gather_op and from_element:
        return one_by_one(op, info, dims, source, winners, text, shape, from_element)
    fold = Folding(torch, info.batch_size, dims, decode(text), tuple(shape), from_element)
    return fold.gather(lambda s, w, folded: op(s, w, text, folded, from_element), source, winners), 0


def _batched_places(
    info: Any, dims: Sequence[int | None], winners: Tensor, text: str, shape: Sequence[int]
) -> Any:
    winners = mapped_first(torch, winners, dims[0], info.batch_size)
    places = places_op(winners.flatten(0, 1), text, [info.batch_size * shape[0], *shape[1:]])
    return places.reshape(winners.shape), 0


def _batched_composite(
    info: Any, dims: Sequence[int | None], x: Tensor, element: Tensor | None, text: str, name: str
) -> Any:
    shape = mapped_first(torch, x, dims[0], 1).shape[1:]
    fold = Folding(torch, info.batch_size, dims, decode(text), shape, dims[1] is not None)
    return fold.unfold(composite_op(*fold.operands(x, element), text, name)), 0


register_batching(composite_op, _batched_composite)
register_batching(_integer_composite_op, _batched_composite)
register_batching(places_op, _batched_places)


def _attach_twins(
    op: Callable[..., Any], rules: type[torch.autograd.Function], batched: Callable[..., Any]
) -> None:
    attach(op, rules, batched)
    attach(_MIXING[op], rules, batched)


_attach_twins(search_op, _WindowMax, _batched_search)
_attach_twins(scatter_op, _Scatter, _batched_scatter)
_attach_twins(gather_op, _Gather, _batched_gather)


def search(
    x: Tensor, element: Tensor | None, window: Window, with_winners: bool = False
) -> tuple[Tensor, Tensor]:
    """Values and winners. The winners are empty unless they are asked for, or needed for a derivative."""
    text = encode(window)
    if not x.is_floating_point():
        return run(search_op, x, None if element is None else element.detach(), text, with_winners)
    if is_differentiated(x, element):
        return apply(_WindowMax, x, element, text, True)
    return run(_for(text, search_op), x, element, text, with_winners)
