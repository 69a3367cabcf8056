"""`stridewise learn` and `stridewise demo`."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from ..common.files import replacing
from ..errors import InvalidArgumentError
from ..ops import fitting, morphology
from ..ops.fitting import Pair
from ..runtime.lazy import import_extra
from .formats import open_image
from .meaning import as_shown, voids_in, with_nodata, zero_is_background
from .options import BLOCK_MEMORY
from .outputs import check_array_destination, check_destination, default_path, replacing_image
from .terminal import PATH, progress_bar, say

_POOR_FIT_RATIO = 0.5
_DEMO_NOISE = 2
_DEMO_ELEMENT = np.array(
    [
        [-np.inf, -np.inf, -18, -np.inf, -np.inf],
        [-np.inf, -12, -4, -10, -24],
        [-20, -6, 0, -2, -np.inf],
        [-np.inf, -14, -8, -np.inf, -np.inf],
        [-np.inf, -26, -np.inf, -np.inf, -np.inf],
    ]
)


def _read_plane(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """An image and its voids, as [height, width, channels], without alpha."""
    image = as_shown(with_nodata(open_image(path), None))
    kept = [
        image.axes.find("Y"),
        image.axes.find("X"),
        *(i for i, a in enumerate(image.axes) if a in "SC" and image.shape[i] > 1),
    ]
    if (
        -1 in kept
        or len(kept) > 3
        or any(size > 1 for axis, size in enumerate(image.shape) if axis not in kept)
    ):
        raise InvalidArgumentError(
            f"{path} has shape {image.shape} (axes {image.axes}); it must be a single 2-D image"
        )
    pixels = image.read(image.whole)
    voids = None if zero_is_background(image, False, BLOCK_MEMORY) else voids_in(image, image.whole, pixels)

    def arranged(array: np.ndarray) -> np.ndarray:
        plane = np.moveaxis(array, kept, range(len(kept))).reshape(image.size_of("Y"), image.size_of("X"), -1)
        return plane[..., :-1] if image.has_alpha else plane

    return arranged(pixels), arranged(np.zeros(pixels.shape, bool) if voids is None else voids)


def _new_figure(path: Path) -> Any:
    figure = import_extra("matplotlib.figure", "demo").Figure(figsize=(15, 3.2), layout="constrained")
    if path.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise InvalidArgumentError(
            f"--plot is {path}; it must end in a picture's suffix, such as .png or .svg"
        )
    return figure


def _draw(figure: Any, pair: Pair, fit: fitting.Fit) -> None:
    *pictures, heights, curve = figure.subplots(1, 5)
    before = np.where(pair.before_voids, np.nan, pair.before)
    after = np.where(pair.after_voids, np.nan, pair.after)
    low, high = float(np.nanmin([before, after])), float(np.nanmax([before, after]))
    fitted = fitting.filtered(str(fit.op), pair.before, pair.before_voids, fit.element)
    titles = "before", "after", f"fitted {fit.op}"
    for axes, title, image in zip(pictures, titles, (before, after, fitted), strict=True):
        shown = ((image.astype(float) - low) / (high - low or 1)).clip(0, 1)
        axes.imshow(shown if shown.shape[2] == 3 else shown[..., 0], cmap="gray", vmin=0, vmax=1)
        axes.set(title=title, xticks=[], yticks=[])
    element = np.hstack(list(np.moveaxis(fit.element, 2, 0)))
    heights.imshow(np.ma.masked_invalid(element), cmap="summer")
    for (row, column), height in np.ndenumerate(element if element.shape[1] <= 11 else []):
        heights.text(column, row, f"{height:.3g}" if height > -np.inf else "", ha="center", va="center")
    heights.set(
        title="element, channel by channel" if before.shape[2] > 1 else "element", xticks=[], yticks=[]
    )
    curve.plot(fit.losses)
    curve.set(title="training loss", xlabel="step", yscale="log" if fit.losses.min() > 0 else "symlog")


def _advice(op: str, max_size: int) -> str:
    tries = []
    if op != "auto":
        tries.append("--op auto")
    if max_size + 4 <= fitting.LARGEST_SIZE:
        tries.append(f"--max-size {max_size + 4}")
    return (
        "The fit is poor: it leaves more than half of the error of doing nothing. "
        + (f"Try {' or '.join(tries)}. " if tries else "")
        + "Check that AFTER is BEFORE after one such filter, with no resizing, shift, change of contrast or "
        "strong noise."
    )


def _check_outputs(output: Path | None, plot: Path | None, force: bool, *inputs: Path) -> None:
    if output:
        check_array_destination(output, ".npy", force, *inputs)
    if plot:
        check_destination(plot, force, *inputs, *filter(None, [output]))


def _fit(
    pair: Pair, op: str, max_size: int, seed: int, output: Path | None, plot: Path | None, force: bool
) -> np.ndarray:
    figure = plot and _new_figure(plot)
    with progress_bar("Fitting") as progress:
        fit = fitting.fit(pair, op, max_size, seed, progress)
    print(f"Learned a {len(fit.element)}x{len(fit.element)} {fit.op} element (a dot is an absent tap):")
    for channel, plane in enumerate(np.moveaxis(fit.element, 2, 0)):
        if fit.element.shape[2] > 1:
            print(f"channel {channel}")
        for row in plane:
            print("".join(f" {height:7.5g}" if height > -np.inf else f"{'.':>8}" for height in row))
        print()
    print(
        f"Held-out error: {fit.held_out_error:.3g} (root mean square, in the image's units); "
        f"doing nothing gives {fit.baseline_error:.3g}"
    )
    if not fit.held_out_error <= _POOR_FIT_RATIO * fit.baseline_error:
        print(_advice(op, max_size))
    _check_outputs(output, plot, force)  # they may have appeared meanwhile
    if output:
        with replacing(output) as draft, draft.open("wb") as file:
            np.save(file, fit.element)
        say(f"Wrote {output}")
    if plot and figure:
        _draw(figure, pair, fit)
        with replacing_image(plot) as draft:
            figure.savefig(draft, dpi=90)
        say(f"Wrote {plot}")
    return fit.element


@click.command()
@click.argument("before", type=PATH)
@click.argument("after", type=PATH)
@click.option("--op", default="dilation", help="dilation, erosion, opening or closing; auto tries all four.")
@click.option("--max-size", default=7, help="The largest element size to try. Only odd sizes are tried.")
@click.option(
    "--output",
    "-o",
    type=PATH,
    help="Where the element goes; by default element.npy, or a numbered name if that exists.",
)
@click.option("--plot", type=PATH, help="Draw the images, the fit, the element and the loss to this file.")
@click.option("--seed", default=0, help="The random seed that chooses the held-out pixels.")
@click.option("--force", is_flag=True, help="Replace the outputs if they exist.")
def learn(
    before: Path,
    after: Path,
    op: str,
    max_size: int,
    output: Path | None,
    plot: Path | None,
    seed: int,
    force: bool,
) -> None:
    """Recover the structuring element that turns BEFORE into AFTER.

    Both are 2-D images of one shape, grey or in colour. The element is height by width by channels.

    Example: stridewise learn before.png after.png --op auto -o element.npy
    """
    output = output or default_path("element.npy", force)
    _check_outputs(output, plot, force, before, after)
    first, first_voids = _read_plane(before)
    second, second_voids = _read_plane(after)
    if first.shape != second.shape or (first.dtype != second.dtype and second.dtype.kind != "f"):
        raise InvalidArgumentError(
            f"{after} is {second.dtype} of shape {second.shape}; it must match {before}, "
            f"{first.dtype} of shape {first.shape}"
        )
    _fit(
        fitting.checked_pair(first, second, first_voids, second_voids),
        op,
        max_size,
        seed,
        output,
        plot,
        force,
    )


@click.command()
@click.option(
    "--plot",
    type=PATH,
    help="Where the picture goes; by default demo.png, or a numbered name if that exists.",
)
@click.option("--output", "-o", type=PATH, help="Also save the element to this .npy file.")
@click.option("--force", is_flag=True, help="Replace the outputs if they exist.")
def demo(plot: Path | None, output: Path | None, force: bool) -> None:
    """Dilate a photograph by a hidden element, add noise, and recover the element.

    Example: stridewise demo --plot demo.png
    """
    plot = plot or default_path("demo.png", force)
    _check_outputs(output, plot, force)
    before = import_extra("skimage.data", "demo").camera()[..., None]
    noise = np.random.default_rng(0).normal(0, _DEMO_NOISE, before.shape)
    dilated = morphology.dilation(before[None], _DEMO_ELEMENT)[0]
    after = (dilated + noise).round().clip(0, 255).astype(np.uint8)
    print(
        "scikit-image's camera photograph (CC0), dilated by a hidden element, with noise of "
        f"{_DEMO_NOISE} grey levels."
    )
    element = _fit(fitting.checked_pair(before, after), "dilation", 7, 0, output, plot, force)
    print(
        f"It {'is' if np.array_equal(element[..., 0], _DEMO_ELEMENT) else 'is not'} the hidden "
        "element, tap for tap."
    )
