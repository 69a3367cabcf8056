"""Every error of the contract: it names the argument, and comes before any write."""

import traceback

import numpy as np
import pytest

import stridewise as sw
from stridewise import raw_ops

X, W, V = np.ones((1, 4, 4, 2), np.float32), np.zeros((2, 2, 2), np.float32), np.arange(4)
LARGE = np.zeros((1, 3000, 3000, 1), "u1")
POOL = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "VALID"}
DILATE = {"input": X, "filter": W, "strides": [1] * 4, "rates": [1] * 4, "padding": "SAME"}


def frozen(array):
    return np.broadcast_to(array, array.shape)


# A message, a call that takes `out`, and what `out` is shaped like if that is not X.
CASES = [
    (r"x\[None, :, :, None\]", lambda o: sw.dilation(X[0, ..., 0], W, out=o)),
    (r"x\[None\].*NWC", lambda o: sw.dilation(X[0], W, out=o)),
    ("x has shape", lambda o: sw.max_pool(X[None, None], 2, out=o)),
    ("x must be an array", lambda o: sw.max_pool([[1], [1, 2]], 2, out=o)),
    ("x has dtype complex64", lambda o: sw.dilation(X.astype("c8"), W, out=o)),
    ("x is a masked array", lambda o: sw.dilation(np.ma.array(X), W, out=o)),
    ("data_format='NCDHW' needs rank 5", lambda o: sw.dilation(X, W, data_format="NCDHW", out=o)),
    ("data_format must be one of", lambda o: sw.dilation(X, W, data_format="HWC", out=o)),
    ("ksize must be at least 1", lambda o: sw.max_pool(X, (2, 0), out=o)),
    ("ksize must be an integer", lambda o: sw.max_pool(X, 2.0, out=o)),
    ("ksize .* 2 entries", lambda o: sw.max_pool(X, [1, 2, 2, 1], out=o)),
    ("strides must be at least 1", lambda o: sw.dilation(X, W, strides=-1, out=o)),
    ("rates must be at least 1", lambda o: sw.opening(X, W, rates=0, out=o)),
    ("padding must be one of", lambda o: sw.dilation(X, W, padding="full", out=o)),
    ("padding must be 'SAME'", lambda o: sw.dilation(X, W, padding=[(1, -1), (0, 0)], out=o)),
    ("padding must be 'SAME'", lambda o: sw.dilation(X, W, padding=1, out=o)),
    ("nan_policy", lambda o: sw.dilation(X, W, nan_policy="raise", out=o)),
    ("temperature must be a finite", lambda o: sw.dilation(X, W, temperature=-1, out=o)),
    ("temperature must be a finite", lambda o: sw.erosion_grad_input(X, W, X, temperature=np.nan, out=o)),
    (
        "with a temperature, it must be a float",
        lambda o: sw.max_pool(X.astype(int), 1, temperature=1, out=o),
        X.astype(int),
    ),
    ("needs a hard maximum", lambda o: sw.max_pool(X, 1, temperature=1, return_indices=True, out=o)),
    ("needs a hard maximum", lambda o: sw.max_pool_grad(X, X, 1, temperature=1, ties="all", out=o)),
    ("the 2 channels of x", lambda o: sw.max_plus_conv(X, W, out=o)),
    ("to mix channels", lambda o: sw.min_plus_conv(X.astype(int), W[None], out=o)),
    ("nan_policy must be one of", lambda o: sw.max_plus_conv(X, W[None], nan_policy="keep", out=o)),
    ("indices holds 16", lambda o: sw.max_unpool(X, np.full(X.shape, 16), 4, out=o)),
    ("indices has dtype float32", lambda o: sw.max_unpool(X, X, 4, out=o)),
    ("ties", lambda o: sw.max_pool_grad(X, X, 1, ties="last", out=o)),
    ("spans 1000000000", lambda o: sw.max_pool(X, 10**9, out=o)),
    (r"less than 2\*\*56", lambda o: sw.max_pool(X, 10**30, padding="SAME", out=o)),
    (
        "too large to search",
        lambda o: sw.max_pool_grad(LARGE, LARGE, 10**9, strides=1, padding="SAME", out=o),
        LARGE,
    ),
    ("element .* not be empty", lambda o: sw.dilation(X, W[:0], out=o)),
    ("element has 3 channels", lambda o: sw.dilation(X, np.zeros((2, 2, 3)), out=o)),
    ("element has shape", lambda o: sw.dilation(X, np.zeros(2), out=o)),
    (r"astype\(bool\).*astype\(float\)", lambda o: sw.erosion(X, np.uint8([[1, 1, 1]]), out=o)),
    ("height 0.5.*whole", lambda o: sw.dilation(X.astype(int), [[0.5]], out=o), X.astype(int)),
    ("height nan.*whole", lambda o: sw.dilation(X.astype(int), [[np.nan]], out=o), X.astype(int)),
    ("bool image", lambda o: sw.dilation(X > 0, [[2.0]], out=o), X > 0),
    ("grad has shape", lambda o: sw.dilation_grad_input(X, W, X[:, 1:], out=o)),
    ("grad has dtype bool", lambda o: sw.dilation_grad_element(X, W, X > 0, out=o), W > 0),
    ("out has shape", lambda o: sw.max_pool(X, 2, out=o)),
    ("out has shape", lambda o: sw.dilation_grad_element(X, W, X, out=o)),
    ("out has dtype", lambda o: sw.top_hat(X.astype(float), W, out=o)),
    ("out is read-only", lambda o: sw.dilation(X, W, out=frozen(o))),
    ("out must be a NumPy array", lambda o: sw.dilation(X, W, out=memoryview(o))),
    ("ksize must have 4 entries", lambda o: raw_ops.MaxPool(input=X, **{**POOL, "ksize": [2, 2]}, out=o)),
    (
        "ksize must be 1 on the batch and channel",
        lambda o: raw_ops.MaxPool(input=X, **{**POOL, "ksize": [1, 1, 1, 2]}, out=o),
    ),
    ("explicit_paddings", lambda o: raw_ops.MaxPool(input=X, **{**POOL, "padding": "EXPLICIT"}, out=o)),
    ("rank 5", lambda o: raw_ops.MaxPool3D(input=X, **POOL, out=o)),
    (
        "orig_output has shape",
        lambda o: raw_ops.MaxPoolGrad(orig_input=X, orig_output=X, grad=X[:, :2, :2], **POOL, out=o),
    ),
    ("filter has 1 channels", lambda o: raw_ops.Dilation2D(**{**DILATE, "filter": W[..., :1]}, out=o)),
    (
        "rates must be 1 on the batch",
        lambda o: raw_ops.Dilation2D(**{**DILATE, "rates": [2, 1, 1, 1]}, out=o),
    ),
    ("out_backprop has shape", lambda o: raw_ops.Dilation2DBackpropInput(**DILATE, out_backprop=W, out=o)),
    (r"strides\[0\] must not be 0", lambda o: sw.strided_slice(X, [0], [1], [0], out=o)),
    ("one length", lambda o: sw.strided_slice(X, [0, 0], [1], out=o)),
    ("begin must be a sequence of integers", lambda o: sw.strided_slice(X, [0.0], [1], out=o)),
    ("at most one for each axis", lambda o: sw.strided_slice(V, [0, 0], [1, 1], out=o), V[:1]),
    ("ellipsis_mask", lambda o: sw.strided_slice(X, [0], [1], ellipsis_mask=0b1100, out=o)),
    ("index 4", lambda o: sw.strided_slice(V, [4], [5], shrink_axis_mask=1, out=o), V[0]),
    ("index -5", lambda o: sw.strided_slice(V, [-5], [5], shrink_axis_mask=1, out=o), V[0]),
    ("must be positive", lambda o: sw.strided_slice(V, [1], [0], [-1], shrink_axis_mask=1, out=o), V[0]),
    ("rank 71", lambda o: sw.strided_slice(V, [0] * 70, [0] * 70, new_axis_mask=-1, out=o), V),
    ("dy has shape", lambda o: sw.strided_slice_grad(X.shape, [0], [1], [1], X[0], out=o)),
    ("shape must have no negative", lambda o: sw.strided_slice_grad([-1], [0], [1], [1], V, out=o), V),
    ("ref is read-only", lambda o: sw.strided_slice_assign(frozen(o), [], [], [], X)),
    ("ref must be a NumPy array", lambda o: sw.strided_slice_assign(memoryview(o), [], [], [], X)),
    ("must broadcast", lambda o: sw.strided_slice_assign(o, [], [], [], [1, 2, 3], broadcast=True)),
]


@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
def test_refused_before_any_write(case):
    message, call, like = (*case, X)[:3]
    out = np.full_like(like, 7)
    with pytest.raises(sw.InvalidArgumentError, match=message) as refusal:
        call(out)
    frames = [
        frame for frame, _ in traceback.walk_tb(refusal.tb) if "stridewise" in frame.f_globals["__name__"]
    ]
    assert {"out", "ref"} & {name for name, value in frames[0].f_locals.items() if value is not None}
    assert (out == np.full_like(like, 7)).all()


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("memory", lambda: sw.max_pool(X, 1, padding=[(0, 10**9)] * 2)),
        ("memory", lambda: sw.strided_slice_grad([2**62], [0], [4], [1], V)),
        ("entry of index", lambda: sw.encode_index(np.s_[[1, 2]])),
        ("one ellipsis", lambda: sw.encode_index(np.s_[..., ...])),
        ("n must be at least 1", lambda: sw.set_num_threads(0)),
    ],
)
def test_refused_with_nothing_to_write_to(message, call):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        call()


def test_error_types():
    assert {ValueError, sw.StridewiseError} <= set(sw.InvalidArgumentError.__mro__)
    assert {RuntimeError, sw.StridewiseError} <= set(sw.FailedPreconditionError.__mro__)
