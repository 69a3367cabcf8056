"""The ops that find, clean and count objects, in one block and in passes."""

import os
import tracemalloc

import numpy as np
import pytest
import scipy.ndimage as sp
import tifffile
from PIL import Image

from stridewise import elements
from stridewise.cli import passes

CHAIN = "top-hat,threshold,fill-holes,remove-small,label"
OPTIONS = "--element box:6 --level 40 --max-size 5"


def cells(shape, seed=0):
    """Bright blobs with dark specks, and bright specks, on a slope."""
    rng = np.random.default_rng(seed)
    field = sp.gaussian_filter(rng.standard_normal(shape), 2)
    is_bright = (field > field.std()) ^ (rng.random(shape) < 0.01)
    return (100 * is_bright + np.linspace(0, 50, shape[-1]) + rng.integers(0, 9, shape)).astype(np.uint8)


def without_small(mask, max_size):
    parts, _ = sp.label(mask)
    return mask & (np.bincount(parts.ravel())[parts] > max_size)


def counted(image):
    mask = sp.white_tophat(image, (*[1] * (image.ndim - 2), 13, 13)) > 40
    filled = sp.binary_fill_holes(mask)
    kept = without_small(filled, 5)
    assert (filled != mask).any() and (kept != filled).any()
    return sp.label(kept)


def applied(cli, op, pixels, options=""):
    np.save("in.npy", pixels)
    cli(f"apply {op} in.npy out.npy --force {options}")
    return np.load("out.npy")


@pytest.fixture
def spanning(monkeypatch):
    """The names of the steps that ran across blocks."""
    pytest.importorskip("dask.array")
    names, across_blocks = [], passes.Run._across_blocks
    monkeypatch.setattr(
        passes.Run,
        "_across_blocks",
        lambda run, step, *rest: names.append(step.name) or across_blocks(run, step, *rest),
    )
    return names


@pytest.mark.slow
def test_the_cells_of_a_folder_are_counted(cli):
    os.mkdir("in")
    images = {"a.png": cells((90, 100), 1), "b.tif": cells((80, 70), 2), "c.jpg": cells((90, 100), 3)}
    for name, pixels in images.items():
        Image.fromarray(pixels).save(f"in/{name}")
    lines = cli(f"apply {CHAIN} in out {OPTIONS}").splitlines()
    for name in images:
        labels, count = counted(np.array(Image.open(f"in/{name}")))
        assert f"{os.path.join('in', name)}: {count} objects" in lines
        assert np.array_equal(Image.open(f"out/{name.replace('jpg', 'png')}"), labels)


@pytest.mark.very_slow
def test_a_zarr_larger_than_the_memory_is_counted_and_never_held(cli, spanning):
    zarr = pytest.importorskip("zarr")
    pixels = cells((64, 160, 160))
    zarr.create_array("in.zarr", data=pixels.astype(float), chunks=(16, 48, 48), dimension_names=[*"zyx"])
    zarr.create_array("tiny.zarr", data=pixels[:20, :40, :40] * 1.0, dimension_names=[*"zyx"])
    cli(f"apply {CHAIN} tiny.zarr warm.zarr {OPTIONS} --memory 400K")  # imports and compiles
    spanning.clear()
    tracemalloc.start()
    out = cli(f"apply {CHAIN} in.zarr out.zarr {OPTIONS} --memory 6M")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    labels, count = counted(pixels)
    assert f"in.zarr: {count} objects" in out and np.array_equal(zarr.open("out.zarr")[:], labels)
    assert spanning == ["fill-holes", "remove-small", "label"]
    assert peak < 6 * 2**20 < labels.nbytes
    assert sorted(os.listdir()) == ["in.zarr", "out.zarr", "tiny.zarr", "warm.zarr"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "chain",
    [
        "fill-holes",
        "keep-largest,dilation,label,expand-labels",
        "remove-small,median",
        "threshold,label,remove-small",
    ],
)
def test_passes_give_what_one_block_does(cli, spanning, chain):
    rng = np.random.default_rng(0)
    pixels = np.where(rng.random((2, 90, 100)) < 0.6, 255, 0).astype(np.float32)
    pixels[rng.random(pixels.shape) < 0.02] = np.nan
    tifffile.imwrite("in.tif", pixels, metadata={"axes": "TYX"})
    options = "--element box:1" * ("dilation" in chain or "median" in chain) + " --level 1" * ("thr" in chain)
    whole = cli(f"apply {chain} in.tif whole.tif {options}")
    assert not spanning
    parts = cli(f"apply {chain} in.tif parts.tif {options} --memory 100K")
    assert spanning and parts.replace("parts", "whole") == whole
    np.testing.assert_array_equal(tifffile.imread("parts.tif"), tifffile.imread("whole.tif"), strict=True)


def test_grey_holes_still_need_their_axes_whole(cli):
    np.save("in.npy", cells((90, 100)))
    cli.refuses(
        "apply label,fill-holes in.npy out.npy --memory 100K", "fill-holes needs the filtered axes whole"
    )


def test_a_hole_in_a_mask_drains_into_a_void(cli):
    pixels = np.full((3, 8), 255, np.uint8)
    pixels[1] = 255, 0, 255, 0, 0, 7, 255, 0
    assert applied(cli, "fill-holes", pixels, "--nodata 7")[1].tolist() == [255, 255, 255, 0, 0, 7, 255, 0]


def test_median(cli):
    pixels = cells((40, 50))
    expected = sp.median_filter(pixels, footprint=elements.disk(2))
    assert np.array_equal(applied(cli, "median", pixels, "--element disk:2 --memory 8K"), expected)
    voided = applied(cli, "median", [[5, 1, np.nan, 9, 2, 3]], "--element box:0,1")
    np.testing.assert_array_equal(voided, [[5, 5, np.nan, 9, 3, 3]])


def test_a_mask_loses_components_and_a_label_image_whole_labels(cli):
    row = np.array([[1, 1, 0, 1, 0, 1, 1, 1]], np.uint8)
    assert applied(cli, "remove-small", 255 * row, "--max-size 2").tolist() == [[0] * 5 + [255] * 3]
    labels = np.array([[1, 1, 0, 1, 2, 2, 0, 3]], np.float32)
    assert applied(cli, "remove-small", labels, "--max-size 2").tolist() == [[1, 1, 0, 1, 0, 0, 0, 0]]


def test_keep_largest_and_close_labels(cli):
    labels = np.array([[1, 1, 0, 1, 2, 2, 0, 2]], np.int16)
    assert applied(cli, "keep-largest", labels).tolist() == [[1, 1, 0, 0, 2, 2, 0, 0]]
    assert applied(cli, "close-labels", labels, "--element box:0,1").tolist() == [[1, 1, 1, 1, 2, 2, 2, 2]]


def test_labels_expand_by_pixels_or_by_a_length(cli):
    labels = np.zeros((40, 50), np.uint8)
    labels[[5, 20, 33], [7, 25, 40]] = 3, 1, 2

    def expanded(distance, sampling):
        distances, nearest = sp.distance_transform_edt(labels == 0, sampling, return_indices=True)
        return labels[tuple(nearest)] * (distances <= distance)

    assert np.array_equal(applied(cli, "expand-labels", labels, "--distance 5 --memory 60K"), expanded(5, 1))
    by_length = applied(cli, "expand-labels", labels, "--distance 600nm --spacing 0.3,0.1um --memory 60K")
    assert np.array_equal(by_length, expanded(6, (3, 1)))


def test_objects_span_a_named_z_axis_and_an_unnamed_one_is_asked_about(cli):
    pixels = np.zeros((2, 5, 6), np.uint8)
    pixels[:, 0, 3] = pixels[:, 2, 0] = 1
    tifffile.imwrite("in.tif", pixels, imagej=True, metadata={"axes": "ZYX", "spacing": 2, "unit": "um"})
    assert "in.tif: 2 objects\n" in cli("apply label in.tif out.tif")
    with tifffile.TiffFile("out.tif") as file:
        assert file.imagej_metadata["spacing"] == 2 and np.array_equal(file.asarray(), sp.label(pixels)[0])
    assert "4 objects in 2 planes" in cli("apply label in.tif planes.npy --axes XY")
    assert np.array_equal(np.load("planes.npy"), sp.label(pixels)[0])
    cli.refuses("apply label planes.npy out.npy", "--axes")
    cli("apply threshold planes.npy out.npy --level 1")


@pytest.mark.parametrize("scale", [0.1, -0.1])
def test_a_level_is_a_real_value(cli, scale):
    zarr = pytest.importorskip("zarr")
    stored = np.array([[2, 3, 4, -2, -3, -4]], np.int16)
    zarr.create_array("in.zarr", data=stored, fill_value=-7, attributes={"scale_factor": scale, "units": "K"})
    cli("apply threshold in.zarr out.zarr --level 0.3")
    result = zarr.open("out.zarr")
    assert np.array_equal(result[:], stored * np.sign(scale) > 3)
    assert result.fill_value == 0
    assert result.attrs["scale_factor"] == 1 and "units" not in result.attrs


@pytest.mark.parametrize(("level", "expected"), [(-1e30, [1, 1, 1]), (0.5, [0, 1, 1]), (300, [0, 0, 0])])
def test_any_level_suits_integers(cli, level, expected):
    assert applied(cli, "threshold", np.uint8([0, 1, 255]), f"--level {level}").tolist() == expected


def test_voids_are_no_objects_and_stay_voids_where_the_format_has_them(cli):
    rasterio = pytest.importorskip("rasterio")
    position = {"transform": rasterio.Affine(30, 0, 0, 0, -30, 0), "crs": "EPSG:32633"}
    with rasterio.open("in.tif", "w", "GTiff", 5, 1, 1, dtype="float32", nodata=9999, **position) as file:
        file.write(np.float32([[[7, 9999, 7, 1, np.nan]]]))
    for chain, expected in (("threshold", [1, None, 1, 0, None]), ("threshold,label", [1, None, 2, 0, None])):
        cli(f"apply {chain} in.tif out.tif --level 5 --force")
        with rasterio.open("out.tif") as file:
            assert (
                file.read(1, masked=True)[0].tolist() == expected and file.transform == position["transform"]
            )
        for name, read in (("out.npy", np.load), ("out.png", Image.open)):
            cli(f"apply {chain} in.tif {name} --level 5 --force")
            assert np.array_equal(read(name), [[value or 0 for value in expected]])


def test_a_palette_holds_indices_and_a_mask_is_never_a_negative(cli):
    picture = Image.fromarray(np.uint8([[1, 0, 2, 2]]))
    picture.putpalette([255, 255, 255, 255, 0, 0, 0, 255, 0])
    picture.save("in.png")
    assert "2 objects" in cli("apply label in.png out.png --preview look.png")
    assert np.array(Image.open("out.png")).tolist() == [[1, 0, 2, 2]]
    tifffile.imwrite("in.tif", np.uint8([[0, 255, 0]]), photometric="miniswhite")
    cli("apply threshold,label in.tif out.tif --level 100")
    assert tifffile.imread("out.tif").tolist() == [[1, 0, 2]]


def test_more_objects_than_a_png_can_number_are_refused(cli):
    Image.fromarray(np.indices((364, 364)).sum(0) % 2 == 0).save("in.png")
    cli.refuses("apply label in.png out.png", "more than 65534 objects")
    assert "66248 objects" in cli("apply label in.png out.tif") and not os.path.exists("out.png")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("threshold in.npy out.npy", "threshold needs --level"),
        ("threshold in.npy out.npy --level nan", "--level is nan"),
        ("threshold in.npy out.jpg --level 1", "is a JPEG"),
        ("threshold rgb.npy out.npy --level 1", "one value for each pixel"),
        ("label in.npy out.jpg", "is a JPEG"),
        ("label in.npy out.npy", "must be whole numbers"),
        ("label in.npy out.npy --max-size 3", "does not take it"),
        ("label in.npy out.npy --element box:1", "does not take it"),
        ("median in.npy out.npy", "median needs --element"),
        ("median in.npy out.npy --element paraboloid:2", "must be flat"),
        ("expand-labels in.npy out.npy --distance 1,5", "one length"),
        ("expand-labels in.npy out.npy --distance 2um", "has no pixel size"),
        ("expand-labels in.npy out.npy --distance 2um --spacing 5um", "less than a pixel"),
    ],
)
def test_refusals(cli, command, cause):
    np.save("in.npy", np.full((6, 6), 0.5))
    np.save("rgb.npy", np.ones((6, 6, 3), np.uint8))
    cli.refuses(f"apply {command}", cause)
    assert sorted(os.listdir()) == ["in.npy", "rgb.npy"]
