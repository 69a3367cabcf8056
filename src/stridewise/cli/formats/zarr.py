"""Zarr folders: an array, an OME-Zarr image, or a group of either."""

import re
from pathlib import Path
from typing import Any

from ...errors import InvalidArgumentError
from ...runtime.files import reading
from . import ome_zarr, zarr_arrays
from .image import Blocks, Choice, Contents, Fact, Image, pick

_MARKS = ("zarr.json", ".zarray", ".zgroup")
_PART_OF_AN_ARRAY = re.compile(r"zarr\.json|\.z(array|attrs)|c?[\d.]*")
_CLUTTER = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini")  # what file browsers leave


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in _MARKS)


def _is_image(node: Any) -> bool:
    return hasattr(node, "shape") or bool(ome_zarr.level_paths(node.attrs))


def _images_in(node: Any, name: str = "") -> list[str]:
    """The paths of its arrays and OME-Zarr images, such as a plate's fields."""
    if _is_image(node):
        return [name]
    members = sorted(node.members(), key=lambda member: member[0])
    return [found for key, member in members for found in _images_in(member, f"{name}/{key}".lstrip("/"))]


def open_image(path: Path, choice: Choice) -> Image:
    root = zarr_arrays.open_node(path)
    if not (names := _images_in(root)):
        raise InvalidArgumentError(f"{path} is a Zarr group with no array in it")
    name = names[pick(path, [own or path.name for own in names], choice.series)]
    if not hasattr(root[name] if name else root, "shape"):
        return ome_zarr.open_image(path / name)
    image = zarr_arrays.open_array(path / name)
    for group in filter(is_zarr, (path / name).parents[:2]):
        ome_zarr.describe_level(
            zarr_arrays.open_node(group).attrs, (path / name).relative_to(group).as_posix(), image
        )
    return image


def contents_of(path: Path) -> Contents:
    node = zarr_arrays.open_node(path)
    return (
        zarr_arrays.attribute_contents(node.attrs) if hasattr(node, "shape") else ome_zarr.contents_of(node)
    )


def check_replaceable(path: Path) -> None:
    """A Zarr that is to be replaced may hold one image and nothing else."""
    with reading(path, "a Zarr image"):
        root = zarr_arrays.open_node(path)
        levels = {level.partition("/")[0] for level in ome_zarr.level_paths(root.attrs)}
    names = [entry.name for entry in path.iterdir() if not _CLUTTER.fullmatch(entry.name)]
    if hasattr(root, "shape"):
        others = [name for name in names if not _PART_OF_AN_ARRAY.fullmatch(name)]
    else:
        others = [name for name in names if name not in {*levels, *_MARKS, ".zattrs", ".zmetadata"}]
    if others:
        raise InvalidArgumentError(
            f"cannot write {path}: it also holds {sorted(others)[:8]}, which would be lost"
        )


def write(path: Path, image: Image, blocks: Blocks) -> set[Fact]:
    is_ome = "ome-zarr" in image.extras or path.name.lower().endswith(".ome.zarr")
    with zarr_arrays.writing():
        return (ome_zarr.write if is_ome else zarr_arrays.write_array)(path, image, blocks)
