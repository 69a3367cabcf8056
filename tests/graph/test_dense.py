"""MatMul, BiasAdd and Softmax, alone and as the head of a classifier that TensorFlow froze."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest

import stridewise as sw
from stridewise.graph import Scope, Session, gradients, ops, read_graph_def
from tests.graph.programs import ONES, run_in_tensorflow
from tests.reference import BFLOAT16


@pytest.mark.parametrize(("transpose_a", "transpose_b"), [*itertools.product([False, True], repeat=2)])
@pytest.mark.parametrize("sizes", [(2, 3, 4), (2, 0, 4), (0, 3, 1)])
def test_a_product_against_its_sum(root, sizes, transpose_a, transpose_b):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-9, 9, sizes[:2]), rng.integers(-9, 9, sizes[1:])
    attrs = ops.MatMul.transpose_a(transpose_a).transpose_b(transpose_b)
    product = ops.MatMul(root, a.T if transpose_a else a, b.T if transpose_b else b, attrs).product
    assert product.shape == (sizes[0], sizes[2])
    assert Session(root).run(product).tolist() == (a[..., None] * b).sum(1).tolist()


def test_halves_are_rounded_once(root):
    ones = np.ones((1, 5000), np.float16)
    product, shares = Session(root).run([ops.MatMul(root, ones, ones.T), ops.Softmax(root, ones)])
    assert product.dtype == shares.dtype == np.float16
    assert product.item() == 5000 and (shares == np.float16(1 / 5000)).all()


def test_shapes_are_known_as_far_as_they_can_be(root):
    def fed(*shape):
        return ops.Placeholder(root, np.float32, shape=shape or None)

    assert ops.MatMul(root, fed(), fed(3, None), transpose_b=True).product.shape == (None, 3)
    assert ops.BiasAdd(root, fed(2, None, 5), fed(3), data_format=b"NCHW").output.shape == (2, 3, 5)
    assert ops.BiasAdd(root, fed(None, 4), fed()).output.shape == (None, 4)
    assert ops.Softmax(root, fed(None, 4)).softmax.shape == (None, 4)


@pytest.mark.parametrize(
    ("message", "build"),
    [
        ("3 columns of a must match the 2 rows of b", lambda s, x: ops.MatMul(s, x, x)),
        ("b has shape .*it must be a matrix", lambda s, x: ops.MatMul(s, x, x[None])),
        ("b has dtype float64", lambda s, x: ops.MatMul(s, x, np.ones((3, 1)))),
        ("int32 or int64", lambda s, x: ops.MatMul(s, ops.Cast(s, x, np.int8), [[1]] * 3)),
        (r"bias has shape \(1,\).*\(3,\)", lambda s, x: ops.BiasAdd(s, x, [1])),
        ("must be a vector", lambda s, x: ops.BiasAdd(s, x, x)),
        ("at least 2 axes", lambda s, x: ops.BiasAdd(s, x[0], x[0])),
        ("at least 3 axes", lambda s, x: ops.BiasAdd(s, x, x[0], data_format="NCHW")),
        ("data_format must be one of", lambda s, x: ops.BiasAdd(s, x, x[0], data_format="NDHWC")),
        ("at least one axis", lambda s, x: ops.Softmax(s, x[0, 0])),
        ("must be real floats", lambda s, x: ops.Softmax(s, ops.Cast(s, x, np.int32))),
    ],
)
@pytest.mark.parametrize("shape", [(2, 3), None])
def test_a_mistake_is_named(root, message, build, shape):
    x = ops.Placeholder(root, np.float32, shape=shape)
    with pytest.raises(sw.InvalidArgumentError, match=message):
        op = build(root, x)
        assert shape is None, "it should have been refused when it was built"
        Session(root).run(op, {x: np.ones((2, 3), np.float32)})


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["f2", BFLOAT16, "f4", "f8"], ids=str)
def test_extreme_logits_as_in_tensorflow(tf, root, dtype):
    pytest.importorskip("tensorboard")
    extremes = [np.nan, np.inf, -np.inf, 6e4, -6e4, 0, 1]
    logits = np.array([*itertools.product(extremes, repeat=2)]).astype(dtype)
    names = [ops.Softmax(root, x).output.name for x in (logits, logits[-2], logits[:, :0], logits[:0])]
    for actual, expected in zip(Session(root).run(names), run_in_tensorflow(tf, root, names), strict=True):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(
            actual.astype("f8"), expected.astype("f8"), 1e-2 if dtype != "f8" else 1e-14
        )


def plain_classifier(tf, rng):
    shapes = (3, 3, 2), (2, 2, 2), (32, 6), (6,), (3, 6), (3,)
    weights = [tf.Variable(0.3 * rng.standard_normal(shape, np.float32)) for shape in shapes]

    def classify(x):
        x = tf.nn.dilation2d(x, weights[0], ONES, "SAME", "NHWC", ONES)
        x = tf.nn.erosion2d(x, weights[1], ONES, "SAME", "NHWC", [1, 2, 2, 1])
        x = tf.reshape(tf.nn.max_pool2d(x, 2, 2, "VALID"), [tf.shape(x)[0], -1])
        x = tf.nn.relu(tf.nn.bias_add(x @ weights[2], weights[3]))
        return tf.nn.softmax(tf.nn.bias_add(tf.matmul(x, weights[4], transpose_b=True), weights[5]))

    return classify, weights


def keras_classifier(tf, rng):
    keras = pytest.importorskip("keras")
    if keras.backend.backend() != "tensorflow":
        pytest.skip("Keras runs on another backend")

    class Dilation(keras.layers.Layer):
        def build(self, shape):
            self.heights = self.add_weight((3, 3, shape[-1]))

        def call(self, x):
            return tf.nn.dilation2d(x, self.heights, ONES, "SAME", "NHWC", ONES)

    layers = keras.layers
    features = Dilation(), Dilation(), layers.MaxPooling2D(), layers.Flatten(), layers.Dropout(0.5)
    head = layers.Dense(6, activation="relu"), layers.Dense(3, activation="softmax")
    model = keras.Sequential([keras.Input((8, 8, 2)), *features, *head])
    model.set_weights([0.3 * rng.standard_normal(w.shape, np.float32) for w in model.weights])
    return model, [weight.value for weight in model.weights]


@pytest.mark.slow
@pytest.mark.parametrize("make", [plain_classifier, keras_classifier])
def test_a_frozen_classifier_runs_and_trains_as_in_tensorflow(tf, tmp_path, make):
    pytest.importorskip("tensorboard")
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    rng = np.random.default_rng(0)
    classify, variables = make(tf, rng)
    labels = np.eye(3, dtype=np.float32)[np.arange(12) % 3]
    images = 0.3 * rng.standard_normal((12, 8, 8, 2), np.float32)
    images[:, 1::3, 2, 0] += 2 * labels  # the class is the row of a bright spot
    traced = tf.function(lambda x: classify(x), autograph=False)
    frozen = convert_variables_to_constants_v2(traced.get_concrete_function(tf.TensorSpec([None, 8, 8, 2])))
    tf.io.write_graph(frozen.graph, str(tmp_path), "frozen.pb", as_text=False)

    root = Scope.from_graph_def(read_graph_def(tmp_path / "frozen.pb"))
    softmax = next(node for node in root.graph.nodes if node.op_type == "Softmax")
    constants = [node.outputs[0] for node in root.graph.nodes if node.op_type == "Const"]
    weights = [tensor for tensor in constants if tensor.dtype == np.float32 and tensor.shape]
    truth = ops.Placeholder(root, np.float32)
    slopes = gradients(root, softmax.inputs[0], weights, ops.Sub(root, softmax.outputs[0], truth))
    session = Session(root)
    values = dict(zip(weights, session.run(weights), strict=True))

    twins = [next(v for v in variables if np.array_equal(v, value)) for value in values.values()]
    assert len(twins) == len(variables) and softmax.outputs[0].shape == (None, 3)

    @tf.function(autograph=False)
    def their_step():
        with tf.GradientTape() as tape:
            shares = classify(tf.constant(images))
            loss = -tf.reduce_sum(labels * tf.math.log(shares))
        grads = tape.gradient(loss, twins)
        for twin, grad in zip(twins, grads, strict=True):
            twin.assign_sub(0.01 * grad)
        return shares, *grads

    losses = []
    for _ in range(40):
        shares, *grads = session.run(["Identity", *slopes], {"x": images, truth: labels, **values})
        for actual, expected in zip((shares, *grads), their_step(), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4)
        for weight, grad in zip(weights, grads, strict=True):
            values[weight] -= 0.01 * grad
        losses.append(-(labels * np.log(shares)).sum())
    assert losses[-1] < losses[0] / 3 and (shares.argmax(1) == labels.argmax(1)).all()

    page = (Path(__file__).parents[2] / "docs/graph.md").read_text()
    names = {"np": np, **vars(sw.graph)}
    exec(re.search(r"```python\n(def train.*?)```", page, re.DOTALL)[1], names)
    trained = names["train"](
        tmp_path / "frozen.pb",
        [weight.name.removesuffix(":0") for weight in weights],
        [(images, labels)] * 40,
    )
    for weight, twin in zip(weights, twins, strict=True):
        np.testing.assert_allclose(trained[weight.name], twin, rtol=1e-3, atol=1e-4)
