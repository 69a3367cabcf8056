"""GeoTIFFs and their voids. rasterio writes the inputs and reads the results."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.cases import assert_same
from tests.cli.test_apply import dilate, dilated, noise

rasterio = pytest.importorskip("rasterio")
pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

ROW = np.int16([[[12, -9999, 15, 14, 18]]])


def write(bands, mask=None, crs="EPSG:32611", shear=0, creation=(), **properties):
    transform = rasterio.Affine(10, shear, 440720, shear, -20, 3751320)
    shape = {"count": len(bands), "height": bands.shape[1], "width": bands.shape[2], "dtype": bands.dtype}
    with rasterio.open(
        "in.tif", "w", "GTiff", crs=crs, transform=transform, **shape, **dict(creation)
    ) as file:
        for name, value in properties.items():
            setattr(file, name, value)
        file.write(bands)
        if mask is not None:
            file.write_mask(mask)


def read(name="out.tif"):
    with rasterio.open(name) as file:
        return file.read(masked=True)


@pytest.mark.parametrize(
    "creation",
    [{}, {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": "lzw"}, {"interleave": "band"}],
    ids=str,
)
def test_a_geotiff_keeps_its_place_and_its_values(cli, creation):
    x, names = noise((2, 40, 50), "i2"), ("007", "höhe <m>")
    write(
        x,
        shear=3,
        creation=creation,
        nodata=-1,
        scales=(0.5, 2),
        offsets=(3, 4),
        descriptions=names,
        units=("m", "K"),
    )
    assert "Note" not in cli("apply dilation in.tif out.tif --element box:1 --memory 20K")
    with rasterio.open("in.tif") as old, rasterio.open("out.tif") as new:
        for name in (
            "crs",
            "transform",
            "nodata",
            "scales",
            "offsets",
            "descriptions",
            "units",
            "colorinterp",
        ):
            assert getattr(new, name) == getattr(old, name), name
        assert_same(new.read(), dilated(x, (1, 2)))
    cli("apply top-hat in.tif hat.tif --element box:1")
    with rasterio.open("hat.tif") as hat:
        assert (hat.scales, hat.offsets) == ((0.5, 2), (0, 0))


@pytest.mark.parametrize("kind", ["tag", "mask", "nan", "option"])
def test_voids_are_no_candidates_and_stay(cli, kind):
    x = np.where(ROW < 0, np.nan, ROW).astype("f4") if kind == "nan" else ROW
    write(
        x, **{"tag": {"nodata": -9999}, "mask": {"mask": ROW[0] > 0}, "nan": {"nodata": np.nan}}.get(kind, {})
    )
    cli("apply erosion in.tif out.tif --element box:1" + " --nodata -9999" * (kind == "option"))
    assert read().tolist() == [[[12, None, 14, 14, 14]]]
    np.testing.assert_array_equal(read().data[0, 0, 1], x[0, 0, 1])


def test_nodata_none_makes_them_values(cli):
    write(ROW, nodata=-9999)
    cli("apply erosion in.tif out.tif --element box:1 --nodata none")
    assert read().tolist() == [[[-9999, -9999, -9999, 14, 14]]]
    cli.refuses("apply erosion in.tif no.tif --element box:1 --nodata nan", "int16 cannot hold")


@pytest.mark.parametrize(
    ("command", "nodata", "expected", "tag"),
    [
        ("top-hat --element box:1", 0, [0, None, 1, 0, 4], None),
        ("top-hat --element box:1", -1, [0, None, 1, 0, 4], -1),
        ("erosion --element raised.npy", 11, [11, None, 14, 13, 17], None),
        ("h-dome --height 2", 0, [2, None, 1, 0, 2], None),
        ("subtract-background --element ball:0.5", 0, [0, None, 0, 0, 0], None),
    ],
)
def test_a_valid_result_never_reads_as_nodata(cli, command, nodata, expected, tag):
    write(np.where(ROW < 0, np.int16(nodata), ROW), nodata=nodata), np.save("raised.npy", [[1.0]])
    op, options = command.split(" ", 1)
    cli(f"apply {op} in.tif out.tif {options}")
    with rasterio.open("out.tif") as file:
        assert (file.read(1, masked=True).tolist(), file.nodata) == ([expected], tag)
    if tag is None:
        cli.refuses(f"apply {op} in.tif no.npy {options}", "cannot hold a mask")


def test_voids_let_holes_drain_and_are_not_zeros(cli):
    x = np.full((1, 3, 7), 5, np.uint8)
    x[0, 1] = 5, 0, 5, 2, 255, 5, 5
    write(x, nodata=255)
    cli("apply fill-holes in.tif out.tif")
    assert read()[0, 1].tolist() == [5, 5, 5, 2, None, 5, 5]
    assert cli("apply distance in.tif far.tif").endswith("in m\n")
    assert read("far.tif")[0, 1].tolist() == [10, 0, 10, 20, None, 40, 50]


def test_radii_in_metres(cli):
    write(x := np.pad(np.ones((1, 1, 1), "u1"), [(0, 0), (4, 4), (4, 4)]))
    for element, extent in (("disk:30m", (3, 7)), ("box:0.04km", (5, 9)), ("line:80m@90", (5, 1))):
        cli(f"apply dilation in.tif out.tif --force --element {element}")
        assert tuple(read()[0].any(axis).sum() for axis in (1, 0)) == extent
    write(x, crs="EPSG:4326")
    cli.refuses("apply dilation in.tif no.tif --element disk:30m", "pixel size in degrees")


def test_other_formats_say_what_they_lose(cli):
    write(noise((1, 5, 6)), nodata=7)
    Path("in.tif.aux.xml").touch()
    note = cli("apply dilation in.tif out.npy --element box:1").splitlines()[0]
    assert all(fact in note for fact in ("georeferencing", "nodata", "pixel size", "in.tif.aux.xml"))
    assert Image.open(dilate(cli, "in.tif", "out.png")).info["transparency"] == 7
    with rasterio.open(dilate(cli, dilate(cli, "in.tif", "out.zarr"), "back.tif")) as file:
        assert file.nodata == 7


def test_a_big_endian_geotiff_keeps_its_place(cli):
    write(ROW, creation={"ENDIANNESS": "BIG"}, nodata=-9999)
    assert "Note" not in cli("apply erosion in.tif out.tif --element box:1")
    with rasterio.open("in.tif") as old, rasterio.open("out.tif") as new:
        assert (new.crs, new.transform) == (old.crs, old.transform)
    assert read().tolist() == [[[12, None, 14, 14, 14]]]


def with_nodata_tag(pixels, text):
    tifffile.imwrite("in.tif", np.float32([pixels]), extratags=[(42113, "s", 0, text, True)])


def sparse():
    options = {"count": 1, "height": 32, "width": 32, "dtype": "int16", "nodata": 32767, "SPARSE_OK": True}
    with rasterio.open("in.tif", "w", "GTiff", tiled=True, blockxsize=16, blockysize=16, **options) as file:
        file.write(np.full((1, 16, 16), 5, "i2"), window=((0, 16), (0, 16)))


@pytest.mark.parametrize(
    "make",
    [
        sparse,
        lambda: with_nodata_tag([5, np.finfo("f4").min, 5, 6], "-3.40282e+38"),
        lambda: with_nodata_tag([5, np.nan, 5, 6], "1.#QNAN"),
        lambda: write(np.uint8([[[5, 0, 5, 6]], [[255, 0, 255, 255]]]), creation={"ALPHA": "YES"}),
    ],
    ids=["sparse", "rounded tag", "Windows's NaN", "alpha"],
)
def test_voids_are_those_that_gdal_reads(cli, make):
    make()
    cli("apply erosion in.tif out.tif --element box:1")
    assert read("in.tif")[0].mask.any() and (read()[0].mask == read("in.tif")[0].mask).all()
    assert set(read()[0].compressed().tolist()) == {5}


def test_nodata_values_are_refused(cli):
    write(noise((3, 4, 5)))
    with rasterio.open("in.tif", "r+") as file:
        file.update_tags(NODATA_VALUES="1 2 3")
    cli.refuses("apply erosion in.tif no.tif --element box:1", "NODATA_VALUES")
    assert "NODATA_VALUES" in cli("apply erosion in.tif out.tif --element box:1 --nodata none")


def test_a_unit_that_only_the_epsg_code_names(cli):
    write(np.uint8([[[0, 1], [1, 1]]]), creation={"GEOTIFF_VERSION": "1.1"})
    assert cli("apply distance in.tif out.tif").endswith("in map units\n")
    np.testing.assert_allclose(read()[0], [[0, 10], [20, 500**0.5]], 1e-6)
    cli("apply dilation in.tif grown.tif --element disk:10m --spacing m")
