"""What TensorFlow's users do around the ops."""

import numpy as np
import pytest

import stridewise as sw
from tests import reference
from tests.cases import assert_same

pytestmark = pytest.mark.very_slow

RNG = np.random.default_rng(0)
X, W = RNG.standard_normal((2, 9, 8, 3), np.float32), RNG.standard_normal((2, 3, 3), np.float32)
GEOMETRY = [1, 2, 1, 1], "SAME", "NHWC", [1, 1, 2, 1]


def step(tf, function, *tensors):
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        y = function(*tensors)
        loss = tf.reduce_sum(y * y)
    return [y, *tape.gradient(loss, tensors)]


def assert_close(actual, expected):
    for pair in zip(actual, expected, strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-5, atol=1e-5)


def has_our_ops(function, *arrays):
    return 'op: "Stridewise' in str(function.get_concrete_function(*arrays).graph.as_graph_def())


@pytest.mark.parametrize("name", ["dilation2d", "erosion2d"])
@pytest.mark.parametrize("jit", [None, False, True], ids=["eager", "traced", "xla"])
def test_nn_is_tensorflows(tf, swtf, name, jit, caplog):
    def with_module(nn):
        return lambda x: step(tf, lambda x, w: getattr(nn, name)(x, w, *GEOMETRY), x, w)

    w, ours = tf.Variable(W), with_module(swtf.nn)
    if jit is not None:
        ours = tf.function(ours, input_signature=[tf.TensorSpec([None, None, None, 3])], jit_compile=jit)
        assert has_our_ops(ours) != jit
    assert_close(ours(tf.constant(X)), with_module(tf.nn)(tf.constant(X)))
    assert "AutoGraph" not in caplog.text


@pytest.mark.parametrize(("ksize", "strides"), [(2, 2), ([3], [1, 2, 1]), ([1, 2, 3, 2, 1], [1, 1, 2, 2, 1])])
def test_nn_pools_volumes(tf, swtf, ksize, strides):
    x = tf.constant(np.random.default_rng(1).permutation(720).reshape(2, 5, 6, 6, 2).astype("f4"))
    assert_close(
        *[step(tf, lambda x, nn=nn: nn.max_pool3d(x, ksize, strides, "SAME"), x) for nn in (swtf.nn, tf.nn)]
    )


@pytest.mark.parametrize("context", [sw.framework_ops, np.errstate], ids=["own ops", "kernels"])
def test_nn_skips_nan_and_takes_integers_as_heights(tf, swtf, context):
    geometry = [1] * 4, "SAME", "NHWC", [1] * 4
    with context():
        x = np.float32([1, np.nan, 3]).reshape(1, 1, 3, 1)
        assert swtf.nn.dilation2d(x, tf.zeros((1, 2, 1)), *geometry).numpy().ravel().tolist() == [1, 3, 3]
        x, w = np.int64([[[[1]], [[-9]]]]), tf.constant([[[2**62 + 1]]], tf.int64)
        assert_same(swtf.nn.dilation2d(x, w, *geometry).numpy(), x + 2**62 + 1)


def test_gradients_that_are_asked_for_after_tracing(tf, swtf):
    x, w = tf.constant(X), tf.constant(W)
    expected = step(tf, lambda x, w: tf.nn.dilation2d(x, w, *GEOMETRY), x, w)
    traced = tf.function(lambda x, w: swtf.nn.dilation2d(x, w, *GEOMETRY))
    traced(x, w)
    assert_close(step(tf, traced, x, w), expected)
    symbolic = tf.function(lambda x, w: tf.gradients(swtf.nn.dilation2d(x, w, *GEOMETRY) ** 2, [x, w]))
    assert_close(symbolic(x, w), expected[1:])


def test_gradients_through_a_loop_and_a_branch(tf, swtf):
    def repeated(nn):
        def dilate(x, w):
            return nn.dilation2d(x, w, [1] * 4, "SAME", "NHWC", [1] * 4)

        nested = tf.function(dilate)

        def function(x, w):
            for turn in tf.range(3):
                x = nested(x, w)
                if turn != 1:
                    x = dilate(x, w)
            return x

        return tf.function(lambda x, w: step(tf, function, x, w))(tf.constant(X), tf.constant(W))

    assert_close(repeated(swtf.nn), repeated(tf.nn))


def test_derivatives_of_any_order_and_mode(tf, swtf):
    x, w = tf.constant(X[:1, :4, :4], tf.float64), tf.constant(W, tf.float64)

    def slope(w):
        return step(tf, lambda w: swtf.top_hat(x, w) ** 2, w)[1]

    assert_close(*tf.test.compute_gradient(slope, [w], 1e-6))
    with tf.autodiff.ForwardAccumulator(w, tf.ones_like(w)) as accumulator:
        y = swtf.erosion(x, w)
    assert_close([accumulator.jvp(y)], [-np.ones(x.shape)])
    with tf.GradientTape() as tape:
        tape.watch(w)
        y = swtf.dilation(x, w)
    assert_close([tf.reduce_sum(tape.jacobian(y, w), [4, 5, 6])], [np.ones(x.shape)])


def test_a_dataset_of_images_of_any_size(tf, swtf):
    images = [RNG.integers(0, 255, (size, 7, 1), np.uint8) for size in (3, 8, 5)]
    data = tf.data.Dataset.from_generator(lambda: images, output_signature=tf.TensorSpec(None, tf.uint8))
    cross = np.eye(3, dtype=bool)
    data = data.batch(1).map(lambda x: swtf.top_hat(x, cross, data_format="NHWC"), num_parallel_calls=2)
    for result, image in zip(data.as_numpy_iterator(), images, strict=True):
        assert_same(result, reference.composite("top_hat", image[None], cross))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_float32_variable_on_a_half_image(tf, swtf, dtype):
    x, w = tf.zeros((1, 256, 256, 1), dtype), tf.Variable([[0.0, 1.0]])
    with tf.GradientTape() as tape:
        y = swtf.dilation(x, w, padding="VALID") / 256
    assert y.dtype == dtype
    assert_same(tape.gradient(y, w).numpy(), np.float32([[0, 255]]))


@pytest.mark.parametrize("wrap", ["eager", "traced"])
def test_nothing_is_copied(tf, swtf, monkeypatch, wrap):
    from stridewise.kernels.cpu.jit.launch import Launch

    seen, launch = [], Launch.__call__

    def noting(self, *arrays):
        seen.extend(array.ctypes.data for array in arrays if array is not None)
        launch(self, *arrays)

    monkeypatch.setattr(Launch, "__call__", noting)
    x, pool = tf.ones((1, 1024, 1024, 1)), lambda x: swtf.max_pool(x, 2)
    y = (tf.function(pool) if wrap == "traced" else pool)(x)
    assert {np.asarray(memoryview(tensor)).ctypes.data for tensor in (x, y)} <= set(seen)


def test_any_other_name_of_nn_is_tensorflows(tf, swtf):
    assert swtf.nn.conv2d is tf.nn.conv2d and "relu" in dir(swtf.nn)
    assert swtf.nn.dilation2d is not tf.nn.dilation2d and not hasattr(swtf.nn, "no_such_op")


@pytest.mark.parametrize("seed", range(24))
def test_an_element_that_the_trace_knows_gives_the_same_values_in_own_ops(tf, swtf, seed):
    """The trace knows such an element, so its absent taps are left out of the graph."""
    rng = np.random.default_rng(seed)
    x = rng.choice([-np.inf, np.inf, np.nan, *range(12)], (2, 6, 5, 2)).astype(np.float32)
    entries = [[True, False], [0.0, -np.inf], [1.0, -2.0, -np.inf], [1.0, np.inf, -np.inf, np.nan]][seed % 4]
    element = rng.choice(entries, (*rng.integers(1, 5, 2), rng.integers(1, 3)))
    name, policy = rng.choice(["dilation", "erosion"]), rng.choice(["propagate", "omit"])
    options = {
        "strides": int(rng.integers(1, 4)),
        "rates": int(rng.integers(1, 3)),
        "nan_policy": str(policy),
    }
    spec = tf.TensorSpec(x.shape if seed % 3 else [None] * 4)
    traced = tf.function(lambda x: getattr(swtf, name)(x, element, **options), input_signature=[spec])
    with sw.framework_ops():
        assert not has_our_ops(traced)
    expected = reference.Search(x, element, padding="SAME", minimum=name == "erosion", **options)
    assert_same(traced(x).numpy(), expected.values)


def test_a_gpu_takes_tensorflows_own_ops(tf, swtf, monkeypatch):
    def pool_on(device):
        def pool(x):
            with tf.device(device):
                return swtf.max_pool(x, 2)

        return tf.function(pool)

    assert not has_our_ops(pool_on("/GPU:0"), X) and has_our_ops(pool_on(""), X)
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["a card"])
    assert not has_our_ops(pool_on(""), X) and has_our_ops(pool_on("/CPU:0"), X)


def test_an_update_and_its_gradients(tf, swtf):
    spec, expected = sw.encode_index(np.s_[:, ::-2, 1]), X.copy()
    expected[:, ::-2, 1] = W[0, 0]

    def update(x, value):
        return swtf.strided_slice_update(x, value=value, broadcast=True, **spec)

    y, to_x, to_value = step(tf, update, tf.constant(X), tf.constant(W[0, 0]))
    assert_close([y, to_x, to_value], [expected, 2 * expected * (expected == X), 20 * W[0, 0]])


@pytest.mark.parametrize("context", [sw.framework_ops, np.errstate], ids=["own ops", "kernels"])
@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("must fit the padded input", lambda swtf, x: swtf.max_pool(x, 10)),
        ("not compatible", lambda swtf, x: swtf.dilation(x[..., :1], W)),
        ("shape of the seed", lambda swtf, x: swtf.reconstruction(x, x[:1])),
        ("shape of the slice", lambda swtf, x: swtf.strided_slice_update(x, [0], [2], [1], x[:1])),
    ],
)
def test_sizes_that_only_a_run_tells_are_checked(tf, swtf, context, message, call):
    traced = tf.function(
        lambda x: call(swtf, x), input_signature=[tf.TensorSpec([None] * 4)], autograph=False
    )
    with context(), pytest.raises(tf.errors.InvalidArgumentError, match=message):
        traced(X)


def test_refused(tf, swtf):
    def traced(function, *shapes):
        return tf.function(function, autograph=False).get_concrete_function(*map(tf.TensorSpec, shapes))

    for message, call in {
        "x has dtype string": lambda: swtf.max_pool(tf.constant([[[["a"]]]]), 1),
        "element has dtype int32": lambda: swtf.dilation(X, tf.ones((3, 3), tf.int32)),
        "must be whole": lambda: swtf.dilation(X.astype(int), tf.constant(W)),
        "a dense tensor": lambda: swtf.max_pool(tf.ragged.constant([[1.0], []]), 1),
        "unknown rank": lambda: traced(lambda x: swtf.max_pool(x, 2), None),
        "must be known while tracing": lambda: traced(swtf.dilation, X.shape, (None, 3)),
        "data_format must be one of 'NHWC'": lambda: swtf.nn.dilation2d(
            X, W, [1] * 4, "SAME", "NCHW", [1] * 4
        ),
        "take at most 8": lambda: swtf.strided_slice_update(np.ones([1] * 9), [], [], [], np.ones([1] * 9)),
    }.items():
        with pytest.raises(sw.InvalidArgumentError, match=message):
            call()


def test_a_soft_maximum_has_second_derivatives(tf, swtf):
    x, temperature = tf.constant([[[0.3], [-0.2], [0.5]]], tf.float64), tf.Variable(0.7, dtype=tf.float64)

    def derivatives(function):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = function(x) ** 2
            to_x, to_temperature = inner.gradient(y, [x, temperature])
            total = tf.reduce_sum(to_x**2) + to_temperature**2
        return [to_x, to_temperature, *outer.gradient(total, [x, temperature])]

    ours = tf.function(derivatives)(lambda x: swtf.max_pool(x, 3, data_format="NWC", temperature=temperature))
    for pair in zip(
        ours, derivatives(lambda x: temperature * tf.reduce_logsumexp(x / temperature)), strict=True
    ):
        np.testing.assert_allclose(*pair)


def test_new_ops_under_xla_and_at_sizes_that_a_run_tells(tf, swtf):
    x = np.random.default_rng(0).random((2, 5, 6, 2), np.float32)

    def model(x):
        y = swtf.max_plus_conv(swtf.max_pool(x, 2, strides=1, temperature=0.5), np.ones((1, 2, 2, 3)))
        return swtf.max_unpool(*swtf.max_pool(y, 2, return_indices=True), tf.shape(y)[1:3])

    for jit in (False, True):
        traced = tf.function(
            model, input_signature=[tf.TensorSpec([None] * 4)], jit_compile=jit, autograph=False
        )
        np.testing.assert_allclose(traced(x), model(x), rtol=1e-6)


def test_the_skeleton_of_a_bar_is_its_centre_line(swtf):
    bar = np.pad(np.ones((1, 3, 9, 1), np.float32), [(0, 0), (2, 2), (0, 0), (0, 0)])
    assert swtf.soft_skeleton(bar, 2).numpy()[0, :, :, 0].tolist() == [[row == 3] * 9 for row in range(7)]


@pytest.mark.parametrize("name", ["dilation2d", "erosion2d"])
def test_nn_takes_a_filter_that_is_sized_at_run_time(tf, swtf, name):
    def with_module(nn):
        return tf.function(lambda k: getattr(nn, name)(X, tf.ones((k, k, 3)), *GEOMETRY), autograph=False)

    assert_same(with_module(swtf.nn)(tf.constant(3)).numpy(), with_module(tf.nn)(tf.constant(3)).numpy())


def test_nn_gives_tensorflows_empty_results(tf, swtf):
    for call in (
        lambda nn: nn.max_pool3d(X[None], 3, 2, "VALID"),
        lambda nn: nn.dilation2d(X[:, :1], W, [1] * 4, "VALID", "NHWC", [1] * 4),
    ):
        assert call(swtf.nn).shape == call(tf.nn).shape and 0 in call(tf.nn).shape
    with pytest.raises(sw.InvalidArgumentError, match="must fit"):
        swtf.nn.max_pool3d(X[None], 7, 1, "VALID")


def test_slices_take_tensors_as_bounds(tf, swtf):
    @tf.function(input_signature=[tf.TensorSpec(None), tf.TensorSpec((), tf.int32)], autograph=False)
    def sliced(anything, start):
        return [
            swtf.strided_slice(X, tf.constant([0]), [1]),
            swtf.strided_slice(X, [0, start], tf.constant([1, 7], tf.int64), [1, 2]),
            swtf.strided_slice(anything, [1], [2], shrink_axis_mask=1),
            swtf.strided_slice_update(X, start[None], [2], None, X[:1]),
        ]

    for pair in zip(sliced(X, 1), [X[:1], X[:1, 1:7:2], X[1], X[[0, 0]]], strict=True):
        np.testing.assert_array_equal(*pair)
    with pytest.raises(tf.errors.InvalidArgumentError, match="shape of the slice"):
        sliced(X, 0)
