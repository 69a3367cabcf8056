"""Compiling is a cost, and a repeated call is one look-up."""

import itertools
import logging

import numpy as np
import pytest

import stridewise as sw
from stridewise import ndimage
from stridewise.kernels.cpu.jit import compiler, kernels
from stridewise.kernels.cpu.jit.launch import Launch
from stridewise.kernels.cpu.search import any_shape, planner, rows, scalar
from stridewise.runtime import caches, kernel_folder
from tests import propagation_reference, reference
from tests.cases import assert_same
from tests.conftest import SHIPPED_COMPILE_CYCLES

IMAGE = np.random.default_rng(0).integers(0, 255, (256, 256), np.uint8)
UNIT_STEPS = {"strides": [1] * 4, "rates": [1] * 4, "padding": "SAME"}


@pytest.fixture
def compiled(monkeypatch, tmp_path):
    """A first run: nothing in memory or on disk, and compiling at its real cost. Gives what gets compiled."""
    sources, compile_source = [], compiler.compile_source
    monkeypatch.setattr(compiler, "compile_source", lambda text: sources.append(text) or compile_source(text))
    monkeypatch.setattr(kernels, "COMPILE_CYCLES", SHIPPED_COMPILE_CYCLES)
    monkeypatch.setattr(kernels, "_early_compiles", itertools.count())
    monkeypatch.setattr(kernel_folder, "folder", lambda: tmp_path)
    sw.empty_cache()
    yield sources
    sw.empty_cache()


def box_maximum(x, size):
    padded = np.pad(x, [(size // 2, size // 2)] * 2 + [(0, 0)] * (x.ndim - 2), "symmetric")
    return np.lib.stride_tricks.sliding_window_view(padded, (size, size), (0, 1)).max((-2, -1))


def test_a_sweep_over_sizes_compiles_one_kernel(compiled):
    for size in range(3, 32, 4):
        assert_same(ndimage.grey_opening(IMAGE, size), box_maximum(~box_maximum(~IMAGE, size), size))
    assert len(compiled) == 1


def test_a_sweep_over_widths_compiles_one_kernel(compiled):
    for width in range(2, 20):
        x = np.resize(IMAGE, (100, 100, width))
        assert_same(ndimage.maximum_filter(x, 3, axes=(0, 1)), box_maximum(x, 3))
        assert_same(sw.strided_slice(x, [0, 0, 1], [100, 100, width]), x[..., 1:])
    assert len(compiled) == 1


def test_a_sweep_over_windows_that_shrink_the_image_compiles_few_kernels(compiled):
    for size in range(3, 12, 2):
        actual = sw.max_pool(IMAGE[None, None], size, strides=1, data_format="NCHW")[0, 0]
        assert_same(actual, box_maximum(IMAGE, size)[size // 2 : -(size // 2), size // 2 : -(size // 2)])
    assert len(compiled) <= 2


def test_the_faster_kernel_is_taken_once_it_is_paid_for_and_at_once_if_it_is_on_disk(compiled, launched):
    expected = box_maximum(IMAGE, 3)
    while not launched or launched[-1]._body is any_shape._search:
        assert len(launched) < 10**4
        assert np.array_equal(ndimage.maximum_filter(IMAGE, 3), expected)
    assert len(launched) > 100 and launched[-1]._body is rows._search and len(compiled) == 2
    sw.empty_cache()
    launched.clear()
    assert_same(ndimage.maximum_filter(IMAGE, 3), expected)
    assert [launch._body for launch in launched] == [rows._search] and len(compiled) == 2


def run_of_a_script(launched, sizes=(3,), calls=10):
    """The kernels of its last call. It starts as a new process does, with nothing in memory."""
    sw.empty_cache()
    kernels._early_compiles = itertools.count()
    x = np.tile(IMAGE, (4, 8))
    for size in sizes:
        for _ in range(calls):
            launched.clear()
            result = ndimage.maximum_filter(x, size)
        assert_same(result[:200, :200], box_maximum(IMAGE, size)[:200, :200])
    return [launch._body for launch in launched]


def test_a_short_script_has_the_faster_kernel_from_its_second_run(compiled, launched, tmp_path):
    assert run_of_a_script(launched) == [any_shape._search]
    assert run_of_a_script(launched) == [rows._search]
    compiled.clear()
    assert run_of_a_script(launched, calls=1) == [rows._search] and not compiled
    assert not list(tmp_path.glob("*.wanted*"))


def test_a_single_call_never_compiles_early_and_one_run_compiles_few(compiled, launched, monkeypatch):
    assert [run_of_a_script(launched, calls=1) for _ in range(3)] == [[any_shape._search]] * 3
    monkeypatch.setattr(kernels, "_MAX_EARLY_COMPILES", 1)
    lasts = [run_of_a_script(launched, sizes=(3, 5)) for _ in range(3)]
    assert lasts == [[any_shape._search], [any_shape._search], [rows._search]]


def test_the_log_tells_plans_compiles_and_kernels(compiled, caplog):
    with caplog.at_level(logging.DEBUG, "stridewise"):
        ndimage.maximum_filter(IMAGE, 3)
    planned, fallback, compiling, running = caplog.messages
    assert planned == "planned rows for a window of (3, 3) on (256, 256)"
    assert fallback == "taking any_shape until rows is worth compiling"
    assert compiling.startswith("compiled ") and "any_shape" in compiling
    assert running.startswith("running search.any_shape on uint8[")


@pytest.mark.parametrize("side", [9, 256])
@pytest.mark.parametrize("op", [sw.dilation, sw.opening, sw.top_hat])
def test_a_call_with_out_runs_the_same_kernels_and_plans_nothing_again(op, side, launched, monkeypatch):
    x, footprint = IMAGE[None, :side, :side, None].copy(), np.ones((3, 3), bool)
    expected = op(x, footprint)
    without_out = list(launched)
    launched.clear()
    monkeypatch.setattr(planner, "plan", None)
    monkeypatch.setattr(planner, "plan_pair", None)
    out = np.empty_like(x)
    assert op(x, footprint, out=out) is out and launched == without_out
    assert_same(out, expected)


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_a_first_reconstruction_takes_the_lean_kernel(dtype, compiled, launched):
    mask = IMAGE[:23, :45].astype(dtype)
    seed = np.where(IMAGE[-23:, -45:] > 250, mask, 0)
    actual = sw.reconstruction(seed[None, None], mask[None, None], data_format="NCHW")[0, 0]
    assert_same(actual, propagation_reference.reconstruction(seed, mask, np.ones((3, 3)), False))
    assert [launch._variant.is_fallback for launch in launched] == [True]


def test_a_kernel_can_be_compiled_in_the_middle_of_another(compiled):
    """As a signal handler does, if it filters during a first call."""

    def interrupted(task, variant, plan, array):
        first = array[0]
        assert_same(ndimage.maximum_filter(IMAGE[:9, :9], 3), box_maximum(IMAGE[:9, :9], 3))
        array[1] = first + 1

    array = np.array([5.0, 0])
    Launch(interrupted, None, (), tasks=1, cycles=0)(array)
    assert array.tolist() == [5, 6] and len(compiled) >= 2


def test_empty_cache_drops_kernels(compiled, monkeypatch):
    monkeypatch.setattr(kernel_folder, "folder", lambda: None)
    for count in (1, 2):
        assert ndimage.maximum_filter(IMAGE[:2, :2], 3).min() == IMAGE[:2, :2].max()
        assert len(compiled) == count and kernels._loaded.nbytes > 0
        sw.empty_cache()
        assert kernels._loaded.nbytes == 0


def filter_gradient(x):
    x = x[None, ..., None].astype(np.float32)
    return sw.raw_ops.Dilation2DBackpropFilter(input=x, filter=x[0, :3, :3], out_backprop=x, **UNIT_STEPS)


def raw_pool(x):
    return sw.raw_ops.MaxPool(
        input=x[None, ..., None] / 2, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="SAME"
    )


CALLS = {
    "filter": lambda x: ndimage.maximum_filter(x, 3),
    "opening": lambda x: ndimage.grey_opening(x, footprint=np.eye(3)),
    "binary": lambda x: ndimage.binary_closing(x > 99, iterations=2),
    "holes": lambda x: ndimage.binary_fill_holes(x > 99),
    "distances": lambda x: ndimage.distance_transform_edt(x > 9, (0.5, 2)),
    "filter gradient": filter_gradient,
    "raw pool": raw_pool,
}


@pytest.mark.parametrize("name", CALLS)
def test_a_repeated_call_is_one_look_up(name, monkeypatch):
    CALLS[name](IMAGE[:9, :10])
    keys, get = [], caches.PLANS.get
    monkeypatch.setattr(caches.PLANS, "get", lambda key: keys.append(key) or get(key))
    CALLS[name](IMAGE[:9, :10])
    assert len(keys) == 1


@pytest.mark.parametrize("name", CALLS)
def test_a_small_array_of_a_new_shape_is_not_planned(name, monkeypatch, launched):
    monkeypatch.setattr(planner, "plan", None)
    for side in range(17, 33):
        CALLS[name](IMAGE[:side, : 49 - side])
    if name in ("filter gradient", "raw pool"):
        assert {launch._body for launch in launched} == {scalar._search}
    else:
        assert len(launched) >= 16 and len(set(launched)) <= 2


def test_a_shape_that_is_used_often_gets_a_plan_and_the_same_bits(launched):
    sw.empty_cache()
    x, grad = np.random.default_rng(0).standard_normal((2, 1, 32, 32, 3), np.float32)
    heights = x[0, :3, :3].copy()
    for function in (sw.dilation_grad_element, sw.erosion_grad_element, sw.erosion_grad_input):
        launched.clear()
        assert len({function(x, heights, grad).tobytes() for _ in range(20)}) == 1
        assert launched[0]._body is scalar._search and launched[-1]._body is not scalar._search


def test_an_element_that_is_changed_in_place_is_seen():
    x, heights = IMAGE[None, :5, :5, None].astype(np.float32), np.zeros((2, 2, 1), np.float32)
    for tap in range(4):
        heights.flat[tap] = 100 * tap
        actual = sw.raw_ops.Dilation2D(input=x, filter=heights, **UNIT_STEPS)
        assert_same(actual, reference.Search(x, heights).values)
