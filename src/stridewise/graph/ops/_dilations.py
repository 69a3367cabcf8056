"""Dilation and its derivatives."""

from collections.abc import Mapping
from typing import Any

from ...arguments.tensorflow import dilation_from_attrs
from ...common.checks import Indices, Shape
from ...geometry.windows import Window
from .._op import Result
from .._scope import Scope
from ._searches import Text, _WindowOp


class _Dilation(_WindowOp):
    _search_input_count = 2
    _required = _geometry = ("strides", "rates", "padding")

    @classmethod
    def _window(cls, attrs: Mapping[str, Any], *shapes: Any) -> Window:
        return dilation_from_attrs(shapes[0], shapes[1], attrs["strides"], attrs["rates"], attrs["padding"])

    @classmethod
    def _shapes(cls, attrs: Mapping[str, Any], *shapes: Shape | None) -> dict[str, Shape]:
        shape, taps = (
            (None,) * rank if given is None else given for rank, given in zip((4, 3), shapes, strict=True)
        )
        window = cls._window(attrs, shape, (*[1 if size is None else size for size in taps[:2]], *taps[2:]))
        batch, spatial, channels = window.split(window.output_shape(shape))
        spatial = tuple(
            None if size is None and window.padding == "VALID" else out
            for size, out in zip(taps[:2], spatial, strict=True)
        )
        channels = taps[2] if channels is None else channels
        return {
            "input": shape,
            "filter": (*taps[:2], channels),
            "output": window.join(batch, spatial, channels),
        }


class Dilation2D(_Dilation):
    """Grayscale dilation of `[batch, height, width, channels]` by heights `[height, width, channels]`."""

    _inputs = {"input": "T", "filter": "T"}
    _transposes = ("Dilation2DBackpropInput", "Dilation2DBackpropFilter")

    def __init__(
        self, scope: Scope, input: Any, filter: Any, strides: Indices, rates: Indices, padding: Text
    ) -> None:
        self._build(scope, [input, filter], strides=strides, rates=rates, padding=padding)


class _DilationBackprop(_Dilation):
    _inputs = {"input": "T", "filter": "T", "out_backprop": "T"}
    _operand_like = "output"

    def __init__(
        self,
        scope: Scope,
        input: Any,
        filter: Any,
        out_backprop: Any,
        strides: Indices,
        rates: Indices,
        padding: Text,
    ) -> None:
        self._build(scope, [input, filter, out_backprop], strides=strides, rates=rates, padding=padding)


class Dilation2DBackpropInput(_DilationBackprop):
    """The gradient of `Dilation2D` for its input."""

    _result_like = "input"
    _transposes = ("Dilation2DGatherInput",)
    in_backprop = Result()


class Dilation2DBackpropFilter(_DilationBackprop):
    """The gradient of `Dilation2D` for its filter."""

    _result_like = "filter"
    _transposes = ("Dilation2DGatherFilter",)
    filter_backprop = Result()


class _DilationGather(_DilationBackprop):
    """The second derivatives, which `gradients` builds and TensorFlow lacks."""

    _inputs = {"input": "T", "filter": "T", "source": "T"}


class Dilation2DGatherInput(_DilationGather):
    _operand_like = "input"
    _transposes = ("Dilation2DBackpropInput",)


class Dilation2DGatherFilter(_DilationGather):
    _operand_like = "filter"
    _transposes = ("Dilation2DBackpropFilter",)
