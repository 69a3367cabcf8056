"""Our kernels in place of TensorFlow's own, for its three dilation ops and MaxPool3DGrad on the CPU.

Such a kernel can neither decline a call nor be removed, so only dtypes that we serve in full are taken.
"""

import functools
from time import perf_counter
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ..arguments.tensorflow import dilation_from_attrs, pooling_from_attrs
from ..common.checks import Shape, check_shape, choice
from ..engine.frameworks import tensorflow_api
from ..engine.frameworks.tensorflow_api import Allocate, Kernel, UnimplementedError
from ..engine.numpy.gradients import near_gradient
from ..engine.numpy.tensorflow_rules import LOWEST, add_to_corners, dilate, dilation_gradient
from ..errors import InvalidArgumentError
from ..geometry.windows import Geometry
from ..runtime.caches import cached
from ._usage import SERVED, count

PerAxis = tuple[int, ...]  # an attr, which has an entry for the batch and the channels too


class _Windows(NamedTuple):
    """Where TensorFlow puts its windows. Unlike our API, it accepts empty filters and empty outputs."""

    output_shape: Shape
    paddings: tuple[int, ...]  # before each spatial axis


def _check_attr(name: str, values: PerAxis, rank: int, least: int) -> None:
    if len(values) != rank:
        raise InvalidArgumentError(f"{name} must have {rank} entries, got {list(values)}")
    if values[0] != 1 or values[-1] != 1:
        raise UnimplementedError(f"{name} must be 1 on the batch and channel axes, got {list(values)}")
    if min(values) < least:
        raise InvalidArgumentError(f"{name} must be at least {least}, got {list(values)}")


def _windows(shape: Shape, spans: list[int], strides: PerAxis, padding: str) -> _Windows:
    counts = []
    paddings = []
    for size, span, stride in zip(shape[1:-1], spans, strides[1:-1], strict=True):
        outputs = -(-size // stride) if padding == "SAME" else int((size - span + stride) / stride)
        if outputs < 0:
            raise InvalidArgumentError(f"a window that spans {spans} does not fit an input of shape {shape}")
        counts.append(outputs)
        paddings.append(max((outputs - 1) * stride + span - size, 0) // 2 if padding == "SAME" else 0)
    return _Windows((shape[0], *counts, shape[-1]), tuple(paddings))


@cached
def _dilation_windows(
    shape: Shape, filter_shape: Shape, strides: PerAxis, rates: PerAxis, padding: str
) -> _Windows:
    _check_attr("strides", strides, 4, least=1)
    _check_attr("rates", rates, 4, least=1)
    check_shape("input", shape, (None,) * 4, "an image's")
    check_shape("filter", filter_shape, (None, None, shape[3]), "an element's")
    spans = [(taps - 1) * rate + 1 for taps, rate in zip(filter_shape[:2], rates[1:3], strict=True)]
    return _windows(shape, spans, strides, padding)


@cached
def _geometry(shape: Shape, filter_shape: Shape, strides: PerAxis, rates: PerAxis, padding: str) -> Geometry:
    """Heights change with each step of training, so unlike a call of our API, this is looked up by shapes."""
    return dilation_from_attrs(shape, filter_shape, strides, rates, padding).resolve(shape)


def _dilation(
    allocate: Allocate, x: np.ndarray, heights: np.ndarray, *, strides: PerAxis, rates: PerAxis, padding: str
) -> None:
    form = (x.shape, heights.shape, strides, rates, padding)
    result = allocate(_dilation_windows(*form).output_shape, x.dtype)
    if result.size and heights.size:
        dilate(x, heights, _geometry(*form), result)
    else:
        result.fill(LOWEST[x.dtype])


def _dilation_gradient(
    allocate: Allocate,
    x: np.ndarray,
    heights: np.ndarray,
    grad: np.ndarray,
    *,
    for_filter: bool,
    strides: PerAxis,
    rates: PerAxis,
    padding: str,
) -> None:
    form = (x.shape, heights.shape, strides, rates, padding)
    windows = _dilation_windows(*form)
    check_shape("out_backprop", grad.shape, windows.output_shape, "the output's")
    result = allocate(heights.shape if for_filter else x.shape, x.dtype)
    if not (grad.size and result.size):
        result.fill(0)
    elif heights.size:
        dilation_gradient(x, heights, grad, _geometry(*form), result, for_element=for_filter)
    else:  # no window has a winner
        result.fill(0)
        add_to_corners(result, grad, np.ones(grad.shape, bool), strides[1:-1], windows.paddings)


def _max_pool_3d_grad(
    allocate: Allocate,
    x: np.ndarray,
    best: np.ndarray,
    grad: np.ndarray,
    *,
    ksize: PerAxis,
    strides: PerAxis,
    padding: str,
    data_format: str,
) -> None:
    choice("data_format", data_format, ["NDHWC"])  # TensorFlow takes no other on the CPU
    _check_attr("ksize", ksize, 5, least=0)
    _check_attr("strides", strides, 5, least=1)
    check_shape("orig_input", x.shape, (None,) * 5, "a volume's")
    shape = _windows(x.shape, list(ksize[1:-1]), strides, padding).output_shape
    check_shape("orig_output", best.shape, shape, "the output's")
    check_shape("grad", grad.shape, shape, "the output's")
    result = allocate(x.shape, grad.dtype)
    if not grad.size or 0 in ksize:
        return result.fill(0)
    window = pooling_from_attrs(3, x.shape, ksize, strides, padding, data_format)
    near_gradient(x, best, grad, window.resolve(x.shape), result)


# For each op: our kernel, and the dtypes that it takes over.
_KERNELS: dict[str, tuple[Kernel, list[tf.DType]]] = {
    "Dilation2D": (_dilation, [tf.float32, tf.float64]),
    "Dilation2DBackpropInput": (
        functools.partial(_dilation_gradient, for_filter=False),
        [tf.float32, tf.float64],
    ),
    "Dilation2DBackpropFilter": (
        functools.partial(_dilation_gradient, for_filter=True),
        [tf.float32, tf.float64],
    ),
    "MaxPool3DGrad": (_max_pool_3d_grad, [tf.float32]),
}


def _counted(op: str, kernel: Kernel) -> Kernel:
    name = f"tensorflow.raw_ops.{op}"

    def counted(*arguments: object, **attrs: object) -> None:
        start = perf_counter()
        kernel(*arguments, **attrs)
        count(name, SERVED, perf_counter() - start)

    return counted


def register() -> bool:
    """Give TensorFlow our kernels. It keeps its own if ours cannot run in it."""
    try:
        api = tensorflow_api.load()
    except OSError:
        return False
    for op, (kernel, dtypes) in _KERNELS.items():
        for dtype in dtypes:
            api.register_kernel(op, _counted(op, kernel), dtype)
    return True
