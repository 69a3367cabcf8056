"""OME-Zarr images. ngff-zarr reads and makes the metadata. The finest level is filtered, and then sampled."""

import copy
import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...runtime.lazy import import_extra
from . import zarr_arrays
from .image import Block, Blocks, Contents, Image, check_colour, refuse
from .zarr_arrays import open_node, recorded_attribute, storage_of

_SMALLEST_SIDE = 256  # of a new pyramid's coarsest level
_READ_ATTRIBUTES = ("ome", "version", "multiscales", "omero")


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
    pixel_size: dict[str, tuple[float, str]]


def ome_attributes(attributes: Any) -> dict[str, Any]:
    """OME's attributes, which from version 0.5 on lie under one key."""
    return attributes.get("ome", attributes)


def _first_pyramid(attributes: Any) -> dict[str, Any]:
    return next(iter(ome_attributes(attributes).get("multiscales", ())), {})


def level_paths(attributes: Any) -> list[str]:
    return [level["path"] for level in _first_pyramid(attributes).get("datasets", ())]


def _layout_of(group: Any, pyramid: Any) -> _Layout:
    levels = []
    for name, level in zip(level_paths(group.attrs), pyramid.images, strict=True):
        scale = [level.scale.get(dim, 1) for dim in level.dims]
        translation = [level.translation.get(dim, 0) for dim in level.dims]
        levels.append(_Level(name, group[name].shape, scale, translation, storage_of(group[name])))
    return _Layout(dict(group.attrs), group.metadata.zarr_format, levels, {})


def _channels(attributes: Any) -> list[dict[str, Any]]:
    return ome_attributes(attributes).get("omero", {}).get("channels", [])


def _letters(axes: list[Any]) -> str:
    """The axes by their types. Those in space are Z, Y and X in turn, unless they have those names."""
    spatial = [axis.name.upper() for axis in axes if axis.type == "space"]
    if not {*"YX"} <= {*spatial} <= {*"ZYX"}:
        spatial = [*"ZYX".rjust(len(spatial), "Q")][-len(spatial) :]
    by_type = {"time": "T", "channel": "C"}
    return "".join(spatial.pop(0) if axis.type == "space" else by_type.get(axis.type, "Q") for axis in axes)


def _describe(path: Path, number: int, image: Image) -> _Layout:
    """Give `image` the axes, the pixel size and the channel names of a level, and return the pyramid."""
    pyramid = import_extra("ngff_zarr", "ome-zarr").from_ngff_zarr(path)
    layout = _layout_of(open_node(path), pyramid)
    axes = pyramid.metadata.coordinateSystems[0].axes
    steps = np.array(layout.levels[number].scale, float)
    for transform in _first_pyramid(layout.attributes).get("coordinateTransformations") or ():
        steps *= transform.get("scale", 1)  # one for all levels
    image.axes = _letters(axes)
    sizes = zip(image.axes, steps.tolist(), axes, strict=True)
    image.pixel_size = {letter: (step, axis.unit or "") for letter, step, axis in sizes if letter in "TZYX"}
    image.channel_names = tuple(str(channel.get("label", "")) for channel in _channels(layout.attributes))
    if any(layout.levels[number].translation):
        image.contents["the position"] = True
    return layout._replace(pixel_size=image.pixel_size)


def describe_level(path: Path, level_path: str, image: Image) -> None:
    """Add to `image`, which is one level of the pyramid at `path`, what the pyramid says of it."""
    _describe(path, level_paths(open_node(path).attrs).index(level_path), image)
    image.extras["zarr"]["attributes"]["stridewise"] = {"axes": image.axes, **recorded_attribute(image)}


def _contents(group: Any) -> Contents:
    ome = ome_attributes(group.attrs)
    levels = {path.partition("/")[0] for path in level_paths(group.attrs)}
    found = {
        "its other pyramids": ome["multiscales"][1:],
        "the channels' display windows": any("window" in channel for channel in _channels(ome)),
        "the channels' colours": {channel.get("color", "FFFFFF") for channel in _channels(ome)} - {"FFFFFF"},
        **{f"its {name!r}": True for name, _ in group.members() if name not in levels},
    }
    rest = {key: value for key, value in {**group.attrs, **ome}.items() if key not in _READ_ATTRIBUTES}
    return {name: value for name, value in found.items() if value} | zarr_arrays.attribute_contents(rest)


def open_image(path: Path) -> Image:
    group = open_node(path)
    finest = level_paths(group.attrs)[0]
    read = partial(zarr_arrays.read_part, path / finest)
    image = Image(group[finest].shape, group[finest].dtype, "", read, contents=_contents(group))
    image.extras["ome-zarr"] = _describe(path, 0, image)
    return image


def _set_spacing(pyramid: dict[str, Any], old: dict[str, tuple[float, str]], image: Image) -> None:
    """Stretch each level's scale and shift, from the `old` pixel sizes to those of `image`."""
    factors = np.ones(len(image.axes))
    axes = pyramid.get("axes") or pyramid.get("coordinateSystems", [{}])[0].get("axes", ())
    for position, (letter, axis) in enumerate(zip(image.axes, axes, strict=False)):
        size, unit = (image.seconds(), "second") if letter == "T" else (image.microns(letter), "micrometer")
        if isinstance(axis, dict) and image.pixel_size.get(letter) != old.get(letter):
            factors[position] = (size or image.bare_sizes().get(letter, 1)) / old.get(letter, (1, ""))[0]
            axis.pop("unit", None)
            axis |= {"unit": unit} if size else {}
    for level in pyramid["datasets"]:
        for outer in level.get("coordinateTransformations", ()):
            for step in outer.get("transformations", [outer]):  # version 0.6 has them in a sequence
                if step["type"] in ("scale", "translation"):
                    step[step["type"]] = (factors * step[step["type"]]).tolist()


def _with_windows(channels: list[dict[str, Any]], image: Image, blocks: Blocks) -> Iterator[Block]:
    """Pass the blocks on, and give each channel a display window that spans 0 and its values."""
    extremes = np.zeros((2, image.size_of("C")))
    for block in blocks:
        others = tuple(position for position, axis in enumerate(image.axes) if axis != "C")
        shown = {"axis": others, "where": np.isfinite(block.pixels), "initial": 0}
        low, high = extremes[:, block.region[image.axes.index("C")] if "C" in image.axes else slice(None)]
        np.minimum(low, block.pixels.min(**shown), out=low)
        np.maximum(high, block.pixels.max(**shown), out=high)
        yield block
    for channel, (low, high) in zip(channels, extremes.T.tolist(), strict=False):
        channel["window"] = {"min": low, "max": high or 1, "start": low, "end": high or 1}


def _fresh_layout(folder: Path, image: Image, dims: str) -> _Layout:
    """A new pyramid with pixels of size 1, for an image whose axes are in the order of `dims`."""
    ngff = import_extra("ngff_zarr", "ome-zarr")
    blank = import_extra("dask.array", "dask").zeros(image.shape, dtype=image.dtype)
    finest = ngff.to_ngff_image(blank, [*dims], dict.fromkeys(dims, 1.0))
    count = min(max(image.shape[-2:]) // _SMALLEST_SIDE, min(image.shape[-2:])).bit_length()
    factors = [{"y": 2**n, "x": 2**n, **({"z": 1} if "z" in dims else {})} for n in range(1, count)]
    pyramid = ngff.to_multiscales(finest, factors, ngff.Methods.DASK_BIN_SHRINK, cache=False)
    ngff.to_ngff_zarr(folder, pyramid, metadata_only=True)
    layout = _layout_of(open_node(folder), pyramid)
    if len(image.channel_names) == image.size_of("C") and any(image.channel_names):
        channels = [{"label": name, "color": "FFFFFF"} for name in image.channel_names]
        ome_attributes(layout.attributes)["omero"] = {"channels": channels}
    return layout


def _sample(finest: Any, origin: _Level, array: Any, level: _Level) -> None:
    """Fill a level with the nearest items of the finest, so that labels and voids stay what they are."""
    wanted = zip(level.shape, level.scale, level.translation, strict=True)
    given = zip(origin.shape, origin.scale, origin.translation, strict=True)
    nearest = [
        np.floor((np.arange(size) * step + start - first) / unit + 0.5).clip(0, limit - 1).astype(int)
        for (size, step, start), (limit, unit, first) in zip(wanted, given, strict=True)
    ]
    steps = list(array.shards or array.chunks)
    for corner in itertools.product(*map(range, [0] * len(steps), level.shape, steps)):
        part = tuple(slice(start, start + step) for start, step in zip(corner, steps, strict=True))
        array[part] = finest.oindex[tuple(along[taken] for along, taken in zip(nearest, part, strict=True))]


def _in_ngff_order(path: Path, image: Image, blocks: Blocks) -> tuple[Image, Blocks]:
    axes = replace(image, axes=image.axes.replace("S", "C")).named_axes("ZTC")
    if not {*"YX"} <= {*axes} <= {*"TCZYX"} or len({*axes}) < len(axes) or image.dtype.name == "bfloat16":
        refuse(path, f"{image.dtype.name} with axes {image.axes}", "write a plain .zarr")
    order = [axes.index(axis) for axis in "TCZYX" if axis in axes]
    moved = replace(image, shape=tuple(image.shape[i] for i in order), axes="".join(axes[i] for i in order))
    return moved, (Block(tuple(b.region[i] for i in order), b.pixels.transpose(order)) for b in blocks)


def write(path: Path, image: Image, blocks: Blocks) -> None:
    layout = image.extras.get("ome-zarr")
    if layout is None:
        check_colour(path, image, "2-band", "4-band")
        image, blocks = _in_ngff_order(path, image, blocks)
        layout = _fresh_layout(path.with_name("blank.zarr"), image, image.axes.lower())
    attributes = copy.deepcopy(layout.attributes)
    ome = ome_attributes(attributes)
    ome["multiscales"] = [{k: v for k, v in ome["multiscales"][0].items() if k not in ("type", "metadata")}]
    if image.pixel_size != layout.pixel_size:
        _set_spacing(ome["multiscales"][0], layout.pixel_size, image)
    if image.has_new_range:
        ome.pop("image-label", None)
    if _channels(ome) and (image.has_new_range or "window" not in _channels(ome)[0]):
        blocks = _with_windows(_channels(ome), image, blocks)
    group = zarr_arrays.library().create_group(zarr_arrays.store_at(path), zarr_format=layout.zarr_format)
    finest, *others = [
        group.create_array(level.path, shape=level.shape, dtype=image.dtype, **level.storage)
        for level in layout.levels
    ]
    for block in blocks:
        finest[block.region] = block.pixels
    for array, level in zip(others, layout.levels[1:], strict=True):
        _sample(finest, layout.levels[0], array, level)
    group.attrs.put(attributes)
