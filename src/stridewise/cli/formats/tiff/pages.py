"""Finds a TIFF's images among its pages, checks that they are whole, and reads any part of one."""

import contextlib
import math
import struct
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile

from ....errors import _import_extra
from ....geometry.regions import Index
from ....memory import check_size
from .. import npy

_HUGE_PAGE_BYTES = 2**27


class Stack(NamedTuple):
    pages: Any  # a series of tifffile, or a list of its pages
    shape: tuple[int, ...]
    axes: str


class Source(NamedTuple):
    """One image of a file, as a worker can find it again."""

    path: Path
    number: int
    is_mask: bool = False
    stands_alone: bool = False  # the other files of its OME set are missing


@contextlib.contextmanager
def opened(path: Path, stands_alone: bool = False) -> Iterator[Any]:
    """Micro-Manager's positions are read as the separate images that its OME metadata makes them."""

    def silence(record: object) -> bool:
        return False

    tifffile.logger().addFilter(silence)  # what it warns of, the checks below find
    try:
        with tifffile.TiffFile(path, **({"is_ome": False} if stands_alone else {})) as file:
            if file.is_ome:
                file.is_mmstack = False
            yield file
    finally:
        tifffile.logger().removeFilter(silence)


def stacks(file: Any, *, masks: bool = False) -> list[Stack]:
    """Planes that were appended one by one are one stack."""
    whole = [s for s in file.series if not s.keyframe.is_reduced and s.name != "Thumbnail"] or file.series
    found = [series for series in whole if bool(series.keyframe.is_mask) == masks]
    is_appended = len({(s.shape, s.dtype, len(s)) for s in found}) == 1 < len(found) and len(found[0]) == 1
    if is_appended and not file.is_ome:
        return [Stack([series[0] for series in found], (len(found), *found[0].shape), f"I{found[0].axes}")]
    return [Stack(series, series.shape, series.axes) for series in found]


def _number_at(file: Any, offset: int, layout: str) -> int:
    file.filehandle.seek(offset)
    return struct.unpack(layout, file.filehandle.read(struct.calcsize(layout)))[0]


def has_lost_tags(file: Any) -> bool:
    page = file.pages.first
    return _number_at(file, page.offset, file.tiff.tagnoformat) > len(page.tags)


def check_pages(file: Any) -> None:
    """tifffile goes on with the pages that it can reach. They must not pass for the whole stack."""
    last, size = file.pages[-1], file.filehandle.size
    if _number_at(file, file.pages.next_page_offset, file.tiff.offsetformat):
        raise ValueError("its chain of pages is broken")
    for page in (file.pages.first, last):
        if max(map(sum, zip(page.dataoffsets, page.databytecounts))) > size:
            raise ValueError("its pixels end past the end of the file")
    page = file.pages.first
    bits = page.size * int(np.min(page.bitspersample))
    is_short = (
        page.compression == 1 and all(page.databytecounts) and not page.is_subsampled and bits > 8 * size
    )
    if is_short or len(page.dataoffsets) < math.prod(page.chunked):
        raise ValueError(f"its header claims a shape of {page.shape}, which its data cannot fill")
    check_size(page.chunks, page.dtype or np.dtype(np.uint8))


def check_count(file: Any, stack: Stack) -> None:
    """Against what ImageJ or tifffile noted in the first page."""
    if file.is_imagej and not file.is_ome:
        page = file.pages.first
        claimed = file.imagej_metadata.get("images", 1) * page.imagelength * page.imagewidth
    elif file.is_shaped and len(file.series) == 1:
        claimed = math.prod(
            tifffile.tifffile.shaped_description_metadata(file.pages.first.shaped_description)["shape"]
        )
    else:
        return
    start = getattr(stack.pages, "dataoffset", None)
    if claimed > math.prod(stack.shape) or (
        start is not None and start + stack.pages.nbytes > file.filehandle.size
    ):
        raise ValueError(f"it has fewer pixels than the {claimed} that it names")


def _page_rank(shape: tuple[int, ...], page_size: int) -> int:
    return next(
        rank for rank in range(len(shape), -1, -1) if math.prod(shape[len(shape) - rank :]) == page_size
    )


def read_part(source: Source, index: Index) -> np.ndarray:
    with opened(source.path, source.stands_alone) as file:
        pages, shape, _ = stacks(file, masks=source.is_mask)[source.number]
        keyframe = pages[0].keyframe
        if getattr(pages, "dataoffset", None) is not None and keyframe.is_memmappable:
            dtype, owner = keyframe.dtype.newbyteorder(file.byteorder), pages[0].parent.filehandle.path
            return npy.read_mapped(partial(np.memmap, owner, dtype, "r", pages.dataoffset, shape), index)
        if keyframe.nbytes > _HUGE_PAGE_BYTES and hasattr(pages, "aszarr"):
            return _import_extra("zarr", "dask").open(pages.aszarr(level=0), mode="r")[index]
        lead = len(shape) - _page_rank(shape, keyframe.size)
        numbers = np.arange(math.prod(shape[:lead])).reshape(shape[:lead])[index[:lead]]
        pixels = np.empty([len(range(size)[own]) for size, own in zip(shape, index)], keyframe.dtype)
        for place, number in np.ndenumerate(numbers):
            page = pages[int(number)]
            page.parent.filehandle.open()  # one in another file of an OME set has been closed
            pixels[place] = page.asarray().reshape(shape[lead:])[index[lead:]]
        return pixels
