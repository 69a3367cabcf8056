"""The GPU rows: batches 16 times as large. Calls run back to back, so Python's overhead counts."""

import subprocess
import sys
from functools import partial

import torch
from torch.nn import functional

import stridewise.torch as swt

from . import peers
from .harness import Local, Row, check, race
from .workloads import DILATIONS, POOLS

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}
LAYOUTS = {"channels first": False, "channels last": True}


class OnCard(Local):
    def best_time(self):
        def mean_time(calls):
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            start.record()
            for _ in range(calls):
                self.call()
            end.record()
            end.synchronize()
            return start.elapsed_time(end) / 1e3 / calls

        return mean_time(min(int(0.03 / mean_time(1)) + 1, 100))


def _noise(shape, dtype, channels_last):
    tensor = torch.randn(16 * shape[0], *shape[1:], device="cuda", dtype=dtype).movedim(-1, 1)
    return tensor if channels_last else tensor.contiguous()


def _copy(*tensors):
    return OnCard(torch.ones(sum(t.nbytes for t in tensors) // 8, device="cuda").clone)


def _race(work, ours, others, target, floor, convert=lambda result: result, **options):
    others = {name: OnCard(call, convert) for name, call in others.items()}
    return race(work, OnCard(ours, convert), others, target, floor=floor, memory=False, **options)


def _unrolled(x, heights):
    reach = heights.shape[0] // 2
    padded = functional.pad(x, [reach] * 4, value=-torch.inf).movedim(1, -1)
    return peers.unrolled_dilation(torch.maximum, padded, heights, x.movedim(1, -1).shape).movedim(-1, 1)


def tests():
    if not torch.cuda.is_available():
        sys.exit("the gpu section needs an NVIDIA card")
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-n", "auto", "tests/kernels/gpu"],
        check=True,
        stdout=sys.stderr,
    )
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}", file=sys.stderr)
    return []


def bandwidth():
    """Here the peer is a copy of the same bytes, so the ratio is our share of its bandwidth."""
    for dtype_name, dtype in DTYPES.items():
        for layout, last in LAYOUTS.items():
            volume, image = (_noise(work[0], dtype, last) for work in (POOLS["P1"], DILATIONS["D1"]))
            heights = torch.randn(3, 3, image.shape[1], device="cuda", dtype=dtype)
            for name, x, ours, plain in (
                (
                    "Max pool P1",
                    volume,
                    partial(swt.max_pool, volume, 2),
                    partial(peers.torch_pool, volume, 2, 2),
                ),
                (
                    "3x3 dilation of D1",
                    image,
                    partial(swt.dilation, image, heights),
                    partial(_unrolled, image, heights),
                ),
            ):
                work = f"{name}, forward, {dtype_name}, {layout}"
                check(work, "PyTorch", [ours()], [plain()], 0, 0)
                times = [min(c.best_time() for _ in range(4)) for c in (OnCard(ours), _copy(x, ours()))]
                yield Row(work, times[0], "a copy", times[1], 0.7, times[1])


def boxes():
    """The target is a time, 0.1 ms, and not a ratio."""
    for dtype_name, dtype in DTYPES.items():
        x = torch.randn(8, 3, 512, 512, device="cuda", dtype=dtype)
        for size in (7, 31, 127):

            def separable(x=x, size=size):
                rows = functional.max_pool2d(x, (1, size), 1, (0, size // 2))
                return functional.max_pool2d(rows, (size, 1), 1, (size // 2, 0))

            ours = partial(swt.max_pool, x, size, strides=1, padding="SAME")
            yield _race(
                f"Flat box {size}, forward, {dtype_name}",
                ours,
                {"PyTorch, by axis": separable},
                None,
                _copy(x, x),
            )


def _compiled(function):
    torch.compiler.reset()
    return torch.compile(function, dynamic=False)


def pools():
    for name, (shape, size, stride) in POOLS.items():
        for dtype_name, dtype in DTYPES.items():
            for layout, last in LAYOUTS.items() if shape[-1] > 1 else [("one channel", False)]:
                x = _noise(shape, dtype, last)
                ours, theirs = (
                    partial(swt.max_pool, ksize=size, strides=stride, padding="SAME"),
                    partial(peers.torch_pool, size=size, stride=stride),
                )
                grad = torch.ones_like(ours(x))
                others = {
                    "PyTorch": peers.backward(theirs, grad, x),
                    "torch.compile": peers.backward(_compiled(theirs), grad, x),
                }
                work = f"Max pool {name}, forward and backward, {dtype_name}, {layout}"
                yield _race(work, peers.backward(ours, grad, x), others, 2, _copy(x, grad, grad, x))


def dilations():
    for name, (shape, size) in DILATIONS.items():
        for dtype_name, dtype in DTYPES.items():
            x, heights = _noise(shape, dtype, False), torch.randn(size, size, device="cuda", dtype=dtype)
            grad = torch.rand_like(x)
            ours, floor = peers.backward(swt.dilation, grad, x, heights), _copy(x, x, x, x)
            work = f"Dilation {name}, forward and backward, {dtype_name}"
            # Ties are common in bfloat16, and the peers share them out, so only values can be compared.
            options = (
                {"tolerance": 1e-3, "outliers": 1e-4}
                if dtype == torch.float32
                else {"convert": lambda r: r[0], "tolerance": 1e-2}
            )
            yield _race(
                work,
                ours,
                peers.kornia_dilations(x, heights, grad, ("unfold", "shift")),
                10,
                floor,
                **options,
            )
            others = {"PyTorch, unrolled": _unrolled, "torch.compile, unrolled": _compiled(_unrolled)}
            yield _race(
                work,
                ours,
                {key: peers.backward(f, grad, x, heights) for key, f in others.items()},
                2,
                floor,
                **options,
            )
