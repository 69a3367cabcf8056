"""The shape arithmetic, against listing every position."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from stridewise.engine.recipes import OUTLINES, recipe_for
from stridewise.geometry import regions
from stridewise.geometry.axes import Axis
from stridewise.geometry.blocks import blocks
from stridewise.geometry.slices import SliceSpec
from stridewise.geometry.windows import MIRRORED, Window
from tests import reference

small = st.integers(1, 5)
paddings = st.sampled_from(["SAME", MIRRORED, "VALID"]) | st.tuples(st.integers(0, 6), st.integers(0, 6))


@st.composite
def axes(draw):
    size, taps, stride, rate, padding = draw(st.tuples(st.integers(1, 20), small, small, small, paddings))
    out, before = reference.axis(size, taps, stride, rate, padding)
    assume(out > 0)
    return Axis(size, out, taps, stride, rate, before)


def parts(size):
    return st.lists(st.integers(0, size), min_size=2, max_size=2, unique=True).map(
        lambda ends: range(*sorted(ends))
    )


def reads(axis, output):
    indices = [output * axis.stride + tap * axis.rate - axis.before for tap in range(axis.taps)]
    return [index for index in indices if 0 <= index < axis.size]


@given(st.integers(1, 20), small, small, small, paddings)
def test_where_windows_lie(size, taps, stride, rate, padding):
    out, before = reference.axis(size, taps, stride, rate, padding)
    window = Window((taps,), (stride,), (rate,), padding if isinstance(padding, str) else (padding,))
    if out < 1:
        with pytest.raises(ValueError, match="must fit"):
            window.resolve((2, size, 3))
        return
    expected = Axis(size, out, taps, stride, rate, before)
    for pooling in (False, True):
        geometry = window._replace(pooling=pooling).resolve((2, size, 3))
        assert geometry.output_shape == (2, out, 3)
        assert [reads(geometry.axes[0], p) for p in range(out)] == [reads(expected, p) for p in range(out)]
    assert window.output_shape((None, None, 3)) == (None, None, 3)


@given(axes(), st.data())
def test_a_piece_of_the_outputs_reads_the_same_inputs(axis, data):
    outputs, window = data.draw(parts(axis.out)), Window((axis.taps,), (1,), (1,), "SAME")
    geometry = window.resolve((1, 1, 1))._replace(axes=(axis,))
    piece = regions.piece(geometry, (range(1), outputs, range(1)))
    held = np.arange(axis.size)[piece.inputs[1]]
    for index, output in enumerate(outputs):
        assert held[reads(piece.searched.axes[0], index)].tolist() == reads(axis, output)


@given(axes(), st.data())
def test_a_piece_of_the_inputs_has_every_window_that_touches_them(axis, data):
    inputs, window = data.draw(parts(axis.size)), Window((axis.taps,), (1,), (1,), "SAME")
    geometry = window.resolve((1, 1, 1))._replace(axes=(axis,))
    piece = regions.piece(geometry, (range(1), inputs, range(1)), of_inputs=True)
    held, outputs = range(axis.size)[piece.inputs[1]], range(axis.out)[piece.outputs[1]]
    for output in range(axis.out):
        if set(reads(axis, output)) & set(inputs):
            assert output in outputs and set(reads(axis, output)) <= set(held)


@pytest.mark.parametrize(
    ("border", "numpy_mode"),
    [("nearest", "edge"), ("wrap", "wrap"), ("reflect", "symmetric"), ("mirror", "reflect")],
)
@pytest.mark.parametrize("size", [1, 2, 5])
def test_border_folds(border, numpy_mode, size):
    expected = np.pad(np.arange(size), 17, numpy_mode)
    assert regions.fold(np.arange(-17, size + 17), size, border).tolist() == expected.tolist()


@given(st.sampled_from(sorted(OUTLINES)), small, small)
def test_the_reach_of_a_recipe_is_how_far_a_change_spreads(name, taps, rate):
    recipe, x = recipe_for(name, Window((taps,), (1,), (rate,), "SAME")), np.zeros((1, 101, 1))
    x[0, 50] = np.nan
    if len(recipe.steps) == 1:
        result = reference.Search(x, np.ones(taps, bool), rates=rate).values
    else:
        same_steps = "morphological_gradient" if name == "laplace" else name
        result = reference.composite(same_steps, x, np.ones(taps, bool), rates=rate)
    assert recipe.reach() == (np.abs(np.flatnonzero(np.isnan(result)) - 50).max(),)


@given(
    st.lists(st.tuples(st.integers(1, 30), st.integers(0, 4)), min_size=1, max_size=3), st.integers(1, 3000)
)
def test_blocks_cover_an_array_once_and_fit(sides, max_items):
    shape, halo = zip(*sides, strict=True)
    found = blocks(shape, halo, max_items, None)
    assume(found)
    visits = np.zeros(shape, int)
    for index in found:
        grown = regions.with_halo(index, halo, shape)
        visits[grown][regions.within(index, grown)] += 1
        assert visits[grown].size <= max_items
    assert (visits == 1).all()


@pytest.mark.parametrize(
    ("shape", "size", "volumes", "sizes", "channels"),
    [
        ((5, 6, 7, 3), (1, 3, 3, 1), 5, [1, 6, 7], 3),
        ((2, 3, 7, 100), (1, 1, 3, 1), 6, [1, 7, 100], 1),
        ((4, 5, 6, 7), (3, 1, 1, 3), 1, [4, 30, 7], 1),
    ],
)
def test_axes_without_a_window_merge(shape, size, volumes, sizes, channels):
    window = Window(size, (1,) * 4, (1,) * 4, "SAME", unbatched=True)
    count, axes, items = window.resolve(shape).volumes
    assert (count, [axis.size for axis in axes], items) == (volumes, sizes, channels)


bounds = st.none() | st.integers(-8, 8)


@given(st.lists(st.builds(slice, bounds, bounds, st.sampled_from([None, 2, -1, -3])), max_size=3))
def test_a_slice_without_negative_steps(index):
    x = np.arange(120).reshape(4, 5, 6)
    part = SliceSpec.parse(**SliceSpec.from_index(tuple(index)).encode()).ascending(x.shape)
    assert all(cut.step > 0 for cut in part.slices)
    assert np.array_equal(np.flip(x[part.slices], part.flips).reshape(part.result_shape), x[tuple(index)])
