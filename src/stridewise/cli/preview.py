"""`--preview`: the middle plane, before and after, each with a caption."""

from pathlib import Path

import numpy as np

from ..geometry.regions import Index
from .formats.image import WHITE_IS_ZERO, Block, Image
from .meaning import voids_in
from .outputs import replacing_image

_LONGEST, _SHORTEST = 800, 320  # a panel's longer side, in pixels
_GAP = 12
_CAPTION_HEIGHT = 24
_LONGEST_NAME = 24  # of a chain whose caption fits the narrowest panel
_PERCENTILES = (0.5, 99.5)
_VOID_COLOUR = (40, 60, 140)


def _middle(image: Image) -> Index:
    step = -(-max(image.size_of("Y"), image.size_of("X")) // _LONGEST)
    parts = {axis: slice(0, image.size_of(axis), 1 if axis == "S" else step) for axis in "YXS"}
    return tuple(
        parts.get(axis, slice(size // 2, size // 2 + 1, 1))
        for size, axis in zip(image.shape, image.axes, strict=True)
    )


def _shown_range(values: np.ndarray) -> tuple[float, float]:
    """Percentiles, so that hot pixels do not turn all else black. A flat background is left out."""
    if not values.size:
        return 0, 0
    low, high = np.percentile(values, _PERCENTILES, method="nearest").tolist()
    if low == high and (values > high).any():
        return low, float(np.percentile(values[values > high], _PERCENTILES[1], method="nearest"))
    return (values.min().item(), high) if low == high else (low, high)


def _in_greys(plane: np.ndarray, image: Image) -> tuple[np.ndarray, str]:
    low, high = _shown_range(plane[np.isfinite(plane)])
    shares = np.nan_to_num((plane - low) / (high - low or 1)).clip(0, 1)
    shares = 1 - shares if image.colour == WHITE_IS_ZERO else shares
    return np.broadcast_to(shares * 255, (*plane.shape[:2], 3)), f"{low:.5g} to {high:.5g}"


def _in_label_colours(plane: np.ndarray, image: Image) -> tuple[np.ndarray, str]:
    labels = np.nan_to_num(plane[..., 0])
    if image.palette is not None:
        colours = image.palette.take(labels.astype(np.intp), axis=0, mode="clip") >> 8
    else:  # steps of the golden angle around a wheel of hues keep neighbouring numbers apart
        hues = labels[..., None] * 2.39996 + np.array([0, 2, 4]) * np.pi / 3
        colours = np.where(labels[..., None] == 0, 0, 160 + 95 * np.cos(hues))
    return colours, f"{np.count_nonzero(np.unique(labels))} labels"


def _panel(image: Image, pixels: np.ndarray, shows_labels: bool) -> tuple[np.ndarray, str]:
    """The RGB pixels of a plane of floats whose voids are NaN, and the words for its range."""
    plane = image.plane_first(pixels)
    plane = plane.reshape(*plane.shape[:2], -1) if "Y" in image.axes else plane[None, :, None]
    plane = plane[..., : 3 if image.samples >= 3 else 1]
    is_labelled = shows_labels and image.samples == 1
    colours, words = (_in_label_colours if is_labelled else _in_greys)(plane, image)
    colours = np.where(np.isnan(plane).all(axis=-1, keepdims=True), _VOID_COLOUR, colours)
    return colours.round().astype(np.uint8), words


class Preview:
    """Takes the result's plane from the blocks as they pass, whatever its format makes of the axes."""

    def __init__(self, source: Image, result: Image, takes_labels: bool, gives_labels: bool) -> None:
        pixels = source.read(_middle(source))
        voids = voids_in(source, _middle(source), pixels)
        self._before = _panel(
            source, np.where(False if voids is None else voids, np.nan, pixels.astype(float)), takes_labels
        )
        self._result = result
        self._shows_labels = gives_labels
        self._coordinates = [np.arange(part.start, part.stop, part.step) for part in _middle(result)]
        self._pixels = np.zeros([len(coordinates) for coordinates in self._coordinates])

    def collect(self, block: Block) -> Block:
        parts = list(zip(self._coordinates, block.region, strict=True))
        inside = [(coordinates >= part.start) & (coordinates < part.stop) for coordinates, part in parts]
        picks = np.ix_(
            *[coordinates[kept] - part.start for (coordinates, part), kept in zip(parts, inside, strict=True)]
        )
        pixels = block.pixels[picks]
        voids = pixels == self._result.nodata if block.voids is None else block.voids[picks]
        self._pixels[np.ix_(*inside)] = np.where(voids, np.nan, pixels.astype(float))
        return block

    def draw(self, path: Path, op: str) -> None:
        from PIL import Image as Pillow
        from PIL import ImageDraw

        after = op if len(op) <= _LONGEST_NAME else "after"
        panels = {"before": self._before, after: _panel(self._result, self._pixels, self._shows_labels)}
        rows, columns, _ = self._before[0].shape
        zoom = max(_SHORTEST // max(rows, columns), 1)
        width = max(columns * zoom, _SHORTEST)
        page = Pillow.new("RGB", (2 * width + _GAP, rows * zoom + _CAPTION_HEIGHT), "white")
        for number, (name, (colours, words)) in enumerate(panels.items()):
            left = number * (width + _GAP)
            page.paste(Pillow.fromarray(colours.repeat(zoom, 0).repeat(zoom, 1)), (left, _CAPTION_HEIGHT))
            ImageDraw.Draw(page).text((left + 2, 4), f"{name}: {words}", "black", font_size=14)
        with replacing_image(path) as draft:
            page.save(draft)
