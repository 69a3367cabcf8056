"""GeoTIFF's and GDAL's tags: position, nodata, and each band's scale, offset and name."""

import math
import re
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ..image import Contents, Image, Scaling
from ..units import MAP_UNITS

POSITION_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
_METADATA = 42112
_NODATA = 42113
VALUE_TAGS = _METADATA, _NODATA
_LINEAR_UNITS = {9001: "m", 9002: "ft", 9003: "us-ft", 9036: "km"}
_PROJECTED = 1
_GEOGRAPHIC = 2
_WINDOWS_SPELLINGS = {"1.#QNAN": "nan", "1.#SNAN": "nan", "1.#IND": "nan", "1.#INF": "inf"}
Tag = tuple[int, int | str, int, object, bool]  # as tifffile's `extratags`


def _pixel_size(page: Any) -> dict[str, tuple[float, str]]:
    keys = page.geotiff_tags or {}
    steps = page.tags.valueof(33550)
    matrix = page.tags.valueof(34264)
    model = keys.get("GTModelTypeGeoKey")
    # A projection may name its unit only through its EPSG code.
    unnamed = {_PROJECTED: MAP_UNITS, _GEOGRAPHIC: "degrees"}.get(model or 0, "")
    unit = unnamed
    if model != _GEOGRAPHIC:
        unit = _LINEAR_UNITS.get(keys.get("ProjLinearUnitsGeoKey", 0), unnamed)
    if matrix is not None:
        steps = math.hypot(matrix[0], matrix[4]), math.hypot(matrix[1], matrix[5])
    return {axis: (abs(step), unit) for axis, step in zip("XY", steps or ()) if step}


def _items(text: str | None) -> ElementTree.Element:
    return ElementTree.fromstring(text or "<GDALMetadata/>")


def nodata_of(page: Any) -> float | None:
    text = page.tags.valueof(_NODATA, "").strip().replace(",", ".")
    for spelling, plain in _WINDOWS_SPELLINGS.items():
        text = re.sub(f"{spelling}0*", plain, text)
    if not text:
        return None
    return int(text) if text.lstrip("-").isdecimal() else float(text)


def contents(page: Any) -> Contents:
    found: Contents = {}
    if position := [repr(page.tags[code].value) for code in POSITION_TAGS if code in page.tags]:
        found["the georeferencing"] = position
    for item in _items(page.tags.valueof(_METADATA)):
        if item.get("role") not in ("scale", "offset", "description"):
            name = "statistics" if item.get("name", "").startswith("STATISTICS_") else item.get("name")
            found[f"GDAL's {name}"] = (found.get(f"GDAL's {name}"), item.text)
    return found


def describe(page: Any, image: Image) -> None:
    """Add to `image` what these tags say."""
    image.nodata = nodata_of(page)
    image.is_gdals = True
    if any(code in page.tags for code in POSITION_TAGS):
        image.pixel_size = _pixel_size(page)
        has_mask = image.has_alpha and image.samples in (2, 4) and image.dtype in (np.uint8, np.uint16)
        image.alpha_marks_voids = has_mask and image.nodata is None
    metadata = page.tags.valueof(_METADATA)
    image.extras["tiff"]["gdal"] = metadata
    items = _items(metadata)
    if any(item.get("name") == "NODATA_VALUES" for item in items):
        image.unread_voids = "GDAL's NODATA_VALUES"
    given = {(item.get("role"), item.get("sample")): item.text for item in items}
    bands = [str(band) for band in range(image.samples)]
    scalings = [
        Scaling(float(given.get(("scale", b)) or 1), float(given.get(("offset", b)) or 0)) for b in bands
    ]
    if set(scalings) != {Scaling()}:
        image.scalings = tuple(scalings)
    if any(names := [given.get(("description", band)) or "" for band in bands]):
        image.channel_names = tuple(names)


def value_tags(image: Image, source_items: str | None, *, with_scaling: bool, with_names: bool) -> list[Tag]:
    """The tags of GDAL's metadata and nodata, for a result. The source's statistics no longer hold."""
    root = _items(source_items)
    for item in list(root):
        is_stale = item.get("role") == "unittype" and image.is_distance
        if (
            is_stale
            or item.get("role") in ("scale", "offset")
            or item.get("name", "").startswith(("STATISTICS_", "NODATA_VALUES"))
        ):
            root.remove(item)
    entries: list[tuple[str, int, object]] = []
    if with_scaling and image.scaling != Scaling():
        for band, scaling in enumerate(image.scalings * (image.samples // len(image.scalings))):
            entries += [("scale", band, scaling.scale), ("offset", band, scaling.offset)]
    if with_names:
        entries += [("description", band, name) for band, name in enumerate(image.channel_names)]
    for role, band, value in entries:
        ElementTree.SubElement(root, "Item", name=role.upper(), sample=str(band), role=role).text = str(value)
    texts = {_METADATA: ElementTree.tostring(root, "unicode") if len(root) else None, _NODATA: image.nodata}
    return [(code, "s", 0, str(text).encode(), True) for code, text in texts.items() if text is not None]
