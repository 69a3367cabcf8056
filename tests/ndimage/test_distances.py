import numpy as np
import pytest
from hypothesis import given

import stridewise as sw
from stridewise import ndimage
from tests import cases
from tests.cases import assert_same, examples

scipy = pytest.importorskip("scipy.ndimage")
segmentation = pytest.importorskip("skimage.segmentation")


def random_mask(seed):
    """With at least one zero, and a sampling."""
    rng = np.random.default_rng(seed)
    rank = int(rng.integers(1, 5))
    shape = rng.integers(1, (600, 150, 30, 9)[rank - 1], rank)
    x = (rng.random(shape) < rng.choice([0.5, 0.98, 1])).astype(
        rng.choice(["?", "u1", "f4", ">i4"]), order=rng.choice(["C", "F"])
    )
    x.flat[rng.integers(x.size)] = 0
    return x, [None, 2, rng.choice([0.5, 1, 3], rank).tolist(), rng.uniform(0.1, 5, rank)][rng.integers(4)]


def lengths(offsets, sampling):
    return np.sqrt(np.square(np.moveaxis(offsets, 0, -1) * (1 if sampling is None else sampling)).sum(-1))


@examples(60)
@given(seed=cases.seeds)
def test_against_scipy(seed):
    x, sampling = random_mask(seed)
    expected, tolerance = scipy.distance_transform_edt(x, sampling), 1e-15 * isinstance(sampling, np.ndarray)
    distances, indices = ndimage.distance_transform_edt(x, sampling, return_indices=True)
    np.testing.assert_allclose(distances, expected, tolerance, strict=True)
    assert_same(ndimage.distance_transform_edt(x, sampling), distances)
    assert_same(ndimage.distance_transform_edt(x, sampling, False, True), indices)
    assert indices.dtype == np.int32 and not x[tuple(indices)].any()
    np.testing.assert_allclose(lengths(indices - np.indices(x.shape), sampling), expected, 1e-15)
    if not isinstance(sampling, np.ndarray):  # an exact spacing
        assert_same(indices, scipy.distance_transform_edt(x, sampling, False, True))


@pytest.mark.parametrize("sampling", [None, (30, 30), (1, 3)])
@pytest.mark.parametrize("period", [2, 6, 40, 150])
def test_ties_go_to_scipys_zero(period, sampling):
    """Zeros on a grid tie everywhere. Short periods take the outward search, and long ones the envelope."""
    x = np.ones((160, 310), bool)
    x[::period, ::period] = False
    expected = scipy.distance_transform_edt(x, sampling, False, True)
    assert_same(ndimage.distance_transform_edt(x, sampling, False, True), expected)
    labels = np.where(x, 0, np.arange(x.size).reshape(x.shape) + 1)
    assert_same(ndimage.expand_labels(labels, 25), segmentation.expand_labels(labels, 25))


def test_ties_do_not_depend_on_which_axis_is_long():
    x = np.ones((3, 70_000), bool)
    x[0, 1::4] = x[1, ::4] = False
    assert_same(*[library.distance_transform_edt(x, None, False, True) for library in (ndimage, scipy)])


@examples(40)
@given(seed=cases.seeds)
def test_signed_distances(seed):
    x, sampling = random_mask(seed)
    x = scipy.binary_opening(x) if seed % 2 else x
    inside, outside = (
        scipy.distance_transform_edt(side, sampling) if not side.all() else np.inf
        for side in (x != 0, x == 0)
    )
    found = ndimage.distance_transform_signed(x, sampling)
    np.testing.assert_allclose(found, inside - outside, 1e-15 * isinstance(sampling, np.ndarray), strict=True)


def test_signed_distances_of_uniform_images_and_along_some_axes():
    stack = np.array([[[1, 1], [1, 1]], [[0, 0], [0, 0]], [[0, -0.0], [np.nan, 0]]])
    found = ndimage.distance_transform_signed(stack, (4, 3), axes=(2, 1))
    assert found.tolist() == [[[np.inf] * 2] * 2, [[-np.inf] * 2] * 2, [[-3, -5], [3, -4]]]


@pytest.mark.slow
@examples(60)
@given(seed=cases.seeds)
def test_expand_labels(seed):
    (x, sampling), rng = random_mask(seed), np.random.default_rng(seed)
    labels = np.where(x, 0, 1 + np.arange(x.size).reshape(x.shape)).astype(rng.choice(["i4", "u8", "f8"]))
    options = {
        "distance": rng.choice([0, 1, 2**0.5, 3**0.5, 4.2, 50, np.inf]),
        "spacing": 1 if sampling is None else sampling,
    }
    grown, expected = (library.expand_labels(labels, **options) for library in (ndimage, segmentation))
    assert grown.dtype == labels.dtype
    assert_same(grown != 0, expected != 0)
    ours, theirs = (
        np.unravel_index(np.maximum(result.astype(int) - 1, 0), x.shape) for result in (grown, expected)
    )
    np.testing.assert_allclose(
        *(lengths(nearest - np.indices(x.shape), sampling) for nearest in (ours, theirs)), 1e-15
    )


def test_with_no_zero_no_items_or_no_axes():
    distances, indices = ndimage.distance_transform_edt(np.ones((2, 1, 3)), return_indices=True)
    assert (distances == np.inf).all() and (indices == -1).all() and indices.shape == (3, 2, 1, 3)
    assert [result.shape for result in ndimage.distance_transform_edt(np.ones((0, 3)), 1, True, True)] == [
        (0, 3),
        (2, 0, 3),
    ]
    assert ndimage.distance_transform_edt(0).tolist() == [0]
    assert_same(ndimage.expand_labels(np.zeros((3, 2), int), np.inf), np.zeros((3, 2), int))
    assert ndimage.expand_labels(np.array(4)) == 4


def test_arrays_that_are_given_are_filled_and_not_returned():
    x = np.array([[0.0, 1, 1], [1, 1, 1]])
    expected, indices = scipy.distance_transform_edt(x), np.full((3, 2, 2), 7, np.int32).T
    assert_same(ndimage.distance_transform_edt(x, None, True, True, indices=indices), expected)
    assert not indices.any()
    assert ndimage.distance_transform_edt(x, distances=x) is None
    assert_same(x, expected)


def test_nan_is_not_a_zero_and_may_be_kept():
    x = [0, np.nan, 1]
    assert ndimage.distance_transform_edt(x).tolist() == [0, 1, 2]
    distances, indices = ndimage.distance_transform_edt(x, return_indices=True, nan_policy="keep")
    assert_same(distances, np.array([0, np.nan, 2]))
    assert indices.tolist() == [[0, -1, 0]]


@pytest.mark.parametrize(
    ("message", "options"),
    [
        *[("sampling must be a number", {"sampling": bad}) for bad in (0, np.nan, np.inf, (1, 2, 3), "1")],
        ("both false", {"return_distances": False}),
        ("return_indices must be true", {"indices": np.zeros((2, 3, 3), np.int32)}),
        ("indices has dtype", {"return_indices": True, "indices": np.zeros((2, 3, 3), np.int64)}),
        ("indices has shape", {"return_indices": True, "indices": np.zeros((3, 3), np.int32)}),
        ("nan_policy", {"nan_policy": "raise"}),
    ],
    ids=str,
)
def test_refused(message, options):
    out = np.full((3, 3), 7.0)
    with pytest.raises(sw.InvalidArgumentError, match=message):
        ndimage.distance_transform_edt(np.eye(3), distances=out, **options)
    assert (out == 7).all()
