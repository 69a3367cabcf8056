"""An `Image` as a TIFF: of the kind that it came from, or OME if the name or its facts ask for that."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ....common.files import load_array
from .. import geo, npy
from ..image import WHITE_IS_ZERO, Blocks, Fact, Image, check_needs_no_mask, is_named_ome, refuse
from . import microscopy, value_tags
from .reading import pixel_size_of

_OME_FACTS = {Fact.PLANE_SPACING, Fact.TIME_STEP, Fact.CHANNEL_NAMES}


def _is_converted(image: Image) -> bool:
    """Whether the tags of its source, if any, do not give its pixel size."""
    return image.has_new_spacing or "tiff" not in image.extras or "imagej" in image.extras["tiff"]


def _needs_ome(image: Image) -> bool:
    """Whether it has facts that a plain TIFF cannot hold, or a pixel size that would be misread."""
    size, unit = pixel_size_of(*image.resolution() or ((1, 1), 1)).get("X", (1, ""))
    is_held = unit == "cm" if image.microns("X") else math.isclose(size, image.bare_sizes().get("X", size))
    return bool(image.facts() & _OME_FACTS) or not is_held


def _kind(path: Path, image: Image) -> dict[str, Any]:
    """The options for the file's description."""
    kept = image.extras.get("tiff", {})
    if "imagej" in kept and not is_named_ome(path) and microscopy.suits_imagej(image):
        return microscopy.imagej_options(image)
    axes = image.axes if "ome" in kept else image.named_axes("ZTC")
    suits_ome = set(axes) <= set("TZCYXS") and image.dtype.name not in ("int64", "uint64", "float16")
    if "ome" in kept or is_named_ome(path) or (_is_converted(image) and suits_ome and _needs_ome(image)):
        return {"ome": True, "description": None, "metadata": microscopy.ome_metadata(image, axes)}
    shaped = kept.get("shaped", None if set(image.axes) <= set("YXS") else {})
    if image.dtype == bool and image.colour == WHITE_IS_ZERO:  # with a shape, it would be read as a mask
        shaped = None
    return {"metadata": None if shaped is None else {**shaped, "axes": image.axes}}


def _options(path: Path, image: Image) -> dict[str, Any]:
    kept = image.extras.get("tiff", {})
    options = {"ome": False, "iccprofile": image.profile, **kept.get("options", {})}
    # tifffile would guess that three planes are RGB.
    options.setdefault("photometric", "rgb" if image.samples - image.has_alpha == 3 else "minisblack")
    options.setdefault("extrasamples", ["unassalpha"] if image.has_alpha else None)
    options |= _kind(path, image)
    resolution = image.resolution() if _is_converted(image) and "imagej" not in options else None
    if resolution and max(resolution[0]) < 2**32:
        options["resolution"], options["resolutionunit"] = resolution
    if image.palette is not None:
        colours = np.zeros((256**image.dtype.itemsize, 3), np.uint16)
        colours[: len(image.palette)] = image.palette
        options |= {"photometric": "palette", "colormap": colours.T}
    elif image.colour == WHITE_IS_ZERO:
        options["photometric"] = "miniswhite"
    elif image.samples == 1 and (image.is_new_quantity or (options["ome"] and not image.colour)):
        options |= {"photometric": "minisblack", "colormap": None}
    if image.bits and image.palette is None:  # tifffile packs bits only without compression and tiles
        options |= {"bitspersample": image.bits, "compression": None, "tile": None}
    if image.samples > 1:
        options["planarconfig"] = "contig" if image.axes.endswith("S") else "separate"
    is_imagej = "imagej" in options
    options["bigtiff"] = not is_imagej and math.prod(image.shape) * image.dtype.itemsize > 2**32 - 2**26
    options["extratags"] = [*kept.get("tags", ()), *value_tags.tags_for(image, with_scaling=not is_imagej)]
    return options


def write(path: Path, image: Image, blocks: Blocks) -> None:
    if "YX" not in image.axes or image.dtype.name == "bfloat16":
        refuse(path, f"{image.dtype.name} with axes {image.axes}", "write .npy")
    lead = image.axes.index("SY" if image.samples > 1 and "SY" in image.axes else "Y")
    is_microscopy = is_named_ome(path) or {"ome", "imagej"} & image.extras.get("tiff", {}).keys()
    if ("geo" in image.extras or image.has_mask) and math.prod(image.shape[:lead]) == 1 and not is_microscopy:
        return geo.write(path, image, blocks)
    check_needs_no_mask(path, image)
    options = _options(path, image)
    bare = options | {"compression": None, "tile": None, "bitspersample": None}
    try:  # with no pixels, so that whatever tifffile refuses is refused before the work
        tifffile.imwrite(path, shape=image.shape, dtype="u1" if image.dtype == bool else image.dtype, **bare)
    except (ValueError, TypeError, KeyError, IndexError, tifffile.OmeXmlError) as error:
        refuse(path, f"{image.dtype} of shape {image.shape} (axes {image.axes}): {error}", "write .npy")
    staged = npy.stage(path, image, blocks)
    # tifffile packs bits, cuts tiles and splits planar samples only from a whole array.
    is_packed = image.dtype == bool or options.get("bitspersample")
    is_whole = is_packed or options.get("tile") or options.get("planarconfig") == "separate"
    pages = (load_array(staged)[index] for index in np.ndindex(image.shape[:lead]))
    kind = {key: options.pop(key, False) for key in ("bigtiff", "imagej", "ome")}
    with tifffile.TiffWriter(path, byteorder="<", **kind) as file:
        file.write(load_array(staged) if is_whole else pages, shape=image.shape, dtype=image.dtype, **options)
