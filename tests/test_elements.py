import numpy as np
import pytest

import stridewise as sw
from stridewise import elements

morphology = pytest.importorskip("skimage.morphology")


@pytest.mark.parametrize("radius", [0, 1, 5, 13, 25])
def test_against_scikit_image(radius):
    for name in ("disk", "ball", "diamond"):
        assert np.array_equal(getattr(elements, name)(radius), getattr(morphology, name)(radius))
    assert np.array_equal(elements.diamond(radius, ndim=3), morphology.octahedron(radius))


def test_a_size_for_each_axis():
    assert elements.box((2, 3, 4)).shape == (2, 3, 4) and elements.box(3).sum() == 9
    assert np.array_equal(elements.ball((0, 4, 4))[0], elements.disk(4))
    y, x = np.mgrid[-3:4, -7:8]
    assert np.array_equal(elements.disk((3, 7)), 49 * y**2 + 9 * x**2 <= 441)
    assert elements.paraboloid((1, 2), curvature=(3, 1)).tolist()[:2] == [
        [-np.inf, -np.inf, -3, -np.inf, -np.inf],
        [-4, -1, 0, -1, -4],
    ]


def test_lines():
    assert [elements.line(5, angle=angle).shape for angle in (0, 90, 180, 30)] == [
        (1, 5),
        (5, 1),
        (1, 5),
        (3, 5),
    ]
    assert np.array_equal(elements.line(4, angle=-45), np.eye(4))
    assert np.argwhere(elements.line((2, -2, 2))).tolist() == [[0, 1, 0], [1, 0, 1]]
    assert all(elements.line(9, angle=angle).sum() == 9 for angle in range(0, 360, 7))


@pytest.mark.parametrize("size", [1, 2, 3, 6, 7, 11, 24, 101])
def test_a_line_is_symmetric_and_follows_its_angle(size):
    for angle in range(0, 360, 3):
        line = elements.line(size, angle=angle)
        assert np.array_equal(line, np.flip(line)) and line.sum() == size, angle
        down, across = (np.argwhere(line) - (np.array(line.shape) - 1) / 2).T
        assert size % 2 == 0 or ((down == 0) & (across == 0)).any(), angle
        assert np.abs(down * np.cos(np.radians(angle)) + across * np.sin(np.radians(angle))).max() < 1, angle


@pytest.mark.parametrize(
    "call",
    [
        lambda: elements.disk(-1),
        lambda: elements.ball((1, 2)),
        lambda: elements.box(0),
        lambda: elements.ball(10**9),
    ],
)
def test_refused(call):
    with pytest.raises(sw.InvalidArgumentError):
        call()
