"""TIFF stacks: plain, ImageJ and OME."""

import contextlib
import logging
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ...errors import InvalidArgumentError, _import_extra
from ...files import load_array
from ...geometry.regions import Index
from . import npy
from .image import MICRONS, Blocks, Image

_HUGE_PAGE_BYTES = 2**27
_UNITS = {2: "inch", 3: "cm"}
_ORIENTATION = 274
_IMAGEJ_STRUCTURE = {"ImageJ", "images", "channels", "slices", "frames", "hyperstack", "Overlays", "ROI"}


@contextlib.contextmanager
def _strictly() -> Iterator[None]:
    """tifffile logs a broken chain of pages, and goes on with fewer.

    That must not pass for the whole stack.
    """
    problems = []

    def note(record: logging.LogRecord) -> bool:
        text = record.getMessage()
        if any(
            word in text
            for word in (
                "page offset",
                "corrupt",
                "failed to re",
                "missing",
                "offset to first",
                "series shape",
            )
        ):
            problems.append(text)
        return False

    tifffile.logger().addFilter(note)
    try:
        yield
    finally:
        tifffile.logger().removeFilter(note)
    if problems:
        raise ValueError(problems[0])


def _stack(file: Any) -> tuple[Any, tuple[int, ...], str]:
    """The pages, shape and axes of a file's one image. Planes that were appended one by one are a stack."""
    first, *others = [
        s for s in file.series if not s.keyframe.is_reduced and s.name != "Thumbnail"
    ] or file.series
    if not others:
        return first, first.shape, first.axes
    if file.is_ome or any(
        (s.shape, s.dtype, len(s)) != (first.shape, first.dtype, 1) for s in (first, *others)
    ):
        shapes = [series.shape for series in (first, *others)]
        raise InvalidArgumentError(
            f"{file.filename} holds {len(shapes)} separate images, of shapes {shapes[:4]}; save one alone"
        )
    return [series[0] for series in (first, *others)], (len(others) + 1, *first.shape), f"I{first.axes}"


def _page_rank(shape: tuple[int, ...], page_size: int) -> int:
    return next(
        rank for rank in range(len(shape), -1, -1) if math.prod(shape[len(shape) - rank :]) == page_size
    )


def _read_part(path: Path, palette: np.ndarray | None, index: Index) -> np.ndarray:
    with _strictly(), tifffile.TiffFile(path) as file:
        pages, shape, _ = _stack(file)
        part, keyframe = index[: len(shape)], pages[0].keyframe
        if getattr(pages, "dataoffset", None) is not None and keyframe.is_memmappable:
            dtype = keyframe.dtype.newbyteorder(file.byteorder)
            pixels = npy.read_mapped(partial(np.memmap, path, dtype, "r", pages.dataoffset, shape), part)
        elif keyframe.nbytes > _HUGE_PAGE_BYTES and hasattr(pages, "aszarr"):
            pixels = _import_extra("zarr", "dask").open(pages.aszarr(level=0), mode="r")[part]
        else:
            lead = len(shape) - _page_rank(shape, keyframe.size)
            numbers = np.arange(math.prod(shape[:lead])).reshape(shape[:lead])[part[:lead]]
            pixels = np.empty([len(range(size)[own]) for size, own in zip(shape, part)], keyframe.dtype)
            for place, number in np.ndenumerate(numbers):
                pixels[place] = pages[int(number)].asarray().reshape(shape[lead:])[part[lead:]]
    return pixels if palette is None else palette[pixels.astype(np.intp)][..., index[-1]]


def _describe(file: Any, page: Any) -> tuple[dict[str, tuple[float, str]], dict[str, Any]]:
    """The pixel size, and the options that write the same kind of file."""
    options: dict[str, Any] = {}
    unit, metadata = _UNITS.get(page.resolutionunit, ""), {}
    if file.is_imagej:
        metadata = {key: value for key, value in file.imagej_metadata.items() if key not in _IMAGEJ_STRUCTURE}
        unit, options["imagej"] = metadata.get("unit", unit), True
    sizes = {axis: (1 / dots, unit) for axis, dots in zip("XY", page.resolution) if dots and unit}
    if "spacing" in metadata:
        sizes["Z"] = (metadata["spacing"], metadata.get("zunit", unit))
    if file.is_ome:
        images = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]
        pixels = (images[0] if isinstance(images, list) else images)["Pixels"]
        metadata = {
            key: value for key, value in pixels.items() if key.startswith(("PhysicalSize", "TimeIncrement"))
        }
        sizes |= {
            a: (pixels[key], pixels.get(f"{key}Unit", "µm"))
            for a in "XYZ"
            if (key := f"PhysicalSize{a}") in pixels
        }
        if isinstance(channels := pixels.get("Channel"), list) and all(
            "Name" in channel for channel in channels
        ):
            metadata["Channel"] = {"Name": [str(channel["Name"]) for channel in channels]}
        options["ome"] = True
    elif file.is_shaped and not file.is_imagej:
        metadata = {
            key: value for key, value in file.shaped_metadata[0].items() if key not in ("shape", "truncated")
        }
    if "XResolution" in page.tags and "YResolution" in page.tags:
        options["resolution"] = page.tags["XResolution"].value, page.tags["YResolution"].value
        options["resolutionunit"] = page.resolutionunit
    if _ORIENTATION in page.tags:
        options["extratags"] = [(_ORIENTATION, "H", 1, int(page.tags[_ORIENTATION].value), False)]
    return sizes, {
        **options,
        "metadata": metadata,
        "iccprofile": page.iccprofile,
        "compression": None if page.compression == 1 else "zlib",
    }


def open_image(path: Path) -> Image:
    with _strictly(), tifffile.TiffFile(path) as file:
        pages, shape, axes = _stack(file)
        page, last = pages[0].keyframe, file.pages[-1]
        if max(map(sum, zip(last.dataoffsets, last.databytecounts))) > file.filehandle.size:
            raise ValueError("its pixels end past the end of the file")
        if page.compression not in (1, 8, 32946, 32773) or page.predictor > 2:
            _import_extra("imagecodecs", "codecs")
        sizes, options = _describe(file, page)
        palette, dtype, kind = None, page.dtype, tifffile.PHOTOMETRIC
        if (
            page.photometric == kind.PALETTE and file.is_imagej
        ):  # a look-up table for display: the values are intensities
            options["colormap"] = page.colormap
        elif page.photometric == kind.PALETTE:
            palette = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
            shape, axes, dtype = (*shape, 3), f"{axes}S", palette.dtype
        elif page.photometric != kind.YCBCR or page.compression == 1:
            options["photometric"] = page.photometric
        if page.extrasamples:
            options["extrasamples"] = page.extrasamples
        has_alpha = bool(page.extrasamples) and page.extrasamples[-1] != 0
    return Image(shape, dtype, axes, partial(_read_part, path, palette), has_alpha, sizes, {"tiff": options})


def _fresh_options(image: Image) -> dict[str, Any]:
    """For an image from another format. Only OME has a place for the spacing of planes."""
    options: dict[str, Any] = {"metadata": {}, "iccprofile": image.extras.get("icc")}
    if dpi := image.dots_per_inch():
        options |= {"resolution": dpi, "resolutionunit": "INCH"}
    if "Z" in image.pixel_size and set(image.axes) <= set("TZCYXS"):
        options["ome"] = True
    for axis, (size, unit) in image.pixel_size.items():
        if unit in MICRONS:
            options["metadata"][f"PhysicalSize{axis}"] = size * MICRONS[unit]
    return options


def write(path: Path, image: Image, blocks: Blocks) -> None:
    if "YX" not in image.axes or image.dtype.name == "bfloat16":
        raise InvalidArgumentError(
            f"{path.name} cannot hold {image.dtype.name} with axes {image.axes}; write .npy"
        )
    options = dict(image.extras.get("tiff") or _fresh_options(image))
    options["metadata"] = {**options["metadata"], "axes": image.axes}
    samples = image.samples
    if "colormap" not in options:  # left to guess, tifffile would take three planes for RGB
        options.setdefault("photometric", "rgb" if samples in (3, 4) else "minisblack")
    if samples > 1:
        options["planarconfig"] = "contig" if image.axes.endswith("S") else "separate"
        options.setdefault(
            "extrasamples", ["unassalpha" if image.has_alpha else "unspecified"] * (samples in (2, 4)) or None
        )
    if options.get("imagej"):
        options["ome"] = False
    elif math.prod(image.shape) * image.dtype.itemsize > 2**32 - 2**26:
        options["bigtiff"] = True

    # Pages must be written in order, and blocks come in any.
    draft = path.with_name("pixels.npy")
    npy.write(draft, image, blocks)
    lead = image.axes.index("Y") - (samples > 1 and "SY" in image.axes)
    pages = (load_array(draft)[place] for place in np.ndindex(image.shape[:lead]))
    # tifffile packs bits and splits planar samples only from a whole array.
    by_page = image.dtype != bool and options.get("planarconfig") != "separate"
    tifffile.imwrite(
        path, pages if by_page else load_array(draft), shape=image.shape, dtype=image.dtype, **options
    )
