"""Finds a TIFF's images among its pages, checks that they are whole, and reads any part of one."""

import json
import logging
import math
import struct
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile

from ....errors import InvalidArgumentError
from ....geometry.regions import Index
from ....runtime.memory import check_size
from .. import npy

_LARGE_PAGE_BYTES = 2**24  # of such a page, only the tiles or strips that are needed are decoded
tifffile.logger().addHandler(logging.NullHandler())  # what matters of its warnings is checked here


class Stack(NamedTuple):
    pages: Any  # a series of tifffile, or a list of its pages
    shape: tuple[int, ...]
    axes: str


class Source(NamedTuple):
    """One image of a file, as a worker can find it again."""

    path: Path
    number: int
    stands_alone: bool = False  # the other files of its OME set are missing


def opened(path: Path, stands_alone: bool = False) -> Any:
    file = tifffile.TiffFile(path, **({"is_ome": False} if stands_alone else {}))
    if file.is_ome:  # Micro-Manager's positions are then the separate images that OME makes them
        file.is_mmstack = False
    return file


def stacks(file: Any) -> list[Stack]:
    """A file's images. Planes that were appended one by one are one stack."""
    whole = [s for s in file.series if not s.keyframe.is_reduced and s.name != "Thumbnail"] or file.series
    found = [series for series in whole if not series.keyframe.is_mask]
    are_equal_pages = len({(s.shape, s.dtype, len(s)) for s in found}) == 1 and len(found[0]) == 1
    if len(found) > 1 and are_equal_pages and not file.is_ome:
        return [Stack([series[0] for series in found], (len(found), *found[0].shape), f"I{found[0].axes}")]
    return [Stack(series, series.shape, series.axes) for series in found]


def _number_at(file: Any, offset: int, layout: str) -> int | None:
    file.filehandle.seek(offset)
    data = file.filehandle.read(struct.calcsize(layout))
    return struct.unpack(layout, data)[0] if len(data) == struct.calcsize(layout) else None


def has_lost_tags(file: Any, page: Any) -> bool:
    return page.parent is file and len(page.tags) != _number_at(file, page.offset, file.tiff.tagnoformat)


def has_masks(file: Any) -> bool:
    return any(series.keyframe.is_mask for series in file.series)


def has_palette(file: Any, page: Any) -> bool:
    """Whether its pixels are indices. ImageJ's table, or one too short for them, is only for display."""
    if page.photometric != tifffile.PHOTOMETRIC.PALETTE or page.colormap is None or file.is_imagej:
        return False
    return page.colormap.shape[-1] >= 2**page.bitspersample


def check_pages(file: Any) -> None:
    """Refuse a damaged file. tifffile would take the pages that it can reach for the whole stack."""
    last = file.pages[-1]
    size = file.filehandle.size
    # The last page points to no other. tifffile finds ScanImage's pages without their chain.
    if not file.is_scanimage and _number_at(file, file.pages.next_page_offset, file.tiff.offsetformat) != 0:
        raise ValueError("its chain of pages is broken")
    for page in (file.pages.first, last):
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))) > size:
            raise ValueError("its pixels end past the end of the file")
    page = file.pages.first
    bits = page.size * int(np.min(page.bitspersample))
    is_raw = page.compression == 1 and all(page.databytecounts) and not page.is_subsampled
    if (is_raw and bits > 8 * size) or len(page.dataoffsets) < math.prod(page.chunked):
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
    is_cut = start is not None and start + stack.pages.nbytes > file.filehandle.size
    if is_cut or claimed > math.prod(stack.shape):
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
    parts = dict(zip(keyframe.axes, index, strict=True))
    wanted = [np.arange(n)[parts.get(a, slice(None))] for a, n in zip(letters, keyframe.shaped, strict=True)]
    tile = (keyframe.tiledepth, keyframe.tilelength, keyframe.tilewidth)
    sides = (1, *(tile if keyframe.is_tiled else (1, keyframe.rowsperstrip, keyframe.imagewidth)))
    grid = -(-np.array(keyframe.shaped[:-1]) // sides)
    touched = np.ix_(*[np.unique(indices // side) for indices, side in zip(wanted[:-1], sides, strict=True)])
    pixels = np.full([len(indices) for indices in wanted], keyframe.nodata, keyframe.dtype)
    for number in np.arange(math.prod(grid)).reshape(grid)[touched].ravel().tolist():
        page.parent.filehandle.seek(page.dataoffsets[number])
        data = page.parent.filehandle.read(page.databytecounts[number]) or None
        tables = {"jpegtables": page.jpegtables, "jpegheader": keyframe.jpegheader}
        segment, corner, _ = keyframe.decode(data, number, **tables)
        if segment is not None:
            local = [indices - start for indices, start in zip(wanted, corner, strict=True)]
            inside = [(at >= 0) & (at < size) for at, size in zip(local, (1, *segment.shape), strict=True)]
            picks = [at[kept] for at, kept in zip(local, inside, strict=True)]
            pixels[np.ix_(*inside)] = segment[None][np.ix_(*picks)]
    return pixels.reshape(_shape_of(index, keyframe.shape))


def _shape_of(index: Index, shape: tuple[int, ...]) -> list[int]:
    return [len(range(size)[part]) for size, part in zip(shape, index, strict=True)]


def read_part(source: Source, index: Index) -> np.ndarray:
    with opened(source.path, source.stands_alone) as file:
        pages, shape, _ = stacks(file)[source.number]
        keyframe = pages[0].keyframe
        if getattr(pages, "dataoffset", None) is not None and keyframe.is_memmappable:
            dtype = keyframe.dtype.newbyteorder(file.byteorder)
            owner = pages[0].parent.filehandle.path
            return npy.read_mapped(partial(np.memmap, owner, dtype, "r", pages.dataoffset, shape), index)
        lead = next(axis for axis in range(len(shape) + 1) if math.prod(shape[axis:]) == keyframe.size)
        numbers = np.arange(math.prod(shape[:lead])).reshape(shape[:lead])[index[:lead]]
        pixels = np.empty(_shape_of(index, shape), keyframe.dtype)
        for position, number in np.ndenumerate(numbers):
            page = pages[int(number)]
            page.parent.filehandle.open()  # one in another file of an OME set has been closed
            if keyframe.nbytes > _LARGE_PAGE_BYTES and keyframe.shape == shape[lead:]:
                pixels[position] = _decoded_part(page, index[lead:])
            else:
                pixels[position] = page.asarray().reshape(shape[lead:])[index[lead:]]
        return pixels
