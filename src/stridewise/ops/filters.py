"""Same-size window filters over chosen axes of a plain array, in memory or in Dask, with SciPy's borders."""

import itertools
import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..geometry.windows import UNIT_AXIS, Axis, Geometry, Window
from . import chunked
from .arrays import contiguous
from .windows import forward_on

_MAX_CHANNELS = 64  # trailing items past this are better tiled, as a spatial axis


class Filter(NamedTuple):
    """A window on up to three axes, in rising order. `element` is as the kernels take it."""

    axes: tuple[int, ...]
    size: tuple[int, ...]
    before: tuple[int, ...]
    element: np.ndarray | None
    minimum: bool
    border: str
    cval: Any
    propagate_nan: bool

    def apply(self, x: Any, dtype: np.dtype, out: np.ndarray | None = None) -> Any:
        spans = [
            Axis(x.shape[a], x.shape[a], taps, 1, 1, b)
            for a, taps, b in zip(self.axes, self.size, self.before)
        ]
        if not chunked.is_dask(x):
            return _run(self, spans, dtype, x, out)

        def task_for(box: list[range]) -> tuple[Any, list[Any]]:
            region: list[Any] = list(box)
            parts = []
            for axis, span in zip(self.axes, spans):
                region[axis], part = _halo(span, box[axis], self.border)
                parts.append(part)
            return partial(_run, self, parts, dtype), [region]

        return chunked.from_regions(tuple(self), x.chunks, dtype, [x], task_for)


def _halo(axis: Axis, outputs: range, border: str) -> tuple[Any, Axis]:
    """The inputs that some outputs need, and the window on those alone."""
    if border in ("ignore", "constant") or not outputs:
        inputs = axis.inputs_of(outputs)
        return inputs, axis.crop(inputs, outputs)
    inputs = range(outputs.start - axis.before, outputs.stop - axis.before + axis.taps - 1)
    positions, size = np.arange(inputs.start, inputs.stop), axis.size
    if border == "nearest":
        return positions.clip(0, size - 1), axis.crop(inputs, outputs)
    period = {"wrap": size, "reflect": 2 * size, "mirror": max(2 * size - 2, 1)}[border]
    positions %= period
    return np.where(positions < size, positions, period - positions - (border == "reflect")), axis.crop(
        inputs, outputs
    )


def _run(
    filter: Filter, spans: list[Axis], dtype: np.dtype, x: np.ndarray, out: np.ndarray | None = None
) -> np.ndarray:
    """View `x` as [batch, up to three axes, channels]: neighbours without a window merge into one axis."""
    windowed = dict(zip(filter.axes, spans))
    shape = [windowed[axis].out if axis in windowed else size for axis, size in enumerate(x.shape)]
    bounds = [-1, *filter.axes, x.ndim]
    batch, *gaps = [math.prod(x.shape[a + 1 : b]) for a, b in itertools.pairwise(bounds)]
    axes = []
    for span, gap in zip(spans, gaps):
        axes += [span, UNIT_AXIS._replace(size=gap, out=gap)][: 1 + (gap != 1)]
    channels = 1
    if gaps and gaps[-1] != 1 and (gaps[-1] <= _MAX_CHANNELS or len(axes) > 3):
        channels = axes.pop().size
    if len(axes) > 3:
        last = tuple(range(x.ndim - len(spans), x.ndim))
        moved = _run(filter._replace(axes=last), spans, dtype, np.moveaxis(x, filter.axes, last))
        return contiguous(np.moveaxis(moved, last, filter.axes))
    axes = axes or [UNIT_AXIS]
    ones = (1,) * len(axes)
    window = Window(
        tuple(axis.taps for axis in axes),
        ones,
        ones,
        "SAME",
        propagate_nan=filter.propagate_nan,
        minimum=filter.minimum,
        border=filter.border,
        cval=filter.cval,
    )
    geometry = Geometry(window, batch, channels, tuple(axes))
    direct = out is not None and out.flags.c_contiguous and out.dtype == dtype
    target = out.reshape(geometry.output_shape) if direct and out is not None else None
    result = forward_on(contiguous(x).reshape(geometry.input_shape), filter.element, geometry, target, dtype)
    return out if direct and out is not None else result.reshape(shape)
