"""The values of the string options, as types."""

from typing import Literal

DataFormat = Literal["NWC", "NCW", "NHWC", "NCHW", "NDHWC", "NCDHW"]
ImageFormat = Literal["NHWC", "NCHW"]
VolumeFormat = Literal["NDHWC", "NCDHW"]
KerasFormat = Literal["channels_last", "channels_first"]

NamedPadding = Literal["SAME", "VALID", "same", "valid"]
PoolPadding = Literal["SAME", "VALID", "EXPLICIT"]
Mode = Literal[
    "reflect", "constant", "nearest", "mirror", "wrap", "grid-mirror", "grid-constant", "grid-wrap"
]

NanPolicy = Literal["propagate", "omit", "keep"]
Ties = Literal["first", "all"]
Method = Literal["dilation", "erosion"]
FittedOp = Literal["dilation", "erosion", "opening", "closing", "auto"]
Reduction = Literal["mean", "sum", "none"]
