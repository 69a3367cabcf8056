"""TensorFlow's transforms, and for each of our ops a formula in TensorFlow's own ops."""

import itertools

import numpy as np
import tensorflow as tf

import stridewise as sw
import stridewise.tensorflow as swtf

RNG = np.random.default_rng(0)
X, W = (tf.constant(RNG.standard_normal(shape)) for shape in [(2, 4, 5, 2), (2, 2, 2)])
DX, DW = (tf.constant(RNG.standard_normal(array.shape)) for array in (X, W))
FAR = 1e3


def taps(x, before=0):
    """What lies under each tap of a 2x2 window, on a new first axis."""
    padded = tf.pad(x + FAR, [(0, 0), (before, 1 - before), (before, 1 - before), (0, 0)]) - FAR
    return tf.stack([padded[:, i : i + 4, j : j + 5] for i, j in itertools.product(range(2), repeat=2)])


def raised(x, w, before=0):
    return taps(x, before) + tf.reshape(w, (4, 1, 1, 1, 2))


def dilated(x, w, before=0):
    return tf.reduce_max(raised(x, w, before), 0)


def eroded(x, w):
    return -dilated(-x, w[::-1, ::-1])


def mixing(w):
    return tf.stack([w, -w, w * w], -1)


def reconstructed(x, w):
    seed = tf.minimum(x[:, ::-1] - tf.reduce_sum(w * w) / 8, x)
    for _ in range(9):
        padded = tf.pad(seed + FAR, [(0, 0), (0, 0), (1, 1), (0, 0)]) - FAR
        seed = tf.minimum(tf.reduce_max([padded[:, :, j : j + 5] for j in range(3)], 0), x)
    return seed


def distances(mask):
    rows, columns = np.indices((4, 5)).reshape(2, -1)
    gaps = np.hypot(rows[:, None] - rows, 2 * (columns[:, None] - columns))
    blocked = FAR * tf.cast(tf.reshape(mask, (-1, 1, 20, 2)), tf.float64)
    return tf.cast(tf.reshape(tf.reduce_min(gaps[..., None] + blocked, 2), (-1, 4, 5, 2)), tf.float32)


def unpooled(x, w):
    values = (x * tf.reduce_sum(w))[:, :, :4]
    best = tf.reduce_max(tf.reshape(values, (-1, 2, 2, 2, 2, 2)), (2, 4))
    is_best = values == tf.repeat(tf.repeat(best, 2, 1), 2, 2)
    return values * tf.cast(is_best, x.dtype)


# For each op: ours, and the formula.
OPS = {
    "dilation": (swtf.dilation, dilated),
    "erosion": (swtf.erosion, eroded),
    "pool": (
        lambda x, w: swtf.max_pool(x * tf.reduce_sum(w), 2, strides=1, padding="SAME"),
        lambda x, w: tf.reduce_max(taps(x * tf.reduce_sum(w)), 0),
    ),
    "top_hat": (swtf.top_hat, lambda x, w: x - dilated(eroded(x, w), w, before=1)),
    "soft": (
        lambda x, w: swtf.dilation(x, w, temperature=w[0, 0, 0] ** 2 + 0.5),
        lambda x, w: (t := w[0, 0, 0] ** 2 + 0.5) * tf.reduce_logsumexp(raised(x, w) / t, 0),
    ),
    "soft_pool": (
        lambda x, w: swtf.max_pool(x * w[0, 0], 2, strides=1, padding="SAME", temperature=1.0),
        lambda x, w: tf.reduce_logsumexp(taps(x * w[0, 0]), 0),
    ),
    "mixing": (
        lambda x, w: swtf.max_plus_conv(x, mixing(w)),
        lambda x, w: tf.reduce_max(taps(x)[..., None] + tf.reshape(mixing(w), (4, 1, 1, 1, 2, 3)), (0, 4)),
    ),
    "unpooling": (
        lambda x, w: swtf.max_unpool(*swtf.max_pool(x * tf.reduce_sum(w), 2, return_indices=True), (4, 5))[
            :, :, :4
        ],
        unpooled,
    ),
    "reconstruction": (
        lambda x, w: swtf.reconstruction(x[:, ::-1] - tf.reduce_sum(w * w) / 8, x, footprint=[[1, 1, 1]]),
        reconstructed,
    ),
    "distances": (
        lambda x, w: x * w[0, 0] * tf.cast(swtf.distance_transform(x > 0, spacing=(1, 2)), x.dtype),
        lambda x, w: x * w[0, 0] * tf.cast(distances(x > 0), x.dtype),
    ),
    "slice": (
        lambda x, w: swtf.strided_slice(x * w[0, 0], **sw.encode_index(np.s_[:, ::-2, 1:])),
        lambda x, w: (x * w[0, 0])[:, ::-2, 1:],
    ),
}


def traced(function):
    return tf.function(function, autograph=False)


def gradients(function, x=X, w=W):
    with tf.GradientTape() as tape:
        tape.watch([x, w])
        loss = tf.reduce_sum(function(x, w) ** 3)
    return tape.gradient(loss, [x, w])


def forward(function, x=X, w=W):
    with tf.autodiff.ForwardAccumulator([x, w], [DX, DW]) as accumulator:
        results = function(x, w)
    return accumulator.jvp(results)


def slope(function):
    """A function of the gradients, whose own gradients are second derivatives."""
    return lambda x, w: tf.add_n([tf.reduce_sum(tf.sin(grad / 50)) for grad in gradients(function, x, w)])


def mapped(function):
    return lambda x, w: tf.vectorized_map(lambda image: function(image[None], w), x, warn=False)


def batch_jacobian(function):
    with tf.GradientTape() as tape:
        tape.watch(X)
        y = function(X, W)
    return tape.batch_jacobian(y, X)


def in_a_dataset(function):
    data = tf.data.Dataset.from_tensor_slices(X).batch(1)
    return list(data.map(lambda x: gradients(function, x), num_parallel_calls=2))


def frozen(function):
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    w = tf.Variable(W)
    concrete = traced(lambda x: function(x, w + 0)).get_concrete_function(X)
    result = convert_variables_to_constants_v2(concrete)
    assert result.outputs[0].shape == concrete.outputs[0].shape
    return result(X)


def in_a_branch(function):
    def branched(x, w):
        return tf.cond(x[0, 0, 0, 0] < FAR, lambda: function(x, w), lambda: function(-x, w))

    return gradients(traced(branched))


TRANSFORMS = {
    "reverse": gradients,
    "forward": forward,
    "reverse across a function": lambda f: gradients(traced(f)),
    "forward across a function": lambda f: forward(traced(f)),
    "forward inside a function": lambda f: traced(lambda x, w: forward(f, x, w))(X, W),
    "second across a function": lambda f: gradients(slope(traced(f))),
    "third": lambda f: gradients(slope(slope(f))),
    "forward over reverse": lambda f: forward(lambda x, w: gradients(f, x, w)),
    "through a vectorized map": lambda f: gradients(mapped(f)),
    "inside a vectorized map": lambda f: mapped(lambda x, w: gradients(f, x, w))(X, W),
    "batch jacobian": batch_jacobian,
    "dataset": in_a_dataset,
    "frozen": frozen,
    "branch": in_a_branch,
}
