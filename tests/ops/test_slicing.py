import numpy as np
import pytest
from hypothesis import given

import stridewise as sw
from stridewise.geometry.slices import SliceSpec
from tests import cases, reference
from tests.cases import assert_same, examples


@examples(1000)
@given(seed=cases.seeds)
def test_random_masks_against_the_plain_loop(seed):
    shape, spec = cases.slice_case(seed)
    x = np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape)
    result_shape, sources = reference.slice_sources(shape, **spec)
    expected = np.array([x[source] for source in sources], x.dtype).reshape(result_shape)
    selected = np.where(np.isin(x, expected), x, 0)
    actual = sw.strided_slice(x, **spec)
    assert_same(actual, expected)
    assert not np.shares_memory(actual, x)
    assert SliceSpec.parse(**spec).resolve(shape)[1] == result_shape
    assert_same(sw.strided_slice_grad(shape, dy=expected, **spec), selected)
    assert_same(sw.strided_slice(x, **sw.encode_index(sw.decode_index(**spec))), expected)
    assert_same(
        sw.raw_ops.TensorStridedSliceUpdate(input=x, value=-expected, **spec),
        np.asarray(x - 2 * selected),
    )
    target = np.zeros_like(x)
    sw.strided_slice_assign(target, value=expected, **spec)
    assert_same(target, selected)


@pytest.mark.parametrize(
    "dtype", ["O", "U3", ">f8", "M8[s]", "c8", "?", "i2,f4", "T", reference.BFLOAT16], ids=str
)
def test_any_dtype(dtype):
    x = np.arange(60_000).astype(dtype).reshape(300, 200)
    actual = sw.strided_slice(x, **sw.encode_index(np.s_[::-1, 1:]))
    assert actual.dtype == x.dtype and np.array_equal(actual, x[::-1, 1:])


def test_any_rank():
    x = np.arange(2**16).reshape((2,) * 16)
    index = (slice(None, None, -1), slice(None)) * 8
    assert_same(sw.strided_slice_grad(x.shape, dy=x, **sw.encode_index(index)), x[index])


@pytest.mark.parametrize("size", [5, 100_000])
def test_overlaps_are_safe(size):
    reverse, v = sw.encode_index(np.s_[::-1]), np.arange(size)
    sw.strided_slice_assign(v, value=v, **reverse)
    assert_same(v, np.arange(size)[::-1])
    assert_same(sw.strided_slice(v, **reverse, out=v), np.arange(size))
    assert_same(sw.strided_slice_grad([size], dy=v, **reverse, out=v), np.arange(size)[::-1])


def test_a_gradient_clears_its_out():
    assert sw.strided_slice_grad([3], [1], [2], [1], [5], out=np.full(3, 9)).tolist() == [0, 5, 0]


def test_assignment_converts_lists_and_broadcasts_on_request():
    v = np.zeros((2, 3), np.uint8)
    sw.strided_slice_assign(v, [0], [1], [1], [[1, 2.0, 3]])
    sw.raw_ops.ResourceStridedSliceAssign(ref=v, begin=[1], end=[2], strides=[1], value=7, broadcast=True)
    assert v.tolist() == [[1, 2, 3], [7, 7, 7]]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (7, "shape"),
        ([1, 2, 3], "shape"),
        (np.ones(2), "dtype float64"),
        ([1, 300], "uint8"),
        ([1, 1.5], "uint8"),
        ([1, None], "uint8"),
    ],
)
def test_a_refused_assignment_writes_nothing(value, message):
    v = np.zeros(4, np.uint8)
    with pytest.raises(sw.InvalidArgumentError, match=f"value .*{message}"):
        sw.strided_slice_assign(v, [0], [2], [1], value)
    assert not v.any()
