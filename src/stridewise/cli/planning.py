"""From options and an image to a `Job`: its steps, and what the result's pixels will mean."""

import math
import re
from dataclasses import replace

import numpy as np

from ..common.dtypes import BOOL, FLOAT32, FLOATS, INT128, limits, rounded, sum_type
from ..engine.recipes import recipe_for
from ..errors import InvalidArgumentError
from ..geometry.regions import Index
from ..geometry.windows import Window
from .element_option import BYTES_PER_TAP, Shape, build, check_memory, radii_of
from .formats.image import Image, Scaling
from .jobs import Job
from .operations import BACKGROUND, OPERATIONS, Gives, Settings, reversed_order
from .options import Options
from .spacing import distance_unit, with_spacing


def _parse_axes(text: str, image: Image) -> list[int]:
    names = re.findall(r"-?\d+|[^\s,]", text.upper())
    letters = image.named_axes("Z")
    rank = len(letters)
    axes = [
        int(n) % rank if n.lstrip("-").isdigit() and -rank <= int(n) < rank else letters.find(n)
        for n in names
    ]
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


def _check_fits(text: str, shape: tuple[int, ...], image: Image, rank: int, channel_axes: list[int]) -> None:
    """Refuse an element of the wrong shape. The op's own check would speak of a block that nobody passed."""
    channels = 1
    if channel_axes:
        channels = image.shape[channel_axes[0]]
        if image.has_alpha and image.axes[channel_axes[0]] == "S":
            channels -= 1
    if len(shape) < rank or shape[rank:] not in ((), (1,), (channels,)):
        raise InvalidArgumentError(
            f"--element {text} has shape {shape}; it must have the {rank} axes that --axes names, then "
            f"optionally the image's channels, of which there are {channels} (shape {image.shape}, "
            f"axes {image.axes})"
        )


def _with_nodata(image: Image, given: float | str | None) -> Image:
    """The image with its nodata value in its own dtype. A file's that no pixel can hold marks nothing."""
    if given is not None:
        nodata = None if isinstance(given, str) else given
        image = replace(image, nodata=nodata, read_voids=None, alpha_marks_voids=False, is_gdals=False)
    elif image.unread_voids:
        raise InvalidArgumentError(
            f"the image marks its voids by {image.unread_voids}, which is not supported; "
            "pass --nodata with one value, or --nodata none"
        )
    if (nodata := image.nodata) is None:
        return image
    if image.dtype in FLOATS:
        stored = float(rounded(np.array(float(nodata)), image.dtype))
        fits = math.isinf(stored) == math.isinf(nodata)
    else:
        fits = nodata % 1 == 0 and limits(image.dtype)[0] <= nodata <= limits(image.dtype)[1]
        stored = int(nodata) if fits else 0
    if not fits and given is not None:
        raise InvalidArgumentError(f"--nodata is {given}; the image's {image.dtype.name} cannot hold that")
    return replace(image, nodata=stored if fits else None)


def _element_settings(
    options: Options, image: Image, axes: list[int], channels: list[int]
) -> tuple[Settings, float]:
    """The settings that `--element` gives, and the element's number of taps."""
    shape, text = options.element, options.element_text
    if shape is None:
        return Settings(), 0
    radii = radii_of(shape, image, axes) if isinstance(shape, Shape) else []
    if BACKGROUND in options.ops:
        if (
            not isinstance(shape, Shape)
            or shape.name not in ("disk", "ball")
            or max(radii) > 1.01 * min(radii)
        ):
            raise InvalidArgumentError(
                f"--element is {text!r}; {BACKGROUND} needs one radius, as in ball:25, that is as many "
                "pixels on every axis"
            )
        if set(options.ops) == {BACKGROUND}:  # its ball ends where the image does
            radii_inside = [min(radii[0], image.shape[axis]) for axis in axes]
            taps = math.prod(2 * radius + 1 for radius in radii_inside)
            check_memory(text, taps, options.memory)
            return Settings(radius=radii[0]), taps
    taps = math.prod(2 * abs(int(radius)) + 1 for radius in radii) if isinstance(shape, Shape) else shape.size
    check_memory(text, taps, options.memory)
    element = build(shape, radii) if isinstance(shape, Shape) else np.array(shape)
    _check_fits(text, element.shape, image, len(axes), channels)
    return Settings(element, radius=next(iter(radii), 0)), taps


def _one_scaling(image: Image, purpose: str) -> Scaling:
    if image.scaling is None or not image.scaling.scale:
        raise InvalidArgumentError(
            f"{purpose} needs one scale and offset for all bands; they are {list(image.scalings)}"
        )
    return image.scaling


def _stored_height(options: Options, image: Image) -> float:
    step = abs(_one_scaling(image, "h-dome").scale)
    height = options.height / step if image.dtype in FLOATS else round(options.height / step, 3)
    if image.dtype not in FLOATS and (image.dtype == BOOL or sum_type(image.dtype, int(height)) == INT128):
        raise InvalidArgumentError(
            f"h-dome needs floats, or integers and a --height of up to 32 bits; got {image.dtype}"
        )
    if image.dtype not in FLOATS and height % 1:
        raise InvalidArgumentError(
            f"--height is {options.height:g}; in {image.dtype} it must be a multiple of {step:g}"
        )
    return height


def _after(name: str, image: Image, settings: Settings, rank: int) -> Image:
    """What a step's result means. Where it could equal the nodata value, a mask takes that one's place."""
    operation = OPERATIONS[name]
    nodata = image.nodata
    if operation.gives is Gives.DISTANCES:
        has_voids = nodata is not None or image.needs_mask
        image = replace(image, dtype=FLOAT32, scalings=(), colour="", bits=None, palette=None, profile=None)
        return replace(
            image,
            has_new_range=True,
            is_distance=True,
            nodata=math.nan if has_voids else None,
            needs_mask=False,
        )
    element = settings.element if operation.recipe else None
    is_flat = element is None or element.dtype == BOOL
    if operation.gives is Gives.VALUES:
        is_safe = is_flat  # it only picks among valid pixels
    else:
        scalings = tuple(Scaling(abs(own.scale)) for own in image.scalings)
        image = replace(image, scalings=scalings, has_new_range=True)
        if name == BACKGROUND:
            can_be_negative = settings.white is not None
        else:
            can_be_negative = name == "gradient" and not _holds_its_centre(element, rank)
        is_top = (
            is_flat
            and image.dtype.kind == "u"
            and nodata == limits(image.dtype)[1]
            and settings.white is None
        )
        is_safe = nodata is not None and ((nodata < 0 and not can_be_negative) or is_top)
    if nodata is None or math.isnan(nodata) or is_safe:
        return image
    return replace(image, nodata=None, needs_mask=True)


def _holds_its_centre(element: np.ndarray | None, rank: int) -> bool:
    """Whether an element has its centre, at 0 or above. A gradient is then never negative."""
    if element is None or any(size % 2 == 0 for size in element.shape[:rank]):
        return False
    centre = element[tuple(size // 2 for size in element.shape[:rank])]
    return bool(np.all(centre if element.dtype == BOOL else centre >= 0))


def _check_labels(name: str, image: Image, element: np.ndarray | None, rank: int) -> None:
    if image.dtype in FLOATS or image.samples > 1 or image.scaling != Scaling():
        kind = image.dtype.name if image.dtype in FLOATS else "scaled values"
        if image.samples > 1:
            kind = "colours"
        raise InvalidArgumentError(
            f"{name} needs labels, one plain integer for each pixel; the image holds {kind}"
        )
    if element is not None and (element.dtype != BOOL or element.ndim != rank):
        raise InvalidArgumentError(
            f"--element has dtype {element.dtype} and shape {element.shape}; for {name} it must be flat, "
            f"with the {rank} filtered axes"
        )


def plan(image: Image, options: Options) -> tuple[Job, list[Index]]:
    image, axes = _with_nodata(image, options.nodata), _parse_axes(options.axes, image)
    image = with_spacing(image, axes, options.spacing)
    # Labels often call their background nodata. Holes in it can be filled, and the result keeps the tag.
    background = image.nodata if options.is_for_labels and image.nodata == 0 else None
    image = image if background is None else replace(image, nodata=None)
    channels = [i for letter in "SC" if (i := image.axes.find(letter)) not in (-1, *axes)]
    shared, taps = _element_settings(options, image, axes, channels)
    rank = len(axes)
    is_negative = (
        any(own.scale < 0 for own in image.scalings) and _one_scaling(image, "a negative scale").scale < 0
    )
    result = image
    steps = []
    reach = np.zeros(rank, int)
    for name in options.ops:
        settings = shared
        recipe = OPERATIONS[name].recipe
        if OPERATIONS[name].is_for_labels:
            _check_labels(name, result, shared.element if recipe else None, rank)
        if recipe and shared.element is not None:
            window = Window(shared.element.shape[:rank], (1,) * rank, (1,) * rank, "SAME")
            reach += recipe_for(recipe, window).reach()
        elif name == BACKGROUND:
            reach += math.ceil(shared.radius)
            settings = shared._replace(white=_white_of(result) if options.light_background else None)
        elif name == "h-dome":
            settings = Settings(height=_stored_height(options, result))
        elif name == "label-distance":
            settings = Settings(spacing=distance_unit(image, axes)[0])
        elif OPERATIONS[name].gives is Gives.DISTANCES:
            scale, offset = _one_scaling(result, name)
            zero = -offset / scale if scale > 0 else offset / scale + _reversed_zero(result.dtype)
            settings = Settings(
                spacing=distance_unit(image, axes)[0], zero=int(zero) if zero % 1 == 0 else zero
            )
        result = _after(name, result, settings, rank)
        steps.append((name, settings))
    if background is not None and not result.has_new_range:
        result = replace(result, nodata=background)
    has_own_channels = (
        shared.element is not None and shared.element.ndim > rank and shared.element.shape[-1] > 1
    )
    channel_axis = channels[0] if channels and (has_own_channels or image.axes[channels[0]] == "S") else None
    halo = tuple(dict(zip(axes, reach.tolist())).get(axis, 0) for axis in range(len(image.shape)))
    reverses = (is_negative, is_negative and not result.has_new_range)
    job = Job(image, result, steps, axes, channel_axis, halo, reverses)
    job.check()
    return job, job.blocks(options.memory - int(taps * BYTES_PER_TAP))


def _white_of(image: Image) -> float:
    if image.dtype.kind not in "ub":
        return 0
    return 2**image.bits - 1 if image.bits else limits(image.dtype)[1]


def _reversed_zero(dtype: np.dtype) -> float:
    return reversed_order(np.zeros(1, dtype)).item()
