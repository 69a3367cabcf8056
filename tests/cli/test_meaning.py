"""A file keeps what its pixels mean, or the command says what was lost, or it refuses before any work."""

import struct
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin

from stridewise.cli import jobs
from tests.cases import assert_same
from tests.cli.test_apply import dilate, dilated, noise, zarr


@pytest.fixture
def refuses_at_once(cli, monkeypatch):
    def refuses(source, result, cause, options=""):
        with monkeypatch.context() as patch:
            patch.setattr(jobs.Job, "compute", None)
            cli.refuses(f"apply dilation {source} {result} --element box:1 {options}", cause)

    return refuses


def first_page(name):
    with tifffile.TiffFile(name) as file:
        return file.pages.first, file.asarray()


@pytest.mark.parametrize("dtype", ["u1", "u2", "?"])
def test_white_is_zero(cli, dtype):
    x = noise((6, 7)) > 200 if dtype == "?" else noise((6, 7), dtype)
    tifffile.imwrite("in.tif", x, photometric="miniswhite", metadata=None)
    assert_same(np.array(Image.open(dilate(cli, "in.tif", "out.png"))).astype(dtype), dilated(~x))
    page, pixels = first_page(dilate(cli, "in.tif", "out.tif"))
    assert page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and (pixels == ~dilated(~x)).all()


@pytest.mark.parametrize("middle", ["mid.tif", "mid.ome.tif"])
@pytest.mark.parametrize("shape", [(9, 11), (2, 9, 11)])
@pytest.mark.parametrize("is_mask", [True, False])
def test_a_result_of_one_bit_is_read_by_the_rule_of_its_source(cli, is_mask, shape, middle):
    shown = noise(shape) > 245
    tifffile.imwrite("in.tif", shown) if is_mask else tifffile.imwrite("in.tif", ~shown, metadata=None)
    assert first_page("in.tif")[0].photometric == tifffile.PHOTOMETRIC.MINISWHITE
    twice = np.load(dilate(cli, dilate(cli, "in.tif", middle), "out.npy"))
    assert_same(twice, dilated(dilated(shown, (-2, -1)), (-2, -1)))


@pytest.mark.parametrize(
    ("samples", "options", "cause"),
    [
        (4, {"photometric": "separated"}, "CMYK"),
        (3, {"photometric": "ycbcr", "subsampling": (1, 1), "compression": "zlib"}, "YCbCr"),
        (4, {"photometric": "rgb", "extrasamples": ["assocalpha"]}, "premultiplied"),
        (2, {"photometric": "minisblack", "planarconfig": "contig"}, "2-band"),
    ],
)
def test_other_colour_models_stay_or_are_refused(cli, refuses_at_once, samples, options, cause):
    tifffile.imwrite("in.tif", x := noise((6, 7, samples)), **options)
    (old, _), (new, pixels) = first_page("in.tif"), first_page(dilate(cli, "in.tif", "out.tif"))
    assert (new.photometric, new.extrasamples) == (old.photometric, old.extrasamples)
    assert_same(pixels[..., :2], dilated(x)[..., :2])
    refuses_at_once("in.tif", "no.png", cause)


@pytest.mark.parametrize(("bits", "dtype"), [(4, "u1"), (3, "u1"), (12, "u2")])
def test_few_bits_stay_black_and_white(cli, bits, dtype):
    x = (noise((6, 7)) > 230).astype(dtype)
    tifffile.imwrite("in.tif", x * (2**bits - 1), bitspersample=bits)
    assert_same(np.array(Image.open(dilate(cli, "in.tif", "out.png"))), dilated(x) * np.iinfo(dtype).max)
    page, pixels = first_page(dilate(cli, "in.tif", "out.tif"))
    assert page.bitspersample == bits and (pixels == dilated(x) * (2**bits - 1)).all()


def test_a_difference_has_no_offset(cli):
    metadata = {"cf": 0, "c0": -32768.0, "c1": 1.0, "min": 32000.0}
    tifffile.imwrite("in.tif", np.uint16([[32768, 32777, 32768, 32768]]), imagej=True, metadata=metadata)
    for op, expected in (("opening", [0] * 4), ("top-hat", [0, 9, 0, 0])):
        cli(f"apply {op} in.tif out.tif --element box:1 --force")
        with tifffile.TiffFile("out.tif") as file:
            assert (file.asarray()[0] + file.imagej_metadata.get("c0", 0.0)).tolist() == expected
    cli("apply distance in.tif out.tif --force")
    assert tifffile.imread("out.tif").tolist() == [[0, 1, 0, 0]]


def ome_attributes(name, tag):
    with tifffile.TiffFile(name) as file:
        return [
            element.attrib for element in ElementTree.fromstring(file.ome_metadata).iterfind(f".//{{*}}{tag}")
        ]


@pytest.mark.parametrize("names", [["007", "1.50"], ["DAPI"], ['λ & "ж"', "true"]])
def test_channel_names_stay_text(cli, names):
    planes = {"PositionX": [1.5] * len(names), "DeltaT": [2.5, 3.5][: len(names)]}
    metadata = {"axes": "CYX", "Channel": {"Name": names}, "Plane": planes}
    tifffile.imwrite("in.ome.tif", noise((len(names), 6, 7)), metadata=metadata)
    for tag in ("Channel", "Plane"):
        assert ome_attributes(dilate(cli, "in.ome.tif", "out.tif"), tag) == ome_attributes("in.ome.tif", tag)
    back = dilate(cli, dilate(cli, "in.ome.tif", "mid.zarr"), "back.tif")
    assert [channel["Name"] for channel in ome_attributes(back, "Channel")] == names


def test_what_tifffile_takes_is_written_and_the_rest_refused_at_once(cli, refuses_at_once):
    tifffile.imwrite("long.tif", x := noise((5, 6, 7), "i8"))
    assert_same(
        tifffile.imread(dilate(cli, "long.tif", "out.tif")),
        np.maximum.reduce(
            [np.pad(x, [(0, 0), (1, 1), (1, 1)])[:, i : i + 6, j : j + 7] for i in range(3) for j in range(3)]
        ),
    )
    assert zarr.open(dilate(cli, "long.tif", "out.zarr")).dtype == np.int64
    refuses_at_once("long.tif", "no.ome.tif", "cannot hold int64")
    tifffile.imwrite("stack.tif", noise((5, 6, 7))), np.save("four.npy", noise((2, 5, 6, 7)))
    for source, axes in (("stack.tif", "ZYX"), ("four.npy", "TZYX")):
        with tifffile.TiffFile(dilate(cli, source, "out.ome.tif")) as file:
            assert file.is_ome and file.series[0].axes == axes


def test_series(cli, refuses_at_once):
    with tifffile.TiffWriter("in.ome.tif") as file:
        for name, side in (("left", 6), ("right", 7)):
            file.write(noise((side, 8)), metadata={"Name": name, "PhysicalSizeX": side})
    refuses_at_once("in.ome.tif", "no.tif", "0: left YX (6, 8); 1: right YX (7, 8)")
    refuses_at_once("in.ome.tif", "no.tif", "--series is 2", "--series 2")
    assert_same(tifffile.imread(dilate(cli, "in.ome.tif", "out.tif", "--series 1")), dilated(noise((7, 8))))
    assert ome_attributes("out.tif", "Pixels")[0]["PhysicalSizeX"] == "7"


def test_a_member_of_an_ome_set(cli):
    planes, parts = noise((2, 6, 7)), ""
    for z in range(2):
        parts += f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1">'
        parts += f'<UUID FileName="z{z}.tif">urn:uuid:{z}</UUID></TiffData>'
    sizes = 'SizeX="7" SizeY="6" SizeZ="2" SizeC="1" SizeT="1" Type="uint8" DimensionOrder="XYZCT"'
    for z, plane in enumerate(planes):
        xml = '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
        xml += f'UUID="urn:uuid:{z}"><Image ID="Image:0">'
        xml += f'<Pixels ID="Pixels:0" {sizes}><Channel ID="C"/>{parts}</Pixels></Image></OME>'
        tifffile.imwrite(f"z{z}.tif", plane, description=xml, metadata=None)
    assert_same(np.load(dilate(cli, "z1.tif", "out.npy")), dilated(planes, (1, 2)))
    cli.refuses("apply dilation z1.tif z1.tif --element box:1 --force", "a part of a set")
    Path("z0.tif").unlink()
    assert "other files" in cli("apply dilation z1.tif alone.npy --element box:1")
    assert_same(np.load("alone.npy"), dilated(planes[1]))


def test_dicom_and_a_lying_header_are_named(refuses_at_once):
    Path("scan.dcm").write_bytes(b"II*\0".ljust(128, b"\0") + b"DICM")
    refuses_at_once("scan.dcm", "no.tif", "DICOM")
    for compression in (None, "zlib"):
        tifffile.imwrite("in.tif", noise((300, 400)), metadata=None, compression=compression)
        page, data = first_page("in.tif")[0], bytearray(Path("in.tif").read_bytes())
        for code in (256, 257):
            struct.pack_into("<I", data, page.tags[code].valueoffset, 2**31 - 1)
        Path("in.tif").write_bytes(data)
        refuses_at_once("in.tif", "no.tif", "claims a shape")


def test_no_pixel_size_is_invented(cli):
    tifffile.imwrite("plain.tif", x := noise((6, 7)), resolution=(1, 1))
    assert "dpi" not in Image.open(dilate(cli, "plain.tif", "out.png")).info
    tifffile.imwrite("units.tif", x, imagej=True, resolution=(2, 2), metadata={"unit": "mm", "yunit": "um"})
    np.testing.assert_allclose(Image.open(dilate(cli, "units.tif", "out.png")).info["dpi"], (50.8, 50800))
    tifffile.imwrite("fine.tif", x, resolution=(254_000,) * 2)
    assert "pixel size" in cli("apply dilation fine.tif out.jpg --element box:1")
    assert "dpi" not in Image.open("out.jpg").info


def test_a_png_keeps_its_gamma_and_text(cli):
    extra = PngImagePlugin.PngInfo()
    extra.add(b"gAMA", (45455).to_bytes(4)), extra.add_text("Title", "Größe 007")
    Image.fromarray(noise((6, 7))).save("in.png", pnginfo=extra)
    assert Image.open(dilate(cli, "in.png", "out.png")).info == {"gamma": 0.45455, "Title": "Größe 007"}
    assert "gamma" in cli("apply dilation in.png out.tif --element box:1")


def test_a_turned_tiff_is_upright_as_a_png(cli):
    tifffile.imwrite("in.tif", x := noise((6, 7)), extratags=[(274, "H", 1, 6, False)])
    assert_same(np.array(Image.open(dilate(cli, "in.tif", "out.png"))), np.rot90(dilated(x), -1))
    assert first_page(dilate(cli, "in.tif", "out.tif"))[0].tags[274].value == 6


@pytest.mark.parametrize("source", ["in.png", "in.tif"])
@pytest.mark.parametrize("result", ["out.png", "out.tif"])
def test_labels_are_a_palettes_indices(cli, source, result):
    picture = Image.fromarray(x := noise((6, 7)) % 3)
    picture.putpalette(colours := [255, 255, 255, 9, 0, 0, 0, 200, 0])
    picture.save(source)
    found = Image.open(dilate(cli, source, result, "--labels"))
    assert found.mode == "P" and found.getpalette()[:9] == colours and (np.array(found) == dilated(x)).all()


@pytest.mark.parametrize(("dtype", "fill"), [("i2", -9999), ("f4", "AAAAAICHw8A=")])
def test_a_zarr_keeps_its_shards_and_its_conventions(cli, dtype, fill):
    x, attributes = np.array([[12, -9999, 15, 14, 18]] * 4, dtype), {"_FillValue": fill, "add_offset": 3.0}
    old = zarr.create_array("in.zarr", data=x, chunks=(2, 2), shards=(4, 4), attributes=attributes)
    cli("apply erosion in.zarr out.zarr --element box:1")
    new = zarr.open("out.zarr")
    assert new.metadata == old.metadata and new[0].tolist() == [12, -9999, 14, 14, 14]
