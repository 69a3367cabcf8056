"""Masks, distances, reconstruction and voids on Dask arrays: the results in memory, for any chunking."""

import numpy as np
import pytest
from hypothesis import example, given

import stridewise as sw
from stridewise import ndimage
from tests import cases
from tests.cases import assert_same, examples
from tests.ndimage import test_binary, test_distances, test_masked, test_reconstruction
from tests.test_dask import chunked, computed, da


def lazily(seed, *arrays):
    rng = np.random.default_rng(seed)
    return [None if x is None else chunked(x, rng) for x in arrays]


@pytest.mark.parametrize("name", cases.quick_if(test_binary.NAMES, "binary_opening"))
@examples(20)
@given(seed=cases.seeds)
def test_binary_ops(name, seed):
    function, (x, options) = getattr(ndimage, name), test_binary.random_call(seed, name)
    lazy, mask = lazily(seed, x, options.get("mask"))
    result = function(lazy, **(options | {"mask": mask} if seed % 4 == 1 and mask is not None else options))
    assert_same(computed(result), function(x, **options))


@pytest.mark.slow
@examples(30)
@given(seed=cases.seeds)
@example(seed=36424012)  # an axis of one item, with empty chunks
def test_distances_and_their_ties(seed):
    x, sampling = test_distances.random_mask(seed)
    labels, options = np.where(x, 0, 1 + np.arange(x.size).reshape(x.shape)), {"return_indices": True}
    lazy, lazy_labels = lazily(seed, x, labels)
    for result, expected in zip(
        *(ndimage.distance_transform_edt(image, sampling, **options) for image in (lazy, x)), strict=True
    ):
        assert_same(computed(result), expected)
    assert_same(computed(ndimage.expand_labels(lazy_labels, 3)), ndimage.expand_labels(labels, 3))


@pytest.mark.slow
@examples(20)
@given(seed=cases.seeds)
def test_reconstruction_and_extrema(seed):
    start, mask, options = test_reconstruction.random_call(seed)
    lazy_start, lazy_mask = lazily(seed, start, mask)
    result = ndimage.reconstruction(lazy_start if seed % 2 else start, lazy_mask, **options)
    assert_same(computed(result), ndimage.reconstruction(start, mask, **options))
    assert_same(computed(ndimage.h_maxima(lazy_mask, 2)), ndimage.h_maxima(mask, 2))


@pytest.mark.parametrize("name", cases.quick_if(cases.GREY_FILTERS, "white_tophat"))
@examples(8)
@given(seed=cases.seeds)
def test_masked_filters(name, seed):
    x, options = test_masked.random_call(seed, name)
    result = getattr(ndimage, name)(*lazily(seed, x), **options)
    test_masked.assert_same_masked(computed(result), test_masked.by_scipy(name, x, options))


@pytest.mark.parametrize(
    "mask",
    [
        lambda x: da.ma.masked_equal(x, 0),
        lambda x: da.ma.masked_array(x, x == 0),
        lambda x: da.ma.masked_where(x == 0, x)[::-1][::-1] + 0,
        lambda x: x.map_blocks(np.ma.masked_equal, 0),
    ],
)
def test_every_way_to_mask(mask):
    lazy = mask(da.from_array(np.uint8([9, 0, 8, 8, 1]), 2))
    assert computed(ndimage.grey_opening(ndimage.grey_erosion(lazy, 3), 1)).tolist() == [9, None, 8, 1, 1]
    assert computed(ndimage.rolling_ball(lazy, radius=1)).tolist() == [9, None, 8, 2, 1]
    assert computed(ndimage.reconstruction([9, 9, 0, 0, 1], lazy)).tolist() == [9, None, 1, 1, 1]
    distances, indices = map(computed, ndimage.distance_transform_edt(lazy - 1, return_indices=True))
    assert (distances.tolist(), indices.tolist()) == ([4, None, 2, 1, 0], [[4, None, 4, 4, 4]])
    with pytest.raises(sw.InvalidArgumentError, match="masked array"):
        ndimage.binary_erosion(lazy)


@pytest.mark.parametrize("name", ["minimum_filter1d", "distance_transform_edt", "expand_labels"])
def test_a_mask_that_dask_does_not_declare_is_not_lost_silently(name):
    lazy = da.arange(6, chunks=3).map_blocks(np.ma.masked_equal, 2, meta=np.empty(0, int))
    with pytest.raises(sw.InvalidArgumentError, match="does not declare"):
        getattr(ndimage, name)(lazy, 3).compute(scheduler="sync")


def test_nothing_is_computed_early_and_a_distance_takes_one_axis_whole(monkeypatch):
    from stridewise.kernels import cpu

    shapes, run = [], cpu.distance_pass
    monkeypatch.setattr(cpu, "distance_pass", lambda shape, *rest: shapes.append(shape) or run(shape, *rest))
    x = np.random.default_rng(0).random((40, 40, 40)) < 0.99
    with pytest.importorskip("dask").config.set({"array.chunk-size": "1KiB"}):
        lazy = ndimage.distance_transform_edt(da.from_array(x, 20))
    assert not shapes and lazy.chunksize == (20, 20, 20)
    result = computed(lazy)
    assert max(map(np.prod, shapes)) <= 20**3
    assert_same(result, test_distances.scipy.distance_transform_edt(x))
