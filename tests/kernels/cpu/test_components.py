"""Components in memory, against SciPy, scikit-image and loops over labels."""

import tracemalloc

import numpy as np
import pytest

import stridewise as sw
from stridewise import ndimage
from stridewise.engine.numpy import binary
from stridewise.errors import InvalidArgumentError
from stridewise.kernels.cpu.components import runs
from stridewise.kernels.cpu.jit import launch
from tests.cases import assert_same
from tests.ndimage.objects import HARD_MASKS, random_labels, random_structure

scipy = pytest.importorskip("scipy.ndimage")
measure = pytest.importorskip("skimage.measure")
morphology = pytest.importorskip("skimage.morphology")


def parts_of(labels, structure):
    """Each label's components from SciPy, numbered by their first items."""
    parts = np.zeros(labels.shape, np.int32)
    for value in np.unique(labels[labels != 0]):
        found, _ = scipy.label(labels == value, structure)
        parts += np.where(found, found + parts.max(), 0).astype(np.int32)
    numbers = {0: 0}
    flat = [numbers.setdefault(part, len(numbers)) for part in parts.ravel().tolist()]
    return np.array(flat, np.int32).reshape(labels.shape), len(numbers) - 1


def assert_same_labels(result, expected):
    assert_same(result[0], expected[0])
    assert result[1] == expected[1]


@pytest.fixture
def thin_slabs(monkeypatch):
    """Cut even a small array into five slabs, which may be thinner than a plane."""
    monkeypatch.setattr(runs, "_MIN_SLAB_ITEMS", 1)
    monkeypatch.setattr(runs, "_MIN_SLAB_REACHES", 0)
    before = sw.get_num_threads()
    sw.set_num_threads(5)
    assert runs.find_runs(np.ones((9, 2), bool), runs.Members.NONZERO, ()).slabs.tasks == 5
    yield
    sw.set_num_threads(before)


@pytest.fixture
def wide_indices(monkeypatch):
    """Those of an array of 2³¹ items or more."""
    layout_of = runs.layout_of
    monkeypatch.setattr(runs, "layout_of", lambda *key: layout_of(*key)._replace(index_type=np.dtype("i8")))


@pytest.mark.parametrize(("setting", "images"), [(None, 100), ("thin_slabs", 100), ("wide_indices", 10)])
def test_components_of_random_images(setting, images, request):
    if setting:
        request.getfixturevalue(setting)
    rng = np.random.default_rng(len(setting or ""))
    for _ in range(images):
        x = random_labels(rng)
        structure = random_structure(rng, x.ndim)
        assert_same_labels(ndimage.label(x, structure), scipy.label(x, structure))
        parts, count = parts_of(x, structure)
        assert_same_labels(ndimage.split_labels(x, structure), (parts, count))
        sizes = np.bincount(parts.ravel())
        largest = [max(np.unique(parts[x == value]), key=sizes.__getitem__) for value in np.unique(x[x != 0])]
        assert_same(ndimage.keep_largest(x, structure), x * np.isin(parts, largest))
        assert ndimage.find_objects(np.asfortranarray(parts)) == scipy.find_objects(parts)
        assert ndimage.find_objects(x, 2) == scipy.find_objects(x, 2)


@pytest.mark.parametrize("name", HARD_MASKS)
def test_hard_images(name):
    mask = HARD_MASKS[name](601)
    for connectivity in (1, 2):
        structure = scipy.generate_binary_structure(2, connectivity)
        assert_same_labels(ndimage.label(mask, structure), scipy.label(mask, structure))
        both = mask.astype(np.uint8) + 1
        assert np.array_equal(
            ndimage.split_labels(both, structure)[0], measure.label(both, 0, False, connectivity)
        )


def test_size_filters():
    pytest.importorskip("skimage", "0.26", reason="older ones have no max_size")
    rng = np.random.default_rng(2)
    for _ in range(100):
        x = random_labels(rng)
        options = {"max_size": int(rng.integers(0, 12)), "connectivity": int(rng.integers(1, 4))}
        for name in ("remove_small_objects", "remove_small_holes"):
            expected = getattr(morphology, name)(x != 0, **options)
            assert_same(getattr(ndimage, name)(x != 0, **options), expected)
        assert_same(ndimage.remove_small_holes(x, **options), expected)
        if x.dtype != bool:
            values, sizes = np.unique(x, return_counts=True)
            limit = rng.choice(sizes)
            assert_same(
                ndimage.remove_small_objects(x, max_size=limit), x * np.isin(x, values[sizes > limit])
            )


def test_closing_labels():
    rng = np.random.default_rng(3)
    for _ in range(40):
        shape = rng.integers(1, 13, rng.integers(1, 4))
        x = (rng.choice([-1, 1, 2, 3, 4][: rng.integers(1, 6)], shape) * (rng.random(shape) < 0.6)).astype(
            "i1"
        )
        x = x != 0 if rng.random() < 0.2 else x
        footprint = rng.random(rng.integers(1, 5, x.ndim)) < rng.choice([0.6, 1])
        footprint[tuple(size // 2 for size in footprint.shape)] = True
        claims, filling = np.zeros(x.shape, int), np.zeros_like(x)
        for value in np.unique(x[x != 0]):
            closed = scipy.binary_closing(np.pad(x == value, 4), footprint)[(slice(4, -4),) * x.ndim]
            claims += closed
            filling[closed] = value
        assert_same(ndimage.close_labels(x, footprint), np.where((x == 0) & (claims == 1), filling, x))


def test_holes_of_large_masks_are_found_from_runs(monkeypatch):
    monkeypatch.setattr(binary, "reconstructed", None)
    rng = np.random.default_rng(4)
    for shape, axes in [((130, 131), None), ((9, 40, 64), None), ((9, 40, 64), (0, 2)), ((1, 170, 99), None)]:
        for _ in range(6):
            mask = rng.random(shape) < rng.uniform(0.4, 0.9)
            structure = random_structure(rng, len(axes or shape))
            if structure is not None:
                structure[(1,) * structure.ndim] = True
            expected = scipy.binary_fill_holes(mask, structure, axes=axes)
            assert_same(ndimage.binary_fill_holes(mask, structure, axes=axes), expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", HARD_MASKS)
def test_memory_grows_with_the_image(name):
    for size in (301, 951):
        mask = HARD_MASKS[name](size)
        ndimage.label(mask)
        tracemalloc.start()
        ndimage.label(mask)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert 4 * mask.size <= peak <= 16 * mask.size


def test_a_long_call_is_left_to_threads_that_can_be_stopped(monkeypatch):
    """The flag is set as each kernel of a call starts, in turn, as Ctrl-C would set it."""
    x = HARD_MASKS["noise"](70)
    launches = []

    def run(work, stop, threads, *, is_long):
        launches.append(is_long)
        if len(launches) > finished:
            stop()
        work()
        if len(launches) > finished:
            raise KeyboardInterrupt

    monkeypatch.setattr(launch, "_LONG_CYCLES", 0)
    monkeypatch.setattr(launch.workers, "run", run)
    for finished in range(5):
        launches.clear()
        out = np.full(x.shape, -1, np.int32)
        with pytest.raises(KeyboardInterrupt):
            ndimage.label(x, output=out)
        assert launches == [True] * (finished + 1) and (out == -1).all()


def test_only_small_label_holes_are_filled():
    x = np.array([1, 0, 1, 0, 0, 1, 0, 0, 0, 1])
    assert ndimage.fill_label_holes(x, max_size=2).tolist() == [1, 1, 1, 1, 1, 1, 0, 0, 0, 1]
    assert_same(ndimage.fill_label_holes(x, max_size=0), x)


X = np.array([[1, 0, 2], [0, 0, 2], [3, 0, 0]])


@pytest.mark.parametrize(
    "arguments",
    [
        (np.array([0.0, -0.0, np.nan, 0, 1e-320, -np.inf]),),
        (np.array([-0.0, 1, 0, -1], "f4"),),
        (np.array([255, 1, 0, 2], np.uint8).view(bool),),
        (np.ma.masked_equal(X, 2),),
        (X.T[::-1], [[1, 1, 1], [1, 0, 1], [1, 1, 1.5]]),
        (X, None, np.uint8),
        (X, None, "float32"),
        (X, None, int),
        (np.indices((3, 4, 2, 3, 2)).sum(axis=0) % 3,),
        (np.zeros((0, 3)),),
        (5,),
        (0,),
    ],
)
def test_label_takes_what_scipy_takes(arguments):
    assert_same_labels(ndimage.label(*arguments), scipy.label(*arguments))


def test_find_objects_takes_what_scipy_takes():
    cases = [
        (X.astype(float), 2),
        (X.astype(">i2"), 5),
        (-X, 0),
        (X[:, :1], -1),
        (np.zeros((0, 2), int), 1),
        (1, 0),
    ]
    for x, max_label in cases:
        assert ndimage.find_objects(x, max_label) == scipy.find_objects(x, max_label)


def test_label_into_an_array():
    expected, count = scipy.label(X)
    for out in (np.empty((3, 3), "u2", order="F"), np.empty((3, 3), ">i4"), np.empty((3, 6))[:, ::2]):
        assert ndimage.label(X, output=out) == count
        assert np.array_equal(out, expected)
    x = X * 7
    assert ndimage.label(x, output=x) == count
    assert np.array_equal(x, expected)


def test_too_many_objects_leave_the_output_untouched():
    assert ndimage.label(np.arange(510) % 2, output=np.uint8)[0].max() == 255
    out = np.full(512, 9, np.uint8)
    with pytest.raises(RuntimeError, match="output has dtype uint8, which counts to 255; there are 256"):
        ndimage.label(np.arange(512) % 2, output=out)
    assert (out == 9).all()


@pytest.mark.parametrize(
    "name", ["keep_largest", "remove_small_objects", "remove_small_holes", "close_labels"]
)
def test_arrays_with_no_axis_or_no_item(name):
    for x in (np.zeros((0, 4), bool), np.array(True), np.array(False)):
        options = {"max_size": 0} if "small" in name else {}
        assert_same(getattr(ndimage, name)(x, **options), x)


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("3 taps on each", lambda: ndimage.label(X, np.ones((3, 5)))),
        ("symmetric", lambda: ndimage.split_labels(X, np.tri(3))),
        ("output has shape", lambda: ndimage.label(X, output=np.empty(9, int))),
        ("ar has dtype float64", lambda: ndimage.remove_small_objects(X / 2)),
        ("max_size must be", lambda: ndimage.remove_small_holes(X, max_size=-1)),
        ("max_size must be", lambda: ndimage.fill_label_holes(X, max_size=np.nan)),
        ("connectivity must be at least 1", lambda: ndimage.remove_small_objects(X, connectivity=0)),
        ("masked", lambda: ndimage.keep_largest(np.ma.masked_equal(X, 2))),
        ("max_label must be an integer", lambda: ndimage.find_objects(X, 2.5)),
    ],
)
def test_bad_arguments(message, call):
    with pytest.raises(InvalidArgumentError, match=message):
        call()
