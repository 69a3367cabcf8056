"""A TIFF as an `Image`."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from ....errors import InvalidArgumentError, _import_extra
from ....geometry.regions import Index
from ..image import WHITE_IS_ZERO, Choice, Image, pick
from . import geo, microscopy
from .pages import Source, check_count, check_pages, has_lost_tags, opened, read_part, stacks

_UNITS = {2: "inch", 3: "cm"}
_PLAIN_COMPRESSIONS = (1, 8, 32946, 32773)
_JPEG = (6, 7, 33007, 34892)  # decoded to RGB
_COLOURS = {PHOTOMETRIC.MINISWHITE: WHITE_IS_ZERO, PHOTOMETRIC.SEPARATED: "CMYK", PHOTOMETRIC.YCBCR: "YCbCr"}
_GREY_OR_RGB = {PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.PALETTE: 1, PHOTOMETRIC.RGB: 3}
# Names, orientation, place on the page, tone curves, primaries, inks, and colour filter patterns.
_COPIED_TAGS = (269, 274, 285, 286, 287, 301, 315, 318, 319, 332, 333, 334, 33421, 33422, 33432)
_YCBCR_TAGS = (529, 531, 532)
_SIDECARS = (".aux.xml", ".msk", ".tfw", ".prj")


def _in_colours(source: Source, palette: np.ndarray, index: Index) -> np.ndarray:
    return palette[read_part(source, index[:-1]).astype(np.intp)][..., index[-1]]


def _masked(source: Source, axes: str, void: float, index: Index) -> np.ndarray:
    """Where a plane without samples holds `void`."""
    voids = read_part(source, tuple(part for part, axis in zip(index, axes) if axis != "S")) == void
    return np.expand_dims(voids, axes.index("S")) if "S" in axes else voids


def _describe_colour(page: Any, image: Image, is_imagej: bool) -> None:
    model = (
        PHOTOMETRIC.RGB
        if page.photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEG
        else page.photometric
    )
    if model == PHOTOMETRIC.YCBCR and page.is_subsampled:
        raise InvalidArgumentError(
            f"{page.parent.filename} holds subsampled YCbCr, which is not read; save it as RGB"
        )
    extra, options = tuple(page.extrasamples), image.extras["tiff"]["options"]
    options |= {"photometric": model, "extrasamples": extra or None}
    image.has_alpha, image.profile = bool(extra) and extra[-1] != EXTRASAMPLE.UNSPECIFIED, page.iccprofile
    if model not in _GREY_OR_RGB:
        image.colour = _COLOURS.get(model, getattr(model, "name", str(model)))
    elif EXTRASAMPLE.ASSOCALPHA in extra or (image.samples in (2, 4) and not image.has_alpha):
        image.colour = "premultiplied" if image.has_alpha else f"{image.samples}-band"
    if model == PHOTOMETRIC.PALETTE:
        colours = page.colormap.T.astype(np.uint16) * (1 if page.colormap.max() > 255 else 257)
        # ImageJ's is a look-up table for display: the values are intensities.
        options["colormap"], image.palette = (page.colormap, None) if is_imagej else (None, colours)
    if (
        page.dtype.kind == "u"
        and isinstance(page.bitspersample, int)
        and page.bitspersample < 8 * page.dtype.itemsize
    ):
        image.bits = page.bitspersample


def _describe_tags(file: Any, page: Any, image: Image) -> None:
    own, tags = image.extras["tiff"], page.tags
    codes = (*_COPIED_TAGS, *geo.POSITION_TAGS, *_YCBCR_TAGS * (image.colour == "YCbCr"))
    own["tags"] = [tags[code].astuple() for code in codes if code in tags]
    own["options"] |= {"compression": None if page.compression == 1 else "zlib", "tile": page.tile}
    image.orientation = int(tags.valueof(274, 1))
    if "XResolution" in tags and "YResolution" in tags and all((*tags[282].value, *tags[283].value)):
        own["options"] |= {
            "resolution": (tags[282].value, tags[283].value),
            "resolutionunit": page.resolutionunit,
        }
        if page.resolutionunit in _UNITS and page.resolution != (1, 1):  # which writers put for "unknown"
            image.pixel_size = {
                a: (1 / dots, _UNITS[page.resolutionunit]) for a, dots in zip("XY", page.resolution)
            }
    if file.is_shaped and not (file.is_imagej or file.is_ome):
        own["shaped"] = {k: v for k, v in file.shaped_metadata[0].items() if k not in ("shape", "truncated")}
    elif not (file.is_imagej or file.is_ome) and page.description:
        own["options"]["description"] = page.description.encode()


def _expand_palette(source: Source, image: Image) -> None:
    assert image.palette is not None
    image.read = partial(_in_colours, source, (image.palette >> 8).astype(np.uint8))
    image.shape, image.axes, image.dtype = (*image.shape, 3), f"{image.axes}S", np.dtype(np.uint8)
    if image.nodata is not None:
        image.read_voids = partial(_masked, source, image.axes, image.nodata)
    image.palette = image.bits = image.nodata = None
    image.extras["tiff"]["options"]["photometric"] = "rgb"


def _open(path: Path, choice: Choice, stands_alone: bool) -> Image:
    with opened(path, stands_alone) as file:
        check_pages(file)
        found, masks = stacks(file), stacks(file, masks=True)
        names = [f"{getattr(s.pages, 'name', '') or ''} {s.axes} {s.shape}".strip() for s in found]
        source = Source(path, pick(path, names, choice.series), stands_alone=stands_alone)
        stack = found[source.number]
        if file.is_ome and any(page is None for page in stack.pages):
            if "FileName" not in file.ome_metadata or len(file.pages) >= len(stack.pages):
                raise ValueError("some of the planes that it names are missing")
            return _open(path, Choice(None, choice.labels), True)
        check_count(file, stack)
        page = stack.pages[0].keyframe
        if (
            page.compression not in _PLAIN_COMPRESSIONS
            or page.predictor > 2
            or page.bitspersample not in (1, 8, 16, 32, 64)
        ):
            _import_extra("imagecodecs", "codecs")
        image = Image(
            stack.shape, page.dtype, stack.axes, partial(read_part, source), extras={"tiff": {"options": {}}}
        )
        _describe_colour(page, image, file.is_imagej)
        _describe_tags(file, page, image)
        geo.describe(page, image)
        if file.is_ome:
            microscopy.describe_ome(file.ome_metadata, source.number, image)
        elif file.is_imagej:
            microscopy.describe_imagej(file.imagej_metadata, page, image)
        if image.palette is not None and not choice.labels:
            _expand_palette(source, image)
        if len(masks) == len(found) and masks[source.number].shape == tuple(
            n for n, a in zip(image.shape, image.axes) if a != "S"
        ):
            image.read_voids = partial(_masked, source._replace(is_mask=True), image.axes, 0)
        sidecars = [path.with_name(name + end) for name in (path.name, path.stem) for end in _SIDECARS]
        unread = {
            "the planes of the other files in its set": stands_alone,
            "a mask that does not fit it": masks and image.read_voids is None,
            "the overviews": len(getattr(stack.pages, "levels", ())) > 1,
            "tags that cannot be read": has_lost_tags(file),
            **{f"what {sidecar.name} holds": sidecar.is_file() for sidecar in sidecars},
        }
    image.left_behind += tuple(name for name, is_present in unread.items() if is_present)
    return image


def open_image(path: Path, choice: Choice) -> Image:
    return _open(path, choice, False)
