"""Nodata and scaling for stacks, of which GDAL sees only the first plane. They use GDAL's two tags."""

from typing import Any
from xml.etree import ElementTree

from ..image import Image, Scaling

CODES = _METADATA, _NODATA = 42112, 42113


def describe(page: Any, image: Image) -> None:
    if text := page.tags.valueof(_NODATA, "").strip().replace(",", "."):
        image.nodata = int(text) if text.lstrip("-").isdecimal() else float(text)
    items = ElementTree.fromstring(page.tags.valueof(_METADATA) or "<GDALMetadata/>")
    scales = [float(item.text or 1) for item in items if item.get("role") == "scale"]
    offsets = [float(item.text or 0) for item in items if item.get("role") == "offset"]
    image.scalings = tuple(map(Scaling, scales, offsets or [0] * len(scales)))
    if len(items) > len(scales) + len(offsets):
        image.contents["GDAL's metadata"] = True


def tags_for(image: Image, *, with_scaling: bool) -> list[tuple[int, str, int, str, bool]]:
    texts = {} if image.nodata is None else {_NODATA: str(image.nodata)}
    if with_scaling and image.scaling != Scaling():
        items = "".join(
            f'<Item name="{role.upper()}" sample="{band}" role="{role}">{value}</Item>'
            for band, scaling in enumerate(image.scalings)
            for role, value in scaling._asdict().items()
        )
        texts[_METADATA] = f"<GDALMetadata>{items}</GDALMetadata>"
    return [(code, "s", 0, text, True) for code, text in texts.items()]
