"""Differentiable slicing, pooling and morphology for PyTorch, on the CPU and on CUDA."""

# ruff: noqa: E402
from ..errors import _import_extra

_import_extra("torch", "torch")

from ._functions import (
    black_hat,
    closing,
    dilation,
    distance_transform,
    erosion,
    max_pool,
    morphological_gradient,
    opening,
    reconstruction,
    strided_slice,
    strided_slice_update,
    top_hat,
)
from ._layers import (
    Closing1d,
    Closing2d,
    Closing3d,
    Dilation1d,
    Dilation2d,
    Dilation3d,
    Erosion1d,
    Erosion2d,
    Erosion3d,
    MaxPool1d,
    MaxPool2d,
    MaxPool3d,
    Opening1d,
    Opening2d,
    Opening3d,
)
from ._topology import ClDiceLoss, soft_skeleton

__all__ = [
    "ClDiceLoss",
    "Closing1d",
    "Closing2d",
    "Closing3d",
    "Dilation1d",
    "Dilation2d",
    "Dilation3d",
    "Erosion1d",
    "Erosion2d",
    "Erosion3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "Opening1d",
    "Opening2d",
    "Opening3d",
    "black_hat",
    "closing",
    "dilation",
    "distance_transform",
    "erosion",
    "max_pool",
    "morphological_gradient",
    "opening",
    "reconstruction",
    "soft_skeleton",
    "strided_slice",
    "strided_slice_update",
    "top_hat",
]
