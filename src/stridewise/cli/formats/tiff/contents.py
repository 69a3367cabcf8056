"""What a TIFF holds beside its pixels and its facts, so that an output can be compared with its source."""

from pathlib import Path
from typing import Any

from ..image import PIXEL_ASPECT, Contents
from . import geo, microscopy
from .pages import Stack, has_lost_tags, has_palette, opened, stacks

# The tags that say how pixels are stored, and those that are read as facts or as other contents.
_UNLISTED_TAGS = {
    *(254, 255, 256, 257, 297, 330, 32997, 32998),  # the kind, size and number of a page
    *(258, 277, 284, 338, 339, 32995, 32996),  # samples
    *(273, 278, 279, 322, 323, 324, 325),  # strips and tiles
    *(259, 266, 292, 293, 317, 347, *range(512, 522), 50674),  # compression
    *(262, 320, 529, 530, 531, 532, 34675),  # colour
    *(270, 274, 282, 283, 296, 50838, 50839),  # descriptions, orientation and resolution
    *geo.POSITION_TAGS,
    *geo.VALUE_TAGS,
}
_SIDECARS = (".aux.xml", ".msk", ".tfw", ".prj")


def _tags(page: Any) -> dict[str, str]:
    listed = [tag for tag in page.tags if tag.code not in _UNLISTED_TAGS]
    return {
        tag.name: repr(tag.value) for tag in listed if not (tag.code == 305 and tag.value == "tifffile.py")
    }


def _descriptions(file: Any, page: Any, number: int) -> Contents:
    if file.is_ome:
        found = microscopy.ome_contents(file.ome_metadata, number)
    elif file.is_imagej:
        found = microscopy.imagej_contents(file.imagej_metadata)
    elif file.is_shaped:
        own = file.shaped_metadata[0]
        found = {
            f"the entry {key}": repr(own[key]) for key in own if key not in ("shape", "axes", "truncated")
        }
    else:
        found = {"the description": page.description}
    found["its second description"] = page.description1
    return found


def contents(file: Any, stack: Stack, number: int) -> Contents:
    first = stack.pages[0].keyframe
    last = stack.pages[len(stack.pages) - 1]
    tags = _tags(first)
    found: Contents = {f"the tag {name}": value for name, value in tags.items()}
    if (
        last is not None
        and last.parent is file
        and last.offset not in (None, first.offset)
        and not last.is_virtual
    ):
        page = last.aspage()
        found |= {
            f"the later pages' {name}": True for name, value in _tags(page).items() if tags.get(name) != value
        }
        if not file.is_shaped and page.description not in ("", first.description):
            found["the later pages' descriptions"] = True
    across, down = first.resolution
    path = Path(file.filehandle.path)
    sidecars = [path.with_name(name + end) for name in (path.name, path.stem) for end in _SIDECARS]
    found |= {
        **geo.contents(first),
        **_descriptions(file, first, number),
        PIXEL_ASPECT: first.resolutionunit == 1 and across != down and not file.is_imagej and (across, down),
        "the colour table": first.colormap is not None and not has_palette(file, first),
        "the overviews": len(getattr(stack.pages, "levels", ())) > 1,
        "the thumbnail": any(own.keyframe.is_reduced or own.name == "Thumbnail" for own in file.series[1:]),
        "tags that cannot be read": has_lost_tags(file),
        **{f"what {sidecar.name} holds": sidecar.is_file() for sidecar in sidecars},
    }
    if file.is_imagej and "LUTs" in file.imagej_metadata:
        found["the colour table"] = True
    return {name: value for name, value in found.items() if value}


def contents_of(path: Path) -> Contents:
    with opened(path) as file:
        return contents(file, stacks(file)[0], 0)
