"""Which CUDA tensors take the kernels. The card and Triton's driver are stand-ins."""

from types import SimpleNamespace

import pytest
import torch
import triton

from stridewise.torch import _devices, _gpu


@pytest.fixture
def choose(monkeypatch):
    def choose(capability=(9, 0), hip=None, is_float=True, start=lambda: None):
        monkeypatch.setattr(torch.version, "hip", hip)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
        monkeypatch.setattr(triton.runtime.driver, "_active", SimpleNamespace(get_current_target=start))
        tensor = SimpleNamespace(
            is_cpu=False, is_cuda=True, device="cuda:0", is_floating_point=lambda: is_float, numel=lambda: 1
        )
        return _devices.device_for(tensor)

    yield choose
    _gpu.has_triton.cache_clear()


@pytest.mark.parametrize("capability", [(8, 0), (12, 0)])
def test_floats_on_nvidia(choose, capability):
    assert choose(capability) is _devices.Device.GPU


@pytest.mark.parametrize("setup", [{"capability": (7, 5)}, {"hip": "7.0"}, {"is_float": False}], ids=str)
def test_all_else_falls_back(choose, setup):
    assert choose(**setup) is _devices.Device.PORTABLE


def test_a_triton_that_cannot_start_says_why(choose):
    def start():
        raise RuntimeError("no C compiler")

    with pytest.warns(UserWarning, match="cuda:0: no C compiler"):
        assert choose(start=start) is _devices.Device.PORTABLE
