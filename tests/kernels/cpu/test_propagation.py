"""The distance and reconstruction kernels, on shapes about their vectors, tiles and tasks."""

import tracemalloc

import numpy as np
import pytest

import stridewise as sw
from stridewise import ndimage
from stridewise.engine.numpy.reconstruction import reconstruct_volumes
from stridewise.geometry.spreads import Spread
from tests import cases, propagation_reference, reference
from tests.cases import assert_same


def nearest(zeros, shape, spacing):
    squares = [
        sum(
            np.ix_(
                *[np.square((np.arange(n) - at) * s) for n, at, s in zip(shape, zero, spacing, strict=True)]
            )
        )
        for zero in zeros
    ]
    return np.sqrt(np.min(squares, axis=0))


@pytest.mark.parametrize("spacing", [(1, 1, 1), (0.7, 1.1, 2)], ids=["integers", "floats"])
@pytest.mark.parametrize(
    "shape",
    cases.quick_if(
        [(70, 67), (3, 700), (700, 3), (1, 1), (5, 66, 9), (2, 70000), (70000, 2), (130,)],
        (70, 67),
        (5, 66, 9),
    ),
)
def test_distances_to_near_and_far_zeros(shape, spacing):
    """Many zeros take the outward search, a few the envelope, and a cluster makes the search give up."""
    rng, spacing = np.random.default_rng(0), spacing[: len(shape)]
    for count, within in ((1, shape), (4, shape), (150, shape), (150, np.minimum(shape, (*shape[:-1], 40)))):
        zeros, mask = rng.integers(0, within, (count, len(shape))), np.ones(shape, bool)
        mask[tuple(zeros.T)] = False
        distances, indices = ndimage.distance_transform_edt(mask, spacing, return_indices=True)
        expected, offsets = nearest(zeros, shape, spacing), np.moveaxis(indices - np.indices(shape), 0, -1)
        np.testing.assert_allclose(distances, expected, 1e-15 * (spacing[0] != 1))
        np.testing.assert_allclose(np.linalg.norm(offsets * spacing, axis=-1), expected, 1e-15)
        assert not mask[tuple(indices)].any()
        assert_same(ndimage.distance_transform_edt(mask, spacing), distances)


@pytest.mark.parametrize("dtype", cases.quick_if(cases.DTYPES, np.dtype("f4"), np.dtype("u1")))
def test_reconstruction_and_its_sources(dtype):
    rng = np.random.default_rng(1)
    for number, shape in enumerate([(1, 1, 1), (1, 9, 33), (1, 5, 70), (3, 4, 17), (6, 5, 2)]):
        by_erosion, footprint = number % 2 == 1, rng.random((3, 3, 5)) < rng.choice([0.3, 1])
        seed, mask = (cases.image(rng, (2, *shape), dtype) for _ in range(2))
        seed[rng.random(seed.shape) < 0.95] = reference.bounds(dtype)[by_erosion]
        spread = Spread.of(np.argwhere(footprint) - (1, 1, 2), shape, by_erosion)
        result, sources = np.empty_like(seed), np.empty(seed.shape, np.int32)
        reconstruct_volumes(seed, mask, spread, 3, result, sources)
        for low, high, found, indices in zip(seed, mask, result, sources, strict=True):
            assert_same(found, propagation_reference.reconstruction(low, high, footprint, by_erosion))
            void = np.array([np.nan if dtype in reference.FLOATS else 0], dtype)
            assert_same(np.concatenate([low.ravel(), high.ravel(), void])[indices], found)


def serpentine(side):
    """One path through the whole image, down one column and up the next, which sweeps cannot follow."""
    path = np.zeros((side, side), bool)
    path[:, ::2] = path[-1, 1::4] = path[0, 3::4] = True
    return path


@pytest.mark.parametrize("dtype", cases.quick_if(["?", "u2", "f8"], "u2"))
def test_a_winding_path_goes_through_the_queue(dtype):
    mask = (serpentine(101) * np.arange(200, 99, -1)).astype(dtype)
    seed = np.zeros_like(mask)
    seed[0, 0] = mask[0, 0]
    assert_same(sw.reconstruction(seed[None, ..., None], mask[None, ..., None])[0, ..., 0], mask)


@pytest.mark.slow
def test_results_and_ties_do_not_depend_on_the_threads():
    mask, results, usual = np.random.default_rng(0).random((60, 100, 110)) < 0.99, [], sw.get_num_threads()
    for threads in (1, 3, usual):
        sw.set_num_threads(threads)
        results.append(ndimage.distance_transform_edt(mask, return_distances=False, return_indices=True))
    assert_same(*results[:2])


@pytest.mark.slow
@pytest.mark.parametrize(
    "call",
    [
        lambda x: [ndimage.distance_transform_edt(x)],
        lambda x: ndimage.distance_transform_edt(x, (1, 0.3, 2), return_indices=True),
        lambda x: [sw.distance_transform(x[None, ..., None], spacing=0.3)],
        lambda x: [ndimage.reconstruction(x, x)],
        lambda x: [ndimage.binary_fill_holes(x)],
    ],
)
def test_at_most_eight_bytes_an_item_beyond_the_results(call):
    x = np.random.default_rng(0).integers(0, 9, (100, 110, 120), np.uint16)
    call(x)
    tracemalloc.start()
    results = call(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0 <= peak - sum(result.nbytes for result in results) <= 8 * x.size + 2**16
