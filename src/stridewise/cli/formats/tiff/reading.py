"""A TIFF as an `Image`."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TIFF

from ....errors import InvalidArgumentError, _import_extra
from ....geometry.regions import Index
from ..image import WHITE_IS_ZERO, Choice, Image, pick
from . import geo, microscopy
from .contents import contents
from .pages import (
    Source,
    check_all_described,
    check_count,
    check_pages,
    has_palette,
    opened,
    read_part,
    stacks,
)

_UNITS = {2: "inch", 3: "cm"}
_PLAIN_COMPRESSIONS = (1, 8, 32946, 32773)
_JPEG = (6, 7, 33007, 34892)  # decoded to RGB
_COLOURS = {PHOTOMETRIC.MINISWHITE: WHITE_IS_ZERO, PHOTOMETRIC.SEPARATED: "CMYK", PHOTOMETRIC.YCBCR: "YCbCr"}
_GREY_OR_RGB = {PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.PALETTE: 1, PHOTOMETRIC.RGB: 3}
_COPIED_TAGS = (
    *(269, 271, 272, 285, 306, 315, 316, 700, 33432),  # names, dates, XMP and copyright
    *(274, 286, 287),  # orientation, and place on the page
    *(301, 318, 319, 332, 333, 334, 33421, 33422),  # tone curves, primaries, inks and colour filter patterns
)
_YCBCR_TAGS = (529, 531, 532)
_PRINT_DPI = (72, 96, 150, 300, 600)
_OLD_JPEG = 6
_LOG_LUV = (PHOTOMETRIC.LOGL, PHOTOMETRIC.LOGLUV)


def _in_colours(source: Source, palette: np.ndarray, index: Index) -> np.ndarray:
    return palette[read_part(source, index[:-1]).astype(np.intp)][..., index[-1]]


def _in_colours_with_alpha(source: Source, palette: np.ndarray, axis: int, index: Index) -> np.ndarray:
    """RGBA from an index and an alpha, which lie along `axis`."""
    indices, alpha = np.moveaxis(read_part(source, (*index[:axis], slice(0, 2), *index[axis + 1 :])), axis, 0)
    opacity = (alpha >> 8 * (alpha.itemsize - 1)).astype(np.uint8)
    samples = np.concatenate([palette[indices], opacity[..., None]], -1)
    return np.moveaxis(samples[..., index[axis]], -1, axis)


def _masked(source: Source, axes: str, void: float, index: Index) -> np.ndarray:
    """Where a plane without samples holds `void`."""
    voids = read_part(source, tuple(part for part, axis in zip(index, axes) if axis != "S")) == void
    return np.expand_dims(voids, axes.index("S")) if "S" in axes else voids


def _describe_colour(file: Any, page: Any, image: Image) -> None:
    model = page.photometric
    if model == PHOTOMETRIC.YCBCR and page.compression in _JPEG:
        model = PHOTOMETRIC.RGB
    if model == PHOTOMETRIC.YCBCR and page.is_subsampled:
        raise InvalidArgumentError(
            f"{page.parent.filename} holds subsampled YCbCr, which is not read; save it as RGB"
        )
    extra = tuple(page.extrasamples)
    options = image.extras["tiff"]["options"]
    options |= {"photometric": model, "extrasamples": extra or None}
    image.has_alpha = bool(extra) and extra[-1] != EXTRASAMPLE.UNSPECIFIED
    image.profile = page.iccprofile
    if model not in _GREY_OR_RGB:
        image.colour = _COLOURS.get(model, getattr(model, "name", str(model)))
    elif EXTRASAMPLE.ASSOCALPHA in extra or (image.samples in (2, 4) and not image.has_alpha):
        image.colour = "premultiplied" if image.has_alpha else f"{image.samples}-band"
    if has_palette(file, page):
        image.palette = page.colormap.T.astype(np.uint16) * (1 if page.colormap.max() > 255 else 257)
    elif model == PHOTOMETRIC.PALETTE and file.is_imagej and page.colormap is not None:
        options["colormap"] = page.colormap
    elif model == PHOTOMETRIC.PALETTE:
        options["photometric"] = PHOTOMETRIC.MINISBLACK
    if (
        page.dtype.kind == "u"
        and isinstance(page.bitspersample, int)
        and page.bitspersample < 8 * page.dtype.itemsize
    ):
        image.bits = page.bitspersample


def _copy_of(tag: Any, byte_order: str) -> geo.Tag:
    """A tag as tifffile writes it. It gives numbers in the file's own byte order, so they are decoded."""
    code, kind, count, data, is_once = tag.astuple()
    letter = TIFF.DATA_FORMATS[kind][-1]
    if letter not in "sBb":
        data = tuple(np.frombuffer(data, np.dtype(letter).newbyteorder(byte_order)).tolist())
    return code, kind, count, data, is_once


def _pixel_size(page: Any) -> dict[str, tuple[float, str]]:
    """The size that its resolution gives. Some put 1 for "unknown", or dots per inch in centimetres."""
    if page.resolutionunit not in _UNITS or page.resolution == (1, 1):
        return {}
    unit = _UNITS[page.resolutionunit]
    resolution = page.resolution
    if unit == "cm" and all(round(dots * 2.54) in _PRINT_DPI for dots in resolution):
        unit = "inch"
        resolution = [dots * 2.54 for dots in resolution]
    return {axis: (1 / dots, unit) for axis, dots in zip("XY", resolution)}


def _describe_tags(file: Any, page: Any, image: Image) -> None:
    own = image.extras["tiff"]
    tags = page.tags
    codes = [*_COPIED_TAGS, *geo.POSITION_TAGS]
    if image.colour == "YCbCr":
        codes += _YCBCR_TAGS
    own["tags"] = [_copy_of(tags[code], file.byteorder) for code in codes if code in tags]
    own["options"] |= {"compression": None if page.compression == 1 else "zlib", "tile": page.tile}
    image.orientation = int(tags.valueof(274, 1))
    if "XResolution" in tags and "YResolution" in tags and all((*tags[282].value, *tags[283].value)):
        own["options"] |= {
            "resolution": (tags[282].value, tags[283].value),
            "resolutionunit": page.resolutionunit,
        }
        image.pixel_size = _pixel_size(page)
    if file.is_shaped and not (file.is_imagej or file.is_ome):
        own["shaped"] = {k: v for k, v in file.shaped_metadata[0].items() if k not in ("shape", "truncated")}
    elif not (file.is_imagej or file.is_ome) and page.description:
        own["options"]["description"] = page.description.encode()


def _expand_palette(source: Source, image: Image) -> None:
    assert image.palette is not None
    colours = (image.palette >> 8).astype(np.uint8)
    if "S" in image.axes:
        axis = image.axes.index("S")
        image.read = partial(_in_colours_with_alpha, source, colours, axis)
        image.shape = (*image.shape[:axis], 4, *image.shape[axis + 1 :])
        image.has_alpha = True
        image.colour = ""
        image.nodata = None
    else:
        image.read = partial(_in_colours, source, colours)
        image.shape = (*image.shape, 3)
        image.axes = f"{image.axes}S"
    image.dtype = np.dtype(np.uint8)
    if image.nodata is not None:
        image.read_voids = partial(_masked, source, image.axes, image.nodata)
    image.palette = image.bits = image.nodata = None
    image.extras["tiff"]["options"]["photometric"] = "rgb"


def _check_supported(page: Any, source: Source, shape: tuple[int, ...]) -> None:
    is_plain = page.compression in _PLAIN_COMPRESSIONS and page.predictor <= 2
    if not is_plain or page.bitspersample not in (1, 8, 16, 32, 64):
        _import_extra("imagecodecs", "codecs")
    if page.photometric in _LOG_LUV:
        raise NotImplementedError("LogLuv pixels")
    if page.compression not in TIFF.DECOMPRESSORS:
        raise NotImplementedError(f"the compression {getattr(page.compression, 'name', page.compression)}")
    if page.dtype is None:
        raise NotImplementedError(f"samples of {page.bitspersample} bits in format {page.sampleformat}")
    if page.compression == _OLD_JPEG:  # only some of its many forms can be decoded
        try:
            read_part(source, (slice(0, 1),) * len(shape))
        except Exception as error:
            raise NotImplementedError("this form of old-style JPEG compression") from error


def _open(path: Path, choice: Choice, stands_alone: bool) -> Image:
    with opened(path, stands_alone) as file:
        check_pages(file)
        found = stacks(file)
        masks = stacks(file, masks=True)
        names = [f"{getattr(s.pages, 'name', '') or ''} {s.axes} {s.shape}".strip() for s in found]
        source = Source(path, pick(path, names, choice.series), stands_alone=stands_alone)
        stack = found[source.number]
        if file.is_ome and any(page is None for page in stack.pages):
            if "FileName" not in file.ome_metadata or len(file.pages) >= len(stack.pages):
                raise ValueError("some of the planes that it names are missing")
            return _open(path, Choice(None, choice.labels), True)
        check_count(file, stack)
        page = stack.pages[0].keyframe
        check_all_described(file, stack)
        _check_supported(page, source, stack.shape)
        image = Image(
            stack.shape, page.dtype, stack.axes, partial(read_part, source), extras={"tiff": {"options": {}}}
        )
        _describe_colour(file, page, image)
        _describe_tags(file, page, image)
        geo.describe(page, image)
        if file.is_ome:
            microscopy.describe_ome(file.ome_metadata, source.number, image)
        elif file.is_imagej:
            microscopy.describe_imagej(file.imagej_metadata, page, image)
        if image.palette is not None and not choice.labels:
            _expand_palette(source, image)
        mask_shape = tuple(size for size, axis in zip(image.shape, image.axes) if axis != "S")
        if len(masks) == len(found) and masks[source.number].shape == mask_shape:
            image.read_voids = partial(_masked, source._replace(is_mask=True), image.axes, 0)
            image.alpha_marks_voids = False
        image.contents = contents(file, stack, source.number)
    if stands_alone:
        image.contents["the planes of the other files in its set"] = True
    if masks and image.read_voids is None:
        image.contents["a mask that does not fit it"] = True
    return image


def open_image(path: Path, choice: Choice) -> Image:
    return _open(path, choice, False)
