"""Each search algorithm, forced, for every dtype and NaN policy."""

import numpy as np
import pytest

import stridewise as sw
from tests import cases
from tests.cases import assert_same, check_case

BOX, HOLED = np.ones((3, 5), bool), np.bool_([[0, 1, 1, 1, 1], [1, 0, 0, 1, 1], [0, 0, 1, 0, 0]])
# For each algorithm, elements and geometry that it serves.
SERVED = {
    "every_tap": [(HOLED, {"strides": 2}), (np.where(HOLED, np.arange(5.0), -np.inf), {})],
    "direct": [(BOX, {"strides": (1, 2)}), (HOLED, {"rates": 2})],
    "box": [(BOX, {}), (BOX, {"strides": (1, 2), "rates": (2, 1)})],
    "chords": [(HOLED, {}), (HOLED, {"strides": (2, 1), "padding": [(0, 3), (6, 0)]})],
}
FINDS_WINNERS = ("every_tap", "direct")


@pytest.mark.parametrize("algorithm", SERVED)
@pytest.mark.parametrize("nan_policy", ["propagate", "omit"])
@pytest.mark.parametrize("dtype", cases.quick_if(cases.DTYPES, "f4"))
def test_against_the_plain_loops(algorithm, dtype, nan_policy, force):
    rng = np.random.default_rng(dtype.num)
    for op, (element, geometry) in zip(["dilation", "erosion"][:: rng.choice([1, -1])], SERVED[algorithm]):
        taken, x = force(algorithm), cases.image(rng, (1, 7, 24, 3), dtype)
        if dtype in cases.FLOATS:
            x[0, :3, :5, 0] = x[0, 5, 9] = np.nan
        element = element > -np.inf if dtype.kind == "b" and element.dtype != bool else element
        case = cases.WindowCase(op, x, element, {**geometry, "nan_policy": nan_policy}, False, rng)
        assert_same(getattr(sw, op)(x, element, **case.options), case.expected.values)
        assert taken
        if algorithm in FINDS_WINNERS and dtype.itemsize == 4:
            check_case(case)
            assert taken[-1].with_winners
