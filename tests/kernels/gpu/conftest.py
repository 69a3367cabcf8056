"""These tests run on a card if there is one, and otherwise in Triton's interpreter."""

import os

import pytest
import torch

from stridewise.torch import _devices

pytest.importorskip("triton")


@pytest.fixture
def device(monkeypatch):
    if torch.cuda.is_available():
        return "cuda"
    if os.environ.get("TRITON_INTERPRET") != "1":
        pytest.skip("needs an NVIDIA card, or TRITON_INTERPRET=1")
    monkeypatch.setattr(_devices, "device_for", lambda *tensors: _devices.Device.GPU)
    return "cpu"


@pytest.fixture
def much_memory():
    """Its tests also take `xdist_group("huge")`, so that they do not share a card at one time."""
    if torch.cuda.is_available() and torch.cuda.mem_get_info()[0] < 30 * 2**30:
        pytest.skip("needs 30 GiB of GPU memory")
    yield
    torch.cuda.empty_cache()


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA card")
