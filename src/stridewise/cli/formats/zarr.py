"""Zarr folders: an array, an OME-Zarr image, or a group of either, such as a Dataset of xarray."""

import itertools
import shutil
import warnings
from pathlib import Path
from typing import Any

from ...errors import InvalidArgumentError
from . import ome_zarr, zarr_arrays
from .image import Blocks, Choice, Fact, Image, is_named_ome, pick
from .zarr_arrays import dimension_names

MARKS = ("zarr.json", ".zarray", ".zgroup")


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in MARKS)


def coordinates_in(group: Any) -> list[str]:
    """The coordinate arrays of an xarray Dataset: those named by a dimension or by an attribute."""
    arrays = dict(group.arrays())
    named = {str(name) for array in arrays.values() for name in dimension_names(array)}
    for node, key in itertools.product([group, *arrays.values()], ("coordinates", "grid_mapping", "bounds")):
        named.update(str(node.attrs.get(key, "")).split())
    return sorted(named & arrays.keys())


def _images_in(node: Any, name: str = "") -> list[str]:
    """The paths of its arrays and OME-Zarr images, such as a plate's fields."""
    if hasattr(node, "shape") or ome_zarr.level_paths(node.attrs):
        return [name]
    members = dict(node.members())
    keys = sorted(members.keys() - coordinates_in(node))
    return [found for key in keys for found in _images_in(members[key], f"{name}/{key}".lstrip("/"))]


def open_image(path: Path, choice: Choice) -> Image:
    root = zarr_arrays.open_node(path)
    if not (names := _images_in(root)):
        raise InvalidArgumentError(f"{path} is a Zarr group with no array in it")
    name = names[pick(path, [name or path.name for name in names], choice.series)]
    if not hasattr(root[name] if name else root, "shape"):
        return ome_zarr.open_image(path / name)
    image = zarr_arrays.open_array(path / name)
    for folder in filter(is_zarr, (path / name).parents[:2]):
        group, level = zarr_arrays.open_node(folder), (path / name).relative_to(folder).as_posix()
        if level in ome_zarr.level_paths(group.attrs):
            ome_zarr.describe_level(folder, level, image)
        elif "/" not in level and (coordinates_in(group) or (name and dimension_names(group[level]))):
            image.extras["dataset"] = path / name
            image.contents |= {f"the coordinate {key}": True for key in coordinates_in(group)}
    return image


def _write_dataset(path: Path, image: Image, blocks: Blocks) -> None:
    """A Dataset of this one variable, with its coordinates copied as they are."""
    variable = image.extras["dataset"]
    zarr, source = zarr_arrays.library(), zarr_arrays.open_node(variable.parent)
    store = zarr_arrays.store_at(path)
    zarr.create_group(store, zarr_format=source.metadata.zarr_format, attributes=dict(source.attrs))
    for name in coordinates_in(source):
        shutil.copytree(variable.parent / name, path / name, copy_function=shutil.copyfile)
    zarr_arrays.write_array(path / variable.name, image, blocks)
    with warnings.catch_warnings(action="ignore"):  # xarray expects it; Zarr warns that format 3 lacks it
        zarr.consolidate_metadata(store)


def write(path: Path, image: Image, blocks: Blocks) -> set[Fact]:
    is_ome = "ome-zarr" in image.extras or is_named_ome(path)
    plain = _write_dataset if "dataset" in image.extras else zarr_arrays.write_array
    with zarr_arrays.writing():
        (ome_zarr.write if is_ome else plain)(path, image, blocks)
    return {Fact.COLOUR} if is_ome else set()  # its bands have become channels
