"""PyTorch and JAX on the CPU, forward and backward together."""

import functools
from functools import partial

import numpy as np
import torch

import stridewise as sw
import stridewise.jax as swj
import stridewise.torch as swt

from . import peers
from .harness import Local, moving, race
from .workloads import DILATIONS, POOLS, dilation_arrays, pool_arrays

# Where two taps tie, the peers share the gradient out.
_TIES = {"tolerance": 2e-3, "outliers": 1e-4, "rounds": 2}


def saved_bytes(call):
    """The bytes that a forward pass keeps for the backward one."""
    sizes = {}

    def note(tensor):
        sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        call()
    return sum(sizes.values())


def pytorch():
    for name, work in DILATIONS.items():
        image, heights, grad = dilation_arrays(*work)
        x, heights, grad = (
            peers.as_tensor(image, False),
            torch.from_numpy(heights[..., 0].copy()),
            peers.as_tensor(grad, False),
        )
        ours = peers.backward(swt.dilation, grad, x, heights)
        others = peers.kornia_dilations(x, heights, grad, ("unfold", "shift", "convolution"))
        work = f"PyTorch dilation {name} (saves {saved_bytes(ours) / image.size:g} byte for each output)"
        yield race(work, ours, others, 50, floor=moving(*[image] * 4), memory=False, **_TIES)
    for layout, last, target in (("channels first", False, 6), ("channels last", True, 1.5)):
        for name, (shape, size, stride) in POOLS.items():
            arrays = pool_arrays(shape, stride)
            x, grad = (peers.as_tensor(array, last) for array in arrays)
            ours = peers.backward(partial(swt.max_pool, ksize=size, strides=stride, padding="SAME"), grad, x)
            others = {"PyTorch": peers.backward(partial(peers.torch_pool, size=size, stride=stride), grad, x)}
            yield race(
                f"PyTorch max pool {name}, {layout}",
                ours,
                others,
                target,
                floor=moving(*arrays, *arrays),
                tolerance=1e-6,
                memory=False,
            )


def _plain_skeleton(x, iterations):
    """PyTorch's own pooling, with each erosion used twice."""
    pool, skeleton = torch.nn.functional.max_pool3d, None
    for _ in range(iterations + 1):
        lines = ((3, 1, 1), (1, 3, 1), (1, 1, 3))
        eroded = functools.reduce(
            torch.minimum, (-pool(-x, line, 1, [k // 2 for k in line]) for line in lines)
        )
        detail = (x - pool(eroded, 3, 1, 1)).relu()
        skeleton, x = detail if skeleton is None else skeleton + (detail - skeleton * detail).relu(), eroded
    return skeleton


def cl_dice():
    def plain(x):
        predicted, true = _plain_skeleton(x, 10), _plain_skeleton(target, 10)
        precision, sensitivity = (
            ((s * mask).sum() + 1) / (s.sum() + 1) for s, mask in ((predicted, target), (true, x))
        )
        return 1 - 2 * precision * sensitivity / (precision + sensitivity)

    torch.manual_seed(0)
    x, target = torch.rand(1, 1, 64, 64, 64), (torch.rand(1, 1, 64, 64, 64) > 0.5).float()
    ours, theirs = (
        peers.backward(loss, None, x) for loss in (partial(swt.ClDiceLoss(10), target=target), plain)
    )
    saved = f"saves {saved_bytes(ours) / 2**20:.0f} MiB against {saved_bytes(theirs) / 2**20:.0f}"
    work = f"clDice, 64x64x64, 10 iterations ({saved})"
    yield race(work, ours, {"PyTorch": theirs}, 8, tolerance=1e-4, outliers=1e-3, memory=False)


def jax_rows():
    for name, work in DILATIONS.items():
        x, heights, grad = dilation_arrays(*work)
        ours, theirs = (
            peers.jitted(function, x, heights, grad=grad) for function in (swj.dilation, peers.jax_dilation)
        )
        yield race(
            f"JAX dilation {name}",
            ours,
            {"JAX, unrolled": theirs},
            50,
            floor=moving(*[x] * 4),
            memory=False,
            **{**_TIES, "outliers": 5e-3},
        )
    for name, (shape, size, stride) in POOLS.items():
        x, grad = pool_arrays(shape, stride)
        ours = peers.jitted(partial(swj.max_pool, ksize=size, strides=stride, padding="SAME"), x, grad=grad)
        theirs = Local(peers.jitted(partial(peers.jax_pool, size=size, stride=stride), x, grad=grad))
        yield race(
            f"JAX max pool {name}",
            ours,
            {"JAX, reduce_window": theirs},
            10,
            floor=moving(x, x, grad, grad),
            tolerance=1e-6,
            memory=False,
        )


def jax_native_ops():
    """The path of a GPU or a TPU. A step that searched for each gradient anew would show here."""

    def dilate(x, heights):
        with sw.framework_ops():
            return swj.dilation(x, heights)

    for name, work in DILATIONS.items():
        x, heights, grad = dilation_arrays(*work)
        step = peers.jitted(dilate, x, heights, grad=grad)
        forward = {"its forward pass": peers.jitted(dilate, x, heights)}
        yield race(f"A step of dilation {name}", lambda step=step: step()[0], forward, 1 / 6, memory=False)


def tiny_step():
    x, grad = torch.randn(1, 1, 28, 28), torch.randn(1, 1, 14, 14)
    ours, theirs = (peers.backward(library.MaxPool2d(2), grad, x) for library in (swt, torch.nn))
    yield race("PyTorch max pool, (1,1,28,28)", ours, {"PyTorch": theirs}, 0.3, memory=False)


def without_gradients():
    x, box = np.random.default_rng(0).random((1, 2048, 2048, 1), np.float32), np.ones((3, 3), bool)
    calls = {
        "PyTorch": partial(swt.top_hat, torch.from_numpy(x), box, data_format="NHWC"),
        "JAX": peers.jitted(partial(swj.top_hat, element=box), x),
    }
    for name, ours in calls.items():
        numpy = {"our NumPy call": partial(sw.top_hat, x, box)}
        yield race(f"{name} top hat, 2048², forward only", ours, numpy, 0.85, memory=False)
