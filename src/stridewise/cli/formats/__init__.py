"""Image files. Each format's module has `open_image(path)` and `write(path, image, blocks)`.

A writer refuses an image that its format cannot hold before it asks for the first block.
"""

import importlib
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...dtypes import check_window_type, native
from ...errors import InvalidArgumentError
from ...files import reading
from ...geometry.regions import Index
from .image import Image

_BY_SUFFIX = {
    ".png": "pictures",
    ".jpg": "pictures",
    ".jpeg": "pictures",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".npy": "npy",
    ".zarr": "zarr",
}
_BY_SIGNATURE = {b"\x89P": "pictures", b"\xff\xd8": "pictures", b"II": "tiff", b"MM": "tiff", b"\x93N": "npy"}
_KINDS = "a PNG, JPEG, TIFF, .npy or Zarr image"


def _module(name: str) -> Any:
    return importlib.import_module(f"{__name__}.{name}")


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def _checked_read(path: Path, read: Any, index: Index) -> np.ndarray:
    with reading(path, _KINDS):
        return read(index)


def open_image(path: Path) -> Image:
    """The format is told from the content, whatever the name says."""
    with reading(path, _KINDS):
        if is_zarr(path):
            name = "zarr"
        else:
            with path.open("rb") as file:
                name = _BY_SIGNATURE.get(file.read(2), "")
        if not name:
            raise InvalidArgumentError(f"{path} is not {_KINDS}")
        image = _module(name).open_image(path.resolve())
    check_window_type(str(path), image.dtype.name)
    if 0 in image.shape or not image.shape:
        raise InvalidArgumentError(f"{path} has shape {image.shape}; an image must have pixels")
    return replace(image, dtype=native(image.dtype), read=partial(_checked_read, path, image.read))


def writer_for(path: Path) -> Any:
    if path.suffix.lower() not in _BY_SUFFIX:
        raise InvalidArgumentError(
            f"{path} has no known suffix; it must end in one of {', '.join(_BY_SUFFIX)}"
        )
    return _module(_BY_SUFFIX[path.suffix.lower()]).write
