"""The GPU rows: batches 16 times as large. Calls run back to back, so Python's overhead counts."""

import subprocess
import sys
import time
from functools import partial

import torch
from scipy import ndimage
from torch.nn import functional

import stridewise.torch as swt

from . import peers
from .harness import Local, best_times
from .report import COMPILED, COPY, EAGER, KORNIA, CardRow
from .workloads import DILATIONS, POOLS

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}
# No row starts after this, which leaves time for the slowest compilation within ten minutes.
_LAST_START_SECONDS = 480
_TEST_SECONDS = 240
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


def card():
    import triton

    return (
        f"Measured on one {torch.cuda.get_device_name()}, with PyTorch {torch.__version__} "
        f"and Triton {triton.__version__}."
    )


def _test():
    if not torch.cuda.is_available():
        sys.exit("the gpu section needs an NVIDIA card")
    command = [sys.executable, "-m", "pytest", "-q", "-n", "auto", "-m", "not very_slow", "tests/kernels/gpu"]
    try:
        if subprocess.run(command, stdout=sys.stderr, timeout=_TEST_SECONDS).returncode:
            sys.exit("the GPU tests failed, so nothing was timed")
    except subprocess.TimeoutExpired:
        sys.exit("the GPU tests ran out of time; Triton keeps what it has compiled, so run this again")


def _noise(shape, dtype, channels_last):
    tensor = torch.randn(16 * shape[0], *shape[1:], device="cuda", dtype=dtype).movedim(-1, 1)
    return tensor if channels_last else tensor.contiguous()


def _eager_and_compiled(function, bind):
    torch.compiler.reset()
    return {EAGER: bind(function), COMPILED: bind(torch.compile(function, dynamic=False))}


def _row(work, ours, others, moved, targets, limit=None, convert=lambda result: result, **checks):
    """`moved` holds a tensor for each one that the op must read or write."""
    copy = OnCard(torch.ones(sum(tensor.nbytes for tensor in moved) // 8, device="cuda").clone)
    others = {name: OnCard(call, convert) for name, call in others.items()}
    mine, *theirs = best_times(work, OnCard(ours, convert), others, copy, **checks)
    return CardRow(work, mine, dict(zip([*others, COPY], theirs, strict=True)), targets, limit)


def _forward(work, ours, theirs, x, targets, limit=None):
    others = _eager_and_compiled(theirs, lambda function: partial(function, x))
    return _row(work, partial(ours, x), others, (x, ours(x)), targets, limit)


def _unrolled(x, heights):
    reach = heights.shape[0] // 2
    padded = functional.pad(x, [reach] * 4, value=-torch.inf).movedim(1, -1)
    return peers.unrolled_dilation(torch.maximum, padded, heights, x.movedim(1, -1).shape).movedim(-1, 1)


def _box_by_axis(x, size):
    rows = functional.max_pool2d(x, (1, size), 1, (0, size // 2))
    return functional.max_pool2d(rows, (size, 1), 1, (size // 2, 0))


def bandwidth():
    for dtype_name, dtype in DTYPES.items():
        for layout, last in LAYOUTS.items():
            volume, image = (_noise(work[0], dtype, last) for work in (POOLS["P1"], DILATIONS["D1"]))
            heights = torch.randn(3, 3, image.shape[1], device="cuda", dtype=dtype)
            yield _forward(
                f"Max pool P1, forward, {dtype_name}, {layout}",
                partial(swt.max_pool, ksize=2),
                partial(peers.torch_pool, size=2, stride=2),
                volume,
                {COPY: 0.7},
            )
            yield _forward(
                f"3x3 dilation of D1, forward, {dtype_name}, {layout}",
                partial(swt.dilation, element=heights),
                partial(_unrolled, heights=heights),
                image,
                {COPY: 0.7},
            )


def boxes():
    for dtype_name, dtype in DTYPES.items():
        x = torch.randn(8, 3, 512, 512, device="cuda", dtype=dtype)
        for size in (7, 31, 127):
            ours = partial(swt.max_pool, ksize=size, strides=1, padding="SAME")
            work = f"Flat box {size} on (8,3,512,512), forward, {dtype_name}"
            yield _forward(work, ours, partial(_box_by_axis, size=size), x, {}, limit=1e-4)


def _pool(work, x, size, stride):
    ours = partial(swt.max_pool, ksize=size, strides=stride, padding="SAME")
    grad = torch.ones_like(ours(x))
    others = _eager_and_compiled(
        partial(peers.torch_pool, size=size, stride=stride), lambda f: peers.backward(f, grad, x)
    )
    return _row(work, peers.backward(ours, grad, x), others, (x, grad, grad, x), {EAGER: 2})


def pools():
    for name, (shape, size, stride) in POOLS.items():
        for dtype_name, dtype in DTYPES.items():
            for layout, last in LAYOUTS.items() if shape[-1] > 1 else [("one channel", False)]:
                work = f"Max pool {name}, forward and backward, {dtype_name}, {layout}"
                yield _pool(work, _noise(shape, dtype, last), size, stride)


def _dilation(work, x, size):
    heights, grad = torch.randn(size, size, device="cuda", dtype=x.dtype), torch.rand_like(x)
    others = _eager_and_compiled(_unrolled, lambda f: peers.backward(f, grad, x, heights))
    others |= peers.kornia_dilations(x, heights, grad, ("unfold", "shift"))
    # Ties are common in bfloat16, and the peers share them out, so only values can be compared.
    checks = (
        {"tolerance": 1e-3, "outliers": 1e-4}
        if x.dtype == torch.float32
        else {"convert": lambda results: results[0], "tolerance": 1e-2}
    )
    ours = peers.backward(swt.dilation, grad, x, heights)
    return _row(work, ours, others, (x, x, x, x), {KORNIA: 10, COMPILED: 2}, **checks)


def dilations():
    for name, (shape, size) in DILATIONS.items():
        for dtype_name, dtype in DTYPES.items():
            work = f"Dilation {name}, forward and backward, {dtype_name}"
            yield _dilation(work, _noise(shape, dtype, False), size)


def soft_and_mixing():
    for dtype_name, dtype in DTYPES.items():
        x, temperature = _noise((8, 64, 64, 16), dtype, False), torch.tensor(0.5, device="cuda")
        cases = {
            "Soft dilation, 5x5": (
                lambda x, w, t: swt.dilation(x, w, temperature=t),
                peers.unfolded_soft_dilation,
                (x, x.new_empty(5, 5, 16).normal_(), temperature),
            ),
            "Max-plus convolution, 3x3, 16 to 32 channels": (
                swt.max_plus_conv,
                peers.unfolded_max_plus_conv,
                (x, x.new_empty(3, 3, 16, 32).normal_()),
            ),
        }
        for name, (ours, theirs, operands) in cases.items():
            torch.compiler.reset()
            grad = torch.rand_like(ours(*operands))
            others = {COMPILED: peers.backward(torch.compile(theirs, dynamic=False), grad, *operands)}
            checks = {
                "convert": lambda results: results[0],
                "tolerance": 1e-5 if dtype == torch.float32 else 2e-2,
            }
            work, moved = f"{name}, forward and backward, {dtype_name}", (x, grad, grad, x)
            yield _row(work, peers.backward(ours, grad, *operands), others, moved, {COMPILED: 2}, **checks)


def propagations():
    from kornia.morphology import reconstruction

    mask = functional.avg_pool2d(torch.rand(4, 1, 520, 520, device="cuda"), 9, 1)
    grad, box = torch.ones_like(mask), torch.ones(3, 3, device="cuda")

    def step(function):
        return peers.backward(lambda mask: function(mask - 0.02, mask), grad, mask)

    yield _row(
        "Reconstruction of (4,1,512,512), forward and backward, float32",
        step(swt.reconstruction),
        {KORNIA: step(partial(reconstruction, kernel=box))},
        (mask, grad, mask, grad),
        {},
        convert=lambda results: results[0],
        tolerance=1e-6,
    )


def _through_scipy(mask):
    """No peer has distances on the card, so this is the round trip that MONAI makes without CuPy."""
    images = [torch.from_numpy(ndimage.distance_transform_edt(image)) for image in mask[:, 0].cpu().numpy()]
    return torch.stack(images)[:, None].to(mask.device, torch.float32)


def distances():
    for sizes, smooth in (((128, 128, 128), functional.avg_pool3d), ((2048, 2048), functional.avg_pool2d)):
        blobs = smooth(torch.rand(8, 1, *[size + 8 for size in sizes], device="cuda"), 9, 1) > 0.5
        work = f"Distances in blobs of {(8, 1, *sizes)}, beside SciPy on the host"
        ours, others = partial(swt.distance_transform, blobs), {EAGER: partial(_through_scipy, blobs)}
        yield _row(work, ours, others, (blobs, ours()), {}, limit=5e-3, tolerance=1e-6, rounds=1)


def rows():
    """One row of each kind in turn, so that every op is timed even if time runs out."""
    deadline = time.monotonic() + _LAST_START_SECONDS
    _test()
    kinds = [distances(), soft_and_mixing(), propagations(), dilations(), pools(), boxes(), bandwidth()]
    while kinds and time.monotonic() < deadline:
        kind = kinds.pop(0)
        if row := next(kind, None):
            kinds.append(kind)
            yield row
    if kinds:
        print("Time ran out. Compiled kernels are kept, so another run gets further.", file=sys.stderr)
