"""The window kernels against the plain loops. CI runs this folder at each vector width, bounds checked."""

import numpy as np
import pytest

import stridewise as sw
from tests import cases, reference
from tests.cases import assert_same

DTYPES = [*reference.FLOATS, *reference.INTEGERS, np.dtype(bool)]


@pytest.mark.parametrize("index", range(len(DTYPES)), ids=map(str, DTYPES))
def test_values_and_gradients(index):
    for seed in range(100 * index, 100 * index + (60 if index == 0 else 12)):
        case = cases.window_case(seed, DTYPES[index])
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


@pytest.mark.parametrize("name", ["opening", "closing", "top_hat", "black_hat", "morphological_gradient"])
@pytest.mark.parametrize("dtype", ["float32", "uint8", "int8", "int32", "uint64", "bool"])
def test_composites(name, dtype):
    for seed in range(6):
        case = cases.window_case(seed, np.dtype(dtype), "dilation", rank=1 + seed % 2)
        options = {key: case.options[key] for key in ("rates", "nan_policy")}
        actual = getattr(sw, name)(
            case.lay_out(case.x), case.element, data_format=case.options["data_format"], **options
        )
        assert_same(actual, case.lay_out(reference.composite(name, case.x, case.element, **options)))


@pytest.mark.parametrize("dtype", [np.dtype(np.float16), reference.BFLOAT16], ids=str)
def test_every_half_float_rounds_as_numpy_does(dtype):
    x = np.arange(2**16, dtype=np.uint16).view(dtype).reshape(1, 1, -1)
    for height in np.array([1e-7, 6.1e-5, -0.3, 1, 48, 6e4]).astype(dtype):
        with np.errstate(all="ignore"):
            assert_same(sw.dilation(x, np.array([height]), data_format="NCW"), x + height)


@pytest.mark.parametrize("size", [(15, 17), (16, 16), (182, 182)])
def test_winners_wider_than_a_byte(size):
    x = np.zeros((1, *size, 1), np.float32)
    x[0, -1, -1] = 1
    assert_same(sw.max_pool_grad(x, np.ones((1, 1, 1, 1), np.float32), size), x)


def test_no_nan_can_pass_for_padding():
    payloads = (0x7FC00000 + np.arange(4, dtype=np.uint32)).view(np.float32)
    assert np.isnan(sw.max_pool(payloads.reshape(4, 1, 1), 3, padding="SAME", data_format="NWC")).all()
    for height in payloads:
        assert np.isnan(
            sw.dilation(np.ones((1, 1, 1), np.float32), np.array([height]), data_format="NWC")
        ).all()
