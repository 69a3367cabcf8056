"""Zarr folders: an array, an OME-Zarr image, or a group of either."""

import re
from pathlib import Path
from typing import Any

from ...errors import InvalidArgumentError
from ...files import reading
from . import ome_zarr, zarr_arrays
from .image import Blocks, Choice, Fact, Image, pick

_MARKS = ("zarr.json", ".zarray", ".zgroup")
_PART_OF_AN_ARRAY = re.compile(r"zarr\.json|\.z(array|attrs)|c?[\d.]*")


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
    root = zarr_arrays.library().open(str(path), mode="r")
    if not (names := _images_in(root)):
        raise InvalidArgumentError(f"{path} is a Zarr group with no array in it")
    name = names[pick(path, [own or path.name for own in names], choice.series)]
    is_array = hasattr(root[name] if name else root, "shape")
    return zarr_arrays.open_array(path / name) if is_array else ome_zarr.open_image(path / name)


def check_replaceable(path: Path) -> None:
    """A Zarr that is to be replaced may hold one image and nothing else."""
    with reading(path, "a Zarr image"):
        root = zarr_arrays.library().open(str(path), mode="r")
        levels = {level.partition("/")[0] for level in ome_zarr.level_paths(root.attrs)}
    if hasattr(root, "shape"):
        others = [entry.name for entry in path.iterdir() if not _PART_OF_AN_ARRAY.fullmatch(entry.name)]
    else:
        others = [
            entry.name
            for entry in path.iterdir()
            if entry.name not in {*levels, *_MARKS, ".zattrs", ".zmetadata"}
        ]
    if others:
        raise InvalidArgumentError(
            f"cannot write {path}: it also holds {sorted(others)[:8]}, which would be lost"
        )


def write(path: Path, image: Image, blocks: Blocks) -> set[Fact]:
    is_ome = "ome-zarr" in image.extras or path.name.lower().endswith(".ome.zarr")
    return (ome_zarr.write if is_ome else zarr_arrays.write_array)(path, image, blocks)
