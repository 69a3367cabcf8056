"""The raw ops against real TensorFlow, away from the cases where the contract differs."""

import inspect

import numpy as np
import pytest
from hypothesis import given

import stridewise as sw
from tests import cases, reference
from tests.cases import assert_same, examples

pytestmark = pytest.mark.slow


def agree(tf, op, **arguments):
    tensors = {k: tf.constant(v) if isinstance(v, np.ndarray) else v for k, v in arguments.items()}
    ours = getattr(sw.raw_ops, op)(**arguments)
    assert_same(ours, np.asarray(getattr(tf.raw_ops, op)(**tensors).numpy()))
    return ours


def test_keywords(tf):
    for op in sw.raw_ops.__all__:
        theirs, ours = (
            inspect.signature(getattr(module, op)).parameters for module in (tf.raw_ops, sw.raw_ops)
        )
        assert set(theirs) <= set(ours)


@examples(400)
@given(seed=cases.seeds)
def test_slices(tf, seed):
    shape, spec = cases.slice_case(seed)
    spec = {k: np.array(v, np.int64) if isinstance(v, list) else v for k, v in spec.items()}
    x = np.asarray(np.random.default_rng(seed).normal(size=shape), np.float32)
    part = agree(tf, "StridedSlice", input=x, **spec)
    agree(tf, "StridedSliceGrad", shape=np.array(shape, np.int64), dy=part, **spec)
    if shape:
        agree(tf, "TensorStridedSliceUpdate", input=x, value=np.asarray(-part), **spec)
        variable = tf.Variable(x)
        tf.raw_ops.ResourceStridedSliceAssign(ref=variable.handle, value=-part, **spec)
        sw.raw_ops.ResourceStridedSliceAssign(ref=x, value=-part, **spec)
        assert_same(x, variable.numpy())


def test_both_refuse_the_same_slices(tf):
    rng, x, refused = np.random.default_rng(0), np.arange(24).reshape(2, 3, 4), 0
    for _ in range(600):
        spec = dict(
            zip(("begin", "end", "strides"), rng.integers(-4, 5, (3, rng.integers(1, 5))), strict=True)
        )
        spec |= {
            mask: int(rng.integers(32) & rng.integers(32))
            for mask in sw.encode_index(())
            if mask.endswith("mask")
        }
        try:
            agree(tf, "StridedSlice", input=x, **spec)
        except sw.InvalidArgumentError:
            refused += 1
            with pytest.raises(tf.errors.InvalidArgumentError):
                tf.raw_ops.StridedSlice(input=x, **spec)
    assert 100 < refused < 500


@pytest.mark.parametrize(
    "dtype", [*reference.FLOATS, np.dtype("u1"), np.dtype("i4"), np.dtype("i8")], ids=str
)
@examples(12)
@given(seed=cases.seeds)
def test_dilations(tf, dtype, seed):
    rng = np.random.default_rng(seed)
    channels, step = int(rng.choice([1, 3, 9])), 0.37 if seed % 2 else 1
    x = (rng.integers(1, 20, (2, *rng.integers(7, 11, 2), channels)) * step + 1).astype(dtype)
    heights = (rng.integers(0, 9, (*rng.integers(1, 4, 2), channels)) * step).astype(dtype)
    strides, rates = ([1, *rng.integers(1, 3, 2).tolist(), 1] for _ in range(2))
    arguments = {
        "input": x,
        "filter": heights,
        "strides": strides,
        "rates": rates,
        "padding": ["SAME", "VALID"][seed // 2 % 2],
    }
    grad = rng.integers(0, 2, agree(tf, "Dilation2D", **arguments).shape).astype(dtype)
    agree(tf, "Dilation2DBackpropInput", out_backprop=grad, **arguments)
    agree(tf, "Dilation2DBackpropFilter", out_backprop=grad, **arguments)


@pytest.mark.parametrize("algorithm", ["every_tap", "direct", "box", "chords", "rows"])
@pytest.mark.parametrize("dtype", reference.FLOATS, ids=str)
def test_flat_filters_by_each_algorithm(tf, algorithm, dtype, force):
    rng, taken = np.random.default_rng(0), force(algorithm)
    x = rng.normal(size=(2, 30, 41, 3)).astype(dtype)
    for size in ((3, 3), (6, 11)):
        present = (rng.random(size) < 0.8) | (algorithm in ("box", "rows"))
        heights = np.repeat(np.where(present, 0, -np.inf)[..., None], 3, 2).astype(dtype)
        agree(tf, "Dilation2D", input=x, filter=heights, strides=[1] * 4, rates=[1] * 4, padding="VALID")
    assert len(taken) == 2


@pytest.mark.parametrize("seed", range(8))
def test_erosion(tf, seed):
    rng = np.random.default_rng(seed)
    x, heights = rng.normal(size=(2, 9, 8, 3)), rng.normal(size=(*rng.integers(1, 5, 2), 3))
    theirs = tf.nn.erosion2d(x, heights, [1, 2, 1, 1], "SAME", "NHWC", [1, 1, 2, 1])
    assert_same(sw.erosion(x, heights, strides=(2, 1), rates=(1, 2)), theirs.numpy())


@pytest.mark.parametrize("name", ["MaxPool", "MaxPool3D"])
@pytest.mark.parametrize("seed", range(16))
def test_pools(tf, name, seed):
    rng, rank = np.random.default_rng(seed), 3 if name == "MaxPool3D" else 2
    x = rng.integers(0, 9, (2, *rng.integers(4, 9, rank), rng.choice([1, 3, 16]))).astype(np.float32)
    size = rng.integers(2, 4, rank)
    attrs = {
        "ksize": [1, *size.tolist(), 1],
        "strides": [1, *rng.integers(1, size + 1).tolist(), 1],
        "padding": ["SAME", "VALID"][seed % 2],
    }
    y = agree(tf, name, input=x, **attrs)
    grad = rng.integers(-4, 5, y.shape).astype(np.float32)
    arguments = {"orig_input": x, "orig_output": y, "grad": grad, **attrs}
    agree(tf, f"{name}GradGrad", **{**arguments, "grad": rng.normal(size=x.shape).astype(np.float32)})
    theirs = getattr(tf.raw_ops, f"{name}Grad")(**arguments).numpy()
    ties = {"ties": "all"} if rank == 3 else {}
    assert_same(getattr(sw.raw_ops, f"{name}Grad")(**arguments, **ties), theirs)

    first = {key: np.moveaxis(v, -1, 1) for key, v in arguments.items() if isinstance(v, np.ndarray)}
    first |= {key: [1, 1, *attrs[key][1:-1]] for key in ("ksize", "strides")}
    actual = getattr(sw.raw_ops, f"{name}Grad")(
        **{**arguments, **first}, **ties, data_format=cases.FORMATS[rank, True]
    )
    assert_same(actual, np.moveaxis(theirs, -1, 1))


def test_explicit_padding(tf):
    x = -np.arange(60, dtype=np.float32).reshape(1, 5, 6, 2)
    attrs = {
        "ksize": [1, 3, 3, 1],
        "strides": [1, 2, 1, 1],
        "padding": "EXPLICIT",
        "explicit_paddings": [0, 0, 1, 2, 2, 0, 0, 0],
    }
    y = agree(tf, "MaxPool", input=x, **attrs)
    agree(tf, "MaxPoolGrad", orig_input=x, orig_output=y, grad=y, **attrs)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i4", "u1"])
@pytest.mark.parametrize("seed", range(8))
def test_pools_with_tensor_sizes_and_with_argmax(tf, dtype, seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(1, 9, (3, *rng.integers(4, 9, 2), rng.choice([1, 3, 16]))).astype(dtype)
    ksize, strides = ([1, *rng.integers(1, 5, 2).tolist(), 1] for _ in range(2))
    attrs = {"ksize": ksize, "strides": strides, "padding": ["SAME", "VALID"][seed % 2]}
    y = agree(tf, "MaxPoolV2", input=x, **attrs)
    grad, source = (rng.integers(0, 5, shape).astype(dtype) for shape in (y.shape, x.shape))
    agree(tf, "MaxPoolGradV2", orig_input=x, orig_output=y, grad=grad, **attrs)
    picked = agree(tf, "MaxPoolGradGradV2", orig_input=x, orig_output=y, grad=source, **attrs)

    attrs["include_batch_in_index"] = seed % 4 > 1
    ours = sw.raw_ops.MaxPoolWithArgmax(input=x, Targmax=tf.int64, **attrs)
    theirs = tf.raw_ops.MaxPoolWithArgmax(input=x, **attrs)
    assert_same(ours.output, theirs.output.numpy())
    assert_same(ours.argmax, theirs.argmax.numpy())
    agree(tf, "MaxPoolGradWithArgmax", input=x, grad=grad, argmax=ours.argmax, **attrs)
    # TensorFlow has this one only for a GPU.
    assert_same(
        sw.raw_ops.MaxPoolGradGradWithArgmax(input=x, grad=source, argmax=ours.argmax, **attrs), picked
    )
