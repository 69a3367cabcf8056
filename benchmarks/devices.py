"""Steps as TensorFlow traces them for a GPU, without `jit_compile`. With no card, they run on the CPU."""

import importlib
from functools import partial

from .harness import Local, race
from .tensorflow_peer import computed, contender, tensorflow
from .workloads import DILATIONS, POOLS, dilation_arrays, pool_arrays

# Small enough that the section takes under two minutes, most of it for compiling.
DILATION_WORK = {name: DILATIONS[name] for name in ("D1", "D2")}
POOL_WORK = {name: POOLS[name] for name in ("P1", "P2")}
OTHER_WORK = (4, 128, 128, 8), 3  # shape, element size
_GEOMETRY = [1] * 4, "SAME", "NHWC", [1] * 4


def _traced_step(tf, way, op, arrays, grad, window=()):
    """The forward pass and all gradients. `way` is "tf.nn", "ours", or "XLA" for ours with `jit_compile`."""
    swtf = importlib.import_module("stridewise.tensorflow")
    nn = tf.nn if way == "tf.nn" else swtf.nn
    function = {
        "dilation2d": lambda x, heights: nn.dilation2d(x, heights, *_GEOMETRY),
        "max_pool3d": lambda x: nn.max_pool3d(x, *window, "SAME"),
        "opening": swtf.opening,
        "soft dilation": partial(swtf.dilation, temperature=0.5),
    }[op]

    @tf.function(autograph=False, jit_compile=way == "XLA")
    def step(grad, *tensors):
        with tf.device("GPU:0" if way == "ours" else None), tf.GradientTape() as tape:
            tape.watch(tensors)
            y = function(*tensors)
            with tape.stop_recording():
                return y, *tape.gradient(y, tensors, grad)

    tensors = list(map(tf.constant, (grad, *arrays)))
    return step.get_concrete_function(*tensors), tensors


def _contender(tf, **arguments):
    step, tensors = _traced_step(tf, **arguments)
    return Local(partial(step, *tensors))


def _op_count(tf, **arguments):
    """All of the step's graph, its inputs and outputs too."""
    return len(_traced_step(tf, **arguments)[0].graph.get_operations())


def _row(work, peer, target, **arguments):
    ours = contender(_contender, way="ours", **arguments)
    if peer == "XLA":
        peers = {"ours under XLA": contender(_contender, way=peer, **arguments)}
    else:
        peers = tensorflow(_contender, way=peer, **arguments)
    ops = computed(_op_count, way="ours", **arguments)
    outliers = 1e-4 if arguments["op"] == "max_pool3d" else 0  # TensorFlow's gradient goes to near ties too
    return race(f"{work} ({ops} ops)", ours, peers, target, tolerance=1e-4, outliers=outliers, memory=False)


def tensorflow_steps():
    for name, work in DILATION_WORK.items():
        *arrays, grad = dilation_arrays(*work)
        yield _row(f"`swtf.nn.dilation2d`, {name}", "tf.nn", 0.8, op="dilation2d", arrays=arrays, grad=grad)
    for name, (shape, size, stride) in POOL_WORK.items():
        x, grad = pool_arrays(shape, stride)
        pool = {"op": "max_pool3d", "arrays": [x], "grad": grad, "window": (size, stride)}
        yield _row(f"`swtf.nn.max_pool3d`, {name}", "tf.nn", 0.5, **pool)
    *arrays, grad = dilation_arrays(*OTHER_WORK)
    for op in ("opening", "soft dilation"):
        yield _row(f"`swtf`: {op}", "XLA", 0.7, op=op, arrays=arrays, grad=grad)
