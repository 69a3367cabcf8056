"""No file is replaced unasked, and `--force` replaces one image, whole."""

import os
import stat
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin

from stridewise.cli.formats.sidecars import sidecars_of
from stridewise.common.files import replacing
from tests.cli.test_apply import dilate, noise


def test_learn_keeps_what_is_there(cli):
    np.save("in.npy", noise((20, 20))), np.save("element.npy", [7]), Path("fit.png").write_text("precious")
    learn = "learn in.npy in.npy --max-size 1"
    assert "Wrote element-2.npy" in cli(learn) and "Wrote element-3.npy" in cli(learn)
    cli.refuses(f"{learn} -o element.npy", "pass --force")
    cli.refuses(f"{learn} --plot fit.png", "pass --force")
    assert np.load("element.npy").tolist() == [7] and Path("fit.png").read_text() == "precious"
    assert "Wrote element.npy" in cli(f"{learn} --force") and np.load("element.npy").tolist() == [[[0]]]


def test_the_demo_keeps_what_is_there(cli):
    Path("demo.png").write_text("precious"), np.save("element.npy", [7])
    cli.refuses("demo --plot demo.png", "pass --force")
    cli.refuses("demo -o element.npy", "pass --force")


@pytest.mark.parametrize("source", ["all.ome.tif --series 1", "other.npy"])
def test_a_file_of_several_images_is_never_replaced(cli, source):
    with tifffile.TiffWriter("all.ome.tif") as file:
        for _ in range(3):
            file.write(noise((6, 7)))
    np.save("other.npy", noise((6, 7)))
    before = Path("all.ome.tif").read_bytes()
    cli.refuses(f"apply dilation --element box:1 --force {source} all.ome.tif", "holds 3 images")
    assert Path("all.ome.tif").read_bytes() == before


def test_a_damaged_file_can_be_replaced(cli):
    np.save("in.npy", noise((6, 7))), Path("out.tif").write_bytes(b"II*\0")
    assert tifffile.imread(dilate(cli, "in.npy", "out.tif")).shape == (6, 7)


@pytest.mark.skipif(sys.platform == "win32", reason="it has other permissions")
def test_the_draft_of_a_private_file_is_private_and_so_are_its_sidecars(cli):
    Path("map.png").touch(0o600)
    with replacing("map.png", sidecars_of) as draft:
        draft.touch(), draft.with_suffix(".pgw").touch()
        assert any(
            not folder.stat().st_mode & 0o077 for folder in draft.parents if Path.cwd() in folder.parents
        )
    assert [stat.S_IMODE(os.stat(name).st_mode) for name in ("map.png", "map.pgw")] == [0o600] * 2


def test_sidecars_come_back_if_their_image_cannot_be_replaced(cli, monkeypatch):
    def locked(source, target):
        raise PermissionError("in use")

    names = ["map.pgw", "map.png", "map.png.ovr"]
    for name in names:
        Path(name).write_text("old")
    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(PermissionError), replacing("map.png", sidecars_of) as draft:
        for name in ("map.png", "map.pgw", "map.png.msk"):
            draft.with_name(name).write_text("new")
    assert sorted(os.listdir()) == names and {Path(name).read_text() for name in names} == {"old"}


def test_the_software_that_wrote_a_file_gets_no_note(cli):
    exif = Image.Exif()
    exif[305] = "Acme 1.0"
    tifffile.imwrite("in.tif", noise((6, 7)), software="Acme 1.0", metadata=None)
    Image.fromarray(noise((6, 7))).save("in.jpg", exif=exif)
    text = PngImagePlugin.PngInfo()
    text.add_text("Software", "Acme 1.0")
    Image.fromarray(noise((6, 7))).save("in.png", pnginfo=text)
    for name in ("in.tif", "in.jpg", "in.png"):
        assert "Note" not in cli(f"apply dilation {name} out.npy --element box:1 --force")
