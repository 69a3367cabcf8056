"""Notes on a result that is right, and may yet not be what the user meant."""

from collections.abc import Iterator

from .element_option import Shape
from .jobs import Job
from .operations import OPERATIONS, Gives
from .options import Options
from .spacing import PIXELS, distance_unit, letters_of

_LABEL_OPS = {
    "erosion": "erode-labels",
    "opening": "open-labels",
    "fill-holes": "fill-label-holes",
    "distance": "label-distance",
}


def notes_on(job: Job, options: Options, takes_labels: bool) -> Iterator[str]:
    image = job.image
    letters = letters_of(job.image, job.axes)
    operations = [OPERATIONS[name] for name in options.ops]
    measures = any(operation.gives is Gives.DISTANCES for operation in operations)
    is_ball = isinstance(options.element, Shape) and options.element.name == "ball"
    depth = dict(zip(image.named_axes("Z"), image.shape)).get("Z", 1)
    if depth > 1 and "Z" not in letters and not options.has_axes and (is_ball or measures):
        yield f"each of the {depth} planes was filtered alone; pass --axes ZYX to filter the volume"
    sizes = [image.pixel_size.get(letter) for letter in letters]
    if (
        measures
        and distance_unit(image, job.axes)[1] == PIXELS
        and all(size and not size[1] for size in sizes)
    ):
        yield "the pixel sizes have no unit, so distances are in pixels; pass one, as in --spacing mm"
    if takes_labels:
        for name in options.ops:
            if name in _LABEL_OPS:
                yield f"{name} mixes labels that touch, as if they were greys; {_LABEL_OPS[name]} does not"
