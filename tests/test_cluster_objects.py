"""Objects in a volume larger than a cluster's memory, from Zarr to Zarr, while a worker dies."""

import os
import signal

import numpy as np
import pytest

from stridewise import ndimage

pytestmark = pytest.mark.very_slow

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
scipy = pytest.importorskip("scipy.ndimage")
pytest.importorskip("zarr")

# The volume is a small model, enlarged. So SciPy's result on the model, enlarged, is the right one.
SCALE, CELLS_PER_CHUNK = 16, 8
WORKER_BYTES = 400 * 10**6


def model():
    """One path through every chunk, and a hollow cube around each corner where eight chunks meet."""
    mask = np.zeros((32, 32, 64), bool)
    lanes = [(z, y) for z in range(3, 32, 8) for y in range(3, 32, 8)[:: 1 if z % 16 == 3 else -1]]
    for number, (lane, following) in enumerate(zip(lanes, [*lanes[1:], lanes[-1]], strict=True)):
        mask[(*lane, slice(3, 61))] = True
        (z, y), (last_z, last_y) = np.sort([lane, following], axis=0)
        mask[z : last_z + 1, y : last_y + 1, 3 if number % 2 else 60] = True
    for corner in np.ndindex(3, 3, 7):
        mask[tuple(slice(8 * i + 6, 8 * i + 10) for i in corner)] = True
        mask[tuple(slice(8 * i + 7, 8 * i + 9) for i in corner)] = False
    return mask


def enlarged(small):
    def repeated(block):
        return block.repeat(SCALE, 2).repeat(SCALE, 1).repeat(SCALE, 0)

    chunks = (SCALE * CELLS_PER_CHUNK,) * 3
    return da.from_array(small, CELLS_PER_CHUNK).map_blocks(repeated, chunks=chunks, dtype=small.dtype)


def test_one_object_winds_through_every_chunk(tmp_path):
    mask = model()
    seed = np.zeros_like(mask)
    seed[3, 3, 3] = True
    path = scipy.binary_propagation(seed, mask=mask)
    assert path.reshape(4, 8, 4, 8, 8, 8).any(axis=(1, 3, 5)).all()
    expected, expected_count = scipy.label(scipy.binary_fill_holes(mask))
    assert expected.nbytes * SCALE**3 > 2 * WORKER_BYTES
    enlarged(mask).to_zarr(tmp_path / "mask.zarr")
    killed = tmp_path / "killed"

    class Saboteur(distributed.WorkerPlugin):
        """Kills a worker late, when it holds its share of the chunks that wait for the result."""

        painted = 0

        def setup(self, worker):
            (tmp_path / f"worker-{os.getpid()}").touch()

        def transition(self, key, start, finish, **details):
            self.painted += (start, finish) == ("executing", "memory") and "painted" in str(key)
            if self.painted == 20 and not killed.exists():
                killed.touch()
                os.kill(os.getpid(), signal.SIGKILL)

    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit=WORKER_BYTES,
        local_directory=tmp_path,
        host="127.0.0.1",
        dashboard_address=None,
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        client.register_plugin(Saboteur())
        volume = da.from_zarr(tmp_path / "mask.zarr")
        labels, count = ndimage.label(ndimage.binary_fill_holes(volume))
        reached = ndimage.binary_propagation(enlarged(seed), mask=volume)
        results = {"labels.zarr": labels, "path.zarr": reached}
        stores = [result.to_zarr(tmp_path / name, compute=False) for name, result in results.items()]
        assert client.gather(client.compute([count, *stores]))[0] == expected_count == 64
    assert killed.exists()
    assert len(list(tmp_path.glob("worker-*"))) <= 3, "another worker died, for lack of memory"
    for name, small in zip(results, (expected, path), strict=True):
        stored = da.from_zarr(tmp_path / name)
        assert stored.dtype == small.dtype
        assert (stored == enlarged(small)).all().compute()
