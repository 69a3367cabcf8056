"""The window kernels against the plain loops. CI runs this folder at each vector width, bounds checked."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stridewise as sw
from stridewise.geometry import blocks
from stridewise.kernels.cpu import walking
from tests import cases, reference
from tests.cases import assert_same, check_case, examples
from tests.conformance import COMPOSITES


@pytest.mark.parametrize("dtype", cases.quick_if(cases.DTYPES, "f4", "u1"))
@examples(15)
@given(seed=cases.seeds)
def test_values_and_gradients(dtype, seed, either_way):
    check_case(cases.window_case(seed + dtype.num, dtype))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "uint8", "int8", "int32", "uint64", "bool"])
@examples(30)
@given(name=st.sampled_from(COMPOSITES), seed=cases.seeds)
def test_composites(dtype, name, seed, either_way):
    case = cases.window_case(seed, np.dtype(dtype), "dilation", rank=1 + seed % 2)
    options = {key: case.options[key] for key in ("rates", "nan_policy")}
    actual = getattr(sw, name)(
        case.lay_out(case.x), case.element, data_format=case.options["data_format"], **options
    )
    assert_same(actual, case.lay_out(reference.composite(name, case.x, case.element, **options)))


@pytest.mark.parametrize("seed", cases.quick_if(range(36), 0, 1, 2))
def test_gradients_in_pieces(seed, monkeypatch, planned):
    monkeypatch.setattr(blocks, "PIECE_OUTPUTS", 1 + seed % 7)
    case = cases.window_case(seed, np.dtype(np.float32 if seed < 27 else np.int16), rank=1 + seed % 2)
    case = replace(case, x=np.concatenate([case.x] * (1 + 8 // case.expected.values.size)))
    pieces, piece = [], blocks.piece
    monkeypatch.setattr(
        blocks, "piece", lambda *args, **options: pieces.append(args) or piece(*args, **options)
    )
    check_case(case)
    assert pieces


@pytest.mark.parametrize("seed", range(0, 36, 3))
def test_pooling_that_walks_its_taps(seed, force, monkeypatch):
    monkeypatch.setattr(walking, "MAX_LISTED_TAPS", 0)
    taken = force("direct")
    check_case(cases.window_case(seed, np.dtype(["f4", "u1"][seed % 2])))
    assert taken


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
