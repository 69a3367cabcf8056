import os
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps

import stridewise as sw
from stridewise import elements
from stridewise.cli import jobs
from tests.cases import assert_same

scipy = pytest.importorskip("scipy.ndimage")
zarr = pytest.importorskip("zarr")
imagecodecs = pytest.importorskip("imagecodecs")


def noise(shape, dtype="u1"):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape).astype(dtype)


def dilated(x, axes=(0, 1)):
    return scipy.maximum_filter(x, 3, axes=axes)


def dilate(cli, source, result, options=""):
    cli(f"apply dilation {source} {result} --element box:1 --force {options}")
    return result


@pytest.mark.parametrize(
    "op", ["dilation", "erosion", "opening", "closing", "top-hat", "black-hat", "gradient"]
)
def test_blocks_give_the_result_of_the_numpy_api(cli, op):
    x, element = noise((9, 50, 61), "u2"), np.random.default_rng(0).integers(-99, 99, (2, 4, 3)).astype(float)
    np.save("in.npy", x), np.save("element.npy", element)
    cli(f"apply {op} in.npy out.npy --element element.npy --axes ZYX --memory 300K")
    function = getattr(sw, op.replace("-", "_").replace("gradient", "morphological_gradient"))
    assert_same(np.load("out.npy"), function(x[None, ..., None], element)[0, ..., 0])


def test_an_element_file_must_fit_the_axes_and_the_channels(cli):
    np.save("stack.npy", noise((5, 9, 9))), Image.fromarray(noise((9, 9, 4))).save("rgba.png")
    for source, shape, cause in [
        ("stack.npy", (3, 3, 3), "there are 1 (shape (5, 9, 9)"),
        ("stack.npy", (3,), "the 2 filtered axes"),
        ("rgba.png", (3, 3, 4), "there are 3"),
    ]:
        np.save("element.npy", np.ones(shape, bool))
        cli.refuses(f"apply dilation {source} out.npy --element element.npy", cause)
    np.save("element.npy", np.ones((3, 3, 3), bool))
    cli("apply dilation rgba.png out.npy --element element.npy")
    assert_same(np.load("out.npy")[..., :3], dilated(noise((9, 9, 4))[..., :3]))


def test_subtract_background_and_preview(cli):
    from skimage.restoration import rolling_ball

    x = noise((3, 40, 50))
    np.save("in.npy", x)
    cli("apply subtract-background in.npy out.npy --element disk:6 --memory 100K --preview look.png")
    assert_same(np.load("out.npy"), x - np.stack([rolling_ball(plane, radius=6) for plane in x]))
    assert Image.open("look.png").size == (2 * 320 + 12, 6 * 40 + 24)  # enlarged, with a gap and captions


def test_element_names_and_axis_order(cli):
    np.save("in.npy", x := noise((20, 21)))
    for text, element in [
        ("DISK:3", elements.disk(3)),
        ("diamond:1,2", elements.diamond((1, 2))),
        ("paraboloid:2", elements.paraboloid(2)),
    ]:
        cli(f"apply erosion in.npy out.npy --element {text} --axes x,0 --force")
        assert_same(np.load("out.npy"), sw.erosion(x[None, ..., None], element.T)[0, ..., 0])


@pytest.mark.parametrize("suffix", ["PNG", "TIF"])
@pytest.mark.parametrize("mode", ["1", "L", "I;16", "LA", "RGB", "RGBA", "P"])
def test_pictures(cli, suffix, mode):
    picture = Image.fromarray(noise((9, 11), "u2")) if mode == "I;16" else Image.fromarray(noise((9, 11, 4)))
    picture = picture.convert("RGB").convert("P") if mode == "P" else picture.convert(mode)
    picture.save(f"in.{suffix}", dpi=(254, 127))
    x = np.array(picture.convert("RGB") if mode == "P" else picture)
    expected = dilated(x.view(np.uint8) > 0 if mode == "1" else x)
    if "A" in mode:
        expected[..., -1] = x[..., -1]
    for name in ("out.png", "out.tiff"):
        result = Image.open(dilate(cli, f"in.{suffix}", name))
        assert np.array_equal(result, expected) and result.mode == mode.replace("P", "RGB")
        assert np.allclose(np.array(result.info["dpi"], float), (254, 127))


def test_sixteen_bit_colour_and_rotated_jpeg(cli):
    Path("in.png").write_bytes(imagecodecs.png_encode(x := noise((8, 9, 3), "u2")))
    assert_same(imagecodecs.png_decode(Path(dilate(cli, "in.png", "out.png")).read_bytes()), dilated(x))
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(noise((8, 16))).save("in.JPG", exif=exif)
    assert_same(
        np.load(dilate(cli, "in.JPG", "out.npy")), dilated(np.rot90(np.array(Image.open("in.JPG")), -1))
    )
    assert Image.open(dilate(cli, "in.JPG", "out.jpeg")).size == (8, 16)


def sixteen_bit_png(pixels, kind, content):
    data, body = imagecodecs.png_encode(pixels), kind + content
    chunk = len(content).to_bytes(4) + body + zlib.crc32(body).to_bytes(4)
    Path("deep.png").write_bytes(data[:33] + chunk + data[33:])
    return "deep.png"


@pytest.mark.parametrize("orientation", range(10))
def test_every_exif_orientation_at_both_depths(cli, orientation):
    exif, x = Image.Exif(), noise((5, 7, 3))
    exif[0x0112] = orientation
    Image.fromarray(x).save("in.png", exif=exif)
    upright = np.array(ImageOps.exif_transpose(Image.open("in.png")))
    assert_same(np.load(dilate(cli, "in.png", "a.npy")), dilated(upright))
    deep = sixteen_bit_png(x * np.uint16(200), b"eXIf", exif.tobytes()[6:])
    assert_same(np.load(dilate(cli, deep, "b.npy")), dilated(upright * np.uint16(200)))


def test_sixteen_bit_colour_keeps_its_profile(cli):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    deep = sixteen_bit_png(noise((5, 7, 3), "u2"), b"iCCP", b"sRGB\0\0" + zlib.compress(profile))
    assert Image.open(dilate(cli, deep, "out.png")).info["icc_profile"] == profile


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((3, 9, 10), {"photometric": "minisblack", "byteorder": ">"}),
        ((3, 9, 4), {"photometric": "minisblack", "compression": "lzw", "metadata": None}),
        (
            (2, 3, 40, 36),
            {"photometric": "rgb", "planarconfig": "separate", "compression": "zlib", "tile": (16, 16)},
        ),
        (
            (4, 3, 9, 10),
            {
                "imagej": True,
                "resolution": (4, 2),
                "metadata": {"axes": "ZCYX", "spacing": 1.5, "unit": "um"},
            },
        ),
        ((4, 9, 10), {"imagej": True, "truncate": True, "metadata": {"axes": "TYX", "finterval": 2.5}}),
        (
            (2, 3, 9, 10),
            {
                "ome": True,
                "photometric": "minisblack",
                "metadata": {"axes": "CZYX", "PhysicalSizeZ": 0.7, "PhysicalSizeX": 0.2},
            },
        ),
    ],
)
def test_stacks_keep_their_kind_axes_and_spacing(cli, shape, options):
    tifffile.imwrite("in.tif", x := noise(shape, "u2"), **options)
    with (
        tifffile.TiffFile("in.tif") as old,
        tifffile.TiffFile(dilate(cli, "in.tif", "out.tif", "--memory 4K")) as new,
    ):
        assert_same(new.asarray(), dilated(x, (-2, -1)))
        for view in (
            lambda f: f.series[0].axes,
            lambda f: f.imagej_metadata,
            lambda f: f.pages[0].resolution,
            lambda f: f.pages[0].photometric,
        ):
            assert view(new) == view(old)
        assert new.is_ome == old.is_ome and (not old.is_ome or 'PhysicalSizeZ="0.7"' in new.ome_metadata)


def test_planes_appended_one_by_one(cli):
    for plane in (x := noise((3, 8, 9))):
        tifffile.imwrite("in.tif", plane, append=True)
    assert_same(tifffile.imread(dilate(cli, "in.tif", "out.tif", "--axes ZYX")), dilated(x, None))
    tifffile.imwrite("in.tif", x[0, 1:], append=True)
    cli.refuses("apply dilation in.tif no.tif --element box:1", "4 separate images")


@pytest.mark.parametrize("version", [2, 3])
def test_zarr(cli, version):
    names = {"dimension_names": ("y", "x", "time")} if version == 3 else {}
    attributes = {"note": 1} | ({} if names else {"_ARRAY_DIMENSIONS": ["y", "x", "time"]})
    old = zarr.create_array(
        "in.zarr",
        data=noise((20, 21, 6)),
        chunks=(7, 8, 3),
        attributes=attributes,
        zarr_format=version,
        **names,
    )
    dilate(cli, "in.zarr", "out.zarr")
    new = zarr.open(dilate(cli, "in.zarr", "out.zarr", "--memory 4K"))
    assert_same(new[...], dilated(old[...]))
    assert new.metadata == old.metadata and sorted(os.listdir()) == ["in.zarr", "out.zarr"]


def test_spacing_crosses_formats(cli):
    tifffile.imwrite(
        "in.tif",
        noise((5, 8, 9)),
        imagej=True,
        resolution=(4, 4),
        metadata={"axes": "ZYX", "spacing": 1.5, "unit": "um"},
    )
    assert zarr.open(dilate(cli, "in.tif", "mid.zarr")).attrs["stridewise"]["pixel_size"]["Z"] == [1.5, "um"]
    with tifffile.TiffFile(dilate(cli, "mid.zarr", "out.tif")) as file:
        assert (
            file.series[0].axes == "ZYX"
            and 'PhysicalSizeZ="1.5"' in file.ome_metadata
            and 'PhysicalSizeX="0.25"' in file.ome_metadata
        )


@pytest.mark.parametrize(
    "options", [{}, {"imagej": True}, {"ome": True}, {"compression": "zlib", "metadata": None}], ids=str
)
def test_a_truncated_stack_never_passes_for_a_shorter_one(cli, options):
    tifffile.imwrite("whole.tif", noise((6, 30, 30)), **options)
    data = Path("whole.tif").read_bytes()
    for size in (5, 300, len(data) // 3, len(data) // 2):
        Path("in.tif").write_bytes(data[:size])
        cli.refuses("apply dilation in.tif out.tif --element box:1", "truncated")


def test_refusals_leave_nothing_behind(cli, monkeypatch):
    np.save("in.npy", noise((5, 30, 30)))
    Path("old.npy").write_text("precious")
    Path("folder.zarr").mkdir()
    for command, cause in [
        ("dilation in.npy old.npy --element disk:1", "--force"),
        ("dilation in.npy folder.zarr --element disk:1 --force", "folder"),
        ("dilation in.npy new.png --element disk:1", "cannot hold"),
        ("dilation in.npy new.bmp --element disk:1", "suffix"),
        ("blur in.npy new.npy --element disk:1", "OP must be"),
        ("dilation in.npy new.npy --element disk", "SHAPE:RADIUS"),
        ("dilation in.npy new.npy --element disk:1e9", "memory"),
        ("dilation in.npy new.npy --element old.npy", "old.npy is damaged"),
        ("dilation in.npy new.npy --element disk:1 --axes TX", "--axes"),
        ("dilation in.npy new.npy --element disk:9 --memory 1K", "--memory is too small"),
        ("dilation in.npy new.npy --element disk:1 --preview look.zarr", "--preview"),
        ("subtract-background in.npy new.npy --element box:3", "ball:25"),
    ]:
        cli.refuses(f"apply {command}", cause)

    def full_disk(job, index):
        raise OSError("no space left")

    monkeypatch.setattr(jobs.Job, "compute", full_disk)
    cli.refuses("apply dilation in.npy old.npy --element disk:1 --force", "no space left")
    assert (
        sorted(os.listdir()) == ["folder.zarr", "in.npy", "old.npy"]
        and Path("old.npy").read_text() == "precious"
    )
