"""The Keras file of format version 4 still opens, whole. `write_version_4_keras.py` says how it was made."""

import importlib
from pathlib import Path

import numpy as np
import pytest

from tests import learning_reference, reference
from tests.stored.write_version_4_keras import FOOTPRINT, HEIGHTS

pytestmark = pytest.mark.very_slow


def test_layers_with_footprints(tf):
    keras = pytest.importorskip("keras")
    importlib.import_module("stridewise.keras")
    model = keras.saving.load_model(Path(__file__).with_name("v4") / "footprints.keras")
    x = np.random.default_rng(0).permutation(60).reshape(3, 5, 4, 1).astype(np.float32)
    heights = np.where(FOOTPRINT, HEIGHTS, -np.inf)
    expected = [
        learning_reference.Soft(x, heights, 20).values,
        reference.Search(x, heights, padding="SAME", minimum=True).values,
        reference.composite("opening", x, heights),
        reference.composite("closing", x, heights),
    ]
    for actual, values in zip(model(x), expected, strict=True):
        np.testing.assert_allclose(keras.ops.convert_to_numpy(actual), values, rtol=1e-5)
