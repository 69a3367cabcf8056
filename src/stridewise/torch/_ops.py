"""Our PyTorch ops. Exported programs store these names and schemas, so none may change.

An op's arguments are its record's operands and then its attrs, in order, unless its row says otherwise.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from ..engine.primitives.base import Primitive
from ..engine.primitives.distances import Distances
from ..engine.primitives.reconstruction import Reconstruction
from ..engine.primitives.scatter_gather import Gather, Scatter, WinnerIndices
from ..engine.primitives.searches import Composite, WindowMax
from ..engine.primitives.slices import Put, Take
from ..engine.primitives.soft import SoftGradients, SoftMax
from ..engine.primitives.stored import DECODERS, ENCODERS
from ..geometry.windows import Window
from ._tensors import numpy_type, torch_type

Attrs = Sequence[Any]
_DECODERS: dict[str, Callable[..., object]] = {**DECODERS, "input_shape": tuple}


class Op(NamedTuple):
    kind: type[Primitive]
    schema: str
    to_record: Callable[..., Attrs] | None = None  # the record's attrs, from the op's
    to_op: Callable[..., Attrs] | None = None  # the op's attrs, from the record's
    optional_type: torch.dtype | None = None  # the dtype of a last output that is empty unless asked for
    waits: bool = False  # on a GPU it synchronises with the host, so it is kept out of CUDA graphs
    is_detached: bool = False  # its operands are always detached, so it needs no backward rule
    has_mixing_twin: bool = False  # an op "mixing_" + name serves windows that mix channels

    def read(self, arguments: Attrs) -> tuple[Primitive, Attrs]:
        """The record and the operands, from the op's arguments."""
        count = len(self.kind.operands)
        attrs = list(arguments[count:])
        for position, field in enumerate(dataclasses.fields(self.kind)):
            if field.name in _DECODERS:
                attrs[position] = _DECODERS[field.name](attrs[position])
        return self.kind(*(self.to_record(*attrs) if self.to_record else attrs)), arguments[:count]

    def attrs_of(self, primitive: Primitive) -> Attrs:
        fields = vars(primitive).items()
        attrs = [ENCODERS[name](value) if name in ENCODERS else value for name, value in fields]
        return self.to_op(*attrs) if self.to_op else attrs


def _scatter_attrs(window: Window, shape: Attrs, element_channels: int | None) -> Attrs:
    if element_channels is None:
        return window, shape, shape, False
    return window, shape, (*window.size, element_channels), True


def _reconstruction_attrs(rank: int, by_erosion: bool, index_type: torch.dtype | None) -> Attrs:
    return (rank, by_erosion) if index_type is None else (rank, by_erosion, True, numpy_type(index_type))


OPS = [
    Op(
        WindowMax,
        "window_max(Tensor x, Tensor? element, str window, bool with_winners) -> (Tensor, Tensor)",
        optional_type=torch.uint8,
        has_mixing_twin=True,
    ),
    Op(
        Scatter,
        "scatter(Tensor grad, Tensor winners, str window, SymInt[] shape, SymInt? element_channels) "
        "-> Tensor",
        to_record=_scatter_attrs,
        to_op=lambda window, shape, result_shape, to_element: (
            window,
            shape,
            result_shape[-1] if to_element else None,
        ),
        has_mixing_twin=True,
    ),
    Op(
        Gather,
        "gather(Tensor source, Tensor winners, str window, SymInt[] shape, bool from_element) -> Tensor",
        has_mixing_twin=True,
    ),
    Op(WinnerIndices, "winner_places(Tensor winners, str window, SymInt[] shape) -> Tensor"),
    # It synchronises to check that an integer image's heights are whole.
    Op(
        Composite,
        "composite(Tensor x, Tensor? element, str window, str name) -> Tensor",
        waits=True,
        is_detached=True,
    ),
    Op(SoftMax, "soft_max(Tensor x, Tensor element, Tensor temperature, str window) -> Tensor"),
    Op(
        SoftGradients,
        "soft_gradients(Tensor x, Tensor element, Tensor temperature, Tensor grad, str window) "
        "-> (Tensor, Tensor, Tensor)",
    ),
    Op(Distances, "distances(Tensor mask, Tensor spacing, bool channels_first, bool signed) -> Tensor"),
    Op(
        Reconstruction,
        "reconstruction(Tensor seed, Tensor mask, Tensor? footprint, int rank, bool by_erosion, "
        "ScalarType? index_type) -> (Tensor, Tensor)",
        to_record=_reconstruction_attrs,
        to_op=lambda rank, by_erosion, with_sources, dtype: (
            rank,
            by_erosion,
            torch_type(dtype) if with_sources else None,
        ),
        optional_type=torch.int32,
        waits=True,
        is_detached=True,
    ),
    Op(Take, "take(Tensor x, str spec) -> Tensor"),
    Op(Put, "put(Tensor value, Tensor? base, str spec, SymInt[] shape) -> Tensor"),
]
