"""Morphology of label images, for all labels at once. 0 is the background."""

import numpy as np

from ...common.dtypes import BOOL, native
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
    opened = compute(Recipe("dilation", (_inside_only(dilation),), Combine.LAST), eroded, dilation.element)
    return opened.astype(x.dtype, copy=False).view(native(labels.dtype))


def with_label_holes_filled(labels: np.ndarray, step: BinaryStep) -> np.ndarray:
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
    cpu.fill_regions(result, enclosed, flat_offsets(step.moves(), x.shape))
    return result.view(native(labels.dtype))
