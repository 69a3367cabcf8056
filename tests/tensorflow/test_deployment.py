"""Saving, converting, strategies, and the start and the end of a process."""

import subprocess
import sys

import numpy as np
import pytest

import stridewise as sw
from tests import cases, reference

pytestmark = pytest.mark.very_slow

RNG = np.random.default_rng(0)
X, W = RNG.standard_normal((2, 9, 8, 3), np.float32), RNG.standard_normal((2, 3, 3), np.float32)


def run(script, folder=None):
    command = [sys.executable, "-X", "faulthandler", "-c", script]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done


def test_saved_models_load_and_train_with_our_ops_or_without_us(tf, swtf, tmp_path):
    def model(x):
        y = swtf.max_pool(swtf.opening(x, module.w), 2)
        y = swtf.reconstruction(y - 1, y) * swtf.distance_transform(y > 0)
        y = swtf.dilation(y, module.w, temperature=0.5)
        return swtf.strided_slice(y, **sw.encode_index(np.s_[:, ::-1]))

    module, x = tf.Module(), X - 1
    module.w = tf.Variable(W - 3)
    module.serve = tf.function(model, input_signature=[tf.TensorSpec([None, None, None, 3])])
    module.serve(x)  # a trace with our ops, which must not be the one that `framework_ops` saves
    tf.saved_model.save(module, str(tmp_path / "ours"))
    with sw.framework_ops():
        tf.saved_model.save(module, str(tmp_path / "plain"))
    assert b"StridewiseWindowValues" in (tmp_path / "ours" / "saved_model.pb").read_bytes()
    x[:, 2:7, 2:7] += 4
    with tf.GradientTape() as tape:
        y = model(x)
    np.savez(tmp_path / "expected.npz", x=x, y=y, slope=tape.gradient(y, module.w))
    assert np.isfinite(y).all() and np.any(y)
    script = """
import sys, numpy as np, tensorflow as tf

def check(name):
    module, expected = tf.saved_model.load(name), np.load("expected.npz")
    with tf.GradientTape() as tape:
        y = module.serve(expected["x"])
    np.testing.assert_allclose(y, expected["y"], atol=1e-5)
    np.testing.assert_allclose(tape.gradient(y, module.w), expected["slope"], atol=1e-3)

check("plain")
assert "stridewise" not in sys.modules
import stridewise.tensorflow
check("ours")
"""
    run(script, tmp_path)


def test_tensorflow_is_patched_only_while_that_is_needed(tmp_path):
    script = """
import pathlib, threading, tensorflow as tf, stridewise as sw
from tensorflow.python.eager.polymorphic_function import function_context
from tensorflow.python.saved_model import save

usual, usual_check = function_context.make_function_context, save._verify_ops
module = tf.Module()
module.serve = tf.function(lambda x: swtf.max_pool(x, 2), [tf.TensorSpec((1, 2, 2, 1))], autograph=False)

def saves_our_ops():
    tf.saved_model.save(module, "saved")
    return b"StridewiseWindow" in pathlib.Path("saved/saved_model.pb").read_bytes()

with sw.framework_ops():
    import stridewise.tensorflow as swtf
    assert not saves_our_ops()
swtf.max_pool(tf.ones((1, 2, 2, 1)), 2)
assert function_context.make_function_context is usual and saves_our_ops()

entered, may_leave = threading.Event(), threading.Event()

def export_meanwhile():
    with sw.framework_ops():
        entered.set()
        may_leave.wait()

other = threading.Thread(target=export_meanwhile, daemon=True)
other.start()
entered.wait()
assert saves_our_ops()
with sw.framework_ops():
    may_leave.set()
    other.join()
    assert not saves_our_ops()
assert save._verify_ops is usual_check
"""
    run(script, tmp_path)


def test_a_saved_model_in_own_ops_gives_a_tie_to_the_first(tf, swtf, tmp_path):
    module = tf.Module()
    module.w = tf.Variable(np.zeros((1, 2), np.float32))
    module.serve = tf.function(
        lambda x: swtf.dilation(x, module.w), input_signature=[tf.TensorSpec((1, 1, 5, 1))]
    )
    with sw.framework_ops():
        tf.saved_model.save(module, str(tmp_path))
    x = tf.reshape(tf.constant([1.0, 1, np.nan, np.nan, -np.inf]), (1, 1, 5, 1))
    loaded = tf.saved_model.load(str(tmp_path))
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = loaded.serve(x)
    assert tape.gradient(y, x).numpy().ravel().tolist() == [1, 0, 2, 1, 1]


def test_replicas_train_on_our_ops_and_follow_framework_ops():
    script = """
import numpy as np, tensorflow as tf
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
import stridewise as sw, stridewise.tensorflow as swtf

strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
x = tf.random.stateless_normal((2, 6, 6, 1), (1, 2))
with strategy.scope():
    w = tf.Variable(tf.random.stateless_normal((2, 2, 1), (3, 4)))

def traced(nn):
    def step():
        with tf.GradientTape() as tape:
            y = tf.function(nn.dilation2d, autograph=False)(x, w, [1] * 4, "SAME", "NHWC", [1] * 4) ** 2
        return tape.gradient(y, w)

    function = tf.function(lambda: strategy.reduce("SUM", strategy.run(step), None), autograph=False)
    return function.get_concrete_function()

with sw.framework_ops():
    plain = traced(swtf.nn)
for function, has_ours in ((plain, False), (traced(swtf.nn), True)):
    assert ('op: "Stridewise' in str(function.graph.as_graph_def())) == has_ours
    np.testing.assert_allclose(function(), traced(tf.nn)(), rtol=1e-5)
"""
    run(script)


def test_a_process_ends_while_a_dataset_is_prefetching():
    script = """
import tensorflow as tf, stridewise.tensorflow as swtf
data = tf.data.Dataset.from_tensors(tf.ones((1, 512, 512, 1))).repeat()
items = iter(data.map(lambda x: swtf.max_pool(x, 31, strides=1), num_parallel_calls=2).prefetch(500))
print(float(next(items)[0, 0, 0, 0]))
"""
    assert run(script).stdout == "1.0\n"


def test_without_the_c_api_we_warn_once_and_take_tensorflows_ops():
    script = """
import tensorflow as tf
tf.sysconfig.get_lib = lambda: "nowhere"
import stridewise.tensorflow as swtf
x = tf.reshape(tf.range(4.0), (1, 2, 2, 1))
for _ in range(2):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = swtf.max_pool(x, 2)
print(tape.gradient(y, x).numpy().ravel().tolist())
"""
    done = run(script)
    assert (
        done.stdout == "[0.0, 0.0, 0.0, 1.0]\n" and done.stderr.count("kernels cannot run in TensorFlow") == 1
    )


def test_an_op_is_defined_only_once(swtf):
    from stridewise.tensorflow import _ops

    again = _ops.Op("StridedSlice", None, inputs="x: T", outputs="values: T", attrs="T: type, spec: string")
    assert not again.is_new


def test_an_error_in_a_kernel_becomes_a_status_and_eagerly_is_itself(tf, swtf, monkeypatch):
    from stridewise.engine.primitives import searches

    monkeypatch.setattr(searches, "compute", lambda *arguments: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        swtf.max_pool(X, 2)
    with pytest.raises(tf.errors.InternalError, match="ZeroDivisionError"):
        tf.function(lambda x: swtf.max_pool(x, 2))(X)


def test_ops_refuse_what_a_damaged_model_could_hand_them(tf, swtf):
    from stridewise.engine.primitives.stored import encode_window
    from stridewise.geometry.windows import Window
    from stridewise.tensorflow import _ops

    window = encode_window(Window((2, 3), (1, 1), (1, 1), "SAME"))
    x, shape, winners = tf.constant(X), tf.constant(X.shape, tf.int64), tf.zeros(X.shape, tf.uint8)
    ops = {op.name: op for op in _ops.OPS}
    for name, inputs, attrs in [
        ("WindowValues", [x, tf.ones((9, 9, 3))], {"op": "opening"}),
        ("WindowValues", [x[0], tf.constant(W)], {"op": "opening"}),
        ("WindowValues", [tf.fill(X.shape, "text"), tf.constant(W)], {"op": "opening"}),
        ("WindowMax", [x, tf.constant(W)], {"W": tf.int64}),
        ("Scatter", [x[:1], winners, shape, shape], {"to_element": False}),
        ("Scatter", [x, winners, shape, shape - 1], {"to_element": False}),
        ("Gather", [x[:, :2], winners, shape], {"from_element": False}),
        ("Gather", [x, tf.cast(winners, tf.int64), shape], {"from_element": False}),
    ]:
        with pytest.raises(sw.InvalidArgumentError):
            ops[f"Stridewise{name}"](inputs, [], window=window, **attrs)


FOOTPRINT = RNG.random((3, 4)) < 0.6
SPARSE = np.where(W > -0.5, W, -np.inf)
SPARSE[0, 1] = 0  # every window has a candidate
FUNCTIONS = {
    "pool": lambda swtf, x: swtf.max_pool(x, 3, strides=2, padding="SAME"),
    "pool of volumes": lambda swtf, x: swtf.nn.max_pool3d(x[..., None], 2, 2, "VALID"),
    "soft pool": lambda swtf, x: swtf.max_pool(x, 2, temperature=0.5),
    "one tap always wins": lambda swtf, x: swtf.dilation(x, [[-5.0, 1, -5]], temperature=0.5),
    "nn": lambda swtf, x: swtf.nn.erosion2d(x, W, [1, 2, 1, 1], "VALID", "NHWC", [1, 1, 2, 1]),
    "footprint": lambda swtf, x: swtf.top_hat(x, FOOTPRINT),
    "absent taps": lambda swtf, x: swtf.dilation(x, SPARSE),
    "voids": lambda swtf, x: swtf.opening(x, W, nan_policy="keep"),
    "indices": lambda swtf, x: swtf.dilation(x, SPARSE, return_indices=True)[1],
    "skeleton": lambda swtf, x: swtf.soft_skeleton(x, 1),
    "slice": lambda swtf, x: swtf.strided_slice(x, **sw.encode_index(np.s_[:, ::-2, 1:])),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_convert_to_tflite_and_onnx(tf, swtf, name):
    from tests.tensorflow import converters

    function = tf.function(
        lambda x: FUNCTIONS[name](swtf, x), input_signature=[tf.TensorSpec(X.shape)], autograph=False
    )
    with sw.framework_ops():
        concrete = function.get_concrete_function()
        onnx_model = converters.to_onnx(function)
    expected = FUNCTIONS[name](swtf, tf.constant(X))
    lite_model = tf.lite.TFLiteConverter.from_concrete_functions([concrete], tf.Module()).convert()
    np.testing.assert_allclose(converters.run_tflite(lite_model, X), expected, atol=1e-5)
    np.testing.assert_allclose(converters.run_onnx(onnx_model, X), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["pool", "soft pool", "nn", "footprint", "absent taps", "voids", "skeleton"])
def test_a_float32_graph_holds_no_wider_type(tf, swtf, name):
    spec = tf.TensorSpec([None, None, None, 3])
    with sw.framework_ops():
        graph = (
            tf.function(lambda x: FUNCTIONS[name](swtf, x), autograph=False).get_concrete_function(spec).graph
        )
    assert not {"DT_INT64", "DT_DOUBLE"} & set(str(graph.as_graph_def()).split())


@pytest.mark.parametrize("seed", range(12))
def test_an_exported_pool_takes_tensorflows_op_and_keeps_our_rules(tf, swtf, seed):
    rng, rank = np.random.default_rng(seed), 1 + seed % 3
    size = [*rng.integers(1, 5, rank - 1).tolist(), 3] if seed != 4 else [4, 4]
    options = {
        "strides": [int(rng.integers(1, n + 1)) for n in size] if seed != 4 else 1,
        "padding": ["SAME", "VALID"][seed % 2],
        "nan_policy": ["omit", "propagate"][seed // 2 % 2],
    }
    name, is_first = ["dilation", "erosion"][seed >= 8], seed % 5 == 0
    finite = rng.standard_normal((2, *[5] * rank, 2), np.float32)
    lay_out = (lambda x: np.moveaxis(x, -1, 1)) if is_first else np.asarray
    box, layout = np.ones(size, bool), cases.FORMATS[rank, is_first]
    spec = tf.TensorSpec(lay_out(finite).shape if seed % 4 else [None] * finite.ndim)
    function = tf.function(
        lambda x: getattr(swtf, name)(x, box, data_format=layout, **options), autograph=False
    )
    with sw.framework_ops():
        concrete = function.get_concrete_function(spec)
    assert 'op: "MaxPool"' in str(concrete.graph.as_graph_def())
    special = rng.choice(np.float32([np.nan, -np.inf, np.inf, 1, 2]), finite.shape)
    for x in (finite, special, finite * np.inf, np.full_like(finite, -np.inf), finite * np.nan):
        expected = reference.Search(x, box, minimum=name == "erosion", **options).values
        np.testing.assert_array_equal(concrete(tf.constant(lay_out(x))), lay_out(expected))


@pytest.mark.release
def test_a_pool_of_any_size_converts(tf, swtf):
    from tests.tensorflow import converters

    spec = tf.TensorSpec([None, None, None, None, 3])
    function = tf.function(lambda x: swtf.max_pool(x, 3, strides=2, padding="SAME"), [spec], autograph=False)
    with sw.framework_ops():
        concrete = function.get_concrete_function()
    lite_model = tf.lite.TFLiteConverter.from_concrete_functions([concrete], tf.Module()).convert()
    expected = tf.nn.max_pool3d(X[None], 3, 2, "SAME")
    np.testing.assert_array_equal(converters.run_tflite(lite_model, X[None]), expected)
    np.testing.assert_array_equal(converters.run_onnx(converters.to_onnx(function), X[None]), expected)


@pytest.mark.release
@pytest.mark.parametrize("name", ["pool", "dilation"])
def test_padding_of_any_size_converts_within_a_branch(tf, swtf, name):
    from tests.tensorflow import converters

    x = np.where(X > 1.5, np.nan, X)
    geometry = {"strides": (2, 3), "padding": "SAME", "nan_policy": "omit"}
    element = np.ones((3, 4), bool) if name == "pool" else W

    def dilated(x):
        unknown = element if name == "pool" else W + tf.cast(tf.size(x) < 0, x.dtype)
        return swtf.dilation(x, unknown, **geometry)

    function = tf.function(dilated, [tf.TensorSpec([None, None, None, 3])], autograph=False)
    with sw.framework_ops():
        concrete = function.get_concrete_function()
    assert "StatelessIf" in str(concrete.graph.as_graph_def())
    lite_model = tf.lite.TFLiteConverter.from_concrete_functions([concrete], tf.Module()).convert()
    onnx_model = converters.to_onnx(function)
    for image in (x, x[:1, :6, :7]):
        expected = reference.Search(image, element, **geometry).values
        np.testing.assert_array_equal(concrete(tf.constant(image)), expected)
        np.testing.assert_array_equal(converters.run_tflite(lite_model, image), expected)
        np.testing.assert_array_equal(converters.run_onnx(onnx_model, image), expected)


def test_a_plain_model_that_would_hold_our_ops_is_not_saved(tf, swtf, tmp_path):
    module = tf.Module()
    module.serve = tf.function(lambda x: swtf.max_pool(x, 2), [tf.TensorSpec(X.shape)], autograph=False)
    module.serve(X)
    tf.saved_model.save(module, str(tmp_path / "ours"))
    loaded = tf.saved_model.load(str(tmp_path / "ours"))
    with sw.framework_ops():
        for model, signatures in ((module, module.serve.get_concrete_function()), (loaded, None)):
            with pytest.raises(sw.FailedPreconditionError, match="holds StridewiseWindowValues"):
                tf.saved_model.save(model, str(tmp_path / "plain"), signatures)
        assert not (tmp_path / "plain" / "saved_model.pb").exists()
        tf.saved_model.save(module, str(tmp_path / "plain"), module.serve)  # as the message advises
    assert b"StridewiseWindow" not in (tmp_path / "plain" / "saved_model.pb").read_bytes()


def test_onnx_needs_no_context_even_after_a_call(tf, swtf):
    from tests.tensorflow import converters

    function = tf.function(lambda x: swtf.dilation(x, W), [tf.TensorSpec(X.shape)], autograph=False)
    function(X)
    expected = reference.Search(X, W, padding="SAME").values
    np.testing.assert_allclose(converters.run_onnx(converters.to_onnx(function), X), expected, atol=1e-5)


@pytest.mark.one_in(3)
@pytest.mark.parametrize(
    "name", ["pool", "pool of volumes", "footprint", "absent taps", "soft pool", "one tap always wins"]
)
def test_functions_in_int8(tf, swtf, name):
    from tests.tensorflow import converters

    images = np.random.default_rng(0).uniform(-3, -1, (4, 9, 8, 3)).astype(np.float32)
    function = tf.function(lambda x: FUNCTIONS[name](swtf, x), autograph=False)
    with sw.framework_ops():
        concrete = function.get_concrete_function(tf.TensorSpec(images[:1].shape))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], tf.Module())
    actual = converters.run_tflite(converters.in_int8(tf, converter, images), images[:1])
    np.testing.assert_allclose(actual, FUNCTIONS[name](swtf, images[:1]), atol=0.06)
