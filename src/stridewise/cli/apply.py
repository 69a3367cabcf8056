"""`stridewise apply`: filters an image file block by block, here or on a Dask cluster."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from ..errors import InvalidArgumentError, _import_extra
from ..files import replacing
from ..geometry.regions import Index
from . import formats
from .formats.image import Blocks, Image
from .jobs import Job
from .options import OP_NAMES, parse_bytes, parse_job
from .terminal import check_destination, progress_bar

_PREVIEW_PIXELS = 800


def _on_cluster(address: str, job: Job, blocks: list[Index]) -> Iterator[tuple[Index, np.ndarray]]:
    """Workers read and compute, and only this process writes, so a lost worker leaves nothing half done."""
    distributed = _import_extra("distributed", "dask")
    with distributed.Client(address, timeout=10, set_as_default=False) as client:
        if not (threads := sum(client.nthreads().values())):
            raise InvalidArgumentError(f"the scheduler at {address} has no workers")
        waiting = iter(blocks)
        running = distributed.as_completed(loop=client.loop)

        def submit(count: int) -> None:
            for index in itertools.islice(waiting, count):
                running.add(client.submit(job.to_send(index).compute, index, pure=False))

        submit(threads + 1)
        for future in running:
            try:
                yield future.result()
            except (distributed.KilledWorker, distributed.CancelledError) as error:
                raise ConnectionError(f"the cluster at {address} gave up on a block: {error}") from None
            submit(1)


def _with_progress(results: Blocks, count: int) -> Blocks:
    with progress_bar("Filtering") as progress:
        for done, result in enumerate(results, 1):
            yield result
            progress(done / count)


def _middle_plane(image: Image) -> np.ndarray:
    """A small [height, width, 3] view of it, as floats."""
    step = -(-max(size for size, axis in zip(image.shape, image.axes) if axis in "YX") // _PREVIEW_PIXELS)
    colours = image.samples >= 3
    index = [
        slice(0, n, step)
        if axis in "YX"
        else slice(0, 3 if colours else 1)
        if axis == "S"
        else slice(n // 2, n // 2 + 1)
        for n, axis in zip(image.shape, image.axes)
    ]
    plane = image.plane_first(image.read(tuple(index))).astype(float)
    plane = plane.reshape(*plane.shape[:2], -1) if "Y" in image.axes else plane[None, :, None]
    finite = plane[np.isfinite(plane)] if np.isfinite(plane).any() else np.zeros(1)
    scaled = np.nan_to_num((plane - finite.min()) / (np.ptp(finite) or 1)).clip(0, 1)
    return np.broadcast_to(scaled, (*plane.shape[:2], 3))


def _check_new(path: Path, force: bool, *others: Path) -> None:
    if not formats.is_zarr(path) or path.suffix.lower() != ".zarr":
        check_destination(path, *others)
    if (path.exists() or path.is_symlink()) and not force:
        raise InvalidArgumentError(f"{path} exists; pass --force to replace it")


def apply(
    op: Annotated[str, Argument(help=", ".join(OP_NAMES) + ".")],
    input: Annotated[Path, Argument(help="A PNG, JPEG, TIFF, .npy or Zarr image.")],
    output: Annotated[Path, Argument(help="Its suffix chooses the format.")],
    element: Annotated[
        str, Option(help="SHAPE:RADIUS (disk, ball, box, diamond, paraboloid), or a .npy file.")
    ],
    axes: Annotated[
        str, Option(help="The axes to filter over: letters such as ZYX, or numbers such as 0,1.")
    ] = "YX",
    preview: Annotated[
        Path | None, Option(help="Draw the middle plane, before and after, to this PNG.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace OUTPUT if it exists.")] = False,
    memory: Annotated[str, Option(help="The most that work on one block may use.")] = "1G",
    scheduler: Annotated[
        str | None, Option(help="The address of a Dask scheduler whose workers can read INPUT.")
    ] = None,
) -> None:
    """Filter an image or a volume, keeping its dtype, axes and pixel size."""
    write = formats.writer_for(output)
    _check_new(output, force)
    if output.resolve() in input.resolve().parents:
        raise InvalidArgumentError(
            f"cannot write {output}: it holds {input}, and would lose all else that it holds"
        )
    if preview:
        _check_new(preview, force, input, output)
        if preview.suffix.lower() not in (".png", ".jpg", ".jpeg"):
            raise InvalidArgumentError(f"--preview is {preview}; it must end in .png or .jpg")
    image = formats.open_image(input)
    job = parse_job(image, op, element, axes)
    blocks = job.blocks(parse_bytes(memory))
    before = _middle_plane(image) if preview else None
    results = _on_cluster(scheduler, job, blocks) if scheduler else map(job.compute, blocks)
    with replacing(output) as draft:
        write(draft, image, _with_progress(results, len(blocks)))
        _check_new(output, force)  # it may have appeared meanwhile
    print(f"Wrote {output}: {image.dtype.name}, shape {image.shape}, axes {image.axes}")
    if preview and before is not None:
        written = formats.open_image(output)
        after = _middle_plane(replace(written, axes=image.axes) if written.shape == image.shape else written)
        pixels = (np.hstack([before, after]) * 255).round().astype(np.uint8)
        picture = Image(pixels.shape, pixels.dtype, "YXS", pixels.__getitem__)
        with replacing(preview) as draft:
            formats.writer_for(preview)(draft, picture, [(picture.whole, pixels)])
        print(f"Wrote {preview}")
