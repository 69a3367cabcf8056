"""Notes on a result that is correct, but may not be what the user meant."""

from collections.abc import Iterator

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
    for name, _, axes in job.steps:
        letters = letters_of(image, axes)
        if OPERATIONS[name].gives is Gives.DISTANCES and distance_unit(image, axes).name == PIXELS:
            unsized = "".join(letter for letter in letters if not image.microns(letter))
            if len(unsized) < len(letters):
                yield f"{unsized} has no pixel size, so distances are in pixels; give it with --spacing"
    is_georeferenced = "geo" in image.extras and "transform" in image.extras["geo"].position
    if is_georeferenced and isinstance(options.spacing, list) and options.spacing:
        yield "--spacing does not change a map's georeferencing, so the result keeps its source's pixel size"
    if takes_labels:
        for name in options.ops:
            if name in _LABEL_OPS:
                yield f"{name} mixes labels that touch, like grey levels; {_LABEL_OPS[name]} does not"
