"""Models as they are shipped: the forward pass of SavedModels, and of ONNX graphs in ONNX Runtime."""

import contextlib
import importlib
import tempfile
from functools import partial

import numpy as np

import stridewise as sw

from .harness import Local, race
from .tensorflow_peer import tensorflow
from .workloads import DILATIONS, POOLS, dilation_arrays, pool_arrays


def _nn(tf, way):
    return tf.nn if way == "tf.nn" else importlib.import_module("stridewise.tensorflow").nn


def _served(tf, way, x, module, function):
    signature = [tf.TensorSpec([None, *x.shape[1:]])]
    module.serve = tf.function(function, input_signature=signature, autograph=False)
    with tempfile.TemporaryDirectory() as folder:
        with sw.framework_ops() if way == "own ops" else contextlib.nullcontext():
            tf.saved_model.save(module, folder)
        loaded = tf.saved_model.load(folder)
    return Local(partial(lambda x: loaded.serve(x), tf.constant(x)))


def _served_dilation(tf, way, x, heights):
    nn = _nn(tf, way)
    module = tf.Module()
    module.heights = tf.Variable(heights)
    return _served(
        tf, way, x, module, lambda x: nn.dilation2d(x, module.heights, [1] * 4, "SAME", "NHWC", [1] * 4)
    )


def _served_pool(tf, way, x, size, stride, nan_policy):
    def pool(x):
        if way == "tf.nn":
            return tf.nn.max_pool3d(x, size, stride, "SAME")
        swtf = importlib.import_module("stridewise.tensorflow")
        return swtf.max_pool(x, size, strides=stride, padding="SAME", nan_policy=nan_policy)

    return _served(tf, way, x, tf.Module(), pool)


def _against_tf_nn(work, way, target, function, **arguments):
    ours = tensorflow(function, way=way, **arguments)["TensorFlow"]
    return race(work, ours, tensorflow(function, way="tf.nn", **arguments), target, memory=False)


def saved_models():
    for way, words, target in (
        ("our ops", "that holds our ops", 3),
        ("own ops", "from `framework_ops()`", 1),
    ):
        for name, work in DILATIONS.items():
            x, heights, _ = dilation_arrays(*work)
            title = f"A SavedModel {words}, {name}"
            yield _against_tf_nn(title, way, target, _served_dilation, x=x, heights=heights)
    for name, (shape, size, stride) in POOLS.items():
        x, _ = pool_arrays(shape, stride)
        for nan_policy, target in (("propagate", 0.3), ("omit", 0.5)):
            title = f'A SavedModel of a pool from `framework_ops()`, {name}, `"{nan_policy}"`'
            pool = {"x": x, "size": size, "stride": stride, "nan_policy": nan_policy}
            yield _against_tf_nn(title, "own ops", target, _served_pool, **pool)


def _in_onnx_runtime(function, x):
    """The number of nodes of a PyTorch function's graph, and a call that runs it."""
    import onnxruntime
    import torch

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.function = function

        def forward(self, x):
            return self.function(x)

    message = torch.onnx.export(Model().eval(), (torch.from_numpy(x),), verbose=False).model_proto
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = sw.get_num_threads()
    session = onnxruntime.InferenceSession(message.SerializeToString(), options)
    return len(message.graph.node), partial(session.run, None, {session.get_inputs()[0].name: x})


def onnx_graphs():
    import torch
    from torch.nn import functional

    import stridewise.torch as swt

    def opened_by_hand(x):
        eroded = -functional.max_pool2d(functional.pad(-x, [10, 11] * 2, value=-torch.inf), 22, 1)
        return functional.max_pool2d(functional.pad(eroded, [11, 10] * 2, value=-torch.inf), 22, 1)

    rng = np.random.default_rng(0)
    x = rng.standard_normal((1, 3, 256, 256), np.float32)
    nodes, ours = _in_onnx_runtime(partial(swt.opening, element=np.ones((22, 22), bool)), x)
    peers = {"written by hand": _in_onnx_runtime(opened_by_hand, x)[1]}
    yield race(f"ONNX: an opening by a 22x22 box ({nodes} nodes)", ours, peers, None, memory=False)

    layer = swt.MaxPlusConv2d(16, 32, 3).requires_grad_(False)

    def by_taps(x):
        padded, best = functional.pad(x, [1] * 4, value=-torch.inf), None
        for i, j in np.ndindex(3, 3):
            sums = padded[:, :, None, i : i + 64, j : j + 64] + layer.element[i, j, :, :, None, None]
            best = sums.amax(1) if best is None else torch.maximum(best, sums.amax(1))
        return best

    def by_unfolding(x):
        patches = functional.unfold(functional.pad(x, [1] * 4, value=-torch.inf), 3)
        heights = layer.element.permute(2, 0, 1, 3).reshape(144, 32, 1)
        return (patches[:, :, None] + heights).amax(1).reshape(-1, 32, 64, 64)

    x = rng.standard_normal((2, 16, 64, 64), np.float32)
    ways = {"written by hand, tap by tap": by_taps, "written by hand, unfolded": by_unfolding}
    peers = {name: _in_onnx_runtime(function, x)[1] for name, function in ways.items()}
    yield race("ONNX: `MaxPlusConv2d(16, 32, 3)`", _in_onnx_runtime(layer, x)[1], peers, 0.9, memory=False)
