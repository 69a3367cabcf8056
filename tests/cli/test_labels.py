"""The ops on label images, and signed distances."""

import numpy as np
import pytest
import tifffile
from PIL import Image

ROW = np.array([[1, 1, 1, 2, 2, 2, 0]] * 3, np.uint16)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("erode-labels", [1, 1, 0, 0, 2, 0, 0]),
        ("open-labels --element box:2", [1, 1, 1, 0, 0, 0, 0]),
        ("label-distance", [3, 2, 1, 1, 2, 1, 0]),
        ("signed-distance", [6, 5, 4, 3, 2, 1, -1]),
        ("erode-labels,signed-distance", [2, 1, -1, -1, 1, -1, -2]),
    ],
)
def test_each_op(cli, command, expected):
    np.save("cells.npy", ROW)
    cli(f"apply {command} cells.npy out.npy")
    assert np.load("out.npy").tolist() == [expected] * 3


def test_a_palette_is_taken_as_labels(cli):
    picture = Image.fromarray(ROW.astype(np.uint8)).convert("P")
    picture.putpalette([0, 0, 0, 255, 0, 0, 0, 0, 255])
    picture.save("cells.png")
    cli("apply erode-labels cells.png out.png")
    assert Image.open("out.png").mode == "P" and np.asarray(Image.open("out.png"))[0].tolist() == [
        1,
        1,
        0,
        0,
        2,
        0,
        0,
    ]


def test_holes_in_a_background_that_is_nodata_are_filled(cli):
    cells = np.pad(np.uint8([[5, 5, 5], [5, 0, 5], [5, 5, 5]]), 1)
    tifffile.imwrite("cells.tif", cells, extratags=[(42113, "s", 0, "0", True)])
    cli("apply fill-label-holes cells.tif out.tif")
    with tifffile.TiffFile("out.tif") as file:
        assert file.asarray()[2].tolist() == [0, 5, 5, 5, 0] and file.pages[0].tags[42113].value == "0"


def test_voids_and_units(cli):
    row = np.int16([[1, 1, -9, -9, 0, 0]])
    tifffile.imwrite("in.tif", row, imagej=True, resolution=(0.5, 0.5), metadata={"unit": "um"})
    assert "in um" in cli("apply signed-distance in.tif out.tif --nodata -9")
    np.testing.assert_array_equal(tifffile.imread("out.tif"), [[8, 6, np.nan, np.nan, -6, -8]])


def test_what_is_no_label_image_is_refused(cli):
    np.save("floats.npy", ROW / 2)
    np.save("cells.npy", ROW)
    Image.new("RGB", (4, 4)).save("colour.png")
    cli.refuses("apply erode-labels floats.npy out.npy", "the image holds float64")
    cli.refuses("apply label-distance colour.png out.npy", "the image holds colours")
    cli.refuses("apply open-labels cells.npy out.npy --element paraboloid:2", "it must be flat")
