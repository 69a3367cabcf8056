import numpy as np
import pytest

import stridewise as sw
from stridewise.kernels.cpu.jit.launch import Launch
from tests.conformance import Differentiable, FrameworkConformance
from tests.learning_conformance import Learning

pytestmark = pytest.mark.very_slow


class Eager(Differentiable):
    def __init__(self, tf, swtf):
        self.tf, self.swtf = tf, swtf

    def execute(self, function, arrays):
        return function(*map(self.tf.constant, arrays))

    def run(self, function, *arrays):
        return np.asarray(self.execute(lambda *tensors: function(self.swtf, *tensors), arrays))

    def _pull(self, function, tensors, grad):
        with self.tf.GradientTape() as tape:
            tape.watch(tensors)
            result = function(self.swtf, *tensors)
        return tape.gradient(result, tensors, grad(result))

    def vjp(self, function, grad, *arrays):
        found = self.execute(lambda *xs: self._pull(function, xs, lambda _: self.tf.constant(grad)), arrays)
        return list(map(np.asarray, found))

    def jvp(self, function, tangents, *arrays):
        """As the gradient of a gradient, which is linear in its seed."""

        def push(*tensors):
            seed = self.tf.zeros_like(function(self.swtf, *tensors))
            with self.tf.GradientTape() as tape:
                tape.watch(seed)
                pulled = self._pull(function, tensors, lambda _: seed)
            return tape.gradient(pulled, seed, tuple(map(self.tf.constant, tangents)))

        return np.asarray(self.execute(push, arrays))


class Traced(Eager):
    """No size of an image is known."""

    def execute(self, function, arrays):
        specs = [
            self.tf.TensorSpec([None] * a.ndim if a.shape == arrays[0].shape else a.shape, a.dtype)
            for a in arrays
        ]
        return self.tf.function(function, input_signature=specs, autograph=False)(*arrays)


class TestEager(FrameworkConformance, Learning):
    kind = Eager

    @pytest.fixture(autouse=True)
    def _front_end(self, tf, swtf):
        self.front_end = self.kind(tf, swtf)


@pytest.mark.one_in(2)
class TestTraced(TestEager):
    kind = Traced


@pytest.mark.one_in(5)
class TestTracedWithoutOurKernels(TestTraced):
    @pytest.fixture(autouse=True)
    def _for_export(self, monkeypatch):
        monkeypatch.setattr(Launch, "__call__", None)  # so that no CPU kernel can stand in
        with sw.framework_ops():
            yield


class Compiled(Eager):
    def execute(self, function, arrays):
        return self.tf.function(function, jit_compile=True, autograph=False)(*arrays)


@pytest.mark.one_in(12)
class TestUnderXla(TestEager):
    kind = Compiled


@pytest.mark.release
@pytest.mark.one_in(5)
class TestTracedForAGpu(TestTraced):
    @pytest.fixture(autouse=True)
    def _with_a_card(self, tf, monkeypatch):
        monkeypatch.setattr(Launch, "__call__", None)
        monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["a card"])
