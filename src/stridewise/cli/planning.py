"""From options and an image to a `Job`: its steps, and what the result's pixels will mean."""

import math
from dataclasses import replace

import numpy as np

from ..common.dtypes import BOOL, FLOAT32, FLOATS, INT128, limits, sum_type
from ..engine.recipes import recipe_for
from ..errors import InvalidArgumentError
from ..geometry.regions import Index
from ..geometry.windows import Window
from .axes import axes_for
from .element_option import BYTES_PER_TAP, Shape, build, check_memory, check_not_ambiguous, radii_of
from .formats.image import Image, Scaling
from .jobs import Job, Step
from .meaning import as_floats, as_shown, differences_can_overflow, with_nodata, zero_is_background
from .operations import BACKGROUND, OPERATIONS, Gives, Settings, reversed_order
from .options import Options
from .spacing import distance_unit, with_spacing


def _check_fits(text: str, shape: tuple[int, ...], image: Image, rank: int, channel_axes: list[int]) -> None:
    """Refuse an element of the wrong shape. The op's own check would speak of a block that nobody passed."""
    channels = 1
    if channel_axes:
        channels = image.shape[channel_axes[0]]
        if image.has_alpha and image.axes[channel_axes[0]] == "S":
            channels -= 1
    if len(shape) < rank or shape[rank:] not in ((), (1,), (channels,)):
        raise InvalidArgumentError(
            f"--element {text} has shape {shape}; it must have the {rank} filtered axes (see --axes), then "
            f"optionally the image's channels, of which there are {channels} (shape {image.shape}, "
            f"axes {image.axes})"
        )


def _element_settings(
    name: str, options: Options, image: Image, axes: list[int], channels: list[int]
) -> tuple[Settings, float]:
    """The settings that `--element` gives an op, and the element's number of taps."""
    shape, text = options.element, options.element_text
    if shape is None or OPERATIONS[name].needs_whole_axes:
        return Settings(), 0
    radii = radii_of(shape, image, axes) if isinstance(shape, Shape) else []
    if name == BACKGROUND:
        is_round = isinstance(shape, Shape) and shape.name in ("disk", "ball")
        if not is_round or max(radii) > 1.01 * min(radii):
            raise InvalidArgumentError(
                f"--element is {text!r}; {BACKGROUND} needs one radius, as in ball:25, that is as many "
                "pixels on every axis"
            )
        # Its ball ends where the image does.
        taps = math.prod(2 * min(radii[0], image.shape[axis]) + 1 for axis in axes)
        check_memory(text, taps, options.memory)
        return Settings(radius=radii[0]), taps
    taps = math.prod(2 * abs(int(radius)) + 1 for radius in radii) if isinstance(shape, Shape) else shape.size
    check_memory(text, taps, options.memory)
    element = build(shape, radii) if isinstance(shape, Shape) else np.array(shape)
    _check_fits(text, element.shape, image, len(axes), channels)
    if not isinstance(shape, Shape):
        check_not_ambiguous(text, element, len(axes))
    return Settings(element), taps


def _one_scaling(image: Image, purpose: str) -> Scaling:
    if image.scaling is None or not image.scaling.scale:
        listed = "; ".join(f"{scale:g} and {offset:g}" for scale, offset in image.scalings)
        raise InvalidArgumentError(f"{purpose} needs one scale and offset for all bands; they are {listed}")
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
    """What a step's result means. Where it could equal the nodata value, voids are marked in another way."""
    operation = OPERATIONS[name]
    nodata = image.nodata
    if operation.gives is Gives.DISTANCES:
        has_voids = nodata is not None or image.has_mask or image.read_voids is not None
        image = replace(image, dtype=FLOAT32, scalings=(), colour="", bits=None, palette=None, profile=None)
        image = replace(image, nodata=math.nan if has_voids else None, has_mask=False, needs_mask=False)
        return replace(image, has_new_range=True, is_distance=True)
    element = settings.element if operation.recipe else None
    is_flat = element is None or element.dtype == BOOL
    spare = math.nan if image.dtype in FLOATS else None  # a value that no result takes
    if operation.gives is Gives.VALUES:
        is_safe = is_flat  # it only picks among valid pixels
    else:
        scalings = tuple(Scaling(abs(scaling.scale)) for scaling in image.scalings)
        image = replace(image, scalings=scalings, palette=None, has_new_range=True)
        if name == BACKGROUND:
            can_be_negative = settings.white is not None
        else:
            can_be_negative = name == "gradient" and not _holds_its_centre(element, rank)
        lowest, highest = limits(image.dtype)
        # If the valid pixels lack an end of the range, no two of them differ by all of it.
        is_top_free = (
            is_flat and image.dtype.kind == "u" and nodata in (0, highest) and settings.white is None
        )
        if is_top_free and not image.bits:
            spare = highest
        elif image.dtype.kind == "i" and not can_be_negative:
            spare = lowest
        is_safe = nodata is not None and ((nodata < 0 and not can_be_negative) or nodata == spare)
    if nodata is None or math.isnan(nodata) or is_safe:
        return image
    if image.samples > 1 and spare is not None and not image.has_mask:  # a mask cannot tell the bands apart
        return replace(image, nodata=spare)
    return replace(image, nodata=None, has_mask=True, needs_mask=True)


def _holds_its_centre(element: np.ndarray | None, rank: int) -> bool:
    """Whether an element has its centre, at 0 or above. A gradient is then never negative."""
    if element is None or any(size % 2 == 0 for size in element.shape[:rank]):
        return False
    centre = element[tuple(size // 2 for size in element.shape[:rank])]
    return bool(np.all(centre if element.dtype == BOOL else centre >= 0))


def _check_labels(name: str, image: Image, element: np.ndarray | None, rank: int) -> None:
    if image.samples > 1 or image.scaling != Scaling():
        kind = "colours" if image.samples > 1 else "scaled values"
        raise InvalidArgumentError(
            f"{name} needs labels, one plain whole number for each pixel; the image holds {kind}"
        )
    if element is not None and (element.dtype != BOOL or element.ndim != rank):
        raise InvalidArgumentError(
            f"--element has dtype {element.dtype} and shape {element.shape}; for {name} it must be flat, "
            f"with the {rank} filtered axes"
        )


def _completed(name: str, settings: Settings, options: Options, image: Image, axes: list[int]) -> Settings:
    """A step's settings, with all that does not come from the element. `image` is what it will be given."""
    if name == BACKGROUND:
        return settings._replace(white=_white_of(image) if options.light_background else None)
    if name == "h-dome":
        return Settings(height=_stored_height(options, image))
    if name == "label-distance":
        return Settings(spacing=distance_unit(image, axes)[0])
    if OPERATIONS[name].gives is Gives.DISTANCES:
        scale, offset = _one_scaling(image, name)
        zero = -offset / scale if scale > 0 else offset / scale + _reversed_zero(image.dtype)
        return Settings(spacing=distance_unit(image, axes)[0], zero=int(zero) if zero % 1 == 0 else zero)
    return settings


def _reach(step: Step) -> list[int]:
    """How far a step reads along each of its axes."""
    recipe, element = OPERATIONS[step.name].recipe, step.settings.element
    rank = len(step.axes)
    if recipe is None or element is None:
        return [math.ceil(step.settings.radius)] * rank
    return list(recipe_for(recipe, Window(element.shape[:rank], (1,) * rank, (1,) * rank, "SAME")).reach())


def _needs_floats(image: Image, options: Options, holds_voids: bool) -> bool:
    """Whether the file's own dtype would clip a difference, or its voids would pass for values."""
    has_voids = image.nodata is not None or image.read_voids is not None
    if has_voids and not holds_voids and (image.dtype in FLOATS or image.scaling != Scaling()):
        return True
    subtracts = any(OPERATIONS[name].gives is Gives.DIFFERENCES for name in options.ops)
    return subtracts and differences_can_overflow(image, options.memory)


def plan(image: Image, options: Options, holds_voids: bool = True) -> tuple[Job, list[Index]]:
    """`holds_voids` says whether the output's format has another way to mark them than NaN."""
    image = as_shown(with_nodata(image, options.nodata))
    axes_of_steps = [axes_for(name, options, image) for name in options.ops]
    filtered = max(axes_of_steps, key=len)
    image = with_spacing(image, filtered, options.spacing)
    if has_background := zero_is_background(image, options.has_objects):
        image = replace(image, nodata=None, read_voids=image.read_voids if image.has_mask else None)
    if _needs_floats(image, options, holds_voids):
        image = as_floats(image)
    channels = [i for letter in "SC" if (i := image.axes.find(letter)) not in (-1, *filtered)]
    is_negative = (
        any(s.scale < 0 for s in image.scalings) and _one_scaling(image, "a negative scale").scale < 0
    )
    result = image
    steps = []
    halo = np.zeros(len(image.shape), int)
    most_taps = 0.0
    for name, axes in zip(options.ops, axes_of_steps, strict=True):
        settings, taps = _element_settings(name, options, image, axes, channels)
        if OPERATIONS[name].is_for_labels:
            _check_labels(name, result, settings.element, len(axes))
        steps.append(Step(name, _completed(name, settings, options, result, axes), axes))
        result = _after(name, result, steps[-1].settings, len(axes))
        halo[axes] += _reach(steps[-1])
        most_taps = max(most_taps, taps)
    if has_background and not result.has_new_range:
        result = replace(result, nodata=0)
    elements = [(s.settings.element, len(s.axes)) for s in steps if s.settings.element is not None]
    has_channel_heights = any(element.ndim > rank and element.shape[-1] > 1 for element, rank in elements)
    channel_axis = (
        channels[0] if channels and (has_channel_heights or image.axes[channels[0]] == "S") else None
    )
    reverses = (is_negative, is_negative and not result.has_new_range)
    can_make_voids = not all(_holds_its_centre(element, rank) for element, rank in elements)
    job = Job(image, result, steps, channel_axis, tuple(halo.tolist()), reverses, can_make_voids)
    job.check()
    memory = options.memory - int(most_taps * BYTES_PER_TAP)
    return job, job.blocks(memory, is_strict=options.memory_limit is not None)


def _white_of(image: Image) -> float:
    if image.dtype.kind not in "ub":
        return 0
    return 2**image.bits - 1 if image.bits else limits(image.dtype)[1]


def _reversed_zero(dtype: np.dtype) -> float:
    return reversed_order(np.zeros(1, dtype)).item()
