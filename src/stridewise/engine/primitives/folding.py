"""`vmap` of the window primitives: the mapped axis is folded into a real one.

It joins the batch, or the channels if each entry has an element of its own.
"""

from ...common.checks import Shape
from ...geometry.windows import Window
from ...kernels.portable import Tensor
from .base import Mapping


class Folding:
    """The folding of one call, whose entries each have an input of `shape`."""

    def __init__(self, vmap: Mapping, window: Window, shape: Shape, into_channels: bool) -> None:
        self._vmap = vmap
        self._shape = shape
        self._channels = window.split(shape)[2]
        channel_axis = 1 if window.channels_first else len(shape) - 1
        self._axis = channel_axis if into_channels else 0
        self.input_shape = self._folded(shape)
        self.element_shape = (*window.size, vmap.size * self._channels)

    def _folded(self, shape: Shape) -> Shape:
        return tuple(n * self._vmap.size if axis == self._axis else n for axis, n in enumerate(shape))

    def image(self, operand: Tensor, position: int) -> Tensor:
        entries = self._vmap.first(operand, position)
        return self._vmap.moved(entries, 0, self._axis).reshape(self._folded(entries.shape[1:]))

    def element(self, operand: Tensor, position: int) -> Tensor:
        entries = self._vmap.moved(self._vmap.first(operand, position), 0, -2)
        entries = self._vmap.binder.broadcast(entries, (*entries.shape[:-1], self._channels))
        return entries.reshape(*entries.shape[:-2], self.element_shape[-1])

    def unfolded_image(self, image: Tensor) -> Tensor:
        axis = self._axis
        sizes = (*image.shape[:axis], self._vmap.size, self._shape[axis], *image.shape[axis + 1 :])
        return self._vmap.moved(image.reshape(sizes), axis, 0)

    def unfolded_sums(self, sums: Tensor, channels: int) -> Tensor:
        """The gradients of elements that have `channels`, from that of the folded one."""
        entries = self._vmap.moved(sums.reshape(*sums.shape[:-1], self._vmap.size, self._channels), -2, 0)
        return entries.sum(-1)[..., None] if channels == 1 else entries
