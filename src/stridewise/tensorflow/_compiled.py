"""A window op off the CPU, as one call that XLA compiles. Op by op, it would take hundreds of launches."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ..engine.frameworks.calls import Result
from ..engine.frameworks.tensorflow_compat import eager_mode, is_recorded, stop_recording
from ..engine.recipes import Recipe
from ._operands import Operand

# It takes a recipe, the image, the element, the temperature, and whether indices are wanted.
WindowOp = Callable[[Recipe, Operand, Operand | None, Operand | None, bool], Result]
_KEPT_FUNCTIONS = 256


@functools.cache
def has_xla(device_type: str) -> bool:
    """Found by trying: a plug-in's GPU has no compiler, and CUDA's needs a library for `exp`."""
    with tf.init_scope(), eager_mode(), tf.device(f"/device:{device_type}:0"):
        try:
            tf.function(lambda x: tf.exp(x), jit_compile=True, autograph=False)(tf.constant([0.0])).numpy()
        except tf.errors.OpError:
            return False
    return True


class _Footprint(NamedTuple):
    """A static footprint. It is a constant of the compiled call, so its absent taps cost nothing."""

    shape: tuple[int, ...]
    items: bytes

    def operand(self) -> Operand:
        return Operand(tf.constant(np.frombuffer(self.items, bool).reshape(self.shape)))


@functools.lru_cache(_KEPT_FUNCTIONS)
def _function(
    run: WindowOp,
    recipe: Recipe,
    footprint: _Footprint | None,
    with_indices: bool,
    is_differentiated: bool,
    specs: tuple[tuple[str, tf.TensorSpec], ...],
) -> Callable[..., Result]:
    def window_op(*tensors: tf.Tensor) -> Result:
        given = {name: Operand(tensor) for (name, _), tensor in zip(specs, tensors, strict=True)}
        element = given.get("element") if footprint is None else footprint.operand()
        # Under a tape the op runs as a formula, which keeps its winners for the gradient.
        with tf.GradientTape(watch_accessed_variables=False) if is_differentiated else stop_recording():
            results = run(recipe, given["x"], element, given.get("temperature"), with_indices)
        return tf.nest.map_structure(lambda result: result.tensor, results)

    return tf.function(window_op, [spec for _, spec in specs], jit_compile=True, autograph=False)


def compiled_call(
    run: WindowOp,
    recipe: Recipe,
    x: Operand,
    element: Operand | None,
    temperature: Operand | None,
    with_indices: bool,
) -> Result:
    """`run`, compiled by XLA. TensorFlow differentiates the call, and compiles its derivatives too."""
    footprint = None
    is_flat = element is not None and element.tensor.dtype == tf.bool
    if element is not None and is_flat and (known := tf.get_static_value(element.tensor)) is not None:
        footprint = _Footprint(known.shape, known.tobytes())
        element = None
    operands = {"x": x, "element": element, "temperature": temperature}
    tensors = {name: operand.tensor for name, operand in operands.items() if operand is not None}
    specs = tuple((name, tf.TensorSpec(tensor.shape, tensor.dtype)) for name, tensor in tensors.items())
    results = _function(run, recipe, footprint, with_indices, is_recorded(), specs)(*tensors.values())
    if not (tf.executing_eagerly() or is_recorded()):  # or freezing the graph would lose their shapes
        results = tf.nest.map_structure(lambda result: tf.ensure_shape(result, result.shape), results)
    return tf.nest.map_structure(Operand, results)
