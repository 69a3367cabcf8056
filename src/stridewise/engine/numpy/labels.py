"""Morphology of label images, for all labels at once. 0 is the background."""

import numpy as np

from ...common.dtypes import BOOL, UINT8, native
from ...geometry.spreads import flat_offsets
from ...geometry.structures import BinaryStep
from ...geometry.windows import Window
from ...kernels import cpu
from ...kernels.combine import Combine
from ..recipes import Recipe
from .backend import NUMPY
from .binary import with_holes_filled
from .prepared import compute
from .results import contiguous


def as_unsigned(labels: np.ndarray) -> np.ndarray:
    """A view in which the background is the lowest value, and on which fewer kernels serve all dtypes."""
    labels = contiguous(labels)
    return labels if labels.dtype == BOOL else labels.view(f"u{labels.itemsize}")


def _inside_only(step: BinaryStep) -> Window:
    return step.window._replace(border="ignore", cval=0)


def searched(x: np.ndarray, step: BinaryStep) -> np.ndarray:
    """The grey dilation or erosion of unsigned labels by a step's element."""
    recipe = Recipe("erosion" if step.erodes else "dilation", (_inside_only(step),), Combine.LAST)
    return compute(recipe, x, step.element)


def _narrowed(x: np.ndarray) -> np.ndarray:
    """Unsigned labels in the narrowest type that holds them, in which a search is that much faster."""
    return x.astype(np.min_scalar_type(x.max(initial=0)), copy=False) if x.itemsize > 1 else x


def _spread(x: np.ndarray, erosion: BinaryStep) -> np.ndarray:
    """The largest label under the footprint, less the smallest. An item stays where that is 0."""
    lowest = _inside_only(erosion)
    highest = lowest._replace(minimum=False)
    element = erosion.element
    if element is None or np.array_equal(element, np.flip(element)):
        gradient = Recipe("morphological_gradient", (highest, lowest), Combine.FIRST_MINUS_SECOND)
        return compute(gradient, x, element)
    # A minimum mirrors its element, and a maximum does not.
    high = compute(Recipe("dilation", (highest,), Combine.LAST), x, np.flip(element))
    low = compute(Recipe("erosion", (lowest,), Combine.LAST), x, element)
    return NUMPY.subtract(high, low, x.dtype)


def eroded_labels(labels: np.ndarray, erosion: BinaryStep) -> np.ndarray:
    x = as_unsigned(labels)
    return NUMPY.filled(x, _spread(_narrowed(x), erosion), 0, x.dtype).view(native(labels.dtype))


def opened_labels(labels: np.ndarray, erosion: BinaryStep, dilation: BinaryStep) -> np.ndarray:
    """Open each label. What is left of one grows back only into its own items, so no two ever meet."""
    x = as_unsigned(labels)
    narrow = _narrowed(x)
    eroded = NUMPY.filled(narrow, _spread(narrow, erosion), 0, narrow.dtype)
    return searched(eroded, dilation).astype(x.dtype, copy=False).view(native(labels.dtype))


def closed_labels(labels: np.ndarray, erosion: BinaryStep, dilation: BinaryStep) -> np.ndarray:
    """Give each zero the only label whose closing holds it, if there is one.

    Every window over the zero meets such a label, so it lies between the extremes of each. Grey closings
    find the few zeros where that can be, and only those are visited.
    """
    x = as_unsigned(np.atleast_1d(labels))
    if not labels.ndim or not x.size:
        return x.view(native(labels.dtype)).reshape(labels.shape).copy()
    margins = [size - 1 for size in dilation.window.size]
    inside = tuple(slice(margin, margin + size) for margin, size in zip(margins, x.shape, strict=True))
    narrow = _narrowed(x)
    shape = tuple(size + 2 * margin for margin, size in zip(margins, x.shape, strict=True))
    padded = cpu.allocate(shape, UINT8 if x.dtype == BOOL else narrow.dtype)
    padded.fill(0)
    padded[inside] = narrow
    highest = searched(padded, dilation)
    ceiling = searched(highest, erosion)
    if x.dtype == BOOL:
        return ceiling[inside] != 0
    # Negating reverses the order of unsigned labels, and leaves the background lowest.
    lowest = searched(-padded, dilation)
    floor = -searched(lowest, erosion)
    np.negative(lowest, out=lowest)
    is_gap = np.zeros(shape, BOOL)
    is_gap[inside] = ((padded == 0) & (floor != 0) & (floor <= ceiling))[inside]
    gaps = np.flatnonzero(is_gap)
    offsets = np.append(flat_offsets(dilation.moves(), shape), 0)  # with the footprint's centre
    padded.reshape(-1)[gaps] = cpu.closing_labels(padded, lowest, highest, gaps, offsets)
    return padded[inside].astype(x.dtype).view(native(labels.dtype))


def labels_beside_zeros(labels: np.ndarray, step: BinaryStep, negated: bool) -> np.ndarray:
    """At each zero the highest unsigned label that `step` reaches, after negating if asked. Elsewhere 0."""
    x = as_unsigned(labels)
    x = x.astype(UINT8) if x.dtype == BOOL else x
    return NUMPY.filled(searched(-x if negated else x, step), x != 0, 0, x.dtype)


def with_label_holes_filled(labels: np.ndarray, step: BinaryStep, max_size: int) -> np.ndarray:
    """Fill each label's holes, where `step` is a dilation by a symmetric structure.

    No step from an enclosed item leaves the array.
    """
    x = as_unsigned(labels)
    is_labelled = x != 0
    enclosed = with_holes_filled(is_labelled, step)
    enclosed ^= is_labelled
    result = is_labelled if x.dtype == BOOL else cpu.allocate(x.shape, x.dtype)
    if x.dtype != BOOL:
        cpu.strided_copy(x, result)
    cpu.fill_regions(result, enclosed, flat_offsets(step.moves(), x.shape), max_size)
    return result.view(native(labels.dtype))
