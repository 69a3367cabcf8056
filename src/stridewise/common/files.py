"""Files that appear whole or not at all, and NumPy's formats without pickle."""

import contextlib
import errno
import os
import shutil
import traceback
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from ..errors import InvalidArgumentError
from .dtypes import bfloat16

PathLike = str | os.PathLike[str]
_FULL = {getattr(errno, name, errno.ENOSPC) for name in ("ENOSPC", "EFBIG", "EDQUOT")}


@contextlib.contextmanager
def _named_in_errors(path: PathLike, folder: Path) -> Iterator[None]:
    """An error of a write names the file that the user asked for, and not its draft."""
    try:
        yield
    except OSError as error:
        if error.errno in _FULL or str(error.filename).startswith(str(folder)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


def _no_sidecars(path: Path) -> list[Path]:
    return []


@contextlib.contextmanager
def replacing(path: PathLike, sidecars: Callable[[Path], list[Path]] = _no_sidecars) -> Iterator[Path]:
    """A path of the same name to write a file or a folder to. It replaces `path` on success.

    `sidecars` lists the files that belong to a path. Those of the draft come along, and the old ones go.
    """
    target = Path(os.path.realpath(path))
    # On Windows, `mkdtemp` would give the result an owner-only ACL, and retry for ever where it cannot write.
    folder = target.with_name(f".{target.name[:100]}.{os.urandom(6).hex()}.partial")
    draft = folder / "new" / (Path(path).name or target.name)  # a link keeps the name that it was given
    with _named_in_errors(path, folder):
        folder.mkdir(0o700 if os.name == "posix" else 0o777)  # what it replaces may be private
        try:
            draft.parent.mkdir()
            yield draft
            new = sidecars(draft)
            for made in (draft, *new):
                if made.is_file():
                    with made.open("rb+") as file:
                        os.fsync(file.fileno())
                if target.exists() and target.is_dir() == made.is_dir():
                    shutil.copymode(target, made)
            given = Path(os.path.realpath(Path(path).parent), draft.name)
            old = list(dict.fromkeys([*sidecars(given), *sidecars(target)]))
            if target.exists() and draft.is_dir():  # a folder cannot replace anything in one step
                old.append(target)
            moves = [(entry, folder / f"old{number}") for number, entry in enumerate(old)]
            _replace(draft, target, moves + [(made, given.with_name(made.name)) for made in new])
        finally:
            is_only_copy = draft.exists() and any(folder.glob("old*"))  # it could not be put back
            if not is_only_copy:
                shutil.rmtree(folder, ignore_errors=True)


def _move(source: Path, destination: Path) -> None:
    """A link's sidecars may lie on another disk. A folder is never copied, as that could stop halfway."""
    if source.is_dir():
        source.rename(destination)
    else:
        shutil.move(source, destination)


def _replace(draft: Path, target: Path, moves: list[tuple[Path, Path]]) -> None:
    """Make the moves, and then the draft's. If that one is not reached, the others are undone."""
    begun = []
    try:
        for source, destination in moves:
            begun.append((source, destination))
            _move(source, destination)
        draft.replace(target)
    finally:
        for source, destination in reversed(begun if draft.exists() else []):
            if not os.path.lexists(source):
                _move(destination, source)


def _is_ours(error: Exception) -> bool:
    """Whether our own code raised it by accident, and not a library that was reading."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    # A reader that is written in C has no frame of its own, but it raises other types than these.
    is_bug = isinstance(error, TypeError | AttributeError | NameError | LookupError | AssertionError)
    return is_bug and frame.f_globals["__name__"].startswith("stridewise.")


@contextlib.contextmanager
def reading(path: object, kind: str) -> Iterator[None]:
    """Readers raise errors of every type on a damaged file. Make them one that names the file."""
    try:
        yield
    except (InvalidArgumentError, ImportError, MemoryError):
        raise
    except NotImplementedError as error:
        raise InvalidArgumentError(f"{path} uses a feature that is not supported: {error}") from error
    except Exception as error:
        if isinstance(error, OSError) and error.filename:  # the system's, such as a missing file
            raise
        if _is_ours(error):
            raise InvalidArgumentError(
                f"Stridewise failed on {path}, by a fault of its own: {error!r}"
            ) from error
        # rasterio's errors only refer to their causes.
        detail = (error.__cause__ or error) if isinstance(error, OSError) else error
        raise InvalidArgumentError(f"{path} is damaged, truncated or not {kind}: {detail}") from error


def is_same(a: Path, b: Path) -> bool:
    """Whether two paths name one file or folder, also on a system that ignores their case."""
    try:
        return a.samefile(b)
    except OSError:  # one does not exist yet
        return os.path.realpath(a) == os.path.realpath(b)


def holds(folder: Path, path: Path) -> bool:
    """Whether `path` lies anywhere below `folder`."""
    return any(is_same(folder, parent) for parent in Path(os.path.realpath(path)).parents)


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
