"""Keras picks its backend once in a process, so `test_backends.py` runs this file once for each."""

from pathlib import Path

import keras
import numpy as np
import pytest

import stridewise as sw
import stridewise.keras as swk
from tests import learning_reference, reference
from tests.cases import ALL_CASES

X = np.random.default_rng(0).random((16, 10, 9, 2), np.float32)


def array(tensor):
    return keras.ops.convert_to_numpy(tensor)


@pytest.mark.parametrize("name", [name for name in swk.__all__ if "Conv" not in name])
def test_values_shapes_and_config(name):
    op, rank, rng = name[:-2].lower(), int(name[-2]), np.random.default_rng(1)
    is_first, x = rank % 2 == len(op) % 2, rng.random((2, *[5] * rank, 3), np.float32)
    strides = {"strides": 2, "padding": "valid"} if op in ("dilation", "erosion") else {}
    layout = "channels_first" if is_first else "channels_last"
    first = getattr(swk, name)(
        2, dilation_rate=2, data_format=layout, element_initializer="normal", **strides
    )
    layer, given = type(first).from_config(first.get_config()), np.moveaxis(x, -1, 1) if is_first else x
    y, w = array(layer(given)), array(layer.element)
    if strides:
        expected = reference.Search(x, w, strides=2, rates=2, padding="VALID", minimum=op == "erosion").values
    else:
        expected = reference.composite(op, x, w, rates=2)
    np.testing.assert_array_equal(np.moveaxis(y, 1, -1) if is_first else y, expected)
    assert layer(keras.Input(given.shape[1:])).shape == (None, *y.shape[1:])
    assert layer.get_config() == first.get_config()


@pytest.mark.parametrize("layout", ["channels_last", "channels_first"])
def test_fit_finds_the_element_and_a_file_keeps_it(layout, tmp_path):
    hidden = np.random.default_rng(1).uniform(-0.1, 0.1, (3, 3, 2)).astype(np.float32)
    x, y, shape = X, reference.Search(X, hidden, padding="SAME").values, (None, None, 2)
    if layout == "channels_first":
        x, y, shape = np.moveaxis(x, -1, 1), np.moveaxis(y, -1, 1), shape[::-1]
    model = keras.Sequential([keras.Input(shape), swk.Dilation2D(3, data_format=layout)])
    model.compile(keras.optimizers.SGD(4.0), "mse")
    model.fit(x, y, batch_size=4, epochs=30, verbose=0)
    np.testing.assert_allclose(model.get_weights()[0], hidden, atol=1e-3)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(loaded.predict(x, verbose=0), model.predict(x, verbose=0))


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_max_plus_conv(rank):
    x, geometry = (
        X.reshape(-1, *[4] * rank, 3)[:2],
        {"strides": [2] * rank, "rates": [1] * rank, "padding": "SAME"},
    )
    layer = getattr(swk, f"MaxPlusConv{rank}D")(5, 2, strides=2, data_format="channels_first")
    y, expected = (
        array(layer(np.moveaxis(x, -1, 1))),
        learning_reference.Mixing(x, array(layer.element), **geometry),
    )
    np.testing.assert_array_equal(np.moveaxis(y, 1, -1), expected.values)
    assert layer(keras.Input((3, *[4] * rank))).shape == (None, *y.shape[1:])


def test_a_soft_network_that_mixes_channels_trains_and_is_saved(tmp_path):
    layers = [swk.MaxPlusConv2D(2, 2), swk.Erosion2D(2, temperature=0.5, trainable_temperature=True)]
    model = keras.Sequential([keras.Input(X.shape[1:]), *layers])
    model.compile(keras.optimizers.Adam(0.03), "mse")
    before, losses = model.get_weights(), model.fit(X, X, epochs=20, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2 and all(
        (a != b).all() for a, b in zip(before, model.get_weights(), strict=True)
    )
    model.save(tmp_path / "model.keras")
    np.testing.assert_array_equal(
        array(keras.saving.load_model(tmp_path / "model.keras")(X)), array(model(X))
    )


@pytest.mark.parametrize(
    "start", [{}, {"temperature": 1.0}, {"temperature": 1.0, "trainable_temperature": True}], ids=str
)
def test_a_temperature_may_be_set_at_any_time(start, tmp_path):
    layer = swk.Dilation2D((1, 2), **start)
    model = keras.Sequential([keras.Input(X.shape[1:]), layer])
    model.compile(keras.optimizers.SGD(0.0), "mse")
    heights = array(layer.element)
    assert len(model.weights) == 1 + layer.trainable_temperature

    def expected(temperature):
        if temperature:
            return learning_reference.Soft(X[:2], heights, temperature).values
        return reference.Search(X[:2], heights, padding="SAME").values

    for temperature in (layer.temperature, 0.25, 0):
        layer.temperature = temperature
        np.testing.assert_allclose(model.predict(X[:2], verbose=0), expected(temperature), atol=1e-5)
    schedule = [0.5, 0.125]
    anneal = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda epoch, logs: setattr(layer, "temperature", schedule[epoch])
    )
    losses = model.fit(X[:2], 0 * X[:2], epochs=2, callbacks=[anneal], verbose=0).history["loss"]
    np.testing.assert_allclose(losses, [np.mean(expected(item) ** 2) for item in schedule], rtol=1e-5)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(array(loaded(X[:2])), expected(0.125), atol=1e-5)


def test_a_learned_temperature_reads_as_it_is():
    layer = swk.Dilation2D(2, temperature=0.5, trainable_temperature=True)
    layer(X)
    layer.log_temperature.assign(np.log(0.25))
    layer.temperature *= 0.5
    assert layer.temperature == pytest.approx(0.125) == np.exp(array(layer.log_temperature))


def test_a_footprint_trains_with_weight_decay():
    footprint = np.array([[1, 1, 0], [0, 1, 1]], bool)
    layer = swk.Opening2D((2, 3), footprint=footprint)
    model = keras.Sequential([keras.Input(X.shape[1:]), layer])
    model.compile(keras.optimizers.AdamW(0.01), "mse")
    losses = model.fit(X, X, epochs=3, verbose=0).history["loss"]
    (weight,) = model.get_weights()
    assert np.isfinite(weight).all() and losses[-1] < losses[0]
    heights = np.where(footprint[..., None], weight, -np.inf)
    np.testing.assert_array_equal(array(model(X)), reference.composite("opening", X, heights))


def test_mixed_precision_integers_a_regularizer_and_a_constraint():
    options = {"element_initializer": "ones", "element_regularizer": "l2", "element_constraint": "non_neg"}
    model = keras.Sequential(
        [keras.Input(X.shape[1:], dtype="uint8"), swk.Erosion2D(1, dtype="mixed_float16", **options)]
    )
    x = (X * 9).astype(np.uint8)
    assert keras.backend.standardize_dtype(model(x).dtype) == "float16" and len(model.losses) == 1
    model.compile(keras.optimizers.SGD(0.5), "mae", auto_scale_loss=False)
    model.fit(x, x + np.float32(5), batch_size=2, verbose=0)
    assert model.get_weights()[0].dtype == np.float32 and not model.get_weights()[0].any()


def test_a_variable_trains_as_the_element_of_a_function():
    front_end = pytest.importorskip(f"stridewise.{keras.config.backend()}")

    class Custom(keras.layers.Layer):
        def build(self, shape):
            self.heights = self.add_weight(shape=(1, 1), initializer="zeros")

        def call(self, x):
            return front_end.dilation(x, self.heights, data_format="NHWC")

    model = keras.Sequential([Custom()])
    model.compile(keras.optimizers.SGD(0.5), "mse")
    model.fit(X, X + 2, verbose=0)
    np.testing.assert_allclose(model.get_weights()[0], 2, rtol=1e-5)


@pytest.mark.skipif(keras.config.backend() != "tensorflow", reason="a SavedModel is TensorFlow's")
def test_xla_and_export(tmp_path):
    import tensorflow as tf

    model = keras.Sequential([keras.Input((None, None, 2)), swk.Closing2D(2)])
    model.compile("sgd", "mse", jit_compile=True)
    before = model.get_weights()[0]
    model.fit(X, X, verbose=0)
    assert (model.get_weights()[0] != before).any()
    model.export(str(tmp_path), verbose=False)
    assert b"StridewiseWindowValues" in (tmp_path / "saved_model.pb").read_bytes()
    loaded = tf.saved_model.load(str(tmp_path))
    np.testing.assert_array_equal(loaded.serve(X), model(X))


def every_layer(rank):
    """A model with each layer of one rank, hard and soft, whose sizes may change; and an input for it."""
    settings = {"element_initializer": keras.initializers.RandomNormal(stddev=0.5, seed=rank)}
    size = [2, 2, 1][:rank]  # converting takes seconds for each tap
    layers = [
        getattr(swk, f"MaxPlusConv{rank}D")(3, size, **settings),
        getattr(swk, f"Dilation{rank}D")(size[::-1], dilation_rate=2, nan_policy="omit", **settings),
        getattr(swk, f"Opening{rank}D")([*[1] * (rank - 1), 3], **settings),
        getattr(swk, f"Closing{rank}D")([2, *[1] * (rank - 1)], temperature=0.5, trainable_temperature=True),
        getattr(swk, f"Erosion{rank}D")(size, strides=2, **settings),
    ]
    model = keras.Sequential([keras.Input((*[None] * rank, 2)), *layers])
    x = np.random.default_rng(rank).standard_normal((2, *[7, 8, 5][:rank], 2), np.float32)
    model(x)
    return model, x


@pytest.mark.skipif(keras.config.backend() != "tensorflow", reason="these converters are TensorFlow's")
@pytest.mark.parametrize("rank", [1, 2, 3] if ALL_CASES else [1])
def test_every_layer_runs_as_a_saved_model_in_tflite_and_in_onnx(rank, tmp_path):
    import tensorflow as tf

    from tests.tensorflow import converters

    model, x = every_layer(rank)
    with sw.framework_ops():
        model.export(str(tmp_path / "saved"), verbose=False)
        model.export(str(tmp_path / "model.onnx"), format="onnx", verbose=False)
        lite_model = tf.lite.TFLiteConverter.from_keras_model(model).convert()
    assert b"StridewiseWindow" not in (tmp_path / "saved" / "saved_model.pb").read_bytes()
    loaded = tf.saved_model.load(str(tmp_path / "saved"))
    for result in (
        loaded.serve(x),
        converters.run_onnx(str(tmp_path / "model.onnx"), x),
        converters.run_tflite(lite_model, x),
    ):
        np.testing.assert_allclose(result, model(x), atol=1e-5)


@pytest.mark.skipif(keras.config.backend() != "tensorflow", reason="this converter is TensorFlow's")
@pytest.mark.parametrize(("heights", "expected"), [([0, 0, 0], [3, 3, 2]), ([0, -np.inf, 0], [2, 3, 2])])
def test_onnx_of_a_falling_ramp(heights, expected, tmp_path):
    from tests.tensorflow import converters

    model, x = keras.Sequential([swk.Dilation2D((1, 3))]), np.float32([3, 2, 1]).reshape(1, 1, 3, 1)
    model(x)
    model.set_weights([np.reshape(heights, (1, 3, 1))])
    model.export(str(tmp_path / "model.onnx"), format="onnx", verbose=False)  # it needs no context
    assert converters.run_onnx(str(tmp_path / "model.onnx"), x).ravel().tolist() == expected


def check_in_int8(layer, rank):
    """Zero lies outside the images' range, and the heights differ by more than it, so padding would show."""
    import tensorflow as tf

    from tests.tensorflow import converters

    rng = np.random.default_rng(rank)
    images = rng.uniform(1, 3, (4, *[4] * rank, 2)).astype(np.float32)
    model = keras.Sequential([keras.Input(images.shape[1:]), layer])
    heights = rng.uniform(-2, 2, layer.element.shape)
    heights[(0,) * rank] = 0  # the converter drops this sum
    layer.element.assign(heights)
    with sw.framework_ops():
        lite_model = converters.in_int8(tf, tf.lite.TFLiteConverter.from_keras_model(model), images)
    np.testing.assert_allclose(converters.run_tflite(lite_model, images), model(images), atol=0.15)


@pytest.mark.skipif(keras.config.backend() != "tensorflow", reason="this converter is TensorFlow's")
@pytest.mark.parametrize("name", swk.__all__ if ALL_CASES else ["Erosion2D", "MaxPlusConv1D"])
def test_every_layer_in_int8(name):
    rank = int(name[-2])
    size = [(3,), (1, 3), (2, 1, 2)][rank - 1]
    check_in_int8(getattr(swk, name)(*[3] * ("Conv" in name), size), rank)


@pytest.mark.skipif(keras.config.backend() != "tensorflow", reason="this converter is TensorFlow's")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Dilation1D", {"footprint": [True, False, True]}),
        ("Opening1D", {"footprint": [False, True, True], "temperature": 0.5}),
        ("Erosion1D", {"temperature": 0.3, "trainable_temperature": True}),
        ("Dilation1D", {"temperature": 0.0}),
        ("Erosion1D", {"strides": 2, "dilation_rate": 2, "nan_policy": "omit"}),
        ("Closing1D", {"nan_policy": "keep", "data_format": "channels_first"}),
    ][: None if ALL_CASES else 2],
)
def test_options_in_int8(name, options):
    check_in_int8(getattr(swk, name)(3, **options), 1)


@pytest.mark.skipif(keras.config.backend() != "jax", reason="needs JAX's arrays")
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_every_layer_runs_as_an_export_of_jax(rank):
    import jax

    model, x = every_layer(rank)
    stored = jax.export.export(jax.jit(lambda x: model(x)))(x).serialize()
    np.testing.assert_allclose(jax.export.deserialize(stored).call(x), model(x), atol=1e-5)


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("kernel_size must be at least 1", lambda: swk.Dilation2D(0)),
        ("padding must be one of", lambda: swk.Dilation1D(3, padding="causal")),
        ("data_format must be one of", lambda: swk.Opening2D(3, data_format="NHWC")),
        ("strides must be 1", lambda: swk.Erosion2D(3, strides=2, nan_policy="keep")),
        ("it must be kernel_size", lambda: swk.Closing2D(3, footprint=[[True]])),
        ("the 3 channels", lambda: swk.Dilation1D(1, footprint=[[True, True]])(keras.Input((8, 3)))),
        ("must hold bools", lambda: swk.Dilation1D(2, footprint=[0.5, 1])),
        ("must have a tap", lambda: swk.Dilation1D(2, footprint=[False, False])),
        ("temperature must be a finite", lambda: setattr(swk.Dilation1D(2), "temperature", -1)),
        ("temperature must be None", lambda: setattr(swk.MaxPlusConv1D(2, 2), "temperature", 1)),
        ("channels must be known", lambda: swk.Dilation2D(3)(keras.Input((8, 8, None)))),
    ],
)
def test_refused(message, call):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        call()


def test_a_file_of_format_version_2():
    """`tests/stored/write_version_2.py` says how it was made."""
    model = keras.saving.load_model(Path(__file__).parents[1] / "stored" / "v2" / "model.keras")
    x = 100 * X[:, :5, :4, :1]
    heights = np.float32([[1, 0, 2], [-3, 4, -np.inf]])
    mixing = np.stack([heights, heights[::-1] + 1], -1)[:, :, None]
    expected = [
        learning_reference.Soft(x, heights, 20).values,
        reference.Search(x, heights, strides=(2, 1), padding="VALID", minimum=True).values,
        reference.composite("opening", x, heights, rates=(2, 1)),
        reference.composite("closing", x, heights),
        learning_reference.Mixing(x, mixing, strides=(1, 2), rates=(1, 1), padding="SAME").values,
    ]
    for actual, values in zip(model(x), expected, strict=True):
        np.testing.assert_allclose(array(actual), values, rtol=1e-5)
