import pytest

from stridewise.kernels.cpu.jit.launch import Launch
from stridewise.torch import _devices, _slices
from tests.conformance import FrameworkConformance
from tests.learning_conformance import Learning
from tests.torch.front_end import Torch


class TestCpu(FrameworkConformance, Learning):
    front_end = Torch()


class TestWithoutOurKernels(FrameworkConformance, Learning):
    front_end = Torch()

    @pytest.fixture(autouse=True)
    def _as_on_another_device(self, monkeypatch):
        monkeypatch.setattr(_devices, "device_for", lambda *tensors: _devices.Device.PORTABLE)
        monkeypatch.setattr(_slices, "_has_kernel", lambda x: False)
        monkeypatch.setattr(Launch, "__call__", None)  # so that no CPU kernel can stand in
