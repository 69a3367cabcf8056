"""The code in the README, the docs and the examples runs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

pytestmark = pytest.mark.very_slow

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def run(folder, *command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, cwd=folder, env={**os.environ, "PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path):
    text, pixels = page.read_text("utf-8"), np.random.default_rng(0).integers(0, 255, (3, 96, 96), np.uint8)
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists()
    Image.fromarray(np.dstack(pixels)).save(tmp_path / "before.png")
    for name in ("stack.tif", "stack.ome.tif"):
        tifffile.imwrite(tmp_path / name, pixels, photometric="minisblack", metadata={"axes": "ZYX"})
    np.save(tmp_path / "x.npy", np.ones((1, 8, 8, 3), np.float32))
    run(tmp_path, sys.executable, "-c", "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)))
    for command in re.findall(r"^stridewise .*", text, re.MULTILINE):
        run(tmp_path, *command.split())


@pytest.mark.release
def test_graph_training(tmp_path):
    assert float(run(tmp_path, sys.executable, ROOT / "examples/graph_training.py").split()[-1]) < 0.002


@pytest.mark.release
def test_a_scipy_script_finds_the_same_stones_with_our_import(tmp_path):
    scipy, ours, _ = run(tmp_path, sys.executable, ROOT / "examples/separate_objects.py").splitlines()
    assert scipy.split()[-2] == ours.split()[-2] and (tmp_path / "stones.png").exists()


@pytest.mark.release
def test_both_networks_beat_both_filters_on_held_out_photographs(tmp_path):
    _, *rows = run(tmp_path, sys.executable, ROOT / "examples/remove_streaks.py").splitlines()
    scores = np.array([row.split()[1:] for row in rows], float)
    assert (scores[:, 3:].min(axis=1) > scores[:, :3].max(axis=1)).all()


@pytest.mark.skipif(sys.platform != "linux", reason="measures resident memory")
@pytest.mark.release
def test_a_volume_four_times_the_cap(tmp_path):
    assert "1024 MiB in" in run(tmp_path, sys.executable, ROOT / "examples/large_volume.py", "256")


@pytest.mark.release
def test_the_terrain_loses_its_spikes_and_keeps_its_place(tmp_path):
    before, after = map(float, run(tmp_path, sys.executable, ROOT / "examples/clean_terrain.py").split()[-2:])
    assert after < before / 3


@pytest.mark.release
def test_holes_in_cells_are_filled(tmp_path):
    assert int(run(tmp_path, sys.executable, ROOT / "examples/label_cells.py").split()[1]) > 0


@pytest.mark.release
def test_an_unchanged_script_finds_the_same_spots(tmp_path):
    script = ROOT / "examples/unchanged_script.py"
    plain, ours = (
        run(tmp_path, sys.executable, *flags, script) for flags in ([], ["-m", "stridewise.accel"])
    )
    assert plain.split()[0] == ours.split()[0] != "0"


@pytest.mark.release
def test_the_script_draws_every_picture_of_the_tutorial(tmp_path):
    run(tmp_path, sys.executable, ROOT / "docs/figures/draw_tutorial.py", tmp_path)
    shown = re.findall(r"figures/(\w+\.png)", (ROOT / "docs/tutorial.md").read_text("utf-8"))
    assert sorted(shown) == sorted(path.name for path in tmp_path.glob("*.png"))
