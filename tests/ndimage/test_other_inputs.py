"""Arrays and arguments as other libraries make them, and those past our limits."""

import numpy as np
import pytest
from PIL import Image

import stridewise as sw
from stridewise import ndimage
from tests import cases
from tests.cases import assert_same

scipy = pytest.importorskip("scipy.ndimage")


def in_batch(function, **options):
    return lambda x: function(x[None, ..., None], **options)


ON_BOOLS = {
    **{name: lambda x, name=name: getattr(ndimage, name)(x, 3) for name in cases.GREY_FILTERS},
    "to bytes": lambda x: ndimage.maximum_filter(x, 3, output=np.uint8),
    "to floats": lambda x: ndimage.grey_dilation(x, structure=[[0.5, 2]], output=float),
    "masked": lambda x: ndimage.minimum_filter(np.ma.masked_array(x, x[::-1]), 3).filled(False),
    "erosion": ndimage.binary_erosion,
    "under a mask": lambda x: ndimage.binary_dilation(x, iterations=3, mask=x[::-1]),
    "propagation": lambda x: ndimage.binary_propagation(x, mask=x[::-1]),
    "hit or miss": ndimage.binary_hit_or_miss,
    "holes": ndimage.binary_fill_holes,
    "as a structure": lambda x: ndimage.binary_dilation(x, x[:3, :4]),
    "as a footprint": lambda x: ndimage.maximum_filter(x, footprint=x[:3, :4]),
    "distances": ndimage.distance_transform_edt,
    "labels": ndimage.expand_labels,
    "maxima": lambda x: ndimage.h_maxima(x, 1),
    "minima": lambda x: ndimage.h_minima(x, 1),
    "reconstruction": lambda x: ndimage.reconstruction(x & x[::-1], x),
    "in its own dtype": lambda x: in_batch(sw.reconstruction, mask=x[None, ..., None])(x),
    "top hat": in_batch(sw.top_hat, element=np.ones((3, 3), bool)),
    "pool": in_batch(sw.max_pool, ksize=2),
    "winners": lambda x: in_batch(sw.max_pool, ksize=2, return_indices=True)(x)[1],
    "ties": lambda x: sw.max_pool_grad(x[None, ..., None], np.ones((1, 10, 35, 1)), 2, ties="all"),
    "unpooling": lambda x: sw.max_unpool(x[None, :1, :3], [[[0, 2, 3]]], 4, data_format="NCW"),
}


@pytest.mark.parametrize("name", ON_BOOLS)
def test_a_true_bool_may_be_any_byte(name, either_way):
    rng = np.random.default_rng(0)
    odd = (rng.integers(1, 256, (20, 70), np.uint8) * (rng.random((20, 70)) < 0.8)).view(bool)
    assert ON_BOOLS[name](odd).tobytes() == ON_BOOLS[name](odd.view(np.uint8) > 0).tobytes()


def test_a_one_bit_image_that_pillow_read():
    assert not ndimage.white_tophat(np.asarray(Image.new("1", (4, 3), 1)), 3).any()


class ForeignArray:
    """As xarray's and Zarr's are: with a dtype, but no `ndarray`."""

    dtype, shape = np.dtype(float), (5,)


@pytest.mark.parametrize("output", [ForeignArray(), [0.0] * 5], ids=["an array", "a list"])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, output: ndimage.maximum_filter(x, 3, output=output),
        lambda x, output: ndimage.minimum_filter1d(x, 3, output=output),
        lambda x, output: ndimage.binary_erosion(x, output=output),
        lambda x, output: ndimage.binary_fill_holes(x, output=output),
        lambda x, output: ndimage.distance_transform_edt(x, distances=output),
        lambda x, output: sw.max_pool(x[None, None], 1, data_format="NCW", out=output),
    ],
)
def test_an_output_that_we_cannot_fill_is_refused(call, output):
    with pytest.raises(sw.InvalidArgumentError, match="NumPy array"):
        call(np.arange(5.0), output)


def test_a_sampling_may_be_negative_or_a_tensor():
    mask = np.random.default_rng(0).random((9, 8)) < 0.9
    expected = scipy.distance_transform_edt(mask, (-30, 20))
    assert_same(ndimage.distance_transform_edt(mask, (-30, 20)), expected)
    assert_same(ndimage.expand_labels(~mask, 45, (30, -20)), expected <= 45)
    tensor = pytest.importorskip("torch").tensor([30.0, 20])
    for sampling in (tensor, tuple(tensor)):
        assert_same(ndimage.distance_transform_edt(mask, sampling), expected)
    assert_same(ndimage.distance_transform_edt(mask, tensor[0]), scipy.distance_transform_edt(mask, 30))


@pytest.mark.parametrize("connectivity", [1.0, 1.9, 2.0, 0.5, np.float32(3), np.inf, True])
def test_a_connectivity_may_be_any_number(connectivity):
    assert_same(
        ndimage.generate_binary_structure(3, connectivity), scipy.generate_binary_structure(3, connectivity)
    )


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("scipy.ndimage", lambda: ndimage.binary_erosion(np.ones((3,) * 4))),
        (
            "scipy.ndimage",
            lambda: ndimage.maximum_filter(np.ones((3,) * 4), footprint=np.eye(4).reshape((2,) * 4)),
        ),
        ("cval must be", lambda: ndimage.maximum_filter([1.0], 3, mode="constant", cval=10**400)),
        (
            "cval must be",
            lambda: ndimage.grey_erosion([1], 3, output=float, mode="constant", cval=-(10**400)),
        ),
        ("iterations is", lambda: ndimage.iterate_structure([1, 1], 10**9)),
        ("iterations is", lambda: ndimage.iterate_structure(np.ones((3, 3)), 10**4)),
    ],
)
def test_limits_are_named(message, call):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        call()


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
@pytest.mark.parametrize("highest", [0, 1, 5, 30, 200])
def test_a_ball_is_cut_to_the_taps_that_can_win(highest, dtype):
    x = np.random.default_rng(highest).uniform(0, highest, (40, 50)).astype(dtype)
    x[:35, :45] = highest
    squares = np.sum(np.square(np.mgrid[-30:31, -30:31]), axis=0)
    whole = np.where(squares > 900, np.inf, np.sqrt(np.maximum(900 - squares, 0)))
    assert_same(ndimage.rolling_ball(x, radius=30), ndimage.rolling_ball(x, kernel=whole))


@pytest.mark.slow
def test_a_ball_as_large_as_its_volume():
    x = np.zeros((260, 260, 260), np.float32)
    x[9, 9, 9] = 0.02
    assert ndimage.rolling_ball(x, radius=250)[9, 9, 9] == pytest.approx(250 - np.sqrt(250**2 - 1), abs=2e-5)
    x[9, 9, 9] = 255
    with pytest.raises(sw.InvalidArgumentError, match="radius is 250"):
        ndimage.rolling_ball(x, radius=250)
