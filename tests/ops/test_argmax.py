import numpy as np
import pytest

import stridewise as sw
from stridewise.raw_ops import MaxPoolGradGradWithArgmax, MaxPoolGradWithArgmax, MaxPoolWithArgmax
from tests.cases import assert_same

PAIRS = {"ksize": [1, 1, 2, 1], "strides": [1, 1, 2, 1], "padding": "SAME"}
X = np.float32([[np.nan, np.nan, 3, 3], [np.nan, 1, -np.inf, -np.inf]]).reshape(2, 1, 4, 1)


@pytest.mark.parametrize(("with_batch", "indices"), [(False, [-1, 2, 1, 2]), (True, [-1, 2, 5, 6])])
def test_a_window_with_no_candidate_has_no_index(with_batch, indices):
    attrs = {**PAIRS, "include_batch_in_index": with_batch}
    y, argmax = MaxPoolWithArgmax(input=X, Targmax=np.int32, **attrs)
    assert y.ravel().tolist() == [-np.inf, 3, 1, -np.inf]
    assert_same(argmax.ravel(), np.int32(indices))
    grad = MaxPoolGradWithArgmax(input=X, grad=np.ones_like(y), argmax=argmax, **attrs)
    assert grad.ravel().tolist() == [0, 0, 1, 0, 0, 1, 1, 0]
    source = np.arange(1.0, 9).reshape(X.shape)
    picked = MaxPoolGradGradWithArgmax(input=X, grad=source, argmax=argmax, **attrs)
    assert picked.ravel().tolist() == [0, 3, 6, 7]


def test_a_window_larger_than_the_image():
    x = np.random.default_rng(0).permutation(24).reshape(1, 3, 4, 2)
    _, argmax = MaxPoolWithArgmax(input=x, ksize=[1, 999, 99, 1], strides=[1] * 4, padding="SAME")
    assert (argmax == x.reshape(12, 2).argmax(0) * 2 + [0, 1]).all()


def test_halves_round_once_and_integers_saturate():
    x, attrs = np.zeros((1, 1, 3000, 1)), {"ksize": [1] * 4, "strides": [1] * 4, "padding": "SAME"}
    for dtype, term, total in (("f2", 1, 3000), ("u1", 1, 255), ("i8", 2**62, 2**63 - 1)):
        grad = np.full(x.shape, term, dtype)
        assert MaxPoolGradWithArgmax(input=x, grad=grad, argmax=x.astype(int), **attrs).max() == total


@pytest.mark.parametrize(
    ("message", "argmax"),
    [
        ("index 4.*include_batch_in_index=False", np.full((2, 1, 2, 1), 4)),
        ("index -2", np.full((2, 1, 2, 1), -2)),
        ("argmax has shape", np.zeros(4, int)),
        ("argmax has dtype float64", np.zeros((2, 1, 2, 1))),
    ],
)
def test_a_bad_argmax_writes_nothing(message, argmax):
    out = np.full_like(X, 7)
    with pytest.raises(sw.InvalidArgumentError, match=message):
        MaxPoolGradWithArgmax(input=X, grad=X[:, :, :2], argmax=argmax, out=out, **PAIRS)
    assert (out == 7).all()


def test_argmax_must_hold_every_index():
    huge = np.broadcast_to(np.uint8(0), (1, 2**16, 2**16, 1))
    for dtype, x in ((np.float32, X), (np.int32, huge)):
        with pytest.raises(sw.InvalidArgumentError, match="Targmax"):
            MaxPoolWithArgmax(input=x, Targmax=dtype, **PAIRS)
