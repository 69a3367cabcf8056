"""The ops that TensorFlow puts around ours, one at a time. `test_tensorflow_programs` has them together."""

import numpy as np
import pytest

import stridewise as sw
from stridewise.graph import Scope, Session, ops
from stridewise.graph._nodes import OPS
from tests.cases import assert_same
from tests.reference import BFLOAT16

ONES, CUBE = [1] * 4, np.arange(24).reshape(2, 3, 4)
DTYPES = [
    *map(np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8"]),
    BFLOAT16,
]


@pytest.mark.parametrize(
    "index",
    [
        lambda n, m: np.s_[:n],
        lambda n, m: np.s_[..., m:n:m],
        lambda n, m: np.s_[m, None, ::n, -(2**40) :],
        lambda n, m: np.s_[:, n, m],
    ],
)
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_tensors_in_a_subscript(root, index, dtype):
    n, m = ops.Placeholder(root, dtype, shape=()), ops.Placeholder(root, np.int32)
    y = ops.Const(root, CUBE)[index(n, m.output)]
    for values in ((2, 1), (-3, -1)):
        expected = CUBE[index(*values)]
        assert_same(Session(root).run(y, dict(zip((n, m), values, strict=True))), expected)
        assert all(size in (None, real) for size, real in zip(y.shape, expected.shape, strict=True))


@pytest.mark.parametrize(
    ("message", "build"),
    [
        ("has dtype float32; it must be int32", lambda s, x: x[: ops.Const(s, 1.0)]),
        ("a scalar's shape", lambda s, x: x[: ops.Const(s, [1, 2])]),
        (r"values\[1\] has shape", lambda s, x: ops.Pack(s, [x, x[0]])),
        (r"values\[1\] has shape", lambda s, x: ops.ConcatV2(s, [x, x[:1]], 1)),
        ("must not be empty", lambda s, x: ops.ConcatV2(s, [], 0)),
        ("axis is 4", lambda s, x: ops.ExpandDims(s, x, 4)),
        ("must have size 1", lambda s, x: ops.Squeeze(s, x, axis=[1])),
        ("perm must list distinct", lambda s, x: ops.Transpose(s, x, [0, 0, 1])),
        ("perm has shape", lambda s, x: ops.Transpose(s, x, [0, 1])),
        ("no negative", lambda s, x: ops.Pad(s, x, [[0, -1]] * 3)),
        ("paddings has shape", lambda s, x: ops.Pad(s, x, [[0, 1]])),
        ("no negative", lambda s, x: ops.Fill(s, ops.Neg(s, ops.Shape(s, x)), 1.0)),
        ("too large|memory", lambda s, x: ops.Fill(s, [2**30] * 2, 1.0)),
        (r"index 3; it must lie in \[0, 3\)", lambda s, x: ops.GatherV2(s, x, [3], 1)),
        ("index -1", lambda s, x: ops.GatherV2(s, x, [-1], 1)),
        ("batch_dims is 2", lambda s, x: ops.GatherV2(s, x, [[0]], 1, batch_dims=2)),
        ("cannot be divided", lambda s, x: ops.FloorDiv(s, x, x)),
        ("cannot be divided", lambda s, x: ops.FloorMod(s, x, 0)),
        ("DstT must be", lambda s, x: ops.Cast(s, x, str)),
        (
            "ksize must be at least 1|size must be",
            lambda s, x: ops.MaxPoolV2(s, x[None], [1, 0, 1, 1], ONES, "SAME"),
        ),
        (
            "ksize has dtype int64",
            lambda s, x: ops.MaxPoolV2(s, x[None], ops.Const(s, ONES, "i8"), ONES, "SAME"),
        ),
    ],
)
@pytest.mark.parametrize("shape", [CUBE.shape, None])
def test_a_mistake_is_named_when_it_is_built_or_else_when_it_runs(root, message, build, shape):
    x = ops.Placeholder(root, np.int64, shape=shape)
    with pytest.raises(sw.InvalidArgumentError, match=message):
        Session(root).run(build(root, x), {x: CUBE})


def test_results_are_the_callers_own_and_in_c_order(root):
    x = ops.Placeholder(root, np.int64)
    turned = ops.Transpose(root, x, [2, 1, 0])
    for result in Session(root).run([turned, ops.Neg(root, turned), ops.Cast(root, x, np.int64)], {x: CUBE}):
        assert result.flags.c_contiguous and not np.shares_memory(result, CUBE)


def one_of_each(s, x, y):
    """Builders for every op that computes, on two images of shape (1, 2, 4, 2)."""
    pool, volume = ([1, 1, 2, 1], ONES, "SAME"), ([1, 1, 1, 2, 1], [1] * 5, "SAME")
    for name, op in OPS.items():
        inputs = list(getattr(op, "_inputs", ()))
        if inputs in (["x"], ["features"], ["x", "y"]) and hasattr(op, "_function"):
            yield lambda op=op: op(s, *(x, y)[: len(op._inputs)])
        elif name in ("Sum", "Mean", "Prod", "Max", "Min"):
            yield lambda op=op: op(s, y, [1, -1])
    yield from (
        lambda: ops.Cast(s, y, np.float32),
        lambda: ops.Cast(s, y, np.int16),
        lambda: ops.AddN(s, [x, y]),
        lambda: ops.MatMul(s, x[0, 0], y[0, 1], transpose_a=True),
        lambda: ops.BiasAdd(s, x, y[0, 0, 0], data_format="NCHW"),
        lambda: OPS["BiasAddGrad"](s, x),
        lambda: ops.Softmax(s, x),
        lambda: ops.Pack(s, [x, y], axis=-2),
        lambda: ops.ConcatV2(s, [x, y], 1),
        lambda: ops.Pad(s, x, [[0, 1]] * 4),
        lambda: ops.GatherV2(s, x, [[[3, 0], [1, 1]]], 2, batch_dims=-1),
        lambda: ops.Tile(s, x, [2, 1, 1, 2]),
        lambda: ops.Dilation2D(s, y, y[0], ONES, ONES, "SAME"),
        lambda: ops.MaxPool(s, y, *pool),
        lambda: ops.MaxPoolV2(s, y, *pool),
        lambda: ops.MaxPoolGradV2(s, y, y, y, *pool),
        lambda: ops.MaxPoolGradGradV2(s, y, ops.MaxPoolWithArgmax(s, y, *pool), x, *pool),
        lambda: ops.MaxPoolWithArgmax(s, y, *pool, Targmax=np.int32).argmax,
        lambda: ops.MaxPoolGradWithArgmax(s, y, y, ops.MaxPoolWithArgmax(s, y, *pool).argmax, *pool),
    )
    if x.output.dtype != np.float16:  # which TensorFlow pools only on a GPU
        yield lambda: ops.MaxPool3D(s, y[None], *volume)


@pytest.mark.one_in(2)
@pytest.mark.slow
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_whatever_is_exported_gives_the_same_in_tensorflow(tf, dtype):
    pytest.importorskip("tensorboard")
    rng, count, refused = np.random.default_rng(0), 0, 0
    images = [rng.integers(low, 4, (1, 2, 4, 2)).astype(dtype) for low in (-3 if dtype.kind != "u" else 0, 1)]

    def builders():
        scope = Scope.new_root_scope()
        return scope, list(one_of_each(scope, *[ops.Const(scope, image) for image in images]))

    for number in range(len(builders()[1])):
        scope, built = builders()
        try:
            name, message = scope.graph._find_output(built[number]()).name, scope.to_graph_def()
        except sw.InvalidArgumentError:
            refused += 1
            continue
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            tf.import_graph_def(tf.compat.v1.GraphDef.FromString(message.SerializeToString()), name="")
            actual, expected = Session(scope).run(name), session.run(name)
        assert actual.dtype == expected.dtype, name
        np.testing.assert_allclose(actual.astype("c16"), expected.astype("c16"), 1e-2, 1e-6, err_msg=name)
        count += 1
    assert count >= 10 and (refused == 0) == (dtype in ("f2", "f4", BFLOAT16))
