"""`stridewise learn` and `stridewise demo`."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from ..errors import InvalidArgumentError, _import_extra
from ..ops import fitting, morphology
from ..runtime.files import replacing
from .formats import open_image
from .terminal import PATH, check_array_destination, check_destination, progress_bar

_POOR_SHARE = 0.5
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


def _read_plane(path: Path) -> np.ndarray:
    """An image as [height, width, channels], without alpha."""
    image = open_image(path)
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
    pixels = np.moveaxis(image.read(image.whole), kept, range(len(kept)))
    pixels = pixels.reshape(*pixels.shape[:2], -1).astype(image.dtype)
    return pixels[..., :-1] if image.has_alpha else pixels


def _new_figure(path: Path) -> Any:
    figure = _import_extra("matplotlib.figure", "demo").Figure(figsize=(15, 3.2), layout="constrained")
    if path.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise InvalidArgumentError(
            f"--plot is {path}; it must end in a picture's suffix, such as .png or .svg"
        )
    return figure


def _draw(figure: Any, before: np.ndarray, after: np.ndarray, fit: fitting.Fit) -> None:
    *pictures, heights, curve = figure.subplots(1, 5)
    low = float(min(before.min(), after.min()))
    high = float(max(before.max(), after.max()))
    fitted = getattr(morphology, str(fit.op))(before[None], fit.element)[0]
    for axes, title, image in zip(pictures, ("before", "after", f"fitted {fit.op}"), (before, after, fitted)):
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
        "The fit is poor: it leaves more than half of that error. "
        + (f"Try {' or '.join(tries)}. " if tries else "")
        + "Check that AFTER is BEFORE after one such filter, with no resizing, shift, change of contrast or "
        "strong noise."
    )


def _fit(
    before: np.ndarray,
    after: np.ndarray,
    op: str,
    max_size: int,
    seed: int,
    output: Path | None,
    plot: Path | None,
) -> np.ndarray:
    figure = plot and _new_figure(plot)
    with progress_bar("Fitting") as progress:
        fit = fitting.fit(before, after, op, max_size, seed, progress)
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
    if not fit.held_out_error <= _POOR_SHARE * fit.baseline_error:
        print(_advice(op, max_size))
    if output:
        with replacing(output) as draft, draft.open("wb") as file:
            np.save(file, fit.element)
        print(f"Wrote {output}")
    if plot and figure:
        _draw(figure, before, after, fit)
        with replacing(plot) as draft:
            figure.savefig(draft, dpi=90)
        print(f"Wrote {plot}")
    return fit.element


@click.command()
@click.argument("before", type=PATH)
@click.argument("after", type=PATH)
@click.option("--op", default="dilation", help="dilation, erosion, opening or closing; auto tries all four.")
@click.option("--max-size", default=7, help="Odd sizes up to this one are tried.")
@click.option("--output", "-o", type=PATH, default="element.npy", help="Where the element goes.")
@click.option("--plot", type=PATH, help="Draw the images, the fit, the element and the loss here.")
@click.option("--seed", default=0, help="Chooses the part that is held out.")
def learn(
    before: Path, after: Path, op: str, max_size: int, output: Path, plot: Path | None, seed: int
) -> None:
    """Recover the structuring element that turns BEFORE into AFTER.

    Both are 2-D images of one shape, grey or in colour. The element is height by width by channels.

    Example: stridewise learn before.png after.png --op auto -o element.npy
    """
    check_array_destination(output, ".npy", before, after)
    if plot:
        check_destination(plot, before, after, output)
    first = _read_plane(before)
    second = _read_plane(after)
    if first.shape != second.shape or (first.dtype != second.dtype and second.dtype.kind != "f"):
        raise InvalidArgumentError(
            f"{after} is {second.dtype} of shape {second.shape}; it must match {before}, "
            f"{first.dtype} of shape {first.shape}"
        )
    _fit(first, second, op, max_size, seed, output, plot)


@click.command()
@click.option("--plot", type=PATH, default="demo.png", help="Where the picture goes.")
@click.option("--output", "-o", type=PATH, help="Also save the element here.")
def demo(plot: Path, output: Path | None) -> None:
    """Hide an element in a photograph, add noise, and recover it.

    Example: stridewise demo --plot demo.png
    """
    check_destination(plot)
    if output:
        check_array_destination(output, ".npy", plot)
    before = _import_extra("skimage.data", "demo").camera()[..., None]
    noise = np.random.default_rng(0).normal(0, _DEMO_NOISE, before.shape)
    dilated = morphology.dilation(before[None], _DEMO_ELEMENT)[0]
    after = (dilated + noise).round().clip(0, 255).astype(np.uint8)
    print(
        "scikit-image's camera photograph (CC0), dilated by a hidden element, with noise of "
        f"{_DEMO_NOISE} grey levels."
    )
    element = _fit(before, after, "dilation", 7, 0, output, plot)
    print(
        f"It {'is' if np.array_equal(element[..., 0], _DEMO_ELEMENT) else 'is not'} the hidden "
        "element, tap for tap."
    )
