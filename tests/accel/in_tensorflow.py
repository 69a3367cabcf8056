"""Writes what seeded work gives in TensorFlow to a file. `test_tensorflow.py` runs it with us and without."""

import itertools
import math
import pickle
import sys
from functools import partial

import keras
import numpy as np
import tensorflow as tf

from stridewise import accel

RNG = np.random.default_rng(0)
DILATION_GRADIENTS = (tf.raw_ops.Dilation2DBackpropInput, tf.raw_ops.Dilation2DBackpropFilter)


def values(shape, dtype, specials=(), share=0.2):
    """Few distinct ones, so that ties are common and sums are exact."""
    numbers = RNG.integers(-3, 4, shape).astype(dtype)
    if specials:
        numbers = np.where(RNG.random(shape) < share, RNG.choice(np.array(specials, dtype), shape), numbers)
    return tf.constant(numbers)


def some_specials(dtype):
    limits = np.finfo(dtype)
    return [value for value in (np.nan, np.inf, -np.inf, limits.min, limits.max) if RNG.random() < 0.35]


def steps(count, most):
    """An attr with an entry for each axis. A few are bad."""
    entries = [1, *RNG.integers(1, most + 1, count).tolist(), 1]
    if RNG.random() < 0.03:
        entries[RNG.integers(len(entries))] = int(RNG.choice([0, 2]))
    return entries + [1] * (RNG.random() < 0.01)


def sizes(count, most):
    return [0 if RNG.random() < 0.02 else int(RNG.integers(1, most + 1)) for _ in range(count)]


def output_shape(x, spans, strides, padding):
    """By the formula, so that a gradient is also tried where the op itself is refused."""
    lengths = [
        size if padding == "SAME" else size - span + 1 for size, span in zip(x.shape[1:], spans, strict=False)
    ]
    counts = [
        max(math.ceil(length / max(step, 1)), 0) for length, step in zip(lengths, strides[1:], strict=False)
    ]
    return x.shape[0], *counts, x.shape[-1] + (RNG.random() < 0.02)


def dilation_ops(dtype, padding, side, batch=2):
    is_float = dtype in ("f4", "f8")
    channels = int(RNG.choice([1, 3, 17]))
    x = values(
        (batch, *sizes(2, side), channels), dtype, is_float and some_specials(dtype), RNG.choice([0.2, 0.9])
    )
    heights = values(
        (*sizes(2, 3), channels + (RNG.random() < 0.02)), dtype, is_float and some_specials(dtype)
    )
    given = {"input": x, "filter": heights, "padding": padding, "strides": steps(2, 3), "rates": steps(2, 4)}
    yield partial(tf.raw_ops.Dilation2D, **given)
    spans = [(taps - 1) * rate + 1 for taps, rate in zip(heights.shape[:2], given["rates"][1:3], strict=True)]
    grad = values(output_shape(x, spans, given["strides"], padding), dtype, is_float and [np.nan], 0.005)
    for op in DILATION_GRADIENTS:
        yield partial(op, out_backprop=grad, **given)


def pool_gradient(padding, channels):
    specials = [3 - 5e-6, 3 - 2e-5, *some_specials("f4")]
    x = values((2, *sizes(2, 8), *sizes(1, 40), channels), "f4", specials)
    options = {"ksize": steps(3, 3), "strides": steps(3, 5), "padding": padding}
    shape = output_shape(x, options["ksize"][1:4], options["strides"], padding)
    best = values(shape, "f4", specials)
    grad = values(shape, "f4", [np.nan, np.inf], 0.005)
    return partial(tf.raw_ops.MaxPool3DGrad, orig_input=x, orig_output=best, grad=grad, **options)


def step(function, x, variables):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return [y, *tape.gradient(y, [x, *variables], y)]


def models(folder):
    module, x = tf.Module(), values((2, 8, 8, 3), "f4")
    module.w = tf.Variable(values((3, 3, 3), "f4"))
    geometry = [1] * 4, "SAME", "NHWC", [1] * 4
    module.serve = tf.function(
        lambda x: tf.nn.erosion2d(x, module.w, *geometry), input_signature=[tf.TensorSpec(x.shape)]
    )
    tf.saved_model.save(module, folder)
    loaded = tf.saved_model.load(folder)
    layer = keras.layers.Lambda(lambda x: tf.nn.dilation2d(x, module.w, *geometry))
    return [
        partial(tf.function(lambda x: step(module.serve, x, [module.w])), x),
        partial(step, loaded.serve, x, [loaded.w]),
        partial(keras.Sequential([layer]).predict, x, verbose=0),
        partial(step, keras.layers.MaxPool3D(2), x[None], []),
    ]


def served():
    return sum(usage.served for usage in accel.report().values())


def outcome(work):
    """What it is, whether we served it, and its results or the class of its error."""
    count = served()
    try:
        results = [np.array(tensor) for tensor in tf.nest.flatten(work())]
    except tf.errors.OpError as error:
        results = type(error).__name__
    return str(work), served() > count, results


def main(path, repeats):
    paddings = ["SAME", "VALID"]
    kinds = itertools.product(["f4", "f8"], paddings, [2, 5, 12, 70], range(repeats))
    ours = [work for *kind, _ in kinds for work in dilation_ops(*kind)]
    kinds = itertools.product(["f4", "f8"], paddings, range(repeats))  # too large for the small kernel
    ours += [work for *kind, _ in kinds for work in dilation_ops(*kind, side=30, batch=400)]
    kinds = itertools.product(paddings, [1, 2, 3, 16, 35], range(repeats))
    ours += [pool_gradient(*kind) for *kind, _ in kinds]
    others = [*dilation_ops("f2", "SAME", 9), *dilation_ops("i4", "SAME", 9)]
    groups = [ours + models(f"{path}.model"), others]
    with open(path, "wb") as file:
        pickle.dump([[outcome(work) for work in group] for group in groups], file)


main(sys.argv[1], int(sys.argv[2]))
