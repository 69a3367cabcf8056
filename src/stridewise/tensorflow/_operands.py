"""TensorFlow's ops for the portable path, which is written with NumPy's methods and Python's numbers."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from ..common.checks import Shape
from ..common.dtypes import FLOAT64
from ..engine.frameworks.tensorflow_compat import is_in_xla
from ..kernels import portable
from ._derivatives import derived_as
from ._pools import pooled
from ._tensors import type_of


def _binary(function: Callable[..., tf.Tensor], reflected: bool = False) -> Callable[..., Operand]:
    def method(self: Operand, other: Operand | float) -> Operand:
        pair = self.tensor, _like(other, self)
        return Operand(function(*(pair[::-1] if reflected else pair)))

    return method


class Operand:
    """A tensor that acts like an array. A size that the trace does not know is a scalar `Operand`."""

    def __init__(self, tensor: tf.Tensor) -> None:
        self.tensor = tensor
        self.ndim = tensor.shape.rank

    @property
    def shape(self) -> Shape:
        return self.sizes(tf.int64)

    def sizes(self, dtype: tf.DType) -> Shape:
        known = self.tensor.shape.as_list()
        dynamic = tf.shape(self.tensor, dtype) if None in known else known
        # Not tf.unstack: a loop whose condition reads a second output crashes TensorFlow's optimiser.
        return tuple(Operand(dynamic[axis]) if size is None else size for axis, size in enumerate(known))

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
        if isinstance(index, Operand):  # without the extra first axis, its gradient could be sparse
            return Operand(tf.squeeze(tf.gather_nd(self.tensor, index.tensor[None, ..., None]), 0))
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
    __sub__ = _binary(tf.subtract)
    __rsub__ = _binary(tf.subtract, reflected=True)
    __truediv__ = _binary(tf.realdiv)
    __floordiv__ = _binary(tf.math.floordiv)
    __mod__ = _binary(tf.math.floormod)
    __and__ = _binary(operator.and_)
    __or__ = _binary(operator.or_)
    __xor__ = _binary(operator.xor)
    __lt__ = _binary(tf.less)
    __le__ = _binary(tf.less_equal)
    __gt__ = _binary(tf.greater)
    __ge__ = _binary(tf.greater_equal)
    __eq__, __ne__ = _binary(tf.equal), _binary(tf.not_equal)  # type: ignore[assignment]


def _bare(value: Operand | int | None) -> tf.Tensor | int | None:
    return value.tensor if isinstance(value, Operand) else value


def _like(value: Operand | float, other: Operand) -> tf.Tensor:
    return value.tensor if isinstance(value, Operand) else tf.constant(np.array(value, type_of(other.tensor)))


def _vector(sizes: Sequence[Operand | int]) -> tf.Tensor:
    """Sizes as one tensor. It is int32 unless one of them needs more."""
    is_wide = any(
        item.tensor.dtype == tf.int64 if isinstance(item, Operand) else item >= 2**31 for item in sizes
    )
    dtype = tf.int64 if is_wide else tf.int32
    entries = [tf.cast(item.tensor, dtype) if isinstance(item, Operand) else item for item in sizes]
    return tf.convert_to_tensor(entries, dtype)


def _where(condition: Operand, a: Operand | int, b: Operand | int) -> Operand:
    like = a if isinstance(a, Operand) else b
    assert isinstance(like, Operand)
    return Operand(tf.where(condition.tensor, _like(a, like), _like(b, like)))


def _zero_padded(x: Operand, pairs: list[tuple[int, int]]) -> Operand:
    """Under XLA, TensorFlow can differentiate a Pad only twice. This op and a slice have no such limit."""
    before, after = (tf.cast(_vector(amounts), tf.int64) for amounts in zip(*pairs, strict=True))
    end = before + tf.shape(x.tensor, tf.int64)
    steps = tf.ones(x.ndim, tf.int64)
    padded = tf.raw_ops.StridedSliceGrad(shape=end + after, begin=before, end=end, strides=steps, dy=x.tensor)
    parts = [(size, *pair) for size, pair in zip(x.tensor.shape, pairs, strict=True)]
    padded.set_shape([sum(part) if all(type(n) is int for n in part) else None for part in parts])
    return Operand(padded)


def _joined_padding(x: Operand, pairs: list[tuple[int, int]], value: Operand) -> Operand:
    """Not a Pad: `tf.vectorized_map` loops over one whose value varies, which fails in an unused branch."""

    def margin(sizes: Shape, axis: int, width: Operand | int) -> list[tf.Tensor]:
        if isinstance(width, Operand):
            width = Operand(tf.cast(width.tensor, tf.int32))  # the map cannot fill an int64 shape
        elif width == 0:
            return []
        return [tf.fill(_vector([*sizes[:axis], width, *sizes[axis + 1 :]]), value.tensor)]

    for axis, pair in enumerate(pairs):
        before, after = (margin(x.sizes(tf.int32), axis, width) for width in pair)
        if before or after:
            x = Operand(tf.concat([*before, x.tensor, *after], axis))
    return x


def _pad(x: Operand, pairs: list[tuple[int, int]], value: Operand | float) -> Operand:
    if isinstance(value, Operand) and not is_in_xla():
        return _joined_padding(x, pairs, value)
    if is_in_xla() and x.tensor.dtype.is_floating and not isinstance(value, Operand) and value == 0:
        return _zero_padded(x, pairs)
    amounts = tf.reshape(_vector([amount for pair in pairs for amount in pair]), (-1, 2))
    if (known := tf.get_static_value(amounts)) is not None:
        amounts = tf.constant(known)
    return Operand(tf.pad(x.tensor, amounts, constant_values=_like(value, x)))


def _full(shape: Shape, value: float, like: Operand) -> Operand:
    scalar = _like(value, like)
    return Operand(tf.fill(_vector(shape), scalar) if shape else scalar)


def _known(x: Operand) -> np.ndarray | None:
    values = tf.get_static_value(x.tensor)
    return None if values is None else np.asarray(values)


def _sliced(x: Operand, index: tuple[slice, ...]) -> Operand:
    """Take steps by gathering, which copies whole runs. TensorFlow's StridedSlice copies item by item."""
    if is_in_xla():
        return x[index]
    rest = list(index)
    for axis, part in enumerate(index):
        if part.step not in (None, 1):
            indices = Operand(tf.range(_bare(x.sizes(tf.int32)[axis])))[(part,)]
            x = Operand(tf.gather(x.tensor, indices.tensor, axis=axis))
            rest[axis] = slice(None)
    return x[tuple(rest)]


def _either(test: portable.Lazy, quick: portable.Lazy, general: portable.Lazy) -> Operand:
    if is_in_xla():
        return general()  # XLA fuses the extra steps away
    return Operand(tf.cond(test().tensor, lambda: quick().tensor, lambda: general().tensor))


def _stored(winners: Operand) -> Operand:
    """On the CPU, XLA would search again inside each scatter. It fuses nothing across this idle loop."""
    if not is_in_xla() or tf.config.list_physical_devices("GPU"):  # there a loop waits for the device
        return winners

    def is_invalid(codes: tf.Tensor) -> tf.Tensor:
        return tf.reduce_any(tf.reshape(codes, [-1])[:1] < -1)

    return Operand(tf.while_loop(is_invalid, lambda codes: [abs(codes)], [winners.tensor])[0])


def _derived_as(quick: portable.Formula, formula: portable.Formula, operands: portable.Operands) -> Operand:
    def on_tensors(function: portable.Formula) -> Callable[..., tf.Tensor]:
        return lambda *tensors: (
            function(*[None if item is None else Operand(item) for item in tensors]).tensor
        )

    return Operand(derived_as(on_tensors(quick), on_tensors(formula), list(map(_bare, operands))))


def _repeat(
    condition: Callable[[portable.State], Operand],
    advance: Callable[[portable.State], portable.State],
    state: portable.State,
) -> portable.State:
    def body(*tensors: tf.Tensor) -> list[tf.Tensor]:
        parts = advance(tuple(map(Operand, tensors)))
        return [tf.ensure_shape(new.tensor, old.shape) for new, old in zip(parts, tensors, strict=True)]

    last = tf.while_loop(
        lambda *tensors: condition(tuple(map(Operand, tensors))).tensor, body, [part.tensor for part in state]
    )
    # Freezing a graph forgets the shapes that leave a loop.
    last = [tf.reshape(part, part.shape) if part.shape.is_fully_defined() else part for part in last]
    return tuple(Operand(tf.stop_gradient(part)) for part in last)  # or a tape would keep every iteration


TENSORFLOW = portable.Framework(
    type_of=lambda x: type_of(x.tensor),
    cast=lambda x, dtype: Operand(tf.cast(x.tensor, dtype)),
    where=_where,
    pad=_pad,
    arange=lambda count, like: Operand(tf.range(_bare(count), dtype=tf.int64)),
    full=_full,
    add_at=lambda sums, indices, terms: Operand(
        tf.tensor_scatter_nd_add(sums.tensor, indices.tensor[:, None], terms.tensor)
    ),
    max_at=lambda best, indices, values: Operand(
        tf.tensor_scatter_nd_max(best.tensor, indices.tensor[:, None], values.tensor)
    ),
    sum_type=lambda like: FLOAT64,
    take=lambda x, indices, axis: (
        x[indices] if x.ndim == 1 else Operand(tf.gather(x.tensor, indices.tensor, axis=axis))
    ),
    concatenate=lambda parts, axis: Operand(tf.concat([part.tensor for part in parts], axis)),
    sqrt=lambda x: Operand(tf.sqrt(x.tensor)),
    exp=lambda x: Operand(tf.exp(x.tensor)),
    log=lambda x: Operand(tf.math.log(x.tensor)),
    repeat=_repeat,
    detach=lambda x: Operand(tf.stop_gradient(x.tensor)),
    maximum=lambda a, b: Operand(tf.maximum(a.tensor, b)) if isinstance(a, Operand) else max(a, b),  # type: ignore[arg-type]
    larger=_binary(tf.maximum),
    smaller=_binary(tf.minimum),
    extreme=lambda x, axis, minimum: Operand((tf.reduce_min if minimum else tf.reduce_max)(x.tensor, axis)),
    expand=lambda x, axis: Operand(tf.expand_dims(x.tensor, axis)),
    derived_as=_derived_as,
    either=_either,
    known=_known,
    shape_of=lambda x: x.sizes(tf.int32),
    sliced=_sliced,
    after=lambda x: tf.control_dependencies([x.tensor]),
    stored=_stored,
    pooled=lambda x, window, general: Operand(pooled(x.tensor, window, lambda: general().tensor)),
    may_be_quantised=True,
    storage_types=frozenset(map(np.dtype, ("u2", "u4", "u8"))),
)
