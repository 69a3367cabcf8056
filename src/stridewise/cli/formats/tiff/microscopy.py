"""The metadata of ImageJ and of OME, from a file and for one."""

import re
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ..image import Contents, Fact, Image, Scaling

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
# The attributes that only say where the pixels are, or that are facts.
_OME_UNLISTED = re.compile(
    "ID|Size.|The.|DimensionOrder|Type|BigEndian|Interleaved|SamplesPerPixel|PhysicalSize.*|TimeIncrement.*"
)


def imagej_contents(given: dict[str, Any]) -> Contents:
    unlisted = _IMAGEJ_STRUCTURE | _IMAGEJ_FACTS | ({"cf", "c0", "c1"} if given.get("cf") == 0 else set())
    found: dict[str, list[str]] = {}
    for key in sorted(given.keys() - unlisted):
        if given[key] is not False and not (key == "mode" and given[key] == "grayscale"):  # as if unsaid
            found.setdefault(f"ImageJ's {_IMAGEJ_NAMES.get(key, key)}", []).append(repr(given[key]))
    return dict(found)


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def ome_contents(xml: str, number: int) -> Contents:
    root = ElementTree.fromstring(xml)
    if not (images := root.findall("{*}Image")):
        return {"the metadata of its companion file": True}
    found: dict[str, list[object]] = {}
    own = images[number]
    pixels = own.findall("{*}Pixels")[0]
    for element in (*root, *own, *pixels.iterfind("{*}Channel/*")):
        if _tag(element) not in ("Image", "Pixels") and (len(element) or element.attrib or element.text):
            found.setdefault(f"OME's {_tag(element)}", []).append("".join(element.itertext()).strip())
    for element in (own, pixels, *pixels.iterfind("{*}Channel"), *pixels.iterfind("{*}Plane")):
        for key, value in element.items():
            is_unnamed = key == "Name" and (_tag(element) == "Channel" or re.fullmatch(r"Image\d+", value))
            if not (_OME_UNLISTED.fullmatch(key) or is_unnamed):
                found.setdefault(f"OME's {key}", []).append(value)
    return {name: set(values) for name, values in found.items()}


def describe_imagej(given: dict[str, Any], page: Any, image: Image) -> None:
    metadata = {key: value for key, value in given.items() if key not in _IMAGEJ_STRUCTURE | _IMAGEJ_DRAWINGS}
    image.extras["tiff"]["imagej"] = metadata
    if (unit := str(metadata.get("unit", "pixel"))) not in ("pixel", "pixels", ""):
        steps = [*(1 / dots if dots else 0 for dots in page.resolution), abs(metadata.get("spacing", 1))]
        units = [unit, str(metadata.get("yunit", unit)), str(metadata.get("zunit", unit))]
        image.pixel_size = {
            a: (step, own) for a, step, own in zip("XYZ", steps, units) if step and a in image.axes
        }
    if metadata.get("finterval"):
        image.pixel_size["T"] = metadata["finterval"], str(metadata.get("tunit", "s"))
    if metadata.get("cf") == 0:
        image.scalings = (Scaling(float(metadata.get("c1", 1)), float(metadata.get("c0", 0))),)


def imagej_metadata(image: Image) -> dict[str, Any]:
    metadata = dict(image.extras["tiff"]["imagej"])
    if image.has_new_range:
        for key in (*_IMAGEJ_RANGES, *_IMAGEJ_CURVE):
            metadata.pop(key, None)
        if image.is_distance:
            metadata.pop("vunit", None)
        if image.scaling and image.scaling != Scaling():
            metadata |= {"cf": 0, "c0": image.scaling.offset, "c1": image.scaling.scale}
    colours = image.extras["tiff"]["options"].get("colormap")
    if colours is not None and is_hyperstack(image) and not image.is_distance:
        table = (colours[:, :256] >> (8 if colours.max() > 255 else 0)).astype(np.uint8)
        metadata.setdefault("LUTs", [table] * image.size_of("C"))
    return metadata


def is_hyperstack(image: Image) -> bool:
    """Whether it is one. Its colours then go into the metadata: beside a palette, tifffile drops flags."""
    return "C" in image.axes or "mode" in image.extras["tiff"]["imagej"]


def suits_imagej(image: Image) -> bool:
    return image.dtype.name in (("uint8",) if image.samples > 1 else ("uint8", "uint16", "int16", "float32"))


def describe_ome(xml: str, number: int, image: Image) -> None:
    """Add to `image` what OME's XML says. Its text stays text: a channel may be called 007."""
    root = ElementTree.fromstring(xml)
    if not (images := root.findall("{*}Image")):  # a member of a set whose metadata is in a companion file
        return
    own = images[number]
    pixels = own.findall("{*}Pixels")[0]
    metadata: dict[str, Any] = {
        k: v for k, v in pixels.items() if k.startswith(("PhysicalSize", "TimeIncrement", "SignificantBits"))
    }
    for axis, key, unit in (*[(a, f"PhysicalSize{a}", "µm") for a in "XYZ"], ("T", "TimeIncrement", "s")):
        if float(metadata.get(key, 0)) > 0:
            image.pixel_size[axis] = float(metadata[key]), metadata.get(f"{key}Unit", unit)
    texts = {
        "Name": own.get("Name"),
        **{tag: own.findtext(f"{{*}}{tag}") for tag in ("AcquisitionDate", "Description")},
    }
    metadata |= {key: text for key, text in texts.items() if text}
    channels = [dict(channel.attrib) for channel in pixels.findall("{*}Channel")]
    if len(channels) == image.size_of("C"):
        metadata["Channel"] = channels
        image.channel_names = tuple(c.get("Name", "") for c in channels)
    if planes := _planes(own, image):
        metadata["Plane"] = planes
    image.extras["tiff"]["ome"] = metadata


def _planes(own: ElementTree.Element, image: Image) -> list[dict[str, str]]:
    """The planes' attributes, in the order of the pages. The stage's position stands for a plane's own."""
    lead = [(axis, size) for axis, size in zip(image.axes, image.shape) if axis not in "YXS"]
    stage = {
        f"Position{k}": v for label in own.findall("{*}StageLabel") for k, v in label.items() if k != "Name"
    }
    given = {
        tuple(int(p.get(f"The{a}", 0)) for a, _ in lead): p.attrib for p in own.findall("{*}Pixels/{*}Plane")
    }
    if not (given or stage) or any(axis not in "TZC" for axis, _ in lead):
        return []
    return [stage | given.get(place, {}) for place in np.ndindex(*[size for _, size in lead])]


def ome_metadata(image: Image, axes: str) -> tuple[dict[str, Any], set[Fact]]:
    """OME's metadata for an image that had none, and the facts that it then holds."""
    metadata: dict[str, Any] = {f"PhysicalSize{a}": size for a in "XYZ" if (size := image.microns(a))}
    held = {Fact.PIXEL_SIZE: "PhysicalSizeX" in metadata, Fact.PLANE_SPACING: "PhysicalSizeZ" in metadata}
    if seconds := image.seconds():
        metadata["TimeIncrement"] = seconds
        held[Fact.TIME_STEP] = True
    if any(image.channel_names) and len(image.channel_names) == dict(zip(axes, image.shape)).get("C", 1):
        metadata["Channel"] = [{"Name": name} for name in image.channel_names]
        held[Fact.CHANNEL_NAMES] = True
    return metadata, {fact for fact, is_held in held.items() if is_held}
