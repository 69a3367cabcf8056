"""The axes that each op filters: those of `--axes`, or else the op's default."""

import re

from ..errors import InvalidArgumentError
from .element_option import Shape
from .formats.image import Image
from .operations import BACKGROUND, takes_element
from .options import Options


def _parse(text: str, image: Image) -> list[int]:
    names = re.findall(r"-?\d+|[^\s,]", text.upper())
    letters = image.named_axes("Z")
    rank = len(letters)
    axes = []
    for name in names:
        is_axis_number = name.lstrip("-").isdigit() and -rank <= int(name) < rank
        axes.append(int(name) % rank if is_axis_number else letters.find(name))
    if (
        not 1 <= len(axes) <= 3
        or -1 in axes
        or len(set(axes)) < len(axes)
        or (image.has_alpha and letters.find("S") in axes)
    ):
        raise InvalidArgumentError(
            f"--axes is {text!r}; it must name one to three axes, by letter or by number, of the "
            f"image's {letters} (shape {image.shape})"
        )
    return axes


def axes_for(name: str, options: Options, image: Image) -> list[int]:
    if options.axes is not None:
        return _parse(options.axes, image)
    if name == "threshold":  # it takes each pixel alone, so unnamed axes do not matter
        return [axis for axis, letter in enumerate(image.axes) if letter in "YX"]
    if image.has_unknown_axes:
        raise InvalidArgumentError(
            f"the names of the image's dimensions (shape {image.shape}) do not say which are Y and X; "
            "give the filtered ones by number, as in --axes 0,1"
        )
    has_element = bool(options.element_text) and takes_element(name)
    shape = options.element if has_element and isinstance(options.element, Shape) else None
    if shape and len(shape.lengths) == 3:
        return _parse("ZYX", image)
    plane = _parse("YX", image)
    is_ball = shape is not None and shape.name == "ball" and len(shape.lengths) == 1
    if name == BACKGROUND or (has_element and not is_ball):
        return plane
    if image.size_of("Z") > 1:
        return [image.axes.index("Z"), *plane]
    unnamed = [axis for axis, letter in enumerate(image.axes) if letter in "QI" and image.shape[axis] > 1]
    if not unnamed:
        return plane
    if is_ball:
        return [unnamed[-1], *plane]
    volume = "ZYX" if image.named_axes("Z")[unnamed[-1]] == "Z" else ",".join(map(str, [unnamed[-1], *plane]))
    raise InvalidArgumentError(
        f"the image (shape {image.shape}) has a third axis with no name; for {name}, pass --axes {volume} "
        "if it is a volume, or --axes YX to take each plane alone"
    )
