"""Differentiable slicing, pooling and morphology for TensorFlow. Geometry arguments are static."""

# ruff: noqa: E402
from ..runtime.lazy import import_extra

import_extra("tensorflow", "tensorflow")

from . import nn
from ._functions import (
    black_hat,
    closing,
    dilation,
    distance_transform,
    erosion,
    max_plus_conv,
    max_pool,
    max_unpool,
    min_plus_conv,
    morphological_gradient,
    opening,
    reconstruction,
    soft_skeleton,
    strided_slice,
    strided_slice_update,
    top_hat,
)

__all__ = [
    "black_hat",
    "closing",
    "dilation",
    "distance_transform",
    "erosion",
    "max_plus_conv",
    "max_pool",
    "max_unpool",
    "min_plus_conv",
    "morphological_gradient",
    "nn",
    "opening",
    "reconstruction",
    "soft_skeleton",
    "strided_slice",
    "strided_slice_update",
    "top_hat",
]
