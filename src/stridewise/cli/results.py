"""What the result of a step means: its dtype and scale, how voids are marked, and whether it is a mask."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..common.dtypes import BOOL, FLOAT32, FLOATS, INT32, limits
from . import formats
from .formats.image import Image, Scaling, is_named_ome
from .jobs import Step
from .meaning import declares_voids, mask_value
from .operations import BACKGROUND, OPERATIONS, Gives
from .settings import Settings


def _as_new_quantity(image: Image, dtype: np.dtype, nodata: float | None) -> Image:
    """An image of distances, a mask or labels, to which nothing that described the old values applies."""
    image = replace(image, dtype=dtype, scalings=(), colour="", bits=None, palette=None, profile=None)
    image = replace(image, nodata=nodata, has_mask=False, needs_mask=False)
    return replace(image, has_new_range=True, is_new_quantity=True)


def _filled_with_zeros(extras: dict[str, Any]) -> dict[str, Any]:
    """A Zarr's fill value, such as NaN, may not fit the dtype of a mask or labels."""
    extras = dict(extras)
    if "zarr" in extras:
        extras["zarr"] = extras["zarr"] | {"fill_value": 0}
    if layout := extras.get("ome-zarr"):
        levels = [level._replace(storage=level.storage | {"fill_value": 0}) for level in layout.levels]
        extras["ome-zarr"] = layout._replace(levels=levels)
    return extras


def result_after(
    name: str, image: Image, settings: Settings, rank: int, source_has_voids: Callable[[], bool]
) -> Image:
    """What a step's result means. Where it could equal the nodata value, voids are marked in another way."""
    operation = OPERATIONS[name]
    nodata = image.nodata
    if operation.gives is Gives.DISTANCES:
        marks_voids = declares_voids(image) or image.has_mask
        return _as_new_quantity(image, FLOAT32, math.nan if marks_voids else None)
    if operation.gives in (Gives.MASK, Gives.LABELS):
        dtype = settings.dtype
        unused = -1 if dtype.kind == "i" else limits(dtype)[1]
        image = replace(image, extras=_filled_with_zeros(image.extras))
        return _as_new_quantity(image, dtype, unused if source_has_voids() else None)
    element = settings.element if operation.recipe else None
    is_flat = element is None or element.dtype == BOOL
    spare = math.nan if image.dtype in FLOATS else None  # a value that no result takes
    if operation.gives is Gives.VALUES:
        is_safe = is_flat  # it only picks among valid pixels
    else:
        scalings = tuple(Scaling(abs(scaling.scale)) for scaling in image.scalings)
        image = replace(image, scalings=scalings, palette=None, has_new_range=True)
        if name == BACKGROUND:
            can_be_negative = settings.white is not None
        else:
            can_be_negative = name == "gradient" and not holds_its_centre(element, rank)
        lowest, highest = limits(image.dtype)
        # If the valid pixels lack an end of the range, no two of them differ by all of it.
        is_top_free = (
            is_flat and image.dtype.kind == "u" and nodata in (0, highest) and settings.white is None
        )
        if is_top_free and not image.bits:
            spare = highest
        elif image.dtype.kind == "i" and not can_be_negative:
            spare = lowest
        is_safe = nodata is not None and ((nodata < 0 and not can_be_negative) or nodata == spare)
    if nodata is None or math.isnan(nodata) or is_safe:
        return image
    if image.samples > 1 and spare is not None and not image.has_mask:  # a mask cannot tell the bands apart
        return replace(image, nodata=spare)
    return replace(image, nodata=None, has_mask=True, needs_mask=True)


def holds_its_centre(element: np.ndarray | None, rank: int) -> bool:
    """Whether an element has its centre, at 0 or above. A gradient is then never negative."""
    if element is None or any(size % 2 == 0 for size in element.shape[:rank]):
        return False
    centre = element[tuple(size // 2 for size in element.shape[:rank])]
    return bool(np.all(centre if element.dtype == BOOL else centre >= 0))


def label_type(image: Image, output: Path) -> np.dtype:
    """SciPy's int32, unless the output's format lacks it."""
    kind = formats.format_named_by(output)
    is_imagej = kind == "tiff" and "imagej" in image.extras.get("tiff", {})
    is_narrow = kind == "pictures" or (is_imagej and not is_named_ome(output))
    return np.dtype(np.uint16) if is_narrow else INT32


def mask_value_after(steps: list[Step], source: Image, memory: int) -> int | None:
    """The value of the objects, if these steps give a mask."""
    for name, settings, axes in reversed(steps):
        gives, element = OPERATIONS[name].gives, settings.element
        if gives is Gives.MASK:
            return 1
        picks = gives is Gives.VALUES or (gives is Gives.DIFFERENCES and holds_its_centre(element, len(axes)))
        if not picks or (element is not None and element.dtype != BOOL):
            return None
    return mask_value(source, memory) if source.samples == 1 and source.scaling == Scaling() else None
