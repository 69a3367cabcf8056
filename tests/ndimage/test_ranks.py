"""The arguments, voids and errors of the median, percentile and rank filters."""

import numpy as np
import pytest

from stridewise import ndimage
from stridewise.errors import InvalidArgumentError
from tests.rank_reference import PAD_MODES, by_sorting, noise, random_window, windows_of

scipy = pytest.importorskip("scipy.ndimage")


@pytest.mark.parametrize("dtype", ["uint8", "float32", "bool", "uint64"])
def test_masked_items_are_no_candidates(dtype, as_shipped):
    rng = np.random.default_rng(2)
    for _ in range(8):
        x = noise(rng, (9, 14), dtype)
        mask = rng.random(x.shape) < 0.5
        options = random_window(rng, 2, 4)
        if dtype == "float32":
            x[rng.random(x.shape) < 0.05] = np.nan
            options["nan_policy"] = str(rng.choice(["propagate", "omit"]))
        result = ndimage.median_filter(np.ma.masked_array(x, mask), **options)
        values, _ = by_sorting(x, 50, mask=mask, **options)
        all_hidden = windows_of(mask, options["footprint"], options["mode"], False, options["origin"]).all(-1)
        np.testing.assert_array_equal(result.mask, mask | all_hidden)
        np.testing.assert_array_equal(result.compressed(), values[~result.mask], strict=True)


@pytest.mark.parametrize("mode", PAD_MODES)
def test_dask_gives_what_memory_gives(mode, as_shipped):
    da = pytest.importorskip("dask.array")
    rng = np.random.default_rng(3)
    x = noise(rng, (13, 17), "float32")
    x[rng.random(x.shape) < 0.1] = np.nan
    mask = rng.random(x.shape) < 0.3
    options = random_window(rng, 2, 7) | {"mode": mode, "nan_policy": "omit"}
    chunks = ((1, 5, 7), (9, 0, 2, 6))
    result = ndimage.median_filter(da.from_array(x, chunks), **options)
    assert result.chunks == chunks
    np.testing.assert_array_equal(result.compute(), by_sorting(x, 50, **options)[0], strict=True)
    masked = ndimage.median_filter(da.ma.masked_array(da.from_array(x, 7), mask), **options).compute()
    assert masked.mask[mask].all()
    np.testing.assert_array_equal(
        masked.compressed(), by_sorting(x, 50, mask=mask, **options)[0][~masked.mask]
    )


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("uint8", {"size": (3, 4), "axes": (2, 0), "origin": (1, -1)}),
        ("uint8", {"size": (2, 3, 5), "axes": (2, 0, 1), "origin": (0, 1, -2)}),
        ("uint8", {"footprint": [[2, 0, 0.5], [1, 1, 0]], "axes": (-1, 1), "mode": "grid-wrap"}),
        ("uint8", {"size": 3, "mode": "constant", "cval": 99.5, "output": "float32"}),
        ("uint8", {"size": 1}),
        (">i2", {"size": 3, "output": np.float64}),
        ("int16", {"size": 3, "output": np.int64}),
        ("float32", {"size": 3, "output": np.uint8}),
    ],
)
def test_arguments_are_scipys(dtype, options, as_shipped):
    x = np.random.default_rng(5).uniform(0, 200, (8, 7, 6)).astype(dtype).T
    rank = 0 if options.get("size") == 1 else -2
    for name, arguments in [("median", ()), ("rank", (rank,)), ("percentile", (-70,))]:
        ours, theirs = (
            getattr(module, f"{name}_filter")(x, *arguments, **options) for module in (ndimage, scipy)
        )
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_calls_that_scipy_took_keep_working(as_shipped):
    x = np.random.default_rng(6).random((4, 5, 6, 7), np.float32)
    np.testing.assert_array_equal(ndimage.median_filter(x, 2), scipy.median_filter(x, 2))
    image = x[0, 0]
    for rank in (0, -1):  # only these may have a mode for each axis
        options = {"size": 3, "mode": ["wrap", "constant"]}
        np.testing.assert_array_equal(
            ndimage.rank_filter(image, rank, **options), scipy.rank_filter(image, rank, **options)
        )
    expected = scipy.median_filter(image, 3)
    with pytest.warns(UserWarning, match="ignoring size") as caught:
        np.testing.assert_array_equal(ndimage.median_filter(image, 5, np.ones((3, 3))), expected)
    assert [warning.filename for warning in caught] == [__file__]
    np.testing.assert_array_equal(ndimage.rank_filter(np.ma.masked_array(image), 4, 3), expected)
    out = np.empty_like(image)
    assert ndimage.median_filter(pytest.importorskip("dask.array").from_array(image), 3, output=out) is out
    np.testing.assert_array_equal(out, expected)
    assert ndimage.median_filter(image, 3, output=image) is image
    np.testing.assert_array_equal(image, expected)
    assert ndimage.median_filter(np.ones((0, 4)), 3).shape == (0, 4)
    assert ndimage.median_filter(2.5, 3) == 2.5
    assert ndimage.median_filter(np.ones((5, 5), int), 3, mode="constant", cval=np.nan)[2, 2] == 1


def test_nan_spreads_on_four_axes_too():
    x = np.zeros((5,) * 4)
    x[2, 2, 2, 2] = np.nan
    np.testing.assert_array_equal(ndimage.median_filter(x, 3), np.pad(np.full((3,) * 4, np.nan), 1))


def test_integers_stay_exact_in_another_type(as_shipped):
    x = np.array([1, 3, 2, 9], np.uint64) + 2**62
    assert (ndimage.median_filter(x, 3, output=np.int64) - 2**62).tolist() == [1, 2, 3, 9]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ndimage.median_filter(x[None, None]), "one of size and footprint"),
        (lambda x: ndimage.median_filter(x, 2**14), r"at most 2\*\*27"),
        (lambda x: ndimage.median_filter(x, 3, mode=["wrap", "mirror"]), "mode must be the same"),
        (lambda x: ndimage.median_filter(x, 3, origin=2), "origin must lie inside"),
        (lambda x: ndimage.median_filter(x[None, None], 2, nan_policy="omit"), "at most three axes"),
        (lambda x: ndimage.percentile_filter(x, 101, 3), "percentile must be .* got 101"),
        (lambda x: ndimage.percentile_filter(x, np.nan, 3), "percentile must be .* got nan"),
        (lambda x: ndimage.rank_filter(x, 9, 3), "rank must be from -9 to 8"),
        (lambda x: ndimage.rank_filter(x, 1.0, 3), "rank must be an integer"),
        (lambda x: ndimage.rank_filter(np.ma.masked_equal(x, 1), 1, 3), "input has a mask"),
    ],
)
def test_errors(call, message):
    with pytest.raises(InvalidArgumentError, match=message):
        call(np.eye(4))
