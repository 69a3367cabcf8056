"""GeoTIFFs and their voids. rasterio writes the inputs and reads the results."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from stridewise.cli.formats import geo as geo_format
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
def test_a_geotiff_keeps_its_position_and_its_values(cli, creation):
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
        ("subtract-background --element ball:1", 0, [0, None, 0, 0, 3], None),
    ],
)
def test_a_valid_result_never_reads_as_nodata(cli, command, nodata, expected, tag):
    write(np.where(ROW < 0, np.int16(nodata), ROW), nodata=nodata), np.save("raised.npy", [[[1.0]]])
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
    Path("in.tif.ovr").touch()
    note = cli("apply dilation in.tif out.npy --element box:1").splitlines()[0]
    assert all(fact in note for fact in ("georeferencing", "nodata", "pixel size", "in.tif.ovr"))
    assert Image.open(dilate(cli, "in.tif", "out.png")).info["transparency"] == 7
    with rasterio.open(dilate(cli, dilate(cli, "in.tif", "out.zarr"), "back.tif")) as file:
        assert file.nodata == 7


def test_a_big_endian_geotiff_keeps_its_position(cli):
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


def test_a_colour_that_marks_voids(cli):
    write(np.uint8([[[1, 1, 9]], [[2, 5, 9]], [[3, 3, 9]]]))
    with rasterio.open("in.tif", "r+") as file:
        file.update_tags(NODATA_VALUES="1 2 3")
    cli("apply erosion in.tif out.tif --element box:1")
    assert read().tolist() == [[[None, 1, 1]], [[None, 5, 5]], [[None, 3, 3]]]


def test_a_unit_that_only_the_epsg_code_names(cli):
    write(np.uint8([[[0, 1], [1, 1]]]), creation={"GEOTIFF_VERSION": "1.1"})
    assert cli("apply distance in.tif out.tif").endswith("in m\n")
    np.testing.assert_allclose(read()[0], [[0, 10], [20, 500**0.5]], 1e-6)
    cli("apply dilation in.tif grown.tif --element disk:10m")


def geo(rows, dtype="u1", **properties):
    """One band, with pixels that are 10 m wide."""
    write(np.array([rows], dtype), **properties)


@pytest.mark.parametrize(("dtype", "inside"), [("u1", 1), ("u1", 255), ("f4", 1)])
def test_a_nodata_of_0_is_the_background_of_a_mask(cli, dtype, inside):
    geo([[0, 0, inside, inside, inside, 0, 0]], dtype, nodata=0)
    cli("apply distance in.tif far.tif"), cli("apply dilation in.tif out.tif --element box:1")
    assert read("far.tif").tolist() == [[[0, 0, 10, 20, 10, 0, 0]]]
    assert read().tolist() == [[[None, *[inside] * 5, None]]]


def test_a_nodata_of_0_marks_voids_among_other_values_but_not_for_distances(cli):
    geo([[0, 1, 255, 0]], nodata=0)
    cli("apply distance in.tif far.tif"), cli("apply dilation in.tif out.tif --element box:1")
    assert (read("far.tif").tolist(), read().tolist()) == ([[[0, 10, 10, 0]]], [[[None, 255, 255, None]]])


PAM = '<PAMDataset><PAMRasterBand band="1"><NoDataValue>3</NoDataValue></PAMRasterBand></PAMDataset>'
WORLD = "30\n0\n0\n-30\n1015\n1985\n"
PLACE = rasterio.Affine(30, 0, 1000, 0, -30, 2000)


@pytest.mark.parametrize("result", ["out.tif", "out.png"])
@pytest.mark.parametrize("source", ["in.tif", "in.png"])
@pytest.mark.parametrize("voids", ["aux.xml", "msk"])
def test_sidecars_give_voids_and_a_position(cli, voids, source, result):
    Image.fromarray(x := np.uint8([[12, 3, 15, 14, 18]])).save(source)
    Path("in.tfw" if source == "in.tif" else "in.wld").write_text(WORLD), Path("in.prj").write_text("a grid")
    if voids == "msk":
        outside = rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False)
        with outside, rasterio.open("any.tif", "w", "GTiff", 5, 1, 1, dtype="uint8") as file:
            file.write_mask(x != 3)
        Path("any.tif.msk").rename(f"{source}.msk")
    else:
        Path(f"{source}.aux.xml").write_text(PAM)
    assert "Note" not in cli(f"apply erosion {source} {result} --element box:1")
    with rasterio.open(result) as file:
        assert (file.read(1, masked=True).tolist(), file.transform) == ([[12, None, 14, 14, 14]], PLACE)
    assert Path("out.prj").read_text() == "a grid"


@pytest.mark.parametrize("result", ["out.png", "out.jpg"])
def test_a_picture_gets_the_position_of_a_geotiff(cli, result):
    write(noise((3, 5, 6)))
    with rasterio.open("in.tif") as old, rasterio.open(dilate(cli, "in.tif", result)) as new:
        assert (new.crs, new.transform) == (old.crs, old.transform)


@pytest.mark.parametrize("nodata", [None, np.nan])
def test_voids_under_lerc(cli, nodata):
    geo([[12, np.nan, 15, 14, 18]], "f4", creation={"compress": "lerc", "nodata": nodata})
    cli("apply erosion in.tif out.tif --element box:1")
    np.testing.assert_array_equal(read().data, [[[12, np.nan, 14, 14, 14]]])


def test_lerc_in_a_stack_is_refused(cli):
    tifffile.imwrite("in.tif", np.ones((2, 5, 6), "f4"), compression="lerc")
    cli.refuses("apply erosion in.tif no.tif --element box:1", "LERC")


@pytest.mark.parametrize("position", [{}, {"transform": PLACE}])
def test_jpeg_bands_that_are_no_colours(cli, position):
    options = {"dtype": "uint8", "compress": "jpeg", "photometric": "minisblack", **position}
    with rasterio.open("in.tif", "w", "GTiff", 16, 16, 3, **options) as file:
        file.write(np.uint8([200, 100, 30]).reshape(3, 1, 1) * np.ones((16, 16), "u1"))
    with rasterio.open(dilate(cli, "in.tif", "out.tif")) as file:
        assert file.read()[:, 8, 8].tolist() == [200, 100, 30] and file.colorinterp[0].name == "gray"


def test_names_tags_and_control_points_pass_as_they_are(cli):
    points = [
        rasterio.control.GroundControlPoint(row, col, col + 5, row - 7) for row, col in np.ndindex(2, 2)
    ]
    with rasterio.open("in.tif", "w", "GTiff", 4, 3, 1, "EPSG:4326", dtype="uint8", gcps=points) as file:
        file.descriptions = ["R&D"]
        file.update_tags(survey="<a> & b"), file.update_tags(ns="flight", height="300")
        file.update_tags(1, wavelength="550", STATISTICS_MAXIMUM="0")
    assert "Note" not in cli("apply dilation in.tif out.tif --element box:1")
    with rasterio.open("out.tif") as file:
        assert (file.descriptions, file.tags()["survey"]) == (("R&D",), "<a> & b")
        assert (file.tags(ns="flight"), file.tags(1)) == ({"height": "300"}, {"wavelength": "550"})
        assert [(point.x, point.y) for point in file.gcps[0]] == [(point.x, point.y) for point in points]
        assert file.gcps[1] == "EPSG:4326"


def test_a_grid_of_points_is_not_shifted(cli):
    geo([[1, 2]])
    with rasterio.open("in.tif", "r+") as file:
        file.update_tags(AREA_OR_POINT="Point")
    with rasterio.open("in.tif") as old, rasterio.open(dilate(cli, "in.tif", "out.tif")) as new:
        assert (new.transform, new.tags()) == (old.transform, old.tags())


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_a_void_in_one_band_stays_one(cli, dtype):
    write(np.array([[[12, 0, 15, 14, 18]], [[1, 1, 7, 1, 1]]], dtype), nodata=0)
    cli("apply top-hat in.tif out.tif --element box:1")
    assert read().tolist() == [[[0, None, 1, 0, 4]], [[0, 0, 6, 0, 0]]]


def test_voids_that_differ_between_bands_are_refused_where_no_value_is_spare(cli):
    write(np.uint8([[[12, 9, 15]], [[1, 1, 7]]]), nodata=9)
    cli.refuses("apply top-hat in.tif no.tif --element box:1", "differ between bands")
    assert os.listdir() == ["in.tif"]


def test_a_class_map_keeps_its_indices_and_its_colours(cli):
    geo([[1, 1, 2, 2]])
    with rasterio.open("in.tif", "r+") as file:
        file.write_colormap(1, {1: (255, 0, 0), 2: (0, 255, 0)})
    with rasterio.open(dilate(cli, "in.tif", "out.tif")) as file:
        assert file.read().tolist() == [[[1, 2, 2, 2]]] and file.colormap(1)[2] == (0, 255, 0, 255)


def test_spacing_does_not_move_a_map(cli):
    write(np.uint8([[[0, 1]]]), crs="EPSG:4326")
    assert "georeferencing" in cli("apply distance in.tif out.tif --spacing 30m")
    with rasterio.open("in.tif") as old, rasterio.open("out.tif") as new:
        assert (new.transform, new.read().tolist()) == (old.transform, [[[0, 30]]])


def test_force_replaces_the_sidecars_too(cli):
    geo([[0, 9, 0, 0]] * 4)
    dilate(cli, "in.tif", "out.tif")
    with rasterio.Env(TIFF_USE_OVR=True), rasterio.open("out.tif", "r+") as file:
        file.build_overviews([2])
    Path("out.tif.aux.xml").write_text(PAM), Path("out.TFW").write_text(WORLD), Path("out.prj").touch()
    cli("apply erosion in.tif out.tif --element box:1 --force")
    assert sorted(os.listdir()) == ["in.tif", "out.tif"]


def test_a_sidecar_is_not_replaced_unasked_and_that_of_another_file_never(cli):
    geo([[0, 9, 0, 0]])
    Path("in.prj").write_text("new"), Path("out.tif.aux.xml").write_text(PAM)
    Path("out.shp").touch(), Path("out.prj").write_text("the shapefile's")
    cli.refuses("apply erosion in.tif out.tif --element box:1", "out.tif.aux.xml exists")
    dilate(cli, "in.tif", "out.tif")
    assert Path("out.prj").read_text() == "the shapefile's" and not Path("out.tif.aux.xml").exists()


def test_without_the_extra_a_map_names_it_and_a_stack_needs_none(cli, monkeypatch):
    geo([[1, 2]]), Image.new("L", (2, 2)).save("map.png"), Path("map.pgw").write_text(WORLD)
    tifffile.imwrite("stack.tif", ROW.repeat(2, 0), extratags=[(42113, "s", 0, "-9999", True)])
    monkeypatch.setitem(sys.modules, "rasterio", None)
    for name in ("in.tif", "map.png"):
        cli.refuses(f"apply erosion {name} no.tif --element box:1", "stridewise[geo]")
    cli("apply erosion stack.tif out.tif --element box:1")
    with tifffile.TiffFile("out.tif") as file:
        assert file.asarray()[1].tolist() == [[12, -9999, 14, 14, 14]] and file.pages.first.nodata == -9999


def test_a_large_map_is_read_by_windows(cli, monkeypatch):
    write(x := noise((1, 900, 40), "i2"), nodata=-1)
    read_part, sizes = geo_format.read_part, []

    def measured(*arguments, **options):
        sizes.append((part := read_part(*arguments, **options)).size)
        return part

    monkeypatch.setattr(geo_format, "read_part", measured)
    assert_same(
        read(dilate(cli, "in.tif", "out.tif", "--memory 100K --preview look.png")).data, dilated(x, (1, 2))
    )
    assert max(sizes) <= x.size / 4


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it has no ulimit")
def test_a_disk_that_fills_up_as_gdal_closes_a_file_leaves_nothing(cli):
    write(noise((1, 100, 919)))  # its 90 KiB hold the staged pixels, and not the GeoTIFF
    command = f"ulimit -f 90; {sys.executable} -m stridewise apply dilation in.tif out.tif --element box:0"
    error = subprocess.run(["bash", "-c", command], capture_output=True, text=True).stderr
    assert "error: out.tif: it could not be written whole" in error and os.listdir() == ["in.tif"]


def test_a_world_file_that_two_names_share_stays(cli):
    for name in ("a.tiff", "a.jpeg"):
        Image.new("L", (2, 2)).save(name)
    Path("a.tfw").write_text(WORLD), Path("a.jgw").write_text("that of a.jpeg")
    dilate(cli, "a.tiff", "a.tif")
    cli.refuses("apply dilation a.tiff a.jpg --element box:1 --force", "a.jgw, which another file uses")
    assert (Path("a.tfw").read_text(), Path("a.jgw").read_text()) == (WORLD, "that of a.jpeg")


def test_a_world_file_that_gdal_cannot_read_is_named(cli):
    Image.new("L", (2, 2)).save("in.png"), Path("in.pgw").write_text(WORLD[:6])
    assert "what in.pgw holds" in cli("apply dilation in.png out.png --element box:1")


def test_half_floats_and_cmyk_keep_their_values_and_their_position(cli):
    for x, creation in (
        (np.float32(noise((1, 5, 6))), {"nbits": 16}),
        (noise((4, 5, 6)), {"photometric": "cmyk"}),
    ):
        write(x, creation=creation)
        with rasterio.open("in.tif") as old, rasterio.open(dilate(cli, "in.tif", "out.tif")) as new:
            assert (new.crs, new.transform) == (old.crs, old.transform)
        assert_same(np.moveaxis(np.atleast_3d(tifffile.imread("out.tif")), 2, 0), dilated(x, (1, 2)))
