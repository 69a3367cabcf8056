"""The names and keywords of `tf.raw_ops`, on NumPy arrays.

As in TensorFlow, NaN is skipped, a filter is always heights, and `name` changes no result. The pools'
gradients find the maxima in `orig_input`, and read only the shape of `orig_output`, unless `ties="all"`.
"""

from ._argmax import MaxPoolGradGradWithArgmax, MaxPoolGradWithArgmax, MaxPoolWithArgmax
from ._dilations import Dilation2D, Dilation2DBackpropFilter, Dilation2DBackpropInput
from ._pools import (
    MaxPool,
    MaxPool3D,
    MaxPool3DGrad,
    MaxPool3DGradGrad,
    MaxPoolGrad,
    MaxPoolGradGrad,
    MaxPoolGradGradV2,
    MaxPoolGradV2,
    MaxPoolV2,
)
from ._slices import ResourceStridedSliceAssign, StridedSlice, StridedSliceGrad, TensorStridedSliceUpdate

__all__ = [
    "Dilation2D",
    "Dilation2DBackpropFilter",
    "Dilation2DBackpropInput",
    "MaxPool",
    "MaxPool3D",
    "MaxPool3DGrad",
    "MaxPool3DGradGrad",
    "MaxPoolGrad",
    "MaxPoolGradGrad",
    "MaxPoolGradGradV2",
    "MaxPoolGradGradWithArgmax",
    "MaxPoolGradV2",
    "MaxPoolGradWithArgmax",
    "MaxPoolV2",
    "MaxPoolWithArgmax",
    "ResourceStridedSliceAssign",
    "StridedSlice",
    "StridedSliceGrad",
    "TensorStridedSliceUpdate",
]
