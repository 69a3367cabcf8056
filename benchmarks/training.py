"""Soft maxima, channel mixing and the Hausdorff loss in PyTorch, forward and backward together."""

from functools import partial

import numpy as np
import torch
from monai.losses import HausdorffDTLoss
from scipy.ndimage import gaussian_filter

import stridewise.torch as swt

from . import peers
from .frameworks import saved_bytes
from .harness import race

_SHAPE, _CHECKS = (8, 16, 64, 64), {"tolerance": 1e-4, "rounds": 2, "memory": False}


def _layouts(name, function, grad, x, *others):
    return {
        f"{name}, {label}": peers.backward(
            function, grad.contiguous(memory_format=layout), x.contiguous(memory_format=layout), *others
        )
        for label, layout in (
            ("channels first", torch.contiguous_format),
            ("channels last", torch.channels_last),
        )
    }


def _saves(call, result):
    return f"saves {saved_bytes(call) / result.nbytes:.2g} times the result"


def soft_dilation():
    torch.manual_seed(0)
    x, grad, heights = torch.randn(_SHAPE), torch.randn(_SHAPE), torch.randn(5, 5, 16)
    for number, target in ((1, 25), (0.2, 25), (0.01, None)):
        operands = grad, x, heights, torch.tensor(float(number))
        ours = peers.backward(lambda x, w, t: swt.dilation(x, w, temperature=t), *operands)
        others = _layouts("unfold and logsumexp", peers.unfolded_soft_dilation, *operands)
        work = f"Soft dilation, 5x5 (temperature {number}; {_saves(ours, grad)})"
        # When it is cold, the peer's gradient for the temperature is 0.3% off that of float64.
        yield race(work, ours, others, target, **{**_CHECKS, "tolerance": 1e-3 if target else 2e-2})


def max_plus_conv():
    torch.manual_seed(0)
    x, grad, heights = torch.randn(_SHAPE), torch.randn(8, 32, 64, 64), torch.randn(3, 3, 16, 32)
    ours = peers.backward(swt.max_plus_conv, grad, x, heights)
    others = _layouts("unfold", peers.unfolded_max_plus_conv, grad, x, heights)
    work = f"Max-plus convolution, 3x3, 16 to 32 channels ({_saves(ours, grad)})"
    yield race(work, ours, others, 60, outliers=1e-3, **_CHECKS)


def hausdorff():
    rng = np.random.default_rng(0)
    x, target = (
        torch.from_numpy(gaussian_filter(rng.standard_normal((96,) * 3, np.float32), 4))[None, None]
        for _ in range(2)
    )
    ours, theirs = (
        peers.backward(
            partial(loss(include_background=True, sigmoid=True), target=(target > 0).float()), None, 50 * x
        )
        for loss in (swt.HausdorffDTLoss, HausdorffDTLoss)
    )
    yield race("Hausdorff loss, 96³", ours, {"MONAI": theirs}, 8, **_CHECKS)
