"""The distance transform in TensorFlow: our op, or else the portable path."""

import numpy as np
import tensorflow as tf

from ..kernels import portable
from . import _ops
from ._backend import takes_kernels
from ._derivatives import no_gradient
from ._operands import TENSORFLOW, Operand
from ._tensors import shaped


def distances(mask: Operand, spacing: np.ndarray | Operand, channels_first: bool, signed: bool) -> Operand:
    shape = mask.tensor.shape
    on_kernels = takes_kernels(mask.tensor)
    if isinstance(spacing, np.ndarray) and (on_kernels or len(spacing) != 1):
        spacing = Operand(tf.constant(spacing))
    if isinstance(spacing, Operand) and on_kernels:
        inputs = [mask.tensor, spacing.tensor]
        return Operand(_ops.DISTANCES(inputs, [shape], channels_first=channels_first, signed=signed)[0])
    result = portable.distances(TENSORFLOW, TENSORFLOW.detach(mask), spacing, channels_first, signed)
    return Operand(shaped(result.tensor, shape))


no_gradient(_ops.DISTANCES)
