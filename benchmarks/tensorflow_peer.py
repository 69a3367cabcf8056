"""TensorFlow as a contender. oneDNN is chosen at import, so each setting has a process of its own."""

import itertools
import multiprocessing
import os
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import numpy as np

import stridewise as sw
from stridewise import accel

from .harness import Local

_contenders = deque(maxlen=2)  # in a worker: those of the row in hand, each with its number
_numbers = itertools.count()


def _start(onednn, threads, is_accelerated):
    os.environ.update(TF_ENABLE_ONEDNN_OPTS=onednn, TF_CPP_MIN_LOG_LEVEL="3", OMP_NUM_THREADS=str(threads))
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    if is_accelerated:
        accel.install(libraries=["tensorflow"])


@cache
def _worker(onednn, is_accelerated):
    return ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), _start, (onednn, sw.get_num_threads(), is_accelerated)
    )


def _prepare(number, factory, arguments):
    import tensorflow as tf

    _contenders.append((number, factory(tf, **arguments)))


def _ask(number, method):
    return getattr(dict(_contenders)[number], method)()


class _Remote:
    def __init__(self, onednn, factory, arguments, is_accelerated=False):
        self._worker, self._number = _worker(onednn, is_accelerated), next(_numbers)
        self._worker.submit(_prepare, self._number, factory, arguments).result()

    def result(self):
        return self._worker.submit(_ask, self._number, "result").result()

    def best_time(self):
        return self._worker.submit(_ask, self._number, "best_time").result()


def tensorflow(factory, **arguments):
    """Both settings, as peers. `factory(tf, **arguments)` makes the contender in the worker."""
    return {
        "TensorFlow": _Remote("0", factory, arguments),
        "TensorFlow, oneDNN": _Remote("1", factory, arguments),
    }


def contender(factory, **arguments):
    """The same in one setting, for work that oneDNN has no part in."""
    return _Remote("0", factory, arguments)


def _compute(function, arguments):
    import tensorflow as tf

    return function(tf, **arguments)


def computed(function, **arguments):
    """What `function(tf, **arguments)` returns in a worker."""
    return _worker("0", False).submit(_compute, function, arguments).result()


def accelerated(factory, **arguments):
    """The same work under `stridewise.accel`, in a process of its own, since it keeps our kernels."""
    return _Remote("0", factory, arguments, is_accelerated=True)


def _tensors(tf, arguments):
    return {
        key: tf.constant(value) if isinstance(value, np.ndarray) else value
        for key, value in arguments.items()
    }


class _EagerOrTraced:
    """The faster of a function as it stands and inside `tf.function`."""

    def __init__(self, tf, function, tensors):
        self._ways = [
            Local(partial(way, **tensors)) for way in (function, tf.function(function, autograph=False))
        ]

    def result(self):
        return [way.result() for way in self._ways][-1]

    def best_time(self):
        return min(way.best_time() for way in self._ways)


def raw_op(tf, op, **arguments):
    arrays = {key: value for key, value in arguments.items() if isinstance(value, np.ndarray)}
    function = partial(getattr(tf.raw_ops, op), **{key: arguments[key] for key in arguments.keys() - arrays})
    return _EagerOrTraced(tf, lambda **tensors: function(**tensors), _tensors(tf, arrays))


def pooling_step(tf, x, grad, size, stride):
    """Forward and backward. Only when traced together do they get oneDNN's gradient."""

    @tf.function(autograph=False)
    def step(x, grad):
        pooled = tf.nn.max_pool3d(x, size, stride, "SAME")
        return pooled, *tf.gradients(pooled, x, grad)

    return Local(partial(step, tf.constant(x), tf.constant(grad)))


def slice_assign(tf, ref, **arguments):
    variable, tensors = tf.Variable(ref), _tensors(tf, arguments)
    return Local(
        lambda: tf.raw_ops.ResourceStridedSliceAssign(ref=variable.handle, **tensors),
        lambda _: variable.numpy(),
    )
