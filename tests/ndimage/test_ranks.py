"""Median, percentile and rank filters, against SciPy and against sorting every window."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from stridewise import ndimage
from stridewise.errors import InvalidArgumentError
from stridewise.kernels.cpu.ranks import counting, merging, networks, planner, sliding
from stridewise.runtime import caches

scipy = pytest.importorskip("scipy.ndimage")

PAD_MODES = {
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "constant": "constant",
}
BODIES = {"network": networks._run_network, "counting": counting._count, "sliding": sliding._slide}


def windows_of(x, footprint, mode, cval, origin):
    """[*x.shape, taps]"""
    befores = np.array(footprint.shape) // 2 + origin
    widths = [(before, side - 1 - before) for before, side in zip(befores, footprint.shape, strict=True)]
    options = {"constant_values": np.array(cval, x.dtype)} if mode == "constant" else {}
    return sliding_window_view(np.pad(x, widths, PAD_MODES[mode], **options), footprint.shape)[..., footprint]


def by_sorting(x, percentile, footprint, mode="reflect", cval=0, origin=0, nan_policy="propagate", mask=None):
    """The values, and where a window has no candidate."""
    windows = windows_of(x, footprint, mode, cval, origin)
    hidden = windows_of(np.zeros(x.shape, bool) if mask is None else mask, footprint, mode, False, origin)
    nans = (windows != windows) & ~hidden
    skipped = hidden if nan_policy == "propagate" else hidden | nans
    count = (~skipped).sum(-1)
    rank = np.where(percentile == 100, count - 1, count * percentile / 100).astype(int)
    in_order = np.take_along_axis(windows, np.lexsort((windows, skipped)), -1)
    values = np.take_along_axis(in_order, rank[..., None], -1)[..., 0]
    if x.dtype.kind == "f":
        values[count == 0] = np.nan
        values[nans.any(-1) & (nan_policy == "propagate")] = np.nan
        values[np.isnan(x) & (nan_policy == "keep")] = np.nan
    return values, count == 0


def noise(rng, shape, dtype):
    """Values from the type's whole range, with ties and with both of its ends."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind == "f":
        x, special = rng.normal(size=shape).astype(dtype), [-np.inf, np.inf, 0, 1]
    else:
        special = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1]
        x = rng.integers(*special[:2], shape, dtype, endpoint=True)
    return np.where(rng.random(shape) < 0.2, rng.choice(np.array(special, dtype), shape), x)


def random_window(rng, ndim, longest):
    sides = np.ones(ndim, int)
    windowed = rng.permutation(ndim)[: rng.integers(1, 4)]
    sides[windowed] = rng.integers(2, longest + 1, len(windowed))
    footprint = rng.random(sides) < rng.choice([0.6, 1])
    footprint.flat[[0, -1]] = True
    origin = [int(rng.integers(-(side // 2), (side + 1) // 2)) for side in sides]
    return {"footprint": footprint, "mode": str(rng.choice(list(PAD_MODES))), "cval": 1, "origin": origin}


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


@pytest.mark.parametrize("dtype", ["uint8", "uint64", "float32", "bool"])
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
        (lambda x: ndimage.median_filter(x), "one of size and footprint"),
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


def test_a_sweep_over_windows_compiles_no_network(as_shipped, launched):
    x = noise(np.random.default_rng(7), (64, 64), "uint8")
    for size in range(2, 30):
        ndimage.median_filter(x, size)
    assert len({(launch._body, launch._variant) for launch in launched}) <= 2
    assert networks._run_network not in {launch._body for launch in launched}


def test_repeated_work_earns_a_network(as_shipped, launched):
    x = noise(np.random.default_rng(8), (1024, 1024), "uint8")
    for _ in range(200):
        ndimage.median_filter(x, 3)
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
