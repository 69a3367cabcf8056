"""Distances and reconstruction. For a derivative, TensorFlow itself picks the values at their sources."""

import math

import numpy as np
import tensorflow as tf

from ..checks import check_shape
from ..dtypes import FLOAT32
from ..engine.numpy.distances import distances
from ..engine.numpy.reconstruction import reconstruct_volumes, source_type
from ..geometry.metrics import Spacings
from ..geometry.spreads import Spread
from ..kernels import cpu, portable
from ._callbacks import call, may_be_derived, takes_kernels
from ._operands import TENSORFLOW, Operand
from ._tensors import known_shape, type_of


def measure(mask: tf.Tensor, spacings: Spacings) -> tf.Tensor:
    shape = known_shape("mask", mask)
    if not takes_kernels(mask):
        result = portable.distances(TENSORFLOW, Operand(tf.stop_gradient(mask)), spacings)
        return tf.ensure_shape(result.tensor, shape)
    return call(lambda x: [distances(x, spacings, FLOAT32)], [mask], (shape, FLOAT32))[0]


def reconstruct(seed: tf.Tensor, mask: tf.Tensor, spread: Spread) -> tf.Tensor:
    """Channels first, and of one shape."""
    shape = known_shape("seed", seed)
    rank, index_type, operands = len(shape) - 2, source_type(shape), (Operand(seed), Operand(mask))
    if not takes_kernels(seed):
        result = portable.differentiable_reconstruction(TENSORFLOW, *operands, spread, rank, index_type)
        return tf.ensure_shape(result.tensor, shape)
    needs_sources = seed.dtype.is_floating and may_be_derived()
    dtypes = [type_of(seed), index_type][: 1 + needs_sources]

    def kernel(seed: np.ndarray, mask: np.ndarray) -> list[np.ndarray]:
        check_shape("mask", mask.shape, seed.shape, "the seed's")
        results = [cpu.allocate(seed.shape, dtype) for dtype in dtypes]
        reconstruct_volumes(seed, mask, spread, rank, *results)
        return results[-1:]

    (found,) = call(kernel, [seed, mask], (shape, dtypes[-1]))
    if not needs_sources:
        return found
    picked = portable.from_sources(TENSORFLOW, *operands, Operand(found), rank, math.nan)
    return tf.ensure_shape(picked.tensor, shape)
