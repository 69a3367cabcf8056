"""Sizes at which 32-bit arithmetic wraps. The huge tensors are barely touched, so they cost few pages."""

import pytest
import torch

import stridewise.torch as swt
from stridewise.kernels.gpu import tiles

pytestmark = [
    pytest.mark.xdist_group("huge"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),  # the interpreter computes on masked lanes
]

ROWS = [(2**26 + 1, 32), (2**31 - 1, 1)]  # width and channels: each fits 32 bits


@pytest.fixture
def unfilled(device, much_memory):
    return lambda *shape: torch.empty(shape, dtype=torch.float16, device=device)


@pytest.fixture
def first_programs(monkeypatch):
    """Only the start of each result is computed."""
    whole = tiles.TritonCall.__call__
    monkeypatch.setattr(
        tiles.TritonCall, "__call__", lambda launch, *tensors: whole(launch._replace(programs=2), *tensors)
    )


@pytest.mark.parametrize(("width", "channels"), ROWS)
def test_windows_far_apart_in_one_row(unfilled, width, channels):
    x = unfilled(1, width, channels)
    x[0, :2], x[0, -2:], x[0, 1], x[0, -1] = 1, 1, 5, 7
    values, change = torch.func.jvp(
        lambda x: swt.max_pool(x, 2, strides=width - 2, data_format="NWC"), (x,), (x,)
    )
    assert values.tolist() == change.tolist() == [[[5] * channels, [7] * channels]]


@pytest.mark.parametrize(("width", "channels"), ROWS)
def test_the_start_of_a_long_row(unfilled, first_programs, width, channels):
    x = unfilled(1, width, channels)
    x[0, :4096], x[0, 2] = 1, 5
    options = {"strides": 1, "padding": "SAME", "data_format": "NWC"}
    assert swt.max_pool(x, 29, **options)[0, :20, -1].tolist() == [5] * 17 + [1] * 3
    values = swt.max_pool(x.requires_grad_(), 3, **options)
    assert values[0, :5, -1].tolist() == [1, 5, 5, 5, 1]
    assert torch.autograd.grad(values, x, values.detach())[0][0, :5, -1].tolist() == [1, 0, 15, 1, 1]


def test_the_start_of_a_tall_column(unfilled, first_programs):
    x = unfilled(1, 1, 2**31 - 1, 2)
    x[0, 0, :4096], x[0, 0, 2] = 1, 5
    assert swt.max_pool(x, 3, strides=1, padding="SAME")[0, 0, :5, 1].tolist() == [1, 5, 5, 5, 1]


def test_a_tap_far_into_the_element(unfilled, first_programs):
    x, element = unfilled(1, 1, 2**28), unfilled(17, 2**28)
    x[..., :4096], element[:, :4096], element[8, :4096] = 1, 0, 6
    assert swt.dilation(x, element, data_format="NWC")[0, 0, :3].tolist() == [7, 7, 7]


def test_a_reach_that_would_wrap_64_bits_is_refused(device):
    x = torch.zeros(1, 4, 1024, device=device)
    with pytest.raises(ValueError, match=r"1024 channels.*2\*\*62"):
        swt.dilation(x, [1.0, 0.0, 2.0], rates=2**54, data_format="NWC")
