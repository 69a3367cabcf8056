"""A script of ten calls, in its first run and in its third: what default settings give a short program."""

import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from .everyday import ELEMENTS, OPS
from .harness import mean_row, race

_SCRIPT = """
import sys, time, zlib
import numpy as np
{setup}
image, footprint = np.load("image.npy"), np.load("footprint.npy")
result = {call}
start = time.perf_counter()
for _ in range(9):
    result = {call}
print(time.perf_counter() - start, zlib.crc32(result))
"""


class _Script:
    """A contender whose time is that of calls 2 to 10, as the script itself takes it."""

    def __init__(self, folder, setup, call, keeps_kernels=False):
        self._folder, self._keeps_kernels = folder, keeps_kernels
        self._text = _SCRIPT.format(setup=setup, call=call)

    def run(self):
        with tempfile.TemporaryDirectory() as empty:
            kernels = str(self._folder / "kernels") if self._keeps_kernels else empty
            environment = {**os.environ, "STRIDEWISE_KERNEL_DIR": kernels}
            environment.pop("PYTHONDONTWRITEBYTECODE", None)
            command = [sys.executable, "-c", self._text]
            printed = subprocess.check_output(command, cwd=self._folder, env=environment)
        return np.array(printed.split(), float)

    def result(self):
        return [self.run()[1:]]

    def best_time(self):
        return self.run()[0]


def _rows(op, element, dtype):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "image.npy", np.random.default_rng(0).uniform(0, 255, (1080, 1920)).astype(dtype))
        np.save(folder / "footprint.npy", ELEMENTS[element])
        peers = {
            "OpenCV": _Script(
                folder, "import cv2", f"cv2.morphologyEx(image, {OPS[op]}, footprint.view('u1'))"
            )
        }
        ours = "from stridewise import ndimage", f"ndimage.{op}(image, footprint=footprint)"
        work = f"... its worst: `{op}`, {element}, {dtype}"
        first = race(work, _Script(folder, *ours), peers, None, rounds=2, memory=False)
        kept = _Script(folder, *ours, keeps_kernels=True)
        kept.run()  # comparing the results is the second run
        return first, race(work, kept, peers, None, rounds=2, memory=False)


def ten_calls():
    kinds = itertools.product(list(OPS)[:4], ["box 3", "box 7", "disk 2"], ["uint8", "float32"])
    firsts, thirds = zip(*itertools.starmap(_rows, kinds), strict=True)
    for run, rows, target in (("first", firsts, 0.9), ("third", thirds, 1.5)):
        yield mean_row(
            f"Calls 2 to 10 on 1080x1920 in a script's {run} run, mean of {len(rows)}", rows, target
        )
        yield min(rows, key=lambda row: row.ratio)
