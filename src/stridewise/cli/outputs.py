"""Where a command may write, and what `--force` may replace."""

import contextlib
import itertools
import os
import re
from pathlib import Path

from ..common.files import is_same, reading, replacing
from ..errors import InvalidArgumentError
from ..runtime.lazy import import_late
from . import formats
from .formats import ome_zarr, zarr, zarr_arrays
from .formats.sidecars import SHARED, WORLD_FILES, sidecars_of

_SIGNATURES = {".npy": b"\x93NUMPY", ".npz": b"PK"}
_PART_OF_AN_ARRAY = re.compile(r"zarr\.json|\.z(array|attrs)|c?[\d.]*")
_CLUTTER = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini")  # what file browsers leave
_LISTED_NAMES = 8


def _sidecars(path: Path) -> list[Path]:
    """The sidecars that serve this file alone. A `.prj` may also be that of a shapefile of the same stem."""
    found = sidecars_of(path)
    for twin in map(path.with_suffix, WORLD_FILES) if found else ():  # as a.tiff reads the a.tfw of a.tif
        if twin.is_file() and not is_same(twin, path):
            found = [sidecar for sidecar in found if sidecar not in sidecars_of(twin)]
    if any(sidecar.suffix.lower() in SHARED for sidecar in found):
        siblings = [
            entry for entry in path.parent.iterdir() if entry.stem == path.stem and entry not in found
        ]
        if not all(is_same(entry, path) for entry in siblings):
            return [sidecar for sidecar in found if sidecar.suffix.lower() not in SHARED]
    return found


def replacing_image(path: Path) -> contextlib.AbstractContextManager[Path]:
    """A temporary file that replaces an image and its sidecars once it is complete."""
    return replacing(path, _sidecars)


def check_sidecars(output: Path, draft: Path) -> None:
    """Refuse a draft with a sidecar that would replace that of another file."""
    for made in sidecars_of(draft):
        target = output.with_name(made.name)
        if target.exists() and target not in _sidecars(output):
            raise InvalidArgumentError(f"cannot write {output}: it needs {target}, which another file uses")


def carry_projection(source: Path, output: Path, draft: Path) -> None:
    """Copy a map's `.prj`, which GDAL leaves alone, unless that would replace the `.prj` of another file."""
    present = {path for path in sidecars_of(output) if path.suffix.lower() == ".prj"}
    for sidecar in sidecars_of(source):
        if sidecar.suffix.lower() == ".prj" and present <= set(_sidecars(output)):
            draft.with_suffix(".prj").write_bytes(sidecar.read_bytes())


def _others_in_zarr(path: Path) -> list[str]:
    """What a Zarr holds beside one image."""
    names = sorted(entry.name for entry in path.iterdir() if not _CLUTTER.fullmatch(entry.name))
    with reading(path, "a Zarr image"):
        root = zarr_arrays.open_node(path)
        if hasattr(root, "shape"):
            return [name for name in names if not _PART_OF_AN_ARRAY.fullmatch(name)]
        parts = {level.partition("/")[0] for level in ome_zarr.level_paths(root.attrs)}
        coordinates = zarr.coordinates_in(root)
        variables = {name: array for name, array in root.arrays() if name not in coordinates}
        if not parts and len(variables) == 1 and all(map(zarr_arrays.dimension_names, variables.values())):
            parts = {*coordinates, *variables}  # a Dataset of one variable
    return [name for name in names if name not in {*parts, *zarr.MARKS, ".zattrs", ".zmetadata"}]


def _others_in_tiff(path: Path) -> str:
    """What a TIFF holds beside one image. A file that cannot be read holds nothing."""
    pages = import_late(f"{formats.__name__}.tiff.pages")
    with contextlib.suppress(Exception), pages.opened(path) as file:
        if len(found := pages.stacks(file)) > 1:
            return f"{len(found)} images"
        if any(page is None or page.parent is not file for page in found[0].pages):
            return "a part of a set of files"
    return ""


def _check_writable(path: Path, inputs: tuple[Path, ...]) -> None:
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InvalidArgumentError(f"cannot write {path}: {path.parent} is not a writable folder")
    if path.is_dir():
        raise InvalidArgumentError(f"cannot write {path}: it is a folder")
    if any(is_same(path, source) for source in inputs):
        raise InvalidArgumentError(f"cannot write {path}: this command already uses that file")


def check_destination(path: Path, force: bool, *inputs: Path) -> None:
    """Refuse a path that cannot or may not be written, before the work and not after it."""
    kind = formats.format_named_by(path)
    others: object = None
    if kind == "zarr" and zarr.is_zarr(path):
        others = _others_in_zarr(path)[:_LISTED_NAMES]
    else:
        _check_writable(path, inputs)
        others = kind == "tiff" and path.is_file() and _others_in_tiff(path)
    if others:
        raise InvalidArgumentError(f"cannot write {path}: it holds {others}, which would be lost")
    if not force and (taken := [name for name in (path, *_sidecars(path)) if os.path.lexists(name)]):
        raise InvalidArgumentError(f"{taken[0]} exists; pass --force to replace it")


def check_array_destination(path: Path, suffix: str, force: bool, *inputs: Path) -> None:
    """`check_destination` for a `.npy` or `.npz`, which may replace only a file of the same kind."""
    _check_writable(path, inputs)
    is_misnamed = formats.format_named_by(path) not in (None, "npy")
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            is_misnamed = not file.read(8).startswith(_SIGNATURES[suffix])
    if is_misnamed:
        raise InvalidArgumentError(
            f"cannot write {path}: it names another kind of file, and the result is {suffix}"
        )
    check_destination(path, force)


def default_path(name: str, force: bool) -> Path:
    """The path for an output that was not named: `demo.png`, or else `demo-2.png` and so on."""
    first = Path(name)
    numbered = (first.with_stem(f"{first.stem}-{number}") for number in itertools.count(2))
    return next(path for path in itertools.chain([first], numbered) if force or not os.path.lexists(path))
