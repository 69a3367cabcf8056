"""2-D max pooling and its derivatives, with `ksize` and `strides` as tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arguments.tensorflow import pooling_from_attrs
from ...common.checks import Shape, check_shape, integers
from ...engine.numpy.gradients import Winners
from ...geometry.windows import Window
from .._nodes import Node, Output, Spec
from .._op import Attrs, AttrSetter, Kernel, merged
from .._scope import Scope
from ._known import constant_of
from ._pools import _Pool
from ._searches import T, Text

_WINDOW_INPUTS = {"ksize": "int32", "strides": "int32"}


@dataclass
class _PoolV2Attrs(Attrs):
    data_format_: Text = "NHWC"


class _PoolV2(_Pool):
    Attrs = _PoolV2Attrs
    data_format = AttrSetter()
    _rank = 2
    _required = ("padding",)
    _defaults = merged(_PoolV2Attrs, None)
    _geometry = ("padding", "data_format")

    @classmethod
    def _window(cls, attrs: Mapping[str, Any], *shapes: Any) -> Window:
        ksize, strides = [integers(name, attrs[name]) for name in _WINDOW_INPUTS]
        return pooling_from_attrs(2, shapes[0], ksize, strides, attrs["padding"], attrs["data_format"])

    @classmethod
    def _shapes(cls, attrs: Mapping[str, Any], *shapes: Shape | None) -> dict[str, Shape]:
        if all(attrs[name] is not None for name in _WINDOW_INPUTS):
            return super()._shapes(attrs, *shapes)
        shape = (None,) * 4 if shapes[0] is None else shapes[0]
        window = cls._window({**attrs, **dict.fromkeys(_WINDOW_INPUTS, (1,) * 4)}, shape)
        batch, _, channels = window.split(shape)
        return {"input": shape, "output": window.join(batch, (None, None), channels)}

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> Spec:
        for name, vector in zip(_WINDOW_INPUTS, inputs[-2:], strict=True):
            check_shape(name, vector.shape, (4,), "this")
        known = {**attrs, **dict(zip(_WINDOW_INPUTS, map(constant_of, inputs[-2:]), strict=True))}
        spec = super()._infer(known, *inputs[:-2])
        attrs.update({name: known[name] for name in cls._geometry})
        return spec

    @classmethod
    def _split_inputs(cls, inputs: Sequence[T]) -> tuple[Sequence[T], Sequence[T]]:
        return (inputs[0], *inputs[-2:]), inputs[1:-2]

    @classmethod
    def _searcher(cls, node: Node, keep: bool = True) -> Kernel:
        def search(x: np.ndarray, ksize: np.ndarray, strides: np.ndarray) -> Winners:
            attrs = {**node.attrs, "ksize": ksize, "strides": strides}
            return Winners(x, None, cls._window(attrs, x.shape), keep)

        return search


class MaxPoolV2(_PoolV2):
    """`MaxPool`, where `ksize` and `strides` are int32 tensors of four entries."""

    _inputs = {"input": "T", **_WINDOW_INPUTS}
    _transposes = ("MaxPoolGradV2",)

    def __init__(
        self,
        scope: Scope,
        input: Any,
        ksize: Any,
        strides: Any,
        padding: Text,
        attrs: _PoolV2Attrs | None = None,
        *,
        data_format: Text | None = None,
    ) -> None:
        optional = merged(_PoolV2Attrs, attrs, data_format=data_format)
        self._build(scope, [input, ksize, strides], padding=padding, **optional)


class _PoolV2Derivative(_PoolV2):
    _inputs = {"orig_input": "T", "orig_output": "T", "grad": "T", **_WINDOW_INPUTS}

    def __init__(
        self,
        scope: Scope,
        orig_input: Any,
        orig_output: Any,
        grad: Any,
        ksize: Any,
        strides: Any,
        padding: Text,
        attrs: _PoolV2Attrs | None = None,
        *,
        data_format: Text | None = None,
    ) -> None:
        optional = merged(_PoolV2Attrs, attrs, data_format=data_format)
        self._build(scope, [orig_input, orig_output, grad, ksize, strides], padding=padding, **optional)


class MaxPoolGradV2(_PoolV2Derivative):
    """The gradient of `MaxPoolV2`: each entry of `grad` goes to its window's first maximum."""

    _operand_like = "output"
    _result_like = "input"
    _transposes = ("MaxPoolGradGradV2",)


class MaxPoolGradGradV2(_PoolV2Derivative):
    """For each window of `MaxPoolV2`, the entry of `grad` (shaped like the input) at its first maximum."""

    _operand_like = "input"
    _transposes = ("MaxPoolGradV2",)
