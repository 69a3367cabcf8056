import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given

import stridewise as sw
from stridewise import ndimage
from tests import cases
from tests.cases import assert_same, examples
from tests.conformance import FrontEnd, VoidWindows, Windows
from tests.ndimage.test_grey import NAMES, random_call

da = pytest.importorskip("dask.array")
swd = pytest.importorskip("stridewise.dask")


def chunked(x, rng):
    """Uneven chunks, some of one item and some empty."""
    cuts = (
        np.sort([0, n, *rng.integers(0, n + 1, rng.integers(0, 4 if x.ndim < 4 else 2))]) for n in x.shape
    )
    return da.from_array(x, tuple(tuple(np.diff(edges).tolist()) for edges in cuts))


def computed(lazy):
    result = lazy.compute(scheduler="sync")
    assert (lazy.shape, lazy.dtype) == (result.shape, result.dtype)
    return result


class Dask(FrontEnd):
    def run(self, function, x, *others):
        rng = np.random.default_rng(0)  # elements stay in memory
        return computed(
            function(swd, chunked(x, rng), *[chunked(a, rng) if a.ndim == x.ndim else a for a in others])
        )


class TestConformance(Windows, VoidWindows):
    front_end = Dask()


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
@examples(20)
@given(seed=cases.seeds)
def test_ndimage_for_any_chunking(name, seed):
    function, (x, options) = getattr(ndimage, name), random_call(seed, name)
    assert_same(
        computed(function(chunked(x, np.random.default_rng(seed)), **options)), function(x, **options)
    )


@pytest.mark.parametrize("output", ["i2", "f4", "?"])
def test_a_wider_output(output):
    x, options = np.int8([-100, 100, 0, 0, 0, 0]), {"size": 3, "output": output}
    lazy = ndimage.morphological_gradient(da.from_array(x, 2), **options)
    assert_same(computed(lazy), np.array([200, 200, 100, 0, 0, 0]).astype(output))


@pytest.mark.slow
def test_the_expression_mode_gets_one_clear_error():
    script = """
import dask.array as da, numpy as np, pytest, stridewise as sw, stridewise.dask as swd, stridewise.ndimage
x = da.zeros((1, 4, 4, 1), chunks=2)
for call in (lambda: sw.ndimage.grey_opening(x, 3), lambda: swd.max_pool(x, 2)):
    pytest.raises(sw.InvalidArgumentError, call).match("query-planning to False")
"""
    environment = {**os.environ, "DASK_ARRAY__QUERY_PLANNING": "True"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("mode", ["reflect", "wrap", "mirror", "nearest", "constant"])
def test_halos_longer_than_a_chunk(mode):
    x = np.random.default_rng(0).normal(size=(40, 45))
    assert_same(
        computed(ndimage.maximum_filter(da.from_array(x[:2, :5], 1), 7, mode=mode)),
        ndimage.maximum_filter(x[:2, :5], 7, mode=mode),
    )
    assert_same(
        computed(ndimage.grey_opening(da.from_array(x, 10), 15, mode=mode)),
        ndimage.grey_opening(x, 15, mode=mode),
    )


def test_rolling_ball():
    x = np.random.default_rng(0).integers(0, 99, (30, 20), np.uint8)
    assert_same(
        computed(ndimage.rolling_ball(da.from_array(x, 7), radius=9)), ndimage.rolling_ball(x, radius=9)
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_window_ops_and_gradients_for_any_chunking(seed):
    case = cases.window_case(seed, np.dtype(np.float32 if seed < 48 else np.int16))
    x = case.lay_out(case.x)
    values = getattr(sw, case.op)(x, case.operand, **case.options)
    grad = (case.rng.normal(size=values.shape) * 9).astype(x.dtype)  # sums of these do depend on their order
    lazy_x, lazy_grad = chunked(x, case.rng), chunked(grad, case.rng)
    assert computed(getattr(swd, case.op)(lazy_x, case.operand, **case.options)).tobytes() == values.tobytes()
    if case.op == "max_pool":
        for options in (case.options, {**case.options, "ties": "all"}):
            assert_same(
                computed(swd.max_pool_grad(lazy_x, lazy_grad, case.operand, **options)),
                sw.max_pool_grad(x, grad, case.operand, **options),
            )
        return
    for kind, tolerance in (("input", 0), ("element", 1e-6)):
        name = f"{case.op}_grad_{kind}"
        actual = computed(getattr(swd, name)(lazy_x, case.element, lazy_grad, **case.options))
        np.testing.assert_allclose(
            actual, getattr(sw, name)(x, case.element, grad, **case.options), tolerance, strict=True
        )


@pytest.mark.parametrize("seed", cases.quick_if(range(6), 0, 5))
@pytest.mark.parametrize(
    "name",
    [
        "opening",
        "closing",
        "top_hat",
        "black_hat",
        "morphological_gradient",
        "max_plus_conv",
        "min_plus_conv",
    ],
)
def test_the_numpy_api_is_lazy_on_dask_arrays(name, seed):
    rng, function, mixes = np.random.default_rng(seed), getattr(sw, name), name.endswith("conv")
    x = rng.integers(0, 99, (2, 9, 8, 3)).astype("f4" if mixes or seed % 2 else "u1")
    element = rng.integers(-3, 4, (2, 3, 3, 4) if mixes else (2, 3, 3)).astype(float)
    options = {"strides": 1 + seed % 2} if mixes else {"nan_policy": "keep" if seed % 3 else "omit"}
    if x.dtype.kind == "f":
        x[0, 3, 4] = np.nan
    if seed > 2:
        x, options["data_format"] = np.moveaxis(x, -1, 1), "NCHW"
    assert function is getattr(swd, name)
    assert_same(computed(function(chunked(x, rng), element, **options)), function(x, element, **options))


def test_errors_come_before_computing():
    x = da.zeros((1, 4, 4, 1), chunks=2)
    for message, call in [
        ("grad has shape", lambda: swd.max_pool_grad(x, x, 2)),
        ("temperature is given with a Dask", lambda: sw.opening(x, [[0.0]], temperature=1)),
        ("return_indices is given", lambda: sw.max_pool(x, 2, return_indices=True)),
        (
            "out is given",
            lambda: sw.dilation_grad_input(np.zeros(x.shape), [[0.0]], x, out=np.zeros(x.shape)),
        ),
        ("mixes channels", lambda: sw.max_plus_conv_grad_input(x, np.zeros((1, 1, 1, 1)), x)),
        ("unknown size", lambda: ndimage.grey_erosion(x[x > 0], 3)),
        ("output is an array", lambda: ndimage.grey_erosion(x, 3, output=np.zeros(x.shape))),
    ]:
        with pytest.raises(sw.InvalidArgumentError, match=message):
            call()
