"""Files that appear whole or not at all, and NumPy's formats without pickle."""

import contextlib
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .dtypes import bfloat16
from .errors import InvalidArgumentError

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A path of the same name to write a file or a folder to. It takes the place of `path` on success."""
    name, path = Path(path).name, Path(os.path.realpath(path))  # a link keeps the name that it was given
    folder = Path(tempfile.mkdtemp(".partial", f".{path.name[:100]}.", path.parent))
    draft, old = folder / (name or path.name), folder / f"old.{path.name[:100]}"
    try:
        yield draft
        if draft.is_file():
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        if path.exists() and path.is_dir() == draft.is_dir():
            shutil.copymode(path, draft)
        if path.exists() and draft.is_dir():  # a folder cannot replace anything in one step
            path.rename(old)
        draft.replace(path)
    finally:
        if old.exists() and not path.exists():
            old.rename(path)
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def reading(path: Any, kind: str) -> Iterator[None]:
    """Readers raise errors of every type on a damaged file. Make them one that names the file."""
    try:
        yield
    except (InvalidArgumentError, ImportError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:
        raise InvalidArgumentError(f"{path} is damaged, truncated or not {kind}: {error}") from error


def _restored(array: np.ndarray) -> np.ndarray:
    """NumPy's format records bfloat16 as two plain bytes."""
    return array.view(bfloat16()) if array.dtype == np.dtype("V2") else array


def load_array(path: PathLike, mode: str = "r") -> np.ndarray:
    """A `.npy` file, mapped and not read."""
    with reading(path, "a .npy array"):
        return _restored(np.lib.format.open_memmap(path, mode))


def save_arrays(path: PathLike, arrays: Mapping[str, np.ndarray]) -> None:
    """A `.npz` file. Unlike with `np.savez`, any name is allowed."""
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, allow_pickle=False)


def load_arrays(path: PathLike) -> dict[str, np.ndarray]:
    with reading(path, "a .npz archive"), zipfile.ZipFile(path) as archive:
        return {
            name.removesuffix(".npy"): _restored(
                np.lib.format.read_array(archive.open(name), allow_pickle=False)
            )
            for name in archive.namelist()
        }
