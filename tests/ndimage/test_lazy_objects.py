"""Objects across Dask's chunks: the results in memory, for any chunking."""

import weakref

import numpy as np
import pytest

from stridewise import ndimage
from stridewise.engine.dask import parts
from stridewise.errors import InvalidArgumentError
from tests.cases import assert_same, quick_if
from tests.ndimage.objects import HARD_MASKS, random_labels, random_structure
from tests.test_dask import chunked, computed, da

scipy = pytest.importorskip("scipy.ndimage")


def with_centre(structure):
    return structure if structure is None else structure | np.pad(np.ones((1,) * structure.ndim, bool), 1)


def equal(x, value):
    """Dask's own `==` loses an empty chunk on an axis of one item."""
    return x == value if isinstance(x, np.ndarray) else x.map_blocks(np.equal, value, dtype=bool)


CALLS = {
    "label": lambda x, structure, size: ndimage.label(x, structure),
    "split": lambda x, structure, size: ndimage.split_labels(x, structure),
    "largest": lambda x, structure, size: [ndimage.keep_largest(x, structure)],
    "small labels": lambda x, structure, size: [ndimage.remove_small_objects(x, max_size=4 * size)],
    "small objects": lambda x, structure, size: [ndimage.remove_small_objects(equal(x, 1), max_size=size)],
    "small holes": lambda x, structure, size: [ndimage.remove_small_holes(x, max_size=size, connectivity=2)],
    "holes": lambda x, structure, size: [ndimage.binary_fill_holes(x, structure)],
    "label holes": lambda x, structure, size: [ndimage.fill_label_holes(x, structure, max_size=size)],
    "closing": lambda x, structure, size: [ndimage.close_labels(x, with_centre(structure))],
    "propagation": lambda x, structure, size: [
        ndimage.binary_propagation(equal(x, 2), with_centre(structure), equal(x, 1), border_value=size % 2)
    ],
}


@pytest.mark.parametrize("name", quick_if(list(CALLS), "split", "holes"))
def test_any_chunking(name):
    rng = np.random.default_rng(len(name))
    for _ in range(12):
        x = random_labels(rng, widths=(1, 7, 12))
        arguments = random_structure(rng, x.ndim), int(rng.integers(0, 6))
        results = CALLS[name](lazy := chunked(x, rng), *arguments)
        assert results[0].chunks == lazy.chunks
        for result, expected in zip(results, CALLS[name](x, *arguments), strict=True):
            assert_same(computed(result), np.asarray(expected))


def test_boxes():
    rng = np.random.default_rng(0)
    for max_label in (0, 1, 300) * 5:
        x = random_labels(rng).astype(np.int8)
        assert ndimage.find_objects(chunked(x, rng), max_label) == scipy.find_objects(x, max_label)


@pytest.mark.parametrize("name", HARD_MASKS)
def test_hard_images_are_never_taken_whole(name, monkeypatch):
    shapes, find = [], parts.Objects
    monkeypatch.setattr(parts, "Objects", lambda x, *rest: shapes.append(x.shape) or find(x, *rest))
    mask, full = HARD_MASKS[name](60), np.ones((3, 3))
    lazy, seeds = da.from_array(mask, (20, 15)), np.zeros_like(mask)
    seeds[30, 30] = True
    calls = [
        lambda library, x: library.label(x, full)[0],
        lambda library, x: library.binary_fill_holes(x),
        lambda library, x: library.binary_propagation(seeds, mask=x),
    ]
    for call in calls:
        shapes.clear()
        result = call(ndimage, lazy)
        assert not shapes
        assert_same(computed(result), call(scipy, mask))
        assert shapes == [(20, 15)] * 24


def test_label_holes_that_span_chunks():
    x = np.full((7, 14), -2, np.int16)
    x[1:6, 1:4] = x[1:6, 5:8] = x[1:6, 9:13] = 0
    x[6, 7] = 5
    expected = x.copy()
    expected[1:6, 1:4] = -2
    assert_same(computed(ndimage.fill_label_holes(da.from_array(x, 3), max_size=15)), expected)


def test_chunks_are_computed_once_and_are_not_kept():
    made, most_alive = [], []

    def make(block):
        chunk = np.ones_like(block)
        made.append(weakref.ref(chunk))
        most_alive.append(sum(reference() is not None for reference in made))
        return chunk

    lazy = da.zeros((60, 60), chunks=10, dtype=bool).map_blocks(make, meta=np.empty((0, 0), bool))
    labels, count = da.compute(*ndimage.label(ndimage.binary_fill_holes(lazy)), scheduler="sync")
    assert labels.all() and count == 1
    assert len(made) == 36 and max(most_alive) <= 2


def test_calls_that_scipy_took():
    x = np.array([1, 0, 2, 2, 0, 3])
    lazy = da.from_array(x, 3)
    assert ndimage.label(lazy, output=np.empty(6, int)) == 3
    assert ndimage.label(lazy[lazy != 2])[1] == 2  # its chunks' sizes are unknown
    assert_same(computed(ndimage.label(da.ma.masked_equal(lazy, 2))[0]), scipy.label(x)[0])
    assert [computed(ndimage.label(part)[1]) for part in (lazy[0], lazy[:0])] == [1, 0]


def test_errors_that_only_the_chunks_can_tell():
    with pytest.raises(InvalidArgumentError, match="there are 128 objects"):
        computed(ndimage.label(da.arange(256, chunks=100) % 2, output=np.int8)[0])
    undeclared = da.arange(6, chunks=3).map_blocks(np.ma.masked_equal, 2, meta=np.empty(0, int))
    for function in (ndimage.keep_largest, ndimage.binary_propagation):
        with pytest.raises(InvalidArgumentError, match="does not declare"):
            computed(function(undeclared))
