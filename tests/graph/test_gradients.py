import numpy as np
import pytest

import stridewise as sw
from stridewise.graph import Scope, Session, gradients, ops
from stridewise.kernels.cpu.search import planner
from tests import cases
from tests.cases import assert_same

ONES = [1] * 4
BUILDERS = {
    "dilation": lambda s, x, w: ops.Dilation2D(s, x, w, [1, 2, 1, 1], [1, 1, 2, 1], "SAME"),
    "erosion": lambda s, x, w: ops.Neg(
        s, ops.Dilation2D(s, ops.Neg(s, x), ops.ReverseV2(s, w, [0, 1]), ONES, ONES, "VALID")
    ),
    "pool": lambda s, x, w: ops.MaxPool(
        s,
        ops.Mul(s, x, w[0, 0]),
        [1, 1, 2, 2],
        ONES,
        "EXPLICIT",
        data_format="NCHW",
        explicit_paddings=[0] * 6 + [1, 0],
    ),
    "pool3d": lambda s, x, w: ops.MaxPool3D(
        s, ops.Sub(s, x, w[0, 0])[None], [1, 2, 2, 2, 1], [1, 1, 2, 1, 1], "SAME"
    ),
    "update": lambda s, x, w: ops.TensorStridedSliceUpdate(
        s, x, [0, 3], [1, 0], [1, -2], w[:1, :1], broadcast=True
    ),
    "arithmetic": lambda s, x, w: ops.AddN(
        s, [x, ops.RealDiv(s, ops.Add(s, x, 1), ops.AddV2(s, ops.Square(s, w[1, :1]), 2)), ops.Identity(s, x)]
    ),
    "pool_v2": lambda s, x, w: ops.MaxPoolV2(
        s, ops.Mul(s, x, w[0, 0]), ops.Pack(s, [1, ops.Shape(s, w)[1], 2, 1]), [1, 2, 1, 1], "SAME"
    ),
    "argmax": lambda s, x, w: ops.MaxPoolWithArgmax(
        s, ops.Mul(s, x, w[0, 0]), [1, 3, 2, 1], ONES, "SAME", Targmax=np.int32
    ),
    "joins": lambda s, x, w: ops.Mul(
        s,
        ops.Pack(s, [ops.ConcatV2(s, [x[0, :2], w], -2), ops.Pad(s, w, [[0, 0], [1, 3], [0, 0]])], axis=-1),
        ops.Fill(s, [2], w[0, 0, 0]),
    ),
    "orders": lambda s, x, w: ops.Mul(
        s,
        ops.Squeeze(s, ops.Transpose(s, ops.ExpandDims(s, x, -1), [4, 1, 0, 2, 3]), axis=[0]),
        ops.GatherV2(s, w, [[2, 0, 2, 1], [1, 1, 0, 0]], 1, batch_dims=1),
    ),
    "extremes": lambda s, x, w: ops.Add(
        s,
        ops.Maximum(s, ops.Relu(s, x), ops.Minimum(s, w[0, 0], x)),
        ops.FloorMod(s, x, ops.Add(s, ops.Square(s, w[1, 1]), 0.5)),
    ),
    "product": lambda s, x, w: ops.MatMul(s, x[0, 0], w[:, :, 0]),
    "product_a": lambda s, x, w: ops.MatMul(s, x[0, :3, :, 0], w[0], transpose_a=True),
    "product_b": lambda s, x, w: ops.MatMul(s, x[0, 0], w[0], transpose_b=True),
    "product_ab": lambda s, x, w: ops.MatMul(s, x[0, :2, :, 0], w[0], transpose_a=True, transpose_b=True),
    "head": lambda s, x, w: ops.Softmax(
        s, ops.BiasAdd(s, ops.BiasAdd(s, x, w[0, 0])[:, :3], w[1, :, 0], data_format="NCHW")
    ),
    "shapes": lambda s, x, w: ops.Mul(
        s,
        ops.Mean(s, x, [0, -2]),
        ops.Sum(s, ops.Tile(s, ops.Reshape(s, w, [6, 2]), [2, 1]), 0, keep_dims=True),
    ),
}


@pytest.mark.parametrize("build", BUILDERS.values(), ids=BUILDERS)
@pytest.mark.parametrize("known", [True, False])
def test_three_orders_against_finite_differences(root, build, known):
    rng, session = np.random.default_rng(0), Session(root)
    values, steps = ([rng.normal(size=shape) for shape in ((2, 5, 4, 2), (2, 3, 2))] for _ in range(2))
    inputs = [
        ops.Placeholder(root, np.float64, shape=value.shape if known else (None,) * value.ndim)
        for value in values
    ]
    y = build(root, *inputs)
    outputs = [ops.Square(root, ops.Square(root, y))]

    def run(tensors, distance=0.0):
        return session.run(
            tensors,
            {i: value + distance * step for i, value, step in zip(inputs, values, steps, strict=True)},
        )

    for _ in range(3):
        slope = (
            sum((a - b).sum() for a, b in zip(run(outputs, 1e-6), run(outputs, -1e-6), strict=True)) / 2e-6
        )
        derivatives = gradients(root, outputs, inputs)
        assert sum(map(np.vdot, run(derivatives), steps)) == pytest.approx(slope, rel=1e-5)
        outputs = [
            ops.Mul(root, derivative, step) for derivative, step in zip(derivatives, steps, strict=True)
        ]


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("seed", range(10))
def test_against_the_plain_loops(together, seed):
    case, root = cases.window_case(seed, np.dtype(np.float32), "dilation", rank=2), Scope.new_root_scope()
    case.element = case.rng.integers(0, 3, (*case.element.shape[:2], case.x.shape[-1])).astype(np.float32)
    case.geometry |= {"padding": "SAME", "nan_policy": "omit"}
    x, w = ops.Const(root, case.x), ops.Const(root, case.element)
    y = ops.Dilation2D(root, x, w, [1, *case.geometry["strides"], 1], [1, *case.geometry["rates"], 1], "SAME")
    fetches, session = [y, *gradients(root, [y], [x, w], [case.grad])], Session(root)
    expected = (
        case.expected.values,
        case.expected.grad_input(case.grad),
        case.expected.grad_element(case.grad),
    )
    for pair in zip(session.run(fetches) if together else map(session.run, fetches), expected, strict=True):
        assert_same(*pair)


def test_one_search_serves_an_op_and_its_gradients(root, monkeypatch):
    searches, plan = [], planner.plan
    monkeypatch.setattr(planner, "plan", lambda *arguments: searches.append(arguments) or plan(*arguments))
    x, w = ops.Const(root, np.ones((1, 6, 6, 1))), ops.Const(root, np.ones((3, 3, 1)))
    y = ops.MaxPool(root, ops.Dilation2D(root, x, w, ONES, ONES, "SAME"), [1, 2, 2, 1], [1, 2, 2, 1], "SAME")
    assert Session(root).run([y, *gradients(root, y, [x, w])])[2].sum() == 9
    assert len(searches) == 2


def test_a_handle_collects_from_all_its_reads(root):
    handle = ops.VarHandleOp(root, np.float32, ())
    (gradient,) = gradients(
        root, ops.Mul(root, ops.ReadVariableOp(root, handle), ops.ReadVariableOp(root, handle)), handle
    )
    assert Session(root).run(gradient, {handle: 3.0}) == 6


def test_refusals_leave_the_graph_as_it_was(root):
    x, other = ops.Const(root, [1.0]), ops.Const(root.with_op_name("other"), 2.0)
    y, before = ops.Square(root, x), root.graph.nodes
    for message, arguments in [
        ("no gradient reaches.*other:0", ([x, other],)),
        ("has shape", ([x], [[1.0, 2.0]])),
        ("one entry for each", ([x], [])),
    ]:
        with pytest.raises(sw.InvalidArgumentError, match=message):
            gradients(root, [y], *arguments)
    assert root.graph.nodes == (*before,)


@pytest.mark.parametrize("shape", [(70_000,), (None,), None])
def test_a_mean_counts_past_the_largest_half(root, shape):
    x = ops.Placeholder(root, np.float16, shape=shape)
    (gradient,) = gradients(root, ops.Mean(root, x, 0), x)
    assert_same(Session(root).run(gradient, {x: np.ones(70_000, "f2")}), np.full(70_000, 1 / 70_000, "f2"))


def test_a_product_with_zeros(root):
    x = ops.Const(root, [[[2.0, 0], [3, 5]], [[0, 0], [3, 5]]])
    (gradient,) = gradients(root, ops.Prod(root, x, [1, -1]), x)
    assert Session(root).run(gradient).tolist() == [[[0, 30], [0, 0]], [[0, 0], [0, 0]]]
    with pytest.raises(sw.InvalidArgumentError, match=r"must pass.*\(Cumprod\)"):
        gradients(root, ops.Add(root, gradient, x), x)  # not the gradient of one term alone


@pytest.mark.slow
@pytest.mark.very_slow
def test_a_chain_of_twenty_thousand_nodes(root):
    y = x = ops.Placeholder(root, np.float32, shape=())
    for _ in range(20_001):
        y = ops.Neg(root, y)
    assert Session(root).run([y, *gradients(root, y, x)], {x: 2}) == [-2, -1]
