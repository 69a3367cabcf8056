"""Several images at once: which files there are, where each result goes, and the count at the end."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from ..common.files import holds, is_same
from ..errors import InvalidArgumentError
from . import formats
from .formats.sidecars import sidecars_of
from .formats.zarr import is_zarr
from .terminal import Progress, report, say

_LISTED_NAMES = 3


def is_folder(path: Path) -> bool:
    """Whether it is a folder of images. A Zarr is one image."""
    return os.path.isdir(path) and not is_zarr(path)


def _check_output(source: Path, output: Path) -> None:
    if is_folder(source) and (is_same(output, source) or holds(output, source)):
        raise InvalidArgumentError(
            f"cannot write to {output}: it holds the input, whose files could be replaced"
        )
    is_image = not is_folder(output) if output.exists() else formats.format_named_by(output)
    if is_image:
        raise InvalidArgumentError(
            f"INPUT is a folder or several files, so OUTPUT must be a folder; got {output}"
        )


def _renamed(name: Path, suffix: str | None) -> Path:
    if suffix is None:
        return name
    old = formats.suffix_of(name) or name.suffix
    stem = name.name[: len(name.name) - len(old)]
    if suffix.lower().startswith(".ome.") and stem.lower().endswith(".ome"):
        stem = stem[: -len(".ome")]
    return name.with_name(stem + suffix)


def _listed(paths: list[Path]) -> str:
    names = ", ".join(path.name or str(path) for path in paths[:_LISTED_NAMES])
    return names if len(paths) <= _LISTED_NAMES else f"{names}, and {len(paths) - _LISTED_NAMES} more"


class Batch:
    """The images of some files and folders, each with its path under the folder `output`."""

    def __init__(self, sources: Sequence[Path], output: Path, suffix: str | None) -> None:
        self._output = output
        self._failures = 0
        self._others: list[Path] = []
        self._sources: dict[Path, Path] = {}  # by their targets
        found: list[tuple[Path, Path]] = []
        for source in sources:
            _check_output(source, output)
            found += self._images(source)
        stems = Counter(
            name.with_suffix("") for _, name in found if formats.format_named_by(name) == "pictures"
        )
        for image, name in found:
            if suffix is None and formats.suffix_of(name) in formats.JPEG_SUFFIXES:
                shares_stem = stems[name.with_suffix("")] > 1  # beside a.png, a.jpg gives a.jpg.png
                name = name.with_suffix(f"{name.suffix}.png" if shares_stem else ".png")
            self._add(image, output / _renamed(name, suffix))
        if self._others:
            sidecars = {sidecar for image, _ in found for sidecar in sidecars_of(image)}
            self._others = [entry for entry in self._others if entry not in sidecars]
        if not self._sources:
            raise InvalidArgumentError(f"{_listed(list(sources))} holds no file with the suffix of an image")

    def _add(self, image: Path, target: Path) -> None:
        if is_same(image, target):
            raise InvalidArgumentError(f"cannot write to {self._output}: it holds the input {image}")
        if self._sources.setdefault(target, image) != image:
            raise InvalidArgumentError(
                f"{self._sources[target]} and {image} would both be written to {target}"
            )

    def _images(self, source: Path) -> Iterator[tuple[Path, Path]]:
        """Each image, with its name under the output."""
        entries = self._entries(source) if is_folder(source) else [source]
        for entry in entries:
            if formats.format_named_by(entry) or not os.path.lexists(entry):
                yield entry, Path(entry.name) if entry is source else entry.relative_to(source)
            else:
                self._others.append(entry)

    def _entries(self, folder: Path) -> Iterator[Path]:
        """A folder's files and Zarr images, in sub-folders too, without hidden ones or following links."""
        for entry in sorted(folder.iterdir()):
            if entry.name.startswith(".") or is_same(entry, self._output):
                continue
            try:
                yield from self._entries(entry) if is_folder(entry) and not entry.is_symlink() else [entry]
            except OSError as error:
                report(error, entry)
                self._failures += 1

    def run(
        self, filter_file: Callable[[Path, Path, Progress], None], skips_existing: bool, progress: Progress
    ) -> None:
        existing = [target for target in self._sources if skips_existing and os.path.lexists(target)]
        targets = sorted(self._sources.keys() - set(existing))

        def advance(done: int, share: float) -> None:
            progress((done + share) / len(targets))

        filtered = 0
        for done, target in enumerate(targets):
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                filter_file(self._sources[target], target, partial(advance, done))
                filtered += 1
            except Exception as error:  # whatever one file does, the others are still wanted
                report(error, self._sources[target])
                self._failures += 1
        parts = [f"Filtered {filtered} of {len(self._sources)} images into {self._output}"]
        if existing:
            parts.append(f"skipped {len(existing)} that exist: {_listed(existing)}")
        if self._others:
            parts.append(f"skipped {len(self._others)} with other suffixes: {_listed(self._others)}")
        say("; ".join(parts))
        if self._failures:
            raise InvalidArgumentError(f"{self._failures} of the entries could not be filtered")
