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
    filtered = ", then ".join(letters for letters, _ in groupby(axes_of_steps))
    along = f", filtered along {filtered}" if filtered else ""
    measured = [step.axes for step in job.steps if OPERATIONS[step.name].gives is Gives.DISTANCES]
    unit = f", in {distance_unit(job.image, measured[-1]).name}" if measured else ""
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
    return (before, before) if is_unchanged else (before, after)


@dataclass
class _Command:
    options: Options
    series: int | None
    labels: bool
    force: bool
    scheduler: str | None

    def filter_file(
        self, source: Path, output: Path, progress: Progress, preview_path: Path | None = None
    ) -> None:
        kind = formats.check_suffix(output)
        if holds(output, source):
            raise InvalidArgumentError(
                f"cannot write {output}: it holds {source}, and its other contents would be lost"
            )
        check_destination(output, self.force)
        has_labels = self.labels or self.options.is_for_labels or "threshold" in self.options.ops
        if has_labels and formats.suffix_of(output) in formats.JPEG_SUFFIXES:
            raise InvalidArgumentError(
                f"{output} is a JPEG, which would change the labels; write .png or .tif"
            )
        image = formats.open_image(source, self.series, labels=self.labels or self.options.has_objects)
        job, blocks = plan(image, self.options, output)
        result = job.result
        run = Run(job, self.scheduler, progress)
        if preview_path:
            preview = Preview(
                job.image, result, *_shows_labels(job, self.labels or image.palette is not None)
            )
        with (
            replacing_image(output) as draft,
            contextlib.closing(run.results(blocks, draft.parent)) as computed,
        ):
            results: Blocks = map(preview.collect, computed) if preview_path else computed
            if is_negative(image) and kind == "tiff" and not result.is_new_quantity:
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
        if preview_path:
            preview.draw(preview_path, ",".join(self.options.ops))
            say(f"Wrote {preview_path}")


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
    help="The structuring element: SHAPE:RADIUS (disk, ball, box, diamond or paraboloid), in pixels or with "
    "a unit as in ball:2um; line:LENGTH@ANGLE; or a .npy file.",
)
@click.option(
    "--axes",
    help="The axes to filter, as letters such as YX or numbers such as 0,1. The default is YX; in a volume "
    "it is ZYX for three radii, for no --element, and for a ball except in subtract-background.",
)
@click.option(
    "--preview", "preview_path", type=PATH, help="Draw the middle plane, before and after, to this PNG."
)
@click.option("--force", is_flag=True, help="Replace OUTPUT if it exists.")
@click.option(
    "--memory",
    help="The memory limit for the work on one block, such as 500M. By default 1G, or all free memory for an "
    "op that cannot work in blocks.",
)
@click.option("--scheduler", help="The address of a Dask scheduler whose workers can read INPUT.")
@click.option("--series", type=int, help="Which of a file's several images to take, from 0.")
@click.option(
    "--nodata", help="The value that marks missing pixels: a number, nan or none. Overrides the file's."
)
@click.option("--height", type=float, help="For h-dome: how far below each peak its dome is cut off.")
@click.option("--level", type=float, help="For threshold: pixels above this value become 1.")
@click.option(
    "--max-size",
    type=click.IntRange(0),
    help="For remove-small: objects of up to this many pixels are removed. By default 64.",
)
@click.option(
    "--distance",
    help="For expand-labels: how far labels grow, in pixels or with a unit as in 2um. By default 1.",
)
@click.option("--light-background", is_flag=True, help="For subtract-background: the objects are dark.")
@click.option(
    "--labels", is_flag=True, help="INPUT holds labels: filter a palette's indices, not its colours."
)
@click.option(
    "--spacing",
    help="The pixel size in the order of --axes, such as 2,0.5,0.5mm; or just a unit for the file's sizes.",
)
@click.option("--to", help="For many images: the suffix of their results, such as .tif.")
@click.option("--skip-existing", is_flag=True, help="Skip the images whose results already exist.")
@click.option(
    "--threads",
    type=click.IntRange(1, MAX_THREADS),
    help="The most threads to use. By default STRIDEWISE_NUM_THREADS, OMP_NUM_THREADS or the core count.",
)
def apply(
    op: str,
    input: tuple[Path, ...],
    output: Path,
    element: str | None,
    axes: str | None,
    preview_path: Path | None,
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

    INPUT is a PNG, JPEG, TIFF, NIfTI, .npy or Zarr image. OUTPUT has the same shape, and its suffix chooses
    its format. If INPUT is several images or a folder of them, OUTPUT is a folder. A result whose meaning the
    format would change is refused, and each result is written whole or not at all.

    Example: stridewise apply top-hat stack.tif spots.tif --element disk:5
    """
    options = parse_options(
        op, element, axes, memory, nodata, height, light_background, spacing, level, max_size, distance
    )
    command = _Command(options, series, labels, force, scheduler)
    suffix = _parse_suffix(to)
    if force and skip_existing:
        raise InvalidArgumentError("--force and --skip-existing are both given; pass at most one")
    is_batch = len(input) > 1 or is_folder(input[0]) or suffix is not None
    if is_folder(output) and not formats.format_named_by(output):  # a shell's pattern may match just one file
        is_batch = True
    if preview_path and is_batch:
        raise InvalidArgumentError("--preview is for one image, and not for a folder, several files or --to")
    if preview_path:
        if formats.format_named_by(preview_path) != "pictures":
            raise InvalidArgumentError(f"--preview is {preview_path}; it must end in .png or .jpg")
        check_destination(preview_path, force, *input, output)
    if threads is not None:
        set_num_threads(threads)
    with progress_bar("Filtering") as progress:
        if is_batch:
            Batch(input, output, suffix).run(command.filter_file, skip_existing, progress)
        elif skip_existing and output.exists():
            say(f"Skipped {output}, which exists")
        else:
            command.filter_file(input[0], output, progress, preview_path)
