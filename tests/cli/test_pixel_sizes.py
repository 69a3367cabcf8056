"""Pixel sizes are used, with a unit or without, and they are written."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.cli.test_apply import dilate, noise, scipy, zarr
from tests.cli.test_meaning import ome_attributes

nibabel = pytest.importorskip("nibabel")

MASK = np.uint8(noise((5, 6, 7)) > 20)


@pytest.mark.parametrize(
    "result", ["out.nii", "out.tif", "out.zarr", pytest.param("out.ome.zarr", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("is_sform_alone", [False, True])
def test_sizes_with_no_unit_count_and_are_kept(cli, is_sform_alone, result):
    if result == "out.ome.zarr":
        pytest.importorskip("ngff_zarr")
    header = nibabel.Nifti1Image(MASK, np.diag([1, 2, 3, 1])).header
    header["pixdim"][1:4] = 1 if is_sform_alone else (1, 2, 3)
    nibabel.Nifti1Image(MASK, None, header).to_filename("in.nii")
    cli(f"apply distance {dilate(cli, 'in.nii', result, '--element box:0')} far.nii")
    far = nibabel.load("far.nii")
    np.testing.assert_allclose(far.get_fdata(), scipy.distance_transform_edt(MASK, (1, 2, 3)), 1e-6)
    assert np.diag(far.affine).tolist() == [1, 2, 3, 1]


def test_an_aspect_counts(cli):
    tifffile.imwrite("in.tif", np.uint8([[0, 1], [1, 1]]), resolution=(72, 36), resolutionunit="NONE")
    cli(f"apply distance {dilate(cli, 'in.tif', 'mid.png', '--element box:0')} out.npy")
    np.testing.assert_allclose(np.load("out.npy"), [[0, 1], [2, 5**0.5]], 1e-6)


def test_spacing_is_written_to_each_kind_of_tiff(cli):
    sizes = {"PhysicalSizeX": 900, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 9, "PhysicalSizeZ": 4}
    tifffile.imwrite("in.ome.tif", MASK, metadata={"axes": "ZYX", **sizes})
    pixels = ome_attributes(dilate(cli, "in.ome.tif", "out.tif", "--spacing 0.25um"), "Pixels")[0]
    assert [float(pixels[f"PhysicalSize{a}"]) for a in "XYZ"] == [0.25, 0.25, 4] and pixels[
        "PhysicalSizeXUnit"
    ] == "µm"
    metadata = {"axes": "ZYX", "unit": "mm", "spacing": 2}
    tifffile.imwrite("in.tif", MASK, imagej=True, resolution=(9, 9), metadata=metadata)
    with tifffile.TiffFile(dilate(cli, "in.tif", "out.tif", "--spacing 0.25um")) as file:
        found = [file.imagej_metadata[key] for key in ("unit", "spacing", "zunit")]
        assert file.pages.first.resolution == (4, 4) and found == ["um", 2, "mm"]
    tifffile.imwrite("in.tif", MASK[0], resolution=(72, 72))
    with tifffile.TiffFile(dilate(cli, "in.tif", "out.tif", "--spacing 0.25um")) as file:
        assert file.pages.first.get_resolution("micrometer") == pytest.approx((4, 4))
    assert Image.open(dilate(cli, "in.tif", "out.png", "--spacing 0.1mm")).info["dpi"] == pytest.approx(
        (254, 254)
    )


def test_spacing_is_written_to_a_nifti_in_its_unit(cli):
    volume = nibabel.Nifti1Image(
        MASK, affine := np.array([[0, -2, 0, 10], [1, 0, 0, 20], [0, 0, 4, 30], [0, 0, 0, 1]])
    )
    volume.header.set_xyzt_units("micron"), volume.set_qform(affine, "scanner")
    volume.to_filename("in.nii")
    assert "Note" not in cli("apply dilation in.nii out.nii --element box:1 --spacing 0.008mm")
    header = nibabel.load("out.nii").header
    assert header.get_zooms() == (8, 8, 4) and header["qform_code"] == 1
    for found in (header.get_sform(), header.get_qform()):
        np.testing.assert_allclose(found, affine * [8, 4, 1, 1], atol=1e-5)


@pytest.mark.parametrize(
    "size", [0.5, 10, 0.35]
)  # as resolutions, the last two look like none and like 72 dpi
def test_a_plane_of_a_nifti_keeps_its_size_as_a_tiff(cli, size):
    volume = nibabel.Nifti1Image(np.uint8([[0, 1], [1, 1]]), np.diag([size, size, 1, 1]))
    volume.header.set_xyzt_units("mm")
    volume.to_filename("in.nii")
    with tifffile.TiffFile(dilate(cli, "in.nii", "mid.tif", "--element box:0")) as file:
        assert file.pages.first.get_resolution("millimeter") == pytest.approx((1 / size, 1 / size))
    assert nibabel.load(dilate(cli, "mid.tif", "out.nii")).header.get_zooms() == pytest.approx((size, size))


@pytest.mark.parametrize("unit", ["µm".encode(), "µm".encode("latin-1"), rb"\u00B5m"])
def test_imagejs_microns(cli, unit):
    description = b"ImageJ=1.53\nunit=" + unit + "\nvunit=°C\n".encode() * (unit == "µm".encode())
    tifffile.imwrite("in.tif", np.uint8([[0, 1]]), metadata=None, description=description, resolution=(2, 2))
    assert "Note" not in cli("apply dilation in.tif mid.tif --element box:0")
    assert cli("apply distance mid.tif out.tif").endswith("in µm\n")
    assert tifffile.imread("out.tif").tolist() == [[0, 0.5]]


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.4", "0.5", "0.6"])
def test_an_ome_zarr_gives_a_level_its_size_and_takes_a_new_one(cli, version):
    ngff = pytest.importorskip("ngff_zarr")
    pixels = np.ones((2, 8, 8), "u1")
    pixels[:, :2, :2] = 0
    image = ngff.to_ngff_image(
        pixels, [*"cyx"], {"y": 2, "x": 3}, axes_units=dict.fromkeys("yx", "millimeter")
    )
    ngff.to_ngff_zarr(
        "in.zarr", ngff.to_multiscales(image, [2], ngff.Methods.DASK_BIN_SHRINK), version=version
    )
    assert "in millimeter" in cli("apply distance in.zarr/scale1/image far.npy")
    assert np.load("far.npy")[0, 0].tolist() == [0, 6, 12, 18]
    finest, half = ngff.from_ngff_zarr(dilate(cli, "in.zarr", "out.zarr", "--spacing 5um")).images
    assert (finest.scale["x"], half.scale["y"], half.translation["x"]) == pytest.approx((5, 10, 2.5))
    assert finest.axes_units["x"] == "micrometer"


@pytest.mark.slow
def test_an_ome_zarrs_axes_are_read_by_their_types(cli):
    pytest.importorskip("ngff_zarr")
    axes = [{"name": "stain", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in ("depth", "down", "across")]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 3, 2, 1]}]}
    attributes = {"multiscales": [{"version": "0.4", "axes": axes, "datasets": [level]}]}
    zarr.create_group("in.zarr", zarr_format=2, attributes=attributes).create_array("0", data=MASK[None])
    assert "axes CZYX" in cli("apply distance in.zarr out.zarr")
    np.testing.assert_allclose(
        zarr.open("out.zarr")["0"][0], scipy.distance_transform_edt(MASK, (3, 2, 1)), 1e-6
    )
