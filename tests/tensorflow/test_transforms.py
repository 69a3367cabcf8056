"""Each of TensorFlow's transforms on each of our ops, against a formula in TensorFlow's own ops."""

import contextlib
import importlib

import numpy as np
import pytest

import stridewise as sw
from tests import learning_reference, reference
from tests.cases import assert_same

pytestmark = pytest.mark.very_slow

# The tables themselves import TensorFlow, which collecting the tests should not.
OPS = [
    "dilation",
    "erosion",
    "pool",
    "top_hat",
    "soft",
    "soft_pool",
    "mixing",
    "unpooling",
    "reconstruction",
    "distances",
    "slice",
]
TRANSFORMS = [
    "reverse",
    "forward",
    "reverse across a function",
    "forward across a function",
    "forward inside a function",
    "second across a function",
    "third",
    "forward over reverse",
    "through a vectorized map",
    "inside a vectorized map",
    "batch jacobian",
    "dataset",
    "frozen",
    "branch",
]


@pytest.fixture
def tables(tf):
    module = importlib.import_module("tests.tensorflow.transforms")
    assert (list(module.OPS), list(module.TRANSFORMS)) == (OPS, TRANSFORMS)
    return module


def check(tables, transform, name, context):
    (ours, formula), flatten = tables.OPS[name], tables.tf.nest.flatten
    with context():
        actual = flatten(tables.TRANSFORMS[transform](ours))
    expected = flatten(tables.TRANSFORMS[transform](formula))
    assert any(map(np.any, expected))
    for pair in zip(actual, expected, strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("name", OPS)
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_our_ops(tables, transform, name):
    check(tables, transform, name, contextlib.nullcontext)


@pytest.mark.one_in(5)
@pytest.mark.parametrize("name", OPS)
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_tensorflows_own_ops(tables, transform, name):
    check(tables, transform, name, sw.framework_ops)


@pytest.mark.release
@pytest.mark.one_in(3)
@pytest.mark.parametrize("name", OPS[:8])  # the window ops
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_compiled_calls(tables, transform, name, monkeypatch):
    monkeypatch.setattr("stridewise.tensorflow._backend._device_type", lambda x: "GPU")
    check(tables, transform, name, contextlib.nullcontext)


@pytest.mark.parametrize("unusual", [0, 1, 2])
def test_a_vectorized_map_whose_items_take_either_branch(tf, swtf, unusual):
    """An image with NaN and an element with an absent tap each take a branch of their own."""
    rng = np.random.default_rng(0)
    images, elements = rng.standard_normal((2, 1, 4, 5, 2)), rng.standard_normal((2, 2, 2, 2))
    images[:unusual, 0, 1, 1], elements[:unusual, 0, 0] = np.nan, -np.inf
    geometry = {"strides": 1, "padding": "SAME"}

    def both(pair):
        return swtf.max_pool(pair[0], 2, **geometry), swtf.dilation(*pair, **geometry)

    with sw.framework_ops():
        results = tf.vectorized_map(both, (tf.constant(images), tf.constant(elements)), warn=False)
    for image, element, pooled, dilated in zip(images, elements, *results, strict=True):
        assert_same(pooled.numpy(), reference.Search(image, np.ones((2, 2), bool), **geometry).values)
        assert_same(dilated.numpy(), reference.Search(image, element, **geometry).values)


@pytest.mark.parametrize("is_mapped", [False, True])
def test_a_soft_gradient_pads_by_amounts_that_only_a_run_tells(tf, swtf, is_mapped):
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((2, 7, 8, 2)), rng.standard_normal((3, 2, 2))
    geometry, spec = {"strides": (2, 3), "padding": "SAME"}, tf.TensorSpec([2, None, None, 2], tf.float64)

    def dilated(x):
        return swtf.dilation(x, w, temperature=0.5, **geometry)

    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.vectorized_map(dilated, x[:, None], warn=False)[:, 0] if is_mapped else dilated(x)
        return y, tape.gradient(y, x, y)

    with sw.framework_ops():
        values, gradient = tf.function(step, [spec], autograph=False)(x)
    expected = learning_reference.Soft(x, w, 0.5, **geometry)
    np.testing.assert_allclose(values, expected.values)
    np.testing.assert_allclose(gradient, expected.gradients(expected.values)[0], atol=1e-12)
