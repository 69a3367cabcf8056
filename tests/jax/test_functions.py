import jax
import numpy as np
import pytest
from jax import numpy as jnp
from jax.test_util import check_grads

import stridewise as sw
import stridewise.jax as swj
from stridewise.jax import _binder
from tests import reference
from tests.cases import assert_same
from tests.conformance import COMPOSITES, Differentiable, FrameworkConformance
from tests.learning_conformance import Learning


@pytest.fixture(autouse=True)
def _with_64_bits():
    with jax.enable_x64():
        yield


@pytest.fixture
def as_on_another_device(monkeypatch):
    monkeypatch.setattr(_binder, "_has_kernel", lambda *arguments: False)
    monkeypatch.setattr(_binder, "_on_kernel", None)
    jax.clear_caches()
    yield
    jax.clear_caches()


class Jax(Differentiable):
    def run(self, function, *arrays):
        return np.asarray(jax.jit(lambda *args: function(swj, *args))(*arrays))

    def vjp(self, function, grad, *arrays):
        pull = jax.jit(lambda grad, *args: jax.vjp(lambda *a: function(swj, *a), *args)[1](grad))
        return [np.asarray(gradient) for gradient in pull(grad, *arrays)]

    def jvp(self, function, tangents, *arrays):
        return np.asarray(
            jax.jit(lambda *pair: jax.jvp(lambda *a: function(swj, *a), *pair)[1])(arrays, tangents)
        )


@pytest.mark.one_in(2)
class TestCpu(FrameworkConformance, Learning):
    front_end = Jax()


@pytest.mark.one_in(5)
@pytest.mark.very_slow
class TestWithoutOurKernels(TestCpu):
    pytestmark = pytest.mark.usefixtures("as_on_another_device")


SLICE = sw.encode_index(np.s_[:, ::-2, 1:4, None, ::-1])
FUNCTIONS = {
    "dilation": lambda x, w: swj.dilation(x, w, strides=(2, 1)),
    "erosion": lambda x, w: swj.erosion(x.transpose(0, 3, 1, 2), w[..., 0], data_format="NCHW"),
    "black_hat": swj.black_hat,
    "pool": lambda x, w: swj.max_pool(x * w.sum(), 3, strides=2, padding="same"),
    "reconstruction": lambda x, w: swj.reconstruction(
        x[:, ::-1] - abs(w).mean(), x, footprint=[[1, 1, 0]] * 3
    ),
    "distances": lambda x, w: swj.distance_transform(x > 0, spacing=(1, 2)) * x * w.sum(),
    "soft": lambda x, w: swj.erosion(x, w[:1, :2], temperature=abs(w).mean()),
    "mixing": lambda x, w: swj.min_plus_conv(x, jnp.stack([w, -w, w * w], -1)[:, :1], strides=(1, 2)),
    "unpooling": lambda x, w: swj.max_unpool(
        *swj.dilation(x, w, strides=2, return_indices=True), x.shape[1:3]
    ),
    "update": lambda x, w: swj.strided_slice_update(x, value=w[0, 0], broadcast=True, **SLICE),
}
each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


def arrays():
    rng = np.random.default_rng(0)
    return jnp.asarray(rng.normal(size=(2, 5, 4, 2))), jnp.asarray(rng.normal(size=(2, 3, 2)))


@pytest.mark.very_slow
@each_function
def test_second_derivatives_in_both_modes(function):
    check_grads(
        jax.jit(lambda x, w: function(jnp.asarray(x), jnp.asarray(w)) ** 2), arrays(), order=2, eps=1e-6
    )


@pytest.mark.one_in(3)
@pytest.mark.very_slow
@each_function
@pytest.mark.parametrize("dims", [(0, None), (None, 1), (2, 0)])
def test_vmap_of_values_and_gradients(function, dims):
    stacks = [
        [jnp.roll(a, i) * (1 + i) if dim is not None else a for i in range(3)]
        for a, dim in zip(arrays(), dims, strict=True)
    ]
    both = jax.value_and_grad(lambda x, w: (function(x, w) ** 2).sum(), (0, 1))
    mapped = jax.jit(jax.vmap(both, dims))(
        *[s[0] if dim is None else jnp.stack(s, dim) for s, dim in zip(stacks, dims, strict=True)]
    )
    for i, pair in enumerate(zip(*stacks, strict=True)):
        for actual, expected in zip(jax.tree.leaves(mapped), jax.tree.leaves(both(*pair)), strict=True):
            np.testing.assert_allclose(actual[i], expected, atol=1e-12)


@pytest.mark.very_slow
def test_forward_and_reverse_jacobians_agree():
    for forward, reverse in zip(
        jax.jacfwd(swj.opening, (0, 1))(*arrays()), jax.jacrev(swj.opening, (0, 1))(*arrays()), strict=True
    ):
        np.testing.assert_array_equal(forward, reverse)


def test_an_update_is_the_assignment_of_numpy():
    x = np.array(arrays()[0])
    index, value = sw.decode_index(**SLICE), np.arange(36.0).reshape(2, 3, 3, 1, 2)
    actual = swj.strided_slice_update(x, value=value, **SLICE)
    x[index] = value
    np.testing.assert_array_equal(actual, x)


@pytest.mark.parametrize("platform", ["cpu", "cuda", "tpu"])
def test_only_the_cpu_calls_back(platform):
    traced = jax.jit(jax.grad(lambda x, w: swj.dilation(x, w).sum(), (0, 1))).trace(*arrays())
    assert ("callback" in traced.lower(lowering_platforms=(platform,)).as_text()) == (platform == "cpu")


@pytest.mark.parametrize("is_portable", [False, True], ids=["cpu", "portable"])
@pytest.mark.parametrize(
    ("name", "x", "heights"),
    [
        ("dilation", np.int32([0]), [16777217.0]),
        ("erosion", np.uint32([2**32 - 1, 7]), [2.0**31 + 1, -3]),
        ("top_hat", np.int32([-(2**31), -5, 2**31 - 1]), [2.0**40 + 1, 2.0**40, -np.inf]),
        ("opening", np.int32([-(2**31)] * 3), [0, 10.0, 0]),
        ("dilation", np.float16([0]), [1 + 2.0**-11 + 2.0**-30]),  # float32 would make this a tie
    ],
)
def test_heights_do_not_pass_through_float32(name, x, heights, is_portable, request):
    if is_portable:
        request.getfixturevalue("as_on_another_device")
    x, heights = x[None, :, None], np.array(heights)
    if name in COMPOSITES:
        expected = reference.composite(name, x, heights)
    else:
        expected = reference.Search(x, heights, minimum=name == "erosion").values
    with jax.enable_x64(False):
        mapped = jax.jit(jax.vmap(lambda x: getattr(swj, name)(x, heights, data_format="NWC")))
        assert_same(np.asarray(mapped(x[None]))[0], expected)


def test_an_empty_batch():
    gradients = jax.grad(lambda x, w: swj.dilation(x, w).sum(), (0, 1))(arrays()[0][:0], arrays()[1])
    assert gradients[0].shape == (0, 5, 4, 2) and not gradients[1].any()


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("element has dtype int", lambda x, w: swj.dilation(x, w.astype(int))),
        ("x has dtype complex", lambda x, w: swj.max_pool(x + 1j, 2)),
        ("must be whole", lambda x, w: swj.dilation(x.astype(int), w)),
        ("spans 9", lambda x, w: swj.max_pool(x, 9)),
        ("ksize must be an integer", lambda x, w: jax.jit(swj.max_pool)(x, 2)),
        (
            "value has dtype float32",
            lambda x, w: swj.strided_slice_update(x, [], [], [], x.astype("float32")),
        ),
    ],
)
def test_refused(message, call):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        call(*arrays())


def test_a_numpy_cotangent_is_an_operand_and_no_constant():
    pooled, pull_back = jax.vjp(lambda x: swj.max_pool(x, 2), jnp.arange(4.0).reshape(1, 2, 2, 1))
    (step,) = jax.make_jaxpr(lambda: pull_back(np.full(pooled.shape, 3.0)))().eqns
    assert len(step.invars) == 2 and pull_back(np.full(pooled.shape, 3.0))[0].ravel().tolist() == [0, 0, 0, 3]
