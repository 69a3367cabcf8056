"""Which backend serves a call: our ops, or TensorFlow's own."""

from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow as tf

from ..common.dtypes import FLOATS
from ..engine.frameworks.portable import FrameworkOps, PortableBackend
from ..engine.frameworks.tensorflow_compat import (
    is_in_xla,
    is_recorded,
    saved_traces_kept_apart,
    variable_creators,
)
from ..engine.primitives.routes import WinnerPlaces
from ..engine.primitives.searches import WindowMax, composite_for
from ..engine.primitives.soft import SoftMax
from ..engine.recipes import Recipe, recipe_for
from ..geometry.windows import Window
from ..runtime.exporting import add_trace_context, uses_framework_ops
from ._binder import bind
from ._operands import TENSORFLOW, Operand
from ._ops import API


class _Kernels(PortableBackend):
    """The backend over our ops. Outside a tape no winners are kept, and a gradient searches again."""

    def at_once(self, recipe: Recipe, x: Operand, element: Operand | None, dtype: np.dtype) -> Operand | None:
        return None if dtype in FLOATS and is_recorded() else bind(composite_for(recipe), x, element)[0]

    def search(self, x: Operand, element: Operand | None, window: Window, dtype: np.dtype) -> Operand:
        step = recipe_for("erosion" if window.minimum else "dilation", window)
        values = self.at_once(step, x, element, dtype)
        return bind(WindowMax(window, True), x, element)[0] if values is None else values

    def search_with_places(
        self, x: Operand, element: Operand | None, window: Window
    ) -> tuple[Operand, Operand]:
        values, winners = bind(WindowMax(window, True), x, element)
        return values, bind(WinnerPlaces(window, tf.shape(x.tensor, tf.int64)), winners)[0]

    def soft_search(
        self, x: Operand, element: Operand | None, window: Window, temperature: Operand
    ) -> Operand:
        heights = tf.constant(True) if element is None else element.tensor
        if heights.dtype == tf.bool:
            heights = tf.math.log(tf.cast(heights, x.tensor.dtype))
        return bind(SoftMax(window), x, Operand(heights), temperature)[0]


_KERNELS = _Kernels(TENSORFLOW)
_OWN_OPS = FrameworkOps(TENSORFLOW)


def _mark_of_framework_ops(next_creator: Callable[..., tf.Variable], **options: object) -> tf.Variable:
    """A variable creator that changes nothing. A strategy hands a thread's creators on to its replicas."""
    return next_creator(**options)


add_trace_context(partial(tf.variable_creator_scope, _mark_of_framework_ops))
add_trace_context(saved_traces_kept_apart, joins_open=True)


def _is_replica_of_framework_ops() -> bool:
    return tf.distribute.has_strategy() and _mark_of_framework_ops in variable_creators()


def takes_kernels(x: tf.Tensor) -> bool:
    """Whether an op on `x` is ours. It is not for an export, under XLA, or on another device than the CPU."""
    if API is None or uses_framework_ops() or _is_replica_of_framework_ops():
        return False
    if tf.executing_eagerly():
        return "CPU:" in x.device
    if is_in_xla():
        return False
    device = tf.DeviceSpec.from_string(tf.identity(x).device).device_type
    return device == "CPU" if device else not tf.config.get_visible_devices("GPU")


def backend_for(x: tf.Tensor) -> PortableBackend:
    return _KERNELS if takes_kernels(x) else _OWN_OPS
