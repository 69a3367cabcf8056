"""`stridewise apply`: filters an image file, or many of them, block by block."""

import contextlib
import math
import os
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import click

from ..common.files import holds
from ..errors import InvalidArgumentError
from ..ops.resources import set_num_threads
from ..runtime.workers import MAX_THREADS
from . import formats
from .batches import Batch, is_folder
from .formats.image import Blocks
from .jobs import Job
from .meaning import as_negative, is_negative
from .notes import notes_on
from .operations import OPERATIONS, Gives
from .options import Options, parse_options
from .outputs import carry_projection, check_destination, check_sidecars, replacing_image
from .passes import Run
from .planning import plan
from .preview import Preview
from .spacing import distance_unit, letters_of
from .terminal import PATH, Progress, progress_bar, say


def _summary(job: Job) -> str:
    result = job.result
    axes_of_steps = ["".join(letters_of(result, step.axes)) for step in job.steps if step.name != "threshold"]
    along = ", then ".join(letters for letters, _ in groupby(axes_of_steps))
    along = along and f", filtered along {along}"
    measured = [step.axes for step in job.steps if OPERATIONS[step.name].gives is Gives.DISTANCES]
    unit = f", in {distance_unit(job.image, measured[-1])[1]}" if measured else ""
    return f"{result.dtype.name}, shape {result.shape}, axes {result.axes}{along}{unit}"


def _count(job: Job, objects: int) -> str | None:
    labelled = [step.axes for step in job.steps if step.operation.gives is Gives.LABELS]
    if not labelled:
        return None
    parts = math.prod(size for axis, size in enumerate(job.image.shape) if axis not in labelled[-1])
    count = "1 object" if objects == 1 else f"{objects} objects"
    kind = {1: "lines", 2: "planes", 3: "volumes"}[len(labelled[-1])]
    return count if parts == 1 else f"{count} in {parts} {kind}, each numbered from 1"


def _shows_labels(job: Job, takes_labels: bool) -> tuple[bool, bool]:
    """Whether the input holds labels, and whether the result does."""
    before = after = takes_labels
    is_unchanged = True
    for operation in (step.operation for step in job.steps):
        before |= is_unchanged and operation.is_for_labels
        if operation.gives is not Gives.VALUES:
            is_unchanged, after = False, operation.gives is Gives.LABELS
    return before, before if is_unchanged else after


@dataclass
class _Command:
    options: Options
    series: int | None
    labels: bool
    force: bool
    scheduler: str | None

    def filter_file(self, source: Path, output: Path, progress: Progress, look: Path | None = None) -> None:
        kind = formats.check_suffix(output)
        if holds(output, source):
            raise InvalidArgumentError(
                f"cannot write {output}: it holds {source}, and would lose all else that it holds"
            )
        check_destination(output, self.force)
        has_labels = self.labels or self.options.is_for_labels or "threshold" in self.options.ops
        if has_labels and formats.suffix_of(output) in (".jpg", ".jpeg"):
            raise InvalidArgumentError(
                f"{output} is a JPEG, which would change the labels; write .png or .tif"
            )
        image = formats.open_image(source, self.series, labels=self.labels or self.options.has_objects)
        job, blocks = plan(image, self.options, output)
        result = job.result
        run = Run(job, self.scheduler, progress)
        if look:
            preview = Preview(
                job.image, result, *_shows_labels(job, self.labels or image.palette is not None)
            )
        with (
            replacing_image(output) as draft,
            contextlib.closing(run.results(blocks, draft.parent)) as computed,
        ):
            results: Blocks = map(preview.collect, computed) if look else computed
            if is_negative(image) and kind == "tiff" and not result.is_distance:
                result, results = as_negative(result, results)
            lost = formats.write(draft, result, results)
            if "geo" in image.extras:
                carry_projection(source, output, draft)
                check_sidecars(output, draft)
            check_destination(output, self.force)  # it may have appeared meanwhile
        if lost:
            say(f"Note: {output} does not hold {'; '.join(lost)}")
        for note in notes_on(job, self.options, self.labels):
            say(f"Note: {note}")
        say(f"Wrote {output}: {_summary(job)}")
        if count := _count(job, run.objects):
            say(f"{source}: {count}")
        if look:
            preview.draw(look, ",".join(self.options.ops))
            say(f"Wrote {look}")


def _parse_suffix(text: str | None) -> str | None:
    if text is None:
        return None
    suffix = f".{text.strip().removeprefix('.')}"
    if suffix.lower().removeprefix(".ome") != formats.suffix_of(Path(f"image{suffix.replace(os.sep, '')}")):
        raise InvalidArgumentError(
            f"--to is {text!r}; it must be the suffix of an image, such as .tif or .ome.zarr"
        )
    return suffix


@click.command(epilog=f"OP is one of {', '.join(OPERATIONS)}; or a chain, such as opening,closing.")
@click.argument("op")
@click.argument("input", type=PATH, nargs=-1, required=True)
@click.argument("output", type=PATH)
@click.option(
    "--element",
    help="SHAPE:RADIUS (disk, ball, box, diamond, paraboloid), in pixels or as in ball:2um; "
    "line:LENGTH@ANGLE; or a .npy file.",
)
@click.option(
    "--axes",
    help="Letters, or numbers such as 0,1. By default a ball, three radii and the ops with no element take "
    "ZYX, and the others YX.",
)
@click.option("--preview", "look", type=PATH, help="Draw the middle plane, before and after, to this PNG.")
@click.option("--force", is_flag=True, help="Replace OUTPUT if it exists.")
@click.option(
    "--memory",
    help="The most that work on one block may use. By default 1G, or all that is free for an op that needs "
    "its axes whole.",
)
@click.option("--scheduler", help="The address of a Dask scheduler whose workers can read INPUT.")
@click.option("--series", type=int, help="Which of a file's several images to take, from 0.")
@click.option("--nodata", help="The value of voids, nan or none, in place of the file's own.")
@click.option("--height", type=float, help="How far below its peak an h-dome ends.")
@click.option("--level", type=float, help="For threshold: the value that objects lie above.")
@click.option(
    "--max-size",
    type=click.IntRange(0),
    help="For remove-small: the most pixels of an object that goes. By default 64.",
)
@click.option("--distance", help="How far expand-labels grows them, in pixels or as in 2um. By default 1.")
@click.option("--light-background", is_flag=True, help="For subtract-background: the objects are dark.")
@click.option("--labels", is_flag=True, help="Filter a palette's indices, and not its colours.")
@click.option(
    "--spacing",
    help="The pixel size in the order of --axes, as 2,0.5,0.5mm; or a unit for the file's own sizes.",
)
@click.option("--to", help="For many images: the suffix, and so the format, of their results.")
@click.option("--skip-existing", is_flag=True, help="Leave out the images whose results exist.")
@click.option(
    "--threads",
    type=click.IntRange(1, MAX_THREADS),
    help="How many to use; by default STRIDEWISE_NUM_THREADS, OMP_NUM_THREADS, or one for each core.",
)
def apply(
    op: str,
    input: tuple[Path, ...],
    output: Path,
    element: str | None,
    axes: str | None,
    look: Path | None,
    force: bool,
    memory: str | None,
    scheduler: str | None,
    series: int | None,
    nodata: str | None,
    height: float | None,
    level: float | None,
    max_size: int | None,
    distance: str | None,
    light_background: bool,
    labels: bool,
    spacing: str | None,
    to: str | None,
    skip_existing: bool,
    threads: int | None,
) -> None:
    """Filter an image or a volume, and keep its position, spacing, nodata, scale and colour model.

    INPUT is a PNG, JPEG, TIFF, NIfTI, .npy or Zarr image. OUTPUT gets its shape, in the format that its
    suffix names. If INPUT is several images or a folder of them, OUTPUT is a folder. Bad options, and a file
    whose meaning would change, are refused before anything is filtered or written.

    Example: stridewise apply top-hat stack.tif spots.tif --element disk:5
    """
    options = parse_options(
        op, element, axes, memory, nodata, height, light_background, spacing, level, max_size, distance
    )
    command = _Command(options, series, labels, force, scheduler)
    suffix = _parse_suffix(to)
    if force and skip_existing:
        raise InvalidArgumentError("--force and --skip-existing are both given; at most one may be")
    is_batch = len(input) > 1 or is_folder(input[0]) or suffix is not None
    if is_folder(output) and not formats.format_named_by(output):  # a shell's pattern may match just one file
        is_batch = True
    if look and is_batch:
        raise InvalidArgumentError("--preview is for one image, and INPUT or OUTPUT is a folder or several")
    if look:
        if formats.format_named_by(look) != "pictures":
            raise InvalidArgumentError(f"--preview is {look}; it must end in .png or .jpg")
        check_destination(look, force, *input, output)
    if threads is not None:
        set_num_threads(threads)
    with progress_bar("Filtering") as progress:
        if is_batch:
            Batch(input, output, suffix).run(command.filter_file, skip_existing, progress)
        elif skip_existing and output.exists():
            say(f"Skipped {output}, which exists")
        else:
            command.filter_file(input[0], output, progress, look)
