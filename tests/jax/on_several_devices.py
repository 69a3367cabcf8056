"""JAX counts its devices once in a process, so `test_deployment.py` runs this file in one with four."""

from functools import cache, partial

import jax
import numpy as np
import pytest
from jax import numpy as jnp
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import stridewise as sw
import stridewise.jax as swj

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(4, 6, 4, 2)).astype("f4"), RNG.normal(size=(2, 2, 2)).astype("f4")


def pool(x):
    return jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")


def sums(x, w):
    """[taps, ...] of a VALID window."""
    return jnp.stack([x[:, i : i + 5, j : j + 3] + w[i, j] for i in range(2) for j in range(2)])


def spread(seed, mask):
    def step(_, level):
        edged = jnp.pad(level, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=-np.inf)
        return jnp.minimum(
            jnp.stack([edged[:, i : i + 6, j : j + 4] for i in range(3) for j in range(3)]).max(0), mask
        )

    return jax.lax.fori_loop(0, 24, step, seed)


# Ours, and the same in plain JAX.
PAIRS = {
    "pool": (lambda x, w: swj.max_pool(x * w[0, 0], 2), lambda x, w: pool(x * w[0, 0])),
    "dilation": (partial(swj.dilation, padding="VALID"), lambda x, w: sums(x, w).max(0)),
    "soft": (
        lambda x, w: swj.dilation(x, w, padding="VALID", temperature=w.std()),
        lambda x, w: w.std() * jax.nn.logsumexp(sums(x, w) / w.std(), 0),
    ),
    "mixing": (
        lambda x, w: swj.max_plus_conv(x, w[..., None], padding="VALID"),
        lambda x, w: sums(x, w).max((0, -1))[..., None],
    ),
    "reconstruction": (
        lambda x, w: swj.reconstruction(x - w.std(), x),
        lambda x, w: spread(x - w.std(), x),
    ),
}


def mesh(kind):
    return jax.make_mesh((2, 2), ("batch", "other"), (kind,) * 2)


def step(function):
    def loss(x, w):
        y = function(x, w)
        return (y**2).sum(), y

    return jax.grad(loss, (0, 1), has_aux=True)


@cache
def expected(name):
    return jax.jit(step(PAIRS[name][1]))(X, W)


def assert_close(actual, expected):
    for pair in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-4, atol=1e-4)


def test_a_shared_element_gets_the_gradient_of_every_device():
    def slope(x, w):
        return jax.grad(lambda w: jax.lax.pmean(jnp.mean(swj.dilation(x, w) ** 2), "batch"))(w)[None]

    each = jax.shard_map(slope, mesh=mesh(AxisType.Auto), in_specs=(P("batch"), P()), out_specs=P("batch"))
    assert each(jnp.array([1.0, 3]).reshape(2, 1, 1, 1), jnp.zeros((1, 1))).ravel().tolist() == [4, 4]


@pytest.mark.parametrize(
    ("name", "manual"), [(name, {"batch", "other"}) for name in PAIRS] + [("dilation", {"batch"})]
)
def test_shard_map(name, manual):
    specs = {"in_specs": (P("batch"), P()), "out_specs": ((P("batch"), P()), P("batch"))}
    each = jax.jit(jax.shard_map(step(PAIRS[name][0]), mesh=mesh(AxisType.Auto), axis_names=manual, **specs))
    assert ("callback" in each.lower(X, W).as_text()) == (len(manual) == 2)
    assert_close(each(X, W), expected(name))


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_a_batch_stays_split(name, kind):
    by_batch = NamedSharding(mesh(kind), P("batch"))
    with jax.set_mesh(by_batch.mesh):
        x, compute = jax.device_put(X, by_batch), jax.jit(step(PAIRS[name][0]))
        compute = compute.lower(x, W).compile()
        assert "all-gather" not in compute.as_text()
        (to_x, _), y = found = compute(x, W)
    assert y.sharding.is_equivalent_to(by_batch, 4) and to_x.sharding.is_equivalent_to(by_batch, 4)
    assert_close(found, expected(name))


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_any_other_split(kind):
    spec = P(None, "batch", None, "other")

    @jax.jit
    def everything(x):
        pooled, indices = swj.max_pool(x, 3, strides=2, padding="SAME", return_indices=True)
        with sw.framework_ops():
            opened = swj.opening(x, W)
        return (
            swj.max_unpool(pooled, indices, (6, 4)),
            opened,
            swj.distance_transform(x > 0),
            swj.soft_skeleton(x, 1),
        )

    assert_close(everything(jax.device_put(X, NamedSharding(mesh(kind), spec))), everything(X))


def test_explicit_sharding_without_jit():
    y = swj.max_pool(jax.device_put(X, NamedSharding(mesh(AxisType.Explicit), P("batch"))), 2)
    assert y.sharding.spec[0] == "batch"
    assert_close(y, pool(X))
