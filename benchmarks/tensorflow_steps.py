"""A training step in TensorFlow and in Keras: a dilation, and its gradients for the input and the heights."""

import importlib
import itertools
from functools import partial

from .harness import Local, moving, race
from .tensorflow_peer import tensorflow
from .workloads import DILATIONS, dilation_arrays

_GEOMETRY = [1] * 4, "SAME", "NHWC", [1] * 4


def step(tf, way, x, heights, grad):
    if way == "Keras":
        layer = importlib.import_module("stridewise.keras").Dilation2D(heights.shape[:2])
        layer.build(x.shape)
        layer.element.assign(heights)
        element = layer.element
    else:
        nn = importlib.import_module("stridewise.tensorflow").nn if way == "TensorFlow" else tf.nn
        element = tf.Variable(heights)

        def layer(x):
            return nn.dilation2d(x, element, *_GEOMETRY)

    @tf.function(autograph=False)
    def traced(x, grad):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x)
        return y, *tape.gradient(y, [x, element], grad)

    return Local(partial(traced, tf.constant(x), tf.constant(grad)))


def training_step(tf, x, heights):
    """A layer of many small dilations, whose heights change with each step, as they do in training."""
    x, elements = tf.constant(x), [tf.Variable(one) for one in heights]

    @tf.function(autograph=False)
    def traced(drift):
        with tf.GradientTape() as tape:
            tape.watch(x)
            ys = [tf.nn.dilation2d(x, element + drift, *_GEOMETRY) for element in elements]
        to_input, to_elements = tape.gradient(ys, [x, elements])
        return to_input, tf.stack(to_elements)

    drifts = (tf.constant(step / 2**16) for step in itertools.count())
    return Local(lambda: traced(next(drifts)), lambda _: traced(tf.constant(0.0)))


def dilations():
    for way in ("TensorFlow", "Keras"):
        for name, work in DILATIONS.items():
            x, heights, grad = dilation_arrays(*work)
            contenders = partial(tensorflow, step, x=x, heights=heights, grad=grad)
            ours, peers = contenders(way=way)["TensorFlow"], contenders(way="tf.nn")
            floor = moving(*[x] * 4)
            yield race(f"{way} dilation {name}", ours, peers, 20, floor=floor, tolerance=1e-4, memory=False)
