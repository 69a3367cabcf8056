"""The soft and the mixing kernels, at the sizes where their loops change."""

import numpy as np
import pytest

import stridewise as sw
from stridewise.arguments.windows import element_window
from stridewise.engine.numpy import gradients
from stridewise.kernels.cpu.search import tiling
from stridewise.kernels.cpu.soft import linear
from stridewise.runtime import caches
from tests import cases, learning_reference
from tests.cases import assert_same
from tests.conformance import FrontEnd
from tests.learning_conformance import Learning, mixing_case


class Numpy(FrontEnd):
    def run(self, function, *arrays):
        return function(sw, *arrays)


class TestKernels(Learning):
    front_end = Numpy()

    @pytest.mark.slow
    @pytest.mark.parametrize("channels", [1, 3, 16, 21])
    @pytest.mark.parametrize(("stride", "rate"), [(1, 1), (2, 1), (4, 6), (3, 2), (7, 1)])
    def test_soft_rows_of_several_blocks(self, channels, stride, rate):
        rng = np.random.default_rng(0)
        x = rng.normal(size=(1, 1100 * stride // channels + 3, channels)).astype("f4")
        geometry = {"strides": [stride], "rates": [rate], "padding": [(5, 2)], "nan_policy": "omit"}
        element = rng.normal(size=(3, channels)).astype("f4")
        self.check_soft(cases.WindowCase("erosion", x, element, geometry, False, rng), 0.5)

    @pytest.mark.slow
    @pytest.mark.parametrize("outputs", [16, 19, 33])
    @pytest.mark.parametrize("seed", range(4))
    def test_mixing_to_several_vectors_of_channels(self, outputs, seed):
        self.check_mixing(*mixing_case(seed, np.dtype("f4"), outputs, rank=1 + seed // 3))


@pytest.fixture
def filters_at_any_size(monkeypatch):
    monkeypatch.setattr(linear, "MIN_TERMS", 0)


@pytest.mark.usefixtures("filters_at_any_size")
class TestLinearFilter(Learning):
    front_end = Numpy()


def check_against_loops(x, element, temperature, grad, op, layout, tolerance=2e-5, **geometry):
    """The values and all three gradients. The arrays are given channels last."""
    soft = learning_reference.Soft(x, element, temperature, minimum=op == "erosion", **geometry)
    back = (lambda array: np.moveaxis(array, 1, -1)) if layout[1] == "C" else (lambda array: array)
    x, grad = (np.moveaxis(array, -1, 1) if layout[1] == "C" else array for array in (x, grad))
    values = getattr(sw, op)(x, element, temperature=temperature, data_format=layout, **geometry)
    window = element_window(
        x.shape, element.shape, 1, geometry["rates"], geometry["padding"], layout, "propagate"
    )
    placed = window._replace(minimum=op == "erosion").resolve(x.shape)
    to_input, to_element, to_temperature = gradients.soft_gradients(x, element, temperature, grad, placed)
    found = back(values), back(to_input), to_element.reshape(element.shape), to_temperature
    scales = [temperature, np.abs(grad).max(), *[np.abs(grad).max() * grad.size**0.5] * 2]
    for actual, expected, scale in zip(
        found, [soft.values, *soft.gradients(back(grad))], scales, strict=True
    ):
        np.testing.assert_allclose(actual, expected, rtol=tolerance / 20, atol=tolerance * scale)


def kernels_of(launched):
    return {launch._body.__module__.rpartition(".")[2] for launch in launched} & {"linear", "values"}


@pytest.mark.parametrize("seed", cases.quick_if(range(24), 0, 7))
@pytest.mark.one_in(2)
def test_the_linear_filter_over_several_tiles(seed, filters_at_any_size, launched, monkeypatch):
    monkeypatch.setattr(tiling, "_HALVED_BYTES", 2**9)
    monkeypatch.setattr(tiling, "_LEAST_ROW_BYTES", 2**5)
    caches.PLANS.clear()
    rng, rank = np.random.default_rng(seed), 1 + seed % 3
    dtype, channels = (
        ("f8" if seed % 5 == 4 else "f4"),
        int(rng.choice([1, 3, 5, 16] if rank < 3 else [1, 2])),
    )
    x = (rng.normal(size=(2, *[(90,), (13, 17), (6, 7, 9)][rank - 1], channels)) + 100 * (seed % 4)).astype(
        dtype
    )
    element = rng.normal(size=(*rng.integers(2, 4, rank), rng.choice([1, channels]))).astype(dtype)
    element[(0,) * rank] = -np.inf if seed % 2 else 0
    geometry = {"strides": [1] * rank, "rates": [1] * (rank - 1) + [1 + seed // 12]}
    geometry["padding"] = ["SAME", "VALID", [(0, 1)] * (rank - 1) + [(6, 2)]][rng.integers(3)]
    spatial = "DHW"[-rank:]
    shape = sw.dilation(x, element, data_format=f"N{spatial}C", **geometry).shape
    grad = (rng.normal(size=shape) * 10.0 ** rng.integers(-9, 9)).astype(dtype)
    op, layout = rng.choice(["dilation", "erosion"]), rng.choice([f"N{spatial}C", f"NC{spatial}"])
    tolerance = 2e-5 if dtype == "f4" else 1e-12
    check_against_loops(x, element, [0.2, 1.0][seed % 2], grad, str(op), str(layout), tolerance, **geometry)
    assert kernels_of(launched) == {"linear"}
    caches.PLANS.clear()


@pytest.mark.parametrize(
    "spoiler", ["an outlier", "NaN", "-inf", "a huge gradient", "a tiny gradient", "none"]
)
def test_a_volume_that_the_linear_filter_cannot_hold_goes_tap_by_tap(spoiler, filters_at_any_size, launched):
    """With no spoiler, the values are as far apart as the filter admits, and lie beside an absent tap."""
    rng = np.random.default_rng(0)
    x = rng.choice([-41, 41], (3, 8, 9, 1)).astype("f4")
    grad = rng.normal(size=x.shape).astype("f4") * 1e9
    x[1, 4, 4] = {"an outlier": 200, "NaN": np.nan, "-inf": -np.inf}.get(spoiler, 0)
    grad[1] *= {"a huge gradient": 1e15, "a tiny gradient": 1e-30}.get(spoiler, 1)
    element = np.array([[0, -np.inf], [0.5, 0]], "f4")[..., None]
    geometry = {"strides": [1, 1], "rates": [1, 1], "padding": "SAME"}
    check_against_loops(x, element, 1.0, grad, "dilation", "NHWC", **geometry)
    assert kernels_of(launched) == ({"linear"} if spoiler == "none" else {"linear", "values"})


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_a_soft_global_pool_is_logsumexp(layout):
    special = pytest.importorskip("scipy.special")
    x = np.random.default_rng(0).normal(size=(1, 600, 500, 2)).astype("f4")
    x, axes = (x, (1, 2)) if layout == "NHWC" else (np.moveaxis(x, -1, 1), (2, 3))
    options, exact = {"data_format": layout, "temperature": 4}, x.astype(float) / 4
    pooled = sw.max_pool(x, (600, 500), **options)
    np.testing.assert_allclose(pooled, 4 * special.logsumexp(exact, axes, keepdims=True), rtol=1e-6)
    grad = sw.max_pool_grad(x, np.ones_like(pooled), (600, 500), **options)
    np.testing.assert_allclose(grad, special.softmax(exact, axes), rtol=1e-5)


@pytest.mark.parametrize("temperature", [1e-3, 1e-40, 5e-324])
def test_cold_weights_add_up_to_one_far_from_zero(temperature):
    x = np.array([[[30000, 30000, 29000]]], cases.reference.BFLOAT16)
    options = {"data_format": "NCW", "temperature": temperature}
    assert_same(sw.max_pool(x, 3, **options), x[..., :1])
    assert sw.max_pool_grad(x, np.ones((1, 1, 1), x.dtype), 3, **options).tolist() == [[[0.5, 0.5, 0]]]


@pytest.mark.slow
@pytest.mark.parametrize("inputs", [40, 4000])
def test_a_dense_layer_with_wide_winners(inputs):
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(5, 9, inputs)), rng.normal(size=(9, inputs, 7))
    sums, options = (x[..., None] + w).reshape(5, -1, 7), {"padding": "VALID", "data_format": "NWC"}
    assert_same(sw.max_plus_conv(x, w, **options), sums.max(1, keepdims=True))
    wins, grad = sums == sums.max(1, keepdims=True), np.ones((5, 1, 7))
    assert_same(sw.max_plus_conv_grad_input(x, w, grad, **options), wins.sum(2, float).reshape(x.shape))
    assert_same(sw.max_plus_conv_grad_element(x, w, grad, **options), wins.sum(0, float).reshape(w.shape))


@pytest.mark.slow
def test_results_do_not_depend_on_the_threads():
    rng, results, before = np.random.default_rng(0), [], sw.get_num_threads()
    x, w = rng.normal(size=(3, 90, 70, 5)).astype("f4"), rng.normal(size=(3, 4, 5, 5)).astype("f4")
    for threads in (1, 3):
        sw.set_num_threads(threads)
        soft = [
            getattr(sw, f"dilation_grad_{to}")(x, w[..., 0], x, temperature=1) for to in ("input", "element")
        ]
        results.append([*soft, sw.max_plus_conv_grad_input(x, w, x), sw.max_plus_conv_grad_element(x, w, x)])
    sw.set_num_threads(before)
    for pair in zip(*results, strict=True):
        assert_same(*pair)


def test_empty_inputs():
    x, w, around = (
        np.zeros((2, 0, 3), "f4"),
        np.zeros((1, 3, 2), "f4"),
        {"padding": [(1, 0)], "data_format": "NWC"},
    )
    assert sw.max_plus_conv(x[:0], w, data_format="NWC").shape == (0, 0, 2)
    assert (sw.max_plus_conv(x, w, **around) == -np.inf).all()
    assert (sw.erosion(x, w[..., 0], temperature=1, **around) == np.inf).all()
    assert sw.max_plus_conv_grad_input(x, w, np.ones((2, 1, 2)), **around).shape == x.shape
    assert not sw.erosion_grad_element(x, w[..., 0], np.ones((2, 1, 3)), temperature=1, **around).any()
