"""One class for each op. Building one adds a node to its scope's graph, and checks it at once."""

from typing import TYPE_CHECKING, NoReturn

from .._attributes import refuse_missing
from ._argmax import MaxPoolGradGradWithArgmax, MaxPoolGradWithArgmax, MaxPoolWithArgmax
from ._basics import Const, Identity, NoOp, Placeholder, Shape
from ._dense import BiasAdd, MatMul, Softmax
from ._dilations import Dilation2D, Dilation2DBackpropFilter, Dilation2DBackpropInput
from ._elementwise import (
    Add,
    AddN,
    AddV2,
    Cast,
    FloorDiv,
    FloorMod,
    Maximum,
    Minimum,
    Mul,
    Neg,
    RealDiv,
    Relu,
    Square,
    Sub,
    ZerosLike,
)
from ._indexing import BroadcastGradientArgs, GatherV2
from ._joining import ConcatV2, Pack
from ._pools import MaxPool, MaxPool3D, MaxPool3DGrad, MaxPool3DGradGrad, MaxPoolGrad, MaxPoolGradGrad
from ._pools_v2 import MaxPoolGradGradV2, MaxPoolGradV2, MaxPoolV2
from ._rearranging import BroadcastTo, ExpandDims, Fill, Pad, Reshape, ReverseV2, Squeeze, Tile, Transpose
from ._reductions import Mean, Prod, Sum
from ._slices import ResourceStridedSliceAssign, StridedSlice, StridedSliceGrad, TensorStridedSliceUpdate
from ._variables import (
    AssignAddVariableOp,
    AssignSubVariableOp,
    AssignVariableOp,
    ReadVariableOp,
    VarHandleOp,
    VarIsInitializedOp,
)

__all__ = [
    "Add",
    "AddN",
    "AddV2",
    "AssignAddVariableOp",
    "AssignSubVariableOp",
    "AssignVariableOp",
    "BiasAdd",
    "BroadcastGradientArgs",
    "BroadcastTo",
    "Cast",
    "ConcatV2",
    "Const",
    "Dilation2D",
    "Dilation2DBackpropFilter",
    "Dilation2DBackpropInput",
    "ExpandDims",
    "Fill",
    "FloorDiv",
    "FloorMod",
    "GatherV2",
    "Identity",
    "MatMul",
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
    "Maximum",
    "Mean",
    "Minimum",
    "Mul",
    "Neg",
    "NoOp",
    "Pack",
    "Pad",
    "Placeholder",
    "Prod",
    "ReadVariableOp",
    "RealDiv",
    "Relu",
    "Reshape",
    "ResourceStridedSliceAssign",
    "ReverseV2",
    "Shape",
    "Softmax",
    "Square",
    "Squeeze",
    "StridedSlice",
    "StridedSliceGrad",
    "Sub",
    "Sum",
    "TensorStridedSliceUpdate",
    "Tile",
    "Transpose",
    "VarHandleOp",
    "VarIsInitializedOp",
    "ZerosLike",
]


if not TYPE_CHECKING:  # or a type checker would accept every name

    def __getattr__(name: str) -> NoReturn:
        refuse_missing(f"module {__name__!r}", name, __all__)
