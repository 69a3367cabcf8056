"""TensorFlow keeps our kernels for good, so `test_tensorflow.py` runs this script in a process of its own.

Each piece of work runs before `install`, on TensorFlow's kernels, and again afterwards.
"""

import itertools
import sys
from functools import partial

import keras
import numpy as np
import tensorflow as tf

from stridewise import accel

RNG = np.random.default_rng(0)


def values(shape, dtype, specials=()):
    """Few distinct ones, so that ties are common and sums are exact."""
    return tf.constant(RNG.choice([*range(-3, 4), *specials], shape).astype(dtype))


def dilation_ops(dtype, padding, specials):
    x = values((2, *RNG.integers(3, 12, 2), 3), dtype, specials)
    steps = {name: [1, *RNG.integers(1, 4, 2).tolist(), 1] for name in ("strides", "rates")}
    given = {"input": x, "filter": values((*RNG.integers(1, 4, 2), 3), dtype), "padding": padding, **steps}
    yield partial(tf.raw_ops.Dilation2D, **given)
    try:
        y = tf.raw_ops.Dilation2D(**given)
    except tf.errors.InvalidArgumentError:
        return
    if (
        y.shape.num_elements() and np.min(y) > tf.float32.min
    ):  # else TensorFlow leaves memory unwritten, or strays
        for op in (tf.raw_ops.Dilation2DBackpropInput, tf.raw_ops.Dilation2DBackpropFilter):
            yield partial(op, out_backprop=values(y.shape, dtype), **given)


def pool_gradient(padding, channels, special):
    x = values(
        (2, *RNG.integers(3, 9, 2), RNG.integers(3, 40), channels), "f4", [3 - 5e-6, 3 - 2e-5, special]
    )
    options = {name: [1, *RNG.integers(1, 4, 3).tolist(), 1] for name in ("ksize", "strides")}
    y = tf.raw_ops.MaxPool3D(input=x, padding=padding, **options)
    grad = values(y.shape, "f4", [special])
    return partial(
        tf.raw_ops.MaxPool3DGrad, orig_input=x, orig_output=y, grad=grad, padding=padding, **options
    )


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
    return {
        "function": partial(tf.function(lambda x: step(module.serve, x, [module.w])), x),
        "saved": partial(step, loaded.serve, x, [loaded.w]),
        "keras": partial(keras.Sequential([layer]).predict, x, verbose=0),
        "keras pool": partial(step, keras.layers.MaxPool3D(2), x[None], []),
    }


def outcome(work):
    try:
        return [np.array(own) for own in tf.nest.flatten(work())]
    except tf.errors.InvalidArgumentError:
        return []


def served():
    return sum(usage.served for usage in accel.report().values())


kinds = itertools.product(["f4", "f8"], ["SAME", "VALID"], [(), (), [np.nan], [np.inf], [-np.inf]], range(3))
ops = [work for dtype, padding, specials, _ in kinds for work in dilation_ops(dtype, padding, specials)]
ops += [
    pool_gradient(*own)
    for own in itertools.product(["SAME", "VALID"], [1, 2, 3, 16, 35], [0, 0, np.inf, np.nan])
]
others = [*dilation_ops("f2", "SAME", ()), *dilation_ops("i4", "SAME", ())]
programs = models(sys.argv[1])
before = {work: outcome(work) for work in [*ops, *others, *programs.values()]}

accel.install()
accel.uninstall()  # which cannot take the kernels back
for work, expected in before.items():
    count, found = served(), outcome(work)
    assert len(found) == len(expected), work
    for ours, theirs in zip(found, expected):
        has_no_candidate = (ours == -np.inf) & (theirs == tf.as_dtype(theirs.dtype).min)
        assert (
            not has_no_candidate.any()
            or np.isnan(work.keywords["input"]).any()
            or max(work.keywords["rates"]) > 1
        )
        np.testing.assert_array_equal(
            np.where(has_no_candidate, theirs, ours), theirs, str(work), strict=True
        )
    assert (served() > count) == (bool(expected) and work not in others), work
print(accel.report())
