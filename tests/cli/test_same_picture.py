"""One picture, saved in each way that we read, gives one picture after each op.

Each input is written, and each result read, by the format's own library. The expected one comes from the same
op on the picture as floats in a `.npy`, which the other tests hold against SciPy.
"""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from stridewise.cli.operations import OPERATIONS, takes_element

nibabel = pytest.importorskip("nibabel")
rasterio = pytest.importorskip("rasterio")
zarr = pytest.importorskip("zarr")
pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

RANDOM = np.random.default_rng(0)
GREYS = RANDOM.choice(np.uint8([0, 17, 85, 238]), (7, 8), p=[0.2, 0.2, 0.1, 0.5]).repeat(2, 0).repeat(3, 1)
GREYS[::5, ::4] = 51
GREYS[3:8, 3:8] = np.pad([[0]], 2, constant_values=238)  # a hole in one label
VOIDS = RANDOM.random(GREYS.shape) < 0.06
VOIDS[3:8, 3:8] = False
NODATA = 255
QUICK_OPS = ("opening", "top-hat", "distance")
OPTIONS = {"h-dome": "--height 40", "threshold": "--level 60", "remove-small": "--max-size 20"}


def with_pillow(name, picture, **options):
    picture.save(name, **options)
    return name


def with_tifffile(name, pixels, **options):
    tifffile.imwrite(name, pixels, **options)
    return name


def with_rasterio(pixels, mask=None, **options):
    with rasterio.open("in.tif", "w", "GTiff", *pixels.shape[::-1], 1, dtype=pixels.dtype, **options) as file:
        file.write(pixels, 1)
        if mask is not None:
            file.write_mask(mask)
    return "in.tif"


def with_nibabel(pixels, slope=1, inter=0):
    volume = nibabel.Nifti1Image(pixels.T, np.eye(4))
    volume.header.set_slope_inter(slope, inter)
    volume.to_filename("in.nii.gz")
    return "in.nii.gz"


def with_zarr(pixels, **attributes):
    zarr.create_array("in.zarr", data=pixels, chunks=(5, 9), attributes=attributes)
    return "in.zarr"


def with_palette(name):
    """Indices in another order than their greys."""
    picture = Image.fromarray(GREYS * np.uint8(7))
    picture.putpalette((np.arange(256) * 183 % 256).astype("u1").repeat(3).tobytes())  # 7 * 183 is 1
    return with_pillow(name, picture)


def with_sidecar(name):
    band = f'<PAMRasterBand band="1"><NoDataValue>{NODATA}</NoDataValue></PAMRasterBand>'
    Path(f"{name}.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    return name


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return with_pillow("in.png", Image.fromarray(np.rot90(GREYS)), exif=exif)


PLACE = {"transform": rasterio.Affine(1, 0, 500, 0, -1, 900), "crs": "EPSG:32611"}
WAYS = {
    "PNG": lambda: with_pillow("in.png", Image.fromarray(GREYS)),
    "turned PNG": turned,
    "TIFF": lambda: with_tifffile("in.tif", GREYS, compression="zlib", tile=(16, 16)),
    "white-is-zero": lambda: with_tifffile("in.tif", ~GREYS, photometric="miniswhite"),
    "ImageJ": lambda: with_tifffile("in.tif", GREYS, imagej=True),
    "inverted ImageJ": lambda: with_tifffile("in.tif", ~GREYS, imagej=True, photometric="miniswhite"),
    "OME-TIFF": lambda: with_tifffile("in.ome.tif", GREYS),
    "GeoTIFF": lambda: with_rasterio(GREYS, **PLACE),
    "white-is-zero GeoTIFF": lambda: with_rasterio(~GREYS, photometric="miniswhite", **PLACE),
    "NIfTI": lambda: with_nibabel(GREYS),
    "Zarr": lambda: with_zarr(GREYS),
}
# Ops on greys see these as the picture; to distances and labels they are indices, colours or scaled values.
WAYS_FOR_GREYS = {
    "palette PNG": lambda: with_palette("in.png"),
    "palette TIFF": lambda: with_palette("in.tif"),
    "RGB": lambda: with_pillow("in.png", Image.fromarray(GREYS).convert("RGB")),
    "negative scale": lambda: with_nibabel(~GREYS, -1, 255),
}
TAGGED = np.where(VOIDS, NODATA, GREYS)
WITH_NAN = np.where(VOIDS, np.float32("nan"), GREYS)
WAYS_WITH_VOIDS = {
    "NaN in a TIFF": lambda: with_tifffile("in.tif", WITH_NAN),
    "NaN in a NIfTI": lambda: with_nibabel(WITH_NAN),
    "NaN under LERC": lambda: with_rasterio(WITH_NAN, compress="lerc"),
    "nodata": lambda: with_rasterio(TAGGED, nodata=NODATA, **PLACE),
    "white-is-zero nodata": lambda: with_rasterio(~TAGGED, nodata=255 - NODATA, photometric="miniswhite"),
    "mask": lambda: with_rasterio(GREYS, ~VOIDS),
    "sidecar": lambda: with_sidecar(with_tifffile("in.tif", TAGGED)),
    "PNG's sidecar": lambda: with_sidecar(with_pillow("in.png", Image.fromarray(TAGGED))),
    "CF's attribute": lambda: with_zarr(np.where(VOIDS, -1, np.int16(GREYS)), _FillValue=-1),
}


def shown(name):
    """The picture that a file shows, with NaN at its voids."""
    if name.endswith(".nii.gz"):
        return nibabel.load(name).get_fdata().T
    if name.endswith(".zarr"):
        array = zarr.open(name)
        return np.where(array[:] == array.attrs.get("_FillValue"), np.nan, array[:])
    with rasterio.open(name) as file:
        bands = file.read(masked=True).astype(float).filled(np.nan)
        np.testing.assert_array_equal(bands, bands[[0] * len(bands)])
        return 255 - bands[0] if file.tags(ns="IMAGE_STRUCTURE").get("MINISWHITE") else bands[0]


@pytest.mark.parametrize(
    "op", [pytest.param(op, marks=[] if op in QUICK_OPS else pytest.mark.slow) for op in OPERATIONS]
)
@pytest.mark.parametrize("has_voids", [False, True], ids=["whole", "with voids"])
@pytest.mark.one_in(2)
def test_each_way_to_save_a_picture_gives_the_same_result(cli, monkeypatch, tmp_path, op, has_voids):
    options = OPTIONS.get(op, "--element disk:1" if takes_element(op) else "")
    clears_voids = op in ("threshold", "label")  # in a format that cannot mark them
    np.save("in.npy", WITH_NAN if has_voids else np.float32(GREYS))
    cli(f"apply {op} in.npy out.npy {options}")
    expected = np.load("out.npy")
    assert (np.isnan(expected) == (VOIDS & has_voids & (not clears_voids))).all()
    assert (expected != GREYS)[~VOIDS].any()
    is_on_greys = not (OPERATIONS[op].is_for_labels or "distance" in op or op == "threshold")
    ways = WAYS_WITH_VOIDS if has_voids else WAYS | (WAYS_FOR_GREYS if is_on_greys else {})
    for way, save in ways.items():
        (tmp_path / way).mkdir(), monkeypatch.chdir(tmp_path / way)
        source = save()
        result = "out.tif" if "distance" in op and source == "in.png" else source.replace("in.", "out.")
        cli(f"apply {op} {source} {result} {options}")
        picture = np.nan_to_num(shown(result)) if clears_voids else shown(result)
        np.testing.assert_allclose(picture, expected, atol=1e-5, err_msg=way)
