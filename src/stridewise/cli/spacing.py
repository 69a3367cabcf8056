"""The size of a pixel along the filtered axes: from the file, or from `--spacing`."""

from dataclasses import replace
from typing import NamedTuple

from ..errors import InvalidArgumentError
from .element_option import Length
from .formats.image import Image
from .formats.units import INCH, microns_in

PIXELS = "pixels"
_BARE_UNITS = "the units of the pixel size"


class DistanceUnit(NamedTuple):
    spacing: tuple[float, ...]  # the size of a pixel along each axis, in this unit
    name: str


def letters_of(image: Image, axes: list[int]) -> list[str]:
    return [image.named_axes("Z")[axis] for axis in axes]


def _is_unnamed_length(unit: str) -> bool:
    return not microns_in(unit) and unit != "degrees"


def _with_unit(image: Image, letters: list[str], unit: str) -> list[Length]:
    sizes = [image.pixel_size.get(letter) for letter in letters]
    if not all(size and _is_unnamed_length(size[1]) for size in sizes):
        raise InvalidArgumentError(
            f"--spacing is the unit {unit!r} alone, which is for a file that gives sizes without one; along "
            f"{''.join(letters)} this one gives {sizes}. Pass the sizes too, as in 0.5{unit}"
        )
    return [Length(image.pixel_size[letter][0], unit) for letter in letters]


def with_spacing(image: Image, axes: list[int], spacing: list[Length] | str) -> Image:
    letters = letters_of(image, axes)
    lengths = _with_unit(image, letters, spacing) if isinstance(spacing, str) else spacing
    if not lengths:
        return image
    if len(lengths) not in (1, len(axes)):
        raise InvalidArgumentError(
            f"--spacing has {len(lengths)} sizes; it must have one, or one for each of the filtered axes, "
            f"{''.join(letters)}"
        )
    given = {}
    for letter, (size, unit) in zip(letters, lengths * (len(axes) // len(lengths)), strict=True):
        is_inches = microns_in(unit) == INCH  # inches would be read back as a resolution for printing
        given[letter] = (size * INCH / 1000, "mm") if is_inches else (size, unit)
    return replace(image, pixel_size=image.pixel_size | given, has_new_spacing=True)


def distance_unit(image: Image, axes: list[int]) -> DistanceUnit:
    """The unit of distances along these axes. Dots per inch are for printing, and do not count."""
    letters = letters_of(image, axes)
    sizes, units = zip(*[image.pixel_size.get(letter, (1.0, "")) for letter in letters], strict=True)
    is_sized = all(letter in image.pixel_size for letter in letters) and set(sizes) != {1}
    if is_sized and len(set(units)) == 1 and _is_unnamed_length(units[0]):
        return DistanceUnit(sizes, units[0] or _BARE_UNITS)
    steps = [image.microns(letter) for letter in letters]
    if units[-1] == "inch" or None in steps:
        return DistanceUnit((1.0,) * len(axes), PIXELS)
    return DistanceUnit(tuple((step or 0) / (microns_in(units[-1]) or 1) for step in steps), units[-1])
