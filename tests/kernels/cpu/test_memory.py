"""Nothing is read or written outside the arrays, at any length or alignment."""

import numpy as np
import pytest

import stridewise as sw
from stridewise.kernels.cpu.jit.launch import Launch
from stridewise.kernels.cpu.jit.target import target
from tests import reference
from tests.cases import assert_same

GUARD = 192


def fenced(values, offset):
    """A copy at a byte offset, between sentinels that would win any window; and a check on them."""
    raw = np.full(2 * GUARD + values.nbytes + offset, 0x7B, np.uint8)
    inside = slice(GUARD + offset, GUARD + offset + values.nbytes)
    array = raw[inside].view(values.dtype).reshape(values.shape)
    array[...] = values
    return array, lambda: (np.delete(raw, inside) == 0x7B).all()


@pytest.mark.parametrize(
    ("dtype", "stride", "channels"), [("f4", 1, 1), ("f4", 2, 1), ("u1", 1, 1), ("u1", 3, 1), ("f4", 2, 3)]
)
def test_short_rows_at_every_length(dtype, stride, channels, either_way):
    rng = np.random.default_rng(0)
    for length in range(1, 2 * 64 // np.dtype(dtype).itemsize + 3):
        x = rng.integers(0, 100, (1, length, channels)).astype(dtype)
        expected = reference.Search(x, np.ones(3, bool), strides=stride)
        grad = np.ones(expected.shape, dtype)
        options = {"strides": stride, "padding": "SAME", "data_format": "NWC"}
        for offset in (0, 1, 4, 29):
            source = fenced(x, offset)[0]
            out, intact = fenced(grad, offset)
            assert_same(sw.max_pool(source, 3, out=out, **options), expected.values)
            assert intact()
            out, intact = fenced(x, offset)
            assert_same(
                sw.max_pool_grad(source, fenced(grad, offset)[0], 3, out=out, **options),
                expected.grad_input(grad),
            )
            assert intact()


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["u1", "f4", "c16", "S3"])
def test_copies_of_short_runs(dtype):
    rng = np.random.default_rng(0)
    for length in (1, 2, 3, 4, 5, 8, 15, 17, 33, 64, 65, 130):
        x = rng.integers(1, 100, (2**17 // length, length + 1)).astype(dtype)
        for index in (np.s_[:, 1:], np.s_[::-1, :0:-1]):
            out, intact = fenced(np.zeros_like(x[index]), length % 5)
            assert_same(sw.strided_slice(fenced(x, 3)[0], **sw.encode_index(index), out=out), x[index])
            assert intact()


@pytest.mark.parametrize(
    "index",
    [
        (),
        np.s_[::-1],
        np.s_[1:, ::2, ::-1, 1:, ::2],
        np.s_[..., 1],
        np.s_[::2, None, 1:, 1:, 1:, 1:],
        np.s_[..., ::-1],
    ],
    ids=str,
)
def test_large_copies(index):
    x = np.random.default_rng(0).integers(1, 2**15, (7, 9, 31, 40, 5), np.int32)
    spec, expected = sw.encode_index(index), np.zeros_like(x)
    expected[index] = x[index]
    assert_same(sw.strided_slice(x, **spec), x[index])
    assert_same(sw.strided_slice(np.asfortranarray(x), **spec), x[index])
    assert_same(sw.strided_slice_grad(x.shape, dy=x[index], **spec), expected)
    sw.strided_slice_assign(x, value=0, broadcast=True, **spec)
    assert_same(x == 0, expected != 0)


@pytest.mark.skipif(not target().bounds_check, reason="needs STRIDEWISE_BOUNDS_CHECK=1")
def test_the_bounds_check_sees_a_vector_that_overhangs():
    def overhang(task, variant, plan, array):
        array[0] = array.load(plan[0], 4)

    Launch(overhang, None, (4,), tasks=1, cycles=0)(np.zeros(8))
    for start in (5, -1):
        with pytest.raises(IndexError):
            Launch(overhang, None, (start,), tasks=1, cycles=0)(np.zeros(8))
