"""Finds a TIFF's images among its pages, checks that they are whole, and reads any part of one."""

import contextlib
import json
import logging
import math
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile

from ....errors import InvalidArgumentError
from ....geometry.regions import Index
from ....runtime.memory import check_size
from .. import npy
from . import geo

_LARGE_PAGE_BYTES = 2**24  # of such a page, only the tiles or strips that are needed are decoded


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
    """The file. What tifffile warns of is not printed, but kept in its attribute `complaints`."""
    complaints: list[str] = []
    thread = threading.get_ident()

    def keep(record: logging.LogRecord) -> bool:
        if record.thread != thread:
            return True
        complaints.append(record.getMessage())
        return False

    tifffile.logger().addFilter(keep)
    try:
        with tifffile.TiffFile(path, **({"is_ome": False} if stands_alone else {})) as file:
            file.complaints = complaints
            if file.is_ome:  # Micro-Manager's positions are then the separate images that OME makes them
                file.is_mmstack = False
            yield file
    finally:
        tifffile.logger().removeFilter(keep)


def stacks(file: Any, *, masks: bool = False) -> list[Stack]:
    """A file's images, or their masks. Planes that were appended one by one are one stack."""
    whole = [s for s in file.series if not s.keyframe.is_reduced and s.name != "Thumbnail"] or file.series
    found = [series for series in whole if bool(series.keyframe.is_mask) == masks]
    is_appended = len({(s.shape, s.dtype, len(s)) for s in found}) == 1 < len(found) and len(found[0]) == 1
    if is_appended and not file.is_ome:
        return [Stack([series[0] for series in found], (len(found), *found[0].shape), f"I{found[0].axes}")]
    return [Stack(series, series.shape, series.axes) for series in found]


def has_lost_tags(file: Any) -> bool:
    return any("TiffTag" in complaint for complaint in file.complaints)


def has_palette(file: Any, page: Any) -> bool:
    """Whether its pixels are indices. ImageJ's table, or one too short for them, is only for display."""
    if page.photometric != tifffile.PHOTOMETRIC.PALETTE or page.colormap is None or file.is_imagej:
        return False
    return page.colormap.shape[-1] >= 2**page.bitspersample


def check_pages(file: Any) -> None:
    """Refuse a damaged file. tifffile would pass the pages that it can reach for the whole stack."""
    last = file.pages[-1]
    size = file.filehandle.size
    if any("TiffPages" in complaint for complaint in file.complaints):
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
    """Refuse a file with fewer pixels than ImageJ or tifffile noted in its first page."""
    if file.is_imagej and not file.is_ome:
        page = file.pages.first
        claimed = file.imagej_metadata.get("images", 1) * page.imagelength * page.imagewidth
    elif file.is_shaped and len(file.series) == 1 and file.pages.first.shaped_description.startswith("{"):
        claimed = math.prod(json.loads(file.pages.first.shaped_description)["shape"])
    else:
        return
    start = getattr(stack.pages, "dataoffset", None)
    if claimed > math.prod(stack.shape) or (
        start is not None and start + stack.pages.nbytes > file.filehandle.size
    ):
        raise ValueError(f"it has fewer pixels than the {claimed} that it names")


def check_all_described(file: Any, stack: Stack) -> None:
    """Refuse a file with planes like the image's that belong to no image. They would vanish unseen."""
    described = sum(level.size // level.keyframe.size for series in file.series for level in series.levels)
    if described < len(file.pages) and file.pages[-1].shape == stack.pages[0].keyframe.shape:
        raise InvalidArgumentError(
            f"{file.filehandle.path} holds {len(file.pages)} planes, and its metadata accounts for "
            f"{described}. If it was renamed, give it its old name back"
        )


def _decoded_part(page: Any, index: Index) -> np.ndarray:
    """A part of one page, from only those tiles or strips that hold it."""
    keyframe = page.keyframe
    # tifffile's full form of a page is [separate samples, depth, rows, columns, samples side by side].
    letters = "SZYX-" if keyframe.planarconfig == tifffile.PLANARCONFIG.SEPARATE else "-ZYXS"
    parts = dict(zip(keyframe.axes, index))
    wanted = [
        np.arange(size)[parts.get(letter, slice(None))] for letter, size in zip(letters, keyframe.shaped)
    ]
    sides = (
        (keyframe.tiledepth, keyframe.tilelength, keyframe.tilewidth)
        if keyframe.is_tiled
        else (1, keyframe.rowsperstrip, keyframe.imagewidth)
    )
    grid = [(size + side - 1) // side for size, side in zip(keyframe.shaped, (1, *sides))]
    touched = np.ix_(*[np.unique(own // side) for own, side in zip(wanted, (1, *sides))])
    pixels = np.full([len(own) for own in wanted], keyframe.nodata, keyframe.dtype)
    for number in np.arange(math.prod(grid)).reshape(grid)[touched].ravel().tolist():
        if not page.databytecounts[number]:  # a sparse file leaves it out
            continue
        page.parent.filehandle.seek(page.dataoffsets[number])
        data = page.parent.filehandle.read(page.databytecounts[number])
        segment, corner, _ = keyframe.decode(
            data, number, jpegtables=page.jpegtables, jpegheader=keyframe.jpegheader
        )
        inside = [
            (own >= start) & (own < start + size)
            for own, start, size in zip(wanted, corner, segment[None].shape)
        ]
        picks = [own[kept] - start for own, kept, start in zip(wanted, inside, corner)]
        pixels[np.ix_(*inside)] = segment[None][np.ix_(*picks)]
    return pixels.reshape([len(range(size)[part]) for size, part in zip(keyframe.shape, index)])


def _page_rank(shape: tuple[int, ...], page_size: int) -> int:
    return next(
        rank for rank in range(len(shape), -1, -1) if math.prod(shape[len(shape) - rank :]) == page_size
    )


def read_part(source: Source, index: Index) -> np.ndarray:
    with opened(source.path, source.stands_alone) as file:
        pages, shape, _ = stacks(file, masks=source.is_mask)[source.number]
        keyframe = pages[0].keyframe
        if getattr(pages, "dataoffset", None) is not None and keyframe.is_memmappable:
            dtype = keyframe.dtype.newbyteorder(file.byteorder)
            owner = pages[0].parent.filehandle.path
            return npy.read_mapped(partial(np.memmap, owner, dtype, "r", pages.dataoffset, shape), index)
        with contextlib.suppress(ValueError, OverflowError):  # tifffile's own reading of it misses some
            keyframe.nodata = keyframe.dtype.type(geo.nodata_of(keyframe) or 0)
        lead = len(shape) - _page_rank(shape, keyframe.size)
        numbers = np.arange(math.prod(shape[:lead])).reshape(shape[:lead])[index[:lead]]
        pixels = np.empty([len(range(size)[own]) for size, own in zip(shape, index)], keyframe.dtype)
        for place, number in np.ndenumerate(numbers):
            page = pages[int(number)]
            page.parent.filehandle.open()  # one in another file of an OME set has been closed
            if keyframe.nbytes > _LARGE_PAGE_BYTES and keyframe.shape == shape[lead:]:
                pixels[place] = _decoded_part(page, index[lead:])
            else:
                pixels[place] = page.asarray().reshape(shape[lead:])[index[lead:]]
        return pixels
