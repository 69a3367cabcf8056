"""The copies that transpose, that clear around a slice, and that store past the caches."""

import itertools

import numpy as np
import pytest

import stridewise as sw
from stridewise.kernels.cpu.copies import copying
from tests import cases
from tests.cases import assert_same


@pytest.fixture(autouse=True)
def _with_fresh_plans():
    sw.empty_cache()
    yield
    sw.empty_cache()


@pytest.mark.parametrize("dtype", cases.quick_if(["u1", "u2", "f4", "f8", "c16", "S3"], "u1"))
@pytest.mark.parametrize("shape", [(70, 3, 333), (257, 301, 3), (3, 65, 5, 70)])
def test_every_order_of_axes(shape, dtype, monkeypatch):
    launches, launch = [], copying.transposing_launch
    monkeypatch.setattr(
        copying, "transposing_launch", lambda *args: launches.append(launch(*args)) or launches[-1]
    )
    x = np.random.default_rng(0).integers(0, 255, shape).astype(dtype)
    for order in itertools.permutations(range(x.ndim)):
        for view in (x.transpose(order), x[::-1].transpose(order)):
            assert_same(sw.strided_slice(view, [], []), view.copy())
    assert any(launches)


@pytest.mark.parametrize(
    "index",
    [
        np.s_[1:-1, 2:, 3:-5],
        np.s_[::-2, :, ::3],
        np.s_[..., 1],
        np.s_[3],
        np.s_[:, ::-1, 1:, ::-1],
        np.s_[:1, :1, :1],
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", cases.quick_if(["f4", "u1", "S3", "O"], "f4"))
def test_a_gradient_clears_all_that_it_does_not_select(index, dtype):
    shape = (6, 130, 151, 4)
    expected = np.zeros(shape, dtype)
    expected[index] = dy = np.random.default_rng(0).integers(1, 99, expected[index].shape).astype(dtype)
    for out in (np.ones(shape, dtype), np.ones(shape, dtype, order="F"), None):
        sw.strided_slice(np.ones(shape, dtype), [], [])  # leaves memory that is not zero
        assert_same(sw.strided_slice_grad(shape, dy=dy, out=out, **sw.encode_index(index)), expected)


@pytest.mark.parametrize("length", [1025, 1088, 2000])
def test_streamed_runs_at_any_alignment(length, monkeypatch):
    monkeypatch.setattr(copying, "STREAMED_BYTES", 0)
    x = np.random.default_rng(0).integers(1, 255, (200, length + 9), np.uint8)
    target = np.ones_like(x)  # its pages exist
    sw.strided_slice_assign(target, [0, 4], [200, -5], None, x[:, 2:-7])
    assert_same(target, np.pad(x[:, 2:-7], [(0, 0), (4, 5)], constant_values=1))


@pytest.mark.parametrize("dtype", cases.quick_if(["u1", "u2", "f4", "f8"], "u1"))
@pytest.mark.parametrize("channels", [2, 3, 4, 7])
def test_planar_and_interleaved_channels(channels, dtype, monkeypatch):
    launches, launch = [], copying.weaving_launch
    monkeypatch.setattr(
        copying, "weaving_launch", lambda *args: launches.append(launch(*args)) or launches[-1]
    )
    x = np.random.default_rng(0).integers(0, 255, (2, 131, 150, channels)).astype(dtype)
    planar = np.moveaxis(x, -1, 1).copy()
    assert_same(sw.strided_slice(np.moveaxis(x, -1, 1), [], []), planar)
    assert_same(sw.strided_slice(np.moveaxis(planar[:, ::-1], 1, -1), [], []), x[..., ::-1])
    assert len(launches) == 2 and all(launches)
