"""The functions of the NumPy API that take a Dask array and return one.

With a Dask array they refuse `out`, `return_indices` and a `temperature` above 0. Arguments are checked
before anything is computed. For any chunking the results equal those in memory, except that an element's
gradient agrees only to rounding.
"""

from .ops.mixing import max_plus_conv, min_plus_conv
from .ops.morphology import (
    black_hat,
    closing,
    dilation,
    dilation_grad_element,
    dilation_grad_input,
    erosion,
    erosion_grad_element,
    erosion_grad_input,
    morphological_gradient,
    opening,
    top_hat,
)
from .ops.pooling import max_pool, max_pool_grad
from .runtime.lazy import import_extra

import_extra("dask.array", "dask")

__all__ = [
    "black_hat",
    "closing",
    "dilation",
    "dilation_grad_element",
    "dilation_grad_input",
    "erosion",
    "erosion_grad_element",
    "erosion_grad_input",
    "max_plus_conv",
    "max_pool",
    "max_pool_grad",
    "min_plus_conv",
    "morphological_gradient",
    "opening",
    "top_hat",
]
