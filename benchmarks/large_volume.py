"""The peak memory of `label` and `binary_fill_holes` from Zarr to Zarr, each in a process of its own.

At a side of 1024, the target is under 1.5 GB.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import dask.array as da
import numpy as np

from stridewise import ndimage

OPS = {"label": lambda mask: ndimage.label(mask)[0], "binary_fill_holes": ndimage.binary_fill_holes}
_SIGMA = 3
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def _write_mask(path, side, chunk):
    """Smoothed noise above a level."""
    noise = da.random.default_rng(0).random((side,) * 3, np.float32, chunks=chunk)
    smooth = noise.map_overlap(ndimage.gaussian_filter, 4 * _SIGMA, boundary="none", sigma=_SIGMA)
    (smooth > 0.502).to_zarr(path)


def _measure(name, source, threads):
    start = time.perf_counter()
    stored = OPS[name](da.from_zarr(source)).to_zarr(source.with_name(f"{name}.zarr"), compute=False)
    stored.compute(num_workers=threads)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RSS_UNIT


def _in_a_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.large_volume", description=__doc__)
    parser.add_argument("--side", type=int, default=1024, help="of the volume (default: 1024)")
    parser.add_argument("--chunk", type=int, default=256, help="the side of a chunk (default: 256)")
    parser.add_argument("--threads", type=int, help="Dask's (default: one for each core)")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "mask.zarr")
        _in_a_new_process(_write_mask, source, arguments.side, arguments.chunk)
        for name in OPS:
            seconds, peak = _in_a_new_process(_measure, name, source, arguments.threads)
            print(
                f"{name} of {arguments.side}³: {seconds:.1f} s, {peak / 1e9:.2f} GB at the peak", flush=True
            )


if __name__ == "__main__":
    main()
