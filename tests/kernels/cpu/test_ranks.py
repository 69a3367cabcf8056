"""Each way to find a rank, and the choice among them."""

import tracemalloc

import numpy as np
import pytest

import stridewise as sw
from stridewise import elements, ndimage
from stridewise.kernels.cpu.ranks import counting, merging, networks, planner, sliding
from stridewise.runtime import caches
from tests.rank_reference import by_sorting, noise, random_window

scipy = pytest.importorskip("scipy.ndimage")

BODIES = {"network": networks._run_network, "counting": counting._count, "sliding": sliding._slide}


@pytest.fixture
def take(monkeypatch, launched):
    """`take(name)` makes the planner take that kernel where it can, and gives a count of its launches."""

    def take(name):
        usual = getattr(planner, name)
        for other in {"network", "counting"} - {name}:
            monkeypatch.setattr(planner, other, lambda request: None)
        monkeypatch.setattr(
            planner, name, lambda request: (offer := usual(request)) and offer._replace(cycles=0)
        )
        caches.PLANS.clear()
        return lambda: sum(launch._body is BODIES[name] for launch in launched)

    yield take
    caches.PLANS.clear()


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64", "uint64"])
@pytest.mark.parametrize("name", ["counting", "sliding"])
def test_general_kernels_on_any_window(take, name, dtype):
    launches = take(name)
    rng = np.random.default_rng(0)
    for _ in range(25):
        ndim = rng.integers(1, 6)
        x = noise(rng, rng.integers(1, [400, 50, 14, 7, 5][ndim - 1], ndim), dtype)
        options = random_window(rng, ndim, [70, 9, 5, 4, 3][ndim - 1])
        if x.dtype.kind == "f":
            x[rng.random(x.shape) < rng.choice([0, 0.02, 0.7])] = rng.choice([np.nan, -np.nan])
            options["nan_policy"] = str(rng.choice(["propagate", "omit", "keep"]))
            options["cval"] = rng.choice([1, np.nan])
        percentile = rng.uniform(20, 80)
        result = ndimage.percentile_filter(x, percentile, **options)
        np.testing.assert_array_equal(result, by_sorting(x, percentile, **options)[0], strict=True)
    assert launches() >= 15


CROSS = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]], bool)


@pytest.mark.parametrize(
    ("dtype", "shape", "footprint", "percentile"),
    [
        ("uint8", (70, 4100), np.ones((3, 3), bool), 50),
        ("float32", (43, 1030), np.ones((5, 5), bool), 50),
        ("int16", (9, 30, 40), np.ones((3, 3, 3), bool), 30),
        ("float64", (2, 11, 37, 3), CROSS[None, :, :, None], 70),
        ("uint32", (70_001,), np.array([1, 1, 0, 1, 1, 1], bool), 50),
        ("bool", (200, 3), np.ones((4, 2), bool), 50),
        ("float16", (7, 9, 10), np.ones((5, 1, 1), bool), 50),
    ],
)
def test_networks(take, dtype, shape, footprint, percentile):
    launches = take("network")
    rng = np.random.default_rng(1)
    x = noise(rng, shape, dtype)
    if x.dtype.kind == "f":
        x[: len(x) // 2][rng.random(x[: len(x) // 2].shape) < 0.1] = np.nan
    cases = [("reflect", "propagate"), ("constant", "omit"), ("wrap", "keep")]
    for mode, nan_policy in cases:
        options = {"footprint": footprint, "mode": mode, "cval": 1, "nan_policy": nan_policy}
        result = ndimage.percentile_filter(x, percentile, **options)
        np.testing.assert_array_equal(result, by_sorting(x, percentile, **options)[0], strict=True)
    assert launches() == len(cases)


def signals(rng, length):
    steps = np.arange(length)
    return {
        "noise": rng.normal(size=length),
        "plateau": np.ones(length),
        "comb": steps % 2.0,
        "growing comb": (steps % 2 - 0.5) * steps,
        "close values beside an outlier": np.where(steps % 999, 1 + 1e-12 * rng.random(length), -1e300),
    }


@pytest.mark.parametrize("size", [501, 5001])
def test_long_windows_slide(size, launched):
    for name, x in signals(np.random.default_rng(4), 30_000).items():
        np.testing.assert_array_equal(ndimage.median_filter(x, size), scipy.median_filter(x, size), name)
    variants = {launch._variant.skips_gaps for launch in launched if launch._body is sliding._slide}
    assert variants == {size > 1000}


def test_a_sweep_over_windows_compiles_no_network(as_shipped, launched):
    x = noise(np.random.default_rng(7), (64, 64), "uint8")
    for size in range(2, 30):
        ndimage.median_filter(x, size)
    assert len({(launch._body, launch._variant) for launch in launched}) <= 2
    assert networks._run_network not in {launch._body for launch in launched}


def test_repeated_work_amortises_a_network(as_shipped, launched):
    x = noise(np.random.default_rng(8), (1024, 1024), "uint8")
    for _ in range(1000):
        ndimage.median_filter(x, 3)
        if launched[-1]._body is not counting._count:
            break
    assert [launched[0]._body, launched[-1]._body] == [counting._count, networks._run_network]


def test_bytes_count_past_255_taps(take):
    launches = take("counting")
    x = noise(np.random.default_rng(9), (30, 40), "uint8")
    np.testing.assert_array_equal(ndimage.percentile_filter(x, 80, 23), scipy.percentile_filter(x, 80, 23))
    assert launches() == 1


def test_networks_select_any_rank_of_any_footprint():
    rng = np.random.default_rng(10)
    for _ in range(150):
        footprint = rng.random(rng.integers(1, [7, 3, 7])) < rng.choice([0.7, 1])
        footprint.flat[0] = True
        taps = list(map(tuple, np.argwhere(footprint).tolist()))
        rank = int(rng.integers(len(taps)))
        x = rng.integers(0, 40, (10, 2, 6, 20))
        found = merging.Network(x.__getitem__, np.minimum, np.maximum).select(taps, [3, 2, 1, 0], rank)
        expected = [
            np.sort([x[y + row, z, column] for y, z, column in taps], 0)[rank] for row in (3, 2, 1, 0)
        ]
        np.testing.assert_array_equal(list(found), expected)


@pytest.mark.parametrize("name", BODIES)
def test_hard_images_in_many_tiles_on_threads(take, name):
    launches = take(name)
    y, x = np.mgrid[-150:150, -300:300]
    spiral = (np.hypot(y, x) + np.arctan2(y, x) * 2 / np.pi) % 4 < 2
    images = np.stack([(y + x) % 2, x % 2, spiral, y // 70]).astype(np.uint8) * 85
    threads = sw.get_num_threads()
    sw.set_num_threads(3)
    try:
        result = ndimage.median_filter(images, 3, axes=(1, 2))
    finally:
        sw.set_num_threads(threads)
    np.testing.assert_array_equal(result, scipy.median_filter(images, 3, axes=(1, 2)))
    assert launches() == 1


def test_sliding_in_three_axes_and_in_tiles_that_save_memory(take, monkeypatch):
    launches = take("sliding")
    monkeypatch.setattr(sliding, "_LARGE_TILE_ITEMS", 2000)
    x = noise(np.random.default_rng(11), (21, 23, 25), "float32")
    options = {"footprint": elements.ball(3), "mode": "wrap"}
    np.testing.assert_array_equal(ndimage.median_filter(x, **options), scipy.median_filter(x, **options))
    assert launches() == 1


def test_memory_beyond_the_result_does_not_grow_with_the_image():
    x = np.random.default_rng(12).random(10**6, np.float32)
    out = np.empty_like(x)
    ndimage.median_filter(x[: 10**5], 501, output=out[: 10**5])
    sw.empty_cache()
    tracemalloc.start()
    ndimage.median_filter(x, 501, output=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 2
