"""Each search algorithm, forced, for every dtype and NaN policy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stridewise as sw
from stridewise import elements
from stridewise.geometry import blocks
from stridewise.kernels.cpu import allocate
from stridewise.kernels.cpu.scatter_gather import collecting, ties
from stridewise.kernels.cpu.search import entry, planes, planner, rows
from tests import cases, reference
from tests.cases import assert_same, check_case, examples
from tests.conformance import COMPOSITES

BOX, HOLED = np.ones((3, 5), bool), np.bool_([[0, 1, 1, 1, 1], [1, 0, 0, 1, 1], [0, 0, 1, 0, 0]])
SLOPE = np.where(HOLED, np.arange(5.0), -np.inf)
# For each algorithm, elements and geometry that it serves.
SERVED = {
    "every_tap": [(HOLED, {"strides": 2}), (SLOPE, {})],
    "direct": [(BOX, {"strides": (1, 2)}), (HOLED, {"rates": 2})],
    "box": [(BOX, {}), (BOX, {"strides": (1, 2), "rates": (2, 1)})],
    "by_axes": [(BOX, {}), (BOX, {"strides": (1, 2), "rates": (2, 1)})],
    "chords": [(HOLED, {"rates": 2}), (HOLED.T, {"strides": (1, 2), "padding": [(0, 3), (6, 0)]})],
    "rows": [(BOX[1:], {"rates": (1, 2)}), (elements.disk(2), {"padding": [(0, 3), (4, 0)]})],
    "any_shape": [(BOX, {"rates": (2, 1)}), (np.kron(HOLED, np.ones((2, 2), bool)), {})],
    "keyed": [(BOX, {"strides": (1, 2)}), (HOLED, {"rates": (3, 2), "padding": [(0, 9), (6, 0)]})],
    "pruned": [(SLOPE, {}), (np.kron(SLOPE, np.ones((3, 2))) - np.eye(9, 10), {})],
}
FINDS_WINNERS = ("every_tap", "direct", "keyed")


@pytest.mark.parametrize("algorithm", SERVED)
@pytest.mark.parametrize("nan_policy", ["propagate", "omit"])
@pytest.mark.parametrize("dtype", cases.quick_if(cases.DTYPES, "f4"))
def test_against_the_plain_loops(algorithm, dtype, nan_policy, force, monkeypatch):
    if algorithm == "pruned" and (dtype.kind == "b" or (dtype.kind in "iu" and dtype.itemsize == 8)):
        pytest.skip("bools have no heights, and 128-bit sums are not pruned")
    monkeypatch.setattr(entry, "_PRUNED_TAPS", 1)
    rng = np.random.default_rng(dtype.num)
    for op, (element, geometry) in zip(
        ["dilation", "erosion"][:: rng.choice([1, -1])], SERVED[algorithm], strict=True
    ):
        taken, x = force(algorithm), cases.image(rng, (1, 6, 24, 3), dtype)
        if dtype in cases.FLOATS and (algorithm, nan_policy, op) != ("pruned", "propagate", "erosion"):
            x[0, :3, :5, 0] = x[0, 5, 9] = np.nan
        element = element > -np.inf if dtype.kind == "b" and element.dtype != bool else element
        case = cases.WindowCase(op, x, element, {**geometry, "nan_policy": nan_policy}, False, rng)
        if algorithm in FINDS_WINNERS:
            check_case(case)
            assert any(request.with_winners for request in taken)
        else:
            assert_same(getattr(sw, op)(x, element, **case.options), case.expected.values)
            assert taken


def aligned(dtype):
    """Memory that can be streamed to: it starts a cache line, and its pages exist."""
    array = allocate((2**20,), dtype)
    array[...] = 0
    return array


def same_as_every_tap(force, algorithm, call):
    """The general kernel is checked against the plain loops above, and can serve larger cases."""
    force("every_tap")
    expected = call()
    taken = force(algorithm)
    assert_same(call(), expected)
    assert taken


@pytest.mark.slow
@examples(40)
@given(seed=cases.seeds, rank=st.integers(1, 3), dtype=st.sampled_from(["f4", "f4", "u1", "f2", "f8"]))
def test_rows_on_many_bands_and_chunks(force, seed, rank, dtype):
    rng = np.random.default_rng(seed)
    shape = (2, *[(70_000,), (rng.integers(2, 150), 1100), (5, 9, 80)][rank - 1], rng.choice([1, 3]))
    x = cases.image(rng, shape, dtype, special=False)
    x.flat[rng.integers(0, x.size, 3)] = np.nan if x.dtype.kind == "f" else 0
    element = (
        elements.box(rng.integers(1, 4, rank) + 1)
        if seed % 2
        else elements.diamond(1 + seed % 4 // 2, ndim=rank)
    )
    options = {"data_format": cases.FORMATS[rank, False], "nan_policy": rng.choice(["propagate", "omit"])}
    same_as_every_tap(force, "rows", lambda: (sw.dilation, sw.erosion)[seed % 3 % 2](x, element, **options))


@pytest.mark.parametrize("name", COMPOSITES)
@pytest.mark.parametrize("dtype", cases.quick_if(cases.DTYPES, "u1"))
def test_fused_steps(name, dtype, monkeypatch, planned):
    fused, launch = [], planner.rows_launch
    monkeypatch.setattr(planner, "rows_launch", lambda *args: fused.append(launch(*args)) or fused[-1])
    sw.empty_cache()
    rng = np.random.default_rng([dtype.num, len(name)])
    x, element = (
        cases.image(rng, (1, 23, 24, 3), dtype),
        (np.ones((4, 2), bool), elements.disk(1))[rng.integers(2)],
    )
    nan_policy = rng.choice(["propagate", "omit"])
    actual = getattr(sw, name)(x, element, nan_policy=nan_policy)
    assert_same(actual, reference.composite(name, x, element, nan_policy=nan_policy))
    assert any(fused)


@pytest.mark.parametrize(
    "element",
    [elements.line(37, angle=angle) for angle in (45, 90, 135, 70)]
    + [elements.line(size) for size in ((9, 9, 9), (9, -9, 9), (9, 1, -9), (11, 2, 3))],
)
@pytest.mark.parametrize("rate", [1, 2])
def test_chords_in_every_direction(element, rate, force):
    element = np.pad(element, 1)
    x = np.random.default_rng(0).standard_normal(
        (1, *[(90, 100), (20, 21, 40)][element.ndim - 2], 2), np.float32
    )
    same_as_every_tap(force, "chords", lambda: sw.erosion(x, element, rates=rate))


@pytest.mark.slow
@examples(40)
@given(seed=cases.seeds, rank=st.integers(1, 3), dtype=st.sampled_from(["f4", "u1", "f2", "i4", "f8"]))
def test_pruning_on_rough_and_smooth_data(force, seed, rank, dtype):
    rng = np.random.default_rng(seed)
    shape, radius = [((3000,), 300), ((70, 90), 13 + seed % 30), ((12, 20, 30), 5 + seed % 3)][rank - 1]
    x = rng.normal(size=(1, *shape, 2)).cumsum(-2) * rng.choice([0.1, 3, 30]) + 100
    x = x.clip(0, 255).astype(dtype)
    heights = elements.paraboloid(radius, curvature=rng.choice([0.01, 0.5]), ndim=rank)
    heights = np.round(heights + rng.normal(size=heights.shape) * rng.choice([0, 5])) - 1
    options = {
        "data_format": cases.FORMATS[rank, False],
        "padding": ["SAME", [(radius * 2 + 3,) * 2] * rank][seed % 5 == 0],
    }
    same_as_every_tap(force, "pruned", lambda: (sw.dilation, sw.erosion)[seed % 2](x, heights, **options))


@pytest.mark.slow
@examples(40)
@given(seed=cases.seeds, dtype=st.sampled_from(cases.DTYPES))
def test_keys_on_any_geometry(force, seed, dtype):
    taken, case = force("keyed"), cases.window_case(seed, dtype)
    # Keys serve a flat element that all channels share.
    footprint = case.rng.random(case.element.shape[: case.x.ndim - 2]) < (1 if case.op == "max_pool" else 0.7)
    check_case(cases.WindowCase(case.op, case.x, footprint, case.geometry, case.channels_first, case.rng))
    assert any(request.with_winners for request in taken)


def test_keys_give_values_too(force):
    torch, swt = pytest.importorskip("torch"), pytest.importorskip("stridewise.torch")
    for dtype in ("f4", "f2", "f8", "i1", "u1", "i8"):
        taken, x = (
            force("keyed"),
            torch.from_numpy(cases.image(np.random.default_rng(0), (3, 2, 500, 400), dtype, False)),
        )
        expected = torch.nn.MaxPool2d(5, 2, 2, return_indices=True)(x.double())
        values, indices = swt.MaxPool2d(5, 2, 2, return_indices=True)(x)
        assert taken and torch.equal(values.double(), expected[0])
        assert dtype == "i8" or torch.equal(indices, expected[1])


@pytest.mark.parametrize("seed", cases.quick_if(range(24), 0, 1))
def test_ties_that_inputs_collect(seed, monkeypatch):
    monkeypatch.setattr(ties, "scatter_ties_by_outputs", None)
    rng, dtype = np.random.default_rng(seed), cases.DTYPES[seed % 13]
    x = cases.image(rng, (2, 7, 35, 1 + seed % 3), dtype)
    padding = ["SAME", "VALID", [(2, 0), (1, 3)]][seed // 2 % 3]
    geometry = {
        "strides": 1,
        "rates": 1 + seed // 12,
        "padding": padding,
        "nan_policy": ["propagate", "omit"][seed % 2],
    }
    check_case(cases.WindowCase("max_pool", x, np.ones((3, 4), bool), geometry, seed % 5 == 0, rng))


def test_ties_add_in_the_same_order_either_way(monkeypatch):
    x, grad = np.random.default_rng(0).standard_normal((2, 1, 40, 90, 1), np.float32)
    options = {"ksize": 9, "strides": 1, "padding": "SAME", "ties": "all"}
    collected = sw.max_pool_grad(x.round(), grad, **options)
    monkeypatch.setattr(ties, "_MIN_TAPS", np.inf)
    assert_same(collected, sw.max_pool_grad(x.round(), grad, **options))


@pytest.mark.parametrize("dtype", cases.quick_if(cases.DTYPES, "f4"))
def test_lanes_across_volumes(dtype, force):
    taken, rng = force("direct"), np.random.default_rng(dtype.num)
    x = cases.image(rng, (1, 9, 11, 7), dtype)
    check_case(
        cases.WindowCase("max_pool", x, np.ones((3, 4), bool), {"strides": 3, "padding": "SAME"}, True, rng)
    )
    assert taken


@pytest.mark.parametrize("seed", cases.quick_if(range(16), 0))
def test_wide_pixels_collect_their_gradient(seed, monkeypatch, planned):
    monkeypatch.setattr(collecting, "scatter_by_outputs", None)
    monkeypatch.setattr(collecting, "STREAMED_BYTES", seed % 2 * 2**60)
    monkeypatch.setattr(blocks, "PIECE_OUTPUTS", 2 ** (9 + seed))
    rng = np.random.default_rng(seed)
    x = cases.image(rng, (1, 13, 4, 5, (64, 21, 16)[seed % 3]), cases.FLOATS[seed // 4])
    geometry = {
        "strides": (2, 3, rng.choice([1, 2])),
        "padding": ["SAME", "VALID", [(3, 0), (0, 2), (1, 1)]][seed % 3],
    }
    case = cases.WindowCase("max_pool", x, np.ones((3, 2, 3), bool), geometry, False, rng)
    out = aligned(x.dtype)[seed // 2 % 2 :][: x.size].reshape(x.shape)  # aligned or not
    assert_same(
        sw.max_pool_grad(x, case.grad, (3, 2, 3), out=out, **geometry), case.expected.grad_input(case.grad)
    )
    sw.empty_cache()


@pytest.mark.parametrize("offset", [0, 1])
def test_rows_that_are_streamed(offset, force, monkeypatch, launched):
    monkeypatch.setattr(rows, "STREAMED_BYTES", 0)
    taken, x = force("rows"), np.random.default_rng(0).standard_normal((1, 30, 64, 1), np.float32)
    out = aligned(x.dtype)[offset:][: x.size].reshape(x.shape)
    assert_same(sw.dilation(x, BOX, out=out), reference.Search(x, BOX).values)
    assert taken and [launch._variant.streams for launch in launched] == [True]


@pytest.mark.parametrize("seed", cases.quick_if(range(39), 0, 1, 5))
def test_planes_that_windows_share(seed, force, monkeypatch):
    """With several bands and slabs, and windows that overhang each edge."""
    monkeypatch.setattr(planes, "_RING_BYTES", 2**12)
    monkeypatch.setattr(planes, "_CYCLES_PER_TASK", 1)
    rng, dtype, taken = np.random.default_rng(seed), cases.DTYPES[seed % 13], force("planes")
    channels = 64 // dtype.itemsize + int(rng.integers(0, 3))
    x = cases.image(rng, (1, int(rng.integers(3, 8)), 4, 4, channels), dtype)
    if dtype in cases.FLOATS and seed > 12:
        x[0, :3, :3, :3, 1] = x[0, -1, 2, 1] = np.nan
    size = (int(rng.choice([1, 2, 3, 3])), 3, int(rng.integers(2, 4)))
    geometry = {
        "strides": (int(rng.integers(1, 3)), 2, int(rng.integers(1, 4))),
        "padding": ["SAME", "VALID", [(size[0] - 1, 0), (0, 2), (1, 1)]][rng.integers(3)],
        "nan_policy": ["propagate", "omit"][seed // 26],
    }
    op = ["max_pool", "erosion"][seed % 2]
    check_case(cases.WindowCase(op, x, np.ones(size, bool), geometry, False, rng))
    is_too_wide = dtype.kind in "iu" and dtype.itemsize == 8  # with winners, they are compared in 128 bits
    assert {request.with_winners for request in taken} == ({False} if is_too_wide else {False, True})
