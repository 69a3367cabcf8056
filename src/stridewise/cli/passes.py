"""Runs a job: in one pass over its blocks, or in several if its objects span them.

Between passes the image lies in a `.npy` file. An op on components reads that as a Dask array, and the steps
between such ops are jobs of their own.
"""

import tempfile
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..common.dtypes import BOOL, FLOATS, INT64
from ..common.files import load_array
from ..engine.dask.chunks import DaskArray
from ..engine.numpy.backend import release_results
from ..engine.voids import Voided
from ..geometry.regions import Index
from ..runtime.lazy import import_extra
from .cluster import on_cluster
from .formats import npy
from .formats.image import Block, Blocks, Image, Reader
from .jobs import Job, Step
from .objects import labels_in
from .operations import Gives
from .terminal import Progress

_CHUNKS_IN_MEMORY = 4


class _StagedVolume:
    """The filtered axes of a staged image, at one position on the others, for Dask to read and store."""

    def __init__(self, image: Image, axes: list[int], position: tuple[int, ...], path: Path) -> None:
        """`path` is the file of the result."""
        self._axes = axes
        self._path = path
        self._position = position
        self._shape = tuple(image.shape[axis] for axis in axes)
        self.highest = 0  # of the values that were stored

    def _index_in_image(self, part: Index) -> Index:
        parts = dict(zip(self._axes, part, strict=True))
        return tuple(parts.get(axis, slice(at, at + 1)) for axis, at in enumerate(self._position))

    def _read(self, read: Reader, dtype: np.dtype, block_info: dict) -> np.ndarray:
        release_results()  # what earlier chunks left would count against `--memory`
        chunk = block_info[None]
        part = tuple(slice(*bounds) for bounds in chunk["array-location"])
        return read(self._index_in_image(part)).reshape(chunk["chunk-shape"]).astype(dtype, copy=False)

    def lazy(self, read: Reader, dtype: np.dtype, chunk_shape: tuple[int, ...]) -> DaskArray:
        da = import_extra("dask.array", "dask")
        chunks = da.core.normalize_chunks(chunk_shape, self._shape)
        meta = np.empty((0,) * len(chunks), dtype)
        return da.map_blocks(partial(self._read, read, dtype), chunks=chunks, meta=meta)

    def store(self, array: DaskArray) -> None:
        # One chunk at a time bounds the memory, and the kernels have threads of their own.
        array.store(self, lock=False, scheduler="synchronous")

    def __setitem__(self, part: Index, values: np.ndarray) -> None:
        release_results()
        target = load_array(self._path, "r+")[self._index_in_image(part)]
        target[...] = values.reshape(target.shape)
        self.highest = max(self.highest, int(values.max()))


def _read_labels(image: Image, index: Index) -> np.ndarray:
    return labels_in(Voided(image.read(index), image.read_voids and image.read_voids(index)))


def _split(steps: list[Step]) -> tuple[list[list[Step]], list[Step]]:
    """The steps on components; and the other steps before, between and after those."""
    local: list[list[Step]] = [[]]
    for step in steps:
        if step.on_components:
            local.append([])
        else:
            local[-1].append(step)
    return local, [step for step in steps if step.on_components]


def _stage(image: Image, blocks: Blocks, folder: Path) -> Path:
    """Gather blocks in a new folder under `folder`. It gives the file of their pixels."""
    return npy.stage(Path(tempfile.mkdtemp(dir=folder), npy.PIXELS), image, blocks)


class _Staged(NamedTuple):
    image: Image
    pixels: Path

    def replaced_by(self, following: "_Staged") -> "_Staged":
        """Free the disk. The file of the voids stays, since what follows may share it."""
        self.pixels.unlink()
        return following


class Run:
    """The blocks of a job's result, and then the number of objects that its last `label` found."""

    def __init__(self, job: Job, scheduler: str | None, progress: Progress) -> None:
        self._job = job
        self._scheduler = scheduler
        self._progress = progress
        self._done = 0.0  # in passes
        self._passes = 1
        self.objects = 0

    def _advance(self, share: float) -> None:
        self._done += share
        self._progress(self._done / self._passes)

    def _one_pass(self, job: Job, blocks: list[Index]) -> Iterator[Block]:
        scheduler = self._scheduler if job.source is None else None  # workers cannot read what is staged here
        for computed in on_cluster(scheduler, job, blocks) if scheduler else map(job.compute, blocks):
            self.objects += computed.objects
            yield Block(computed.region, computed.pixels, computed.voids)
            self._advance(1 / len(blocks))

    def results(self, blocks: list[Index] | None, beside: Path) -> Generator[Block, None, None]:
        """With no blocks, the job takes several passes, whose files lie in a folder beside that path."""
        if blocks is not None:
            yield from self._one_pass(self._job, blocks)
            return
        with tempfile.TemporaryDirectory(dir=beside.parent) as folder:
            yield from self._in_passes(Path(folder))

    def _in_passes(self, folder: Path) -> Iterator[Block]:
        job = self._job
        (first, *between, last), spanning = _split(job.steps)
        self._passes = 2 + len(spanning) + len([steps for steps in between if steps])
        staged = self._filtered(replace(job, steps=first, reverses_output=False), folder)
        later = replace(job, source=job.image, reverses_input=False, reverses_output=False)
        for step, following in zip(spanning, [*between, []], strict=True):
            staged = staged.replaced_by(self._across_blocks(step, staged.image, folder))
            if following:
                part = replace(later, image=staged.image, steps=following)
                staged = staged.replaced_by(self._filtered(part, folder))
        final = replace(later, image=staged.image, steps=last)
        yield from self._one_pass(final, final.blocks())

    def _filtered(self, job: Job, folder: Path) -> _Staged:
        """The result of steps that need only a halo, staged with a mask of its voids."""
        dtype = job.steps[-1].settings.dtype if job.steps else job.image.dtype
        result = replace(job.image, dtype=dtype, nodata=None, bits=None, has_mask=job.image_can_have_voids)
        job = replace(job, result=replace(result, has_new_range=True))
        blocks = job.blocks()
        pixels = _stage(result, self._one_pass(job, blocks), folder)
        read_voids = partial(npy.read_part, pixels.with_name(npy.VOIDS))
        has_voids = result.has_mask and (job.can_make_voids or any(read_voids(b).any() for b in blocks))
        result = replace(result, read_voids=read_voids if has_voids else None, has_mask=has_voids)
        return _Staged(replace(result, read=partial(npy.read_part, pixels), is_in_memory=False), pixels)

    def _across_blocks(self, step: Step, image: Image, folder: Path) -> _Staged:
        """The result of an op on components, staged. Its voids are those of `image`."""
        assert step.on_components is not None
        result = replace(image, dtype=step.settings.dtype)
        pixels = _stage(replace(result, has_mask=False), (), folder)
        job = replace(self._job, image=image, steps=[step])
        chunk_shape = job.chunk_shape(job.memory // _CHUNKS_IN_MEMORY)
        others = [1 if axis in step.axes else size for axis, size in enumerate(image.shape)]
        label_type = INT64 if image.dtype in FLOATS else image.dtype
        objects = 0
        for position in np.ndindex(*others):
            volume = _StagedVolume(image, sorted(step.axes), position, pixels)
            labels = volume.lazy(partial(_read_labels, image), label_type, chunk_shape)
            voids = image.read_voids and volume.lazy(image.read_voids, BOOL, chunk_shape)
            volume.store(step.on_components(labels, voids, step.settings))
            objects += volume.highest
            self._advance(1 / np.prod(others))
        if step.operation.gives is Gives.LABELS:
            self.objects = objects
        return _Staged(replace(result, read=partial(npy.read_part, pixels)), pixels)
