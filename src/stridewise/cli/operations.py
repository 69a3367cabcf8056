"""The ops of `stridewise apply`, on `[batch, *spatial, channels]` with voids or without."""

from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

import numpy as np

from .. import ndimage
from ..arguments.elements import Convention, checked_element
from ..arguments.windows import element_window
from ..common.choices import DataFormat, Method
from ..common.dtypes import FLOATS, limits, sum_type, worst_of
from ..engine.evaluate import evaluate_around_voids
from ..engine.numpy.backend import NUMPY
from ..engine.numpy.prepared import compute
from ..engine.recipes import recipe_for
from ..engine.voids import Voided
from ..ops.distances import distance_transform
from ..ops.reconstruction import reconstruction
from . import objects
from .settings import Settings

_LAYOUTS: tuple[DataFormat, ...] = ("NWC", "NHWC", "NDHWC")


class Gives(Enum):
    VALUES = auto()  # like the input's
    DIFFERENCES = auto()
    DISTANCES = auto()
    MASK = auto()
    LABELS = auto()  # new ones, from 1 to their count


class Memory(NamedTuple):
    """The peak of an op for each pixel, as measured from reading to writing."""

    bytes: int
    copies: int  # of the pixel itself, beside those bytes


class Operation(NamedTuple):
    function: Callable[[Voided, Settings], Voided]  # `voids` is None if the image has none
    gives: Gives
    recipe: str | None = None  # for one that takes an element: the recipe whose reach it has
    whole_axes: Memory | None = None  # for one that needs its axes whole
    is_for_labels: bool = False
    on_components: objects.OnVolume | None = None  # with this, it can run in passes over blocks

    @property
    def needs_whole_axes(self) -> bool:
        return self.whole_axes is not None


def reversed_order(x: np.ndarray) -> np.ndarray:
    """The values with their order reversed. This is exact, and its own inverse."""
    return -x if x.dtype in FLOATS else ~x


def _layout(x: Voided) -> DataFormat:
    return _LAYOUTS[x.values.ndim - 3]


def _filter(name: str, x: Voided, settings: Settings) -> Voided:
    assert settings.element is not None
    window = element_window(x.values.shape, settings.element.shape, 1, 1, "SAME", _layout(x), "propagate")
    recipe = recipe_for(name, window)
    element = checked_element(settings.element, x.values.dtype, Convention.NUMPY)
    if x.voids is None:
        return Voided(compute(recipe, x.values, element), None)
    return evaluate_around_voids(NUMPY, recipe, x, element, x.values.dtype)


def _subtract_background(x: Voided, settings: Settings) -> Voided:
    dtype = x.values.dtype
    values = x.values if settings.white is None else reversed_order(x.values)
    given = values if x.voids is None else np.ma.masked_array(values, x.voids)
    background = ndimage.rolling_ball(given, radius=settings.radius, axes=range(1, values.ndim - 1))
    detail = NUMPY.subtract(values, np.ma.getdata(background), dtype)
    white = settings.white
    return x._replace(
        values=detail if white is None else NUMPY.subtract(np.full_like(detail, white), detail, dtype)
    )


def _reconstructed(
    seed: np.ndarray, x: Voided, method: Method, footprint: np.ndarray | None = None
) -> np.ndarray:
    """Spread `seed` under `x`. Voids get the value that spreads least, so nothing passes them."""
    mask = x.values
    wall = worst_of(mask.dtype, method == "erosion")
    if x.voids is not None:
        seed, mask = (NUMPY.filled(values, x.voids, wall, mask.dtype) for values in (seed, mask))
    return reconstruction(
        seed, mask, method=method, footprint=footprint, data_format=_layout(x), nan_policy="keep"
    )


def _fill_holes(x: Voided, settings: Settings) -> Voided:
    """Raises every basin to where it would spill: over the border, or into a void."""
    rank = x.values.ndim - 2
    dtype = x.values.dtype
    cross = abs(np.indices((3,) * rank) - 1).sum(0) <= 1
    is_open = np.ones(x.values.shape, bool)
    is_open[(slice(None), *[slice(1, -1)] * rank)] = False
    voids = (x.values != x.values) if x.voids is None else x.voids | (x.values != x.values)
    is_open |= _filter("dilation", Voided(voids, None), Settings(cross)).values
    seed = NUMPY.filled(x.values, ~is_open, limits(dtype)[1], dtype)
    return x._replace(values=_reconstructed(seed, x, "erosion", cross))


def _h_dome(x: Voided, settings: Settings) -> Voided:
    """How far each pixel stands above the level that lies `height` below its peak."""
    dtype = x.values.dtype
    values = x.values
    if dtype in FLOATS:
        seed = values - dtype.type(settings.height)
        return x._replace(values=values - _reconstructed(seed, x, "dilation"))
    # The level may lie below the dtype's range.
    lowered = values.astype(sum_type(dtype, int(settings.height)))
    level = _reconstructed(lowered - int(settings.height), x._replace(values=lowered), "dilation")
    return x._replace(values=NUMPY.subtract(lowered, level, dtype))


def _distance(x: Voided, settings: Settings) -> Voided:
    inside = x.values != settings.zero
    inside = inside if x.voids is None else inside | x.voids
    return x._replace(values=distance_transform(inside, spacing=settings.spacing, data_format=_layout(x)))


def _signed_distance(x: Voided, settings: Settings) -> Voided:
    """The distance to the other side of a mask. A void lies on neither side."""
    inside = x.values != settings.zero
    transform = partial(distance_transform, spacing=settings.spacing, data_format=_layout(x))
    if x.voids is None:
        return x._replace(values=transform(inside, signed=True))
    return x._replace(values=np.where(inside, transform(inside | x.voids), -transform(~inside | x.voids)))


def _median(x: Voided, settings: Settings) -> Voided:
    given = x.values if x.voids is None else np.ma.masked_array(x.values, x.voids)
    medians = ndimage.median_filter(given, footprint=settings.element, axes=range(1, given.ndim - 1))
    return Voided(np.ma.getdata(medians), None if x.voids is None else np.ma.getmaskarray(medians))


def _on_labels(function: Callable[..., np.ndarray], recipe: str) -> Operation:
    return Operation(partial(objects.relabelled, function), Gives.VALUES, recipe, is_for_labels=True)


def _on_components(function: objects.OnVolume, memory: Memory, gives: Gives = Gives.VALUES) -> Operation:
    """Its `memory` is that for a checkerboard, which has the most objects."""
    on_blocks = partial(objects.each_volume, function)
    return Operation(on_blocks, gives, None, memory, is_for_labels=True, on_components=function)


def _by_element(recipe: str, gives: Gives) -> Operation:
    return Operation(partial(_filter, recipe), gives, recipe)


BACKGROUND = "subtract-background"
OPERATIONS = {
    **{name: _by_element(name, Gives.VALUES) for name in ("dilation", "erosion", "opening", "closing")},
    "top-hat": _by_element("top_hat", Gives.DIFFERENCES),
    "black-hat": _by_element("black_hat", Gives.DIFFERENCES),
    "gradient": _by_element("morphological_gradient", Gives.DIFFERENCES),
    BACKGROUND: Operation(_subtract_background, Gives.DIFFERENCES),
    "distance": Operation(_distance, Gives.DISTANCES, whole_axes=Memory(6, 1)),
    "signed-distance": Operation(_signed_distance, Gives.DISTANCES, whole_axes=Memory(13, 1)),
    "fill-holes": Operation(_fill_holes, Gives.VALUES, whole_axes=Memory(4, 6)),
    "h-dome": Operation(_h_dome, Gives.DIFFERENCES, whole_axes=Memory(12, 4)),
    "median": Operation(_median, Gives.VALUES, "erosion"),
    "threshold": Operation(objects.threshold, Gives.MASK),
    "label": _on_components(objects.label, Memory(19, 2), Gives.LABELS),
    "remove-small": _on_components(objects.remove_small, Memory(14, 3)),
    "keep-largest": _on_components(objects.keep_largest, Memory(38, 3)),
    "erode-labels": _on_labels(ndimage.erode_labels, "erosion"),
    "open-labels": _on_labels(ndimage.open_labels, "opening"),
    "close-labels": _on_labels(ndimage.close_labels, "closing"),
    "expand-labels": Operation(
        partial(objects.each_volume, objects.expand_labels), Gives.VALUES, is_for_labels=True
    ),
    "fill-label-holes": Operation(
        partial(objects.relabelled, ndimage.fill_label_holes),
        Gives.VALUES,
        whole_axes=Memory(4, 5),
        is_for_labels=True,
    ),
    "label-distance": Operation(
        objects.label_distance, Gives.DISTANCES, whole_axes=Memory(18, 2), is_for_labels=True
    ),
}
FILL_MASK = _on_components(objects.fill_mask, Memory(10, 3))  # what `fill-holes` is on a mask


def takes_element(name: str) -> bool:
    return name == BACKGROUND or OPERATIONS[name].recipe is not None
