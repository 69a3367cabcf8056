"""Shapes that follow from operands which are computed, or known only in part."""

import numpy as np
import pytest

import stridewise as sw
from stridewise.graph import Session, gradients, ops


@pytest.mark.parametrize(
    ("expected", "build"),
    [
        ((3, 7), lambda s, x, i: x[i, :]),
        ((2, 4), lambda s, x, i: x[i, 1:, ::-2]),
        ((None, 1, 3, 6), lambda s, x, i: x[:i, None, ..., 1:]),
        ((5, None, 7), lambda s, x, i: x[:, ::i]),
        ((5, 3, 2), lambda s, x, i: x[..., : ops.Sub(s, ops.Shape(s, x[:i])[1], 1)]),
        ((None, 21), lambda s, x, i: ops.Reshape(s, x[:i], flat_shape(s, x[:i]))),
        ((7, 15), lambda s, x, i: ops.Reshape(s, x, ops.Cast(s, ops.Identity(s, [7, -1]), np.int64))),
        ((None, 6, 14), lambda s, x, i: ops.Fill(s, ops.Mul(s, ops.Shape(s, x[:i]), 2), 0.0)),
        (
            (None, 5, 3, 7),
            lambda s, x, i: ops.BroadcastTo(s, x, ops.Pack(s, [i, 5, ops.Maximum(s, i, 3), 7])),
        ),
        ((None,) * 3, lambda s, x, i: ops.GatherV2(s, x, [0], i)),
        ((None,) * 3, lambda s, x, i: ops.Tile(s, ops.Squeeze(s, x[::i]), [1, 2, 1])),
        ((5, 7), lambda s, x, i: ops.Sum(s, x, ops.Neg(s, 2))),
        ((None, 4, 7), lambda s, x, i: ops.Pad(s, x, ops.Pack(s, [ops.Pack(s, [i, 0]), [1, 0], [0, 0]]))),
    ],
)
def test_a_shape_that_is_known(root, expected, build):
    i = ops.Placeholder(root, np.int32, shape=())
    y = ops.Identity(root, build(root, ops.Const(root, np.ones((5, 3, 7))), i)).output
    assert y.shape == expected
    for value in (1, 2):
        actual = Session(root).run(y, {i: value}).shape
        assert all(size in (None, real) for size, real in zip(expected, actual, strict=True))


def flat_shape(s, x):
    shape = ops.Shape(s, x)
    return ops.ConcatV2(s, [shape[:1], ops.Prod(s, shape[1:], 0, keep_dims=True)], 0)


@pytest.mark.parametrize("seed", range(20))
def test_only_a_fed_bound_hides_a_size(root, seed):
    rng, x, feeds = np.random.default_rng(seed), np.zeros((5, 3, 7, 4)), {}

    def operand(value):
        if value is None or rng.random() < 0.7:
            return value
        tensor = ops.Placeholder(root, np.int32, shape=()).output
        feeds[tensor] = value
        return tensor

    plain, index, is_hidden = [], [], []
    for _ in range(4):
        if rng.random() < 0.3:
            plain.append(int(rng.integers(-3, 3)))
            index.append(operand(plain[-1]))
        else:
            bounds, count = [rng.choice([None, -2, -1, 1, 3]) for _ in range(3)], len(feeds)
            plain.append(slice(*bounds))
            index.append(slice(*map(operand, bounds)))
            is_hidden.append(len(feeds) > count)
    y, shape = ops.Const(root, x)[tuple(index)], x[tuple(plain)].shape
    assert y.shape == tuple(None if hidden else size for size, hidden in zip(shape, is_hidden, strict=True))
    assert Session(root).run(y, feeds).shape == shape


def test_a_run_follows_a_feed_that_a_shape_was_folded_from(root):
    start = ops.Const(root, 0)
    part = ops.Const(root, [1, 2, 3])[ops.Add(root, start, 1) :]
    assert part.shape == (2,) and Session(root).run(part, {start: 1}).tolist() == [3]


def test_a_gradient_refuses_a_feed_for_the_axis_that_it_was_built_for(root):
    x, axis, factor = ops.Const(root, np.ones((2, 2))), ops.Const(root, 0), ops.Const(root, [1, 2])
    y = ops.Mul(root, ops.Sum(root, x, ops.Identity(root, axis)), ops.Cast(root, factor, np.float64))
    (slope,), session = gradients(root, y, x), Session(root)
    assert session.run(slope, {factor: [3, 4]}).tolist() == [[3, 4], [3, 4]]
    assert session.run(y, {axis: 1}).tolist() == [2, 4]
    with pytest.raises(sw.InvalidArgumentError, match=r"'Const_1:0' cannot be fed.*Placeholder"):
        session.run(slope, {axis: 1})
