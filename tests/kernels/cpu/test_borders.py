"""SciPy's border modes in each algorithm, against NumPy's padding. CI runs these bounds checked."""

import numpy as np
import pytest

from stridewise import elements, ndimage
from stridewise.kernels.cpu.search import any_shape, tiling
from tests import cases
from tests.cases import assert_same

PADDINGS = {
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "constant": "constant",
}
HOLED = np.bool_([[0, 1, 1, 1, 1], [1, 0, 0, 1, 1], [0, 0, 1, 0, 0]])
FOOTPRINTS = {
    "every_tap": HOLED,
    "box": np.ones((4, 7), bool),
    "chords": np.kron(HOLED, np.ones((2, 2), bool)),
    "rows": elements.disk(2),
    "any_shape": np.kron(HOLED, np.ones((2, 2), bool)),
}


def filtered(x, footprint, mode, origin, best):
    """`maximum_filter` or `minimum_filter` on the leading axes, one tap at a time."""
    befores = [size // 2 + shift for size, shift in zip(footprint.shape, origin, strict=True)]
    widths = [(before, size - 1 - before) for before, size in zip(befores, footprint.shape, strict=True)]
    options = {"constant_values": 1} if mode == "constant" else {}
    padded = np.pad(x, widths + [(0, 0)] * (x.ndim - footprint.ndim), PADDINGS[mode], **options)
    with np.errstate(invalid="ignore"):
        return best.reduce(
            [padded[tuple(map(slice, tap, tap + x.shape[: len(tap)]))] for tap in np.argwhere(footprint)]
        )


def check(rng, shape, dtype, footprint, mode):
    x, axes = cases.image(rng, shape, dtype), range(footprint.ndim)
    origin = [int(rng.integers(-(size // 2), (size - 1) // 2 + 1)) for size in footprint.shape]
    for function, best in ((ndimage.maximum_filter, np.maximum), (ndimage.minimum_filter, np.minimum)):
        actual = function(x, footprint=footprint, mode=mode, cval=1, origin=origin, axes=axes)
        assert_same(actual, filtered(x, footprint, mode, origin, best))


@pytest.mark.parametrize("mode", PADDINGS)
@pytest.mark.parametrize("algorithm", FOOTPRINTS)
@pytest.mark.parametrize("dtype", cases.quick_if(["u1", "f4"], "u1"))
def test_each_algorithm(algorithm, mode, dtype, force):
    rng, taken = np.random.default_rng(len(mode)), force(algorithm)
    for shape in [(9, 70), (2, 67), (7, 65, 3), (3, 2), (40, 130)]:
        check(rng, shape, dtype, FOOTPRINTS[algorithm], mode)
    assert taken


@pytest.mark.parametrize("seed", cases.quick_if(range(130), *range(26)))
def test_small_arrays_of_any_shape(seed, launched, monkeypatch):
    monkeypatch.setattr(tiling, "_HALVED_BYTES", 2 ** (6 + seed % 11))
    monkeypatch.setattr(tiling, "_LEAST_ROW_BYTES", 32)
    rng = np.random.default_rng(seed)
    rank = int(rng.integers(1, 4))
    footprint = rng.random(rng.integers(1, (30, 9, 5)[rank - 1], rank)) < rng.choice([0.5, 0.9, 1])
    footprint.flat[0] = True
    channels = [(), (), (3,)][rng.integers(3)]
    for _ in range(4):
        shape = (*rng.integers(1, (300, 70, 17)[rank - 1], rank).tolist(), *channels)
        check(rng, shape, cases.DTYPES[seed % 13], footprint, str(rng.choice(list(PADDINGS))))
    assert [launch._body for launch in launched] == [any_shape._search] * 8
