"""Several devices, exports, and other libraries' parameters."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from jax import numpy as jnp

import stridewise as sw
import stridewise.jax as swj

pytestmark = pytest.mark.very_slow

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(3, 7, 5, 2)).astype("f4"), RNG.normal(size=(2, 2, 2)).astype("f4")


def test_on_several_devices():
    tests = Path(__file__).with_name("on_several_devices.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", tests]
    done = subprocess.run(
        command, env={**os.environ, "JAX_NUM_CPU_DEVICES": "4"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def model(x, w):
    y = swj.max_plus_conv(swj.erosion(x, w, temperature=0.5), w[:1, :, :, None], strides=2)
    return swj.max_pool(swj.reconstruction(y - 1, y), 3, strides=2, padding="SAME").sum()


@pytest.mark.parametrize(
    ("sizes", "context"), [("b, 7, 5, 2", contextlib.nullcontext), ("b, h, w, 2", sw.framework_ops)]
)
def test_an_export_has_symbolic_sizes_and_gradients(sizes, context):
    with context():
        spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape(sizes), X.dtype)
        stored = jax.export.export(jax.jit(model))(spec, W).serialize(vjp_order=1)
    found = [jax.value_and_grad(call, (0, 1))(X, W) for call in (jax.export.deserialize(stored).call, model)]
    for pair in zip(*map(jax.tree.leaves, found), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-5, atol=1e-6)


def test_jit_keeps_the_traces_of_the_two_modes_apart():
    dilate = jax.jit(swj.dilation)
    with sw.framework_ops():
        assert "callback" not in dilate.lower(X, W).as_text()
    assert "callback" in dilate.lower(X, W).as_text()


def test_the_persistent_cache_stores_what_framework_ops_traced(tmp_path):
    script = """
import jax, numpy, stridewise, stridewise.jax as swj
with stridewise.framework_ops():
    print(jax.jit(swj.erosion)(numpy.ones((1, 2, 2, 1)), numpy.ones((2, 2))).sum() + 5)
"""
    cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    assert float(subprocess.check_output([sys.executable, "-c", script], env=os.environ | cache)) == 5
    assert list(tmp_path.glob("jit_erosion*"))


def test_parameters_of_flax_train():
    nnx = pytest.importorskip("flax.nnx")

    class Soft(nnx.Module):
        def __init__(self):
            self.element, self.temperature = nnx.Param(jnp.zeros((1, 2))), nnx.Param(jnp.ones(()))

    def loss(layer):
        return swj.dilation(
            jnp.zeros((1, 1, 2, 1)), layer.element, padding="VALID", temperature=layer.temperature
        ).sum()

    found = nnx.jit(nnx.grad(loss))(Soft())
    np.testing.assert_allclose(
        [*found.element[...].ravel(), found.temperature[...]], [0.5, 0.5, np.log(2)], 1e-6
    )


def test_the_skeleton_is_pytorchs():
    torch, swt = pytest.importorskip("torch"), pytest.importorskip("stridewise.torch")
    x = torch.rand(2, 2, 7, 6, 5, generator=torch.Generator().manual_seed(0), requires_grad=True)
    skeleton = swt.soft_skeleton(x, 2)
    ours, pull = jax.vjp(lambda x: swj.soft_skeleton(x, 2, data_format="NCDHW"), x.detach().numpy())
    np.testing.assert_allclose(ours, skeleton.detach(), atol=1e-6)
    np.testing.assert_allclose(pull(ours)[0], torch.autograd.grad(skeleton, x, skeleton)[0], atol=1e-5)


@pytest.mark.parametrize("context", [contextlib.nullcontext, sw.framework_ops])
def test_a_mapped_spacing(context):
    with context():
        found = jax.vmap(lambda spacing: swj.distance_transform(X > 0, spacing=spacing))(
            jnp.array([[1, 2.0], [0, 1]])
        )
    np.testing.assert_array_equal(found[0], sw.distance_transform(X > 0, spacing=(1, 2)))
    assert np.isnan(found[1]).all()
