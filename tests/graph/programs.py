"""Small programs as TensorFlow's users write them. Each takes a batch of images, and heights for them."""

from unittest.mock import Mock

ONES = [1] * 4


def run_in_tensorflow(tf, scope, fetches, feeds=None):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        exported = tf.compat.v1.GraphDef.FromString(scope.to_graph_def().SerializeToString())
        tf.import_graph_def(exported, name="")
        return session.run(fetches, feeds)


def programs(tf):
    def dilate(x, w, strides=ONES, padding="SAME"):
        return tf.nn.dilation2d(x, w, strides, padding, "NHWC", ONES)

    def erode(x, w):
        return tf.nn.erosion2d(x, w, ONES, "SAME", "NHWC", ONES)

    def pool(x):
        return tf.nn.max_pool2d(x, 2, 2, "SAME")

    def size(x, axis):
        return tf.shape(x)[axis]

    def with_argmax(x, w):
        y, indices = tf.nn.max_pool_with_argmax(x, 3, 2, "SAME", include_batch_in_index=True)
        return y + tf.gather(tf.reshape(dilate(x, w), [-1]), indices)

    def centre_crop(x, w):
        top, left = (size(x, 1) - 4) // 2, (size(x, 2) - 3) // 2
        return dilate(x[:, top : top + 4, left : left + 3], w)

    def inner_gradient(x, w):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_mean(tf.square(tf.nn.max_pool2d(x, 3, 2, "SAME")))
        return tape.gradient(loss, x)

    def head(x, w):
        features = tf.reduce_max(tf.nn.bias_add(dilate(x, w), w[0, 0]), [1, 2])
        return tf.nn.softmax(tf.matmul(tf.matmul(w[1], features, transpose_b=True), w[0], transpose_a=True))

    def gradient_of_a_head(x, w):
        with tf.GradientTape() as tape:
            tape.watch(w)
            loss = tf.square(tf.nn.softmax(tf.nn.bias_add(x[:, 0, 0] @ w[0], w[1, 0])))
        return tape.gradient(loss, w)

    inner = tf.function(dilate, autograph=False)
    outer = tf.function(lambda x, w: (pool(inner(x, w)), inner(x[:, 1:], -w)), autograph=False)
    return {
        "all but the last row": lambda x, w: dilate(x[:, : size(x, 1) - 1], w),
        "the first half": lambda x, w: pool(x[:, : size(x, 1) // 2, size(x, 2) % 3 :]),
        "a centre crop": centre_crop,
        "a square": lambda x, w: x[:, : tf.minimum(size(x, 1), size(x, 2)), : tf.maximum(size(x, 1) - 9, 2)],
        "a tensor index": lambda x, w: dilate(x, w)[size(x, 0) - 1, ..., ::-1],
        "max_pool1d": lambda x, w: tf.nn.max_pool1d(x[:, 0], 3, 2, "SAME"),
        "max_pool3d": lambda x, w: tf.squeeze(tf.nn.max_pool3d(tf.expand_dims(x, 0), 2, 1, "SAME"), 0),
        "max_pool": lambda x, w: tf.nn.max_pool(x, [2, 3], [1, 2], "VALID"),
        "a global pool": lambda x, w: tf.raw_ops.MaxPoolV2(
            input=x, ksize=[1, size(x, 1), size(x, 2), 1], strides=ONES, padding="VALID"
        ),
        "argmax": with_argmax,
        "mean squared error": lambda x, w: tf.reduce_mean(tf.square(dilate(x, w) - x)),
        "a mean for each image": lambda x, w: tf.reduce_mean(erode(x, w), [1, 2]),
        "a sum with kept axes": lambda x, w: x / (9 + tf.reduce_sum(abs(dilate(x, w)), -1, keepdims=True)),
        "squared difference": lambda x, w: tf.reduce_mean(tf.math.squared_difference(erode(x, w), x), 0),
        "a top hat": lambda x, w: tf.nn.relu(x - dilate(erode(x, w), w) + 0.25),
        "clipping": lambda x, w: tf.clip_by_value(dilate(x, w), 1.5, 2.5),
        "a geodesic step": lambda x, w: tf.maximum(tf.minimum(dilate(x - 2, w), x), -0.5),
        "channels first": lambda x, w: tf.transpose(pool(tf.transpose(x, [0, 2, 3, 1])), [0, 3, 1, 2]),
        "padding": lambda x, w: dilate(
            tf.pad(x, [[0, 0], [1, 2], [size(x, 2) % 2, 0], [0, 0]]), w, padding="VALID"
        ),
        "padding with a value": lambda x, w: pool(
            tf.pad(x, [[0, 0], [1, 0], [0, 3], [0, 0]], constant_values=-1)
        ),
        "concatenation": lambda x, w: tf.concat([dilate(x, w), x[..., :1], erode(x, w)], -1),
        "a stack": lambda x, w: tf.reduce_max(tf.stack([dilate(x, w), erode(x, w) + 3], 1), 1),
        "a split": lambda x, w: tf.add_n(tf.split(pool(x), 3, -1)) * tf.unstack(w, axis=2)[1][0, 0],
        "flattening": lambda x, w: tf.reshape(pool(x), [size(x, 0), -1]),
        "a count": lambda x, w: tf.reduce_sum(pool(x)) / tf.cast(tf.reduce_prod(tf.shape(x)[1:]), tf.float32),
        "other precisions": lambda x, w: tf.cast(
            dilate(tf.cast(x, tf.float64), tf.cast(w, tf.float64)), tf.float16
        ),
        "filled heights": lambda x, w: dilate(x, tf.fill([2, 2, size(x, 3)], w[0, 0, 0])) + tf.ones_like(x),
        "a gather": lambda x, w: pool(tf.gather(x, [2, 0, 2], axis=3)),
        "tiles": lambda x, w: pool(tf.tile(x[:, :1], [1, size(x, 1), 2, 1])),
        "tf.slice": lambda x, w: dilate(
            tf.slice(x, [0, 1, 1, 0], [-1, size(x, 1) - 2, -1, -1]), w, [1, 2, 2, 1]
        ),
        "a threshold": lambda x, w: tf.where(dilate(x, w) > 2, x, tf.zeros_like(x)),
        "extremes": lambda x, w: tf.reduce_max(x, [1, 2]) - tf.reduce_min(erode(x, w), [1, 2]),
        "a norm": lambda x, w: tf.sqrt(
            tf.reduce_sum(tf.stop_gradient(pool(x)) ** 2 + pool(x) ** 2, [1, 2, 3])
        ),
        "a product": lambda x, w: tf.reduce_prod(pool(x), -1),
        "a dense head": head,
        "the gradient of a head": gradient_of_a_head,
        "a bias on channels first": lambda x, w: tf.nn.bias_add(x[:, :3], w[0, 0], "NCHW"),
        "a gradient inside": inner_gradient,
        "nested functions": lambda x, w: outer(x, w)[0] + tf.reduce_mean(outer(x * 2, w)[1]),
    }


NAMES = list(programs(Mock()))  # known without TensorFlow, which is imported only when a test runs
