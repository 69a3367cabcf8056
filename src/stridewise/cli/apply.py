"""`stridewise apply`: filters an image file, or a folder of them, block by block."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click

from ..errors import InvalidArgumentError
from ..files import replacing
from . import formats, preview
from .cluster import on_cluster
from .formats.image import Blocks
from .formats.zarr import check_replaceable, is_zarr
from .operations import OPERATIONS
from .options import Options, parse_options
from .planning import distance_unit, plan
from .terminal import PATH, REPORTED, check_destination, progress_bar, report

Progress = Callable[[float], None]


def _check_new(path: Path, force: bool, *others: Path) -> None:
    if is_zarr(path) and formats.format_named_by(path) == "zarr":
        check_replaceable(path)
    else:
        check_destination(path, *others)
    if (path.exists() or path.is_symlink()) and not force:
        raise InvalidArgumentError(f"{path} exists; pass --force to replace it")


def _with_progress(results: Blocks, count: int, progress: Progress) -> Blocks:
    for done, result in enumerate(results, 1):
        yield result
        progress(done / count)


@dataclass
class _Command:
    options: Options
    series: int | None
    labels: bool
    force: bool
    scheduler: str | None

    def filter_file(self, source: Path, output: Path, progress: Progress, look: Path | None = None) -> None:
        formats.check_suffix(output)
        if output.resolve() in source.resolve().parents:
            raise InvalidArgumentError(
                f"cannot write {output}: it holds {source}, and would lose all else that it holds"
            )
        _check_new(output, self.force)
        job, blocks = plan(
            formats.open_image(source, self.series, labels=self.labels or self.options.is_for_labels),
            self.options,
        )
        result, before = job.result, preview.picture_of(job.image) if look else None
        results = on_cluster(self.scheduler, job, blocks) if self.scheduler else map(job.compute, blocks)
        after = preview.MiddlePlane(result)
        results = map(after.collect, results) if look else results
        with replacing(output) as draft:
            lost = formats.write(draft, result, _with_progress(results, len(blocks), progress))
            _check_new(output, self.force)  # it may have appeared meanwhile
        filtered = "".join(result.named_axes("Z")[axis] for axis in job.axes)
        unit = f", in {distance_unit(job.image, job.axes)[1]}" if result.is_distance else ""
        if lost:
            print(f"Note: {output} does not hold {'; '.join(lost)}")
        print(
            f"Wrote {output}: {result.dtype.name}, shape {result.shape}, axes {result.axes}, "
            f"filtered along {filtered}{unit}"
        )
        if look and before is not None:
            preview.draw(look, before, after.picture())
            print(f"Wrote {look}")

    def filter_folder(self, source: Path, output: Path, progress: Progress) -> None:
        if output.resolve() == source.resolve() or output.resolve() in source.resolve().parents:
            raise InvalidArgumentError(
                f"cannot write to {output}: it holds the input, whose files could be replaced"
            )
        if (
            is_zarr(output)
            or (output.exists() and not output.is_dir())
            or (formats.format_named_by(output) and not output.exists())
        ):
            raise InvalidArgumentError(f"{source} is a folder, so OUTPUT must be one; got {output}")
        entries = list(_entries(source, output.resolve()))
        images, failures = [entry for entry in entries if formats.format_named_by(entry)], 0
        if not images:
            raise InvalidArgumentError(f"{source} holds no file with the suffix of an image")

        def advance(done: int, share: float) -> None:
            progress((done + share) / len(images))

        for done, image in enumerate(images):
            target = output / image.relative_to(source)
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                self.filter_file(image, target, partial(advance, done))
            except REPORTED as error:
                report(error, image)
                failures += 1
        skipped = f"; skipped {len(entries) - len(images)} with other suffixes" * (len(entries) > len(images))
        print(f"Filtered {len(images) - failures} of {len(images)} images into {output}{skipped}")
        if failures:
            raise InvalidArgumentError(f"{failures} of {len(images)} images could not be filtered")


def _entries(folder: Path, output: Path) -> Iterator[Path]:
    """Its files and Zarr images, in sub-folders too. Hidden ones and linked folders are left out."""
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(".") or entry.resolve() == output:
            continue
        if not entry.is_dir() or is_zarr(entry):
            yield entry
        elif not entry.is_symlink():
            yield from _entries(entry, output)


@click.command(epilog=f"OP is one of {', '.join(OPERATIONS)}; or a chain, such as opening,closing.")
@click.argument("op")
@click.argument("input", type=PATH)
@click.argument("output", type=PATH)
@click.option(
    "--element",
    help="SHAPE:RADIUS (disk, ball, box, diamond, paraboloid), in pixels or as in ball:2um; "
    "line:LENGTH@ANGLE; or a .npy file.",
)
@click.option(
    "--axes", help="Letters, or numbers such as 0,1. By default YX is filtered, and ZYX for three radii."
)
@click.option("--preview", "look", type=PATH, help="Draw the middle plane, before and after, to this PNG.")
@click.option("--force", is_flag=True, help="Replace OUTPUT if it exists.")
@click.option("--memory", default="1G", help="The most that work on one block may use.")
@click.option("--scheduler", help="The address of a Dask scheduler whose workers can read INPUT.")
@click.option("--series", type=int, help="Which of a file's several images to take, from 0.")
@click.option("--nodata", help="The value of voids, nan or none, in place of the file's own.")
@click.option("--height", type=float, help="How far below its peak an h-dome ends.")
@click.option("--light-background", is_flag=True, help="For subtract-background: the objects are dark.")
@click.option("--labels", is_flag=True, help="Filter a palette's indices, and not its colours.")
def apply(
    op: str,
    input: Path,
    output: Path,
    element: str | None,
    axes: str | None,
    look: Path | None,
    force: bool,
    memory: str,
    scheduler: str | None,
    series: int | None,
    nodata: str | None,
    height: float | None,
    light_background: bool,
    labels: bool,
) -> None:
    """Filter an image or a volume, and keep its position, spacing, nodata, scale and colour model.

    INPUT is a PNG, JPEG, TIFF, NIfTI, .npy or Zarr image, or a folder of them. OUTPUT gets its shape, in the
    format that its suffix names; for a folder, it is another folder. Bad options, and a file whose meaning
    would change, are refused before anything is filtered or written.

    Example: stridewise apply top-hat stack.tif spots.tif --element disk:5
    """
    command = _Command(
        parse_options(op, element, axes, memory, nodata, height, light_background),
        series,
        labels,
        force,
        scheduler,
    )
    is_folder = input.is_dir() and not is_zarr(input)
    if look:
        _check_new(look, force, input, output)
        if is_folder or look.suffix.lower() not in (".png", ".jpg", ".jpeg"):
            raise InvalidArgumentError(
                f"--preview is {look}; it must end in .png or .jpg, and is for one image"
            )
    with progress_bar("Filtering") as progress:
        if is_folder:
            command.filter_folder(input, output, progress)
        else:
            command.filter_file(input, output, progress, look)
