import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import stridewise as sw
from stridewise import elements, ndimage
from tests import cases, reference
from tests.cases import assert_same, examples

scipy = pytest.importorskip("scipy.ndimage")
restoration = pytest.importorskip("skimage.restoration")

NAMES = cases.GREY_FILTERS
MODES = ["reflect", "constant", "nearest", "mirror", "wrap", "grid-mirror", "grid-constant", "grid-wrap"]
pytestmark = pytest.mark.usefixtures("either_way")


def random_call(seed, name):
    """An array, and arguments with which SciPy neither wraps nor rounds."""
    rng = np.random.default_rng(seed)
    dtype = np.dtype(["f8", "i2", "?", "f4", "u1"][seed % 5])
    rank = int(rng.integers(1, 6))
    x = rng.integers(
        0 if dtype.kind == "b" else 60,
        2 if dtype.kind == "b" else 120,
        rng.integers(3, (40, 20, 9, 6, 5)[rank - 1], rank),
    ).astype(dtype)
    axes = rng.permutation(rank)[: rng.integers(1, min(rank, 3) + 1)].tolist()
    size = rng.integers(1, 6, len(axes))
    options = {"mode": rng.choice(MODES), "cval": 1 if dtype.kind == "b" else 77.0}
    options["axes"] = None if len(axes) == rank and seed % 2 else [axis - rank * (seed % 2) for axis in axes]
    kind = rng.choice(
        ["size", "footprint", "structure", "both"][: 2 if "filter" in name or dtype.kind == "b" else 4]
    )
    if kind == "size":
        options["size"] = size.tolist()
        if rng.random() < 0.3:
            options["mode"] = rng.choice(MODES, len(axes)).tolist()
    if kind in ("footprint", "both"):
        options["footprint"] = (rng.random(size) < 0.7).astype(np.uint8)
        options["footprint"].flat[0] = 1
    if kind in ("structure", "both"):
        options["structure"] = rng.integers(-9, 10, size)
    reach = size if options["axes"] is None or axes == sorted(axes) or kind == "size" else [1] * len(axes)
    options["origin"] = [int(rng.integers(-(k // 2), (k - 1) // 2 + 1)) for k in reach]
    if kind != "size" and axes != sorted(axes):  # SciPy pairs the parity of a size with another axis's origin
        for key in options.keys() & {"footprint", "structure"}:
            options[key] = np.pad(options[key], [(0, 1 - k % 2) for k in size], "edge")
    return x, options


@pytest.mark.parametrize("name", cases.quick_if(NAMES, "white_tophat"))
@examples(50)
@given(seed=cases.seeds)
def test_against_scipy(name, seed):
    x, options = random_call(seed, name)
    assume(x.dtype != bool or name != "morphological_laplace")
    if x.dtype == bool and name == "morphological_gradient":
        expected = scipy.grey_dilation(x, **options) ^ scipy.grey_erosion(x, **options)
    elif x.dtype == np.uint8:
        expected = getattr(scipy, name)(x.astype(int), **options).clip(0, 255).astype(np.uint8)
    else:
        expected = getattr(scipy, name)(x, **options)
    assert_same(getattr(ndimage, name)(x, **options), expected)


@pytest.mark.slow
@examples(120)
@given(
    name=st.sampled_from(NAMES),
    dtype=st.sampled_from(["i1", "u1", "u2", "i4"]),
    output=st.sampled_from(["i1", "u1", "i2", "u8", "f8", "?"]),
    element=st.sampled_from([{"size": 3}, {"footprint": [1, 0, 0, 1]}, {"structure": [90, -200, 7]}]),
    cval=st.sampled_from([None, 0, -120, 250, 30000, -(2**20)]),
    seed=cases.seeds,
)
def test_only_the_output_saturates(name, dtype, output, element, cval, seed):
    """SciPy in float64 is exact on these."""
    assume("structure" not in element or "filter" not in name)
    held = (*reference.bounds(np.dtype(dtype)), *reference.bounds(np.dtype(output)))
    assume(cval is None or min(held) <= cval <= max(held))
    x = cases.image(np.random.default_rng(seed), 9, dtype)
    options = element if cval is None else {**element, "mode": "constant", "cval": cval}
    exact = getattr(scipy, name)(x.astype(float), **options)
    expected = exact != 0 if output == "?" else exact.clip(*reference.bounds(np.dtype(output))).astype(output)
    assert_same(getattr(ndimage, name)(x, output=output, **options), expected)


@pytest.mark.parametrize(
    ("x", "options", "expected"),
    [
        (np.int8([-100, 100, 0]), {}, np.int16([200, 200, 100])),
        (np.float16([-6e4, 6e4]), {}, np.float32([12e4, 12e4])),
        (np.float16([-6e4, 6e4]), {}, np.int32([120000, 120000])),
        (np.int64([2**60, 2**60 + 1]), {}, np.float64([1, 1])),
        (np.int64([-(2**63), 2**63 - 1]), {}, np.uint64([2**64 - 1] * 2)),
        (np.uint8([1, 1, 1]), {"mode": "constant", "cval": 0.25}, np.float32([0.75, 0, 0.75])),
        (np.bool_([0, 1, 1]), {"mode": "constant", "cval": 300}, np.int16([300, 1, 299])),
    ],
)
def test_a_wider_output(x, options, expected):
    for output in (expected.dtype, np.empty_like(expected)):
        assert_same(ndimage.morphological_gradient(x, 3, output=output, **options), expected)


@pytest.mark.parametrize(
    "options",
    [
        {"size": 3.0},
        {"size": (2.7, np.float32(4))},
        {"size": np.array(3)},
        {"size": (0, 3)},
        {"size": (-1, 3), "origin": 1},
        {"size": 3, "mode": "constant", "cval": np.array(7.0)},
        {"size": 3, "mode": "constant", "cval": np.True_},
    ],
    ids=str,
)
def test_every_spelling_that_scipy_takes(options):
    x = np.random.default_rng(0).normal(size=(6, 7))
    assert_same(ndimage.maximum_filter(x, **options), scipy.maximum_filter(x, **options))


@pytest.mark.parametrize("name", ["maximum_filter1d", "minimum_filter1d"])
@examples(20)
@given(size=st.integers(1, 12), axis=st.integers(-3, 2), mode=st.sampled_from(MODES[:5]), seed=cases.seeds)
def test_along_one_axis(name, size, axis, mode, seed):
    rng = np.random.default_rng(seed)
    x, origin = rng.normal(size=(4, 9, 6)), int(rng.integers(size)) - size // 2
    assert_same(
        *(getattr(library, name)(x, size, axis, None, mode, 0.5, origin) for library in (ndimage, scipy))
    )


def test_other_names_are_those_of_scipy():
    from stridewise.ndimage import zoom

    assert zoom is scipy.zoom and ndimage.gaussian_filter is scipy.gaussian_filter
    assert not hasattr(ndimage, "no_such_filter") and not hasattr(ndimage, "_nd_image")


def test_an_element_that_changes_between_calls():
    x, structure = np.zeros(1), np.ones(1)
    assert ndimage.grey_dilation(x, structure=structure) == 1
    structure[0] = 2
    assert ndimage.grey_dilation(x, structure=structure) == 2
    assert ndimage.grey_dilation(x, structure=np.ones(1)) == 1


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES[:5])
def test_large_elements(mode):
    x = np.random.default_rng(0).integers(0, 2**16, (150, 170), np.uint16)
    for options in (
        {"footprint": elements.disk(12)[1:]},
        {"size": (101, 40)},
        {"size": (1, 700)},
        {"size": (9, 1)},
    ):
        assert_same(
            ndimage.grey_opening(x, mode=mode, **options), scipy.grey_opening(x, mode=mode, **options)
        )
    assert (ndimage.maximum_filter(x, 10**9, mode=mode) == x.max()).all()


@pytest.mark.slow
@examples(150)
@given(name=st.sampled_from(NAMES), mode=st.sampled_from(MODES[:5]), seed=cases.seeds)
def test_everyday_filters_on_any_shape_and_order(name, mode, seed):
    """Large enough to be read in place, and for thin and transposed arrays to be rearranged."""
    rng = np.random.default_rng(seed)
    shape = [(300, 270), (130, 100, 3), (9000, 2), (20000, 1), (1, 20000), (3, 7000), (70, 65, 66)][seed % 7]
    x = rng.integers(0, 200, shape).astype(rng.choice(["u1", "f4"]), order=rng.choice(["C", "F"]))
    rank = len(shape) - (shape[-1] == 3)
    footprint = [elements.box(3, ndim=rank), elements.box((4, 2, 2)[:rank]), elements.diamond(2, ndim=rank)][
        rng.integers(3)
    ]
    options = {
        "footprint": footprint,
        "mode": mode,
        "cval": 77,
        "axes": range(rank),
        "origin": rng.integers(-1, 1, rank),
    }
    expected = (
        getattr(scipy, name)(x.astype(float), **options).clip(*reference.bounds(x.dtype)).astype(x.dtype)
    )
    output = [None, np.empty_like(x), np.empty(shape, x.dtype)][rng.integers(3)]
    actual = getattr(ndimage, name)(x, output=output, **options)
    assert_same(actual, expected)
    assert actual.flags.c_contiguous if output is None else actual is output


def test_a_box_over_more_than_three_axes_and_no_axes():
    x = np.random.default_rng(0).normal(size=(4, 5, 3, 4, 6))
    assert_same(ndimage.grey_closing(x, 2), scipy.grey_closing(x, 2))
    assert_same(ndimage.maximum_filter(x, 3, axes=()), x)
    assert ndimage.grey_erosion(x[:0], 3).shape == x[:0].shape


def test_output():
    x, structure = np.uint8([[0, 250, 3]]), [[0.5, 10, 0]]
    assert_same(
        ndimage.grey_dilation(x, structure=structure, output=float),
        scipy.grey_dilation(x.astype(float), structure=structure),
    )
    assert ndimage.maximum_filter(np.array([-1.5, 0, 2.7, 1e9]), 1, output=np.int8).tolist() == [
        -1,
        0,
        2,
        127,
    ]
    out = np.zeros((1, 6), np.int32)[:, ::2]
    assert ndimage.white_tophat(x, 2, output=out) is out and out.tolist() == scipy.white_tophat(x, 2).tolist()
    assert ndimage.minimum_filter(x, 2, output=x) is x and x.tolist() == [[0, 0, 3]]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("nan_policy", ["propagate", "keep"])
def test_the_output_may_be_the_input(name, nan_policy):
    x = np.random.default_rng(0).normal(size=(5, 6))
    expected = getattr(scipy, name)(x, 3)
    assert_same(getattr(ndimage, name)(x, 3, output=x, nan_policy=nan_policy), expected)


def test_where_the_contract_holds_instead():
    assert ndimage.grey_dilation([0, 0, 1, 0, 0], footprint=[1, 1, 0]).tolist() == [0, 1, 1, 0, 0]
    assert ndimage.grey_dilation(np.uint8([250]), structure=[10]).tolist() == [255]
    assert ndimage.grey_opening(np.uint8([3, 3, 3]), structure=[0, 10, 0]).tolist() == [3, 3, 3]
    assert ndimage.grey_erosion([2**53 + 1] * 3, 3).tolist() == [2**53 + 1] * 3
    assert ndimage.morphological_gradient(np.int8([-128, 127]), 3).tolist() == [127, 127]
    assert np.isnan(ndimage.maximum_filter([1, np.nan, 3], 3)).all()
    assert ndimage.maximum_filter([1, np.nan, 3], 3, nan_policy="omit").tolist() == [1, 3, 3]
    assert np.isnan(ndimage.maximum_filter([1.0, 2, 3], 3, mode="constant", cval=np.nan)).tolist() == [
        True,
        False,
        True,
    ]


@pytest.mark.parametrize("seed", range(6))
def test_the_conventions_of_the_numpy_api(seed):
    rng = np.random.default_rng(seed)
    x, w = rng.normal(size=(9, 8)), rng.normal(size=rng.integers(1, 5, 2))
    options = {"structure": np.flip(w), "mode": "constant"}
    assert_same(
        sw.dilation(x[None, ..., None], w)[0, ..., 0], scipy.grey_dilation(x, cval=-np.inf, **options)
    )
    assert_same(
        sw.erosion(x[None, ..., None], w)[0, ..., 0],
        scipy.grey_erosion(x, cval=np.inf, origin=[k % 2 - 1 for k in w.shape], **options),
    )


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "f8"])
@pytest.mark.parametrize(("shape", "radius"), [((40, 37), 6), ((9, 30), 12.5), ((60,), 100), ((8, 9, 10), 3)])
def test_rolling_ball(dtype, shape, radius):
    x = np.random.default_rng(0).uniform(0, 30, shape).astype(dtype)
    kernel = restoration.ellipsoid_kernel((4, 7, 3)[: len(shape)], 20)
    for options in ({"radius": radius}, {"kernel": kernel}):
        assert_same(ndimage.rolling_ball(x, **options), restoration.rolling_ball(x, **options))
    old_spelling = ndimage.rolling_ball(x, radius=np.array(radius), num_threads=1)
    assert_same(old_spelling, restoration.rolling_ball(x, radius=radius))


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("one of size", {}),
        ("size must be one value", {"size": (1, 2, 3)}),
        ("size must be a finite number", {"size": np.inf}),
        ("footprint has shape", {"footprint": [1, 1]}),
        ("all zeros", {"footprint": [[0]]}),
        ("origin", {"size": 3, "origin": 2}),
        ("mode must be one of", {"size": 3, "mode": "edge"}),
        ("same on every axis", {"footprint": np.eye(2), "mode": ["wrap", "nearest"]}),
        ("axes", {"size": 3, "axes": (0, -2)}),
        ("cval", {"size": 3, "mode": "constant", "cval": np.nan}),
        ("whole", {"structure": [[0.5]]}),
        ("output has shape", {"size": 3, "output": np.zeros(2)}),
        ("output has dtype", {"size": 3, "output": complex}),
    ],
)
def test_refused(message, options):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        ndimage.grey_dilation(np.zeros((4, 4), int), **options)


def test_a_bool_image_takes_no_heights():
    with pytest.raises(sw.InvalidArgumentError, match="as footprint"):
        ndimage.grey_opening(np.ones(4, bool), structure=[True, True])
