"""Which backend serves a call: our ops, or TensorFlow's own."""

from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow as tf

from ..common.dtypes import FLOATS
from ..engine.frameworks.portable import FrameworkOps, PortableBackend
from ..engine.frameworks.tensorflow_compat import (
    is_converting_to_onnx,
    is_in_dataset,
    is_in_xla,
    is_recorded,
    is_saving,
    saved_ops_checked,
    traces_kept_apart,
    variable_creators,
)
from ..engine.primitives.scatter_gather import WinnerIndices
from ..engine.primitives.searches import WindowMax, composite_for
from ..engine.primitives.soft import SoftMax
from ..engine.recipes import Recipe, recipe_for
from ..geometry.windows import Window
from ..runtime.exporting import add_trace_context, uses_framework_ops
from ._binder import bind
from ._compiled import has_xla
from ._operands import TENSORFLOW, Operand
from ._ops import API


class _Kernels(PortableBackend):
    """The backend over our ops. Outside a tape no winners are kept, and a gradient searches again."""

    def fused(self, recipe: Recipe, x: Operand, element: Operand | None, dtype: np.dtype) -> Operand | None:
        return None if dtype in FLOATS and is_recorded() else bind(composite_for(recipe), x, element)[0]

    def search(self, x: Operand, element: Operand | None, window: Window, dtype: np.dtype) -> Operand:
        step = recipe_for("erosion" if window.minimum else "dilation", window)
        values = self.fused(step, x, element, dtype)
        return bind(WindowMax(window, True), x, element)[0] if values is None else values

    def search_with_indices(
        self, x: Operand, element: Operand | None, window: Window
    ) -> tuple[Operand, Operand]:
        values, winners = bind(WindowMax(window, True), x, element)
        return values, bind(WinnerIndices(window, tf.shape(x.tensor, tf.int64)), winners)[0]

    def soft_search(
        self, x: Operand, element: Operand | None, window: Window, temperature: Operand
    ) -> Operand:
        heights = tf.constant(True) if element is None else element.tensor
        if heights.dtype == tf.bool:
            heights = tf.math.log(tf.cast(heights, x.tensor.dtype))
        return bind(SoftMax(window), x, Operand(heights), temperature)[0]


_KERNELS = _Kernels(TENSORFLOW)
_FRAMEWORK_OPS = FrameworkOps(TENSORFLOW)


def _mark_of_framework_ops(next_creator: Callable[..., tf.Variable], **options: object) -> tf.Variable:
    """A variable creator that changes nothing. A strategy hands a thread's creators on to its replicas."""
    return next_creator(**options)


add_trace_context(partial(tf.variable_creator_scope, _mark_of_framework_ops))
add_trace_context(traces_kept_apart, joins_open=True)
add_trace_context(saved_ops_checked, joins_open=True)


def _is_replica_of_framework_ops() -> bool:
    return tf.distribute.has_strategy() and _mark_of_framework_ops in variable_creators()


def _needs_plain_ops() -> bool:
    """Whether the ops go to an export or to XLA, whatever the device."""
    if uses_framework_ops() or _is_replica_of_framework_ops():
        return True
    return not tf.executing_eagerly() and (is_in_xla() or is_converting_to_onnx())


def _device_type(x: tf.Tensor) -> str:
    """The kind of device that an op on `x` will run on."""
    if tf.executing_eagerly():
        return "CPU" if "CPU:" in x.device else tf.DeviceSpec.from_string(x.device).device_type
    if placed := tf.DeviceSpec.from_string(tf.identity(x).device).device_type:
        return "CPU" if placed == "CPU" or is_in_dataset() else placed
    return "GPU" if tf.config.get_visible_devices("GPU") and not is_in_dataset() else "CPU"


def takes_kernels(x: tf.Tensor) -> bool:
    """Whether an op on `x` is ours. It is TensorFlow's in an export, under XLA, and off the CPU."""
    return API is not None and not _needs_plain_ops() and _device_type(x) == "CPU"


def takes_compiled_call(x: tf.Tensor) -> bool:
    """Whether XLA should fuse the ops on `x`. Not in a saved model, which may be served without XLA."""
    if _needs_plain_ops() or is_saving():
        return False
    device_type = _device_type(x)
    return device_type != "CPU" and has_xla(device_type)


def backend_for(x: tf.Tensor) -> PortableBackend:
    return _KERNELS if takes_kernels(x) else _FRAMEWORK_OPS
