"""One Zarr array, with its attributes, dimension names, chunks and shards."""

import base64
import math
import re
import struct
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import _import_extra
from ...geometry.regions import Index
from .image import Blocks, Fact, Image, Scaling, guess_axes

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


def library() -> Any:
    return _import_extra("zarr", "dask")


def read_part(path: Path, index: Index) -> np.ndarray:
    return library().open_array(str(path), mode="r")[index]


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
    if isinstance(value, str) and re.fullmatch(r"[A-Za-z0-9+/]{11}=", value):  # as xarray writes a float
        return struct.unpack("<d", base64.b64decode(value))[0]
    return value if isinstance(value, int | float) else math.nan if value == "NaN" else None


def _spelled(number: float, like: object) -> float | str:
    if isinstance(like, str) and like != "NaN":
        return base64.b64encode(struct.pack("<d", number)).decode()
    return "NaN" if math.isnan(number) else number


def open_array(path: Path) -> Image:
    """Nodata and scaling are read as the CF conventions and xarray have them."""
    array = library().open_array(str(path), mode="r")
    options = {**storage_of(array), "zarr_format": array.metadata.zarr_format}
    attributes, own = options["attributes"], options["attributes"].get("stridewise", {})
    axes = letters_for(
        [str(name) for name in options["dimension_names"] or attributes.get(_XARRAY_NAMES, ())]
    )
    is_xarrays_fill = _XARRAY_NAMES in attributes and array.fill_value  # a 0 is only Zarr's default
    nodata = [_number(attributes.get(key)) for key in _NODATA_KEYS] + [array.fill_value.item()] * bool(
        is_xarrays_fill
    )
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
        own_facts=("the attributes",) * bool(attributes.keys() - {"stridewise", _XARRAY_NAMES, *_VALUE_KEYS}),
    )


def _value_attributes(image: Image, given: dict[str, Any]) -> dict[str, Any]:
    """`given`, with the result's nodata and scaling."""
    attributes = {k: v for k, v in given.items() if k not in _VALUE_KEYS or _number(v) is None}
    if image.nodata is not None:
        keys = [key for key in _NODATA_KEYS if key in given.keys() - attributes] or _NODATA_KEYS[:1] * (
            _XARRAY_NAMES not in given
        )
        attributes |= {key: _spelled(image.nodata, given.get(key)) for key in keys}
    for key, value, neutral in zip(("scale_factor", "add_offset"), image.scaling or (), Scaling()):
        if key in given or value != neutral:
            attributes[key] = value
    return attributes


def write_array(path: Path, image: Image, blocks: Blocks) -> set[Fact]:
    own = {"pixel_size": image.pixel_size, "has_alpha": image.has_alpha}
    own |= {"channel_names": image.channel_names} if any(image.channel_names) else {}
    names = [None if axis in "QI" else axis.lower() for axis in image.axes]
    options = dict(image.extras.get("zarr") or {"dimension_names": names, "attributes": {"stridewise": own}})
    options["attributes"] = _value_attributes(image, options["attributes"])
    if _XARRAY_NAMES in options["attributes"] and (image.nodata is not None or options["fill_value"]):
        options["fill_value"] = image.nodata
    array = library().create_array(str(path), shape=image.shape, dtype=image.dtype, **options)
    for block in blocks:
        array[block.place] = block.pixels
    held = {Fact.PIXEL_SIZE, Fact.PLANE_SPACING, Fact.TIME_STEP, Fact.CHANNEL_NAMES, Fact.NODATA}
    return held | {*[Fact.SCALING] * bool(image.scaling), *[Fact.OWN] * ("zarr" in image.extras)}
