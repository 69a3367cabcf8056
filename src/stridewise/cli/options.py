"""The options of `stridewise apply`, as far as they can be checked without an image."""

import math
import re
from typing import NamedTuple

import numpy as np

from ..common.checks import choice
from ..errors import InvalidArgumentError
from .element_option import Length, Shape, check_commas, parse_element, parse_lengths
from .formats.units import microns_in
from .operations import BACKGROUND, OPERATIONS, Gives, takes_element

BLOCK_MEMORY = 2**30
_MAX_SIZE = 64  # as in `remove_small_objects`


class Options(NamedTuple):
    ops: list[str]
    element: Shape | np.ndarray | None
    element_text: str  # empty if none was given
    axes: str | None
    memory_limit: int | None
    nodata: float | str | None  # None leaves it to the file
    height: float
    light_background: bool
    spacing: list[Length] | str  # sizes, of which there may be none; or a unit alone
    level: float
    max_size: int
    distance: Length

    @property
    def memory(self) -> int:
        """What the element and the work on one block may use."""
        return BLOCK_MEMORY if self.memory_limit is None else self.memory_limit

    @property
    def has_objects(self) -> bool:
        """Whether an op measures or labels objects. Then 0 is the background, and a palette holds indices."""
        return self.is_for_labels or any(OPERATIONS[name].gives is Gives.DISTANCES for name in self.ops)

    @property
    def is_for_labels(self) -> bool:
        return any(OPERATIONS[name].is_for_labels for name in self.ops)


def _parse_bytes(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([KMGT])(?:I?B)?", text.strip().upper())
    if not match:
        raise InvalidArgumentError(f"--memory is {text!r}; it must be a size such as 500M or 4G")
    return int(float(match[1]) * 1024 ** (1 + "KMGT".index(match[2])))


def _parse_nodata(text: str | None) -> float | str | None:
    if text is None:
        return None
    if text.strip().lower() == "none":
        return "none"
    try:
        return int(text) if re.fullmatch(r"\s*[+-]?\d+\s*", text) else float(text)
    except ValueError:
        raise InvalidArgumentError(f"--nodata is {text!r}; it must be a number, nan or none") from None


def _parse_spacing(text: str | None) -> list[Length] | str:
    if text is None:
        return []
    if microns_in(text):
        return text.strip().lower()
    check_commas("--spacing", text, needs_unit=False)
    lengths = parse_lengths(text)
    if not lengths or not all(1e-30 < length.amount < 1e30 for length in lengths):
        raise InvalidArgumentError(
            f"--spacing is {text!r}; it must be a size above 0, or one for each filtered axis, "
            "as in 2,0.5,0.5mm; or a unit alone"
        )
    return lengths


def _parse_distance(text: str | None) -> Length:
    if text is None:
        return Length(1, "")
    lengths = parse_lengths(text)
    if len(lengths) != 1 or not 0 < lengths[0].amount < math.inf:
        raise InvalidArgumentError(
            f"--distance is {text!r}; it must be one length above 0, such as 3 or 1.5um"
        )
    return lengths[0]


def _check_use(
    flag: str, is_given: bool, users: list[str], ops: list[str], *, is_needed: bool = True
) -> None:
    if is_given and not users:
        raise InvalidArgumentError(f"{flag} is given, but {','.join(ops)} does not take it")
    if users and is_needed and not is_given:
        raise InvalidArgumentError(f"{users[0]} needs {flag}")


def parse_options(
    op: str,
    element: str | None = None,
    axes: str | None = None,
    memory: str | None = None,
    nodata: str | None = None,
    height: float | None = None,
    light_background: bool = False,
    spacing: str | None = None,
    level: float | None = None,
    max_size: int | None = None,
    distance: str | None = None,
) -> Options:
    ops = [choice("OP", name.strip().lower().replace("_", "-"), OPERATIONS) for name in op.split(",")]
    by_element = [name for name in ops if takes_element(name)]
    element_text = element or ""
    if element is None and by_element and all(OPERATIONS[name].is_for_labels for name in by_element):
        element = "diamond:1"
    _check_use("--element", element is not None, by_element, ops)
    for flag, is_given, user, is_needed in (
        ("--height", height is not None, "h-dome", True),
        ("--light-background", light_background, BACKGROUND, False),
        ("--level", level is not None, "threshold", True),
        ("--max-size", max_size is not None, "remove-small", False),
        ("--distance", distance is not None, "expand-labels", False),
    ):
        _check_use(flag, is_given, [user] if user in ops else [], ops, is_needed=is_needed)
    if level is not None and not math.isfinite(level):
        raise InvalidArgumentError(f"--level is {level}; it must be a finite number")
    if height is not None and not 0 < height < math.inf:
        raise InvalidArgumentError(f"--height is {height}; it must be a finite number above 0")
    shape = None if element is None else parse_element(element)
    return Options(
        ops,
        shape,
        element_text,
        axes,
        None if memory is None else _parse_bytes(memory),
        _parse_nodata(nodata),
        height or 0,
        light_background,
        _parse_spacing(spacing),
        level or 0,
        _MAX_SIZE if max_size is None else max_size,
        _parse_distance(distance),
    )
