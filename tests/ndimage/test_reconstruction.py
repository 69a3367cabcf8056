import numpy as np
import pytest
from hypothesis import given

import stridewise as sw
from stridewise import ndimage
from tests import cases
from tests.cases import assert_same, examples

morphology = pytest.importorskip("skimage.morphology")


def random_image(rng):
    rank = int(rng.integers(1, 4))
    x = rng.integers(0, rng.choice([4, 100]), rng.integers(2, (300, 70, 18)[rank - 1], rank))
    return x.astype(rng.choice(["u1", "i2", "i8", "f4", "f8", ">u2"]), order=rng.choice(["C", "F"]))


def random_call(seed):
    rng = np.random.default_rng(seed)
    mask, by_erosion = random_image(rng), rng.random() < 0.5
    start = np.where(rng.random(mask.shape) < 0.03, mask, mask.max() if by_erosion else 0)
    options = {"method": "erosion" if by_erosion else "dilation"}
    if rng.random() < 0.6:
        size = rng.choice([3, 3, 5], mask.ndim)
        options["footprint"] = rng.random(size) < 0.5
    return start.astype(rng.choice([mask.dtype.str, mask.dtype.str, "f8", "i4"])), mask, options


@examples(40)
@given(seed=cases.seeds)
def test_against_scikit_image(seed):
    start, mask, options = random_call(seed)
    before = start.copy()
    assert_same(*(library.reconstruction(start, mask, **options) for library in (ndimage, morphology)))
    assert_same(start, before)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:possible precision loss")
@pytest.mark.parametrize("name", ["h_maxima", "h_minima"])
@examples(80)
@given(seed=cases.seeds)
def test_extrema(name, seed):
    rng = np.random.default_rng(seed)
    x, h = random_image(rng), [1, 2, 2.0, 0.3, 30, 101][rng.integers(6)]
    x = x / 10 if x.dtype.kind == "f" else x
    footprint = None if seed % 2 else rng.random([3] * x.ndim) < 0.7
    assert_same(*(getattr(library, name)(x, h, footprint) for library in (ndimage, morphology)))


def test_an_offset_moves_the_centre():
    mask, footprint = np.random.default_rng(0).random((9, 8)), np.array([[1, 0], [1, 1]])
    centred = morphology.reconstruction(mask - 0.3, mask, footprint=np.pad(footprint, [(1, 0), (0, 1)]))
    assert_same(ndimage.reconstruction(mask - 0.3, mask, footprint=footprint, offset=(0, 1)), centred)


def test_extrema_of_integers_are_exact():
    assert ndimage.h_maxima(np.int8([-128, 127, -128, 126]), 255).tolist() == [0, 1, 0, 0]
    assert ndimage.h_minima(np.uint64([2, 1, 2, 0]) + np.uint64(2**63), 2).tolist() == [0, 0, 0, 1]
    assert ndimage.h_minima([True, False], 1).tolist() == [0, 1]


def test_a_stack_of_any_rank_with_a_flat_footprint():
    mask = np.random.default_rng(0).random((2, 7, 3, 8, 2))
    options = {"footprint": np.ones((1, 3, 1, 3, 1))}
    result = ndimage.reconstruction(mask - 0.3, mask, **options)
    assert_same(
        result[1, :, 2, :, 0], morphology.reconstruction(mask[1, :, 2, :, 0] - 0.3, mask[1, :, 2, :, 0])
    )


def test_a_void_blocks_and_stays():
    result = ndimage.reconstruction([5, 0, 0, 0], [5, 6, np.nan, 7], nan_policy="keep")
    assert_same(result, np.array([5, 5, np.nan, 0]))


X = np.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("seed is 1.0 where mask is 0.0", lambda: ndimage.reconstruction(X + 1, X)),
        ("nowhere be below", lambda: ndimage.reconstruction(X - 1, X, "erosion")),
        ("mask holds NaN", lambda: ndimage.reconstruction(X, X * np.nan)),
        ("mask has shape", lambda: ndimage.reconstruction(X, X.T)),
        ("method must be", lambda: ndimage.reconstruction(X, X, "opening")),
        ("an odd size", lambda: ndimage.reconstruction(X, X, footprint=X)),
        ("offset must be", lambda: ndimage.reconstruction(X, X, footprint=X, offset=(2, 0))),
        ("at most 3 are served", lambda: ndimage.reconstruction(*np.ones((2,) * 5))),
        ("h must be", lambda: ndimage.h_maxima(X, 0)),
        ("must be finite", lambda: ndimage.h_minima(X * np.nan, 1)),
        ("distance must be", lambda: ndimage.expand_labels(X, -1)),
        ("mask has dtype", lambda: sw.reconstruction(X[None], X[None].astype("f4"), data_format="NWC")),
        ("spacing must be", lambda: sw.distance_transform(X[None], spacing=0, data_format="NWC")),
    ],
)
def test_refused(message, call):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        call()
