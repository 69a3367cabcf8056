"""What a TIFF holds beside its pixels and its facts, so that an output can be compared with its source."""

from pathlib import Path
from typing import Any

from ..image import PIXEL_ASPECT, Contents
from . import geo, microscopy
from .pages import Stack, has_lost_tags, has_palette, opened, stacks

# The tags that say how pixels are stored, and those that are read as facts or as other contents.
_UNLISTED_TAGS = {
    *(
        254,
        255,
        256,
        257,
        258,
        259,
        262,
        266,
        270,
        273,
        274,
        277,
        278,
        279,
        282,
        283,
        284,
        292,
        293,
        296,
        297,
    ),
    *(317, 320, 322, 323, 324, 325, 330, 338, 339, 347, *range(512, 522), 529, 530, 531, 532),
    *(32995, 32996, 32997, 32998, 34675, 50674, 50838, 50839, *geo.POSITION_TAGS, *geo.VALUE_TAGS),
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
    first, last = stack.pages[0].keyframe, stack.pages[len(stack.pages) - 1]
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
