"""What format version 3 stored still opens, whole. `write_version_3.py` says how each file was made."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from tests import learning_reference, propagation_reference, reference
from tests.stored.write_version_3 import HEIGHTS, MIXING

pytestmark = pytest.mark.slow

STORED = Path(__file__).with_name("v3")
X = np.random.default_rng(0).permutation(180)[:60].reshape(3, 5, 4, 1).astype(np.float32)
SPACING = np.float32([[2, 0.5], [1, 1], [1, 3]])


def signed_distances():
    masks = X[..., 0] > 60
    inside, outside = (list(map(ndimage.distance_transform_edt, side, SPACING)) for side in (masks, ~masks))
    return np.subtract(inside, outside)[..., None]


def check(actual, expected):
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, atol=1e-4, err_msg=name)


@pytest.fixture
def model(tf, swtf):
    return tf.saved_model.load(str(STORED / "saved_model"))


def test_a_saved_model_serves(model):
    pooled = reference.Search(X, np.ones((2, 2), bool), strides=2, padding="VALID")
    places = np.argmax(X.reshape(3, 1, 1, 1, 20) == pooled.values[..., None], -1)

    def reconstruct(seed, mask):
        return propagation_reference.reconstruction(seed, mask, np.ones((3, 3)), False)

    expected = {
        "top_hat": reference.composite("top_hat", X, HEIGHTS),
        "mixed": learning_reference.Mixing(X, MIXING, strides=(1, 2), rates=(1, 1), padding="SAME").values,
        "soft": learning_reference.Soft(X, HEIGHTS, 20).values,
        "pooled": pooled.values,
        "places": places,
        "distances": signed_distances(),
        "reconstructed": propagation_reference.each_volume(reconstruct, X - 50, X),
        "flipped": X[:, ::-1],
    }
    check(model.serve(X, SPACING), expected)


def test_a_saved_model_holds_derivatives(model):
    eroded, ones = reference.Search(X, HEIGHTS, padding="SAME", minimum=True), np.ones_like(X)
    expected = {
        "to_input": eroded.grad_input(eroded.values),
        "to_element": eroded.grad_element(eroded.values),
        "second": eroded.grad_input(ones),
        "soft": learning_reference.Soft(X, HEIGHTS, 20).gradients(ones)[0],
        "rows": ones * np.float32([1, 0, 1, 0, 1])[:, None, None],
    }
    check(model.slopes(X), expected)


def test_the_saved_model_holds_every_op(swtf):
    from stridewise.tensorflow import _ops

    stored = (STORED / "saved_model" / "saved_model.pb").read_bytes()
    names = {op.name for op in _ops.OPS}
    assert len(names) == 11 and all(re.search(name.encode() + b"[^A-Za-z]", stored) for name in names)


def test_an_exported_program():
    torch, _ = pytest.importorskip("torch"), pytest.importorskip("stridewise.torch")
    program = torch.export.load(STORED / "new_ops.pt2").module()
    distances, top_hat = program(torch.tensor(X).movedim(-1, 1).contiguous(), torch.tensor(SPACING))
    np.testing.assert_allclose(distances.movedim(1, -1), signed_distances(), rtol=1e-6)
    np.testing.assert_array_equal(top_hat.movedim(1, -1), reference.composite("top_hat", X, HEIGHTS))
