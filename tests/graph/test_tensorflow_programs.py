"""Graphs that TensorFlow writes for inputs of unknown size, against TensorFlow itself."""

import numpy as np
import pytest

from stridewise.graph import Scope, Session, gradients
from tests.graph.programs import NAMES, programs, run_in_tensorflow

pytest.importorskip("tensorboard")
pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
IMAGES = [RNG.standard_normal(shape, np.float32) for shape in ((2, 9, 7, 3), (3, 6, 8, 3))]
HEIGHTS = RNG.standard_normal((2, 3, 3), np.float32)


def assert_close(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize("name", NAMES)
def test_a_program_and_its_gradients(tf, name):
    """Its gradients twice: as TensorFlow wrote them, and as `gradients` adds them. Then back again."""
    program = programs(tf)[name]

    def step(x, w):
        with tf.GradientTape() as tape:
            tape.watch([x, w])
            y = program(x, w)
            loss = tf.square(y) + tf.cast(0 * w[0, 0, 0], y.dtype)
        return y, loss, *map(tf.convert_to_tensor, tape.gradient(loss, [x, w]))

    specs = tf.TensorSpec([None, None, None, 3]), tf.TensorSpec(HEIGHTS.shape)
    traced = tf.function(step, autograph=False).get_concrete_function(*specs)
    root = Scope.from_graph_def(traced.graph.as_graph_def())
    for operation in traced.graph.get_operations():
        for theirs, ours in zip(operation.outputs, root.graph.node(operation.name).outputs, strict=True):
            assert tf.TensorShape(ours.shape).is_subtype_of(theirs.shape), ours
    inputs, fetches = ([tensor.name for tensor in tensors] for tensors in (traced.inputs, traced.outputs))
    fetches += [tensor.name for tensor in gradients(root, fetches[1], inputs)]
    for x in IMAGES:
        feeds = dict(zip(inputs, (x, HEIGHTS), strict=True))
        expected = [value.numpy() for value in traced(tf.constant(x), tf.constant(HEIGHTS))]
        expected += expected[2:]
        for pair in zip(Session(root).run(fetches, feeds), expected, strict=True):
            assert_close(*pair)
    for pair in zip(run_in_tensorflow(tf, root, fetches, feeds), expected, strict=True):
        assert_close(*pair)


def test_the_assignments_of_a_nested_function_run_in_order(tf):
    v = tf.Variable([1.0, 2.0, 3.0])

    @tf.function(autograph=False)
    def shift(amount):
        v[1:].assign(v[:-1] + amount)

    @tf.function(autograph=False)
    def twice(x):
        before = v + 0
        shift(x)
        shift(10 * x)
        return before, v + 0

    traced = twice.get_concrete_function(tf.TensorSpec([]))
    feeds = dict(zip([tensor.name for tensor in traced.inputs], (1.0, v.numpy()), strict=True))
    actual = Session(Scope.from_graph_def(traced.graph.as_graph_def())).run(
        [t.name for t in traced.outputs], feeds
    )
    assert np.array(actual).tolist() == np.array(twice(tf.constant(1.0))).tolist() == [[1, 2, 3], [1, 11, 12]]


def test_a_variable_of_graph_mode(tf):
    with tf.Graph().as_default() as graph:
        w = tf.Variable(HEIGHTS, name="w")
        y = tf.nn.dilation2d(IMAGES[0], w, [1] * 4, "SAME", "NHWC", [1] * 4)
        is_ready, start = w.is_initialized(), tf.compat.v1.global_variables_initializer()
        with tf.compat.v1.Session() as theirs:
            theirs.run(start)
            expected = theirs.run(y)
    session = Session(Scope.from_graph_def(graph.as_graph_def()))
    assert not session.run(is_ready.name)
    session.run(targets=start.name)
    assert session.run(is_ready.name)
    assert_close(session.run(y.name), expected)
