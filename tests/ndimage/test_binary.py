import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stridewise as sw
from stridewise import elements, ndimage
from stridewise.engine.numpy import binary
from tests import cases
from tests.cases import assert_same, examples

scipy = pytest.importorskip("scipy.ndimage")

REPEATED = ["binary_dilation", "binary_erosion", "binary_opening", "binary_closing"]
NAMES = [*REPEATED, "binary_propagation", "binary_fill_holes", "binary_hit_or_miss"]
pytestmark = pytest.mark.usefixtures("either_way")


def random_call(seed, name):
    """Arguments with which SciPy comes to an end: what is repeated without limit holds its centre."""
    rng = np.random.default_rng(seed)
    rank = int(rng.integers(1, 5))
    shape = rng.integers(1, (80, 40, 12, 7)[rank - 1], rank)
    density = {"binary_dilation": 0.05, "binary_propagation": 0.05, "binary_erosion": 0.95}.get(name, 0.6)
    x = ((rng.random(shape) < density) * rng.choice([1, 3], shape)).astype(
        rng.choice(["?", "?", "u1", "f4", ">i2"])
    )
    axes = rng.permutation(rank)[: rng.integers(1, min(rank, 3) + 1)].tolist()
    size, options = rng.integers(1, 5, len(axes)), {}
    if len(axes) < rank or rng.random() < 0.3:
        options["axes"] = axes
    structure, origin = None, [0] * len(axes)
    if (kind := rng.integers(4)) == 1:
        structure = scipy.generate_binary_structure(len(axes), int(rng.integers(1, 4)))
    elif kind > 1:
        size = (
            size if axes == sorted(axes) else np.full(len(axes), size[0])
        )  # so that any origin fits any axis
        structure = (rng.random(size) < rng.choice([0.5, 1])).astype(rng.choice(["?", "i8"]))
        origin = [int(rng.integers(k)) - int(k) // 2 for k in size]
    if name == "binary_hit_or_miss":
        other = None if rng.random() < 0.5 else rng.random(size) < 0.3
        second_origin = {} if other is None else {"origin2": 0}
        return x, {
            **options,
            **second_origin,
            "structure1": structure,
            "structure2": other,
            "origin1": origin,
        }
    if name in REPEATED:
        options["iterations"] = int(rng.choice([1, 1, 2, 3, 5, 19, 40, 0, -1]))
    if kind > 1 and options.get("iterations", 0) < 1:
        shifts = (
            origin if len(axes) == rank else [shift for _, shift in sorted(zip(axes, origin, strict=True))]
        )
        structure[tuple(size // 2 + shifts)] = 1
    if name != "binary_fill_holes":
        options |= {
            "border_value": int(rng.integers(2)),
            "mask": rng.random(shape) < 0.7 if seed % 2 else None,
        }
    return x, {**options, "structure": structure, "origin": origin}


def by_scipy(name, x, options):
    """Its shortcut for repeats reads out of bounds with some structures, so it is turned off."""
    x = x.astype(bool)
    if name in REPEATED:
        return getattr(scipy, name)(x, brute_force=True, **options)
    if name == "binary_propagation":
        return scipy.binary_dilation(x, iterations=-1, brute_force=True, **options)
    if name == "binary_fill_holes":
        outside = {"iterations": -1, "mask": ~x, "border_value": 1, "brute_force": True}
        return ~scipy.binary_dilation(np.zeros_like(x), **outside, **options)
    return scipy.binary_hit_or_miss(x, **options)


@pytest.mark.parametrize("name", cases.quick_if(NAMES, "binary_closing"))
@examples(100)
@given(seed=cases.seeds)
def test_against_scipy(name, seed):
    x, options = random_call(seed, name)
    before = x.copy()
    assert_same(getattr(ndimage, name)(x, **options), by_scipy(name, x, options))
    assert_same(x, before)


@pytest.mark.parametrize("name", NAMES)
def test_with_the_defaults_and_an_output(name):
    x = np.random.default_rng(0).random((30, 40)) < 0.7
    expected = getattr(scipy, name)(x)
    assert_same(getattr(ndimage, name)(x.T, output=float), expected.T)
    for out in (np.empty((40, 30), np.int16).T, x):
        assert getattr(ndimage, name)(x, output=out) is out
        assert_same(out, expected.astype(out.dtype))
    assert getattr(ndimage, name)(x[:0]).shape == (0, 40)


@pytest.mark.slow
@pytest.mark.parametrize("name", REPEATED[:2])
@pytest.mark.parametrize("border", [0, 1])
@pytest.mark.parametrize("shape", [(20, 25, 30), (5, 1, 40)])
def test_a_large_ball_is_a_threshold_of_distances(name, border, shape, monkeypatch):
    monkeypatch.setattr(binary, "compute", None)
    x = (np.random.default_rng(0).random(shape) < 0.004) ^ (name == "binary_erosion")
    options = {"structure": elements.ball(6.5), "border_value": border}
    assert_same(getattr(ndimage, name)(x, **options), getattr(scipy, name)(x, **options))


@pytest.mark.parametrize(("connectivity", "steps"), [(1, 2), (2, 1)])
def test_iterations_fold(connectivity, steps, monkeypatch):
    apply_step, calls = binary.apply_step, []
    monkeypatch.setattr(binary, "apply_step", lambda *arguments: calls.append(1) or apply_step(*arguments))
    x, structure = (
        np.random.default_rng(0).random((150, 170)) < 2e-4,
        scipy.generate_binary_structure(2, connectivity),
    )
    assert_same(ndimage.binary_dilation(x, structure, 40), scipy.binary_dilation(x, structure, 40))
    assert len(calls) == steps


def test_any_number_of_iterations_ends():
    x, swap = np.array([1, 0], bool), [1, 0, 1]
    assert ndimage.binary_dilation(x, iterations=10**30).all()
    assert ndimage.binary_dilation(x, swap, 10**30 + 1).tolist() == [False, True]
    assert not ndimage.binary_dilation(x, [0, 0, 1], 0).any()
    with pytest.raises(sw.InvalidArgumentError, match="repeats every 2 steps"):
        ndimage.binary_dilation(x, swap, 0)


@given(rank=st.integers(-1, 4), connectivity=st.integers(-1, 5))
def test_generate_binary_structure(rank, connectivity):
    assert_same(*(library.generate_binary_structure(rank, connectivity) for library in (ndimage, scipy)))


@given(seed=cases.seeds, iterations=st.integers(0, 4))
def test_iterate_structure(seed, iterations):
    rng = np.random.default_rng(seed)
    structure = rng.random(rng.choice([1, 3, 5], rng.integers(1, 4))) < 0.5
    assert_same(*(library.iterate_structure(structure, iterations) for library in (ndimage, scipy)))
    assert ndimage.iterate_structure(structure, 3, -1)[1] == scipy.iterate_structure(structure, 3, -1)[1]


X = np.ones((4, 5), bool)


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("structure has shape", lambda out: ndimage.binary_dilation(X, [1, 1], output=out)),
        ("structure2 has shape", lambda out: ndimage.binary_hit_or_miss(X, None, [1], out)),
        ("mask has shape", lambda out: ndimage.binary_propagation(X, mask=X.T, output=out)),
        ("iterations must be an integer", lambda out: ndimage.binary_opening(X, iterations=1.5, output=out)),
        ("origin must lie inside", lambda out: ndimage.binary_fill_holes(X, origin=2, output=out)),
        ("border_value", lambda out: ndimage.binary_erosion(X, border_value="1", output=out)),
        ("output has shape", lambda out: ndimage.binary_erosion(X.T, output=out)),
        ("masked array", lambda out: ndimage.binary_erosion(np.ma.array(X), output=out)),
        ("at most 3", lambda out: ndimage.binary_erosion(np.ones((2,) * 4))),
        ("at most 3", lambda out: ndimage.binary_fill_holes(np.ones((2,) * 4), np.ones((3,) * 4))),
        ("rank must be at most", lambda out: ndimage.generate_binary_structure(10**9, 1)),
        ("memory", lambda out: ndimage.iterate_structure(X, 10**9)),
    ],
)
def test_refused(message, call):
    out = np.full(X.shape, 7)
    with pytest.raises(sw.InvalidArgumentError, match=message):
        call(out)
    assert (out == 7).all()


@pytest.mark.parametrize("seed", range(24))
def test_many_iterations_from_a_few_seeds_visit_only_the_front(seed, launched):
    rng = np.random.default_rng(seed)
    shape = [(3000,), (150, 170), (30, 41, 37)][seed % 3]
    structure = rng.random(rng.integers(2, 5, len(shape))) < 0.5
    origin = [int(rng.integers(-(size // 2), (size + 1) // 2)) for size in structure.shape]
    centre = tuple(size // 2 + shift for size, shift in zip(structure.shape, origin, strict=True))
    structure[centre] = structure[tuple(index - 1 for index in centre)] = True
    seeds, mask = np.zeros(shape, bool), None if seed % 4 == 0 else rng.random(shape) < 0.9
    seeds[tuple(slice(size // 2, size // 2 + 2) for size in shape)] = True
    name, x, border = ("binary_erosion", ~seeds, 1) if seed % 2 else ("binary_dilation", seeds, 0)
    arguments = x, structure, int(rng.integers(17, 120)), mask, None, border, origin
    assert_same(getattr(ndimage, name)(*arguments), getattr(scipy, name)(*arguments, brute_force=True))
    assert "_grow" in [launch._body.__name__ for launch in launched]


@pytest.mark.parametrize("name", REPEATED[:2])
@examples(60)
@given(seed=cases.seeds)
def test_structures_without_a_centre_against_single_steps(name, seed):
    """They go one way or both ways, and most take longer to settle than whole steps are taken."""
    rng = np.random.default_rng(seed)
    shape = [(150,), (3, 90), (70, 2, 3)][seed % 3]
    structure = rng.random((3,) * len(shape)) < 0.4
    structure.flat[structure.size // 2 :] = False
    if seed % 2:
        structure |= np.flip(structure)
    structure = np.flip(structure, rng.integers(len(shape)))
    x = (rng.random(shape) < 0.01) ^ (name == "binary_erosion")
    mask = rng.random(shape) < 0.99 if rng.integers(2) else None
    options = {"structure": structure, "mask": mask, "border_value": int(rng.integers(2))}
    states = [x]
    for _ in range(2 * x.size + 9):
        states.append(getattr(scipy, name)(states[-1], **options))
    for iterations in (33, 34, 61, x.size + 1, len(states) - 2, len(states) - 1):
        assert_same(getattr(ndimage, name)(x, iterations=iterations, **options), states[iterations])
    if np.array_equal(*states[-2:]):
        assert_same(getattr(ndimage, name)(x, iterations=0, **options), states[-1])
    else:
        with pytest.raises(sw.InvalidArgumentError, match="every 2 steps"):
            getattr(ndimage, name)(x, iterations=0, **options)


@pytest.mark.parametrize(("structure", "expected"), [([0, 0, 1], 0), ([1, 1, 0, 1, 1], 1)])
def test_a_long_line_settles_in_few_whole_steps(structure, expected, monkeypatch):
    apply_step, calls = binary.apply_step, []
    monkeypatch.setattr(binary, "apply_step", lambda *arguments: calls.append(1) or apply_step(*arguments))
    result = ndimage.binary_dilation(np.arange(10**5) == 0, structure, iterations=0)
    assert (result == expected).all() and len(calls) < 40
