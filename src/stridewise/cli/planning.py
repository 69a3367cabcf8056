"""From options and an image to a `Job`: its steps, and what the result's pixels will mean."""

import math
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from ..common.dtypes import BOOL, FLOATS, INT128, UINT8, limits, sum_type
from ..errors import InvalidArgumentError
from ..geometry.regions import Index
from . import formats
from .axes import axes_for
from .element_option import (
    BYTES_PER_TAP,
    Length,
    Shape,
    build,
    check_memory,
    check_not_ambiguous,
    in_pixels,
    radii_of,
)
from .formats.image import Image, Scaling
from .jobs import Job, Step
from .meaning import (
    as_floats,
    as_shown,
    declares_voids,
    differences_can_overflow,
    has_voids,
    with_nodata,
    zero_is_background,
)
from .operations import BACKGROUND, OPERATIONS, Gives, reversed_order, takes_element
from .options import Options
from .results import holds_its_centre, label_type, mask_value_after, result_after
from .settings import Settings
from .spacing import distance_unit, with_spacing

_ROUNDING = 1e-9


def _check_fits(text: str, shape: tuple[int, ...], image: Image, rank: int, channel_axes: list[int]) -> None:
    """Refuse an element of the wrong shape. The op's error would name a block, and not the image."""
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
    if shape is None or not takes_element(name):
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


def _check_input(name: str, image: Image, element: np.ndarray | None, rank: int) -> None:
    is_for_labels = OPERATIONS[name].is_for_labels
    if is_for_labels and (image.samples > 1 or image.scaling != Scaling()):
        kind = "colours" if image.samples > 1 else "scaled values"
        raise InvalidArgumentError(
            f"{name} needs labels, one plain whole number for each pixel; the image holds {kind}"
        )
    if name == "threshold" and image.samples > 1:
        raise InvalidArgumentError(
            f"threshold needs one value for each pixel; the image holds {image.samples}, as colours or bands"
        )
    must_be_flat = is_for_labels or name == "median"
    if must_be_flat and element is not None and (element.dtype != BOOL or element.ndim != rank):
        raise InvalidArgumentError(
            f"--element has dtype {element.dtype} and shape {element.shape}; for {name} it must be flat, "
            f"with the {rank} filtered axes"
        )


def _stored_value(value: float, image: Image, purpose: str) -> float:
    """A real value as the steps see it: stored, and reversed if the scale is negative."""
    scale, offset = _one_scaling(image, purpose)
    if scale > 0:
        return (value - offset) / scale
    return (offset - value) / scale + _reversed_zero(image.dtype)


def _stored_level(level: float, image: Image) -> float:
    stored = _stored_value(level, image, "threshold")
    if image.dtype in FLOATS:
        return stored
    lowest, highest = limits(image.dtype)
    # At a scale of 0.1, a level of 0.3 must be 3, and not just below it.
    stored = stored if image.scaling == Scaling() else round(stored, 3)
    return math.floor(min(max(stored, lowest - 1), highest))


def _expansion(distance: Length, image: Image, axes: list[int]) -> Settings:
    option = f"--distance is '{distance.amount:g}{distance.unit}'"
    radii = [in_pixels(option, distance, image, axis) for axis in axes]
    if (longest := max(radii)) < 1:
        raise InvalidArgumentError(f"{option}, which is less than a pixel; no label would grow")
    # Rounding must not drop a pixel that lies at just that distance.
    spacing = tuple(longest / max(radius, 0.5) for radius in radii)
    return Settings(spacing=spacing, distance=longest * (1 + _ROUNDING))


def _completed(
    name: str, settings: Settings, options: Options, image: Image, axes: list[int], output: Path
) -> Settings:
    """A step's settings, with all that does not come from the element. `image` is what it will be given."""
    if name == BACKGROUND:
        return settings._replace(white=_white_of(image) if options.light_background else None)
    if name == "h-dome":
        return Settings(height=_stored_height(options, image))
    if name == "threshold":  # a PNG of one bit shows its objects, where bytes of 1 would look black
        dtype = BOOL if formats.format_named_by(output) == "pictures" else UINT8
        return Settings(level=_stored_level(options.level, image), dtype=dtype)
    if name == "label":
        return Settings(dtype=label_type(image, output))
    if name == "remove-small":
        return Settings(max_size=options.max_size)
    if name == "expand-labels":
        return _expansion(options.distance, image, axes)
    if name == "label-distance":
        return Settings(spacing=distance_unit(image, axes).spacing)
    if OPERATIONS[name].gives is Gives.DISTANCES:
        zero = _stored_value(0, image, name)
        return Settings(spacing=distance_unit(image, axes).spacing, zero=int(zero) if zero % 1 == 0 else zero)
    return settings


def _needs_floats(image: Image, options: Options, holds_voids: bool) -> bool:
    """Whether the file's own dtype would clip a difference, or its voids would be mistaken for values."""
    if declares_voids(image) and not holds_voids and (image.dtype in FLOATS or image.scaling != Scaling()):
        return True
    subtracts = any(OPERATIONS[name].gives is Gives.DIFFERENCES for name in options.ops)
    return subtracts and differences_can_overflow(image, options.memory)


def plan(image: Image, options: Options, output: Path = Path()) -> tuple[Job, list[Index] | None]:
    """The job, and its blocks; or None for those, if it takes several passes."""
    kind = formats.format_named_by(output)
    holds_voids = kind not in ("nifti", "npy")  # these can mark voids only as NaN
    image = as_shown(with_nodata(image, options.nodata))
    axes_of_steps = [axes_for(name, options, image) for name in options.ops]
    filtered = max(axes_of_steps, key=len)
    image = with_spacing(image, filtered, options.spacing)
    if has_background := zero_is_background(image, options.has_objects, options.memory):
        image = replace(image, nodata=None, read_voids=image.read_voids if image.has_mask else None)
    if _needs_floats(image, options, holds_voids):
        image = as_floats(image)
    channels = [i for letter in "SC" if (i := image.axes.find(letter)) not in (-1, *filtered)]
    has_negative_scale = (
        any(s.scale < 0 for s in image.scalings) and _one_scaling(image, "a negative scale").scale < 0
    )
    result = image
    steps: list[Step] = []
    source_has_voids = cache(partial(has_voids, image, options.memory))
    most_taps = 0.0
    for name, axes in zip(options.ops, axes_of_steps, strict=True):
        settings, taps = _element_settings(name, options, image, axes, channels)
        _check_input(name, result, settings.element, len(axes))
        settings = _completed(name, settings, options, result, axes, output)
        if name in ("fill-holes", "remove-small"):
            settings = settings._replace(mask_value=mask_value_after(steps, image, options.memory))
        result = result_after(name, result, settings, len(axes), source_has_voids)
        in_order = sorted(axes) if name == "label" else axes  # objects are numbered in file order
        steps.append(Step(name, settings._replace(dtype=result.dtype), in_order))
        most_taps = max(most_taps, taps)
    if has_background and not result.has_new_range:
        result = replace(result, nodata=0)
    if result.is_new_quantity and result.dtype not in FLOATS and (kind == "pictures" or not holds_voids):
        # The voids of a mask or labels would be mistaken for an object here, so they become background.
        result = replace(result, nodata=None, has_mask=False, needs_mask=False)
    elements = [(s.settings.element, len(s.axes)) for s in steps if s.settings.element is not None]
    has_channel_heights = any(element.ndim > rank and element.shape[-1] > 1 for element, rank in elements)
    channel_axis = (
        channels[0] if channels and (has_channel_heights or image.axes[channels[0]] == "S") else None
    )
    can_make_voids = not all(holds_its_centre(element, rank) for element, rank in elements)
    memory = options.memory - int(most_taps * BYTES_PER_TAP)
    job = Job(
        image,
        result,
        steps,
        channel_axis,
        memory,
        has_memory_limit=options.memory_limit is not None,
        reverses_input=has_negative_scale,
        reverses_output=has_negative_scale and not result.has_new_range,
        can_make_voids=can_make_voids,
    )
    job.check()
    return job, None if job.needs_several_passes() else job.blocks()


def _white_of(image: Image) -> float:
    if image.dtype.kind not in "ub":
        return 0
    return 2**image.bits - 1 if image.bits else limits(image.dtype)[1]


def _reversed_zero(dtype: np.dtype) -> float:
    return reversed_order(np.zeros(1, dtype)).item()
