"""One Zarr array, with its attributes, dimension names, chunks and shards."""

import base64
import contextlib
import math
import re
import struct
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import _import_extra
from ...geometry.regions import Index
from .image import Blocks, Contents, Fact, Image, Scaling, guess_axes

_LETTERS = {
    "time": "T",
    "channel": "C",
    "band": "C",
    "sample": "S",
    "rgb": "S",
    "lat": "Y",
    "latitude": "Y",
    "lon": "X",
    "longitude": "X",
}
_XARRAY_NAMES = "_ARRAY_DIMENSIONS"
_NODATA_KEYS = ["missing_value", "_FillValue", "nodata"]
_VALUE_KEYS = (*_NODATA_KEYS, "scale_factor", "add_offset")
# CF's attributes that do not hold for a difference or a distance, and those that fail only for a distance.
_RANGE_KEYS = (
    "valid_range",
    "valid_min",
    "valid_max",
    "actual_range",
    "flag_values",
    "flag_masks",
    "flag_meanings",
)
_QUANTITY_KEYS = ("units", "standard_name", "long_name")


def library() -> Any:
    return _import_extra("zarr", "dask")


def store_at(path: Path) -> Any:
    """A folder's store. Given a text, Zarr would take `::` in it for a chain of URLs."""
    return library().storage.LocalStore(path)


def open_node(path: Path) -> Any:
    """An array or a group."""
    return library().open(store_at(path).with_read_only(True), mode="r")


def read_part(path: Path, index: Index) -> np.ndarray:
    return open_node(path)[index]


async def _other_tasks_done() -> None:
    import asyncio  # it takes 40 ms, and every command loads this module

    while others := asyncio.all_tasks() - {asyncio.current_task()}:
        await asyncio.gather(*others, return_exceptions=True)


@contextlib.contextmanager
def writing() -> Iterator[None]:
    """Wait for all of Zarr's writes, also after a failure.

    When one chunk fails, Zarr goes on with the others, and they must end before the draft is removed.
    """
    try:
        yield
    except BaseException:
        library().core.sync.sync(_other_tasks_done())
        raise


def attribute_contents(attributes: Mapping[str, object]) -> Contents:
    unlisted = {"stridewise", _XARRAY_NAMES, *_VALUE_KEYS}
    return {f"the attribute {key}": repr(value) for key, value in attributes.items() if key not in unlisted}


def letters_for(names: list[str]) -> str:
    return "".join(
        name.upper() if len(name) == 1 and name.isalpha() else _LETTERS.get(name.lower(), "Q")
        for name in names
    )


def storage_of(array: Any) -> dict[str, Any]:
    """The options that make another array like it."""
    metadata = array.metadata
    options = {
        "chunks": array.chunks,
        "shards": array.shards,
        "attributes": dict(array.attrs),
        "dimension_names": getattr(metadata, "dimension_names", None),
        "fill_value": array.fill_value,
        "compressors": array.compressors or None,
    }
    if metadata.zarr_format == 2:
        options["chunk_key_encoding"] = {"name": "v2", "separator": metadata.dimension_separator}
    return options


def _number(value: object) -> float | None:
    if isinstance(value, list) and len(value) == 1:
        return _number(value[0])
    if isinstance(value, str) and re.fullmatch(r"[A-Za-z0-9+/]{11}=", value):  # as xarray writes a float
        return struct.unpack("<d", base64.b64decode(value))[0]
    if value == "NaN":
        return math.nan
    return value if isinstance(value, int | float) else None


def _is_a_list(value: object) -> bool:
    return isinstance(value, list) and len(value) > 1


def _spelled(number: float, like: object) -> float | str:
    if isinstance(like, str) and like != "NaN":
        return base64.b64encode(struct.pack("<d", number)).decode()
    return "NaN" if math.isnan(number) else number


def open_array(path: Path) -> Image:
    """Open an array. Its nodata and scaling are read as the CF conventions and xarray have them."""
    array = open_node(path)
    options = {**storage_of(array), "zarr_format": array.metadata.zarr_format}
    attributes = options["attributes"]
    own = options["attributes"].get("stridewise", {})
    axes = letters_for(
        [str(name) for name in options["dimension_names"] or attributes.get(_XARRAY_NAMES, ())]
    )
    nodata = [_number(attributes.get(key)) for key in _NODATA_KEYS]
    if _XARRAY_NAMES in attributes and array.fill_value:  # a 0 is only Zarr's default
        nodata.append(array.fill_value.item())
    axes = own.get("axes", axes)
    return Image(
        array.shape,
        array.dtype,
        axes if len(axes) == array.ndim and {*"YX"} <= {*axes} else guess_axes(array.shape),
        partial(read_part, path),
        has_alpha=own.get("has_alpha", False),
        pixel_size={axis: (size, unit) for axis, (size, unit) in own.get("pixel_size", {}).items()},
        nodata=next((value for value in nodata if value is not None), None),
        scalings=(Scaling(attributes.get("scale_factor", 1.0), attributes.get("add_offset", 0.0)),),
        channel_names=tuple(own.get("channel_names", ())),
        extras={"zarr": options},
        contents=attribute_contents(attributes),
        unread_voids=next(
            (f"several values of {key}" for key in _NODATA_KEYS if _is_a_list(attributes.get(key))), ""
        ),
    )


def _value_attributes(image: Image, given: dict[str, Any]) -> dict[str, Any]:
    """`given`, with the result's nodata and scaling."""
    stale = {key for key in _VALUE_KEYS if _number(given.get(key)) is not None or _is_a_list(given.get(key))}
    if image.has_new_range:
        stale.update(_RANGE_KEYS)
    if image.is_distance:
        stale.update(_QUANTITY_KEYS)
    attributes = {key: value for key, value in given.items() if key not in stale}
    if image.nodata is not None:
        keys = [key for key in _NODATA_KEYS if key in given.keys() - attributes]
        if not keys and _XARRAY_NAMES not in given:
            keys = _NODATA_KEYS[:1]
        attributes |= {key: _spelled(image.nodata, given.get(key)) for key in keys}
    for key, value, neutral in zip(("scale_factor", "add_offset"), image.scaling or (), Scaling()):
        if key in given or value != neutral:
            attributes[key] = value
    return attributes


def own_attribute(image: Image) -> dict[str, object]:
    """What no convention of Zarr's has a place for. Stored files hold it, so its keys keep their meaning."""
    sizes = {axis: size for axis, size in image.pixel_size.items() if not image.is_for_print(axis)}
    own: dict[str, object] = {"pixel_size": sizes, "has_alpha": image.has_alpha}
    if any(image.channel_names):
        own["channel_names"] = image.channel_names
    return own


def write_array(path: Path, image: Image, blocks: Blocks) -> set[Fact]:
    names = [None if axis in "QI" else axis.lower() for axis in image.axes]
    fresh = {"dimension_names": names, "attributes": {"stridewise": own_attribute(image)}}
    options = dict(image.extras.get("zarr") or fresh)
    attributes = options["attributes"] = _value_attributes(image, options["attributes"])
    if image.pixel_size:  # it may come from `--spacing`
        attributes["stridewise"] = attributes.get("stridewise", {}) | own_attribute(image)
    if _XARRAY_NAMES in attributes and (image.nodata is not None or options["fill_value"]):
        options["fill_value"] = image.nodata
    array = library().create_array(store_at(path), shape=image.shape, dtype=image.dtype, **options)
    for block in blocks:
        array[block.place] = block.pixels
    held = {Fact.PLANE_SPACING, Fact.TIME_STEP, Fact.CHANNEL_NAMES, Fact.NODATA}
    if image.scaling:
        held.add(Fact.SCALING)
    if not image.is_for_print("X"):
        held.add(Fact.PIXEL_SIZE)
    return held
