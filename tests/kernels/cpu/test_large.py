"""Inputs big enough for many tiles, pieces, threads and the flat fast paths, against whole-array NumPy."""

import numpy as np
import pytest

import stridewise as sw
from tests import cases, reference
from tests.cases import assert_same

pytestmark = pytest.mark.slow


def by_shifting(x, element, strides, rates, minimum=False):
    """Values and winning taps of a SAME window on a channels-last `x`, in float64."""
    rank = x.ndim - 2
    size, sign = element.shape[:rank], -1 if minimum else 1
    heights = np.where(element, 0, -np.inf) if element.dtype == bool else element
    heights = np.flip(heights, range(rank)) if minimum else heights
    outs, befores = zip(
        *map(reference.axis, x.shape[1:-1], size, strides, rates, ["SAME"] * rank), strict=True
    )
    pads = [(0, 0), *((b, k * r) for b, k, r in zip(befores, size, rates, strict=True)), (0, 0)]
    padded = np.pad(sign * x.astype(float), pads, constant_values=-np.inf)
    best = np.full((len(x), *outs, x.shape[-1]), -np.inf)
    winner = np.full(best.shape, -1)
    for code, tap in enumerate(np.ndindex(size)):
        if np.any(heights[tap] > -np.inf):
            index = [
                slice(t * r, t * r + (n - 1) * s + 1, s)
                for t, r, n, s in zip(tap, rates, outs, strides, strict=True)
            ]
            value = padded[(slice(None), *index)] + heights[tap]
            winner[value > best] = code
            best = np.maximum(best, value)
    return sign * best, winner


@pytest.mark.parametrize("seed", range(48))
def test_flat_elements(seed):
    rng = np.random.default_rng(seed)
    rank = 1 + seed % 3
    dtype = np.dtype(["f4", "u1", "i2", "f2"][seed // 3 % 4])
    spatial = rng.integers(*[(300, 30000), (20, 300), (8, 45)][rank - 1], rank)
    x = rng.integers(1, 250, (1, *spatial, rng.choice([1, 1, 3]))).astype(dtype)
    if dtype.kind == "f" and seed % 2:
        x.flat[rng.integers(0, x.size, 3)] = np.nan
    size = rng.integers(1, (150, 22, 8)[rank - 1], rank)
    element = rng.random(size) < (1.0 if seed < 24 else 0.93)
    strides, rates = (rng.choice([1, 1, 1, 2, 3], rank).tolist() for _ in range(2))
    minimum = bool(rng.integers(2))
    actual = (sw.erosion if minimum else sw.dilation)(
        x, element, strides=strides, rates=rates, data_format=cases.FORMATS[rank, False]
    )
    assert_same(
        actual,
        np.clip(by_shifting(x, element, strides, rates, minimum)[0], *reference.bounds(dtype)).astype(dtype),
    )


@pytest.mark.parametrize(("dtype", "channels"), [("f4", 16), ("f4", 70), ("f2", 21), ("u1", 65), ("f8", 9)])
@pytest.mark.parametrize("nan_policy", ["propagate", "omit"])
def test_pooling_of_wide_pixels(dtype, channels, nan_policy):
    rng = np.random.default_rng(channels)
    x = cases.image(rng, (1, 5, 6, 7, channels), dtype)
    x.flat[::97] = np.nan if x.dtype.kind == "f" else 0
    options = {"strides": 2, "rates": (1, 1, 2), "padding": "SAME", "nan_policy": nan_policy}
    expected = reference.Search(x, np.ones((2, 3, 2), bool), **options)
    grad = np.ones(expected.shape, dtype)
    assert_same(sw.max_pool(x, (2, 3, 2), **options), expected.values)
    assert_same(sw.max_pool_grad(x, grad, (2, 3, 2), **options), expected.grad_input(grad))


@pytest.mark.parametrize(
    ("shape", "stride"),
    [((2, 150, 333, 3), 1), ((1, 90, 70, 37), 2), ((1, 40, 50, 60, 1), 1), ((1, 200_001, 2), 3)],
)
def test_heights_and_gradients(shape, stride):
    rng, rank = np.random.default_rng(0), len(shape) - 2
    x = rng.integers(0, 50, shape).astype(np.float32)
    element = rng.integers(0, 9, (*[3] * rank, shape[-1])).astype(np.float32)
    values, winner = by_shifting(x, element, [stride] * rank, [1] * rank)
    grad = rng.integers(-3, 4, values.shape).astype(np.float32)
    n, *outputs, c = np.indices(values.shape)
    taps = [winner // 3**power % 3 for power in reversed(range(rank))]
    coordinates = [
        p * stride + t - reference.axis(m, 3, stride, 1, "SAME")[1]
        for p, t, m in zip(outputs, taps, shape[1:-1], strict=True)
    ]
    to_input, to_element = np.zeros_like(x), np.zeros_like(element)
    np.add.at(to_input, (n, *coordinates, c), grad)
    np.add.at(to_element, (*taps, c), grad)
    options = {"strides": stride, "data_format": cases.FORMATS[rank, False]}
    assert_same(sw.dilation(x, element, **options), values.astype(np.float32))
    assert_same(sw.dilation_grad_input(x, element, grad, **options), to_input)
    assert_same(sw.dilation_grad_element(x, element, grad, **options), to_element)


def test_chords_whose_lengths_skip_powers_of_two():
    x = np.random.default_rng(0).standard_normal((1, 30, 400, 1), np.float32)
    element = np.arange(130) < np.array([[1], [9], [130]])
    assert_same(sw.dilation(x, element), by_shifting(x, element, [1, 1], [1, 1])[0].astype(np.float32))
