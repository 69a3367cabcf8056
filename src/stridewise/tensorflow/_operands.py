"""TensorFlow's ops for the portable path, which is written with NumPy's methods and Python's numbers."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from ..checks import Shape
from ..dtypes import FLOAT64
from ..kernels import portable
from ._tensors import type_of


def _binary(function: Callable[..., tf.Tensor], reflected: bool = False) -> Callable[..., Operand]:
    def method(self: Operand, other: Operand | float) -> Operand:
        pair = self.tensor, _like(other, self)
        return Operand(function(*(pair[::-1] if reflected else pair)))

    return method


class Operand:
    """A tensor that acts like an array. A size that the trace does not know is a scalar `Operand`."""

    def __init__(self, tensor: tf.Tensor) -> None:
        self.tensor, self.ndim = tensor, tensor.shape.rank

    @property
    def shape(self) -> Shape:
        sizes = self.tensor.shape.as_list()
        running = tf.shape(self.tensor, tf.int64) if None in sizes else sizes
        # Not tf.unstack: a loop whose condition reads a second output crashes TensorFlow's optimiser.
        return tuple(Operand(running[axis]) if size is None else size for axis, size in enumerate(sizes))

    def reshape(self, *shape: int | Shape) -> Operand:
        sizes: Shape = shape[0] if isinstance(shape[0], tuple) else shape
        return Operand(tf.reshape(self.tensor, _vector(sizes)))

    def clip(self, low: float, high: Operand | float) -> Operand:
        return Operand(tf.minimum(tf.maximum(self.tensor, _like(low, self)), _like(high, self)))

    def any(self) -> Operand:
        return Operand(tf.reduce_any(self.tensor))

    def all(self) -> Operand:
        return Operand(tf.reduce_all(self.tensor))

    def __getitem__(self, index: Operand | int | tuple) -> Operand:
        if isinstance(index, Operand):  # the gradient of tf.gather would be sparse
            return Operand(tf.gather_nd(self.tensor, index.tensor[..., None]))
        entries = index if isinstance(index, tuple) else (index,)
        bare = [slice(_bare(e.start), _bare(e.stop), e.step) if isinstance(e, slice) else e for e in entries]
        return Operand(self.tensor[tuple(bare)])

    def __neg__(self) -> Operand:
        return Operand(-self.tensor)

    def __abs__(self) -> Operand:
        return Operand(abs(self.tensor))

    def __invert__(self) -> Operand:
        return Operand(~self.tensor)

    def __bool__(self) -> bool:
        return bool(self.tensor)

    __add__ = __radd__ = _binary(tf.add)
    __mul__ = __rmul__ = _binary(tf.multiply)
    __sub__, __rsub__ = _binary(tf.subtract), _binary(tf.subtract, reflected=True)
    __truediv__ = _binary(tf.realdiv)
    __floordiv__, __mod__ = _binary(tf.math.floordiv), _binary(tf.math.floormod)
    __and__, __or__, __xor__ = _binary(operator.and_), _binary(operator.or_), _binary(operator.xor)
    __lt__, __le__ = _binary(tf.less), _binary(tf.less_equal)
    __gt__, __ge__ = _binary(tf.greater), _binary(tf.greater_equal)
    __eq__, __ne__ = _binary(tf.equal), _binary(tf.not_equal)  # type: ignore[assignment]


def _bare(value: Operand | int | None) -> tf.Tensor | int | None:
    return value.tensor if isinstance(value, Operand) else value


def _like(value: Operand | float, other: Operand) -> tf.Tensor:
    return value.tensor if isinstance(value, Operand) else tf.constant(np.array(value, type_of(other.tensor)))


def _vector(sizes: Sequence[Operand | int]) -> tf.Tensor:
    return tf.convert_to_tensor(list(map(_bare, sizes)), tf.int64)


def _where(condition: Operand, a: Operand | int, b: Operand | int) -> Operand:
    like = a if isinstance(a, Operand) else b
    assert isinstance(like, Operand)
    return Operand(tf.where(condition.tensor, _like(a, like), _like(b, like)))


def _pad(x: Operand, pairs: list[tuple[int, int]]) -> Operand:
    return Operand(
        tf.pad(x.tensor, tf.convert_to_tensor([list(map(_bare, pair)) for pair in pairs], tf.int64))
    )


def _repeat(
    goes_on: Callable[[portable.State], Operand],
    advance: Callable[[portable.State], portable.State],
    state: portable.State,
) -> portable.State:
    def body(*tensors: tf.Tensor) -> list[tf.Tensor]:
        parts = advance(tuple(map(Operand, tensors)))
        return [tf.ensure_shape(new.tensor, old.shape) for new, old in zip(parts, tensors)]

    last = tf.while_loop(
        lambda *own: goes_on(tuple(map(Operand, own))).tensor, body, [part.tensor for part in state]
    )
    return tuple(Operand(tf.stop_gradient(part)) for part in last)  # or a tape would keep every turn


TENSORFLOW = portable.Framework(
    type_of=lambda x: type_of(x.tensor),
    cast=lambda x, dtype: Operand(tf.cast(x.tensor, dtype)),
    where=_where,
    pad=_pad,
    arange=lambda count, like: Operand(tf.range(_bare(count), dtype=tf.int64)),
    full=lambda shape, value, like: Operand(tf.fill(_vector(shape), _like(value, like))),
    add_at=lambda sums, places, terms: Operand(
        tf.tensor_scatter_nd_add(sums.tensor, places.tensor[:, None], terms.tensor)
    ),
    max_at=lambda best, places, offers: Operand(
        tf.tensor_scatter_nd_max(best.tensor, places.tensor[:, None], offers.tensor)
    ),
    sum_type=lambda like: FLOAT64,
    take=lambda x, places, axis: (
        x[places] if x.ndim == 1 else Operand(tf.gather(x.tensor, places.tensor, axis=axis))
    ),
    concatenate=lambda parts, axis: Operand(tf.concat([part.tensor for part in parts], axis)),
    sqrt=lambda x: Operand(tf.sqrt(x.tensor)),
    exp=lambda x: Operand(tf.exp(x.tensor)),
    log=lambda x: Operand(tf.math.log(x.tensor)),
    repeat=_repeat,
    detach=lambda x: Operand(tf.stop_gradient(x.tensor)),
    maximum=lambda a, b: Operand(tf.maximum(a.tensor, b)) if isinstance(a, Operand) else max(a, b),  # type: ignore[arg-type]
    storage_types=frozenset(map(np.dtype, ("u2", "u4", "u8"))),
)
