"""Streams a volume of four times a memory cap through `stridewise apply`, and measures its peak memory.

    python examples/large_volume.py [CAP_IN_MIB]

It runs on Linux or macOS, and needs eight times the cap in temporary disk space.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import stridewise as sw
from stridewise import elements

cap = int(sys.argv[1]) if len(sys.argv) > 1 else 512
shape = (2 * cap, 1024, 1024)  # of uint16, so 2 MiB a plane

with tempfile.TemporaryDirectory() as folder:
    source, result = Path(folder, "volume.npy"), Path(folder, "opened.npy")
    random = np.random.default_rng(0)
    with source.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<u2", "fortran_order": False, "shape": shape})
        for _ in range(shape[0]):
            file.write(random.bytes(2**21))

    start = time.perf_counter()
    options = ["--element", "ball:3", "--axes", "ZYX", "--memory", f"{cap // 2}M"]
    subprocess.run(
        [sys.executable, "-m", "stridewise", "apply", "opening", source, result, *options], check=True
    )
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )

    # A column through every plane, and across the seams of blocks.
    column = np.load(source, "r")[None, :, 490:530, :40, None]
    expected = sw.opening(column, elements.ball(3))[0, :, 6:-6, :-6, 0]
    matches = np.array_equal(np.load(result, "r")[:, 496:524, :34], expected)

print(f"{4 * cap} MiB in {seconds:.0f} s, with a peak of {peak:.0f} MiB resident; the cap is {cap} MiB")
sys.exit(0 if matches and peak < cap else "the result is wrong, or the cap was exceeded")
