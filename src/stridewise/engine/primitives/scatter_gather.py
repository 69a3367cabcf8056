"""The primitives that read a search's winners. Scatter and gather transpose each other."""

from collections.abc import Sequence

import numpy as np

from ...common.checks import Shape, check_dtype, check_shape
from ...common.dtypes import INT64, check_float_type, rounded
from ...geometry.windows import Geometry
from ...kernels import cpu, portable
from ...kernels.portable import Tensor
from ..frameworks.portable import geometry_of
from ..numpy.indices import input_indices
from .base import Binder, Linear, Mapping, Spec, Tensors, record
from .folding import Folding
from .windowed import Windowed


@record
class ReadsWinners(Windowed):
    """The numbering of winners depends on the input's shape, since `Window.resolve` may trim a box."""

    input_shape: Shape

    def geometry(self, binder: Binder) -> Geometry:
        return geometry_of(binder.framework, self.window, self.input_shape)

    def check_winners(self, winners: Spec) -> None:
        self.check_input(self.input_shape)
        self.check_output("winners", winners.shape, self.input_shape)
        check_dtype("winners", winners.dtype, np.dtype(self.window.winner_type))

    def check_source(self, name: str, shape: Shape, is_element: bool) -> None:
        if is_element:
            self.check_element(shape, self.input_shape)
        else:
            check_shape(name, shape, self.input_shape, "the input's")


@record
class Scatter(ReadsWinners, Linear):
    """Each entry of `grad`, added at its winner in the input or in the element."""

    operands = ("grad", "winners")
    result_shape: Shape
    to_element: bool

    @property
    def element_channels(self) -> int | None:
        return self.result_shape[-1] if self.to_element else None

    def results(self, grad: Spec, winners: Spec) -> list[Spec]:
        return [Spec(self.result_shape, grad.dtype)]

    def check(self, grad: Spec, winners: Spec) -> None:
        self.check_winners(winners)
        self.check_output("grad", grad.shape, self.input_shape)
        self.check_source("the result", self.result_shape, self.to_element)
        check_float_type("grad", grad.dtype.name, "to be scattered")

    def on_host(self, results: Sequence[np.ndarray], grad: np.ndarray, winners: np.ndarray) -> None:
        geometry = self.window.resolve(self.input_shape)
        if self.to_element:
            sums = cpu.scatter_element(grad, winners, geometry, self.result_shape[-1])
            results[0][...] = rounded(sums, grad.dtype).reshape(self.result_shape)
        else:
            cpu.scatter_input(grad, winners, geometry, results[0])

    def portable(self, binder: Binder, grad: Tensor, winners: Tensor) -> Tensors:
        geometry = self.geometry(binder)
        return [portable.scatter(binder.framework, grad, winners, geometry, self.element_channels)]

    def batched(self, vmap: Mapping, grad: Tensor, winners: Tensor) -> Tensors:
        if self.window.mixing and self.to_element:
            return vmap.looped()
        fold = Folding(vmap, self.window, self.input_shape, self.to_element)
        shape = fold.element_shape if self.to_element else fold.input_shape
        folded = Scatter(self.window, fold.input_shape, shape, self.to_element)
        (sums,) = vmap.binder.bind(folded, fold.image(grad, 0), fold.image(winners, 1))
        if self.to_element:
            return [fold.unfolded_sums(sums, self.result_shape[-1])]
        return [fold.unfolded_image(sums)]

    def transposed(self, shape: Shape) -> Linear:
        return Gather(self.window, self.input_shape, self.to_element)


@record
class Gather(ReadsWinners, Linear):
    """For each window, the entry at its winner in `source`, which is shaped like the input or the element."""

    operands = ("source", "winners")
    from_element: bool

    def results(self, source: Spec, winners: Spec) -> list[Spec]:
        return [Spec(winners.shape, source.dtype)]

    def check(self, source: Spec, winners: Spec) -> None:
        self.check_winners(winners)
        self.check_source("source", source.shape, self.from_element)

    def on_host(self, results: Sequence[np.ndarray], source: np.ndarray, winners: np.ndarray) -> None:
        kernel = cpu.gather_element if self.from_element else cpu.gather_input
        kernel(source, winners, self.window.resolve(self.input_shape), results[0])

    def portable(self, binder: Binder, source: Tensor, winners: Tensor) -> Tensors:
        return [portable.gather(binder.framework, source, winners, self.geometry(binder), self.from_element)]

    def batched(self, vmap: Mapping, source: Tensor, winners: Tensor) -> Tensors:
        if self.window.mixing and self.from_element:
            return vmap.looped()
        fold = Folding(vmap, self.window, self.input_shape, self.from_element)
        source = fold.element(source, 0) if self.from_element else fold.image(source, 0)
        folded = Gather(self.window, fold.input_shape, self.from_element)
        return [fold.unfolded_image(vmap.binder.bind(folded, source, fold.image(winners, 1))[0])]

    def transposed(self, shape: Shape) -> Linear:
        return Scatter(self.window, self.input_shape, shape, self.from_element)


class WinnerIndices(ReadsWinners):
    """Each winner's row-major index among the input's spatial positions, or -1."""

    operands = ("winners",)

    def results(self, winners: Spec) -> list[Spec]:
        return [Spec(winners.shape, INT64)]

    def check(self, winners: Spec) -> None:
        self.check_winners(winners)

    def on_host(self, results: Sequence[np.ndarray], winners: np.ndarray) -> None:
        results[0][...] = input_indices(winners, self.window.resolve(self.input_shape))

    def portable(self, binder: Binder, winners: Tensor) -> Tensors:
        indices, found = portable.input_indices(binder.framework, winners, self.geometry(binder))
        return [binder.framework.where(found, indices, -1)]

    def batched(self, vmap: Mapping, winners: Tensor) -> Tensors:
        fold = Folding(vmap, self.window, self.input_shape, into_channels=False)
        (indices,) = vmap.binder.bind(WinnerIndices(self.window, fold.input_shape), fold.image(winners, 0))
        return [fold.unfolded_image(indices)]
