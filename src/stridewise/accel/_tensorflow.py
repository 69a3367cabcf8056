"""Our kernels in place of TensorFlow's own, for its three dilation ops and MaxPool3DGrad on the CPU.

Such a kernel can neither decline a call nor be removed, so only dtypes that we serve in full are taken.
"""

import functools
import warnings
from collections.abc import Callable
from time import perf_counter

import numpy as np
import tensorflow as tf

from .. import raw_ops
from ..arguments.tensorflow import dilation_from_attrs, pooling_from_attrs
from ..common.checks import Shape, check_shape, choice
from ..engine.frameworks import tensorflow_api
from ..engine.frameworks.tensorflow_api import Allocate, Kernel
from ..engine.numpy.backend import NUMPY
from ..engine.numpy.gradients import near_gradient
from ..geometry.bounds import SMALL_ITEMS
from ._usage import tally_for

Steps = tuple[int, ...]


def _shape_without_windows(shape: Shape, spans: list[int], strides: Steps, padding: str) -> Shape | None:
    """The empty result that TensorFlow gives where a window just fails to fit. We would refuse that."""
    if padding != "VALID" or len(shape) != len(strides) or len(shape) != len(spans) + 2:
        return None
    counts = [
        int((size - span + stride) / stride) for size, span, stride in zip(shape[1:], spans, strides[1:])
    ]
    return (shape[0], *counts, shape[-1]) if min(counts) == 0 else None


def _dilation_shape(x: np.ndarray, heights: np.ndarray, strides: Steps, rates: Steps, padding: str) -> Shape:
    window = dilation_from_attrs(x.shape, heights.shape, strides, rates, "SAME")
    spans = [(taps - 1) * rate + 1 for taps, rate in zip(window.size, window.rates)]
    empty = _shape_without_windows(x.shape, spans, strides, padding)
    return empty or window._replace(padding=padding).resolve(x.shape).output_shape


def _fill(result: np.ndarray, op: Callable[..., np.ndarray], **arguments: object) -> None:
    if result.size <= SMALL_ITEMS:  # a copy is quicker than the checks of `out`
        result[...] = op(**arguments)
    else:
        op(out=result, **arguments)


def _dilation(allocate: Allocate, x: np.ndarray, heights: np.ndarray, **attrs: object) -> None:
    result = allocate(_dilation_shape(x, heights, **attrs), x.dtype)  # type: ignore[arg-type]
    if not result.size:
        return
    _fill(result, raw_ops.Dilation2D, input=x, filter=heights, **attrs)
    if result.min() == -np.inf:  # TensorFlow's search starts from the lowest finite number
        _, places = NUMPY.search_with_places(x, heights, dilation_from_attrs(x.shape, heights.shape, **attrs))
        result[(result == -np.inf) & (places >= 0)] = np.finfo(x.dtype).min


def _dilation_gradient(
    allocate: Allocate,
    x: np.ndarray,
    heights: np.ndarray,
    grad: np.ndarray,
    *,
    for_filter: bool,
    **attrs: object,
) -> None:
    check_shape("out_backprop", grad.shape, _dilation_shape(x, heights, **attrs), "the output's")  # type: ignore[arg-type]
    result = allocate(heights.shape if for_filter else x.shape, x.dtype)
    if not grad.size:
        return result.fill(0)
    op = raw_ops.Dilation2DBackpropFilter if for_filter else raw_ops.Dilation2DBackpropInput
    _fill(result, op, input=x, filter=heights, out_backprop=grad, **attrs)


def _max_pool_3d_grad(
    allocate: Allocate,
    x: np.ndarray,
    best: np.ndarray,
    grad: np.ndarray,
    *,
    ksize: Steps,
    strides: Steps,
    padding: str,
    data_format: str,
) -> None:
    choice("data_format", data_format, ["NDHWC"])  # TensorFlow takes no other on the CPU
    window = pooling_from_attrs(3, x.shape, ksize, strides, padding, data_format)
    empty = _shape_without_windows(x.shape, list(window.size), strides, padding)
    shape = empty or window.resolve(x.shape).output_shape
    check_shape("orig_output", best.shape, shape, "the output's")
    check_shape("grad", grad.shape, shape, "the output's")
    result = allocate(x.shape, grad.dtype)
    if not grad.size:
        return result.fill(0)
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
    tally = tally_for(f"tensorflow.raw_ops.{op}")

    def counted(*arguments: object, **attrs: object) -> None:
        start = perf_counter()
        kernel(*arguments, **attrs)
        tally.add_served(perf_counter() - start)

    return counted


@functools.cache
def _register_kernels() -> None:
    try:
        api = tensorflow_api.load()
    except OSError as error:
        warnings.warn(f"TensorFlow's C API was not found, so its own kernels stay: {error}", stacklevel=1)
        return
    for op, (kernel, dtypes) in _KERNELS.items():
        for dtype in dtypes:
            api.register_kernel(op, _counted(op, kernel), dtype)


def accelerate(module: str, min_items: int | None) -> None:
    _register_kernels()
