"""The accelerator's dilations, small and planned, against a plain loop with TensorFlow's rules."""

import numpy as np
import pytest

from stridewise.arguments.tensorflow import dilation_from_attrs
from stridewise.engine.numpy import tensorflow_rules
from stridewise.kernels import cpu


def by_a_loop(x, heights, grad, strides, rates, paddings):
    values = np.full(grad.shape, np.finfo(x.dtype).min)
    to_input, to_heights = np.zeros_like(x), np.zeros_like(heights)
    for output in np.ndindex(grad.shape):
        image, row, column, channel = output
        top, left = row * strides[0] - paddings[0], column * strides[1] - paddings[1]
        tap, pixel = (0, 0), (max(top, 0), max(left, 0))
        for i, j in np.ndindex(heights.shape[:2]):
            y, z = top + i * rates[0], left + j * rates[1]
            if 0 <= y < x.shape[1] and 0 <= z < x.shape[2]:
                total = x[image, y, z, channel] + heights[i, j, channel]
                if total > values[output]:
                    values[output], tap, pixel = total, (i, j), (y, z)
        to_heights[(*tap, channel)] += grad[output]
        if pixel[0] < x.shape[1] and pixel[1] < x.shape[2]:
            to_input[(image, *pixel, channel)] += grad[output]
    return values, to_input, to_heights


def numbers(rng, shape, dtype):
    specials = rng.choice([np.nan, np.inf, -np.inf, np.finfo(dtype).min], shape)
    return np.where(rng.random(shape) < rng.choice([0, 0.7]), specials, rng.integers(-3, 4, shape)).astype(
        dtype
    )


@pytest.mark.parametrize("is_small", [True, False], ids=["small", "planned"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_and_gradients(monkeypatch, dtype, is_small):
    if is_small:
        monkeypatch.delattr(tensorflow_rules, "plan_search")
        monkeypatch.delattr(tensorflow_rules, "PreparedGradient")
    else:
        monkeypatch.setattr(cpu, "small_dilation", lambda *_: None)
    rng = np.random.default_rng(0)
    for _ in range(60 if is_small else 12):
        taps, strides, rates = rng.integers(1, [[5], [4], [4]], (3, 2)).tolist()
        padding = str(rng.choice(["SAME", "VALID"]))
        spans = (np.array(taps) - 1) * rates + 1
        sizes = rng.integers(1, [5, 19]) + (spans - 1 if padding == "VALID" else 0)
        channels = int(rng.choice([1, 2, 3, 8, 17]))
        x = numbers(rng, (2, *sizes, channels), dtype)
        heights = numbers(rng, (*taps, channels), dtype)
        window = dilation_from_attrs(x.shape, heights.shape, (1, *strides, 1), (1, *rates, 1), padding)
        geometry = window.resolve(x.shape)
        # The small kernel adds in TensorFlow's order, so it must also round alike.
        grad = rng.normal(size=geometry.output_shape).astype(dtype)
        grad = grad if is_small else np.round(4 * grad)
        needed = (np.array(grad.shape[1:3]) - 1) * strides + spans - sizes
        with np.errstate(all="ignore"):
            expected = by_a_loop(x, heights, grad, strides, rates, np.maximum(needed, 0) // 2)
        values, to_input, to_heights = found = [np.full_like(array, 99) for array in expected]
        tensorflow_rules.dilate(x, heights, geometry, values)
        tensorflow_rules.dilation_gradient(x, heights, grad, geometry, to_input, for_element=False)
        tensorflow_rules.dilation_gradient(x, heights, grad, geometry, to_heights, for_element=True)
        for array, expected_array in zip(found, expected, strict=True):
            np.testing.assert_array_equal(array, expected_array, str(geometry))
