"""A TIFF as an `Image`."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF

from ....geometry.regions import Index
from ....runtime.lazy import import_extra
from .. import geo
from ..image import WHITE_IS_ZERO, Choice, Image, pick, sizes_by_aspect
from ..sidecars import has_gdal_sidecars
from . import microscopy, pages, value_tags
from .contents import POSITION_TAGS, contents
from .pages import Source, Stack, read_part

_UNITS = {2: "inch", 3: "cm"}
_PLAIN_COMPRESSIONS = (1, 8, 32946, 32773)
_JPEG = (6, 7, 33007, 34892)  # decoded to RGB
_COLOURS = {PHOTOMETRIC.MINISWHITE: WHITE_IS_ZERO, PHOTOMETRIC.SEPARATED: "CMYK", PHOTOMETRIC.YCBCR: "YCbCr"}
_GREY_OR_RGB = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.PALETTE, PHOTOMETRIC.RGB)
_COPIED_TAGS = (
    *(269, 271, 272, 285, 306, 315, 316, 700, 33432),  # names, dates, XMP and copyright
    *(274, 286, 287),  # orientation, and position on the page
    *(301, 318, 319, 332, 333, 334, 33421, 33422),  # tone curves, primaries, inks and colour filter patterns
)
_YCBCR_TAGS = (529, 531, 532)
_PRINT_DPI = (72, 96, 150, 300, 600)


def _in_colours(source: Source, palette: np.ndarray, axis: int, has_alpha: bool, index: Index) -> np.ndarray:
    """RGB along `axis`, or RGBA from an index and an alpha that lie along it."""
    if has_alpha:
        both = read_part(source, (*index[:axis], slice(2), *index[axis + 1 :]))
        indices, alpha = np.moveaxis(both, axis, 0)
        opacity = (alpha >> 8 * (alpha.itemsize - 1)).astype(np.uint8)
        samples = np.concatenate([palette[indices], opacity[..., None]], -1)
    else:
        samples = palette[read_part(source, index[:axis]).astype(np.intp)]
    return np.moveaxis(samples[..., index[axis]], -1, axis)


def _describe_colour(file: Any, page: Any, image: Image) -> None:
    model = page.photometric
    if model == PHOTOMETRIC.YCBCR and page.compression in _JPEG:
        model = PHOTOMETRIC.RGB
    if model == PHOTOMETRIC.YCBCR and page.is_subsampled:
        raise NotImplementedError("subsampled YCbCr; save it as RGB")
    extra = tuple(page.extrasamples)
    options = {"photometric": model, "extrasamples": extra or None}
    image.extras["tiff"] = {"options": options}
    image.has_alpha = bool(extra) and extra[-1] != EXTRASAMPLE.UNSPECIFIED
    image.profile = page.iccprofile
    if model not in _GREY_OR_RGB:
        image.colour = _COLOURS.get(model, getattr(model, "name", str(model)))
    elif EXTRASAMPLE.ASSOCALPHA in extra or (image.samples in (2, 4) and not image.has_alpha):
        image.colour = "premultiplied" if image.has_alpha else f"{image.samples}-band"
    if page.bitspersample == 1 and (page.shaped_description or "").startswith("{"):
        image.colour = ""  # tifffile calls the masks that it writes white-is-zero
    if pages.has_palette(file, page):
        image.palette = page.colormap.T.astype(np.uint16) * (1 if page.colormap.max() > 255 else 257)
    elif model == PHOTOMETRIC.PALETTE and file.is_imagej and page.colormap is not None:
        options["colormap"] = page.colormap
    elif model == PHOTOMETRIC.PALETTE:
        options["photometric"] = PHOTOMETRIC.MINISBLACK
    bits = page.bitspersample
    if page.dtype.kind == "u" and isinstance(bits, int) and bits < 8 * page.dtype.itemsize:
        image.bits = bits


def _copy_of(tag: Any, byte_order: str) -> tuple[int, int, int, object, bool]:
    """A tag as tifffile writes it. It gives numbers in the file's own byte order, so they are decoded."""
    code, kind, count, data, first_page_only = tag.astuple()
    letter = TIFF.DATA_FORMATS[kind][-1]
    if letter not in "sBb":
        data = tuple(np.frombuffer(data, np.dtype(letter).newbyteorder(byte_order)).tolist())
    return code, kind, count, data, first_page_only


def pixel_size_of(resolution: tuple[float, float], unit_code: int) -> dict[str, tuple[float, str]]:
    """The size that a resolution gives. Some put 1 for "unknown", or dots per inch in centimetres."""
    if unit_code not in _UNITS or resolution == (1, 1):
        return sizes_by_aspect(*resolution)
    is_print = _UNITS[unit_code] == "cm" and all(round(dots * 2.54) in _PRINT_DPI for dots in resolution)
    length, unit = (1 / 2.54, "inch") if is_print else (1, _UNITS[unit_code])
    return {axis: (length / dots, unit) for axis, dots in zip("XY", resolution, strict=True)}


def _describe_tags(file: Any, page: Any, image: Image) -> None:
    kept = image.extras["tiff"]
    tags = page.tags
    codes = [*_COPIED_TAGS, *POSITION_TAGS, *(_YCBCR_TAGS if image.colour == "YCbCr" else ())]
    kept["tags"] = [_copy_of(tags[code], file.byteorder) for code in codes if code in tags]
    kept["options"] |= {"compression": None if page.compression == 1 else "zlib", "tile": page.tile}
    image.orientation = int(tags.valueof(274, 1))
    if "XResolution" in tags and "YResolution" in tags and all((*tags[282].value, *tags[283].value)):
        kept["options"]["resolution"] = tags[282].value, tags[283].value
        kept["options"]["resolutionunit"] = page.resolutionunit
        image.pixel_size = pixel_size_of(page.resolution, page.resolutionunit)
    if steps := tags.valueof(33550):  # of a georeferenced stack
        image.pixel_size = {axis: (abs(step), "") for axis, step in zip("XY", steps, strict=False) if step}
    if file.is_shaped and not (file.is_imagej or file.is_ome):
        kept["shaped"] = {k: v for k, v in file.shaped_metadata[0].items() if k not in ("shape", "truncated")}
    elif not (file.is_imagej or file.is_ome) and page.description:
        kept["options"]["description"] = page.description.encode()


def _expand_palette(source: Source, image: Image) -> None:
    assert image.palette is not None
    colours = (image.palette >> 8).astype(np.uint8)
    image.has_alpha = "S" in image.axes
    image.axes += "" if image.has_alpha else "S"
    axis = image.axes.index("S")
    image.read = partial(_in_colours, source, colours, axis, image.has_alpha)
    image.shape = (*image.shape[:axis], 4 if image.has_alpha else 3, *image.shape[axis + 1 :])
    image.dtype = np.dtype(np.uint8)
    image.colour = ""
    image.palette = image.bits = None
    image.extras["tiff"]["options"]["photometric"] = "rgb"


def _has_gdal_codec(page: Any) -> bool:
    """Whether tifffile would misread it: LERC's voids, or a JPEG of three bands that are not colours."""
    is_bands = page.photometric == PHOTOMETRIC.MINISBLACK and page.shaped[-1] == 3
    return page.compression == COMPRESSION.LERC or (page.compression in _JPEG and is_bands)


def _needs_gdal(file: Any, stack: Stack, path: Path) -> bool:
    """Whether it is one plane with GDAL's marks, in colours that GDAL does not convert as it does CMYK."""
    page = stack.pages[0].keyframe
    codes = POSITION_TAGS + (() if file.is_ome or file.is_imagej else value_tags.CODES)  # we add those
    is_marked = any(code in page.tags for code in codes) or _has_gdal_codec(page) or pages.has_masks(file)
    is_plane = math.prod(stack.shape) == page.size and page.imagedepth == 1 and page.parent is file
    is_unconverted = page.photometric in (*_GREY_OR_RGB, PHOTOMETRIC.MINISWHITE) or page.compression in _JPEG
    return is_plane and is_unconverted and (is_marked or has_gdal_sidecars(path))


def _read_by_gdal(file: Any, page: Any, path: Path, image: Image) -> None:
    name = f"GTIFF_DIR:off:{page.offset}:{path}" if page.offset != file.pages.first.offset else str(path)
    image.shape, image.axes, image.orientation = page.shape, page.axes, 1
    image.read = partial(geo.read_part, name, page.axes)
    image.dtype = np.dtype(np.float32) if image.dtype == np.float16 else image.dtype  # as GDAL widens it
    geo.describe(name, image)
    if "description" not in image.extras.pop("tiff")["options"]:  # it describes the old pixels
        image.extras["geo"].tags[0, None].pop("TIFFTAG_IMAGEDESCRIPTION", None)


def _check_supported(page: Any, source: Source, shape: tuple[int, ...]) -> None:
    is_plain = page.compression in _PLAIN_COMPRESSIONS and page.predictor <= 2
    if not is_plain or page.bitspersample not in (1, 8, 16, 32, 64):
        import_extra("imagecodecs", "codecs")
    if _has_gdal_codec(page):
        raise NotImplementedError(f"a stack in GDAL's form of {page.compression.name}")
    if page.photometric in (PHOTOMETRIC.LOGL, PHOTOMETRIC.LOGLUV):
        raise NotImplementedError("LogLuv pixels")
    if page.compression not in TIFF.DECOMPRESSORS:
        raise NotImplementedError(f"the compression {getattr(page.compression, 'name', page.compression)}")
    if page.dtype is None:
        raise NotImplementedError(f"samples of {page.bitspersample} bits in format {page.sampleformat}")
    if page.compression == COMPRESSION.OJPEG:  # only some of its many forms can be decoded
        try:
            read_part(source, (slice(0, 1),) * len(shape))
        except Exception as error:
            raise NotImplementedError("this form of old-style JPEG compression") from error


def open_image(path: Path, choice: Choice, stands_alone: bool = False) -> Image:
    with pages.opened(path, stands_alone) as file:
        pages.check_pages(file)
        found = pages.stacks(file)
        names = [f"{getattr(s.pages, 'name', '') or ''} {s.axes} {s.shape}".strip() for s in found]
        source = Source(path, pick(path, names, choice.series), stands_alone)
        stack = found[source.number]
        if file.is_ome and any(page is None for page in stack.pages):
            if "FileName" not in file.ome_metadata or len(file.pages) >= len(stack.pages):
                raise ValueError("some of the planes that it names are missing")
            return open_image(path, choice._replace(series=None), True)
        pages.check_count(file, stack)
        pages.check_all_described(file, stack)
        page = stack.pages[0].keyframe
        uses_gdal = choice.asks_gdal and page.dtype is not None and _needs_gdal(file, stack, path)
        if not uses_gdal:
            _check_supported(page, source, stack.shape)
        image = Image(stack.shape, page.dtype, stack.axes, partial(read_part, source))
        image.contents = contents(file, stack, source.number, uses_gdal=uses_gdal)
        _describe_colour(file, page, image)
        _describe_tags(file, page, image)
        if not uses_gdal:
            value_tags.describe(page, image)
            image.unread_voids = "masks that GDAL cannot read" if pages.has_masks(file) else ""
        if file.is_ome:
            microscopy.describe_ome(file.ome_metadata, source.number, image)
        elif file.is_imagej:
            microscopy.describe_imagej(file.imagej_metadata, page, image)
        if uses_gdal:
            _read_by_gdal(file, page, path, image)
    if image.palette is not None and not (choice.labels or uses_gdal or image.nodata is not None):
        _expand_palette(source, image)
    if stands_alone:
        image.contents["the planes of the other files in its set"] = True
    return image
