"""The watershed, against a plain loop over a heap, and against scikit-image."""

import heapq
import itertools
import signal
import sys
import threading
import tracemalloc

import numpy as np
import pytest

import stridewise as sw
from stridewise import ndimage
from stridewise.common.dtypes import as_dtype
from stridewise.kernels import cpu
from stridewise.kernels.cpu.watershed import flooding, grid
from stridewise.runtime import workers


def by_heap(image, markers, connectivity=1, mask=None):
    mask = np.ones(image.shape, bool) if mask is None else mask != 0
    if np.ndim(connectivity):
        steps = (np.argwhere(connectivity) - 1).tolist()
    else:
        steps = [
            s for s in itertools.product((-1, 0, 1), repeat=image.ndim) if np.abs(s).sum() <= connectivity
        ]
    values = dict(zip(np.ndindex(image.shape), image.ravel().tolist(), strict=True))
    labels = markers * mask
    unreached = {position for position in values if mask[position] and not labels[position]}
    ages = itertools.count()
    heap = sorted((value, next(ages), position) for position, value in values.items() if labels[position])
    while heap:
        level, _, position = heapq.heappop(heap)
        for step in steps:
            if (neighbour := tuple(map(sum, zip(position, step, strict=True)))) in unreached:
                unreached.remove(neighbour)
                labels[neighbour] = labels[position]
                heapq.heappush(heap, (max(level, values[neighbour]), next(ages), neighbour))
    return labels


def check(image, markers, connectivity=1, mask=None):
    result = ndimage.watershed(image, markers, connectivity, mask=mask)
    np.testing.assert_array_equal(result, by_heap(image, markers, connectivity, mask), strict=True)
    return result


def scattered(rng, shape, share=0.05):
    return (rng.integers(-3, 9, shape) * (rng.random(shape) < share)).astype(np.int32)


@pytest.mark.parametrize("seed", range(40))
def test_random_images_with_ties(seed):
    rng = np.random.default_rng(seed)
    rank = 1 + seed % 4
    shape = tuple(rng.integers(1, (200, 30, 10, 6)[rank - 1], rank))
    image = rng.integers(0, rng.choice([1, 3, 20, 10**6]), shape) / 7
    mask = rng.random(shape) < 0.8 if seed % 3 else None
    check(image, scattered(rng, shape), int(rng.integers(1, rank + 1)), mask)


@pytest.mark.parametrize("shape", [(300, 400), (40, 50, 60)])
@pytest.mark.parametrize("kind", ["distances", "gradient", "noise"])
def test_scikit_image_agrees_where_markers_differ_in_value(shape, kind):
    pytest.importorskip("skimage", "0.26", reason="older ones flood in another order")
    scipy, skimage = pytest.importorskip("scipy.ndimage"), pytest.importorskip("skimage.segmentation")
    rng = np.random.default_rng(0)
    image, mask = rng.standard_normal(shape), None  # more values than the hash table has slots
    if kind == "distances":
        mask = scipy.gaussian_filter(image, 3) > 0
        image = -scipy.distance_transform_edt(mask)
    elif kind == "gradient":
        image = (scipy.morphological_gradient(scipy.gaussian_filter(image, 2), 3) * 300).astype(np.uint8)
    markers = np.zeros(shape, np.int32)
    indices = rng.choice(image.size, 300, replace=False)
    markers.flat[indices] = 1 + np.unique(image.flat[indices], return_inverse=True)[1]
    for connectivity in (1, len(shape)):
        result = ndimage.watershed(image, markers, connectivity, mask=mask)
        assert np.array_equal(result, skimage.watershed(image, markers, connectivity, mask=mask))
    assert len(np.unique(result)) > 5


def spiral(size):
    """A lane of one item that winds inwards."""
    lane = np.zeros((size, size), bool)
    position, step = np.array([0, 0]), np.array([0, 1])
    for length in [size - 1, *np.repeat(range(size - 1, 0, -2), 2)]:
        for _ in range(length):
            lane[tuple(position)] = True
            position += step
        step = np.array([step[1], -step[0]])
    return lane


ROWS, COLUMNS = np.indices((41, 41))
PATTERNS = {
    "plateau": np.ones((41, 41), bool),
    "spiral": spiral(41),
    "comb": (ROWS == 0) | (COLUMNS % 2 == 0),
    "checkerboard": (ROWS + COLUMNS) % 2 == 0,
    "noise": np.random.default_rng(0).random((41, 41)) < 0.6,
}


@pytest.mark.parametrize("name", PATTERNS)
@pytest.mark.parametrize("connectivity", [1, 2])
def test_hard_patterns_as_valleys_and_as_masks(name, connectivity):
    pattern = PATTERNS[name]
    markers = np.zeros(pattern.shape, np.int32)
    markers.flat[np.flatnonzero(pattern)[[0, 300, -1]]] = 3, 1, 2
    check(~pattern * 1.0, markers, connectivity)
    for slope in (0.0, 1.0, -1.0):
        check(slope * (ROWS * 41 + COLUMNS), markers, connectivity, pattern)


def test_the_stated_order():
    def flood(image, markers):
        return ndimage.watershed(np.array(image, float), np.array(markers, np.int32)).tolist()

    assert flood([0, 0, 0], [2, 0, 1]) == [2, 2, 1]  # the first of equal markers
    assert flood([1, 5, 0], [2, 0, 1]) == [2, 1, 1]  # the lower marker
    assert flood([0.0, 5, -0.0], [2, 0, 1]) == [2, 2, 1]  # the zeros are equal
    assert flood([0, 5, 1, 1, 1, 5, 0], [2, 0, 0, 0, 0, 0, 1]) == [2, 2, 2, 2, 1, 1, 1]  # a pit is a plateau


@pytest.mark.parametrize(
    "name", ["bool", "int8", "uint16", "int32", "int64", "uint64", "float16", "bfloat16", "float32", ">f8"]
)
def test_every_dtype_is_ordered_exactly_to_its_limits(name):
    rng, dtype = np.random.default_rng(0), as_dtype(name)
    if dtype.kind == "b":
        values = np.array([0, 1, 255], np.uint8).view(bool)
    elif dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = np.array([low, low + 1, 0, 1, high // 2, high // 2 + 1, high - 1, high], dtype)
    else:
        values = np.array([-np.inf, -2, -1e-7, -0.0, 0, 1e-40, 1, 1.01, np.inf], dtype)
    check(values[rng.integers(0, len(values), (20, 21))], scattered(rng, (20, 21)))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64])
def test_labels_keep_their_dtype(dtype):
    rng = np.random.default_rng(0)
    check(rng.random((12, 13)), scattered(rng, (12, 13)).astype(dtype), 1, rng.random((12, 13)) < 0.6)


def test_any_layout_mask_and_neighbourhood():
    rng = np.random.default_rng(0)
    image, markers = rng.integers(0, 4, (15, 34)) * 1.0, scattered(rng, (15, 34))
    mask = rng.integers(0, 5, (15, 34)) / 4
    copies = image.copy(), markers.copy(), mask.copy()
    check(image.T, markers.T, 2, mask.T)
    check(image[::-1, ::2], markers[::-1, ::2], 1, mask[::-1, ::2] > 0)
    check(image, markers, [[0, 0, 1], [0, 1, 1], [0, 1, 0]])
    assert all(map(np.array_equal, (image, markers, mask), copies))


def test_nothing_to_flood():
    image, markers = np.ones((2, 3)), np.ones((2, 3), np.int32)
    assert not ndimage.watershed(image, 0 * markers).any()
    assert not ndimage.watershed(image, markers, mask=0 * image).any()
    assert ndimage.watershed(image[:0], markers[:0]).shape == (0, 3)
    assert ndimage.watershed(1.0, np.int32(7)).tolist() == 7
    assert ndimage.watershed([[1.0]], np.int32([[7]])).tolist() == [[7]]


def test_states_of_64_bits(monkeypatch):
    monkeypatch.setattr(grid, "_NARROW_STATES", 0)
    assert grid.Grid((2, 2)).states.dtype == np.int64
    rng = np.random.default_rng(0)
    check(rng.integers(0, 9, (20, 20)) / 7, scattered(rng, (20, 20)))


def test_nan_is_an_error_only_within_the_mask():
    image, markers = np.array([0, np.nan, 1]), np.int32([1, 0, 2])
    assert ndimage.watershed(image, markers, mask=image == image).tolist() == [1, 0, 2]
    with pytest.raises(sw.InvalidArgumentError, match="image holds NaN"):
        ndimage.watershed(image, markers)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"markers": [1.0, 0]}, "markers has dtype float64"),
        ({"markers": 5}, r"markers has shape \(\)"),
        ({"mask": [1]}, r"mask has shape \(1,\)"),
        ({"connectivity": 0}, "connectivity .*at least 1"),
        ({"connectivity": 1.5}, "connectivity"),
        ({"connectivity": [1, 1]}, r"connectivity has shape \(2,\)"),
        ({"image": [1j, 0]}, "image has dtype complex"),
        ({"image": np.ma.masked_equal([1, 0], 0)}, "masked"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(sw.InvalidArgumentError, match=cause):
        ndimage.watershed(**{"image": [0, 1], "markers": [1, 0], **arguments})


@pytest.mark.slow
def test_dask_arrays_stay_lazy_and_keep_their_chunks():
    da = pytest.importorskip("dask.array")
    rng = np.random.default_rng(0)
    image, markers, mask = (
        rng.integers(0, 4, (20, 30)) * 1.0,
        scattered(rng, (20, 30)),
        rng.random((20, 30)) < 0.8,
    )
    lazy = da.from_array(image, (7, 11))
    for given in [(lazy, markers), (image, da.from_array(markers, (7, 11)))]:
        result = ndimage.watershed(*given, mask=da.from_array(mask, 9))
        assert result.chunks == lazy.chunks and result.dtype == np.int32
        assert np.array_equal(result.compute(), by_heap(image, markers, 1, mask))


@pytest.mark.slow
def test_memory_grows_with_the_image():
    def peak_per_item(size):
        rng = np.random.default_rng(0)
        image, markers = rng.random((size, 200)), scattered(rng, (size, 200))
        ndimage.watershed(image[:2], markers[:2])
        tracemalloc.start()
        ndimage.watershed(image, markers)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak / image.size

    assert max(peak_per_item(1000), peak_per_item(10000)) < 60


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_leaves_the_flood_unfinished(monkeypatch):
    """The signal is sent once the flood has taken its first item, so no clock decides the test."""
    markers = np.zeros(2 * 10**7, np.uint8)
    markers[0] = 1
    flood, run, seen = flooding.flood, workers.run, {}

    def watched_flood(grid, *arguments):
        seen["states"] = grid.states
        flood(grid, *arguments)

    def interrupted_run(work, stop, *arguments, **options):
        def interrupt():
            while seen["states"][2] >= 0:
                pass
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        if "states" in seen and seen["states"][1] < 0:  # the marker is queued
            threading.Thread(target=interrupt).start()
        run(work, stop, *arguments, **options)

    monkeypatch.setattr(cpu, "flood", watched_flood)
    monkeypatch.setattr(workers, "run", interrupted_run)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            ndimage.watershed(np.zeros_like(markers), markers)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert seen["states"][2] < 0 <= seen["states"][-2]
