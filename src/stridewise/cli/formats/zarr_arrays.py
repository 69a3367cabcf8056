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

from ...geometry.regions import Index
from ...runtime.lazy import import_extra
from .image import Blocks, Contents, Image, Scaling, guess_axes

_NAMES = {
    "T": "time",
    "C": "channel channels band bands",
    "S": "sample rgb",
    "Y": "lat latitude row rows",
    "X": "lon longitude col cols column columns",
}
_LETTERS = {name: letter for letter, names in _NAMES.items() for name in names.split()}
_XARRAY_NAMES = "_ARRAY_DIMENSIONS"
_NODATA_KEYS = ["missing_value", "_FillValue", "nodata"]
_SCALING_KEYS = ("scale_factor", "add_offset")
_VALUE_KEYS = (*_NODATA_KEYS, *_SCALING_KEYS)
# CF's attributes that do not hold for a new range of values, and those that fail only for a new quantity.
_RANGE_PREFIXES = ("valid_", "actual_range", "flag_")
_QUANTITY_KEYS = ("units", "standard_name", "long_name")


def library() -> Any:
    return import_extra("zarr", "dask")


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
    """When one chunk fails, Zarr goes on with the others. Wait for them, before the draft is removed."""
    try:
        yield
    except BaseException:
        library().core.sync.sync(_other_tasks_done())
        raise


def attribute_contents(attributes: Mapping[str, object]) -> Contents:
    unlisted = {"stridewise", _XARRAY_NAMES, *_VALUE_KEYS}
    return {f"the attribute {key}": repr(value) for key, value in attributes.items() if key not in unlisted}


def dimension_names(array: Any) -> list[str | None]:
    return list(getattr(array.metadata, "dimension_names", None) or array.attrs.get(_XARRAY_NAMES, ()))


def letters_for(names: list[str | None]) -> str:
    """The axes of these names. Where just two are not known, they are taken for Y and X."""
    known = [name.upper() if len(name) == 1 else _LETTERS.get(name.lower(), "Q") for name in map(str, names)]
    unknown = [axis for axis, letter in enumerate(known) if letter not in "TCSZ"]
    if len(unknown) == 2 and not {*"YX"} & {*known}:
        known[unknown[0]], known[unknown[1]] = "YX"
    return "".join(letter if letter.isalpha() else "Q" for letter in known)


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


def _spelled(number: float, like: object) -> float | str:
    if isinstance(like, str) and like != "NaN":
        return base64.b64encode(struct.pack("<d", number)).decode()
    return "NaN" if math.isnan(number) else number


def open_array(path: Path) -> Image:
    """Open an array. Its nodata and scaling are read as the CF conventions and xarray have them."""
    array = open_node(path)
    options = {**storage_of(array), "zarr_format": array.metadata.zarr_format}
    attributes = options["attributes"]
    recorded = attributes.get("stridewise", {})
    names = dimension_names(array)
    axes = recorded.get("axes", letters_for(names))
    has_plane = len(axes) == array.ndim and axes.count("Y") == axes.count("X") == 1
    nodata = [_number(attributes.get(key)) for key in _NODATA_KEYS]
    if _XARRAY_NAMES in attributes and array.fill_value:  # a 0 is only Zarr's default
        nodata.append(array.fill_value.item())
    listed = [key for key in _NODATA_KEYS if np.size(attributes.get(key, 0)) > 1]
    dtype = array.dtype
    if dtype.kind in "iu" and "_Unsigned" in attributes:  # netCDF's way to store the other kind of integer
        kind = "u" if str(attributes.pop("_Unsigned")).lower() == "true" else "i"
        dtype = np.dtype(f"{kind}{dtype.itemsize}")
        nodata = [value and np.array(value).astype(dtype).item() for value in nodata]
        options["fill_value"] = array.fill_value and array.fill_value.astype(dtype)
    axes = axes if has_plane else guess_axes(array.shape)
    scaling = Scaling(*map(attributes.get, _SCALING_KEYS, Scaling()))
    return Image(
        array.shape,
        dtype,
        axes,
        partial(read_part, path),
        has_alpha=recorded.get("has_alpha", False),
        pixel_size={axis: (size, unit) for axis, (size, unit) in recorded.get("pixel_size", {}).items()},
        nodata=next((value for value in nodata if value is not None), None),
        scalings=(scaling,) * (array.shape[axes.index("S")] if "S" in axes else 1),
        channel_names=tuple(recorded.get("channel_names", ())),
        has_unknown_axes=not has_plane and array.ndim > 2 and any(names),
        extras={"zarr": options},
        contents=attribute_contents(attributes),
        unread_voids=f"several values of {listed[0]}" if listed else "",
    )


def _value_attributes(image: Image, given: dict[str, Any]) -> dict[str, Any]:
    """`given`, with the result's nodata and scaling."""
    stale = {key for key in _VALUE_KEYS if _number(given.get(key)) is not None}
    stale.update(key for key in _VALUE_KEYS if np.size(given.get(key, 0)) > 1)
    if image.has_new_range:
        stale.update(key for key in given if key.startswith(_RANGE_PREFIXES))
    if image.is_new_quantity:
        stale.update(_QUANTITY_KEYS)
    attributes = {key: value for key, value in given.items() if key not in stale}
    if image.nodata is not None:
        keys = [key for key in _NODATA_KEYS if key in given.keys() - attributes]
        if not keys and _XARRAY_NAMES not in given:
            keys = _NODATA_KEYS[:1]
        attributes |= {key: _spelled(image.nodata, given.get(key)) for key in keys}
    for key, value, neutral in zip(_SCALING_KEYS, image.scaling or Scaling(), Scaling(), strict=True):
        if key in given or value != neutral:
            attributes[key] = value
    return attributes


def recorded_attribute(image: Image) -> dict[str, object]:
    """Metadata that no Zarr convention covers. Stored files hold it, so its keys keep their meaning."""
    sizes = {axis: size for axis, size in image.pixel_size.items() if not image.is_for_print(axis)}
    names = {"channel_names": image.channel_names} if any(image.channel_names) else {}
    return {"pixel_size": sizes, "has_alpha": image.has_alpha, **names}


def write_array(path: Path, image: Image, blocks: Blocks) -> None:
    names = [None if axis in "QI" else axis.lower() for axis in image.axes]
    fresh = {"dimension_names": names, "attributes": {"stridewise": recorded_attribute(image)}}
    options = dict(image.extras.get("zarr") or fresh)
    attributes = options["attributes"] = _value_attributes(image, options["attributes"])
    if image.pixel_size:  # it may come from `--spacing`
        attributes["stridewise"] = attributes.get("stridewise", {}) | recorded_attribute(image)
    if _XARRAY_NAMES in attributes and (image.nodata is not None or options["fill_value"]):
        options["fill_value"] = image.nodata
    array = library().create_array(store_at(path), shape=image.shape, dtype=image.dtype, **options)
    for block in blocks:
        array[block.region] = block.pixels
