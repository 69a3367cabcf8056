"""Seeded random cases, and the comparison that every test uses."""

import os
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytest
from hypothesis import settings, strategies

import stridewise as sw

from . import reference
from .reference import FLOATS

DTYPES = [*FLOATS, *reference.INTEGERS, np.dtype(bool)]
GREY_FILTERS = [
    *("black_tophat", "grey_closing", "grey_dilation", "grey_erosion", "grey_opening", "maximum_filter"),
    *("minimum_filter", "morphological_gradient", "morphological_laplace", "white_tophat"),
]
ALL_CASES = os.environ.get("STRIDEWISE_ALL_CASES") == "1"
seeds = strategies.integers(0, 2**32)
FORMATS = {
    (1, False): "NWC",
    (2, False): "NHWC",
    (3, False): "NDHWC",
    (1, True): "NCW",
    (2, True): "NCHW",
    (3, True): "NCDHW",
}


def examples(count):
    """Hypothesis's settings for so many examples, or for a sample of them."""
    return settings(max_examples=count if ALL_CASES else max(count // 4, 3))


def quick_if(values, *quick):
    """Parameters, all marked slow but the `quick` ones."""
    return [pytest.param(v, marks=[] if v in quick else [pytest.mark.slow], id=str(v)) for v in values]


def assert_same(actual, expected):
    """The same dtype, shape and values. NaN equals NaN."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.dtype in FLOATS:
        actual, expected = actual.astype(float), expected.astype(float)
    np.testing.assert_array_equal(actual, expected)


def image(rng, shape, dtype, special=True):
    """Rich in ties, extremes and, for floats, NaN and infinities."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.4
    if dtype in FLOATS:
        x = rng.integers(-3, 4, shape).astype(float) if rng.random() < 0.5 else rng.normal(size=shape) * 50
        for value in (np.nan, np.inf, -np.inf):
            if special and rng.random() < 0.3:
                x[rng.random(shape) < rng.choice([0.03, 0.5])] = value
        return x.astype(dtype)
    lowest, highest = reference.bounds(dtype)
    if rng.random() < 0.5:
        return rng.integers(lowest, highest, shape, dtype, endpoint=True)
    return rng.choice(np.array([lowest, lowest + 1, 0, 2, highest - 1, highest], dtype), shape)


def element(rng, size, channels, dtype, special=True):
    shape = (*size, *[(), (1,), (channels,), (channels,)][rng.integers(4)])
    if np.dtype(dtype).kind == "b" or rng.random() < 0.3:
        return rng.random(shape) < rng.choice([0.6, 1.0])
    if dtype in FLOATS:
        heights = image(rng, shape, dtype, special and rng.random() < 0.3)
    else:
        heights = rng.integers(-3, 4, shape) * float(rng.choice([1, 50, 2**15, 2**62]))
    if rng.random() < 0.4:
        heights[rng.random(shape) < 0.3] = -np.inf
    return heights


@dataclass
class WindowCase:
    """Arrays are channels-last; `lay_out` gives them the case's layout."""

    op: str
    x: np.ndarray
    element: np.ndarray
    geometry: dict
    channels_first: bool
    rng: np.random.Generator

    @property
    def options(self):
        return {**self.geometry, "data_format": FORMATS[self.x.ndim - 2, self.channels_first]}

    @property
    def operand(self):
        """The op's second argument."""
        return self.element.shape if self.op == "max_pool" else self.element

    def lay_out(self, array):
        return np.ascontiguousarray(np.moveaxis(array, -1, 1)) if self.channels_first else array

    @cached_property
    def expected(self):
        return reference.Search(self.x, self.element, minimum=self.op == "erosion", **self.geometry)

    def whole_numbers(self, shape, dtype=None):
        """Their sums are exact in any order."""
        dtype = np.dtype(dtype or (np.float32 if self.x.dtype == bool else self.x.dtype))
        return (
            self.rng.integers(-4, 5, shape).astype(dtype)
            if dtype in FLOATS
            else image(self.rng, shape, dtype)
        )

    @cached_property
    def grad(self):
        return self.whole_numbers(self.expected.shape)


def window_case(seed, dtype, op=None, special=True, rank=None):
    rng = np.random.default_rng(seed)
    op = op or ("max_pool", "dilation", "erosion")[seed % 3]
    rank = rank or int(rng.integers(1, 4))
    size, strides, rates = (
        rng.choice(c, rank).tolist()
        for c in ([1, 2, 2, 3, 3, 5 - rank], [1, 1, 1, 2, 2, 3, 5], [1, 1, 1, 2, 3])
    )
    padding = ["SAME", "SAME", "VALID", rng.integers(0, 4, (rank, 2)).tolist()][rng.integers(4)]
    least = [1 if padding == "SAME" else (k - 1) * r + 1 for k, r in zip(size, rates, strict=True)]
    spatial = [int(n + rng.integers(0, (40, 9, 4)[rank - 1])) for n in least]
    channels = int(rng.choice([1, 1, 2, 3, 9 if rank < 3 else 4]))
    x = image(rng, (int(rng.integers(1, 3)), *spatial, channels), dtype, special)
    taps = np.ones(size, bool) if op == "max_pool" else element(rng, size, channels, np.dtype(dtype), special)
    geometry = {
        "strides": strides,
        "rates": rates,
        "padding": padding,
        "nan_policy": ["propagate", "omit"][rng.integers(2)],
    }
    return WindowCase(op, x, taps, geometry, bool(rng.integers(2)), rng)


def slice_case(seed, max_rank=5):
    """A shape and a valid slice of it, with junk wherever the masks say that it is ignored."""
    rng = np.random.default_rng(seed)
    shape = tuple(rng.choice([0, 1, 2, 3, 3, 4, 4, 5, 5, 6], rng.integers(0, max_rank + 1)).tolist())
    kinds = (
        ["axis"] * int(rng.integers(0, len(shape) + 1))
        + ["new"] * int(rng.integers(0, 3))
        + ["ellipsis"] * int(rng.integers(2))
    )
    rng.shuffle(kinds)
    spec = {
        "begin": [],
        "end": [],
        "strides": [],
        "ellipsis_mask": 0,
        "new_axis_mask": 0,
        "shrink_axis_mask": 0,
    }
    spec["begin_mask"], spec["end_mask"] = rng.integers(-1, 256, 2).tolist()
    axis = 0
    for i, kind in enumerate(kinds):
        begin, end = rng.choice([*range(-7, 8), 2**63 - 1, -(2**63)], 2).tolist()
        stride = int(rng.choice([1, 1, -1, 2, -2, 3]))
        if kind != "axis":
            spec["ellipsis_mask" if kind == "ellipsis" else "new_axis_mask"] |= 1 << i
            spec["shrink_axis_mask"] |= int(rng.integers(2)) << i
            stride = int(rng.integers(2))
        elif shape[axis] and rng.random() < 0.3:
            spec["shrink_axis_mask"] |= 1 << i
            begin, stride = int(rng.integers(-shape[axis], shape[axis])), abs(stride)
        axis += {"axis": 1, "new": 0, "ellipsis": len(shape) - kinds.count("axis")}[kind]
        for key, value in (("begin", begin), ("end", end), ("strides", stride)):
            spec[key].append(value)
    return shape, spec


def check_case(case):
    """The NumPy API's values and gradients, against the plain loops."""
    x, grad, expected = case.lay_out(case.x), case.lay_out(case.grad), case.expected
    assert_same(getattr(sw, case.op)(x, case.operand, **case.options), case.lay_out(expected.values))
    if case.op == "max_pool":
        to_input = sw.max_pool_grad(x, grad, case.operand, **case.options)
        tied = sw.max_pool_grad(x, grad, case.operand, ties="all", **case.options)
        assert_same(tied, case.lay_out(expected.grad_all_ties(case.grad)))
    else:
        to_input = getattr(sw, f"{case.op}_grad_input")(x, case.element, grad, **case.options)
        to_element = getattr(sw, f"{case.op}_grad_element")(x, case.element, grad, **case.options)
        assert_same(to_element, expected.grad_element(case.grad))
    assert_same(to_input, case.lay_out(expected.grad_input(case.grad)))
