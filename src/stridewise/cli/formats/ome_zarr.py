"""OME-Zarr images. ngff-zarr reads and makes the metadata. The finest level is filtered, and then sampled."""

import copy
import itertools
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import _import_extra
from .image import Block, Blocks, Contents, Fact, Image, check_colour, refuse
from .zarr_arrays import (
    attribute_contents,
    letters_for,
    library,
    open_node,
    own_attribute,
    read_part,
    storage_of,
    store_at,
)

_SMALLEST_SIDE = 256  # of a new pyramid's coarsest level


class _Level(NamedTuple):
    path: str
    shape: tuple[int, ...]
    scale: list[float]
    translation: list[float]
    storage: dict[str, Any]


class _Layout(NamedTuple):
    attributes: dict[str, Any]
    zarr_format: int
    levels: list[_Level]


def ome_attributes(attributes: Any) -> dict[str, Any]:
    """OME's attributes, which from version 0.5 on lie under one key."""
    return attributes.get("ome", attributes)


def level_paths(attributes: Any) -> list[str]:
    return [
        level["path"]
        for image in ome_attributes(attributes).get("multiscales", ())
        for level in image["datasets"]
    ]


def _ngff() -> Any:
    return _import_extra("ngff_zarr", "ome-zarr")


def _layout_of(group: Any, pyramid: Any) -> _Layout:
    levels = []
    for name, own in zip(level_paths(group.attrs), pyramid.images):
        scale = [own.scale.get(dim, 1) for dim in own.dims]
        translation = [own.translation.get(dim, 0) for dim in own.dims]
        levels.append(_Level(name, group[name].shape, scale, translation, storage_of(group[name])))
    return _Layout(dict(group.attrs), group.metadata.zarr_format, levels)


def _channels(attributes: Any) -> list[dict[str, Any]]:
    return ome_attributes(attributes).get("omero", {}).get("channels", [])


def _describe(attributes: Any, dims: list[str], units: list[str], scale: list[float], image: Image) -> None:
    """Give `image` the axes, the pixel size and the channel names of a level that has this `scale`."""
    steps = np.array(scale, float)
    for transform in ome_attributes(attributes)["multiscales"][0].get("coordinateTransformations") or ():
        steps *= transform.get("scale", 1)  # one for all levels
    image.axes = letters_for(dims)
    sizes = zip(image.axes, steps.tolist(), units)
    image.pixel_size = {
        axis: (step, unit) for axis, step, unit in sizes if axis in "TZYX" and (unit or step != 1)
    }
    image.channel_names = tuple(str(channel.get("label", "")) for channel in _channels(attributes))


def describe_level(attributes: Any, level_path: str, image: Image) -> None:
    """If the array `image` is a level of the group with these attributes, add what the group says of it."""
    pyramid: dict[str, Any] = next(iter(ome_attributes(attributes).get("multiscales", ())), {})
    level = next((own for own in pyramid.get("datasets", ()) if own["path"] == level_path), None)
    if level is None:
        return
    # Early versions give the axes as names, or not at all.
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in pyramid.get("axes", "tczyx")]
    if len(axes) != len(image.shape):
        return
    transforms = {own["type"]: own.get(own["type"]) for own in level.get("coordinateTransformations", ())}
    dims = [axis["name"] for axis in axes]
    units = [axis.get("unit") or "" for axis in axes]
    _describe(attributes, dims, units, transforms.get("scale") or [1] * len(axes), image)
    image.extras["zarr"]["attributes"]["stridewise"] = {"axes": image.axes, **own_attribute(image)}
    if any(transforms.get("translation") or ()):
        image.contents["the position"] = True


def contents_of(group: Any) -> Contents:
    ome = ome_attributes(group.attrs)
    first, *others = ome["multiscales"]
    levels = {level["path"].partition("/")[0] for level in first["datasets"]}
    shifts = [own.get("translation") for own in first["datasets"][0].get("coordinateTransformations", ())]
    found = {
        "the position": [shift for shift in shifts if shift and any(shift)],
        "its other pyramids": others,
        "the channels' display windows": [own["window"] for own in _channels(ome) if "window" in own],
        "the channels' colours": [
            own["color"] for own in _channels(ome) if own.get("color", "FFFFFF") != "FFFFFF"
        ],
        **{f"its {name!r}": True for name, _ in group.members() if name not in levels},
    }
    attributes = {**group.attrs, **ome}
    rest = {
        key: attributes[key] for key in attributes if key not in ("ome", "version", "multiscales", "omero")
    }
    return {name: value for name, value in found.items() if value} | attribute_contents(rest)


def open_image(path: Path) -> Image:
    pyramid = _ngff().from_ngff_zarr(path)
    finest = pyramid.images[0]
    group = open_node(path)
    layout = _layout_of(group, pyramid)
    level = layout.levels[0]
    units = finest.axes_units or {}
    read = partial(read_part, path / level.path)
    contents = contents_of(group)
    image = Image(level.shape, finest.data.dtype, "", read, extras={"ome-zarr": layout}, contents=contents)
    dims = list(finest.dims)
    _describe(layout.attributes, dims, [units.get(dim) or "" for dim in dims], level.scale, image)
    return image


def _fresh_layout(folder: Path, image: Image, dims: str) -> _Layout:
    """A new pyramid for an image whose axes are in the order of `dims`."""
    steps = {a.lower(): step for a in "ZYX" if a.lower() in dims and (step := image.microns(a))}
    units = dict.fromkeys(steps, "micrometer")
    if "t" in dims and (seconds := image.seconds()):
        steps["t"] = seconds
        units["t"] = "second"
    blank = _import_extra("dask.array", "dask").zeros(image.shape, dtype=image.dtype)
    finest = _ngff().to_ngff_image(
        blank, [*dims], {**dict.fromkeys(dims, 1.0), **steps}, axes_units=units or None
    )
    count = min(max(image.shape[-2:]) // _SMALLEST_SIDE, min(image.shape[-2:])).bit_length()
    factors = [{"y": 2**n, "x": 2**n, **({"z": 1} if "z" in dims else {})} for n in range(1, count)]
    pyramid = _ngff().to_multiscales(finest, factors, _ngff().Methods.DASK_BIN_SHRINK, cache=False)
    _ngff().to_ngff_zarr(folder, pyramid, metadata_only=True)
    layout = _layout_of(open_node(folder), pyramid)
    if len(image.channel_names) == image.size_of("C") and any(image.channel_names):
        highest = 1 if image.dtype.kind not in "iu" else int(np.iinfo(image.dtype).max)
        shown = {"color": "FFFFFF", "window": {"min": 0, "max": highest, "start": 0, "end": highest}}
        ome_attributes(layout.attributes)["omero"] = {
            "channels": [{"label": n, **shown} for n in image.channel_names]
        }
    return layout


def _sample(finest: Any, origin: _Level, array: Any, level: _Level) -> None:
    """Fill a level with the nearest items of the finest, so that labels and voids stay what they are."""
    places = [
        np.floor((np.arange(size) * step + start - first) / unit + 0.5).clip(0, limit - 1).astype(int)
        for size, step, start, unit, first, limit in zip(*level[1:4], *origin[2:4], origin.shape)
    ]
    steps = list(array.shards or array.chunks)
    for corner in itertools.product(*map(range, [0] * len(steps), level.shape, steps)):
        part = tuple(slice(start, start + step) for start, step in zip(corner, steps))
        array[part] = finest.oindex[tuple(own[taken] for own, taken in zip(places, part))]


def _in_ngff_order(path: Path, image: Image, blocks: Blocks) -> tuple[Image, Blocks]:
    axes = replace(image, axes=image.axes.replace("S", "C")).named_axes("ZTC")
    if not {*"YX"} <= {*axes} <= {*"TCZYX"} or len({*axes}) < len(axes) or image.dtype.name == "bfloat16":
        refuse(path, f"{image.dtype.name} with axes {image.axes}", "write a plain .zarr")
    order = [axes.index(axis) for axis in "TCZYX" if axis in axes]
    moved = replace(image, shape=tuple(image.shape[i] for i in order), axes="".join(axes[i] for i in order))
    return moved, (Block(tuple(b.place[i] for i in order), b.pixels.transpose(order)) for b in blocks)


def write(path: Path, image: Image, blocks: Blocks) -> set[Fact]:
    layout = image.extras.get("ome-zarr")
    held = {Fact.PIXEL_SIZE, Fact.PLANE_SPACING, Fact.TIME_STEP, Fact.CHANNEL_NAMES}
    if layout is None:
        check_colour(path, image, "2-band", "4-band")
        image, blocks = _in_ngff_order(path, image, blocks)
        layout = _fresh_layout(path.with_name("blank.zarr"), image, image.axes.lower())
        facts = {
            Fact.PIXEL_SIZE: image.microns("X"),
            Fact.PLANE_SPACING: image.microns("Z"),
            Fact.TIME_STEP: image.seconds(),
        }
        held = {fact for fact, value in facts.items() if value}
        held.add(Fact.COLOUR)
        if "omero" in ome_attributes(layout.attributes):
            held.add(Fact.CHANNEL_NAMES)
    attributes = copy.deepcopy(layout.attributes)
    if image.has_new_range and "ome-zarr" in image.extras:
        ome_attributes(attributes).pop("image-label", None)
        for channel in _channels(attributes):
            channel.pop("window", None)
    pyramid = ome_attributes(attributes)["multiscales"][0]
    ome_attributes(attributes)["multiscales"] = [
        {k: v for k, v in pyramid.items() if k not in ("type", "metadata")}
    ]
    group = library().create_group(store_at(path), zarr_format=layout.zarr_format, attributes=attributes)
    finest, *others = [
        group.create_array(own.path, shape=own.shape, dtype=image.dtype, **own.storage)
        for own in layout.levels
    ]
    for block in blocks:
        finest[block.place] = block.pixels
    for array, level in zip(others, layout.levels[1:]):
        _sample(finest, layout.levels[0], array, level)
    return held
