"""What commit 5a2dacc stored still opens, whole. `write_version_2.py` says how each file was made.

The `.keras` file is opened on each of Keras's backends, in `tests/keras/on_one_backend.py`.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest

from tests import learning_reference, propagation_reference, reference

torch = pytest.importorskip("torch")
swt = pytest.importorskip("stridewise.torch")

from tests.stored.write_version_2 import HEIGHTS, MIXING, layers  # noqa: E402

STORED = Path(__file__).with_name("v2")
X = np.random.default_rng(0).permutation(180)[:60].reshape(3, 5, 4, 1).astype(np.float32)
BOX = np.ones((2, 2), bool)


def tensor(array):
    return torch.tensor(array).movedim(-1, 1)


def check(actual, expected):
    np.testing.assert_allclose(actual.detach().movedim(1, -1).numpy(), expected, atol=1e-4)


def soft(element, temperature, **options):
    return learning_reference.Soft(X, element, temperature, **options)


def mixed(strides, padding, **options):
    return learning_reference.Mixing(X, MIXING, strides=strides, rates=(1, 1), padding=padding, **options)


def check_layers(model):
    check(model["soft"](tensor(X)), soft(HEIGHTS, 20).values)
    check(model["learned"](tensor(X)), soft(HEIGHTS, 30, minimum=True).values)
    check(model["pool"](tensor(X)), soft(BOX, 10, strides=2, padding="VALID").values)
    check(model["max_plus"](tensor(X)), mixed((1, 2), "SAME").values)
    check(model["min_plus"](tensor(X)), mixed((1, 1), "VALID", minimum=True).values)


def test_a_state_dict():
    model = layers()
    for parameter in model.parameters():
        parameter.data.fill_(1)
    model.load_state_dict(torch.load(STORED / "state_dict.pt"))
    check_layers(model)


def test_a_pickled_module():
    model = torch.load(STORED / "module.pt", weights_only=False)
    check_layers(model)
    logits = tensor(X) / 50 - 2
    target = tensor(X[:, ::-1] > 90).float()
    for name in ("cl_dice", "hausdorff"):
        assert torch.equal(model[name](logits, target), layers()[name](logits, target))


def check_new_ops(dilated, convolved, distances, reconstructed, unpooled):
    each_volume = propagation_reference.each_volume
    check(dilated, soft(HEIGHTS, 20).values)
    check(convolved, mixed((1, 2), "SAME").values)
    check(distances, each_volume(lambda mask: propagation_reference.distances(mask, (2, 0.5)), X > 60))
    box = np.ones((3, 3))
    check(
        reconstructed,
        each_volume(lambda *both: propagation_reference.reconstruction(*both, box, False), X - 50, X),
    )
    pooled = reference.Search(X, BOX, strides=2, padding="VALID")
    check(unpooled, pooled.grad_input(pooled.values))


@pytest.mark.slow
def test_an_exported_program_with_the_new_ops():
    x = tensor(X).requires_grad_()
    results = torch.export.load(STORED / "new_ops.pt2").module()(
        x, torch.tensor(HEIGHTS), torch.tensor(MIXING)
    )
    check_new_ops(*results)
    for result, expected in zip(results[:2], (soft(HEIGHTS, 20), mixed((1, 2), "SAME")), strict=True):
        (gradient,) = torch.autograd.grad(result.sum(), x)
        to_input = expected.gradients(np.ones_like(expected.values))[0]
        np.testing.assert_allclose(gradient.movedim(1, -1).numpy(), to_input, atol=1e-5)


def test_a_pickled_fx_graph():
    graph = pickle.loads((STORED / "fx_graph.pickle").read_bytes())
    *new_ops, eroded, pooled, skeleton, flipped, updated = graph(
        tensor(X), torch.tensor(HEIGHTS), torch.tensor(MIXING)
    )
    check_new_ops(*new_ops)
    check(eroded, soft(HEIGHTS, 30, minimum=True).values)
    check(pooled, soft(BOX, 10, strides=2, padding="VALID").values)
    assert torch.equal(skeleton, swt.soft_skeleton(tensor(X) / 200, 1))
    check(flipped, X[:, ::-1])
    check(updated, X[:, ::-1])
