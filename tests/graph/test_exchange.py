import numpy as np
import pytest

import stridewise as sw
from stridewise.graph import RESOURCE, Scope, Session, gradients, ops, read_graph_def, write_graph_def
from tests.cases import assert_same
from tests.graph.programs import run_in_tensorflow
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
    for pair in zip(train(Session(copy).run, *names), train(Session(root).run, *names), strict=True):
        assert_same(*pair)


@pytest.mark.slow
def test_our_graph_runs_in_tensorflow(tf, root):
    names = training_graph(root)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(
            tf.compat.v1.GraphDef.FromString(root.to_graph_def().SerializeToString()), name=""
        )
        expected = train(session.run, *names)
    for pair in zip(train(Session(root).run, *names), expected, strict=True):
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
    actual = session.run(
        [t.name for t in graph.outputs], dict(zip([t.name for t in graph.inputs], (X, fed), strict=True))
    )
    for pair in zip(actual, step(tf.constant(X)), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-5, atol=1e-6)
    assert_same(fed, W)


def constant(tensor):
    return f'node {{ name: "c" op: "Const" attr {{ key: "value" value {{ tensor {{ {tensor} }} }} }} }}'


def placeholder(fields):
    return (
        f'node {{ name: "x" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }} {fields} }}'
    )


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_comment_ends_with_its_line(tmp_path, end, encoding):
    text = end.join([placeholder(""), "# négatif", 'node { name: "y" op: "Neg" input: "x" }'])
    (tmp_path / "graph.pbtxt").write_bytes(text.encode(encoding))
    for source in (text, read_graph_def(tmp_path / "graph.pbtxt")):
        assert Session(Scope.from_graph_def(source)).run("y", {"x": 2}) == -2


ANNOTATED = """
node {
  name: "x" op: "Placeholder" device: "/GPU:0"
  attr { key: "dtype" value { type: DT_FLOAT } }
  attr { key: "shape" value { shape {} } }
  attr { key: "_user_specified_name" value { s: "image" } }
  attr { key: "of_a_later_version" value { b: false } }
  experimental_debug_info { original_node_names: "image" }
  experimental_type { type_id: TFT_PRODUCT }
}
node {
  name: "same" op: "Equal" input: ["x", "x"] device: "/job:worker/CPU:1"
  attr { key: "T" value { type: DT_FLOAT } }
  attr { key: "incompatible_shape_error" value { b: false } }
  attr { key: "_class" value { list { s: "loc:@x" } } }
}
versions { producer: 1882 min_consumer: 12 bad_consumers: 20 }
library { function { signature { name: "unused" } } }
debug_info { files: "model.py" }
"""


def test_a_read_and_a_write_drop_nothing(tmp_path):
    (tmp_path / "graph.pbtxt").write_text(ANNOTATED)
    message = read_graph_def(tmp_path / "graph.pbtxt")
    assert Scope.from_graph_def(message).to_graph_def() == message


@pytest.mark.parametrize(("producer", "shape"), [(21, None), (22, ())])
def test_an_empty_shape_once_meant_any_shape(producer, shape):
    text = placeholder('attr { key: "shape" value { shape {} } }') + f"versions {{ producer: {producer} }}"
    scope = Scope.from_graph_def(text)
    for same in (scope, Scope.from_graph_def(scope.to_graph_def())):
        assert same.graph.node("x").outputs[0].shape == shape


@pytest.mark.slow
def test_inlined_nodes_keep_their_places(tf):
    @tf.function(autograph=False)
    def inner(x):
        with tf.device("/CPU:0"):
            y = tf.negative(x, name="placed")
        with tf.compat.v1.colocate_with(y):
            z = tf.square(y, name="beside")
        return tf.abs(z, name="free")

    @tf.function(autograph=False)
    def outer(x):
        with tf.device("/job:localhost"):
            return inner(x)

    scope = Scope.from_graph_def(outer.get_concrete_function(tf.TensorSpec([])).graph.as_graph_def())
    nodes = {node.name.removeprefix("PartitionedCall/"): node for node in scope.to_graph_def().node}
    assert nodes["placed"].device.endswith("CPU:0")
    assert nodes["free"].device == nodes["PartitionedCall"].device == "/job:localhost"
    assert nodes["beside"].attr["_class"].list.s == [b"loc:@PartitionedCall/placed"]
    assert run_in_tensorflow(tf, scope, "Identity:0", {"x:0": 3}) == 9


@pytest.mark.slow
def test_a_custom_gradient_is_not_replaced_by_the_plain_one(tf):
    reverse = tf.custom_gradient(lambda x: (tf.identity(x), tf.negative))
    traced = tf.function(lambda x: reverse(x), autograph=False).get_concrete_function(tf.TensorSpec([]))
    scope = Scope.from_graph_def(traced.graph.as_graph_def())
    assert Session(scope).run(traced.outputs[0].name, {"x": 3}) == 3
    with pytest.raises(sw.InvalidArgumentError, match=r"must pass 'IdentityN'.*custom"):
        gradients(scope, traced.outputs[0].name, "x")


def test_the_new_value_of_a_fed_variable_can_be_fetched(root):
    handle, fed = ops.Placeholder(root, RESOURCE), np.float32([1, 2])
    step = ops.AssignAddVariableOp(root, handle, fed)
    after = ops.ReadVariableOp(root, handle, np.float32)
    assert Session(root).run(after, {handle: fed}, step).tolist() == [2, 4] and fed.tolist() == [1, 2]


def test_nodes_in_any_order_and_short_constants():
    text = 'node { name: "y" op: "Neg" input: "c:0" }' + constant(
        "dtype: DT_HALF tensor_shape { dim { size: 3 } } half_val: [0, 15360]"
    )
    assert_same(Session(Scope.from_graph_def(text)).run("y"), np.float16([0, -1, -1]))


@pytest.mark.parametrize(
    ("message", "text"),
    [
        (
            "not supported: 'Conv2D', 'Svd'",
            'node { name: "a" op: "Svd" } node { name: "b" op: "Conv2D" }',
        ),
        ("cycle", 'node { name: "a" op: "Neg" input: "b" } node { name: "b" op: "NoOp" input: "^a" }'),
        ("lacks; is it truncated", 'node { name: "a" op: "Neg" input: "b" }'),
        ("repeated", 'node { name: "a" op: "NoOp" }' * 2),
        ("lacks the attrs", 'node { name: "a" op: "Placeholder" }'),
        ("no attr 'shapes'.*'shape'", placeholder('attr { key: "shapes" value { shape {} } }')),
        ("no attr 'data_format'", placeholder('attr { key: "data_format" value { s: "NCHW" } }')),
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


@pytest.mark.parametrize(
    ("message", "build"),
    [
        ("MaxPool3D.*float64", lambda s: ops.MaxPool3D(s, np.zeros([1] * 5), [1] * 5, [1] * 5, "SAME")),
        ("Neg.*uint8", lambda s: ops.Neg(s, np.uint8(1))),
        ("at most 8 axes", lambda s: ops.Const(s, np.zeros([1] * 9))[0]),
        ("fit int32", lambda s: ops.MaxPool(s, X, [1, 2**31, 1, 1], ONES, "SAME")),
        (
            "smaller than",
            lambda s: ops.MaxPool(s, X, ONES, ONES, "EXPLICIT", explicit_paddings=[0, 0, 1] + [0] * 5),
        ),
    ],
)
def test_what_tensorflow_would_refuse_is_not_exported(root, message, build):
    Session(root).run(build(root))
    with pytest.raises(sw.InvalidArgumentError, match=message):
        root.to_graph_def()


@pytest.mark.slow
def test_unnamed_variables_and_wide_masks_keep_their_meaning_in_tensorflow(tf, root):
    handles = [ops.VarHandleOp(root, np.float32, ()) for _ in range(2)]
    starts = [
        ops.AssignVariableOp(root, handle, value).node().name
        for handle, value in zip(handles, (1, 2), strict=True)
    ]
    whole = ops.StridedSlice(root, [1, 2, 3], [2], [2], [1], begin_mask=2**32 - 1, end_mask=2**70 + 1)
    fetches = [op.output.name for op in (*[ops.ReadVariableOp(root, handle) for handle in handles], whole)]
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(
            tf.compat.v1.GraphDef.FromString(root.to_graph_def().SerializeToString()), name=""
        )
        session.run(starts)
        assert [value.tolist() for value in session.run(fetches)] == [1, 2, [1, 2, 3]]


def test_containers_keep_variables_apart(root, tmp_path):
    for name, value in (("a", 1), ("b", 2)):
        handle = ops.VarHandleOp(root.with_op_name(name), np.int32, (), shared_name="v")
        ops.AssignVariableOp(root.with_op_name(f"set_{name}"), handle, value)
        ops.ReadVariableOp(root.with_op_name(f"read_{name}"), handle)
    message, reads, path = root.to_graph_def(), ["read_a", "read_b"], tmp_path / "v.npz"
    message.node[0].attr["container"].s = b"other"
    scope = Scope.from_graph_def(message)
    assert scope.to_graph_def() == message
    first, second = Session(scope), Session(scope)
    first.run(targets=["set_a", "set_b"])
    first.save_variables(path)
    second.load_variables(path)
    assert first.run(reads) == second.run(reads) == [1, 2]
    np.savez(path, v=np.int32(5))  # as it was stored while containers were ignored
    second.load_variables(path)
    assert second.run(reads) == [5, 5]


UNNEEDED = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "y" op: "Neg" input: "x" }
node { name: "parts" op: "Svd" input: "x" }
node { name: "z" op: "Square" input: "parts:1" attr { key: "T" value { type: DT_FLOAT } } }
node { name: "copy" op: "Identity" input: "c" attr { key: "T" value { type: DT_STRING } } }
""" + constant('dtype: DT_STRING string_val: "a"')


def test_only_a_run_that_needs_an_unsupported_node_fails():
    scope = Scope.from_graph_def(UNNEEDED, strict=False)
    session = Session(scope)
    assert session.run(["y", "z"], {"x": 2, "parts:1": 3}) == [-2, 9]
    for message, action in [
        ("needs ops that are not supported: 'Svd'", lambda: session.run("z", {"x": 2})),
        ("'c'.*DataType 7", lambda: session.run("copy")),
        ("'Svd'", scope.to_graph_def),
        ("must pass 'parts'", lambda: gradients(scope, ["y", "z"], "x")),
    ]:
        with pytest.raises(sw.InvalidArgumentError, match=message):
            action()


def calls(callee, count):
    attr = f'attr {{ key: "f" value {{ func {{ name: "{callee}" }} }} }}'
    return [f'name: "n{i}" op: "PartitionedCall" {attr}' for i in range(count)]


@pytest.mark.parametrize(
    ("message", "library"),
    [
        ("library lacks", {}),
        ("calls itself", {"f0": calls("f1", 1), "f1": calls("f0", 1)}),
        ("the limit is", {**{f"f{i}": calls(f"f{i + 1}", 2) for i in range(40)}, "f40": []}),
    ],
)
def test_calls_that_cannot_be_inlined(message, library):
    functions = ""
    for name, nodes in library.items():
        body = "".join(f"node_def {{ {node} }}" for node in nodes)
        functions += f'function {{ signature {{ name: "{name}" }} {body} }}'
    with pytest.raises(sw.InvalidArgumentError, match=message):
        Scope.from_graph_def(f"node {{ {calls('f0', 1)[0]} }} library {{ {functions} }}")


@pytest.mark.slow
def test_a_saved_model_is_refused_with_steps_that_work(tf, tmp_path, monkeypatch):
    module = tf.Module()
    module.w = tf.Variable(W)
    dilate = tf.function(lambda x: tf.nn.dilation2d(x, module.w, ONES, "SAME", "NHWC", ONES), autograph=False)
    monkeypatch.chdir(tmp_path)
    tf.saved_model.save(module, "model", signatures=dilate.get_concrete_function(tf.TensorSpec(X.shape)))
    for path in ("model", "model/saved_model.pb"):
        with pytest.raises(sw.InvalidArgumentError, match=r"is a SavedModel.*Freeze") as error:
            read_graph_def(path)
    exec("\n".join(str(error.value).split("`")[1::2]), {"tf": tf, "folder": "model"})
    y = Session(Scope.from_graph_def(read_graph_def("frozen.pb"))).run("Identity", {"x": X})
    assert_same(y, dilate(X).numpy())
