"""The morphology of `scipy.ndimage` and scikit-image, for NumPy and Dask arrays.

Geometry, borders, `footprint` and `structure` are SciPy's. Integers saturate where SciPy wraps, and a
window that holds a NaN gives NaN, unless `nan_policy` is `"omit"` or `"keep"`. Any other public name of
`scipy.ndimage`, such as `zoom`, is SciPy's own, so that a script only changes its import.
"""

from typing import Any

from ..runtime.lazy import import_extra
from ._binary import (
    binary_closing,
    binary_dilation,
    binary_erosion,
    binary_fill_holes,
    binary_hit_or_miss,
    binary_opening,
    binary_propagation,
)
from ._distances import (
    distance_transform_edt,
    distance_transform_labels,
    distance_transform_signed,
    expand_labels,
)
from ._filters import (
    black_tophat,
    grey_closing,
    grey_dilation,
    grey_erosion,
    grey_opening,
    maximum_filter,
    maximum_filter1d,
    minimum_filter,
    minimum_filter1d,
    morphological_gradient,
    morphological_laplace,
    white_tophat,
)
from ._labels import close_labels, erode_labels, fill_label_holes, open_labels
from ._objects import (
    find_objects,
    keep_largest,
    label,
    remove_small_holes,
    remove_small_objects,
    split_labels,
)
from ._ranks import median_filter, percentile_filter, rank_filter
from ._reconstruction import h_maxima, h_minima, reconstruction
from ._rolling_ball import rolling_ball
from ._structures import generate_binary_structure, iterate_structure
from ._watershed import watershed

__all__ = [
    "binary_closing",
    "binary_dilation",
    "binary_erosion",
    "binary_fill_holes",
    "binary_hit_or_miss",
    "binary_opening",
    "binary_propagation",
    "black_tophat",
    "close_labels",
    "distance_transform_edt",
    "distance_transform_labels",
    "distance_transform_signed",
    "erode_labels",
    "expand_labels",
    "fill_label_holes",
    "find_objects",
    "generate_binary_structure",
    "grey_closing",
    "grey_dilation",
    "grey_erosion",
    "grey_opening",
    "h_maxima",
    "h_minima",
    "iterate_structure",
    "keep_largest",
    "label",
    "maximum_filter",
    "maximum_filter1d",
    "median_filter",
    "minimum_filter",
    "minimum_filter1d",
    "morphological_gradient",
    "morphological_laplace",
    "open_labels",
    "percentile_filter",
    "rank_filter",
    "reconstruction",
    "remove_small_holes",
    "remove_small_objects",
    "rolling_ball",
    "split_labels",
    "watershed",
    "white_tophat",
]


def __getattr__(name: str) -> Any:
    if name.startswith("_") or not hasattr(scipy := import_extra("scipy.ndimage", "scipy"), name):
        raise AttributeError(f"neither stridewise.ndimage nor scipy.ndimage has the attribute {name!r}")
    return getattr(scipy, name)
