"""Several files and folders, and the preview."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import stridewise as sw
from stridewise.common import files
from stridewise.runtime import workers
from tests.cases import assert_same
from tests.cli.test_apply import dilated, noise

X = noise((6, 7))


@pytest.fixture
def folder(cli):
    Path("in").mkdir()
    np.save("in/a.npy", X)
    Image.fromarray(X).save("in/b.png")
    Path("in/notes.txt").touch()


def test_a_folder_can_be_finished_in_another_format(cli, folder):
    cli("apply dilation in/a.npy out --to .tif --element box:1")
    Path("out/a.tif").write_text("done before")
    text = cli("apply dilation in out --to tif --skip-existing --element box:1")
    assert "Filtered 1 of 2" in text and "a.tif" in text and "notes.txt" in text
    assert Path("out/a.tif").read_text() == "done before"
    assert_same(tifffile.imread("out/b.tif"), dilated(X))


def test_several_files_as_a_shell_expands_them(cli, folder):
    assert "notes.txt" in cli("apply dilation in/a.npy in/b.png in/notes.txt out --element box:1")
    assert sorted(os.listdir("out")) == ["a.npy", "b.png"]
    cli("apply dilation in/a.npy out --element box:1 --force")
    code, _, error = cli.run("apply dilation in/a.npy in/missing.png out --element box:1 --force")
    assert code == 1 and "missing.png" in error


def test_refused(cli, folder):
    np.save("in/b.npy", X)
    for options, cause in [
        ("in out --to .tif", "would both be written to"),
        ("in out --preview look.png", "--preview is for one image"),
        ("in out --to .bmp", "--to is"),
        ("in out --force --skip-existing", "at most one"),
        ("in/a.npy in/b.npy out.npy", "OUTPUT must be"),
        ("in/a.npy in/b.npy in --force", "holds the input"),
    ]:
        cli.refuses(f"apply dilation {options} --element box:1", cause)
    assert not Path("out").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="a link needs rights there")
def test_links(cli, folder):
    Path("in/loop.tif").symlink_to("loop.tif")
    code, out, error = cli.run("apply dilation in out --element box:1")
    assert code == 1 and "loop.tif" in error and "Filtered 2 of 3" in out
    Path("alias").symlink_to("in")
    cli.refuses("apply dilation in alias --element box:1 --force", "holds the input")


def test_one_folder_under_two_names_is_the_same(cli, folder, monkeypatch):
    """That is what `Images` and `images` are on macOS, whose `realpath` keeps their case."""
    Path("IN").mkdir(exist_ok=True)
    monkeypatch.setattr(Path, "samefile", lambda a, b: str(a.absolute()).lower() == str(b.absolute()).lower())
    cli.refuses("apply dilation in IN --element box:1 --force", "holds the input")


@pytest.mark.slow
@pytest.mark.windows
def test_a_name_that_the_terminal_cannot_spell(folder):
    np.save("in/a_5μm.npy", X)
    command = [sys.executable, "-m", "stridewise", "apply", "dilation", "in", "out", "--element", "box:1"]
    done = subprocess.run(
        command, input=b"", capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert done.returncode == 0 and b"Filtered 3 of 3" in done.stdout


def test_a_draft_that_cannot_be_made_fails_at_once_and_names_the_file(cli):
    with pytest.raises(OSError, match=r"out\.npy'"), files.replacing("missing/out.npy"):
        pass


def test_an_element_file_is_not_kept_open(cli, folder):
    np.save("element.npy", np.ones((3, 3), bool))
    cli("apply dilation in/a.npy element.npy --element element.npy --force")
    assert_same(np.load("element.npy"), dilated(X))


def test_threads_and_version(cli, folder, monkeypatch):
    monkeypatch.setattr(workers, "_count", 1)
    cli("apply dilation in/a.npy out.npy --element box:1 --threads 3")
    assert sw.get_num_threads() == 3 and cli("--version") == f"stridewise {sw.__version__}\n"


def panels(name):
    page = np.asarray(Image.open(name))[24:]
    assert (page[:, 320:332] == 255).all()
    return page[:, :320], page[:, 332:]


def test_a_hot_pixel_does_not_turn_a_preview_black(cli):
    x = noise((80, 80)).astype("u2")
    x[3, 3] = 65535
    np.save("in.npy", x)
    cli("apply closing in.npy out.npy --element box:1 --preview look.png")
    assert all(100 < panel.mean() < 220 for panel in panels("look.png"))
    assert np.asarray(Image.open("look.png"))[:24].min() < 99  # the captions


def test_a_preview_shows_labels_in_colour(cli):
    np.save("in.npy", np.arange(4, dtype="u1").repeat(20) * np.ones((80, 1), "u1"))
    cli("apply erode-labels in.npy out.npy --preview look.png")
    for panel in panels("look.png"):
        background, *colours = map(tuple, panel[100, 40::80].tolist())
        assert (
            background == (0, 0, 0)
            and len(set(colours)) == 3
            and all(len(set(colour)) > 1 for colour in colours)
        )


def test_the_last_line_is_short_and_counts_no_sidecars(cli, folder):
    for number in range(30):
        Path(f"in/notes on the sample {number}.txt").touch()
    Path("in/b.png.ovr").touch()
    last = cli("apply dilation in out --element box:1").splitlines()[-1]
    assert len(last) < 200 and "skipped 31 with" in last
