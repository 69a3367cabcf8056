"""The derivative of every op, as one table of rules that add nodes."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ..common.dtypes import FLOAT64, INT32, INT64
from ..errors import InvalidArgumentError
from ..geometry.slices import MASKS
from ._nodes import OPS, Node, Output
from ._op import Op
from ._scope import Scope
from .ops import _shapes
from .ops._argmax import WITH_BATCH, MaxPoolGradGradWithArgmax, MaxPoolGradWithArgmax, MaxPoolWithArgmax
from .ops._basics import Const, Identity, IdentityN, Rank, Shape, Size
from .ops._dense import BiasAdd, BiasAddGrad, MatMul, Softmax
from .ops._elementwise import (
    Abs,
    Add,
    AddN,
    AddV2,
    Cast,
    Equal,
    FloorDiv,
    FloorMod,
    GreaterEqual,
    LessEqual,
    Maximum,
    Minimum,
    Mul,
    Neg,
    OnesLike,
    Pow,
    RealDiv,
    Relu,
    ReluGrad,
    SelectV2,
    Sign,
    Sqrt,
    SqrtGrad,
    Square,
    SquaredDifference,
    StopGradient,
    Sub,
    ZerosLike,
)
from .ops._indexing import (
    BroadcastGradientArgs,
    DynamicStitch,
    GatherV2,
    InvertPermutation,
    Range,
    UnsortedSegmentSum,
)
from .ops._joining import ConcatOffset, ConcatV2, Pack, Split, Unpack
from .ops._known import constant_of, is_known
from .ops._pools_v2 import _PoolV2
from .ops._rearranging import (
    BroadcastTo,
    Fill,
    Pad,
    PadV2,
    Reshape,
    ReverseV2,
    Slice,
    Tile,
    Transpose,
    _Reshaping,
)
from .ops._reductions import Cumprod, Max, Mean, Min, Prod, Sum
from .ops._searches import _WindowOp
from .ops._slices import StridedSlice, StridedSliceGrad, TensorStridedSliceUpdate
from .ops._variables import ReadVariableOp

# For each input, a function that builds its gradient; None, or no entry, where none flows.
Gradients = Sequence[Callable[[], Op | Output] | None]
# From (scope, node, *grads), with a gradient or None for each output. Rules call these `s`, `node` and `g`.
Rule = Callable[..., Gradients]
R = TypeVar("R", bound=Rule)
_RULES: dict[type, Rule] = {}


def input_gradients(scope: Scope, node: Node, grads: Sequence[Output | None]) -> Gradients:
    rule = next((_RULES[op] for op in node._op.__mro__ if op in _RULES), None)
    if rule is None:
        raise InvalidArgumentError(f"a gradient must pass {node.name!r} ({node.op_type}), which has none")
    if node._has_custom_gradient:
        raise InvalidArgumentError(
            f"a gradient must pass {node.name!r} ({node.op_type}), whose gradient in TensorFlow is custom "
            "code that a GraphDef does not hold"
        )
    return rule(scope, node, *grads)


def _rule_of(*ops: type[Op]) -> Callable[[R], R]:
    def register(rule: R) -> R:
        _RULES.update(dict.fromkeys(ops, rule))
        return rule

    return register


def _shape_of(s: Scope, x: Output, dtype: DTypeLike = INT64) -> Output:
    """A constant where possible, so that `x` need not be computed for it."""
    return (Const(s, list(x.shape or ()), dtype) if is_known(x.shape) else Shape(s, x, out_type=dtype)).output


def filled_like(s: Scope, x: Output, value: int) -> Output:
    return BroadcastTo(s, np.full((), value, x.dtype), _shape_of(s, x)).output


def _unbroadcast(s: Scope, broadcast_grad: Op | Output, x: Output) -> Output:
    """Sum a gradient over the axes along which `x` was repeated."""
    grad = s.graph._find_output(broadcast_grad)
    if is_known(x.shape) and x.shape == grad.shape:
        return grad
    shape = _shape_of(s, x)
    if is_known(x.shape) and is_known(grad.shape):
        axes: Any = _shapes.repeated_axes(x.shape, grad.shape)
    else:
        axes = BroadcastGradientArgs(s, shape, _shape_of(s, grad)).r0
    return Reshape(s, Sum(s, grad, axes), shape).output


def _no_exponent(s: Scope, g: Output, x: Output, y: Output) -> Output:
    raise InvalidArgumentError(f"a gradient must pass the exponent {y.name!r} of a Pow, which has none")


# For each input of an elementwise op: its gradient in the result's shape, from (scope, grad, *inputs).
_PARTIALS: dict[type[Op], Sequence[Callable[..., Op | Output] | None]] = {
    **dict.fromkeys((FloorDiv, OnesLike, Sign, StopGradient, ZerosLike), ()),
    **dict.fromkeys((Add, AddV2), [lambda s, g, x, y: g] * 2),
    **dict.fromkeys((Identity, ReadVariableOp), (lambda s, g, x: g,)),
    Abs: [lambda s, g, x: Mul(s, g, Sign(s, x))],
    Cast: [lambda s, g, x: Cast(s, g, x.dtype)],
    FloorMod: [lambda s, g, x, y: g, lambda s, g, x, y: Mul(s, g, Neg(s, FloorDiv(s, x, y)))],
    Maximum: [
        lambda s, g, x, y: SelectV2(s, GreaterEqual(s, x, y), g, 0),
        lambda s, g, x, y: SelectV2(s, GreaterEqual(s, x, y), 0, g),
    ],
    Minimum: [
        lambda s, g, x, y: SelectV2(s, LessEqual(s, x, y), g, 0),
        lambda s, g, x, y: SelectV2(s, LessEqual(s, x, y), 0, g),
    ],
    Mul: [lambda s, g, x, y: Mul(s, g, y), lambda s, g, x, y: Mul(s, g, x)],
    Neg: [lambda s, g, x: Neg(s, g)],
    Pow: [lambda s, g, x, y: Mul(s, Mul(s, g, y), Pow(s, x, Sub(s, y, 1))), _no_exponent],
    RealDiv: [
        lambda s, g, x, y: RealDiv(s, g, y),
        lambda s, g, x, y: Mul(s, g, RealDiv(s, RealDiv(s, Neg(s, x), y), y)),
    ],
    Relu: [lambda s, g, x: ReluGrad(s, g, x)],
    ReluGrad: [lambda s, g, x, y: ReluGrad(s, g, y), lambda s, g, x, y: ZerosLike(s, g)],
    SelectV2: [None, lambda s, g, c, t, e: SelectV2(s, c, g, 0), lambda s, g, c, t, e: SelectV2(s, c, 0, g)],
    Sqrt: [lambda s, g, x: SqrtGrad(s, Sqrt(s, x), g)],
    SqrtGrad: [
        lambda s, g, x, y: Mul(s, g, RealDiv(s, SqrtGrad(s, x, y), Neg(s, x))),
        lambda s, g, x, y: SqrtGrad(s, x, g),
    ],
    Square: [lambda s, g, x: Mul(s, g, Mul(s, x, 2))],
    SquaredDifference: [
        lambda s, g, x, y: Mul(s, Mul(s, g, 2), Sub(s, x, y)),
        lambda s, g, x, y: Mul(s, Mul(s, g, 2), Sub(s, y, x)),
    ],
    Sub: [lambda s, g, x, y: g, lambda s, g, x, y: Neg(s, g)],
}


@_rule_of(*_PARTIALS)
def _elementwise(s: Scope, node: Node, g: Output) -> Gradients:
    def gradient(partial_of: Callable[..., Op | Output], x: Output) -> Op | Output:
        grad = partial_of(s, g, *node.inputs)
        return grad if len(node.inputs) == 1 else _unbroadcast(s, grad, x)

    partials = next(_PARTIALS[op] for op in node._op.__mro__ if op in _PARTIALS)
    return [
        None if rule is None else partial(gradient, rule, x)
        for rule, x in zip(partials, node.inputs, strict=False)
    ]


@_rule_of(AddN)
def _sum_of_terms(s: Scope, node: Node, g: Output) -> Gradients:
    return [lambda: g] * len(node.inputs)


@_rule_of(IdentityN)
def _pass_through(s: Scope, node: Node, *grads: Output | None) -> Gradients:
    return [None if g is None else partial(s.graph._find_output, g) for g in grads]


@_rule_of(MatMul)
def _matrix_product(s: Scope, node: Node, g: Output) -> Gradients:
    a, b = node.inputs
    transpose_a, transpose_b = node.attrs["transpose_a"], node.attrs["transpose_b"]

    def to_a() -> Op:
        if transpose_a:
            return MatMul(s, b, g, transpose_a=transpose_b, transpose_b=True)
        return MatMul(s, g, b, transpose_b=not transpose_b)

    def to_b() -> Op:
        if transpose_b:
            return MatMul(s, g, a, transpose_a=True, transpose_b=transpose_a)
        return MatMul(s, a, g, transpose_a=not transpose_a)

    return [to_a, to_b]


@_rule_of(BiasAdd)
def _bias(s: Scope, node: Node, g: Output) -> Gradients:
    return [lambda: g, lambda: BiasAddGrad(s, g, data_format=node.attrs["data_format"])]


@_rule_of(BiasAddGrad)
def _bias_gradient(s: Scope, node: Node, g: Output) -> Gradients:
    return [lambda: BiasAdd(s, filled_like(s, node.inputs[0], 0), g, data_format=node.attrs["data_format"])]


@_rule_of(Softmax)
def _softmax(s: Scope, node: Node, g: Output) -> Gradients:
    y = node.outputs[0]
    return [lambda: Mul(s, Sub(s, g, Sum(s, Mul(s, g, y), -1, keep_dims=True)), y)]


def _with_kept_axes(s: Scope, node: Node, reduced: Output) -> Output:
    """A reduction's result, or its gradient, shaped to broadcast against the input."""
    x, axis = node.inputs
    kept: Any = _shapes.reduced(x.shape, constant_of(axis), True)
    if not is_known(kept):
        rank = Rank(s, x)
        axes = Cast(s, axis, INT32)
        indices = Range(s, 0, rank, 1), FloorMod(s, axes, rank)
        kept = DynamicStitch(s, *indices, _shape_of(s, x), Cast(s, OnesLike(s, axes), INT64))
    return Reshape(s, reduced, kept).output


@_rule_of(Sum)
def _sum(s: Scope, node: Node, g: Output) -> Gradients:
    return [lambda: BroadcastTo(s, _with_kept_axes(s, node, g), _shape_of(s, node.inputs[0]))]


def _divided(s: Scope, g: Op | Output, count: object, dtype: np.dtype) -> Output:
    """`g / count`, worked out in float64, since a half cannot hold a large count."""
    return Cast(s, RealDiv(s, Cast(s, g, FLOAT64), count), dtype).output


@_rule_of(Mean)
def _mean(s: Scope, node: Node, g: Output) -> Gradients:
    x = node.inputs[0]
    y = node.outputs[0]
    if is_known(x.shape) and is_known(y.shape):
        count: object = math.prod(x.shape or ()) / max(math.prod(y.shape or ()), 1)
    else:
        count = RealDiv(s, *[Cast(s, Size(s, tensor, out_type=INT64), FLOAT64) for tensor in (x, g)])
    return _sum(s, node, _divided(s, g, count, x.dtype))


@_rule_of(Max, Min)
def _extreme(s: Scope, node: Node, g: Output) -> Gradients:
    x, axis = node.inputs
    wins = Equal(s, x, _with_kept_axes(s, node, node.outputs[0]))
    ties = Sum(s, Cast(s, wins, FLOAT64), axis, keep_dims=True)
    return [lambda: Mul(s, Cast(s, wins, x.dtype), _divided(s, _with_kept_axes(s, node, g), ties, x.dtype))]


@_rule_of(Prod)
def _product(s: Scope, node: Node, g: Output) -> Gradients:
    """Each item's factor is the product of the others, found without a division, since an item may be 0."""
    x = node.inputs[0]
    axes = constant_of(node.inputs[1])
    if axes is None:
        raise InvalidArgumentError(f"the gradient of {node.name!r} (Prod) needs constant axes")
    grad = _with_kept_axes(s, node, g)
    for axis in axes.ravel().tolist():
        before, after = (Cumprod(s, x, axis, exclusive=True, reverse=reverse) for reverse in (False, True))
        grad = Mul(s, grad, Mul(s, before, after)).output
        x = Prod(s, x, axis, keep_dims=True).output
    return [lambda: grad]


@_rule_of(_Reshaping)
def _reshaping(s: Scope, node: Node, g: Output) -> Gradients:
    return [lambda: Reshape(s, g, _shape_of(s, node.inputs[0]))]


@_rule_of(BroadcastTo, Fill)
def _repetition(s: Scope, node: Node, g: Output) -> Gradients:
    return [partial(_unbroadcast, s, g, x) for x in node.inputs]


@_rule_of(ReverseV2)
def _reversal(s: Scope, node: Node, g: Output) -> Gradients:
    return [lambda: ReverseV2(s, g, node.inputs[1])]


@_rule_of(Transpose)
def _transposition(s: Scope, node: Node, g: Output) -> Gradients:
    if (order := constant_of(node.inputs[1])) is not None:
        return [lambda: Transpose(s, g, np.argsort(order % max(len(order), 1)))]
    return [
        lambda: Transpose(s, g, InvertPermutation(s, FloorMod(s, Cast(s, node.inputs[1], INT32), Rank(s, g))))
    ]


@_rule_of(Pad, PadV2)
def _padding(s: Scope, node: Node, g: Output) -> Gradients:
    x, paddings = node.inputs[:2]
    return [
        lambda: Slice(s, g, paddings[:, 0], _shape_of(s, x, paddings.dtype)),
        None,
        lambda: _unbroadcast(s, Mul(s, g, PadV2(s, ZerosLike(s, x), paddings, 1)), node.inputs[2]),
    ]


@_rule_of(Slice)
def _block(s: Scope, node: Node, g: Output) -> Gradients:
    x, before, _ = node.inputs
    after = Sub(s, Sub(s, _shape_of(s, x, before.dtype), _shape_of(s, g, before.dtype)), before)
    return [lambda: Pad(s, g, Pack(s, [before, after], axis=1))]


@_rule_of(Pack)
def _stack(s: Scope, node: Node, g: Output) -> Gradients:
    return _pass_through(s, node, *Unpack(s, g, num=len(node.inputs), axis=node.attrs["axis"]).node().outputs)


@_rule_of(ConcatV2)
def _concatenation(s: Scope, node: Node, g: Output) -> Gradients:
    shapes = [_shape_of(s, x, INT32) for x in node.inputs[:-1]]
    starts = ConcatOffset(s, Cast(s, node.inputs[-1], INT32), *shapes).node().outputs
    return [partial(Slice, s, g, start, shape) for start, shape in zip(starts, shapes, strict=True)]


@_rule_of(Unpack, Split)
def _parts(s: Scope, node: Node, *grads: Output | None) -> Gradients:
    parts = [g or filled_like(s, part, 0) for g, part in zip(grads, node.outputs, strict=True)]
    if node._op is Unpack:
        return [lambda: Pack(s, parts, axis=node.attrs["axis"])]
    return [None, lambda: ConcatV2(s, parts, node.inputs[0]) if len(parts) > 1 else parts[0]]


@_rule_of(GatherV2, Tile)
def _selection(s: Scope, node: Node, g: Output) -> Gradients:
    """The same op, run on the items' indices, tells where each gradient goes."""
    x = node.inputs[0]
    op = OPS[node.op_type]
    shape = _shape_of(s, x)
    count = Size(s, x, out_type=INT64)
    options = {name: node.attrs[name] for name in op._defaults}
    indices = op(s, Reshape(s, Range(s, 0, count, 1), shape), *node.inputs[1:], **options)  # type: ignore[call-arg]
    return [lambda: Reshape(s, UnsortedSegmentSum(s, g, indices, count), shape)]


@_rule_of(UnsortedSegmentSum)
def _segments(s: Scope, node: Node, g: Output) -> Gradients:
    rows = ConcatV2(s, [Sum(s, g[:0], 0, keep_dims=True), g], 0)  # negative ids read a first row of zeros
    return [lambda: GatherV2(s, rows, AddV2(s, Maximum(s, node.inputs[1], -1), 1), 0)]


def _same_slice(op: Callable[..., Op], s: Scope, node: Node, first: Output, *last: Output) -> Output:
    return op(s, first, *node.inputs[1:4], *last, **{mask: node.attrs[mask] for mask in MASKS}).output


@_rule_of(StridedSlice)
def _slice(s: Scope, node: Node, g: Output) -> Gradients:
    return [
        lambda: _same_slice(StridedSliceGrad, s, node, _shape_of(s, node.inputs[0], node.attrs["Index"]), g)
    ]


@_rule_of(StridedSliceGrad)
def _slice_gradient(s: Scope, node: Node, g: Output) -> Gradients:
    return [None, None, None, None, lambda: _same_slice(StridedSlice, s, node, g)]


@_rule_of(TensorStridedSliceUpdate)
def _slice_update(s: Scope, node: Node, g: Output) -> Gradients:
    inside = _same_slice(StridedSlice, s, node, g)
    return [
        lambda: _same_slice(TensorStridedSliceUpdate, s, node, g, filled_like(s, inside, 0)),
        *[None] * 3,
        lambda: _unbroadcast(s, inside, node.inputs[4]),
    ]


@_rule_of(_WindowOp)
def _window(s: Scope, node: Node, g: Output) -> Gradients:
    op: Any = node._op
    count = len(node.inputs) - 2 if issubclass(op, _PoolV2) else len(node.inputs)
    tensors = node.inputs[:count]
    window_inputs = node.inputs[count:]
    # Before the gradient, every derivative takes the input and either the filter or the pool's output.
    operands = (*(*tensors, *node.outputs)[:2], g, *window_inputs)
    attrs = {name: node.attrs[name] for name in op._geometry}
    transposes: list[Any] = [OPS[name] for name in op._transposes]
    rules = [partial(transpose, s, *operands, **attrs) for transpose in transposes]
    if op._operand_like is None:
        return rules
    # The winners are piecewise constant, so a derivative's gradient for the searched tensors is zero.
    return [*[partial(filled_like, s, tensor, 0) for tensor in tensors[:2]], *rules]


@_rule_of(MaxPoolWithArgmax, MaxPoolGradWithArgmax, MaxPoolGradGradWithArgmax)
def _argmax(s: Scope, node: Node, g: Output, _: None = None) -> Gradients:
    x = node.inputs[0]
    argmax = (node.outputs if len(node.inputs) == 1 else node.inputs)[-1]
    op = MaxPoolGradGradWithArgmax if node._op is MaxPoolGradWithArgmax else MaxPoolGradWithArgmax
    attrs = {name: node.attrs[name] for name in (*op._geometry, WITH_BATCH)}
    transposed = partial(op, s, x, g, argmax if argmax.dtype == INT64 else Cast(s, argmax, INT64), **attrs)
    return [transposed] if len(node.inputs) == 1 else [partial(filled_like, s, x, 0), transposed]
