"""An `Image` as a TIFF: of the kind that it came from, or OME if the name or its facts ask for that."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ....runtime.files import load_array
from .. import npy
from ..image import Blocks, Fact, Image, refuse
from . import geo, microscopy

_ALWAYS_HELD = {
    Fact.NODATA,
    Fact.MASK,
    Fact.SCALING,
    Fact.COLOUR,
    Fact.BITS,
    Fact.PALETTE,
    Fact.PROFILE,
    Fact.ORIENTATION,
}
_OME_FACTS = {Fact.PLANE_SPACING, Fact.TIME_STEP, Fact.CHANNEL_NAMES}


def _fresh_options(image: Image) -> dict[str, Any]:
    """The options for an image from another format. tifffile would guess that three planes are RGB."""
    samples = image.samples
    extra = "unassalpha" if image.has_alpha else "unspecified"
    options = {
        "photometric": "rgb" if samples in (3, 4) else "minisblack",
        "extrasamples": [extra] if samples in (2, 4) else None,
    }
    dpi = image.dots_per_inch()
    return options | ({"resolution": dpi, "resolutionunit": "INCH"} if dpi and max(dpi) < 2**32 else {})


def _kind(path: Path, image: Image) -> tuple[dict[str, Any], set[Fact]]:
    """The options for the file's description, and the facts that are then held."""
    own = image.extras.get("tiff")
    axes = image.named_axes("ZTC")
    is_named_ome = Path(path.stem).suffix.lower() == ".ome"
    if own and "ome" in own:
        metadata = {**own["ome"], "axes": image.axes}
        if image.has_new_range:
            metadata.pop("SignificantBits", None)
        return {"ome": True, "metadata": metadata}, set(Fact)
    if is_named_ome or (
        not own and image.facts() & _OME_FACTS and set(axes) <= set("TZCYXS") and _suits_ome(image)
    ):
        metadata, held = microscopy.ome_metadata(image, axes)
        if own and "imagej" not in own:
            held = set(Fact)
        return {"ome": True, "description": None, "metadata": {**metadata, "axes": axes}}, held
    if own and "imagej" in own and microscopy.suits_imagej(image):
        options = {"imagej": True, "metadata": {**microscopy.imagej_metadata(image), "axes": image.axes}}
        if own["options"].get("colormap") is not None and microscopy.is_hyperstack(image):
            options |= {"photometric": "minisblack", "colormap": None}
        return options, set(Fact)
    is_one_page = set(image.axes) <= set("YXS")
    shaped = (own or {}).get("shaped", None if is_one_page else {})
    options = {"metadata": None if shaped is None else {**shaped, "axes": image.axes}}
    held = set(Fact) if own and "imagej" not in own else set()
    return options, held


def _suits_ome(image: Image) -> bool:
    return image.dtype.name not in ("int64", "uint64", "float16")


def _options(path: Path, image: Image) -> tuple[dict[str, Any], set[Fact]]:
    own = image.extras.get("tiff", {})
    kind, held = _kind(path, image)
    options = {
        "ome": False,
        **(own.get("options") or _fresh_options(image)),
        **kind,
        "iccprofile": image.profile,
    }
    if image.palette is not None:
        colours = np.zeros((2 ** (image.bits or 8 * image.dtype.itemsize), 3), np.uint16)
        colours[: len(image.palette)] = image.palette
        options |= {"photometric": "palette", "colormap": colours.T}
    elif image.samples == 1 and (
        image.is_distance or ("imagej" in own and options["ome"] and not image.colour)
    ):
        options |= {"photometric": "minisblack", "colormap": None}
    if image.bits and image.palette is None:  # tifffile packs bits only without compression and tiles
        options |= {"bitspersample": image.bits, "compression": None, "tile": None}
    elif image.bits:
        options["colormap"] = np.pad(
            options["colormap"], [(0, 0), (0, 256**image.dtype.itemsize - 2**image.bits)]
        )
    if image.samples > 1:
        options["planarconfig"] = "contig" if image.axes.endswith("S") else "separate"
    is_imagej = "imagej" in options
    pixel_bytes = image.dtype.itemsize + (1 / 8 if image.has_mask else 0)
    options["bigtiff"] = not is_imagej and math.prod(image.shape) * pixel_bytes > 2**32 - 2**26
    has_names = (
        not own
        and not options["ome"]
        and len(image.channel_names) == image.samples
        and any(image.channel_names)
    )
    values = geo.value_tags(image, own.get("gdal"), with_scaling=not is_imagej, with_names=has_names)
    options["extratags"] = [*own.get("tags", ()), *values]
    if "resolution" in options and "imagej" not in own:
        held.add(Fact.PIXEL_SIZE)
    if has_names:
        held.add(Fact.CHANNEL_NAMES)
    return options, held | _ALWAYS_HELD


def _rehearse(path: Path, image: Image, dtype: np.dtype, options: dict[str, Any]) -> None:
    """Write the file with no pixels, so that whatever tifffile refuses is refused before the work."""
    try:
        tifffile.imwrite(
            path,
            shape=image.shape,
            dtype=dtype,
            **{**options, "compression": None, "tile": None, "bitspersample": None},
        )
    except (ValueError, TypeError, KeyError, IndexError, tifffile.OmeXmlError) as error:
        refuse(
            path, f"{dtype.name} of shape {image.shape} (axes {image.axes}): {error}", "write .npy or .zarr"
        )


def write(path: Path, image: Image, blocks: Blocks) -> set[Fact]:
    if "YX" not in image.axes or image.dtype.name == "bfloat16":
        refuse(path, f"{image.dtype.name} with axes {image.axes}", "write .npy")
    options, held = _options(path, image)
    dtype = image.dtype
    lead = image.axes.index("SY" if image.samples > 1 and "SY" in image.axes else "Y")
    is_plain_page = math.prod(image.shape[:lead]) == 1 and not (options["ome"] or "imagej" in options)
    has_mask = image.has_mask and is_plain_page
    if image.needs_mask and not has_mask:
        refuse(
            path, "a mask for a stack, and a valid result could equal the nodata value", "pass --nodata none"
        )
    _rehearse(path, image, np.dtype(np.uint8) if dtype.kind == "b" else dtype, options)

    # Pages must be written in order, and blocks come in any.
    draft = path.with_name("pixels.npy")
    voids = path.with_name("voids.npy")
    npy.create(draft, image.shape, dtype)
    if has_mask:
        npy.create(voids, image.shape, np.dtype(bool))
    for block in blocks:
        npy.put(draft, block.place, block.pixels)
        if has_mask and block.voids is not None:
            npy.put(voids, block.place, block.voids)
    pages = (load_array(draft)[place] for place in np.ndindex(image.shape[:lead]))
    # tifffile packs bits, cuts tiles and splits planar samples only from a whole array.
    is_whole = (
        dtype.kind == "b"
        or options.get("tile")
        or options.get("bitspersample")
        or options.get("planarconfig") == "separate"
    )
    kind = {key: options.pop(key, False) for key in ("bigtiff", "imagej", "ome")}
    with tifffile.TiffWriter(path, byteorder="<", **kind) as file:
        file.write(load_array(draft) if is_whole else pages, shape=image.shape, dtype=dtype, **options)
        if has_mask:  # GDAL's: one for all samples
            plane = image.plane_first(load_array(voids)).reshape(image.size_of("Y"), image.size_of("X"), -1)
            valid = ~plane.all(2)
            file.write(
                valid,
                photometric="mask",
                subfiletype=tifffile.FILETYPE.MASK,
                compression="zlib",
                metadata=None,
            )
    return held if has_mask else held - {Fact.MASK}
