"""NIfTI and OME-Zarr, written and read by their own libraries."""

from pathlib import Path

import numpy as np
import pytest
import tifffile

from tests.cases import assert_same
from tests.cli.test_apply import dilate, dilated, noise, zarr

AFFINE = np.array([[0, -2.0, 0, 10], [1, 0, 0, 20], [0, 0, 4, 30], [0, 0, 0, 1]])


@pytest.fixture
def nibabel():
    return pytest.importorskip("nibabel")


@pytest.fixture
def ngff():
    return pytest.importorskip("ngff_zarr")


def save(nibabel, name, x, slope=1, inter=0):
    volume = nibabel.Nifti1Image(x, AFFINE)
    volume.header.set_slope_inter(slope, inter), volume.header.set_xyzt_units("mm", "sec")
    volume.header["descrip"] = b"007"
    volume.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"a note"))
    volume.to_filename(name)
    return nibabel.load(name)


@pytest.mark.parametrize(("name", "slope"), [("in.nii", 0.5), ("in.nii.gz", -2)])
def test_nifti_keeps_its_header_and_filters_real_values(cli, nibabel, name, slope):
    old = save(nibabel, name, noise((9, 8, 7, 2), "i2"), slope, 100)
    assert "along ZYX" in cli(f"apply dilation {name} out.nii.gz --element box:1,1,1 --memory 8K")
    new, values = nibabel.load("out.nii.gz"), old.get_fdata()
    assert new.header == old.header and new.header.extensions == old.header.extensions
    assert_same(new.get_fdata(), dilated(values, (0, 1, 2)))
    cli(f"apply gradient {name} edges.nii --element box:1")
    assert_same(nibabel.load("edges.nii").get_fdata(), dilated(values) + dilated(-values))
    Path(name).write_bytes(Path(name).read_bytes()[:-50])
    cli.refuses(f"apply dilation {name} no.nii --element box:1", "truncated")


def test_distances_and_radii_in_a_niftis_millimetres(cli, nibabel):
    scipy, x = pytest.importorskip("scipy.ndimage"), (noise((9, 8, 7)) > 9).astype("u1")
    save(nibabel, "in.nii", x)
    (
        cli("apply distance in.nii far.nii --axes ZYX"),
        cli("apply erosion in.nii core.nii --axes ZYX --element ball:4mm"),
    )
    far = nibabel.load("far.nii")
    np.testing.assert_allclose(far.get_fdata(), expected := scipy.distance_transform_edt(x, (1, 2, 4)), 1e-6)
    assert (far.affine == AFFINE).all() and (nibabel.load("core.nii").get_fdata() == (expected > 4)).all()


def test_nifti_to_tiff_and_back(cli, nibabel):
    old = save(nibabel, "in.nii", noise((9, 8, 7), "i2"), 0.5, 100)
    assert "orientation and position" in cli("apply dilation in.nii mid.tif --element box:0")
    assert_same(tifffile.imread("mid.tif"), noise((9, 8, 7), "i2").T)
    new = nibabel.load(dilate(cli, "mid.tif", "out.nii"))
    assert new.header.get_zooms() == (1, 2, 4) and (new.get_fdata() == dilated(old.get_fdata())).all()


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr_keeps_its_metadata_and_gets_a_new_pyramid(cli, ngff, version):
    position = {"scale": {"y": 0.5, "x": 0.25}, "translation": {"y": 7, "x": 9}}
    image = ngff.to_ngff_image(
        x := noise((2, 12, 16)), [*"cyx"], axes_units=dict.fromkeys("yx", "micrometer"), **position
    )
    ngff.to_ngff_zarr(
        "in.zarr", ngff.to_multiscales(image, [2], ngff.Methods.DASK_BIN_SHRINK), version=version
    )
    assert "Note" not in cli("apply dilation in.zarr out.zarr --element box:0.5um,0.25um")
    cli("apply dilation in.zarr out.zarr --element box:1 --force")
    old, new = (ngff.from_ngff_zarr(name).images for name in ("in.zarr", "out.zarr"))
    for before, after, step in zip(old, new, (1, 2), strict=True):
        assert all(
            getattr(before, key) == getattr(after, key)
            for key in ("dims", "scale", "translation", "axes_units")
        )
        assert_same(np.asarray(after.data), dilated(x, (1, 2))[:, step - 1 :: step, step - 1 :: step])
    cli.refuses("apply dilation in.zarr no.zarr --element ball:1,1,1", "--axes")
    zarr.open_group("out.zarr").create_group("labels")
    cli.refuses("apply dilation in.zarr out.zarr --element box:1 --force", "labels")


@pytest.mark.slow
def test_ome_tiff_to_ome_zarr_and_back(cli, ngff):
    metadata = {
        "axes": "ZCYX",
        "PhysicalSizeX": 0.2,
        "PhysicalSizeY": 0.2,
        "PhysicalSizeZ": 3,
        "Channel": {"Name": ["007", "b"]},
    }
    tifffile.imwrite("in.ome.tif", x := noise((3, 2, 20, 600)), metadata=metadata)
    finest, half = ngff.from_ngff_zarr(dilate(cli, "in.ome.tif", "out.ome.zarr", "--preview look.png")).images
    assert (finest.scale, half.data.shape) == ({"c": 1, "z": 3, "y": 0.2, "x": 0.2}, (2, 3, 10, 300))
    assert_same(np.asarray(finest.data), dilated(x, (2, 3)).swapaxes(0, 1))
    with tifffile.TiffFile(dilate(cli, "out.ome.zarr", "back.tif")) as file:
        assert all(text in file.ome_metadata for text in ('Name="007"', 'PhysicalSizeZ="3.0"'))


@pytest.mark.parametrize("name", ["out.Nii", "out.NII.gz", "out.nii.Gz"])
def test_a_suffix_in_any_case(cli, nibabel, name):
    np.save("in.npy", x := noise((6, 7)))
    assert_same(np.load(dilate(cli, dilate(cli, "in.npy", name), "out.npy")), dilated(dilated(x)))
    assert sorted(path.name for path in Path().iterdir()) == sorted(["in.npy", "out.npy", name])
    assert nibabel.load(Path(name).rename(name.lower())).shape == (7, 6)
