"""Slices: `Take` and `Put` are each other's transposes. Frameworks have their own portable forms."""

from collections.abc import Sequence

import numpy as np

from ...common.checks import Shape, check_dtype, check_shape
from ...geometry.slices import SliceSpec
from ...kernels.portable import Tensor
from ..numpy import slices
from .base import Call, Mapping, Spec, Tensors, WithTangent, record


@record
class Take(WithTangent):
    operands = ("x",)
    spec: SliceSpec

    def results(self, x: Spec) -> list[Spec]:
        return [Spec(self.spec.resolve(x.shape)[1], x.dtype)]

    def computed(self, out: np.ndarray | None, x: np.ndarray) -> np.ndarray:
        return slices.take(x, self.spec, out)

    def on_host(self, results: Sequence[np.ndarray], x: np.ndarray) -> None:
        self.computed(results[0], x)

    def batched(self, vmap: Mapping, x: Tensor) -> Tensors:
        return vmap.binder.bind(Take(self.spec.batched()), vmap.first(x, 0))

    def saved(self, operands: Tensors, results: Tensors) -> Tensors:
        return ()

    def tangent(self, call: Call, *tangents: Tensor) -> Tensor:
        return call.binder.bind(self, *tangents)[0]

    def gradients(self, call: Call, *grads: Tensor) -> Tensors:
        return call.binder.bind(Put(self.spec, call.shape_of(0)), grads[0], None)


@record
class Put(WithTangent):
    """`base`, or else zeros, with `value` in the slice."""

    operands = ("value", "base")
    spec: SliceSpec
    input_shape: Shape

    def results(self, value: Spec, base: Spec | None) -> list[Spec]:
        return [Spec(self.input_shape, value.dtype)]

    def check(self, value: Spec, base: Spec | None) -> None:
        check_shape("value", value.shape, self.spec.resolve(self.input_shape)[1], "the slice's")
        if base is not None:
            check_shape("base", base.shape, self.input_shape, "the input's")
            check_dtype("base", base.dtype, value.dtype)

    def computed(self, out: np.ndarray | None, value: np.ndarray, base: np.ndarray | None) -> np.ndarray:
        if base is None:
            return slices.spread(self.input_shape, self.spec, value, out)
        return slices.update(base, self.spec, value, False, out)

    def on_host(self, results: Sequence[np.ndarray], value: np.ndarray, base: np.ndarray | None) -> None:
        self.computed(results[0], value, base)

    def batched(self, vmap: Mapping, value: Tensor, base: Tensor | None) -> Tensors:
        bases = None if base is None else vmap.first(base, 1)
        folded = Put(self.spec.batched(), (vmap.size, *self.input_shape))
        return vmap.binder.bind(folded, vmap.first(value, 0), bases)

    def saved(self, operands: Tensors, results: Tensors) -> Tensors:
        return ()

    def _cleared(self, call: Call, base: Tensor) -> Tensor:
        """`base` with zeros in the slice."""
        binder = call.binder
        zeros = binder.broadcast(binder.framework.full((), 0, base), call.shape_of(0))
        return binder.bind(self, zeros, base)[0]

    def tangent(self, call: Call, *tangents: Tensor) -> Tensor:
        of_value, of_base = tangents
        return self._cleared(call, of_base) if of_value is None else call.binder.bind(self, *tangents)[0]

    def gradients(self, call: Call, *grads: Tensor) -> Tensors:
        (to_value,) = call.binder.bind(Take(self.spec), grads[0])
        return [to_value, self._cleared(call, grads[0]) if call.wanted[1] else None]
