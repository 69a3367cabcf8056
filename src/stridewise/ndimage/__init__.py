"""`scipy.ndimage`'s grey morphology and scikit-image's rolling ball, for NumPy and Dask arrays.

Geometry, borders, `footprint` and `structure` are SciPy's. Integers saturate where SciPy wraps,
and a window that holds a NaN gives NaN, unless `nan_policy="omit"`.
"""

from ._filters import (
    black_tophat,
    grey_closing,
    grey_dilation,
    grey_erosion,
    grey_opening,
    maximum_filter,
    minimum_filter,
    morphological_gradient,
    white_tophat,
)
from ._rolling_ball import rolling_ball

__all__ = [
    "black_tophat",
    "grey_closing",
    "grey_dilation",
    "grey_erosion",
    "grey_opening",
    "maximum_filter",
    "minimum_filter",
    "morphological_gradient",
    "rolling_ball",
    "white_tophat",
]
