"""The ops of the NumPy API."""

from functools import partial

import numpy as np

import stridewise as sw

from . import peers
from .harness import Local, moving, race
from .tensorflow_peer import pooling_step, raw_op, slice_assign, tensorflow
from .workloads import DILATIONS, POOLS, SLICED_SHAPE, SLICES, dilation_arrays, noise, pool_arrays

UNIT_STEPS = {"strides": [1] * 4, "rates": [1] * 4, "padding": "SAME"}


def _raw(op, label, target, arguments, others=None, **options):
    ours = partial(getattr(sw.raw_ops, op), **arguments)
    return race(
        f"{op} {label}", ours, {**tensorflow(raw_op, op=op, **arguments), **(others or {})}, target, **options
    )


def dilations():
    for name, (shape, size) in DILATIONS.items():
        x, heights, grad = dilation_arrays(shape, size)
        forward = {"input": x, "filter": heights, **UNIT_STEPS}
        backward = {**forward, "out_backprop": grad}
        yield _raw("Dilation2DBackpropFilter", name, 30, backward, floor=moving(x, grad), tolerance=1e-4)
        yield _raw("Dilation2DBackpropInput", name, 15, backward, floor=moving(x, grad, x), tolerance=1e-6)
        yield _raw(
            "Dilation2D",
            name,
            2,
            forward,
            {"JAX": peers.jitted(peers.jax_dilation, x, heights)},
            floor=moving(x, x),
        )


def _channels_last(results):
    return [result.movedim(1, -1) for result in results]


def pools():
    import stridewise.torch as swt

    for (name, (shape, size, stride)), forward_target in zip(POOLS.items(), (1, 1.3, 8), strict=True):
        x, grad = pool_arrays(shape, stride)
        attrs = {"ksize": [1, *[size] * 3, 1], "strides": [1, *[stride] * 3, 1], "padding": "SAME"}
        pool = partial(peers.jax_pool, size=size, stride=stride)
        torch_pool = partial(peers.torch_pool, size=size, stride=stride)
        forward = {"JAX": peers.jitted(pool, x)}
        steps = {"JAX": peers.jitted(pool, x, grad=grad)}
        for label, last in (("PyTorch", False), ("PyTorch, channels last", True)):
            tensor, upstream = peers.as_tensor(x, last), peers.as_tensor(grad, last)
            forward[label] = Local(partial(torch_pool, tensor), lambda result: result.movedim(1, -1))
            steps[label] = Local(peers.backward(torch_pool, upstream, tensor), _channels_last)
        yield _raw("MaxPool3D", name, forward_target, {"input": x, **attrs}, forward, floor=moving(x, grad))

        steps |= tensorflow(pooling_step, x=x, grad=grad, size=size, stride=stride)
        # TensorFlow's stock kernel also pays the inputs within 1e-5 of the maximum.
        options = {"floor": moving(x, grad, grad, x), "tolerance": 1e-6, "outliers": 1e-4, "rounds": 3}
        our_pool = partial(swt.max_pool, ksize=size, strides=stride, padding="SAME")
        ours = Local(
            peers.backward(our_pool, upstream, tensor),
            lambda r: [t.detach().numpy() for t in _channels_last(r)],
        )
        yield race(f"Pooling step {name}, in `stridewise.torch`", ours, steps, 1.25, memory=False, **options)

        def raw_step(x=x, grad=grad, attrs=attrs):
            pooled = sw.raw_ops.MaxPool3D(input=x, **attrs)
            return pooled, sw.raw_ops.MaxPool3DGrad(orig_input=x, orig_output=pooled, grad=grad, **attrs)

        yield race(f"Pooling step {name}, as MaxPool3D and MaxPool3DGrad", raw_step, steps, 1, **options)


def _numpy_gradient(shape, index, dy):
    result = np.zeros(shape, dy.dtype)
    result[index] = dy
    return result


def slices():
    x = noise(SLICED_SHAPE)
    for name, index in SLICES.items():
        spec, part = sw.encode_index(index), noise(x[index].shape, 1)
        floor = moving(part, part)
        target = 1.2 if name == next(iter(SLICES)) else 1
        yield _raw("StridedSlice", name, target, {"input": x, **spec}, {"NumPy": x[index].copy}, floor=floor)
        others = {"NumPy": partial(_numpy_gradient, x.shape, index, part)}
        yield _raw(
            "StridedSliceGrad", name, 1, {"shape": x.shape, "dy": part, **spec}, others, floor=moving(part, x)
        )
        mine, theirs = x.copy(), x.copy()
        ours = Local(partial(sw.strided_slice_assign, mine, value=part, **spec), lambda _, mine=mine: mine)
        others = tensorflow(slice_assign, ref=x, value=part, **spec)
        others["NumPy"] = Local(partial(theirs.__setitem__, index, part), lambda _, theirs=theirs: theirs)
        yield race(f"ResourceStridedSliceAssign {name}", ours, others, 1, floor=floor)


def small_calls():
    x, heights, grad = dilation_arrays((1, 8, 8, 1), 3)
    forward, label = {"input": x, "filter": heights, **UNIT_STEPS}, "(1,8,8,1)"
    yield _raw("Dilation2D", label, 1, forward)
    yield _raw("Dilation2DBackpropFilter", label, 1.5, {**forward, "out_backprop": grad}, tolerance=1e-5)
    yield _raw(
        "MaxPool", label, 1, {"input": x, "ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}
    )
    yield _raw("StridedSlice", label, 1, {"input": x, **sw.encode_index(np.s_[:, ::2])})
