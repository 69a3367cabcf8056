"""`vmap` of the window primitives, for any framework: the mapped axis is folded into a real one.

It joins the batch, or the channels if each entry has an element of its own. `xp` is `torch` or
`jax.numpy`, and `dims` says where each array's mapped axis is, if it has one.
"""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from ...common.checks import Shape
from ...geometry.windows import Window


def _move(xp: ModuleType, array: Any, source: int, destination: int) -> Any:
    # PyTorch's `moveaxis` is an alias that lacks a rule for nested vmaps.
    return getattr(xp, "movedim", xp.moveaxis)(array, source, destination)


def mapped_first(xp: ModuleType, array: Any, dim: int | None, size: int) -> Any:
    return xp.broadcast_to(array, (size, *array.shape)) if dim is None else _move(xp, array, dim, 0)


class Folding:
    def __init__(
        self,
        xp: ModuleType,
        size: int,
        dims: Sequence[int | None],
        window: Window,
        shape: Shape,
        into_channels: bool,
    ) -> None:
        self._xp = xp
        self._size = size
        self._dims = dims
        self._shape = tuple(shape)
        self._channels = window.split(shape)[2]
        self._into_channels = into_channels
        channel_axis = 1 if window.channels_first else len(shape) - 1
        self._axis = channel_axis if into_channels else 0

    def _folded(self, shape: Shape) -> Shape:
        return tuple(n * self._size if axis == self._axis else n for axis, n in enumerate(shape))

    def _image(self, array: Any, position: int) -> Any:
        array = mapped_first(self._xp, array, self._dims[position], self._size)
        return _move(self._xp, array, 0, self._axis).reshape(self._folded(array.shape[1:]))

    def _element(self, array: Any, position: int) -> Any:
        array = _move(self._xp, mapped_first(self._xp, array, self._dims[position], self._size), 0, -2)
        array = self._xp.broadcast_to(array, (*array.shape[:-1], self._channels))
        return array.reshape(*array.shape[:-2], self._size * self._channels)

    def unfold(self, array: Any) -> Any:
        axis = self._axis
        split = array.reshape(*array.shape[:axis], self._size, self._shape[axis], *array.shape[axis + 1 :])
        return _move(self._xp, split, axis, 0)

    def operands(self, x: Any, element: Any) -> tuple[Any, Any]:
        """What to search; then `unfold` each result."""
        return self._image(x, 0), self._element(element, 1) if self._into_channels else element

    def scatter(self, scatter: Callable[..., Any], grad: Any, winners: Any, channels: int | None) -> Any:
        folded_channels = None if channels is None else self._size * self._channels
        result = scatter(
            self._image(grad, 0), self._image(winners, 1), self._folded(self._shape), folded_channels
        )
        if channels is None:
            return self.unfold(result)
        result = _move(self._xp, result.reshape(*result.shape[:-1], self._size, self._channels), -2, 0)
        return result.sum(-1)[..., None] if channels == 1 else result

    def gather(self, gather: Callable[..., Any], source: Any, winners: Any) -> Any:
        source = self._element(source, 0) if self._into_channels else self._image(source, 0)
        return self.unfold(gather(source, self._image(winners, 1), self._folded(self._shape)))
