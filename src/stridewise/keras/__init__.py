"""Keras 3 layers with a learnable structuring element, on TensorFlow, JAX and PyTorch.

Import this module before loading a `.keras` file that holds one.
"""

# ruff: noqa: E402
from ..runtime.lazy import import_extra

import_extra("keras", "keras")

from ._layers import (
    Closing1D,
    Closing2D,
    Closing3D,
    Dilation1D,
    Dilation2D,
    Dilation3D,
    Erosion1D,
    Erosion2D,
    Erosion3D,
    MaxPlusConv1D,
    MaxPlusConv2D,
    MaxPlusConv3D,
    Opening1D,
    Opening2D,
    Opening3D,
)

__all__ = [
    "Closing1D",
    "Closing2D",
    "Closing3D",
    "Dilation1D",
    "Dilation2D",
    "Dilation3D",
    "Erosion1D",
    "Erosion2D",
    "Erosion3D",
    "MaxPlusConv1D",
    "MaxPlusConv2D",
    "MaxPlusConv3D",
    "Opening1D",
    "Opening2D",
    "Opening3D",
]
