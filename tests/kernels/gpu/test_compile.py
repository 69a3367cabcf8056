"""Every kernel compiles for Ampere and Hopper with no register spills. This needs no card."""

import os
import re
import subprocess

import pytest
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from stridewise.geometry.windows import Window
from stridewise.kernels.gpu import boxes, routing, search

pytestmark = pytest.mark.skipif(
    os.environ.get("TRITON_INTERPRET") == "1", reason="the interpreter replaces the compiler"
)

ITEM_BYTES = {"fp16": 2, "bf16": 2, "fp32": 4, "fp64": 8}
# shape, size, stride, channels first, dtype
WORK = [
    ((8, 128, 128, 32), 5, 1, False, "bf16"),
    ((4, 3, 256, 256), 7, 1, True, "fp32"),
    ((2, 32, 56, 56, 64), 3, 2, False, "fp16"),
    ((64, 4096, 4096, 3), 13, 1, False, "fp64"),
]


def compiled(launch, capability, *pointers):
    """Specialised as a launch would be: on None, on 1 and on multiples of 16."""
    kernel, arguments = launch.kernel, dict(launch.arguments)
    options = {"num_warps": arguments.pop("num_warps", 4), "maxnreg": arguments.pop("maxnreg", None)}
    arguments |= dict(zip(kernel.arg_names, pointers))
    signature, constants, attrs = {}, {}, {}
    for index, name in enumerate(kernel.arg_names):
        value = arguments[name]
        if name.isupper() or value is None or value == 1:
            signature[name], constants[name] = "constexpr", value
        else:
            signature[name] = f"*{value}" if isinstance(value, str) else "i32"
            if isinstance(value, str) or value % 16 == 0:
                attrs[index,] = [["tt.divisibility", 16]]
    return triton.compile(
        ASTSource(kernel, signature, constants, attrs), GPUTarget("cuda", capability, 32), options
    )


def launches(shape, size, stride, channels_first, dtype):
    rank, itemsize = len(shape) - 2, ITEM_BYTES[dtype]
    geometry = Window((size,) * rank, (stride,) * rank, (1,) * rank, "SAME", channels_first).resolve(shape)
    sets, element = (geometry.channels, dtype) if rank == 2 else (0, None)
    yield search.search_launch(geometry, sets, itemsize, False), dtype, element, dtype, None, None
    yield search.search_launch(geometry, sets, itemsize, True), dtype, element, dtype, "u8", None
    yield routing.scatter_input_launch(geometry, itemsize), dtype, "u8", dtype
    yield routing.gather_launch(geometry, 0), dtype, "u8", dtype
    if sets:
        yield routing.gather_launch(geometry, sets), dtype, "u8", dtype
        yield routing.sum_parts_launch(geometry, sets)[0], dtype, "u8", "fp64" if itemsize == 8 else "fp32"
        for index, step in enumerate(geometry.one_axis_at_a_time()):
            yield boxes.running_max_launch(step, index), dtype, dtype


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize("work", WORK, ids=lambda work: work[-1])
def test_no_spills(work, capability, tmp_path):
    for launch, *pointers in launches(*work):
        kernel = compiled(launch, capability, *pointers)
        assert not re.search(r"\b(atom|red)\.", kernel.asm["ptx"])
        (tmp_path / "kernel.cubin").write_bytes(kernel.asm["cubin"])
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", tmp_path / "kernel.cubin"]
        usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        assert "STACK:0 " in usage and "LOCAL:0 " in usage, f"{kernel.name}: {usage}"
