"""The options of `stridewise apply`, as a `Job`."""

import math
import re
from pathlib import Path

import numpy as np

from .. import elements
from ..checks import choice
from ..engine.recipes import recipe_for
from ..errors import InvalidArgumentError
from ..files import load_array
from ..geometry.windows import Window
from .formats.image import Image
from .jobs import Job

_OPS = {
    "dilation": "dilation",
    "erosion": "erosion",
    "opening": "opening",
    "closing": "closing",
    "top-hat": "top_hat",
    "black-hat": "black_hat",
    "gradient": "morphological_gradient",
}
_BACKGROUND = "subtract-background"
OP_NAMES = (*_OPS, _BACKGROUND)
_SHAPES = ("disk", "ball", "box", "diamond", "paraboloid")


def _parse_axes(text: str, image: Image) -> list[int]:
    names = re.findall(r"-?\d+|[^\s,]", text.upper())
    letters = image.axes
    if "Z" not in letters:  # the unnamed axis nearest to Y serves as Z
        letters = re.sub(r"[QI](?!.*[QI])", "Z", letters)
    rank = len(letters)
    axes = [
        int(n) % rank if n.lstrip("-").isdigit() and -rank <= int(n) < rank else letters.find(n)
        for n in names
    ]
    if (
        not 1 <= len(axes) <= 3
        or -1 in axes
        or len(set(axes)) < len(axes)
        or letters.find("S") in axes[: 3 * image.has_alpha]
    ):
        raise InvalidArgumentError(
            f"--axes is {text!r}; it must name one to three axes, by letter or by number, of the "
            f"image's {letters} (shape {image.shape})"
        )
    return axes


def _parse_shape(text: str, rank: int) -> tuple[str, list[float]]:
    name, _, numbers = text.strip().lower().partition(":")
    try:
        radii = [float(number) for number in re.split("[,x]", numbers)]
    except ValueError:
        radii = []
    if name not in _SHAPES or len(radii) not in (1, rank) or not all(0 <= radius < 2**31 for radius in radii):
        raise InvalidArgumentError(
            f"--element is {text!r}; it must be a .npy file, or SHAPE:RADIUS with one radius or one "
            "for each of "
            f"the {rank} filtered axes. The shapes are {', '.join(_SHAPES)}"
        )
    return name, radii * (rank // len(radii))


def _make_element(name: str, radii: list[float]) -> np.ndarray:
    if name == "box":
        return elements.box([2 * int(radius) + 1 for radius in radii])
    if name in ("disk", "ball"):
        return elements.ball([0] * (3 - len(radii)) + radii)[(0,) * (3 - len(radii))]
    return getattr(elements, name)(radii)


def _check_fits(text: str, shape: tuple[int, ...], image: Image, rank: int, channel_axes: list[int]) -> None:
    """In the terms of the command line: the op's own check would speak of a block that nobody passed."""
    channels = 1
    if channel_axes:
        channels = image.shape[channel_axes[0]] - (image.has_alpha and image.axes[channel_axes[0]] == "S")
    if len(shape) < rank or shape[rank:] not in ((), (1,), (channels,)):
        raise InvalidArgumentError(
            f"--element {text} has shape {shape}; it must have the {rank} axes that --axes names, then "
            f"optionally the image's channels, of which there are {channels} (shape {image.shape}, "
            f"axes {image.axes})"
        )


def parse_bytes(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([KMGT])(?:I?B)?", text.strip().upper())
    if not match:
        raise InvalidArgumentError(f"--memory is {text!r}; it must be a size such as 500M or 4G")
    return int(float(match[1]) * 1024 ** (1 + "KMGT".index(match[2])))


def parse_job(image: Image, op: str, element_text: str, axes_text: str) -> Job:
    op, axes = choice("OP", op.lower().replace("_", "-"), OP_NAMES), _parse_axes(axes_text, image)
    channels = [i for letter in "SC" if (i := image.axes.find(letter)) not in (-1, *axes)]
    element, radius, rank = None, 0.0, len(axes)
    if op == _BACKGROUND:
        name, radii = _parse_shape(element_text, rank) if ":" in element_text else ("", [])
        if name not in ("disk", "ball") or len(set(radii)) > 1:
            raise InvalidArgumentError(f"--element is {element_text!r}; {op} needs one radius, as in ball:25")
        radius, reach = radii[0], (math.ceil(radii[0]),) * rank
    else:
        is_file = element_text.lower().endswith(".npy") or Path(element_text).is_file()
        element = (
            np.array(load_array(element_text))
            if is_file
            else _make_element(*_parse_shape(element_text, rank))
        )
        _check_fits(element_text, element.shape, image, rank, channels)
        op = _OPS[op]
        reach = recipe_for(op, Window(element.shape[:rank], (1,) * rank, (1,) * rank, "SAME")).reach()
    has_own_channels = element is not None and element.ndim > rank and element.shape[-1] > 1
    channel_axis = channels[0] if channels and (has_own_channels or image.axes[channels[0]] == "S") else None
    halo = tuple(dict(zip(axes, reach)).get(axis, 0) for axis in range(len(image.shape)))
    job = Job(image, op, axes, channel_axis, element, radius, halo)
    job.check()
    return job
