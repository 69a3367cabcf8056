import numpy as np
import pytest

import stridewise as sw

data = pytest.importorskip("skimage.data")

FLAT = np.array([[0, 1, 1, 0, 0], [1, 1, 1, 1, 0], [0, 1, 1, 1, 1], [0, 0, 1, 0, 0], [0, 0, 1, 0, 0]], bool)
HEIGHTS = np.array([[-20, -4, -np.inf], [-8, 0, -12], [-np.inf, -2, -25]])


def apply(op, image, element):
    return getattr(sw, op)(np.atleast_3d(image)[None], element)[0].reshape(image.shape)


@pytest.mark.one_in(3)
@pytest.mark.slow
@pytest.mark.parametrize("op", ["dilation", "erosion", "opening", "closing"])
@pytest.mark.parametrize("hidden", [FLAT, HEIGHTS], ids=["flat", "heights"])
def test_the_element_carries_over_to_another_photograph(op, hidden):
    before, other = data.camera(), data.gravel()
    noisy = apply(op, before, hidden) + np.random.default_rng(0).normal(0, 2, before.shape)
    fit = sw.fit_element(before, noisy.round().clip(0, 255).astype(np.uint8), op=op, max_size=5)
    assert fit.element.shape[2] == 1 and (fit.element == np.round(fit.element)).all()
    assert 1.8 < fit.held_out_error < 2.2
    assert fit.losses[-1] < fit.losses[0] / 2
    error = apply(op, other, fit.element).astype(int) - apply(op, other, hidden)
    assert np.abs(error[4:-4, 4:-4]).mean() <= (0 if hidden.dtype == bool else 0.3)


def test_channels_have_their_own_heights_in_the_units_of_the_image():
    before = np.stack([data.gravel(), data.camera()], axis=-1) * 40.0
    hidden = np.stack([HEIGHTS, HEIGHTS.T + 3], axis=-1) * 40
    np.testing.assert_allclose(
        sw.fit_element(before, apply("dilation", before, hidden), max_size=3).element, hidden, atol=2
    )


def test_saturated_targets():
    before = data.camera()
    np.testing.assert_array_equal(
        sw.fit_element(before, apply("dilation", before, HEIGHTS + 60), max_size=3).element[..., 0],
        HEIGHTS + 60,
    )


@pytest.mark.parametrize(
    ("message", "changes"),
    [
        ("after has shape", {"after": np.zeros((30, 31))}),
        ("op must be", {"op": "blur"}),
        ("max_size", {"max_size": 0}),
        ("at least 34 pixels", {"max_size": 31}),
        ("NaN", {"before": np.full((30, 30), np.nan)}),
    ],
)
def test_refused(message, changes):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        sw.fit_element(**{"before": np.zeros((30, 30)), "after": np.zeros((30, 30)), **changes})


@pytest.mark.one_in(3)
@pytest.mark.slow
@pytest.mark.parametrize("op", ["opening", "closing"])
@pytest.mark.parametrize(
    "rows", [("###.#", ".##.#", "##.##"), ("#..#", "####"), ("#....", "..#.#", ".#...", "#...#")]
)
def test_flat_elements_on_which_descent_stalls(op, rows):
    hidden, before = np.array([[tap == "#" for tap in row] for row in rows]), data.brick()[:256, :256]
    fit = sw.fit_element(before, apply(op, before, hidden), op=op)
    assert (fit.op, fit.held_out_error) == (op, 0)
    np.testing.assert_array_equal(apply(op, data.gravel(), fit.element), apply(op, data.gravel(), hidden))


@pytest.mark.one_in(3)
@pytest.mark.slow
@pytest.mark.parametrize("op", ["dilation", "erosion", "opening", "closing"])
def test_auto_names_the_op_of_a_noisy_pair(op):
    before = data.gravel()[:200, :200].astype(float)
    noise = np.random.default_rng(0).normal(0, 1, before.shape)
    after = apply(op, before, HEIGHTS) + noise
    fit = sw.fit_element(before, after, op="auto", max_size=3)
    assert fit.op == op and fit.held_out_error < 1.2
    assert fit.baseline_error == pytest.approx(np.sqrt(np.mean((after - before) ** 2)), rel=0.15)
