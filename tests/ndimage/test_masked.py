"""Masked arrays. Their expected values are SciPy's in floats, with an infinity in each void at each step."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import stridewise as sw
from stridewise import ndimage
from tests import cases, reference
from tests.cases import assert_same, examples

scipy = pytest.importorskip("scipy.ndimage")


def assert_same_masked(actual, expected):
    assert np.ma.isMaskedArray(actual)
    assert_same(np.ma.getmaskarray(actual), np.ma.getmaskarray(expected))
    assert_same(actual.filled(0), expected.filled(0))


def random_call(seed, name):
    rng = np.random.default_rng(seed)
    x = cases.image(rng, (7, 9), rng.choice(["u1", "i1", "i2", "u4", "f4", "f8"]), special=False)
    x = np.ma.array(x.round() if x.dtype.kind == "f" else x, mask=rng.random(x.shape) < 0.4)
    options = {
        "footprint": rng.random(rng.integers(1, 4, 2)) < 0.6,
        "mode": rng.choice(["reflect", "wrap", "constant"]),
    }
    options["footprint"].flat[-1] = True
    if "filter" not in name and seed % 2:
        options["structure"] = rng.integers(-200, 200, options["footprint"].shape)
    return x, {**options, "cval": 5}


def by_scipy(name, x, options):
    def step(function, image, absent):
        result = function(np.where(np.isnan(image), absent, image), **options)
        return np.where(np.isnan(image) | (result == absent), np.nan, result)

    def high(image):
        return step(scipy.maximum_filter if "filter" in name else scipy.grey_dilation, image, -np.inf)

    def low(image):
        return step(scipy.minimum_filter if "filter" in name else scipy.grey_erosion, image, np.inf)

    y = x.astype(float).filled(np.nan)
    exact = {
        "maximum_filter": high(y),
        "minimum_filter": low(y),
        "grey_dilation": high(y),
        "grey_erosion": low(y),
        "grey_opening": high(low(y)),
        "grey_closing": low(high(y)),
        "white_tophat": y - high(low(y)),
        "black_tophat": low(high(y)) - y,
        "morphological_gradient": high(y) - low(y),
        "morphological_laplace": high(y) + low(y) - 2 * y,
    }[name]
    return np.ma.array(
        np.nan_to_num(exact).clip(*reference.bounds(x.dtype)).astype(x.dtype), mask=np.isnan(exact)
    )


@pytest.mark.parametrize("name", cases.quick_if(cases.GREY_FILTERS, "grey_opening"))
@examples(30)
@given(seed=cases.seeds)
def test_grey_filters(name, seed):
    x, options = random_call(seed, name)
    expected = by_scipy(name, x, options)
    assert_same_masked(getattr(ndimage, name)(x, **options), expected)
    if x.dtype.kind == "f":
        kept = getattr(ndimage, name)(x.filled(np.nan), nan_policy="keep", **options)
        assert_same(kept, expected.filled(np.nan))


@given(st.sampled_from(cases.DTYPES), st.sampled_from([None, *cases.DTYPES]))
@examples(25)
def test_any_dtype_and_output(dtype, output):
    assume(output != reference.BFLOAT16 != dtype)  # NumPy has no fill value for it
    x = np.ma.array(np.array([0, 0, 1, 0, 0, 1], dtype), mask=[0, 0, 1, 0, 0, 0])
    expected = np.ma.array(np.array([0, 0, 0, 0, 1, 1], output or dtype), mask=x.mask)
    assert_same_masked(ndimage.morphological_gradient(x, 3, output=output), expected)


def test_nodata_stays_under_the_mask():
    x = np.ma.masked_equal(np.int16([12, -9999, 15, 14, 18]), -9999)
    eroded = ndimage.grey_erosion(x, 3)
    assert eroded.data.tolist() == eroded.filled().tolist() == [12, -9999, 14, 14, 14]
    eroded[0] = np.ma.masked
    assert x.mask.tolist() == [False, True, False, False, False]
    assert ndimage.grey_erosion(x, 3, output=x) is x and x.tolist() == [12, None, 14, 14, 14]
    with pytest.raises(sw.InvalidArgumentError, match="output is a plain array"):
        ndimage.grey_erosion(x, 3, output=np.zeros(5))


def test_nan_beside_a_mask():
    x = np.ma.array([1, np.nan, 3, 9, 2], mask=[0, 0, 0, 1, 0])
    assert str(ndimage.maximum_filter(x, 3).tolist()) == "[nan, nan, nan, None, 2.0]"
    assert ndimage.maximum_filter(x, 3, nan_policy="omit").tolist() == [1, 3, 3, None, 2]
    assert ndimage.maximum_filter(x, 3, nan_policy="keep").tolist() == [1, None, 3, None, 2]


def test_the_rolling_ball_distances_and_reconstruction():
    x = np.ma.masked_equal(np.uint8([9, 0, 8, 8, 1]), 0)
    assert ndimage.rolling_ball(x, radius=1).tolist() == [9, None, 8, 2, 1]
    assert ndimage.reconstruction([9, 9, 0, 0, 1], x).tolist() == [9, None, 1, 1, 1]
    distances, indices = ndimage.distance_transform_edt(
        np.ma.array([1, 0, 1, 0], mask=[0, 1, 0, 0]), 2, True, True
    )
    assert (distances.tolist(), indices.tolist()) == ([6, None, 2, 0], [[3, None, 3, 3]])


def test_a_masked_array_without_voids_stays_one():
    x = np.ma.array([1, 2, 3])
    assert_same_masked(ndimage.grey_dilation(x, 3), np.ma.array([2, 3, 3]))


@pytest.mark.parametrize("name", ["binary_erosion", "binary_fill_holes", "expand_labels", "h_maxima"])
def test_other_functions_refuse_one(name):
    with pytest.raises(sw.InvalidArgumentError, match="masked array"):
        getattr(ndimage, name)(np.ma.array([1, 2, 3]), *[1] * (name == "h_maxima"))
