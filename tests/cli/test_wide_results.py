"""Results that the input's own dtype would clip, or whose voids the output's format could not mark."""

import numpy as np
import pytest
import tifffile

nibabel = pytest.importorskip("nibabel")
rasterio = pytest.importorskip("rasterio")


def write_map(path, pixels, nodata, scale=1.0):
    layout = {"height": 1, "width": len(pixels), "count": 1, "transform": rasterio.Affine.scale(30, -30)}
    with rasterio.open(path, "w", dtype=pixels.dtype, nodata=nodata, crs="EPSG:32633", **layout) as file:
        file.write(pixels[None], 1)
        file.scales = [scale]


@pytest.mark.parametrize(
    "op", ["top-hat --element ball:1", "h-dome --height 2000", "gradient --element ball:1"]
)
def test_a_difference_of_a_volume_that_nibabel_spread_over_int16(cli, op):
    volume = np.full((9, 9, 9), -1000.0)
    volume[4, 4, 4], volume[2, 2, 2] = 1000, 900
    nibabel.save(nibabel.Nifti1Image(volume, np.eye(4), dtype="i2"), "ct.nii")
    name, *options = op.split()
    cli(f"apply {name} ct.nii out.nii {' '.join(options)}")
    result = nibabel.load("out.nii").get_fdata()
    np.testing.assert_allclose([result[4, 4, 4], result[2, 2, 2], result[8, 8, 8]], [2000, 1900, 0], atol=0.1)


@pytest.mark.parametrize(
    ("dtype", "top", "wide"), [("i1", 100, "f4"), ("i2", 30000, "f4"), ("i4", 2**31 - 1, "f8")]
)
def test_signed_integers_become_floats_only_if_they_must(cli, dtype, top, wide):
    for highest, result_type in ((top, wide), (top // 2 - 1, dtype)):
        tifffile.imwrite("in.tif", np.array([[-highest, highest, 0, 0, 0]], dtype))
        cli("apply gradient in.tif out.tif --element box:1 --force")
        expected = np.array([[2 * highest, 2 * highest, highest, 0, 0]], result_type)
        np.testing.assert_array_equal(tifffile.imread("out.tif"), expected, strict=True)


@pytest.mark.parametrize(("lowest", "dtype"), [(-30000, "float32"), (5, "int16")])
def test_voids_do_not_count_in_the_span_and_stay_voids(cli, lowest, dtype):
    write_map("in.tif", np.int16([lowest, 30000, -32768, 7]), -32768)
    cli("apply gradient in.tif out.tif --element box:1")
    with rasterio.open("out.tif") as file:
        assert file.dtypes[0] == dtype
        assert file.read(1, masked=True).tolist() == [[30000 - lowest, 30000 - lowest, None, 0]]


@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1), ("i2", 0.5)])
def test_voids_become_nan_where_no_value_can_mark_them(cli, dtype, scale):
    write_map("in.tif", np.array([12, -9999, 15, 14], dtype), -9999, scale)
    cli("apply erosion in.tif out.nii --element box:1")
    expected = scale * np.array([12, np.nan, 14, 14])
    np.testing.assert_array_equal(nibabel.load("out.nii").get_fdata().ravel(), expected)


def test_a_mask_of_sixteen_bits_loses_its_specks(cli):
    np.save("in.npy", np.uint16([[1, 0, 0, 1, 1, 1]]) * 65535)
    cli("apply remove-small in.npy out.npy --max-size 1")
    assert np.load("out.npy").tolist() == [[0, 0, 0, 65535, 65535, 65535]]
