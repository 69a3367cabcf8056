"""The defaults do what a user means: axes, voids, typed values, lossless results and memory."""

import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import tifffile
from PIL import Image

from stridewise.cli.formats.image import Image as Volume
from stridewise.cli.options import parse_options
from stridewise.cli.planning import plan
from tests.cases import assert_same
from tests.cli.test_apply import dilate, dilated, noise, scipy

nibabel = pytest.importorskip("nibabel")


def on_volume(cli, pixels, command):
    """An op's result on a NIfTI of 1 mm, whose last axis is Z."""
    volume = nibabel.Nifti1Image(pixels, np.eye(4))
    volume.header.set_xyzt_units("mm")
    volume.to_filename("in.nii")
    op, _, options = command.partition(" ")
    cli(f"apply {op} in.nii out.nii --force {options}")
    return np.asarray(nibabel.load("out.nii", mmap=False).dataobj)


@pytest.mark.parametrize(
    ("element", "count"),
    [("ball:2mm", 33), ("ball:2", 33), ("box:1,1,1", 27), ("disk:2", 13), ("ball:2,2", 13)],
)
def test_a_ball_and_three_radii_fill_a_volume_and_other_elements_are_flat(cli, element, count):
    dot = np.pad(np.ones((1, 1, 1), "u1"), 2)
    assert on_volume(cli, dot, f"dilation --element {element}").sum() == count


@pytest.mark.parametrize("op", ["fill-holes", "fill-label-holes"])
def test_a_tube_along_z_stays_open(cli, op):
    cube = np.ones((3, 3, 3), "u1")
    cube[1, 1] = 0
    assert_same(on_volume(cli, cube, op), cube)
    assert on_volume(cli, cube, f"{op} --axes YX").all()


def test_the_ops_with_no_element_work_in_a_volume(cli):
    from skimage.morphology import reconstruction

    x = noise((5, 6, 7))
    mask = np.uint8(x > 20)
    np.testing.assert_allclose(on_volume(cli, mask, "distance"), scipy.distance_transform_edt(mask), 1e-6)
    assert_same(
        on_volume(cli, x, "h-dome --height 30"), np.uint8(x - reconstruction(x - 30.0, x.astype(float)))
    )
    assert_same(on_volume(cli, mask, "erode-labels"), np.uint8(scipy.binary_erosion(mask, border_value=1)))


def test_each_op_of_a_chain_has_its_own_axes(cli):
    from skimage.restoration import rolling_ball

    x = noise((12, 13, 7))
    mask = np.uint8(x > 3)
    flat = scipy.minimum_filter(mask, (3, 3, 1))
    found = on_volume(cli, mask, "erosion,distance --element box:1")
    np.testing.assert_allclose(found, scipy.distance_transform_edt(flat), 1e-6)
    detail = x - np.dstack([rolling_ball(x[..., z], radius=1) for z in range(7)])
    expected = scipy.maximum_filter(detail, footprint=scipy.generate_binary_structure(3, 1))
    assert_same(on_volume(cli, x, "subtract-background,dilation --element ball:1 --memory 20K"), expected)


def test_a_third_axis_with_no_name(cli):
    np.save("in.npy", dot := np.pad(np.ones((1, 1, 1), "u1"), 2))
    assert (
        "along ZYX" in cli("apply dilation in.npy out.npy --element ball:1") and np.load("out.npy").sum() == 7
    )
    for op in ("distance", "fill-holes", "erode-labels"):
        cli.refuses(f"apply {op} in.npy no.npy", "--axes ZYX if it is a volume, or --axes YX")
    np.save("plane.npy", dot[2:3])
    tifffile.imwrite("film.tif", dot, imagej=True, metadata={"axes": "TYX"})
    tifffile.imwrite("slice.tif", dot[2:3], metadata={"axes": "ZYX"})
    for name in ("plane.npy", "film.tif", "slice.tif"):
        assert "along YX" in cli(f"apply fill-holes,opening {name} out.npy --element ball:1 --force")


def test_nan_is_a_void_with_no_tag(cli):
    row = np.float32([[12, 13, 11, np.nan, 15, 14, 18, 17]])
    expected = [[12, 12, 11, np.nan, 14, 14, 17, 17]]
    np.testing.assert_array_equal(on_volume(cli, row, "opening --element box:1"), expected)
    tifffile.imwrite("in.tif", row)
    for options in ("", "--nodata -9999", "--memory 0.5K"):
        cli(f"apply opening in.tif out.tif --element box:1 --force {options}")
        np.testing.assert_array_equal(tifffile.imread("out.tif"), expected)
    cli("apply opening in.tif spread.tif --element box:1 --nodata none")
    assert np.isnan(tifffile.imread("spread.tif")).sum() == 5


def test_distances_take_a_palettes_indices(cli):
    picture = Image.fromarray(np.uint8([[0, 1, 1]]))
    picture.putpalette([255, 255, 255, 0, 0, 9])
    for name in ("in.png", "in.tif"):
        picture.save(name)
        cli(f"apply distance {name} out.npy --force")
        assert np.load("out.npy").tolist() == [[0, 1, 2]]


def test_whole_floats_are_labels(cli):
    np.save("in.npy", np.float32([[7, 7, 7, 2e9, 2e9, 2e9, np.nan]]))
    cli("apply erode-labels in.npy out.npy")
    assert_same(np.load("out.npy"), np.float32([[7, 7, 0, 0, 2e9, 0, np.nan]]))


@pytest.mark.parametrize(
    ("options", "causes"),
    [
        ("--element box:3x3", ["box:1,1 for these sides", "box:3,3 for these radii"]),
        ("--element disk:2,5um", ["2.5um for one", "2um,5um for two"]),
        ("--element line:2,5um@30", ["2.5um for one"]),
        ("--element box:1 --spacing 1,5mm", ["1.5mm for one", "1mm,5mm for two"]),
        ("--element box:1 --spacing 0,5", ["0.5 for one", "0.0,5.0 for two"]),
        ("--element disk:2um --spacing 5um", ["0.4 pixels"]),
        ("--element line:2um --spacing 5um", ["no neighbour"]),
        ("--element disk:0.5", ["no neighbour"]),
        ("--element floats.npy", ["astype(bool) for a footprint", "element[..., None]"]),
        ("--element bytes.npy", ["astype(bool) for a footprint"]),
    ],
)
def test_what_could_mean_two_things_is_refused_with_both(cli, options, causes):
    (
        np.save("in.npy", noise((6, 7))),
        np.save("floats.npy", np.ones((3, 3))),
        np.save("bytes.npy", np.eye(3, dtype="u1")),
    )
    for cause in causes:
        cli.refuses(f"apply top-hat in.npy no.npy {options}", cause)


@pytest.mark.parametrize(
    ("options", "extent"),
    [
        ("--element box:2um,5um --spacing 1um", (5, 11)),
        ("--element box:2.5um --spacing 1.0,0.5um", (5, 11)),
        ("--element box:2,5", (5, 11)),
        ("--element box:1,2,5um --spacing 1x1x1um", (5, 11)),
    ],
)
def test_what_means_one_thing_is_taken(cli, options, extent):
    np.save("in.npy", np.pad(np.ones((1, 1, 1), "u1"), [(0, 0), (6, 6), (6, 6)]))
    cli(f"apply dilation in.npy out.npy {options}")
    assert tuple(np.load("out.npy")[0].any(axis).sum() for axis in (1, 0)) == extent


@pytest.mark.parametrize(
    ("dtype", "typed"),
    [("f4", "-3.40282e+38"), ("f4", "-3.4e38"), ("f4", "-3.4028235e+38"), ("f8", "-1.79769e+308")],
)
def test_the_lowest_float_as_programs_print_it(cli, dtype, typed):
    np.save("in.npy", np.array([[12, np.finfo(dtype).min, 15, 14]], dtype))
    cli(f"apply erosion in.npy out.npy --element box:1 --nodata {typed}")
    assert np.load("out.npy")[0, [0, 2, 3]].tolist() == [12, 14, 14]


def test_nothing_is_lossy_unless_it_is_asked_for(cli):
    Path("in").mkdir()
    for name in ("a.JPG", "b.jpeg", "b.png"):
        Image.fromarray(noise((6, 7))).save(f"in/{name}")
    cli.refuses("apply erode-labels in/b.png no.jpg", "would change the labels")
    cli.refuses("apply dilation in/b.png no.jpg --element box:1 --labels", "would change the labels")
    assert sorted(os.listdir(dilate(cli, "in", "out"))) == ["a.png", "b.jpeg.png", "b.png"]
    assert_same(np.array(Image.open("out/a.png")), dilated(np.array(Image.open("in/a.JPG"))))
    assert os.listdir(dilate(cli, "in/a.JPG", "asked", "--to .jpg")) == ["a.jpg"]


def test_an_op_on_whole_axes_may_take_what_is_free(monkeypatch):
    def blocks(shape, free, **options):
        scan = Volume(shape, np.dtype("i2"), "TZYX"[-len(shape) :], read=None)
        monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=free))
        return plan(scan, parse_options("distance", **options))[1]

    assert len(blocks((120, 512, 512), 0, memory="411M")) == 1
    assert len(blocks((2, 600, 512, 512), 2**31)) == 2
    with pytest.raises(ValueError, match="only 1024M is free"):
        blocks((600, 512, 512), 2**30)
    with pytest.raises(ValueError, match="--memory is too small"):
        blocks((600, 512, 512), 2**40, memory="1G")
