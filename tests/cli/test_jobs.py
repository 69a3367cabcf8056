"""Folders, chains, the ops on whole axes, and what a command may replace."""

import errno
import os
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from stridewise import elements
from tests.cases import assert_same
from tests.cli.test_apply import dilate, dilated, noise, scipy, zarr


def test_a_folder_goes_on_past_a_bad_file(cli):
    Path("in/sub").mkdir(parents=True)
    Image.fromarray(x := noise((6, 7))).save("in/a.PNG")
    Path("in/b.tif").write_bytes(b"II*\0"), Path("in/notes.txt").touch(), np.save("in/sub/ü.npy", x)
    code, out, errors = cli.run("apply dilation in in/out --element box:1")
    assert code == 1 and "b.tif" in errors.splitlines()[0] and "Filtered 2 of 3" in out and "skipped 1" in out
    assert sorted(os.listdir("in/out")) == ["a.PNG", "sub"]
    assert_same(np.load("in/out/sub/ü.npy"), dilated(x))
    Path("in/b.tif").unlink()
    assert "Filtered 2 of 2" in cli("apply dilation in in/out --element box:1 --force")
    cli.refuses("apply dilation in in --element box:1 --force", "holds the input")
    cli.refuses("apply dilation in out.tif --element box:1", "OUTPUT must be a folder")


def test_a_chain_in_blocks_with_a_line(cli):
    np.save("in.npy", x := noise((60, 70)))
    assert "along YX" in cli("apply opening,closing in.npy out.npy --element line:5@45 --memory 20K")
    line = elements.line(5, angle=45)
    for function, fill in (
        (scipy.grey_erosion, 255),
        *[(scipy.grey_dilation, 0)] * 2,
        (scipy.grey_erosion, 255),
    ):
        x = function(x, footprint=line, mode="constant", cval=fill)
    assert_same(np.load("out.npy"), x)


def test_ops_on_whole_axes(cli):
    from skimage.morphology import reconstruction

    np.save("mask.npy", mask := noise((5, 20, 21)) > 70), np.save("in.npy", x := noise((5, 20, 21)))
    cli("apply fill-holes mask.npy filled.npy --axes YX --memory 20K")
    assert_same(np.load("filled.npy"), np.stack(list(map(scipy.binary_fill_holes, mask))))
    cli("apply distance mask.npy far.npy --axes ZYX")
    assert_same(np.load("far.npy"), scipy.distance_transform_edt(mask).astype("f4"))
    cli("apply h-dome in.npy domes.npy --axes ZYX --height 30")
    assert_same(np.load("domes.npy"), (x - reconstruction(x - 30.0, x.astype(float))).astype("u1"))
    cli.refuses("apply distance mask.npy no.npy --axes ZYX --memory 10K", "needs the filtered axes whole")


@pytest.mark.parametrize(("dtype", "low"), [("u1", 0), ("i1", -128), ("f4", 0)])
def test_a_dome_may_end_below_the_lowest_number(cli, dtype, low):
    np.save("in.npy", (np.array([[0, 3, 1]]) + low).astype(dtype))
    cli("apply h-dome in.npy out.npy --height 10")
    assert np.load("out.npy").tolist() == [[7, 10, 8]]


def test_a_light_background_stays_light(cli):
    from skimage.restoration import rolling_ball

    np.save("in.npy", x := noise((20, 21)))
    cli("apply subtract-background in.npy out.npy --element ball:4 --light-background")
    assert_same(np.load("out.npy"), ~(~x - rolling_ball(~x, radius=4)))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("dilation", "needs --element"),
        ("h-dome", "needs --height"),
        ("h-dome --height 2.5", "a multiple of 1"),
        ("distance --element disk:1", "does not take it"),
        ("top-hat --element disk:1 --light-background", "does not take it"),
        ("opening, --element disk:1", "OP must be"),
        ("opening --element disk:2um", "has no pixel size"),
        ("opening --element disk:2parsec", "SHAPE:RADIUS"),
        ("opening --element line:3@north", "line:LENGTH@ANGLE"),
        ("opening --element disk:1 --nodata void", "a number, nan or none"),
        ("opening --element disk:1 --series 1", "holds one image"),
        ("opening --element disk:2000 --memory 10M", "too small for --element"),
    ],
)
def test_refused(cli, command, cause):
    np.save("in.npy", noise((30, 40)))
    op, _, options = command.partition(" ")
    cli.refuses(f"apply {op} in.npy out.npy {options}", cause)
    assert os.listdir() == ["in.npy"]


def test_only_the_named_image_is_replaced(cli):
    np.save("in.npy", x := noise((6, 7)))
    for name in "ab":
        zarr.open_group("both.zarr").create_array(name, data=x)
    cli.refuses("apply dilation in.npy both.zarr --element box:1 --force", "['a', 'b'], which would be lost")
    cli.refuses("apply dilation both.zarr out.npy --element box:1", "0: a; 1: b")
    assert_same(np.load(dilate(cli, "both.zarr", "out.npy", "--series 1")), dilated(x))
    Image.fromarray(x).save("photo.png"), Path("notes").write_text("precious")
    for name in ("photo.png", "notes"):
        cli.refuses(f"run graph.pb --fetch y -o {name}", "another kind of file")
        cli.refuses(f"learn in.npy in.npy -o {name}", "another kind of file")


@pytest.mark.skipif(sys.platform == "win32", reason="it has other permissions, and links need a privilege")
def test_a_link_keeps_its_own_format_and_a_file_its_permissions(cli):
    np.save("in.npy", noise((6, 7)))
    Path("real.jpg").touch(0o600), Path("link.png").symlink_to("real.jpg")
    assert Image.open(dilate(cli, "in.npy", "link.png")).format == "PNG"
    assert Path("link.png").is_symlink() and stat.S_IMODE(os.stat("real.jpg").st_mode) == 0o600


def test_a_file_system_that_cannot_reserve_space(cli, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.EOPNOTSUPP, "Operation not supported")

    monkeypatch.setattr(os, "posix_fallocate", unsupported, raising=False)
    np.save("in.npy", x := noise((6, 7)))
    assert_same(np.load(dilate(cli, "in.npy", "out.npy")), dilated(x))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="has no SIGHUP")
def test_a_hang_up_leaves_no_draft(tmp_path):
    np.save(tmp_path / "in.npy", noise((2000, 2000)))
    command = ["stridewise", "apply", "opening", "in.npy", "out.npy", "--element", "disk:1", "--memory", "2K"]
    process = subprocess.Popen(
        [sys.executable, "-m", *command],
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    )
    while process.poll() is None and not list(tmp_path.glob(".*.partial/*/*")):
        time.sleep(0.05)
    process.send_signal(signal.SIGHUP)
    assert process.wait() == 129 and os.listdir(tmp_path) == ["in.npy"]
