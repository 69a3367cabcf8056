"""The few operations that the frameworks spell differently."""

import operator
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from ...common.checks import Shape
from ...geometry.windows import Geometry, Window

Tensor = Any  # of whichever framework is in use; they share their operators, but no base class
State = tuple[Tensor, ...]
Operands = tuple[Tensor | None, ...]
Formula = Callable[..., Tensor]
Lazy = Callable[[], Tensor]


class Framework(NamedTuple):
    type_of: Callable[[Tensor], np.dtype]
    cast: Callable[[Tensor, np.dtype], Tensor]
    where: Callable[[Tensor, Tensor, Tensor], Tensor]
    pad: Callable[[Tensor, list[tuple[int, int]], float], Tensor]  # one pair for each axis, and the value
    arange: Callable[[int, Tensor], Tensor]  # of the widest integer type, on the device of the tensor
    full: Callable[[Shape, float, Tensor], Tensor]  # with the dtype and device of the tensor
    add_at: Callable[[Tensor, Tensor, Tensor], Tensor]  # a vector, plus terms at indices
    max_at: Callable[[Tensor, Tensor, Tensor], Tensor]  # the same, with the larger kept in place of the sum
    sum_type: Callable[[Tensor], np.dtype]  # the widest float on the device of the tensor
    take: Callable[[Tensor, Tensor, int], Tensor]  # the entries at a vector of indices along an axis
    concatenate: Callable[[list[Tensor], int], Tensor]
    sqrt: Callable[[Tensor], Tensor]
    exp: Callable[[Tensor], Tensor]
    log: Callable[[Tensor], Tensor]
    # A while loop: its condition, its body, and the first state.
    repeat: Callable[[Callable[[State], Tensor], Callable[[State], State], State], State]
    detach: Callable[[Tensor], Tensor]  # the same values, with no derivative
    maximum: Callable[[int, int], int]  # of two sizes, which may be symbolic
    larger: Callable[[Tensor, Tensor], Tensor]  # item by item; NaN wins
    smaller: Callable[[Tensor, Tensor], Tensor]
    extreme: Callable[[Tensor, int, bool], Tensor]  # the maximum along an axis, or if true the minimum
    expand: Callable[[Tensor, int], Tensor]  # with a new axis of size 1
    # The values of the first function, with the derivatives of the second. Both take the operands.
    derived_as: Callable[[Formula, Formula, Operands], Tensor]
    # A conditional. It takes a test, a fast path that is right if that holds, and a general fallback.
    either: Callable[[Lazy, Lazy, Lazy], Tensor] = lambda test, quick, general: general()
    known: Callable[[Tensor], np.ndarray | None] = lambda x: None  # its values, if a trace knows them
    shape_of: Callable[[Tensor], Shape] = lambda x: tuple(x.shape)  # with unknown sizes in a narrow type
    # A slice that needs no derivative, and whose steps may be above 1.
    sliced: Callable[[Tensor, tuple[slice, ...]], Tensor] = operator.getitem
    # A context whose ops wait for a tensor. A runtime that starts all taps at once holds a copy for each.
    after: Callable[[Tensor], AbstractContextManager[object]] = nullcontext
    # The same integers, which a compiler must store, and not compute anew inside each op that reads them.
    stored: Callable[[Tensor], Tensor] = lambda x: x
    # A pool's values. It takes an image of floats, the window, and a general fallback.
    pooled: Callable[[Tensor, Window, Lazy], Tensor] = lambda x, window, general: general()
    may_be_quantised: bool = False  # whether converters take its graphs. Then `pad` takes a tensor as value.
    storage_types: frozenset[np.dtype] = frozenset()  # integers that it holds, but cannot compute with

    def index_type(self, like: Tensor) -> np.dtype:
        return self.type_of(self.arange(1, like))


def is_empty(shape: Shape) -> bool:
    """Whether some size is known to be 0. A symbolic size may still turn out to be."""
    return any(type(size) is int and size == 0 for size in shape)


def along(vector: Tensor, geometry: Geometry, index: int) -> Tensor:
    """A vector, shaped to broadcast along one spatial axis."""
    spatial = tuple(-1 if i == index else 1 for i in range(len(geometry.axes)))
    return vector.reshape(geometry.window.join(1, spatial, 1))
