"""What XLA makes of the portable path."""

import jax
import numpy as np
import pytest

import stridewise as sw
import stridewise.jax as swj
from tests.cases import assert_same


def step(x, element, grad):
    values, pull_back = jax.vjp(swj.dilation, x, element)
    return values, pull_back(grad)


@pytest.mark.slow
@pytest.mark.parametrize("is_exported", [False, True])
@pytest.mark.very_slow
def test_a_step_searches_once(is_exported):
    x, element = (jax.ShapeDtypeStruct(shape, np.float32) for shape in [(2, 64, 64, 3), (7, 7, 3)])

    def compiled(function, *operands):
        if is_exported:
            return jax.jit(jax.export.export(jax.jit(function))(*operands).call).lower(*operands).compile()
        with sw.framework_ops():
            return jax.jit(function).lower(*operands).compile()

    forward, both = compiled(swj.dilation, x, element), compiled(step, x, element, x)
    searches = [part for part in both.as_text().split("\n\n") if part.count(" compare(") >= 7 * 7]
    assert len(searches) == 1
    for cost in ("flops", "bytes accessed"):
        assert both.cost_analysis()[cost] < 3 * forward.cost_analysis()[cost]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["max_plus_conv", "min_plus_conv"])
def test_a_large_mixing_keeps_its_nan(name):
    """XLA hands only large reductions to a library that drops NaN."""
    rng = np.random.default_rng(0)
    x, element = rng.random((2, 64, 64, 32), np.float32), rng.random((1, 2, 32, 3), np.float32)
    x[0, 1, 1, 1] = x[1, 40, 63, 31] = np.nan
    with sw.framework_ops():
        found = jax.jit(getattr(swj, name))(x, element)
    assert np.isnan(found).sum() == 4 * 3
    assert_same(np.asarray(found), getattr(sw, name)(x, element))


@pytest.mark.slow
@pytest.mark.parametrize("temperature", [None, 0.0, 0.5])
def test_nan_in_a_large_image_or_a_height_is_kept(temperature):
    x, element = np.zeros((2, 64, 64, 32), np.float32), np.zeros((1, 2, 32), np.float32)
    x[0, 1, 1, 1] = element[0, 0, 5] = np.nan
    expected = np.zeros(x.shape, bool)
    expected[0, 1, :2, 1] = expected[..., 5] = True

    def both_forms(x, element, temperature):
        def dilate(x):
            return swj.dilation(x, element, temperature=temperature)

        return dilate(x), jax.vjp(dilate, x)[0]

    with sw.framework_ops():
        for found in jax.jit(both_forms)(x, element, temperature):
            assert_same(np.isnan(np.asarray(found)), expected)


@pytest.mark.parametrize(
    ("dtype", "mark"), [("f4", np.nan), ("i2", -(2**15)), ("u1", 255), ("bool", True)], ids=str
)
def test_a_bad_index_spoils_its_sample_alone(dtype, mark):
    values, indices = np.ones((3, 1, 2, 2), dtype), np.zeros((3, 1, 2, 2), np.int32)
    indices[0, 0, 0, 1], indices[1, 0, 1, 0], indices[2, 0, 0, 0] = 2, -1, -2
    expected = np.full(values.shape, mark, dtype)
    expected[1] = [[[1, 1], [0, 0]]]
    assert_same(np.asarray(jax.jit(swj.max_unpool, static_argnums=2)(values, indices, (1, 2))), expected)
