"""The soft search. Its values and its gradients have kernels; other derivatives come from its formula.

The operands are the image, heights of its type (any scalar, for a pool) and the temperature. At a
temperature of 0 the search is the hard one, and the temperature's own gradient is 0.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...arguments.temperatures import parse_temperature
from ...common.checks import check_dtype, check_shape
from ...common.dtypes import check_float_type, rounded
from ...kernels import cpu
from ...kernels.portable import Tensor
from ..frameworks.portable import PortableBackend
from .base import Binder, Call, Differentiable, Mapping, Operand, Spec, Tensors
from .scatter_gather import Scatter
from .searches import WindowMax
from .windowed import Search


class _Soft(Search, Differentiable):
    def check(self, *operands: Operand) -> None:
        x, element, temperature = operands
        check_float_type("x", x.dtype.name, "with a temperature")
        check_dtype("element", element.dtype, x.dtype)
        check_shape("temperature", temperature.shape, (), "a scalar's")
        super().check(x, element)
        self.window.resolve(x.shape).check_searchable()

    def check_values(self, *operands: np.ndarray) -> None:
        parse_temperature(float(operands[2]))


class SoftMax(_Soft):
    operands = ("x", "element", "temperature")

    def on_host(self, results: Sequence[np.ndarray], *operands: np.ndarray) -> None:
        x, element, temperature = operands
        if temperature == 0:
            return WindowMax(self.window, with_winners=False).on_host(results, x, element)
        cpu.soft_max(x, self.taps(element), float(temperature), self.window.resolve(x.shape), results[0])

    def portable(self, binder: Binder, x: Tensor, element: Tensor, temperature: Tensor) -> Tensors:
        backend = PortableBackend(binder.framework)
        return [backend.soft_search(x, self.taps(element), self.window, temperature)]

    def formula(self, binder: Binder, x: Tensor, element: Tensor, temperature: Tensor) -> Tensors:
        backend = PortableBackend(binder.framework)
        return [backend.soft_formula(x, self.taps(element), self.window, temperature)]

    def gradients(self, call: Call, *grads: Tensor) -> Tensors:
        return call.binder.bind(SoftGradients(self.window), *call.saved, grads[0])


class SoftGradients(_Soft):
    """The gradients of a soft search's operands, from those operands and the gradient of its result."""

    operands = ("x", "element", "temperature", "grad")

    def results(self, *operands: Spec) -> list[Spec]:
        return list(operands[:3])

    def check(self, x: Spec, element: Spec, temperature: Spec, grad: Spec) -> None:
        super().check(x, element, temperature)
        self.check_output("grad", grad.shape, x.shape)
        check_dtype("grad", grad.dtype, x.dtype)

    def on_host(self, results: Sequence[np.ndarray], *operands: np.ndarray) -> None:
        x, element, temperature, grad = operands
        if temperature == 0:
            return self._hard_on_host(results, x, element, grad)
        to_input, to_element, to_temperature = results
        sums, to_temperature[...] = cpu.soft_gradients(
            x, self.taps(element), float(temperature), grad, self.window.resolve(x.shape), to_input
        )
        to_element[...] = 0 if self.window.pooling else rounded(sums, element.dtype).reshape(element.shape)

    def _hard_on_host(
        self, results: Sequence[np.ndarray], x: np.ndarray, element: np.ndarray, grad: np.ndarray
    ) -> None:
        to_input, to_element, to_temperature = results
        window = self.window
        winners = cpu.allocate(grad.shape, np.dtype(window.winner_type))
        cpu.window_max(x, self.heights(x, element), window.resolve(x.shape), None, winners)
        Scatter(window, x.shape, x.shape, to_element=False).on_host([to_input], grad, winners)
        to_element[...] = to_temperature[...] = 0
        if not window.pooling:
            Scatter(window, x.shape, element.shape, to_element=True).on_host([to_element], grad, winners)

    def portable(self, binder: Binder, *operands: Tensor) -> Tensors:
        return binder.vjp(partial(SoftMax(self.window).formula, binder), operands[:3], operands[3:])

    def batched(self, vmap: Mapping, *operands: Tensor) -> Tensors:
        """Loop, since folding would sum the entries' gradients for the temperature."""
        return vmap.looped()
