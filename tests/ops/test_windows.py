"""The contract's examples, properties that need no oracle, and awkward arrays."""

import tracemalloc

import numpy as np
import pytest

import stridewise as sw
from stridewise.engine import recipes
from stridewise.engine.numpy.prepared import compute
from stridewise.ops import morphology
from tests import cases, reference
from tests.cases import assert_same

T, F, NAN, INF = True, False, np.nan, np.inf


def on_row(function, x, *arguments, **options):
    return function(np.asarray(x)[None, None], *arguments, data_format="NCW", **options)[0, 0]


@pytest.mark.parametrize(
    ("function", "x", "operand", "options", "expected"),
    [
        (sw.dilation, [0, 0, 1, 0, 0], [T, T], {}, [0, 1, 1, 0, 0]),
        (sw.opening, [0, 0, 9, 9, 0, 0], [T, T], {}, [0, 0, 9, 9, 0, 0]),
        (sw.dilation, [0, 0, 1, 0, 0], [T, T, F], {}, [0, 0, 1, 1, 0]),
        (sw.dilation, [0, 5e4, 0], [T, F, T], {}, [5e4, 0, 5e4]),
        (sw.dilation, [F, F, T, F, F], [T, T, T], {}, [F, T, T, T, F]),
        (sw.erosion, [2**53 + 1] * 3, [T, T, T], {}, [2**53 + 1] * 3),
        (sw.erosion, [2**53 + 1], [-2.0], {}, [2**53 + 3]),
        (sw.dilation, np.uint8([250]), [10], {}, [255]),
        (sw.dilation, np.uint8([1, 2, 3]), [100, 0, 0], {}, [2, 101, 102]),
        (sw.dilation, np.uint8([1, 2]), [1e300], {}, [255, 255]),
        (sw.erosion, np.int8([-128, 5]), [T, T], {}, [-128, 5]),
        (sw.opening, np.uint8([3, 3, 3]), [0, 10, 0], {}, [3, 3, 3]),
        (sw.dilation, [0, 5, 0], [1, 0, 2], {}, [7, 5, 6]),
        (sw.dilation, [INF, 1.0], [-INF, 0], {}, [1, -INF]),
        (sw.max_pool, [-1, -2, -3], 2, {"padding": "same"}, [-1, -3]),
        (sw.max_pool, range(1, 9), 2, {"strides": 4, "padding": "SAME"}, [2, 6]),
        (sw.max_pool, [1, 5, 2], 10**9, {"strides": 1, "padding": "SAME"}, [5, 5, 5]),
        (sw.dilation, [1, 5, 2], [9, 3, 9], {"rates": 10**9}, [4, 8, 5]),
        (sw.max_pool, [1, 5, 2], 2, {"strides": 10**12}, [5]),
    ],
)
def test_examples(function, x, operand, options, expected):
    assert_same(on_row(function, x, operand, **options), np.array(expected, np.asarray(x).dtype))


def test_nan_does_not_depend_on_the_lane():
    x = np.tile(np.array([1, NAN, 3])[None, :, None], 17)
    options = {"strides": 1, "padding": "SAME", "data_format": "NWC"}
    assert np.isnan(sw.max_pool(x, 3, **options)).all()
    assert (sw.max_pool(x, 3, nan_policy="omit", **options)[0].T == [1, 3, 3]).all()


@pytest.mark.parametrize(
    ("x", "options", "expected"),
    [
        ([1.0, 3, 3], {}, [0, 1, 0]),
        ([1.0, 3, 3], {"ties": "all"}, [0, 1, 1]),
        ([1.0, NAN, NAN], {}, [0, 1, 0]),
        ([NAN] * 3, {"nan_policy": "omit"}, [0, 0, 0]),
        ([-INF] * 2, {"padding": [(1, 0)]}, [1, 0]),
        (np.uint8([0, 0]), {"padding": [(1, 0)]}, [1, 0]),
    ],
)
def test_who_is_paid(x, options, expected):
    assert on_row(sw.max_pool_grad, x, [[[1]]], 3, **options).tolist() == expected


@pytest.mark.parametrize("op", ["dilation", "erosion"])
@pytest.mark.parametrize("seed", range(4))
def test_finite_differences(op, seed):
    rng = np.random.default_rng(seed)
    x, dx = rng.normal(size=(2, 2, 9, 8, 3))
    w, dw = rng.normal(size=(2, 3, 2, (1, 3)[seed % 2]))
    options = {"strides": (1 + seed // 2, 1), "rates": (1, 2)}
    forward, step = getattr(sw, op), 1e-7
    grad = rng.normal(size=forward(x, w, **options).shape)
    for kind, vx, vw, direction in (("input", dx, 0, dx), ("element", 0, dw, dw)):
        change = forward(x + step * vx, w + step * vw, **options) - forward(
            x - step * vx, w - step * vw, **options
        )
        gradient = getattr(sw, f"{op}_grad_{kind}")(x, w, grad, **options)
        assert np.vdot(gradient, direction) == pytest.approx(np.vdot(change, grad) / (2 * step), rel=1e-5)


def test_scatter_and_gather_are_adjoint():
    rng = np.random.default_rng(0)
    x, v = rng.normal(size=(2, 2, 7, 8, 9, 3))
    attrs = {"ksize": [1, 3, 2, 3, 1], "strides": [1, 2, 1, 2, 1], "padding": "SAME"}
    y = sw.raw_ops.MaxPool3D(input=x, **attrs)
    u, attrs = rng.normal(size=y.shape), {"orig_input": x, "orig_output": y, **attrs}
    scattered, gathered = (
        sw.raw_ops.MaxPool3DGrad(grad=u, **attrs),
        sw.raw_ops.MaxPool3DGradGrad(grad=v, **attrs),
    )
    assert np.vdot(scattered, v) == pytest.approx(np.vdot(u, gathered), rel=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_openings_are_true_ones(seed):
    case = cases.window_case(seed, np.dtype(np.int16), "dilation", rank=2)
    x = case.x // 4
    element = (
        case.element
        if case.element.dtype == bool
        else np.where(np.isinf(case.element), -INF, np.nan_to_num(case.element) % 7)
    )
    opened, closed = sw.opening(x, element), sw.closing(x, element)
    assert (opened <= x).all() and (closed >= x).all()
    assert_same(sw.opening(opened, element), opened)
    assert_same(sw.closing(closed, element), closed)


@pytest.mark.parametrize("dtype", [np.dtype(np.float16), reference.BFLOAT16], ids=str)
def test_half_gradients_do_not_stall(dtype):
    x = np.zeros((1, 1, 4096), dtype)
    x[..., 0] = 1
    ones = np.ones_like(x)
    assert sw.dilation_grad_element(x, np.zeros(1, dtype), ones, data_format="NCW")[0] == 4096
    assert sw.max_pool_grad(x, ones, 10**4, strides=1, padding="SAME", data_format="NCW")[0, 0, 0] == 4096


@pytest.mark.slow
def test_a_sum_over_a_hundred_million_outputs():
    x = np.full((1, 1, 10**8), 0.1, np.float32)
    assert sw.dilation_grad_element(x, [0.5], x, data_format="NCW")[0] == pytest.approx(
        float(x[0, 0, 0]) * 1e8, rel=1e-6
    )


@pytest.mark.very_slow
@pytest.mark.slow
def test_past_two_to_the_31():
    x = np.zeros((1, 2**15 + 1, 2**16, 1), np.uint8)  # untouched pages cost nothing
    x[0, -1, -1] = 7
    pooled = sw.max_pool(x, (1, 2), strides=(2**15, 2))
    assert pooled.sum() == pooled[0, -1, -1, 0] == 7
    assert sw.strided_slice(x, **sw.encode_index(np.s_[0, :: -(2**14), ::-1]))[0, 0, 0] == 7
    assert sw.max_pool_grad(x, pooled, (1, 2), strides=(2**15, 2))[0, -1, -1, 0] == 7


def test_awkward_arrays(tmp_path):
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(2, 6, 7, 3)), rng.normal(size=(2, 3, 3))
    expected = reference.Search(x, w)
    np.save(tmp_path / "x.npy", x)
    forms = [
        x.tolist(),
        x.astype(">f8"),
        np.asfortranarray(x),
        np.repeat(x, 2, 2)[:, :, ::2],
        np.load(tmp_path / "x.npy", "r"),
    ]
    for form in forms:
        assert_same(sw.dilation(form, w.astype(">f8")), expected.values)
        np.testing.assert_allclose(sw.dilation_grad_input(form, w.tolist(), form), expected.grad_input(x))
    for out in (np.empty_like(x, order="F"), np.empty_like(x, ">f8"), x):
        assert sw.dilation(x, w, out=out) is out
        np.testing.assert_array_equal(out, expected.values)


@pytest.mark.parametrize("shape", [(0, 4, 4, 2), (2, 0, 4, 2), (2, 4, 4, 0)])
def test_empty_inputs(shape):
    x, w = np.zeros(shape), np.ones((3, 3, shape[-1]))
    assert sw.dilation(x, w).shape == sw.opening(x, w).shape == sw.erosion_grad_input(x, w, x).shape == shape
    assert sw.max_pool_grad(x, x, 3, strides=1, padding="SAME", ties="all").shape == shape
    assert_same(sw.dilation_grad_element(x, w, x), np.zeros_like(w))


@pytest.mark.parametrize(
    ("shape", "size"), [((1, 1024, 1024, 3), 99), ((1, 80, 80, 80, 1), 40), ((1, 1500, 1500, 1), 10**9)]
)
def test_memory_does_not_grow_with_the_element(shape, size):
    x = np.zeros(shape, np.float32)
    x[(0, *[shape[1] // 2] * (len(shape) - 2))] = 1
    sw.max_pool(x, size, strides=1, padding="SAME")
    previous = sw.get_num_threads()
    sw.set_num_threads(1)
    tracemalloc.start()
    result = sw.max_pool(x, size, strides=1, padding="SAME")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    sw.set_num_threads(previous)
    assert result.sum() == min(size, shape[1]) ** (len(shape) - 2) * shape[-1]
    assert peak < 3 * x.nbytes + 8e6


@pytest.mark.usefixtures("either_way")
def test_an_outline_of_four_steps_has_them_all(monkeypatch):
    outline = recipes.Outline((True, False, False, True))
    monkeypatch.setitem(recipes.OUTLINES, "open_close", outline)
    x = np.random.default_rng(0).integers(0, 99, (1, 20, 21, 1), np.uint8)
    footprint = np.array([[1, 1, 0], [0, 1, 1]], bool)
    actual = compute(*morphology._parse("open_close", x, footprint, 1, 1, "SAME", None, "propagate"))
    np.testing.assert_array_equal(actual, sw.closing(sw.opening(x, footprint), footprint))
