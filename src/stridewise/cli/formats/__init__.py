"""Image files. Each format's module has `open_image` and `write`.

One rule holds for all: whatever a file held that its output does not is reported. For that the output is
opened, and its `Fact`s and contents are compared with its source's. A writer refuses an image whose picture
would change, and does so before it asks for the first block.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np

from ...common.dtypes import check_window_type
from ...common.files import reading
from ...errors import InvalidArgumentError
from ...geometry.regions import Index
from ...runtime.lazy import import_late
from .image import Blocks, Choice, Fact, Image, Reader, check_needs_no_mask, pick
from .zarr import is_zarr

JPEG_SUFFIXES = (".jpg", ".jpeg")
_BY_SUFFIX = {
    **dict.fromkeys((".png", *JPEG_SUFFIXES), "pictures"),
    **dict.fromkeys((".tif", ".tiff"), "tiff"),
    **dict.fromkeys((".nii", ".nii.gz"), "nifti"),
    ".npy": "npy",
    ".zarr": "zarr",
}
_BY_SIGNATURE = {b"\x89P": "pictures", b"\xff\xd8": "pictures", b"II": "tiff", b"MM": "tiff", b"\x93N": "npy"}
_KINDS = "a PNG, JPEG, TIFF, NIfTI, .npy or Zarr image"


def _module(name: str) -> ModuleType:
    return import_late(f"{__name__}.{name}")


def suffix_of(path: Path) -> str:
    """A path's suffix in lower case, if it is that of an image."""
    return next((suffix for suffix in _BY_SUFFIX if path.name.lower().endswith(suffix)), "")


def format_named_by(path: Path) -> str | None:
    return _BY_SUFFIX.get(suffix_of(path))


def _format_of(path: Path) -> str:
    """A file's format, told from its content whatever the name says; but a NIfTI goes by its name."""
    if is_zarr(path):
        return "zarr"
    with path.open("rb") as file:
        start = file.read(132)
    if start[128:] == b"DICM":
        raise InvalidArgumentError(f"{path} is DICOM, which is not read here; convert it to NIfTI or TIFF")
    name = _BY_SIGNATURE.get(start[:2], "nifti" if format_named_by(path) == "nifti" else None)
    if name is None:
        raise InvalidArgumentError(f"{path} is not {_KINDS}")
    return name


def _checked_read(path: Path, read: Reader, dtype: np.dtype, index: Index) -> np.ndarray:
    with reading(path, _KINDS):
        return read(index).astype(dtype, copy=False)


def open_image(path: Path, series: int | None = None, *, labels: bool = False) -> Image:
    """Open an image of any format. With `labels`, a palette's indices are the pixels."""
    with reading(path, _KINDS):
        name = _format_of(path)
        image = _module(name).open_image(path.absolute(), Choice(series, labels))
    if name not in ("tiff", "zarr"):
        pick(path, [f"shape {image.shape}"], series)
    check_window_type(str(path), image.dtype.name)
    if 0 in image.shape or not image.shape:
        raise InvalidArgumentError(f"{path} has shape {image.shape}; an image must have pixels")
    dtype = np.dtype(image.dtype.name)  # in native byte order, and by its standard name
    voids = image.read_voids and partial(_checked_read, path, image.read_voids, np.dtype(bool))
    return replace(image, dtype=dtype, read=partial(_checked_read, path, image.read, dtype), read_voids=voids)


def check_suffix(path: Path) -> str:
    if (name := format_named_by(path)) is None:
        raise InvalidArgumentError(f"{path} has no known suffix; it must be one of {', '.join(_BY_SUFFIX)}")
    return name


def write(path: Path, image: Image, blocks: Blocks) -> list[str]:
    """Write an image in the format that `path` names, and list what the file could not hold."""
    name = check_suffix(path)
    if name != "tiff" and not (name == "pictures" and "geo" in image.extras):
        check_needs_no_mask(path, image)
    converted = _module(name).write(path, image, blocks) or set()  # facts that it holds in another form
    choice = Choice(labels=True, asks_gdal="geo" in image.extras or image.has_mask)
    with reading(path.name, _KINDS):
        written = _module(name).open_image(path.absolute(), choice)
    lost = [fact.value for fact in Fact if fact in image.facts() - written.facts() - converted]
    return lost + [key for key, value in image.contents.items() if written.contents.get(key) != value]
