"""PyTorch's layers with a footprint still open. `write_version_4_torch.py` says how each file was made."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from tests import reference

torch = pytest.importorskip("torch")

from tests.stored.write_version_4_torch import FOOTPRINT, HEIGHTS, layers  # noqa: E402

STORED = Path(__file__).with_name("v4")
X = np.random.default_rng(0).permutation(60).reshape(3, 5, 4, 1).astype(np.float32)
ELEMENT = np.where(FOOTPRINT, HEIGHTS, np.float32(-np.inf))
EXPECTED = reference.Search(reference.Search(X, ELEMENT).values, ELEMENT, minimum=True).values


def check(model, expected):
    np.testing.assert_array_equal(model(torch.tensor(X).movedim(-1, 1)).detach().movedim(1, -1), expected)


def test_a_state_dict_brings_its_footprint():
    model = layers(~FOOTPRINT)
    for parameter in model.parameters():
        parameter.data.fill_(1)
    model.load_state_dict(torch.load(STORED / "state_dict.pt"))
    check(model, EXPECTED)


def test_a_pickled_module():
    check(torch.load(STORED / "module.pt", weights_only=False), EXPECTED)


def test_a_pickled_fx_graph():
    pooled = reference.Search(EXPECTED, np.ones((2, 2), bool), strides=2, padding="VALID").values
    check(pickle.loads((STORED / "fx_graph.pickle").read_bytes()), pooled)
