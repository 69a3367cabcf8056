"""The metadata of ImageJ and of OME, from a file and for one."""

import re
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ..image import Contents, Image, Scaling

_NO_UNIT = "reference frame"  # OME's name for that
_IMAGEJ_STRUCTURE = {"ImageJ", "images", "channels", "slices", "frames", "hyperstack"}
_IMAGEJ_DRAWINGS = {"Overlays", "ROI"}
_IMAGEJ_RANGES = ("min", "max", "Ranges")
_IMAGEJ_CURVE = ("cf", *(f"c{n}" for n in range(10)))  # function 0 is the line `c0 + c1 * stored`
_IMAGEJ_FACTS = {"unit", "yunit", "zunit", "spacing", "finterval", "tunit"}
_IMAGEJ_NAMES = {
    **dict.fromkeys(_IMAGEJ_DRAWINGS, "overlays"),
    **dict.fromkeys(_IMAGEJ_RANGES, "display range"),
    **dict.fromkeys(_IMAGEJ_CURVE, "calibration curve"),
    **dict.fromkeys(("xorigin", "yorigin", "zorigin"), "origin"),
    "Labels": "slice labels",
}
_OME_COPIED = ("PhysicalSize", "TimeIncrement", "SignificantBits")
# The attributes that only say where the pixels are, or that are facts.
_OME_UNLISTED = re.compile(
    "ID|Size.|The.|DimensionOrder|Type|BigEndian|Interleaved|SamplesPerPixel|PhysicalSize.*|TimeIncrement.*"
)


def _escaped(text: str) -> str:
    """ImageJ's description is ASCII, with Java's escapes."""
    return re.sub(r"[^\0-\x7f]", lambda match: f"\\u{ord(match[0]):04X}", text)


def _unit(text: object) -> str:
    plain = re.sub(r"\\u([0-9A-Fa-f]{4})", lambda match: chr(int(match[1], 16)), str(text))
    return "" if plain in ("pixel", "pixels", _NO_UNIT) else plain


def imagej_contents(given: dict[str, Any]) -> Contents:
    unlisted = _IMAGEJ_STRUCTURE | _IMAGEJ_FACTS | ({"cf", "c0", "c1"} if given.get("cf") == 0 else set())
    found: dict[str, list[str]] = {}
    for key in sorted(given.keys() - unlisted):
        if given[key] is not False and not (key == "mode" and given[key] == "grayscale"):  # the defaults
            found.setdefault(f"ImageJ's {_IMAGEJ_NAMES.get(key, key)}", []).append(_escaped(str(given[key])))
    return dict(found)


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def ome_contents(xml: str, number: int) -> Contents:
    root = ElementTree.fromstring(xml)
    if not (images := root.findall("{*}Image")):
        return {"the metadata of its companion file": True}
    found: dict[str, list[object]] = {}
    entry = images[number]
    pixels = entry.findall("{*}Pixels")[0]
    for element in (*root, *entry, *pixels.iterfind("{*}Channel/*")):
        if _tag(element) not in ("Image", "Pixels") and (len(element) or element.attrib or element.text):
            found.setdefault(f"OME's {_tag(element)}", []).append("".join(element.itertext()).strip())
    for element in (entry, pixels, *pixels.iterfind("{*}Channel"), *pixels.iterfind("{*}Plane")):
        for key, value in element.items():
            is_unnamed = key == "Name" and (_tag(element) == "Channel" or re.fullmatch(r"Image\d+", value))
            if not (_OME_UNLISTED.fullmatch(key) or is_unnamed):
                found.setdefault(f"OME's {key}", []).append(value)
    return {name: set(values) for name, values in found.items()}


def describe_imagej(given: dict[str, Any], page: Any, image: Image) -> None:
    metadata = {key: value for key, value in given.items() if key not in _IMAGEJ_STRUCTURE | _IMAGEJ_DRAWINGS}
    image.extras["tiff"]["imagej"] = metadata
    units = [_unit(metadata.get(key, metadata.get("unit", ""))) for key in ("unit", "yunit", "zunit")]
    if units[0] or "spacing" in metadata:
        steps = [*(1 / dots if dots else 0 for dots in page.resolution), abs(metadata.get("spacing", 1))]
        sizes = zip("XYZ", steps, units, strict=True)
        image.pixel_size = {axis: (step, unit) for axis, step, unit in sizes if step and axis in image.axes}
    if metadata.get("finterval"):
        image.pixel_size["T"] = metadata["finterval"], _unit(metadata.get("tunit", "s"))
    if metadata.get("cf") == 0:
        scaling = Scaling(float(metadata.get("c1", 1)), float(metadata.get("c0", 0)))
        image.scalings = (scaling,) * image.samples


def imagej_options(image: Image) -> dict[str, Any]:
    """tifffile's options for the result of an ImageJ file."""
    metadata = {**image.extras["tiff"]["imagej"], "axes": image.axes}
    options: dict[str, Any] = {"imagej": True}
    if image.has_new_spacing:
        (across, unit), (down, yunit), (depth, zunit) = (image.pixel_size.get(a, (1, "")) for a in "XYZ")
        options |= {"resolution": (1 / across, 1 / down), "resolutionunit": 1}
        metadata |= {"unit": unit or "pixel", "yunit": yunit or "pixel"}
        if "Z" in image.pixel_size:
            metadata |= {"spacing": depth, "zunit": zunit or "pixel"}
    if image.has_new_range:
        for key in (*_IMAGEJ_RANGES, *_IMAGEJ_CURVE, *(["vunit"] if image.is_new_quantity else [])):
            metadata.pop(key, None)
        if image.scaling and image.scaling != Scaling():
            metadata |= {"cf": 0, "c0": image.scaling.offset, "c1": image.scaling.scale}
    colours = image.extras["tiff"]["options"].get("colormap")
    # A hyperstack's colours go into the metadata: beside a palette, tifffile drops its flags.
    if colours is not None and ("C" in image.axes or "mode" in metadata):
        options |= {"photometric": "minisblack", "colormap": None}
        if not image.is_new_quantity:
            table = (colours[:, :256] >> (8 if colours.max() > 255 else 0)).astype(np.uint8)
            metadata.setdefault("LUTs", [table] * image.size_of("C"))
    texts = {key: _escaped(text) for key, text in metadata.items() if isinstance(text, str) and key != "Info"}
    return options | {"metadata": metadata | texts}


def suits_imagej(image: Image) -> bool:
    return image.dtype.name in (("uint8",) if image.samples > 1 else ("uint8", "uint16", "int16", "float32"))


def describe_ome(xml: str, number: int, image: Image) -> None:
    """Add to `image` what OME's XML says. Its text stays text: a channel may be called 007."""
    root = ElementTree.fromstring(xml)
    if not (images := root.findall("{*}Image")):  # a member of a set whose metadata is in a companion file
        return
    entry = images[number]
    pixels = entry.findall("{*}Pixels")[0]
    metadata: dict[str, Any] = {key: value for key, value in pixels.items() if key.startswith(_OME_COPIED)}
    for axis, key, unit in (*[(a, f"PhysicalSize{a}", "µm") for a in "XYZ"], ("T", "TimeIncrement", "s")):
        if float(metadata.get(key, 0)) > 0:
            image.pixel_size[axis] = float(metadata[key]), _unit(metadata.get(f"{key}Unit", unit))
    texts = {tag: entry.findtext(f"{{*}}{tag}") for tag in ("AcquisitionDate", "Description")}
    metadata |= {key: text for key, text in {"Name": entry.get("Name"), **texts}.items() if text}
    channels = [dict(channel.attrib) for channel in pixels.findall("{*}Channel")]
    if len(channels) == image.size_of("C"):
        metadata["Channel"] = channels
        image.channel_names = tuple(c.get("Name", "") for c in channels)
    if planes := _planes(entry, image):
        metadata["Plane"] = planes
    image.extras["tiff"]["ome"] = metadata


def _planes(entry: ElementTree.Element, image: Image) -> list[dict[str, str]]:
    """The planes' attributes, in the order of the pages. A plane with no position gets the stage's."""
    lead = [(axis, size) for axis, size in zip(image.axes, image.shape, strict=True) if axis not in "YXS"]
    labels, planes = entry.findall("{*}StageLabel"), entry.findall("{*}Pixels/{*}Plane")
    stage = {f"Position{key}": value for label in labels for key, value in label.items() if key != "Name"}
    given = {tuple(int(plane.get(f"The{axis}", 0)) for axis, _ in lead): plane.attrib for plane in planes}
    if not (given or stage) or any(axis not in "TZC" for axis, _ in lead):
        return []
    return [stage | given.get(index, {}) for index in np.ndindex(*[size for _, size in lead])]


def ome_metadata(image: Image, axes: str) -> dict[str, Any]:
    """OME's metadata for a result: that of its source, or else its facts."""
    given = image.extras.get("tiff", {}).get("ome", {})
    metadata = {**given, "axes": axes}
    if image.has_new_range:
        metadata.pop("SignificantBits", None)
    for axis in "XYZ" if image.has_new_spacing or not given else "":
        if size := image.microns(axis) or image.bare_sizes().get(axis):
            unit = "µm" if image.microns(axis) else _NO_UNIT
            metadata |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": unit}
    if seconds := image.seconds():
        metadata.setdefault("TimeIncrement", seconds)
    if len(image.channel_names) == (image.shape[axes.index("C")] if "C" in axes else 1):
        metadata.setdefault("Channel", [{"Name": name} for name in image.channel_names])
    return metadata
