"""The base classes of the primitives, and what a framework's binder gives them.

A record is the class that describes one primitive, and its fields are the attrs. Its methods take the
operands in order, and None for one that is absent.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeVar, dataclass_transform

import numpy as np

from ...common.checks import Shape
from ...kernels.portable import Framework, Tensor
from ...runtime.caches import cached

Operand = Any  # each record names its own operands, and gives their types
Tensors = Sequence[Tensor]
Bind = Callable[..., Tensors]  # `bind(primitive, *operands)` gives the results
_Record = TypeVar("_Record")


@dataclass_transform()
def record(cls: type[_Record]) -> type[_Record]:
    """Makes a class's annotations its attrs. Records are keys of caches, so none is ever changed."""
    return dataclass(unsafe_hash=True)(cls)  # a frozen one takes three times as long to make


class Spec(NamedTuple):
    """A tensor without its values. In a trace, its sizes may be symbolic or None."""

    shape: Shape
    dtype: np.dtype


class Binder(NamedTuple):
    """One framework, as the records see it."""

    framework: Framework
    broadcast: Callable[[Tensor, Shape], Tensor]
    bind: Bind
    # `vjp(function, operands, grads)` gives the operands' gradients. A grad of None stands for zeros.
    vjp: Callable[[Callable[..., Tensors], Tensors, Tensors], Tensors]
    # `by_images(function, *images)` calls a function that treats each image alone.
    by_images: Callable[..., Tensor] = lambda function, *images: function(*images)
    may_loop: bool = True  # whether a portable form may repeat until its data say that it is done


class Call(NamedTuple):
    """What a derivative rule knows of the call that it differentiates."""

    binder: Binder
    saved: Tensors  # what `Differentiable.saved` chose
    shape_of: Callable[[int], Shape]  # an operand's. TensorFlow gives a tensor, so rules only pass it on
    wanted: Sequence[bool]  # for each operand, whether its derivative is wanted


class Mapping(NamedTuple):
    """A call under `vmap`."""

    binder: Binder
    size: int
    dims: Sequence[int | None]  # for each operand, its mapped axis, if it has one
    moved: Callable[[Tensor, int, int], Tensor]  # as `moveaxis`
    looped: Callable[[], Tensors]  # makes the call for each entry, and stacks the results

    def first(self, operand: Tensor, position: int) -> Tensor:
        """The operand at a position, with the mapped axis first. One that has none is broadcast."""
        dim = self.dims[position]
        if dim is None:
            return self.binder.broadcast(operand, (self.size, *operand.shape))
        return self.moved(operand, dim, 0)


@record
class Primitive:
    """A primitive that has no derivative."""

    operands: ClassVar[tuple[str, ...]]

    def results(self, *operands: Operand) -> list[Spec]:
        """The results' shapes and dtypes. Like `check`, it is given a `Spec` of each operand."""
        raise NotImplementedError

    def check(self, *operands: Operand) -> None:
        """Check what the kernels assume, since a stored program can hand an op anything."""

    def check_values(self, *operands: Operand) -> None:
        """Refuse bad values, just before `on_host`. JAX skips this, as its callbacks cannot raise well."""

    def on_host(self, results: Sequence[np.ndarray], *operands: Operand) -> None:
        """Fill the results on our CPU kernels. The operands are contiguous NumPy arrays."""
        raise NotImplementedError

    def portable(self, binder: Binder, *operands: Tensor) -> Tensors:
        """The results in a framework's own ops. The binder casts them to the dtypes of `results`."""
        raise NotImplementedError

    def batched(self, vmap: Mapping, *operands: Tensor) -> Tensors:
        """The results under `vmap`, with the mapped axis first."""
        return vmap.looped()


class Differentiable(Primitive):
    """A primitive with derivatives. Without rules of its own, the framework differentiates its formula."""

    def formula(self, binder: Binder, *operands: Tensor) -> Tensors:
        """The results that are floats, from other primitives and ops whose own derivatives are right."""
        return self.portable(binder, *operands)

    def formula_of(self, binder: Binder, operands: Tensors, moving: Sequence[int]) -> Callable[..., Tensors]:
        """The formula as a function of the operands at some positions. The others are held fixed."""

        def function(*changed: Tensor) -> Tensors:
            replaced = dict(enumerate(operands)) | dict(zip(moving, changed, strict=True))
            return self.formula(binder, *replaced.values())

        return function

    def for_derivative(self) -> "Differentiable":
        """The variant to run if a derivative may be wanted: itself, or one with a last result to save."""
        return self

    def saved(self, operands: Tensors, results: Tensors) -> Tensors:
        """The tensors that the rules read. PyTorch frees the others."""
        return operands

    def gradients(self, call: Call, *grads: Tensor) -> Tensors:
        """The gradient of each operand, or None where it is not wanted, from those of the results."""
        operands = call.saved[: len(self.operands)]
        moving = [position for position, is_wanted in enumerate(call.wanted) if is_wanted]
        function = self.formula_of(call.binder, operands, moving)
        found = iter(call.binder.vjp(function, [operands[position] for position in moving], grads))
        return [next(found) if is_wanted else None for is_wanted in call.wanted]


class WithTangent(Differentiable):
    """A primitive with its own rule for forward mode. Only its first result has a derivative."""

    def tangent(self, call: Call, *tangents: Tensor) -> Tensor:
        """The first result's tangent, from those of the operands. None stands for zeros."""
        raise NotImplementedError


class Linear(WithTangent):
    """A primitive that is linear in its first operand. The others say where the values go."""

    def transposed(self, shape: Shape) -> "Linear":
        """The transpose, for a first operand of `shape`. It shares the other operands."""
        raise NotImplementedError

    def saved(self, operands: Tensors, results: Tensors) -> Tensors:
        return operands[1:]

    def tangent(self, call: Call, *tangents: Tensor) -> Tensor:
        return call.binder.bind(self, tangents[0], *call.saved)[0]

    def gradients(self, call: Call, *grads: Tensor) -> Tensors:
        (to_first,) = call.binder.bind(self.transposed(call.shape_of(0)), grads[0], *call.saved)
        return [to_first, *[None] * len(call.saved)]


@cached
def checked_results(primitive: Primitive, *operands: tuple[Shape, np.dtype] | None) -> list[Spec]:
    """The results for operands of known shapes and dtypes, once those have passed the primitive's check."""
    specs: Tensors = [operand and Spec(tuple(operand[0]), operand[1]) for operand in operands]
    primitive.check(*specs)
    return primitive.results(*specs)
