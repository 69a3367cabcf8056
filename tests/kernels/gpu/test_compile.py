"""Every kernel compiles for Ampere and Hopper with no register spills. This needs no card.

The launches are those of real calls, on tensors without memory, specialised by Triton as on a card.
"""

import os
import re
import subprocess
from types import SimpleNamespace

import pytest
import torch
import triton
from triton.backends.compiler import GPUTarget

from stridewise.engine.primitives.scatter_gather import Gather, Scatter
from stridewise.engine.primitives.searches import WindowMax
from stridewise.engine.primitives.soft import SoftGradients, SoftMax
from stridewise.geometry.windows import Window
from stridewise.kernels.gpu import distances
from stridewise.kernels.gpu.tiles import TritonCall
from stridewise.torch import _binder, _devices

pytestmark = [
    pytest.mark.very_slow,
    pytest.mark.release,
    pytest.mark.skipif(
        os.environ.get("TRITON_INTERPRET") == "1", reason="the interpreter replaces the compiler"
    ),
]

# shape, channels last in memory, dtype, element, size, stride, rate, and whether to erode and omit NaN
WORK = {
    "heights": ((8, 32, 128, 128), True, torch.bfloat16, "heights", 5, 1, 1, False),
    "erosion": ((4, 3, 256, 256), False, torch.float32, "heights", 7, 1, 1, True),
    "small": ((4, 32, 128, 128), False, torch.float16, "heights", 3, 1, 1, True),
    "pool": ((2, 64, 32, 56, 56), True, torch.float16, None, 3, 2, 1, False),
    "strided rows": ((2, 64, 56, 56), False, torch.float32, None, 3, 2, 1, False),
    "wide offsets": ((64, 3, 4096, 4096), True, torch.float64, "heights", 13, 1, 1, False),
    "footprint": ((1, 1, 500, 500), False, torch.float32, "footprint", 17, 1, 1, True),
    "signal": ((2, 5, 1001), True, torch.bfloat16, "footprint", 4, 3, 2, False),
}


@pytest.fixture(params=[80, 90])
def kernels(request, monkeypatch):
    """What has been launched so far, compiled and not run."""
    driver = SimpleNamespace(
        get_current_device=lambda: f"sm_{request.param}",
        get_current_stream=lambda device: None,
        get_current_target=lambda: GPUTarget("cuda", request.param, 32),
    )
    kernels = []

    def compile_only(launch, *tensors):
        kernels.append(launch.kernel.warmup(*tensors, grid=(launch.programs,), **launch.arguments))

    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setattr(TritonCall, "__call__", compile_only)
    monkeypatch.setattr(_devices, "device_for", lambda *tensors: _devices.Device.GPU)
    return kernels


def compute(primitive, *operands):
    return _devices.compute(_binder.BINDER, primitive, operands)


def call_every_primitive(shape, channels_last, dtype, kind, size, stride, rate, minimum):
    x, rank = torch.empty(shape, dtype=dtype, device="meta"), len(shape) - 2
    x = x.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else x
    element = kind and x.new_empty(
        (*[size] * rank, shape[1]), dtype=dtype if kind == "heights" else torch.bool
    )
    window = Window(
        *[(n,) * rank for n in (size, stride, rate)], "SAME", True, not minimum, not kind, minimum
    )
    compute(WindowMax(window, False), x, element)
    values, winners = compute(WindowMax(window, True), x, element)
    compute(Scatter(window, shape, shape, False), values, winners)
    compute(Gather(window, shape, False), x, winners)
    if kind == "heights":
        compute(Scatter(window, shape, element.shape, True), values, winners)
        compute(Gather(window, shape, True), element, winners)
    if size > 12:
        compute(WindowMax(window, False), x, None)


def call_soft_and_mixing(shape, channels_last, dtype, kind, size, stride, rate, minimum):
    x, rank = torch.empty(shape, dtype=dtype, device="meta"), len(shape) - 2
    x = x.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else x
    window = Window(
        *[(n,) * rank for n in (size, stride, rate)], "SAME", True, not minimum, not kind, minimum
    )
    operands = (
        x,
        x.new_empty((*window.size, shape[1]) if kind else ()),
        x.new_empty((), dtype=torch.promote_types(dtype, torch.float32)),
    )
    compute(SoftGradients(window), *operands, *compute(SoftMax(window), *operands))
    mixing = window._replace(pooling=False, mixing=(shape[1], 24))
    mixed = compute(WindowMax(mixing, True), x, x.new_empty((*window.size, shape[1] * 24)))
    compute(Scatter(mixing, shape, shape, False), *mixed)


@pytest.mark.one_in(3)
@pytest.mark.parametrize(
    ("call", "work"),
    [(call_every_primitive, work) for work in WORK]
    + [(call_soft_and_mixing, work) for work in ("heights", "erosion", "pool", "wide offsets")],
)
def test_no_spills_and_no_atomics(call, work, kernels, tmp_path):
    call(*WORK[work])
    assert len(kernels) >= 4
    check_resources(kernels, tmp_path)


@pytest.mark.parametrize(("shape", "signed"), [((8, 1, 128, 128, 128), True), ((64, 2, 2048, 2048), False)])
def test_distances_compile(shape, signed, kernels, tmp_path):
    mask, rank = torch.empty(shape, dtype=torch.bool, device="meta"), len(shape) - 2
    distances(mask, mask.new_empty((1, rank), dtype=torch.float64), True, signed, mask.float())
    assert len(kernels) == rank
    check_resources(kernels, tmp_path)


def check_resources(kernels, tmp_path):
    for kernel in kernels:
        assert not re.search(r"\b(atom|red)\.", kernel.asm["ptx"])
        (tmp_path / "kernel.cubin").write_bytes(kernel.asm["cubin"])
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", tmp_path / "kernel.cubin"]
        usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        assert "STACK:0 " in usage and "LOCAL:0 " in usage, f"{kernel.name}: {usage}"


def test_runs_of_channels_are_loaded_at_once(kernels):
    call_every_primitive(*WORK["pool"])
    for kernel in kernels[:3]:  # both searches and the scatter: a gather's indices depend on the data
        assert "ld.global.v" in kernel.asm["ptx"] and "ld.global.b16" not in kernel.asm["ptx"]
