"""XLA and GPUs. With no card, a graph is traced for one, and runs on the CPU."""

import gc
import weakref

import numpy as np
import pytest

import stridewise as sw
from tests import learning_reference, reference
from tests.cases import assert_same

pytestmark = pytest.mark.very_slow

RNG = np.random.default_rng(0)
X, W = RNG.integers(-3, 3, (2, 6, 5, 2)).astype("f4"), RNG.integers(-2, 2, (2, 3, 2)).astype("f4")
GEOMETRY = [1] * 4, "SAME", "NHWC", [1] * 4


@pytest.fixture
def card(tf, monkeypatch):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["a card"])


def op_types(concrete):
    return [op.type for op in concrete.graph.get_operations()]


def traced_step(tf, function, *arrays):
    @tf.function(autograph=False)
    def step(*tensors):
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            y = function(*tensors)
        return y, *tape.gradient(y, tensors, y)

    return step.get_concrete_function(*map(tf.constant, arrays))


@pytest.mark.parametrize("has_xla", [True, False])
def test_a_step_on_a_gpu_gives_ties_to_the_first(tf, swtf, card, monkeypatch, has_xla):
    if not has_xla:
        monkeypatch.setattr("stridewise.tensorflow._backend.has_xla", lambda device_type: False)
    dilation = traced_step(tf, lambda x, w: swtf.nn.dilation2d(x, w, *GEOMETRY), X, W)
    pool = traced_step(tf, lambda x: swtf.nn.max_pool3d(x, 2, 2, "SAME"), X[None])
    for step in (dilation, pool):
        text = str(step.graph.as_graph_def())
        assert 'op: "Stridewise' not in text and ("_XlaMustCompile" in text) == has_xla
        assert (len(op_types(step)) <= 30) == has_xla
    search = reference.Search(X, W, padding="SAME")
    expected = search.values, search.grad_input(search.values), search.grad_element(search.values)
    for actual, values in zip(dilation(tf.constant(X), tf.constant(W)), expected, strict=True):
        assert_same(actual.numpy(), values)
    search = reference.Search(X[None], np.ones((2, 2, 2), bool), strides=2, padding="SAME")
    assert_same(pool(tf.constant(X[None]))[1].numpy(), search.grad_input(search.values))


def test_a_compiled_call_pads_by_amounts_that_only_a_run_tells(tf, swtf, card):
    pool = tf.function(lambda x: swtf.max_pool(x, 3, strides=2, padding="SAME"), autograph=False)
    concrete = pool.get_concrete_function(tf.TensorSpec([None] * 4))
    assert_same(concrete(tf.constant(X)).numpy(), tf.nn.max_pool(X, 3, 2, "SAME").numpy())


def test_a_device_that_cannot_compile_is_found_out(tf, swtf, monkeypatch):
    from stridewise.tensorflow._compiled import has_xla

    assert has_xla.__wrapped__("CPU")
    monkeypatch.setattr(tf, "exp", lambda x: tf.strings.to_number(tf.strings.as_string(x)))
    assert not has_xla.__wrapped__("CPU")


def test_a_model_that_is_saved_beside_a_gpu_needs_no_xla(tf, swtf, card, tmp_path):
    module = tf.Module()
    module.serve = tf.function(lambda x: swtf.max_pool(x, 2), [tf.TensorSpec(X.shape)], autograph=False)
    assert "PartitionedCall" in op_types(module.serve.get_concrete_function())
    tf.saved_model.save(module, str(tmp_path))
    assert b"_XlaMustCompile" not in (tmp_path / "saved_model.pb").read_bytes()


def test_a_dataset_beside_a_gpu_takes_our_kernels(tf, swtf, card):
    seen = []

    @tf.function(autograph=False)
    def dilated(x):
        y = swtf.dilation(x, W)
        seen.extend(op.type for op in y.graph.get_operations())
        return y

    (result,) = tf.data.Dataset.from_tensors(X).map(dilated)
    assert "StridewiseWindowValues" in seen
    assert_same(result.numpy(), reference.Search(X, W, padding="SAME").values)


def test_a_function_that_has_run_compiles_inside_another(tf, swtf):
    inner = tf.function(lambda x: swtf.dilation(x, W), autograph=False)
    inner(X)
    outer = tf.function(lambda x: inner(x), jit_compile=True, autograph=False)
    assert_same(outer(X).numpy(), reference.Search(X, W, padding="SAME").values)
    assert "StridewiseWindowValues" in op_types(inner.get_concrete_function(X))


@pytest.mark.parametrize("policy", ["propagate", "omit"])
@pytest.mark.parametrize("was_exported", [False, True])
def test_nan_under_xla(tf, swtf, policy, was_exported):
    x = np.where(np.random.default_rng(1).random(X.shape) < 0.2, np.nan, X)
    mixing, footprint = np.stack([W, -W], -1), np.eye(2, 3, dtype=bool)
    geometry = {"strides": (1, 1), "rates": (1, 1), "padding": "SAME", "nan_policy": policy}

    def everything(x, w):
        return [
            swtf.max_pool(x, 2, **geometry),
            swtf.dilation(x, footprint, **geometry),
            swtf.erosion(x, w, **geometry),
            swtf.dilation(x, W, temperature=0.5, **geometry),
            swtf.max_plus_conv(x, mixing, **geometry),
        ]

    function = everything
    if was_exported:  # such a graph does not know that it will be compiled
        with sw.framework_ops():
            specs = map(tf.TensorSpec, (x.shape, W.shape))
            function = tf.function(everything, autograph=False).get_concrete_function(*specs)
    expected = [
        reference.Search(x, np.ones((2, 2), bool), **geometry),
        reference.Search(x, footprint, **geometry),
        reference.Search(x, W, minimum=True, **geometry),
        learning_reference.Soft(x, W, 0.5, **geometry),
        learning_reference.Mixing(x, mixing, **geometry),
    ]
    compiled = tf.function(lambda x, w: function(x, w), jit_compile=True, autograph=False)
    for actual, search in zip(compiled(x, W), expected, strict=True):
        np.testing.assert_allclose(actual, search.values, atol=1e-5)


def test_a_trace_in_tensorflows_ops_is_freed_with_its_gradient(tf, swtf):
    from tensorflow.python.framework.ops import gradient_registry

    gc.collect()
    before = set(gradient_registry.list())
    with sw.framework_ops():
        concrete = tf.function(lambda x: swtf.dilation(x, W), autograph=False).get_concrete_function(X)
    graph, added = weakref.ref(concrete.graph), set(gradient_registry.list()) - before
    del concrete
    for _ in range(3):
        gc.collect()
    assert added and graph() is None and added.isdisjoint(gradient_registry.list())
