"""Zarr arrays, with their attributes, dimension names and chunks."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InvalidArgumentError, _import_extra
from ...geometry.regions import Index
from .image import Blocks, Image, guess_axes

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


def _open(path: Path) -> Any:
    return _import_extra("zarr", "dask").open(str(path), mode="r")


def _read_part(path: Path, index: Index) -> np.ndarray:
    return _open(path)[index]


def open_image(path: Path) -> Image:
    array = _open(path)
    if not hasattr(array, "shape"):
        raise InvalidArgumentError(
            f"{path} is a Zarr group; name one of its arrays, {sorted(array.array_keys())}, as in {path}/NAME"
        )
    attributes, given = dict(array.attrs), getattr(array.metadata, "dimension_names", None)
    names = [str(name) for name in given or attributes.get(_XARRAY_NAMES, ())]
    axes = "".join(
        name.upper() if len(name) == 1 and name.isalpha() else _LETTERS.get(name.lower(), "Q")
        for name in names
    )
    if len(axes) != array.ndim or not {*"YX"} <= {*axes}:
        axes = guess_axes(array.shape)
    options = {
        "chunks": array.chunks,
        "attributes": attributes,
        "dimension_names": given,
        "fill_value": array.fill_value,
        "zarr_format": array.metadata.zarr_format,
        "compressors": array.compressors or None,
    }
    own = attributes.get("stridewise", {})
    sizes = {axis: (size, unit) for axis, (size, unit) in own.get("pixel_size", {}).items()}
    return Image(
        array.shape,
        array.dtype,
        axes,
        partial(_read_part, path),
        own.get("has_alpha", False),
        sizes,
        {"zarr": options},
    )


def write(path: Path, image: Image, blocks: Blocks) -> None:
    options = image.extras.get("zarr") or {
        "dimension_names": [None if axis in "QI" else axis.lower() for axis in image.axes],
        "attributes": {"stridewise": {"pixel_size": image.pixel_size, "has_alpha": image.has_alpha}},
    }
    array = _import_extra("zarr", "dask").create_array(
        str(path), shape=image.shape, dtype=image.dtype, **options
    )
    for index, block in blocks:
        array[index] = block
