"""GeoTIFF's and GDAL's tags: position, nodata, and each band's scale, offset and name."""

import math
from typing import Any
from xml.etree import ElementTree

from ..image import Image, Scaling

POSITION_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
_METADATA, _NODATA = 42112, 42113
_LINEAR_UNITS = {9001: "m", 9002: "ft", 9003: "us-ft", 9036: "km"}
_GEOGRAPHIC = 2
Tag = tuple[int, int | str, int, object, bool]  # as tifffile's `extratags`


def _pixel_size(page: Any) -> dict[str, tuple[float, str]]:
    keys, steps, matrix = page.geotiff_tags or {}, page.tags.valueof(33550), page.tags.valueof(34264)
    unit = _LINEAR_UNITS.get(keys.get("ProjLinearUnitsGeoKey", 0), "map units")
    if matrix is not None:
        steps = math.hypot(matrix[0], matrix[4]), math.hypot(matrix[1], matrix[5])
    is_angle = keys.get("GTModelTypeGeoKey") == _GEOGRAPHIC
    return {
        axis: (abs(step), "degrees" if is_angle else unit) for axis, step in zip("XY", steps or ()) if step
    }


def _items(text: str | None) -> ElementTree.Element:
    return ElementTree.fromstring(text or "<GDALMetadata/>")


def describe(page: Any, image: Image) -> None:
    """Add to `image` what these tags say."""
    if any(code in page.tags for code in POSITION_TAGS):
        image.pixel_size, image.own_facts = _pixel_size(page), (*image.own_facts, "the georeferencing")
    if text := page.tags.valueof(_NODATA, "").strip():
        image.nodata = int(text) if text.lstrip("-").isdecimal() else float(text.replace(",", "."))
    image.extras["tiff"]["gdal"] = page.tags.valueof(_METADATA)
    given = {
        (item.get("role"), item.get("sample")): item.text for item in _items(page.tags.valueof(_METADATA))
    }
    bands = [str(band) for band in range(image.samples)]
    scalings = [
        Scaling(float(given.get(("scale", b)) or 1), float(given.get(("offset", b)) or 0)) for b in bands
    ]
    if set(scalings) != {Scaling()}:
        image.scalings = tuple(scalings)
    if any(names := [given.get(("description", band)) or "" for band in bands]):
        image.channel_names = tuple(names)


def value_tags(image: Image, source_items: str | None, *, with_scaling: bool, with_names: bool) -> list[Tag]:
    """GDAL's two, for a result. The source's statistics no longer hold."""
    root = _items(source_items)
    for item in list(root):
        is_stale = item.get("role") == "unittype" and image.is_distance
        if (
            is_stale
            or item.get("role") in ("scale", "offset")
            or item.get("name", "").startswith("STATISTICS_")
        ):
            root.remove(item)
    entries: list[tuple[str, int, object]] = []
    if with_scaling and image.scaling != Scaling():
        for band, scaling in enumerate(image.scalings * (image.samples // len(image.scalings))):
            entries += [("scale", band, scaling.scale), ("offset", band, scaling.offset)]
    entries += [("description", band, name) for band, name in enumerate(image.channel_names * with_names)]
    for role, band, value in entries:
        ElementTree.SubElement(root, "Item", name=role.upper(), sample=str(band), role=role).text = str(value)
    texts = {_METADATA: ElementTree.tostring(root, "unicode") if len(root) else None, _NODATA: image.nodata}
    return [(code, "s", 0, str(text).encode(), True) for code, text in texts.items() if text is not None]
