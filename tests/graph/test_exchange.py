import numpy as np
import pytest

import stridewise as sw
from stridewise.graph import Scope, Session, gradients, ops, read_graph_def, write_graph_def
from tests.cases import assert_same
from tests.reference import BFLOAT16

pytest.importorskip("tensorboard")

ONES = [1] * 4
RNG = np.random.default_rng(0)
X, W = RNG.standard_normal((2, 9, 8, 3), np.float32), RNG.standard_normal((3, 2, 3), np.float32)


def training_graph(root):
    """The names of an initialiser, a training step and the tensors to compare."""
    x, handle = (
        ops.Placeholder(root.with_op_name("x"), np.float32, shape=(None, 9, 8, 3)),
        ops.VarHandleOp(root, np.float32, W.shape),
    )
    first = ops.AssignVariableOp(root, handle, W)
    start = ops.ResourceStridedSliceAssign(
        root.with_control_dependencies(first), handle, [0], [1], [1], np.ones_like(W[:1])
    )
    w = ops.ReadVariableOp(root, handle)
    y = ops.MaxPool(
        root, ops.Dilation2D(root, x[:, ::-1, 1:], w, ONES, ONES, "SAME"), [1, 2, 2, 1], [1, 2, 2, 1], "SAME"
    )
    y = ops.Sub(root, ops.MaxPool3D(root, y[None], [1, 2, 1, 1, 1], [1] * 5, "VALID"), w[0, 0])
    loss = ops.Mean(root, ops.Square(root, y), range(5))
    to_x, to_w = gradients(root, loss, [x, w])
    step = ops.AssignSubVariableOp(root.with_control_dependencies(to_x, to_w), handle, to_w)
    return start.node().name, step.node().name, [loss.output.name, to_x.name, to_w.name]


def train(run, start, step, fetches):
    run(start, {})
    run(step, {"x:0": X})
    return run(fetches, {"x:0": X})


@pytest.mark.parametrize("name", ["graph.pb", "graph.PBTXT"])
def test_round_trip(root, tmp_path, name):
    names = training_graph(root)
    for dtype in (BFLOAT16, "f2", "?", "u8", "c8"):
        ops.Const(root, np.ones((2, 0 if dtype == "u8" else 1), dtype))
    write_graph_def(root.to_graph_def(), tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(b"node {") == name.endswith("TXT")
    copy = Scope.from_graph_def(read_graph_def(tmp_path / name))
    assert copy.to_graph_def() == root.to_graph_def()
    for pair in zip(train(Session(copy).run, *names), train(Session(root).run, *names)):
        assert_same(*pair)


@pytest.mark.slow
def test_our_graph_runs_in_tensorflow(tf, root):
    names = training_graph(root)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(
            tf.compat.v1.GraphDef.FromString(root.to_graph_def().SerializeToString()), name=""
        )
        expected = train(session.run, *names)
    for pair in zip(train(Session(root).run, *names), expected):
        np.testing.assert_allclose(*pair, rtol=1e-5, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "form",
    [lambda message: message, lambda message: message.SerializeToString(), str],
    ids=["message", "binary", "text"],
)
def test_a_tf_function_runs_here(tf, form):
    w = tf.Variable(W)

    @tf.function(autograph=False)
    def step(x):
        w[0, :].assign(tf.constant(0.5))
        with tf.GradientTape() as tape:
            tape.watch(x)
            options = ([1] * 4, "SAME", "NHWC", [1] * 4)
            y = tf.nn.erosion2d(tf.nn.dilation2d(x[:, ::-1, 1:], w, *options), w, *options)
            y = (
                tf.nn.max_pool2d(y, 2, 2, "SAME")
                - tf.nn.max_pool3d(x[None, :, :5, :4], [2, 1, 1], 1, "SAME")[0]
            )
            loss = tf.reduce_mean(tf.square(y))
        return loss, *tape.gradient(loss, [x, w])

    graph, fed = step.get_concrete_function(tf.constant(X)).graph, W.copy()
    session = Session(Scope.from_graph_def(form(graph.as_graph_def())))
    actual = session.run([t.name for t in graph.outputs], dict(zip([t.name for t in graph.inputs], (X, fed))))
    for pair in zip(actual, step(tf.constant(X))):
        np.testing.assert_allclose(*pair, rtol=1e-5, atol=1e-6)
    assert_same(fed, W)


def constant(tensor):
    return f'node {{ name: "c" op: "Const" attr {{ key: "value" value {{ tensor {{ {tensor} }} }} }} }}'


def test_nodes_in_any_order_and_short_constants():
    text = 'node { name: "y" op: "Neg" input: "c:0" }' + constant(
        "dtype: DT_HALF tensor_shape { dim { size: 3 } } half_val: [0, 15360]"
    )
    assert_same(Session(Scope.from_graph_def(text)).run("y"), np.float16([0, -1, -1]))


@pytest.mark.parametrize(
    ("message", "text"),
    [
        (
            "not supported: 'Conv2D', 'MatMul'",
            'node { name: "a" op: "MatMul" } node { name: "b" op: "Conv2D" }',
        ),
        ("cycle", 'node { name: "a" op: "Neg" input: "b" } node { name: "b" op: "NoOp" input: "^a" }'),
        ("lacks; is it truncated", 'node { name: "a" op: "Neg" input: "b" }'),
        ("repeated", 'node { name: "a" op: "NoOp" }' * 2),
        ("lacks the attrs", 'node { name: "a" op: "Placeholder" }'),
        ("takes 1 inputs", 'node { name: "a" op: "Neg" }'),
        ("too large", constant("dtype: DT_FLOAT tensor_shape { dim { size: 1000000000000 } } float_val: 1")),
        ("does not fit", constant('dtype: DT_FLOAT tensor_shape { dim { size: 2 } } tensor_content: "abc"')),
        ("DataType 7", constant('dtype: DT_STRING string_val: "a"')),
        ("truncated", 'node { name: "a'),
    ],
)
def test_refused(message, text):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        Scope.from_graph_def(text)


def test_damaged_files(root, tmp_path):
    training_graph(root)
    data, path, rng = root.to_graph_def().SerializeToString(), tmp_path / "graph.pb", np.random.default_rng(0)
    for size in (0, 50, len(data) - 2, 2**31):
        with path.open("wb") as file:
            file.write(data)
            file.truncate(size)
        with pytest.raises(sw.InvalidArgumentError, match=r"graph\.pb.*(truncated|too large)"):
            read_graph_def(path)
    refused = 0
    for _ in range(300):  # any other exception fails the test
        damaged = bytearray(data)
        damaged[rng.integers(len(data))] = rng.integers(256)
        try:
            Scope.from_graph_def(bytes(damaged))
        except sw.InvalidArgumentError:
            refused += 1
    assert refused > 100


def test_what_tensorflow_lacks_is_not_exported(root):
    w = ops.Const(root, W)
    gradients(root, gradients(root, ops.Square(root, ops.Dilation2D(root, X, w, ONES, ONES, "SAME")), w), w)
    with pytest.raises(sw.InvalidArgumentError, match="Dilation2DGatherFilter"):
        root.to_graph_def()
