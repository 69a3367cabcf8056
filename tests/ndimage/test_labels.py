"""The ops on label images, against a loop over the labels in SciPy."""

import numpy as np
import pytest
from hypothesis import given

import stridewise as sw
from stridewise import ndimage
from tests import cases
from tests.cases import assert_same, examples

scipy = pytest.importorskip("scipy.ndimage")

DTYPES = ["?", "u1", "i1", "u2", ">i2", "i4", "u4", "i8", "u8"]


def random_labels(seed):
    """Cells with gaps and holes, whose labels include the extremes of their dtype."""
    rng = np.random.default_rng(seed)
    rank, dtype = int(rng.integers(1, 4)), np.dtype(rng.choice(DTYPES))
    shape = rng.integers(1, (400, 150, 30)[rank - 1], rank)
    if dtype.kind == "b":
        names = np.array([False, True, True])
    else:
        lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
        names = np.array([0, 1, 2, lowest, highest, highest - 1], dtype)
    coarse = rng.integers(len(names), size=rng.integers(1, 6, rank))
    cells = coarse[
        np.ix_(
            *[
                np.sort(rng.integers(count, size=size))
                for count, size in zip(coarse.shape, shape, strict=True)
            ]
        )
    ]
    cells[rng.random(shape) < rng.choice([0, 0.02, 0.2])] = rng.choice([0, 0, 2])
    return rng, np.asarray(names[cells], dtype, order=rng.choice(["C", "F"]))


def random_footprint(rng, rank):
    if rng.random() < 0.25:
        return None
    footprint = rng.random(rng.integers(1, 5, rank)) < rng.choice([0.5, 1])
    footprint[tuple(size // 2 for size in footprint.shape)] = True
    return footprint


def for_each_label(function, labels, dtype=None):
    """`function` gives, from a label's mask, where it stays; or with a `dtype`, values."""
    result = np.zeros(labels.shape, dtype or labels.dtype.newbyteorder("="))
    for label in np.unique(labels[labels != 0]):
        found = function(labels == label)
        assert not result[found != 0].any()
        result[found != 0] = found[found != 0] if dtype else label
    return result


def holes_by_regions(labels, structure):
    padded = np.pad(labels, 1)
    regions, _ = scipy.label(padded == 0, structure)
    result = padded.astype(labels.dtype.newbyteorder("="))
    for number, box in enumerate(scipy.find_objects(regions), 1):
        if all(part.start > 0 and part.stop < size for part, size in zip(box, regions.shape, strict=True)):
            box = tuple(slice(part.start - 1, part.stop + 1) for part in box)
            region = regions[box] == number
            around = np.unique(padded[box][scipy.binary_dilation(region, structure) & ~region])
            if len(around) == 1:
                result[box][region] = around[0]
    return result[(slice(1, -1),) * labels.ndim]


@examples(40)
@given(seed=cases.seeds)
def test_erosion_and_opening(seed):
    rng, labels = random_labels(seed)
    footprint = random_footprint(rng, labels.ndim)

    def eroded(mask):
        return scipy.binary_erosion(mask, footprint, border_value=1)

    assert_same(ndimage.erode_labels(labels, footprint), for_each_label(eroded, labels))
    opened = for_each_label(lambda mask: scipy.binary_dilation(eroded(mask), footprint), labels)
    assert_same(ndimage.open_labels(labels, footprint), opened)


@examples(40)
@given(seed=cases.seeds)
def test_holes(seed):
    rng, labels = random_labels(seed)
    structure = scipy.generate_binary_structure(labels.ndim, rng.integers(1, 4))
    assert_same(ndimage.fill_label_holes(labels, structure), holes_by_regions(labels, structure))


@examples(50)
@given(seed=cases.seeds)
def test_distances(seed):
    rng, labels = random_labels(seed)
    sampling, border = rng.choice([1, 1, 0.5, 3, 0.7], labels.ndim), bool(rng.integers(2))

    def distances(mask):
        if border:
            return scipy.distance_transform_edt(np.pad(mask, 1), sampling)[(slice(1, -1),) * mask.ndim]
        return np.full(mask.shape, np.inf) if mask.all() else scipy.distance_transform_edt(mask, sampling)

    found = ndimage.distance_transform_labels(labels, sampling, border=border)
    np.testing.assert_allclose(found, for_each_label(distances, labels, float), 1e-15, strict=True)


FUNCTIONS = {
    "erosion": ndimage.erode_labels,
    "opening": lambda labels, **options: ndimage.open_labels(labels, np.ones((3, 2)), **options),
    "holes": ndimage.fill_label_holes,
    "distances": lambda labels, **options: ndimage.distance_transform_labels(
        labels, (2, 1), border=True, **options
    ),
    "signed": ndimage.distance_transform_signed,
}


@pytest.fixture
def stack():
    rng = np.random.default_rng(0)
    labels = rng.integers(-2, 3, (4, 3, 5)).repeat(6, 0).repeat(7, 2).astype(np.int16)
    return labels * (rng.random(labels.shape) < 0.95)


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_axes_leave_the_others_alone(function, stack):
    assert_same(function(stack, axes=(0, 2)), np.stack([function(stack[:, index]) for index in range(3)], 1))


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_dask_gives_the_same(function, stack):
    lazy = function(pytest.importorskip("dask.array").from_array(stack, (5, 2, 9)), axes=(0, 2))
    assert lazy.dtype == lazy.compute().dtype
    assert_same(lazy.compute(), function(stack, axes=(0, 2)))


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_an_empty_image_and_a_mask_of_pillows(function, stack):
    assert function(np.zeros((0, 4), np.uint8)).shape == (0, 4)
    mask = stack[:, 0] > 0
    assert function((mask * np.uint8(255)).view(bool)).tobytes() == function(mask).tobytes()


def test_a_structure_that_reaches_further():
    labels = [0, 0, 3, 0, 0, 0, 3, 4, 0, 0]
    assert ndimage.fill_label_holes(labels, [1, 0, 1, 0, 1]).tolist() == [0, 0, 3, 0, 3, 0, 3, 4, 0, 0]


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("labels has dtype float64", lambda: ndimage.erode_labels([1.0, 2.0])),
        ("labels has dtype float64", lambda: ndimage.fill_label_holes([1.0, 2.0])),
        ("labels has dtype float64", lambda: ndimage.distance_transform_labels([1.0, 2.0])),
        ("footprint lacks its centre", lambda: ndimage.open_labels([1, 2], [1, 0, 1])),
        ("footprint has shape", lambda: ndimage.erode_labels([1, 2], [[1]])),
        ("must be symmetric", lambda: ndimage.fill_label_holes([1, 2], [1, 1, 0])),
        ("sampling must be", lambda: ndimage.distance_transform_labels([1, 2], 0)),
        ("at least one axis", lambda: ndimage.distance_transform_signed([1, 2], axes=())),
        ("masked", lambda: ndimage.erode_labels(np.ma.masked_equal([1, 2], 2))),
    ],
)
def test_refused(message, call):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        call()
