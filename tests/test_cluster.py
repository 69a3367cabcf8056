"""Real worker processes, one of which dies in the middle of the work."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import stridewise as sw
from stridewise import elements, ndimage
from stridewise.cli import formats
from stridewise.cli.options import parse_options
from stridewise.cli.planning import plan
from tests.cases import assert_same

pytestmark = pytest.mark.very_slow

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

X = np.random.default_rng(0).integers(0, 2**16, (24, 120, 130), np.uint16)


@pytest.fixture(scope="module")
def client():
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def death(client, tmp_path):
    """A file that appears as the first worker to finish four tasks is killed."""
    marker = tmp_path / "killed"

    class Saboteur(distributed.WorkerPlugin):
        finished = 0

        def transition(self, key, start, finish, **details):
            self.finished += (start, finish) == ("executing", "memory")
            if self.finished == 4 and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)

    client.wait_for_workers(2, timeout=120)
    client.register_plugin(Saboteur(), name="saboteur")
    return marker


def test_arrays(client, death):
    import stridewise.dask as swd

    x, heights = X[None, ..., None].astype(np.float32), np.arange(8.0).reshape(2, 2, 2)
    lazy = da.from_array(x, (1, 12, 60, 70, 1))
    results = [
        ndimage.grey_opening(lazy[0, ..., 0], footprint=elements.ball(2)),
        swd.dilation_grad_input(lazy, heights, lazy),
    ]
    opened, gradient = client.gather(client.compute(results))
    assert death.exists()
    assert_same(opened, ndimage.grey_opening(x[0, ..., 0], footprint=elements.ball(2)))
    assert_same(gradient, sw.dilation_grad_input(x, heights, x))


def test_masks_distances_and_voids(client):
    def steps(x, masked):
        closed = ndimage.binary_fill_holes(ndimage.binary_closing(x > 50000, iterations=2), axes=(1, 2))
        found = ndimage.distance_transform_edt(closed, (2, 1, 1), return_indices=True)
        return [*found, ndimage.reconstruction(x // 2, x), ndimage.grey_opening(masked, 3)]

    lazy = da.from_array(X, (12, 60, 70))
    results = client.gather(client.compute(steps(lazy, da.ma.masked_less(lazy, 999))))
    for result, expected in zip(results, steps(X, np.ma.masked_less(X, 999)), strict=True):
        assert_same(np.ma.filled(result, 7), np.ma.filled(expected, 7))


def test_apply(client, death, tmp_path):
    np.save(tmp_path / "in.npy", X)
    options = f"--element ball:2 --axes ZYX --memory 1M --scheduler {client.scheduler.address}".split()
    subprocess.run(
        [sys.executable, "-m", "stridewise", "apply", "closing", "in.npy", "out.npy", *options],
        cwd=tmp_path,
        check=True,
        timeout=200,
    )
    assert death.exists()
    assert_same(np.load(tmp_path / "out.npy"), sw.closing(X[None, ..., None], elements.ball(2))[0, ..., 0])


def test_a_block_of_a_picture_travels_without_the_rest(client, tmp_path):
    picture = X.reshape(-1, 130)
    Image.fromarray(picture).save(tmp_path / "in.png")
    job, _ = plan(formats.open_image(tmp_path / "in.png"), parse_options("closing", "disk:2", "YX"))
    index = np.s_[100:200, 0:130]
    task = job.to_send(index).compute
    assert len(distributed.protocol.pickle.dumps(task)) < picture.nbytes / 10
    expected = sw.closing(picture[None, ..., None], elements.disk(2))[0, ..., 0]
    assert_same(client.submit(task, index, pure=False).result()[1], expected[index])
