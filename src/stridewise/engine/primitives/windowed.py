"""What the window primitives share. An image has a batch and channels; an element is [*taps, channels]."""

import numpy as np

from ...arguments.elements import Convention, checked_element
from ...arguments.windows import check_element_shape
from ...common.checks import Shape, check_shape
from ...geometry.windows import Window
from ...kernels.portable import Tensor
from .base import Mapping, Operand, Primitive, Spec, Tensors, record
from .folding import Folding


@record
class Windowed(Primitive):
    window: Window

    def check_input(self, shape: Shape) -> None:
        window = self.window
        check_shape("x", shape, (None,) * (window.rank + 2), "a batch's")
        if window.mixing:
            mixed = window.join(None, (None,) * window.rank, window.mixing[0])
            check_shape("x", shape, mixed, "the mixing's")
        window.resolve(shape)

    def check_element(self, shape: Shape, input_shape: Shape) -> None:
        window = self.window
        check_shape("element", shape[:-1], window.size, "the window's")
        if window.mixing:
            inputs, outputs = window.mixing
            check_shape("element", shape[-1:], (inputs * outputs,), "the mixing's")
        else:
            check_element_shape(input_shape, shape, window.rank, window.channels_first)

    def check_output(self, name: str, shape: Shape, input_shape: Shape) -> None:
        check_shape(name, shape, self.window.output_shape(input_shape), "the output's")


class Search(Windowed):
    """A primitive whose first operands are an image and an element. A pool's element is not read."""

    def taps(self, element: Tensor | None) -> Tensor | None:
        return None if self.window.pooling else element

    def heights(self, x: np.ndarray, element: np.ndarray | None) -> np.ndarray | None:
        """The element as the CPU kernels take it. Fractional heights on integers are refused."""
        if element is None or self.window.pooling:
            return None
        return checked_element(element, x.dtype, Convention.CHECKED)

    def results(self, *operands: Operand) -> list[Spec]:
        return [Spec(self.window.output_shape(operands[0].shape), operands[0].dtype)]

    def check(self, *operands: Operand) -> None:
        x, element = operands[:2]
        self.check_input(x.shape)
        taps = self.taps(element)
        if taps is not None or self.window.mixing:
            self.check_element(() if taps is None else taps.shape, x.shape)

    def batched(self, vmap: Mapping, *operands: Tensor) -> Tensors:
        x, element, *others = operands
        is_element_mapped = vmap.dims[1] is not None
        if (is_element_mapped and self.window.mixing) or any(dim is not None for dim in vmap.dims[2:]):
            return vmap.looped()
        fold = Folding(vmap, self.window, tuple(vmap.first(x, 0).shape[1:]), is_element_mapped)
        element = fold.element(element, 1) if is_element_mapped else element
        results = vmap.binder.bind(self, fold.image(x, 0), element, *others)
        return [fold.unfolded_image(result) for result in results]
