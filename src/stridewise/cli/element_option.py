"""`--element`: a shape with its radii, in pixels or in the file's units, or a `.npy` file."""

import math
import re
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np

from .. import elements
from ..common.files import load_array
from ..errors import InvalidArgumentError
from .formats.image import Image
from .formats.units import microns_in

_SHAPES = ("disk", "ball", "box", "diamond", "paraboloid", "line")
_LENGTH = re.compile(r"\s*((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*(\D*?)\s*")
_ANGLE = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)°?")
_DECIMAL_COMMA = re.compile(r"(?<![\d.])(\d+),(\d+)([^\d.,@]*)(?=$|[,@])")
BYTES_PER_TAP = 32  # to build an element, and to plan for it


class Length(NamedTuple):
    amount: float
    unit: str  # empty for pixels


class Shape(NamedTuple):
    text: str
    name: str
    lengths: list[Length]
    angle: float


def _refuse(text: str) -> NoReturn:
    raise InvalidArgumentError(
        f"--element is {text!r}; it must be a .npy file, line:LENGTH@ANGLE, or SHAPE:RADIUS with one "
        "radius or one for each filtered axis, such as disk:3, ball:1,5,5 or ball:2um. "
        f"The shapes are {', '.join(_SHAPES)}"
    )


def parse_lengths(text: str) -> list[Length]:
    """Numbers with commas between, each with a unit or none. Any other text gives an empty list."""
    matches = [_LENGTH.fullmatch(part) for part in re.split(r",|(?<!p)x", text.lower())]
    lengths = [Length(float(match[1]), match[2].removesuffix("px")) for match in matches if match]
    if len(lengths) < len(matches) or any(unit and not microns_in(unit) for _, unit in lengths):
        return []
    if "px" in text.lower():
        return lengths
    return [Length(amount, unit or lengths[-1].unit) for amount, unit in lengths]  # as in `1,2,2um`


def check_commas(flag: str, text: str, *, needs_unit: bool) -> None:
    """Refuse `2,5um`, which may be one length or two. Three, as in `1,2,2um`, are unambiguous."""
    if re.fullmatch(r"[\d.\s]+,[\d.\s]+,[^,]+", text.rpartition(":")[2]):
        return
    for match in _DECIMAL_COMMA.finditer(text):
        whole, part, unit = match[1], match[2], match[3].strip()
        if microns_in(unit) or not (needs_unit or unit):
            two = f"{whole}{unit},{part}{unit}" if unit else f"{whole}.0,{part}.0"
            raise InvalidArgumentError(
                f"{flag} is {text!r}, whose comma may be a decimal point; write {whole}.{part}{unit} for one "
                f"length, or {two} for two"
            )


def _refuse_sides(text: str, name: str, lengths: list[Length]) -> NoReturn:
    """Refuse `box:3x3`, which looks like side lengths but would be read as radii."""
    halves = ",".join(f"{(side if unit else side - 1) / 2:g}{unit}" for side, unit in lengths)
    radii = ",".join(f"{radius:g}{unit}" for radius, unit in lengths)
    raise InvalidArgumentError(
        f"--element is {text!r}, but a shape takes radii and not sides; write {name}:{halves} for these "
        f"sides, or {name}:{radii} for these radii"
    )


def parse_element(text: str) -> Shape | np.ndarray:
    if text.lower().endswith(".npy") or Path(text).is_file():
        return np.array(load_array(text))  # on Windows, a mapped file would stay locked
    name, _, rest = text.strip().lower().partition(":")
    numbers, at, angle = rest.partition("@")
    lengths = parse_lengths(numbers)
    check_commas("--element", text, needs_unit=True)
    is_valid = name in _SHAPES and bool(lengths)
    if name == "line":
        is_valid = len(lengths) == 1 and (not at or bool(_ANGLE.fullmatch(angle)))
    if not is_valid or (at and name != "line"):
        _refuse(text)
    if re.search(r"(?<!p)x", numbers):
        _refuse_sides(text, name, lengths)
    return Shape(text, name, lengths, float(angle.rstrip("°") or 0))


def in_pixels(option: str, length: Length, image: Image, axis: int) -> float:
    """A length along an axis. `option` says where it was given, as in "--element is 'disk:2um'"."""
    if not length.unit:
        return length.amount
    letter = image.named_axes("Z")[axis]
    if (step := image.microns(letter)) is None:
        size, unit = image.pixel_size.get(letter, (None, ""))
        known = "has no pixel size" if size is None else f"gives its pixel size in {unit or 'no unit'}"
        if image.is_for_print(letter):
            known = "has only a resolution for printing"
        raise InvalidArgumentError(
            f"{option}, but along {letter} the image {known}; give it in pixels, or give "
            "the pixel size with --spacing" + (", or pass --axes YX" if letter not in "YX" else "")
        )
    return round(length.amount * (microns_in(length.unit) or 0) / step, 5)  # files round their pixel sizes


def radii_of(shape: Shape, image: Image, axes: list[int]) -> list[float]:
    """The radius in pixels along each filtered axis. Those of a line are signed."""
    if len(shape.lengths) not in (1, len(axes)) or (shape.name == "line" and len(axes) != 2):
        _refuse(shape.text)
    lengths = shape.lengths * (len(axes) // len(shape.lengths))
    option = f"--element is {shape.text!r}"
    radii = [in_pixels(option, length, image, axis) for length, axis in zip(lengths, axes, strict=True)]
    if shape.name == "line":
        angle = math.radians(shape.angle)
        radii = [
            radius / 2 * part for radius, part in zip(radii, (-math.sin(angle), math.cos(angle)), strict=True)
        ]
    if not all(abs(radius) < 2**31 for radius in radii):
        _refuse(shape.text)
    longest = max(map(abs, radii))
    is_too_short = longest < 1
    if shape.name == "line":  # `build` checks a length in pixels, and rounds one that has a unit
        is_too_short = bool(lengths[0].unit) and longest <= 0.5
    if longest > 0 and is_too_short:
        raise InvalidArgumentError(
            f"--element is {shape.text!r}, which reaches {longest:.2g} pixels from its centre, so it "
            f"covers no neighbour; give a larger length, or one in pixels, as in {shape.name}:3"
        )
    return radii


def check_not_ambiguous(text: str, element: np.ndarray, rank: int) -> None:
    """Refuse ones and zeros that are not bools, unless they have the channel axis that `learn` writes."""
    is_learned = element.ndim > rank and element.dtype.kind == "f"
    if element.dtype != bool and not is_learned and element.any() and np.isin(element, (0, 1)).all():
        raise InvalidArgumentError(
            f"--element {text} holds only ones and zeros of {element.dtype}, which may be a footprint or "
            "heights; save element.astype(bool) for a footprint, or "
            "element[..., None].astype(float) for heights"
        )


def check_memory(text: str, taps: float, memory: int) -> None:
    if taps * BYTES_PER_TAP >= memory:
        raise InvalidArgumentError(
            f"--memory is too small for --element {text}, which takes {taps * BYTES_PER_TAP / 2**20:.0f}M"
        )


def build(shape: Shape, radii: list[float]) -> np.ndarray:
    if shape.name == "line" and shape.lengths[0].unit:
        return elements.line([int(math.copysign(2 * round(abs(radius)) + 1, radius)) for radius in radii])
    if shape.name == "line":
        if (length := shape.lengths[0].amount) % 1 or length < 1:
            raise InvalidArgumentError(
                f"--element is {shape.text!r}; a line's length in pixels must be whole, from 1 up"
            )
        return elements.line(int(length), angle=shape.angle)
    if shape.name == "box":
        return elements.box([2 * int(radius) + 1 for radius in radii])
    if shape.name in ("disk", "ball"):
        missing_axes = 3 - len(radii)  # a ball has three, so the extra ones get size 1 and are dropped
        return elements.ball([0] * missing_axes + radii)[(0,) * missing_axes]
    return getattr(elements, shape.name)(radii)
