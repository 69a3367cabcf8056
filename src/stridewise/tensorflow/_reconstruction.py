"""Reconstruction in TensorFlow. For a derivative, TensorFlow itself picks the values at their sources."""

import math
from functools import partial

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from ..arguments.reconstruction import spread_in_volumes
from ..engine.numpy.reconstruction import source_type
from ..kernels import portable
from . import _ops
from ._backend import takes_kernels
from ._derivatives import Tensors, gradient_of, pulled_back
from ._operands import TENSORFLOW, Operand
from ._tensors import is_recorded, known_shape, shaped


def _on_kernel(
    seed: tf.Tensor, mask: tf.Tensor, footprint: tf.Tensor, *, by_erosion: bool, with_sources: bool
) -> tf.Tensor:
    inputs = [tf.stop_gradient(seed), tf.stop_gradient(mask)] if with_sources else [seed, mask]
    shapes = [seed.shape, seed.shape if with_sources else (0,)]
    values, sources = _ops.RECONSTRUCTION(
        [*inputs, footprint], shapes, by_erosion=by_erosion, with_sources=with_sources
    )
    if not with_sources:
        return values
    operands = Operand(seed), Operand(mask), Operand(sources)
    picked = portable.from_sources(TENSORFLOW, *operands, seed.shape.rank - 2, math.nan)
    return shaped(picked.tensor, seed.shape)


def reconstruct(seed: Operand, mask: Operand, footprint: ArrayLike | None, by_erosion: bool) -> Operand:
    """Reconstruct channels-first images of one shape."""
    shape = known_shape("seed", seed.tensor)
    rank = len(shape) - 2
    spread = spread_in_volumes(rank, by_erosion, footprint)
    if takes_kernels(seed.tensor):
        taps = np.ones((3,) * rank, bool) if footprint is None else np.asarray(footprint) != 0
        inputs = seed.tensor, mask.tensor, tf.constant(taps)
        with_sources = seed.tensor.dtype.is_floating and is_recorded()
        return Operand(_on_kernel(*inputs, by_erosion=by_erosion, with_sources=with_sources))
    result = portable.differentiable_reconstruction(TENSORFLOW, seed, mask, spread, rank, source_type(shape))
    return Operand(shaped(result.tensor, shape))


@gradient_of(_ops.RECONSTRUCTION)
def _reconstruction_gradient(node: tf.Operation, grad: tf.Tensor | None, _: None) -> Tensors:
    """A node that was traced outside a tape has kept no sources, so they are found now."""
    if grad is None or not grad.dtype.is_floating:
        return [None, None, None]
    picked = partial(_on_kernel, by_erosion=bool(node.get_attr("by_erosion")), with_sources=True)
    return pulled_back(lambda *inputs: [picked(*inputs)], list(node.inputs), [grad])
