"""Hard searches: one step, whose derivatives are scatters and gathers at its winners, and a whole op."""

from collections.abc import Sequence

import numpy as np

from ...common.checks import choice
from ...geometry.windows import Window
from ...kernels import cpu
from ...kernels.portable import Tensor
from ...runtime.caches import cached
from ..evaluate import evaluate
from ..frameworks.portable import PortableBackend
from ..numpy.prepared import compute
from ..recipes import OUTLINES, Recipe, recipe_for
from .base import Binder, Call, Differentiable, Spec, Tensors, WithTangent, record
from .scatter_gather import Gather, Scatter
from .windowed import Search


@record
class WindowMax(Search, WithTangent):
    """The values of one search, and on request its winners."""

    operands = ("x", "element")
    with_winners: bool

    def results(self, x: Spec, element: Spec | None) -> list[Spec]:
        (values,) = super().results(x)
        winners = Spec(values.shape, np.dtype(self.window.winner_type))
        return [values, winners] if self.with_winners else [values]

    def check(self, x: Spec, element: Spec | None) -> None:
        super().check(x, element)
        if self.with_winners or self.window.mixing:
            self.window.resolve(x.shape).check_searchable()

    def on_host(self, results: Sequence[np.ndarray], x: np.ndarray, element: np.ndarray | None) -> None:
        cpu.window_max(x, self.heights(x, element), self.window.resolve(x.shape), *results)

    def portable(self, binder: Binder, x: Tensor, element: Tensor | None) -> Tensors:
        backend = PortableBackend(binder.framework)
        arguments = x, self.taps(element), self.window, backend.type_of(x)
        return backend.search_with_winners(*arguments) if self.with_winners else [backend.search(*arguments)]

    def for_derivative(self) -> "WindowMax":
        return WindowMax(self.window, with_winners=True)

    def saved(self, operands: Tensors, results: Tensors) -> Tensors:
        """Only a program that was exported without gradients in mind has no winners to keep."""
        return results[1:] if self.with_winners else operands

    def _winners(self, call: Call) -> Tensor:
        return call.saved[0] if self.with_winners else call.binder.bind(self.for_derivative(), *call.saved)[1]

    def tangent(self, call: Call, *tangents: Tensor) -> Tensor:
        winners = self._winners(call)
        first, *rest = [
            call.binder.bind(Gather(self.window, call.shape_of(0), position == 1), tangent, winners)[0]
            for position, tangent in enumerate(tangents)
            if tangent is not None
        ]
        return sum(rest, first)

    def gradients(self, call: Call, *grads: Tensor) -> Tensors:
        bind = call.binder.bind
        grad, winners = grads[0], self._winners(call)
        shape = call.shape_of(0)
        to_input = to_element = None
        if call.wanted[0]:
            (to_input,) = bind(Scatter(self.window, shape, shape, to_element=False), grad, winners)
        if call.wanted[1]:
            (to_element,) = bind(
                Scatter(self.window, shape, call.shape_of(1), to_element=True), grad, winners
            )
        return [to_input, to_element]


class _StepwiseBackend(PortableBackend):
    """The backend that runs each step of floats as a primitive of its own."""

    def __init__(self, binder: Binder) -> None:
        super().__init__(binder.framework)
        self._bind = binder.bind

    def search(self, x: Tensor, element: Tensor | None, window: Window, dtype: np.dtype) -> Tensor:
        return self._bind(WindowMax(window, with_winners=False), x, element)[0]


@record
class Composite(Search, Differentiable):
    """All steps of an op. They can be fused, and those of integers may need a type that frameworks lack."""

    operands = ("x", "element")
    op: str

    @property
    def recipe(self) -> Recipe:
        return recipe_for(self.op, self.window)

    def check(self, x: Spec, element: Spec | None) -> None:
        choice("op", self.op, OUTLINES)
        super().check(x, element)

    def on_host(self, results: Sequence[np.ndarray], x: np.ndarray, element: np.ndarray | None) -> None:
        compute(self.recipe, x, self.heights(x, element), results[0])

    def portable(self, binder: Binder, x: Tensor, element: Tensor | None) -> Tensors:
        return [evaluate(PortableBackend(binder.framework), self.recipe, x, self.taps(element))]

    def formula(self, binder: Binder, x: Tensor, element: Tensor | None) -> Tensors:
        """A derivative needs the winners of each step, so the op is taken apart."""
        return [evaluate(_StepwiseBackend(binder), self.recipe, x, self.taps(element))]


@cached
def composite_for(recipe: Recipe) -> Composite:
    return Composite(recipe.steps[0]._replace(minimum=False), recipe.name)
