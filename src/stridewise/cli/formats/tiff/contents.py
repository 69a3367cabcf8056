"""What a TIFF holds beside its pixels and its facts, so that an output can be compared with its source."""

from pathlib import Path
from typing import Any

from ..image import GEOREFERENCING, Contents
from ..sidecars import sidecars_of
from . import microscopy, value_tags
from .pages import Stack, has_lost_tags, has_palette

POSITION_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
# The tags that say how pixels are stored, and those that are read as facts or as other contents.
_UNLISTED_TAGS = {
    *(254, 255, 256, 257, 297, 330, 32997, 32998),  # the kind, size and number of a page
    *(258, 277, 284, 338, 339, 32995, 32996),  # samples
    *(273, 278, 279, 322, 323, 324, 325),  # strips and tiles
    *(259, 266, 292, 293, 317, 347, *range(512, 522), 50674),  # compression
    *(262, 320, 529, 530, 531, 532, 34675),  # colour
    *(270, 274, 282, 283, 296, 50838, 50839),  # descriptions, orientation and resolution
    *(11, 305),  # the software that wrote it
    *(*POSITION_TAGS, *value_tags.CODES),
}


def _tags(page: Any) -> dict[str, str]:
    return {tag.name: repr(tag.value) for tag in page.tags if tag.code not in _UNLISTED_TAGS}


def _descriptions(file: Any, page: Any, number: int) -> Contents:
    if file.is_ome:
        found = microscopy.ome_contents(file.ome_metadata, number)
    elif file.is_imagej:
        found = microscopy.imagej_contents(file.imagej_metadata)
    elif file.is_shaped:
        entries = file.shaped_metadata[0].items()
        found = {f"the entry {k}": repr(v) for k, v in entries if k not in ("shape", "axes", "truncated")}
    else:
        found = {"the description": page.description}
    found["its second description"] = page.description1
    return found


def contents(file: Any, stack: Stack, number: int, *, uses_gdal: bool) -> Contents:
    first = stack.pages[0].keyframe
    last = stack.pages[len(stack.pages) - 1]
    tags = _tags(first)
    found: Contents = {f"the tag {name}": value for name, value in tags.items()}
    is_stored = last is not None and last.parent is file and not last.is_virtual
    if is_stored and last.offset not in (None, first.offset):
        page = last.aspage()
        found |= {f"the later pages' {name}": True for name, _ in sorted(_tags(page).items() - tags.items())}
        if not file.is_shaped and page.description not in ("", first.description):
            found["the later pages' descriptions"] = True
    sidecars = sidecars_of(Path(file.filehandle.path))
    has_thumbnail = any(s.keyframe.is_reduced or s.name == "Thumbnail" for s in file.series[1:])
    has_tables = file.is_imagej and "LUTs" in file.imagej_metadata
    found |= {
        GEOREFERENCING: any(code in first.tags for code in POSITION_TAGS),
        **_descriptions(file, first, number),
        "the colour table": has_tables or (first.colormap is not None and not has_palette(file, first)),
        "the overviews": len(getattr(stack.pages, "levels", ())) > 1,
        "the thumbnail": has_thumbnail and not uses_gdal,
        "tags that cannot be read": has_lost_tags(file, first),
        **{f"what {path.name} holds": not uses_gdal for path in sidecars},
    }
    return {name: value for name, value in found.items() if value}
