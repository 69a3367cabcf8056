"""No file loses anything silently. Each input is written by the library that its users write it with."""

import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin

from stridewise.cli.formats import npy
from stridewise.cli.formats.tiff import pages
from tests.cases import assert_same
from tests.cli.test_apply import dilate, dilated, noise, zarr

X = noise((6, 7))


def note(cli, command):
    return "".join(line for line in cli(f"apply {command} --force").splitlines() if line.startswith("Note"))


def tags(name):
    with tifffile.TiffFile(name) as file:
        return {tag.name: tag.value for tag in file.pages.first.tags}


def test_a_big_endian_tiff_keeps_its_tags(cli):
    extra = [(274, "H", 1, 3, False), (286, "2I", 1, (3, 2), False), (33550, "d", 3, (1.5, 2, 0), False)]
    tifffile.imwrite("in.tif", noise((2, 6, 7), "u2"), byteorder=">", extratags=extra)
    assert not note(cli, "dilation in.tif out.tif --element box:1")
    assert all(
        tags("out.tif")[name] == tags("in.tif")[name]
        for name in ("Orientation", "XPosition", "ModelPixelScaleTag")
    )


@pytest.mark.parametrize("result", ["out.tif", "out.png", "out.npy"])
def test_vendor_tags_are_named(cli, result):
    extra = [
        (34682, "s", 0, "[Beam]\nHV=5000", True),
        (65003, "d", 1, 0.5, True),
        (271, "s", 0, "Acme", True),
    ]
    tifffile.imwrite("in.tif", X, extratags=extra)
    text = note(cli, f"dilation in.tif {result} --element box:1")
    assert "FEI_HELIOS" in text and "65003" in text and ("Make" in text) == (result != "out.tif")


def test_gps_and_the_tags_of_later_pages_are_named(cli):
    exif = Image.Exif()
    exif[34853] = {1: "N", 2: (1.0, 2.0, 3.0)}
    Image.fromarray(X).save("in.tif", exif=exif.tobytes())
    assert "GPS" in note(cli, "dilation in.tif out.tif --element box:1")
    for name in "ab":
        tifffile.imwrite("pages.tif", X, append=True, metadata=None, extratags=[(285, "s", 0, name, True)])
    assert "later pages' PageName" in note(cli, "dilation pages.tif out.tif --element box:1")


def test_omes_significant_bits_are_kept_or_named(cli):
    tifffile.imwrite("in.ome.tif", noise((6, 7), "u2") >> 4, metadata={"SignificantBits": 12})
    assert not note(cli, "dilation in.ome.tif out.tif --element box:1")
    assert 'SignificantBits="12"' in tags("out.tif")["ImageDescription"]
    assert "SignificantBits" in note(cli, "distance in.ome.tif out.tif")
    assert "SignificantBits" in note(cli, "dilation in.ome.tif out.png --element box:1")


@pytest.mark.parametrize(
    "resolution", [{"resolution": (72, 72)}, {"resolution": (118.11, 118.11), "resolutionunit": "CENTIMETER"}]
)
def test_a_print_resolution_is_no_pixel_size(cli, resolution):
    tifffile.imwrite("in.tif", X, **resolution)
    cli.refuses("apply dilation in.tif no.tif --element disk:10um", "--spacing")
    assert "pixel size" in note(cli, "dilation in.tif out.zarr --element box:1")
    assert not zarr.open("out.zarr").attrs["stridewise"]["pixel_size"]
    assert "PhysicalSize" not in tags(dilate(cli, "in.tif", "out.ome.tif"))["ImageDescription"]
    cli("apply dilation in.tif out.npy --element box:10um --spacing 10um")
    assert_same(np.load("out.npy"), dilated(X))


def test_spacing(cli):
    np.save("in.npy", np.uint8([[0, 1], [1, 1]]))
    assert "in mm" in cli("apply distance in.npy out.npy --spacing 3cm,40mm --axes XY")
    assert np.load("out.npy").tolist() == [[0, 30], [40, 50]]
    cli("apply distance in.npy out.ome.tif --spacing 2um")
    assert 'PhysicalSizeX="2.0"' in tags("out.ome.tif")["ImageDescription"]
    for spacing, cause in [
        ("mm", "Pass the sizes too"),
        ("1,2,3", "has 3 sizes"),
        ("0", "above 0"),
        ("2parsec", "above 0"),
    ]:
        cli.refuses(f"apply distance in.npy no.npy --spacing {spacing}", cause)


def test_a_nifti_without_a_unit_and_with_labels(cli):
    nibabel = pytest.importorskip("nibabel")
    volume = nibabel.Nifti1Image(np.arange(8, dtype="u1").reshape(2, 2, 2), np.diag([1, 2, 3, 1]))
    volume.header.set_intent("label")
    volume.to_filename("in.nii")
    assert (
        "the intent" in note(cli, "distance in.nii out.nii")
        and nibabel.load("out.nii").header["intent_code"] == 0
    )
    assert nibabel.load("out.nii").get_fdata()[0, :, 1].tolist() == pytest.approx([3, 13**0.5])
    cli("apply distance in.nii out.nii --axes ZYX --spacing mm --force")
    assert nibabel.load("out.nii").get_fdata()[0, :, 1].tolist() == pytest.approx([3, 13**0.5])
    assert nibabel.load("out.nii").header.get_xyzt_units()[0] == "mm"
    assert not note(cli, "erode-labels in.nii out.nii --axes ZYX")


def test_cfs_stale_attributes_and_its_lists_of_voids(cli):
    attributes = {"units": "K", "valid_range": [0, 99], "source": "a probe", "missing_value": [9]}
    zarr.create_array("in.zarr", data=np.int16([[0, 9, 5, 7]]), attributes=attributes)
    text = note(cli, "distance in.zarr out.zarr")
    assert "units" in text and "valid_range" in text and "source" not in text
    assert zarr.open("out.zarr").attrs.keys() == {"source", "missing_value"} and np.isnan(
        zarr.open("out.zarr")[0, 1]
    )
    zarr.open("in.zarr").attrs["missing_value"] = [9, 7]
    cli.refuses("apply distance in.zarr no.zarr", "several values of missing_value")


@pytest.fixture
def pyramid(cli):
    axes = [
        {"name": "c", "type": "channel"},
        *[{"name": n, "type": "space", "unit": "micrometer"} for n in "yx"],
    ]
    levels = [
        {"path": str(n), "coordinateTransformations": [{"type": "scale", "scale": [1, 3 << n, 4 << n]}]}
        for n in (0, 1)
    ]
    channels = [
        {"label": n, "color": "FF0000", "window": {"min": 0, "max": 255, "start": 90, "end": 99}}
        for n in "ab"
    ]
    attributes = {
        "multiscales": [{"version": "0.4", "axes": axes, "datasets": levels}],
        "omero": {"channels": channels},
    }
    group = zarr.create_group(
        "in.zarr", zarr_format=2, attributes=attributes | {"image-label": {"version": "0.4"}}
    )
    for level, side in enumerate((4, 2)):
        group.create_array(str(level), data=np.arange(2 * side * side, dtype="u1").reshape(2, side, side))


@pytest.mark.slow
def test_an_ome_zarr_drops_its_stale_meaning(cli, pyramid):
    ngff = pytest.importorskip("ngff_zarr")
    assert not note(cli, "dilation in.zarr out.zarr --element box:1")
    text = note(cli, "top-hat in.zarr out.zarr --element box:1")
    assert "display windows" not in text and "image-label" in text
    result = zarr.open("out.zarr")
    assert "image-label" not in result.attrs
    for channel, pixels in zip(result.attrs["omero"]["channels"], result["0"][:], strict=True):
        assert channel["window"] == {"min": 0, "start": 0, "end": pixels.max(), "max": pixels.max()}
    assert [channel.label for channel in ngff.from_ngff_zarr("out.zarr").metadata.omero.channels] == [
        "a",
        "b",
    ]
    assert "channel names" not in note(cli, "dilation out.zarr again.ome.tif --element box:1")


@pytest.mark.slow
def test_one_level_of_an_ome_zarr_has_its_axes_and_scale(cli, pyramid):
    pytest.importorskip("ngff_zarr")
    assert "axes CYX, filtered along YX, in micrometer" in cli("apply distance in.zarr/1 out.zarr")
    assert zarr.open("out.zarr")[0].tolist() == [[0, 8], [6, 10]]
    assert "axes CYX, filtered along YX, in micrometer" in cli("apply distance out.zarr again.npy")
    cli.refuses("apply dilation in.zarr/0 no.npy --element ball:1,1,1", "--axes")


def test_planes_that_no_series_holds_are_refused(cli):
    for page in range(4):
        description = "ImageJ=1.51\nimages=2\nframes=2\n" if page == 0 else None
        tifffile.imwrite(
            "in.tif", X, append="force", metadata=None, description=description, compression="zlib"
        )
    code, out, error = cli.run("apply dilation in.tif out.npy --element box:1")
    assert "4 planes" in error if code else np.load("out.npy").shape[0] == 4, out


def test_a_palette_with_alpha_becomes_rgba(cli):
    picture = Image.new("PA", (3, 2), (1, 77))
    picture.putpalette([0, 0, 0, 10, 20, 30])
    picture.save("in.tif")
    for result in ("out.tif", "out.png"):
        assert np.asarray(Image.open(dilate(cli, "in.tif", result))).tolist() == [[[10, 20, 30, 77]] * 3] * 2


def test_a_short_display_table_is_no_palette(cli):
    x = noise((6, 7), "u2")
    tifffile.imwrite("in.tif", x, metadata=None, extratags=[(320, "H", 768, np.arange(768).tolist(), True)])
    with tifffile.TiffFile("in.tif", mode="r+") as file:
        file.pages.first.tags[262].overwrite(3)
    assert "colour table" in note(cli, "dilation in.tif out.tif --element box:1")
    assert_same(tifffile.imread("out.tif"), dilated(x))


def test_an_imagej_composite_with_a_palette_stays_one(cli):
    description = "ImageJ=1.53\nimages=4\nchannels=2\nslices=2\nhyperstack=true\nmode=composite\n"
    colours = np.arange(256, dtype="u2") * np.uint16([[257], [0], [0]])
    options = {"metadata": None, "description": description, "photometric": "palette", "colormap": colours}
    tifffile.imwrite("in.tif", noise((4, 6, 7)), **options)
    assert not note(cli, "dilation in.tif out.tif --element box:1")
    with tifffile.TiffFile("out.tif") as file:
        metadata = file.imagej_metadata
    assert (metadata["mode"], metadata["hyperstack"], metadata["LUTs"][1][0, 255]) == ("composite", True, 255)


def test_deep_rgb_with_an_imagej_description_is_a_plain_tiff(cli):
    x = noise((6, 7, 3), "u2")
    tifffile.imwrite("in.tif", x, metadata=None, description="ImageJ=1.53\nunit=um\n", resolution=(2, 2))
    assert not note(cli, "dilation in.tif out.tif --element box:1")
    assert_same(tifffile.imread("out.tif"), dilated(x))
    assert (tags("out.tif")["XResolution"], tags("out.tif")["ResolutionUnit"]) == ((20000, 1), 3)


@pytest.mark.parametrize("name", ["png", "jpg"])
def test_an_orientation_in_xmp_turns_a_picture_once(cli, name):
    xmp, extra = '<x:xmpmeta><rdf:Description tiff:Orientation="3"/></x:xmpmeta>', PngImagePlugin.PngInfo()
    extra.add_itxt("XML:com.adobe.xmp", xmp)
    Image.fromarray(np.uint8([[0] * 8 + [255] * 8] * 8)).save(f"in.{name}", pnginfo=extra, xmp=xmp.encode())
    assert not note(cli, f"dilation in.{name} out.{name} --element box:0")
    found = Image.open(f"out.{name}")
    assert found.getpixel((0, 0)) > 200 and found.getexif().get(274, 1) == 1 and found.info["xmp"]


def test_a_png_keeps_its_transparency_and_aspect_and_names_other_chunks(cli):
    extra = PngImagePlugin.PngInfo()
    extra.add(b"prVt", b"secret")
    Image.fromarray(X > 99).save("in.png", transparency=0, pnginfo=extra)
    data = Path("in.png").read_bytes()
    with open("in.png", "wb") as file:
        file.write(data[:33])
        PngImagePlugin.putchunk(file, b"pHYs", struct.pack(">IIB", 4, 1, 0))
        file.write(data[33:])
    assert note(cli, "dilation in.png out.png --element box:1").endswith("does not hold the chunk prVt")
    assert Image.open("out.png").info == {"transparency": 0, "aspect": (4, 1)}
    text = note(cli, "dilation in.png out.tif --element box:1")
    assert "transparency" in text and (tags("out.tif")["XResolution"], tags("out.tif")["YResolution"]) == (
        (1, 1),
        (1, 4),
    )


@pytest.mark.parametrize(
    "options",
    [
        {"tile": (16, 32), "compression": "zlib"},
        {"rowsperstrip": 7, "compression": "lzw", "predictor": True},
        {"tile": (16, 16), "planarconfig": "separate"},
        {"tile": (32, 16), "compression": "jpeg"},
    ],
    ids=str,
)
def test_a_large_page_is_read_tile_by_tile_without_zarr(cli, monkeypatch, options):
    tifffile.imwrite(
        "in.tif",
        noise((3, 70, 90) if "planarconfig" in options else (70, 90, 3)),
        photometric="rgb",
        **options,
    )
    expected = dilated(tifffile.imread("in.tif"), (1, 2) if "planarconfig" in options else (0, 1))
    monkeypatch.setattr(pages, "_LARGE_PAGE_BYTES", 1000)
    monkeypatch.setattr(tifffile.TiffPage, "asarray", None)
    monkeypatch.setitem(sys.modules, "zarr", None)
    assert_same(np.load(dilate(cli, "in.tif", "out.npy", "--memory 30K --preview look.png")), expected)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({259: 34676, 262: 32845}, "LogLuv"), ({259: 6}, "old-style JPEG"), ({259: 32909}, "PIXARLOG")],
)
def test_what_is_not_supported_is_not_called_damaged(cli, changes, cause):
    tifffile.imwrite("in.tif", X, metadata=None)
    with tifffile.TiffFile("in.tif", mode="r+") as file:
        for code, value in changes.items():
            file.pages.first.tags[code].overwrite(value)
    _, _, error = cli.run("apply dilation in.tif no.tif --element box:1")
    assert cause in error and "not supported" in error and "damaged" not in error


def test_a_fault_of_ours_is_not_called_damage(cli, monkeypatch):
    np.save("in.npy", X)
    monkeypatch.setattr(npy, "guess_axes", None)
    cli.refuses("apply dilation in.npy no.npy --element box:1", "a fault of its own")


@pytest.mark.skipif(sys.platform == "win32", reason="it allows no colon in a name")
@pytest.mark.parametrize("suffix", [".zarr", pytest.param(".ome.zarr", marks=pytest.mark.slow)])
def test_two_colons_in_a_name(cli, suffix):
    np.save("in.npy", X)
    zarr.create_array("scan", data=np.zeros_like(X))
    found = np.load(dilate(cli, dilate(cli, "in.npy", f"scan::v2{suffix}"), "out.npy"))
    assert_same(found, dilated(dilated(X)))
    assert not zarr.open("scan")[:].any()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it has no ulimit")
@pytest.mark.parametrize("result", ["out.zarr", "out.tif", "out.png"])
def test_a_full_disk_is_one_line_and_leaves_no_draft(cli, result):
    zarr.create_array("in.zarr", data=noise((1500, 1500)), chunks=(250, 250))
    command = f"ulimit -f 20; {sys.executable} -m stridewise apply dilation in.zarr {result} --element box:0"
    error = subprocess.run(["bash", "-c", command], capture_output=True, text=True).stderr
    assert error.count("\n") == 1 and error.startswith(f"error: {result}: ")
    assert [entry.name for entry in Path().iterdir()] == ["in.zarr"]


def test_what_a_file_browser_left_in_a_zarr_does_not_stop_force(cli):
    np.save("in.npy", X)
    Path(dilate(cli, "in.npy", "out.zarr"), ".DS_Store").touch()
    dilate(cli, "in.npy", "out.zarr")


def test_what_may_mislead_gets_a_note(cli):
    np.save("in.npy", noise((5, 6, 7)))
    tifffile.imwrite(
        "flat.ome.tif", noise((5, 6, 7)), metadata={"axes": "ZYX", "PhysicalSizeX": 2, "PhysicalSizeY": 2}
    )
    assert "Z has no pixel size" in note(cli, "distance flat.ome.tif out.tif")
    assert not note(cli, "distance flat.ome.tif out.tif --axes YX")
    assert "erode-labels" in note(cli, "erosion in.npy out.npy --element disk:1 --labels")


def test_a_top_hat_by_a_paraboloid_leaves_nothing_of_a_ramp(cli):
    np.save("in.npy", np.tile(np.arange(200, dtype="f4"), (5, 1)))
    cli("apply top-hat in.npy out.npy --element paraboloid:50")
    assert abs(np.load("out.npy")[:, 60:140]).max() < 1e-3


def test_an_orientation_in_imagemagicks_profile_turns_a_picture_once(cli):
    exif, extra = Image.Exif(), PngImagePlugin.PngInfo()
    exif[274], exif[271] = 6, "Acme"
    extra.add_text("Raw profile type exif", f"\nexif\n{len(exif.tobytes()):8}\n{exif.tobytes().hex()}\n")
    Image.fromarray(X).save("in.png", pnginfo=extra)
    assert not note(cli, "dilation in.png out.png --element box:0")
    found = Image.open("out.png")
    assert_same(np.array(found), np.rot90(X, -1))
    assert dict(found.getexif()) == {271: "Acme"} and not found.text


@pytest.mark.parametrize(("depth", "row"), [(2, b"\x1b"), (4, b"\x01\x23"), (8, b"\0\1\2\3")])
def test_the_transparent_grey_of_a_shallow_png(cli, depth, row):
    with open("in.png", "wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        header = struct.pack(">IIB4x", 4, 1, depth)
        for chunk in (
            (b"IHDR", header),
            (b"tRNS", b"\0\2"),
            (b"IDAT", zlib.compress(b"\0" + row)),
            (b"IEND",),
        ):
            PngImagePlugin.putchunk(file, *chunk)
    assert np.array(Image.open(dilate(cli, "in.png", "out.png")))[0, :, 1].tolist() == [255, 255, 0, 255]


def test_damage_is_found_whatever_tifffile_logs(cli, monkeypatch):
    monkeypatch.setattr(tifffile.logger(), "disabled", True)
    tifffile.imwrite(
        "whole.tif",
        noise((3, 6, 7)),
        photometric="minisblack",
        metadata=None,
        extratags=[(315, "s", 0, "a robot", True)],
    )
    data = Path("whole.tif").read_bytes()
    with tifffile.TiffFile("whole.tif") as file:
        last, artist = file.pages[-1].offset, file.pages.first.tags["Artist"].offset
    for size in (last, last + 1, last + 20):
        Path("in.tif").write_bytes(data[:size])
        cli.refuses("apply dilation in.tif no.npy --element box:1", "damaged")
    Path("in.tif").write_bytes(data[: artist + 2] + b"\xff" + data[artist + 3 :])
    assert "tags that cannot be read" in note(cli, "dilation in.tif out.npy --element box:1")
