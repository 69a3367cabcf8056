"""Decides whether TensorFlow gets our kernels. It can neither remove one, nor choose for each call."""

import functools

import tensorflow as tf

from ..engine.frameworks import tensorflow_compat
from ..runtime.forking import delaying_forks

_waiting: list[tensorflow_compat.AtStart] = []


@functools.cache
def _register_if_safe() -> None:
    # Our kernels win by their priority, which would also draw an op from any other device to the CPU.
    has_only_cpus = all(device.device_type == "CPU" for device in tf.config.get_visible_devices())
    if not has_only_cpus or tensorflow_compat.has_started_asynchronously():
        return
    with delaying_forks():
        from . import _tensorflow_kernels
    if _tensorflow_kernels.register():
        tensorflow_compat.keep_synchronous()


def accelerate(module: str, min_items: int | None) -> None:
    # Listing the devices any earlier would hide a plug-in that loads late, and fix CUDA_VISIBLE_DEVICES.
    _waiting.append(tensorflow_compat.AtStart(_register_if_safe))


def restore() -> None:
    while _waiting:
        _waiting.pop().cancel()
