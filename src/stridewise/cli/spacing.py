"""The size of a pixel along the filtered axes: from the file, or from `--spacing`."""

from dataclasses import replace

from ..errors import InvalidArgumentError
from .element_option import Length
from .formats.image import Image
from .formats.units import INCH, MAP_UNITS, microns_in

PIXELS = "pixels"
_GIVEN_UNITS = "the units of --spacing"


def letters_of(image: Image, axes: list[int]) -> list[str]:
    return [image.named_axes("Z")[axis] for axis in axes]


def _with_unit(image: Image, letters: list[str], unit: str) -> list[Length]:
    sizes = [image.pixel_size.get(letter) for letter in letters]
    if not all(size and size[1] in ("", MAP_UNITS) for size in sizes):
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
    for letter, (size, unit) in zip(letters, lengths * len(axes)):
        is_inches = microns_in(unit) == INCH  # those would pass for a print's resolution
        given[letter] = (size * INCH / 1000, "mm") if is_inches else (size, unit or _GIVEN_UNITS)
    return replace(image, pixel_size=image.pixel_size | given)


def distance_unit(image: Image, axes: list[int]) -> tuple[tuple[float, ...], str]:
    """The spacing of distances, and its unit. Dots per inch calibrate nothing."""
    letters = letters_of(image, axes)
    sizes, units = zip(*[image.pixel_size.get(letter, (1.0, "")) for letter in letters])
    if set(units) in ({MAP_UNITS}, {_GIVEN_UNITS}):
        return sizes, units[-1]
    steps = [image.microns(letter) for letter in letters]
    if units[-1] == "inch" or None in steps:
        return (1.0,) * len(axes), PIXELS
    return tuple((step or 0) / (microns_in(units[-1]) or 1) for step in steps), units[-1]
