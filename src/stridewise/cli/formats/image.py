"""An image file that has been opened: its pixels, and all that says what they mean."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ...errors import InvalidArgumentError
from ...geometry.regions import Index
from .units import INCH, microns_in, seconds_in


class Block(NamedTuple):
    """A part of a result."""

    region: Index
    pixels: np.ndarray
    voids: np.ndarray | None = None  # for an image that has a mask


Blocks = Iterable[Block]
Reader = Callable[[Index], np.ndarray]


class Choice(NamedTuple):
    """What a user asked to read of a file."""

    series: int | None = None
    labels: bool = False  # a palette's indices, and not its colours
    asks_gdal: bool = True  # whether GDAL reads a file that has GDAL's tags or sidecars


class Fact(StrEnum):
    """Metadata that can be converted between formats, under the name that a note gives it."""

    PIXEL_SIZE = "the pixel size"
    PLANE_SPACING = "the spacing of planes"
    TIME_STEP = "the time step"
    NODATA = "the nodata value"
    MASK = "the mask of voids"
    SCALING = "the scale and offset of values"
    CHANNEL_NAMES = "the channel names"
    COLOUR = "the colour model"
    BITS = "the bit depth"
    PALETTE = "the palette"
    PROFILE = "the colour profile"
    ORIENTATION = "the orientation"


WHITE_IS_ZERO = "white-is-zero"
GEOREFERENCING = "the georeferencing"
_FINEST_PRINT = 1 / 2540  # inches. A smaller pixel is a microscope's
# All that a file holds beside its pixels and its `Fact`s: a comparable value for each name that users know.
Contents = dict[str, object]


class Scaling(NamedTuple):
    """A value is `stored * scale + offset`."""

    scale: float = 1.0
    offset: float = 0.0


@dataclass
class Image:
    shape: tuple[int, ...]
    dtype: np.dtype
    axes: str  # tifffile's letters: S is the samples of a colour pixel, and Q or I is unnamed
    read: Reader  # can be pickled, and holds no open file
    has_alpha: bool = False  # as the last sample
    pixel_size: dict[str, tuple[float, str]] = field(default_factory=dict)  # for each axis, with its unit
    nodata: float | None = None
    read_voids: Reader | None = None  # as GDAL reads them, `nodata` included
    has_mask: bool = False  # of voids that neither `nodata` nor alpha marks
    nan_is_void: bool = True
    unread_voids: str = ""  # a way in which the file marks voids that we cannot follow
    scalings: tuple[Scaling, ...] = ()  # none, or one for each sample
    channel_names: tuple[str, ...] = ()
    colour: str = ""  # a model that is neither grey nor RGB
    bits: int | None = None  # if fewer than the dtype's
    palette: np.ndarray | None = None  # [colours, 3] of uint16, where the pixels are kept as its indices
    profile: bytes | None = None
    orientation: int = 1  # EXIF's
    # What only a file of the same format can keep, under that format's name.
    extras: dict[str, Any] = field(default_factory=dict)
    contents: Contents = field(default_factory=dict)
    is_in_memory: bool = False  # `read` holds every pixel, and not a path
    has_unknown_axes: bool = False  # they have names, which do not say where Y and X are
    # Of a result:
    has_new_spacing: bool = False
    has_new_range: bool = False  # its values are differences or distances, so ranges and curves do not hold
    is_new_quantity: bool = False  # it holds distances, a mask or labels, so the old units do not apply
    needs_mask: bool = False  # only a mask can tell its voids from its values

    @property
    def whole(self) -> Index:
        return tuple(slice(0, size) for size in self.shape)

    @property
    def samples(self) -> int:
        return self.size_of("S")

    @property
    def scaling(self) -> Scaling | None:
        """The scaling of all samples, or None if they differ."""
        return None if len(set(self.scalings)) > 1 else next(iter(self.scalings), Scaling())

    def size_of(self, axis: str) -> int:
        return self.shape[self.axes.index(axis)] if axis in self.axes else 1

    def facts(self) -> set[Fact]:
        sized = {axis for axis, size in self.pixel_size.items() if size != (1, "")}
        present = {
            Fact.PIXEL_SIZE: sized & {*"YX"},
            Fact.PLANE_SPACING: "Z" in sized and self.size_of("Z") > 1,
            Fact.TIME_STEP: "T" in sized and self.size_of("T") > 1,
            Fact.NODATA: self.nodata is not None and not math.isnan(self.nodata),
            Fact.MASK: self.has_mask,
            Fact.SCALING: self.scaling != Scaling(),
            Fact.CHANNEL_NAMES: any(self.channel_names),
            Fact.COLOUR: self.colour,
            Fact.BITS: self.bits,
            Fact.PALETTE: self.palette is not None,
            Fact.PROFILE: self.profile,
            Fact.ORIENTATION: self.orientation != 1,
        }
        return {fact for fact, is_present in present.items() if is_present}

    def plane_first(self, pixels: np.ndarray) -> np.ndarray:
        """Pixels that have this image's axes, with Y, X and S moved to the front."""
        order = [self.axes.index(axis) for axis in "YXS" if axis in self.axes]
        return np.moveaxis(pixels, order, range(len(order)))

    def is_for_print(self, axis: str) -> bool:
        """Whether the axis has dots per inch, which say how to print the image and not what it shows."""
        size, unit = self.pixel_size.get(axis, (0, ""))
        return microns_in(unit) == INCH and size > _FINEST_PRINT

    def microns(self, axis: str, *, also_printed: bool = False) -> float | None:
        """The size of a pixel along an axis, if that is a known length."""
        size, unit = self.pixel_size.get(axis, (0, ""))
        length = microns_in(unit)
        return size * length if length and (also_printed or not self.is_for_print(axis)) else None

    def seconds(self) -> float | None:
        step, unit = self.pixel_size.get("T", (0, ""))
        return step * (seconds_in(unit) or 0) or None

    def bare_sizes(self) -> dict[str, float]:
        """The sizes along Z, Y and X that have no unit, unless all are 1."""
        sizes = {axis: size for axis, (size, unit) in self.pixel_size.items() if axis in "ZYX" and not unit}
        return {} if set(sizes.values()) == {1} else sizes

    def resolution(self) -> tuple[tuple[float, float], int] | None:
        """Pixels to a unit, across and down, and TIFF's number for that unit: none, inch or centimetre."""
        if GEOREFERENCING in self.contents:  # a map's pixels are not printed at their size
            return None
        across, down = (self.microns(axis, also_printed=True) for axis in "XY")
        if across and down:
            length, unit = (INCH, 2) if self.is_for_print("X") else (1e4, 3)
            return (length / across, length / down), unit
        across, down = map(self.bare_sizes().get, "XY")
        return ((1 / across, 1 / down), 1) if across and down else None

    def named_axes(self, letters: str) -> str:
        """The axes, with the unused `letters` given to the unnamed ones, from the last axis backwards."""
        free = [letter for letter in letters if letter not in self.axes]
        axes = list(self.axes)
        for position in reversed([position for position, axis in enumerate(axes) if axis in "QI"]):
            axes[position] = free.pop(0) if free else axes[position]
        return "".join(axes)


def refuse(path: Path, what: str, advice: str = "write .tif, .npy or .zarr") -> NoReturn:
    raise InvalidArgumentError(f"{path.name} cannot hold {what}; {advice}")


def is_named_ome(path: Path) -> bool:
    return path.stem.lower().endswith(".ome")


def sizes_by_aspect(across: float, down: float) -> dict[str, tuple[float, str]]:
    """Pixel sizes from densities that have no unit. The shorter side is 1."""
    if across == down or not (across and down):
        return {}
    return {"X": (max(across, down) / across, ""), "Y": (max(across, down) / down, "")}


def check_colour(path: Path, image: Image, *known: str) -> None:
    """Refuse a colour model that a grey or RGB format would show wrongly, unless it is `known`."""
    if image.colour not in ("", *known):
        refuse(path, f"{image.colour} pixels, so the picture would change", "write .tif")


def check_needs_no_mask(path: Path, image: Image) -> None:
    if image.needs_mask:
        advice = "write one plane to .tif, or pass --nodata none"
        refuse(path, "a mask, and a valid result could equal the nodata value", advice)


def pick(path: Path, descriptions: Sequence[str], series: int | None) -> int:
    """Which of a file's images to take."""
    if series is None and len(descriptions) == 1:
        return 0
    if series is not None and 0 <= series < len(descriptions):
        return series
    listed = [f"{number}: {text}" for number, text in enumerate(descriptions[:20])]
    listed += ["..."] if len(descriptions) > len(listed) else []
    count = f"{len(descriptions)} separate images" if len(descriptions) != 1 else "one image"
    advice = "pick one with --series" if series is None else f"--series is {series}, and counts from 0"
    raise InvalidArgumentError(f"{path} holds {count}; {advice}. They are {'; '.join(listed)}")


def guess_axes(shape: tuple[int, ...]) -> str:
    """The last axes are Y and X, unless up to four samples follow them."""
    last = "YXS" if len(shape) > 2 and shape[-1] <= 4 else "YX"
    return last.rjust(len(shape), "Q")[-len(shape) :] if shape else ""
