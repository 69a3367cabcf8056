from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import stridewise as sw

data = pytest.importorskip("skimage.data")


def test_demo(cli):
    Path("demo.png").write_text("precious")
    assert "It is the hidden element" in cli("demo")
    assert Image.open("demo-2.png").width > 1000 and Path("demo.png").read_text() == "precious"


def test_apply_reproduces_what_learn_found(cli):
    before = data.chelsea()[:200, :200]
    after = sw.erosion(before[None], np.array([[[0, 3, 1], [-5, 0, 0]], [[-np.inf] * 3, [-2, -4, -1]]]))[0]
    Image.fromarray(before).save("before.png"), Image.fromarray(after).save("after.tif")
    assert "Held-out error: 0 " in cli(
        "learn before.png after.tif --op erosion --max-size 3 -o found.npy --plot fit.svg"
    )
    assert np.load("found.npy").shape == (3, 3, 3) and Path("fit.svg").stat().st_size
    cli("apply erosion before.png again.png --element found.npy")
    assert np.array_equal(Image.open("again.png"), after)


def test_bad_images(cli):
    Image.fromarray(data.camera()).save("a.png")
    Image.fromarray(data.camera()[1:]).save("short.png")
    Image.fromarray(data.camera().astype(np.uint16)).save("deep.png")
    Path("cut.png").write_bytes(Path("a.png").read_bytes()[:5000])
    Path("text.png").write_text("hello")
    np.save("stack.npy", np.zeros((9, 9, 9)))
    for rest, cause in [
        ("gone.png", "gone.png: No such file"),
        ("cut.png", "truncated"),
        ("text.png", "not a PNG"),
        ("short.png", "must match"),
        ("deep.png", "uint16"),
        ("stack.npy", "single 2-D image"),
        ("a.png --op blur", "op must be"),
        ("a.png -o a.png", "already uses"),
        ("a.png -o nowhere/e.npy", "not a writable folder"),
        ("a.png --plot fit.doc", "--plot"),
    ]:
        cli.refuses(f"learn a.png {rest}", cause)
    assert not Path("element.npy").exists()


def test_a_poor_fit_says_what_to_try(cli):
    before = data.gravel()[:100, :100]
    (
        np.save("before.npy", before),
        np.save("after.npy", sw.closing(before[None, ..., None], np.ones((3, 3), bool))[0, ..., 0]),
    )
    poor = cli("learn before.npy after.npy --op erosion --max-size 3")
    assert "The fit is poor" in poor and "Try --op auto or --max-size 7" in poor
    good = cli("learn before.npy after.npy --op auto --max-size 3")
    assert (
        "3x3 closing" in good and "error: 0 " in good and "doing nothing gives" in good and "poor" not in good
    )


@pytest.mark.parametrize(("op", "void"), [("dilation", np.nan), ("erosion", -9999), ("opening", -9999)])
def test_voids_are_left_out_of_a_fit(cli, op, void):
    element = np.array([[-np.inf, -3, -np.inf], [-5, 0, -1], [-np.inf, -2, -8]])
    before = np.float32(data.gravel()[:60, :60])
    before[np.random.default_rng(0).random(before.shape) < 0.01] = np.nan
    after = getattr(sw, op)(before[None, ..., None], element, nan_policy="keep")[0, ..., 0]
    for name, image in (("before.tif", before), ("after.tif", after)):
        pixels = image if np.isnan(void) else np.int16(np.nan_to_num(image, nan=void))
        tags = [] if np.isnan(void) else [(42113, "s", 0, str(void), True)]
        tifffile.imwrite(name, pixels, imagej=True, extratags=tags)
    assert "poor" not in cli(f"learn before.tif after.tif --op {op} --max-size 3")
    np.testing.assert_allclose(np.load("element.npy")[..., 0], element, atol=0.01)


def test_a_pair_of_voids_is_refused(cli):
    np.save("in.npy", np.full((30, 30), np.nan))
    cli.refuses("learn in.npy in.npy", "nearly all voids")
