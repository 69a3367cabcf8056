"""Max pooling that also gives the index of each maximum, and the gradients that take those indices."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...arguments.tensorflow import index_type, pooling_from_attrs
from ...common.checks import Indices, check_shape
from ...common.dtypes import INT64
from ...engine.numpy.argmax import gather_by_argmax, pool_with_argmax, scatter_by_argmax
from ...geometry.windows import Window
from .._nodes import Node, Output, Spec
from .._op import Attrs, AttrSetter, Kernel, Result, merged
from .._operands import flag
from .._scope import Scope
from ._pools import _Pool
from ._searches import Text

WITH_BATCH = "include_batch_in_index"


@dataclass
class _ArgmaxGradAttrs(Attrs):
    include_batch_in_index_: bool = False


@dataclass
class _ArgmaxAttrs(_ArgmaxGradAttrs):
    Targmax_: DTypeLike = np.int64


class _ArgmaxPool(_Pool):
    _rank = 2
    _geometry = _Pool._required

    @classmethod
    def _window(cls, attrs: Mapping[str, Any], *shapes: Any) -> Window:
        return pooling_from_attrs(2, shapes[0], attrs["ksize"], attrs["strides"], attrs["padding"], "NHWC")

    @classmethod
    def _search_key(cls, node: Node) -> Hashable:
        """It shares no search: `argmax` carries the winners to the gradients."""
        return None


class MaxPoolWithArgmax(_ArgmaxPool):
    """`MaxPool` as `output`, and as `argmax` the indices that `raw_ops.MaxPoolWithArgmax` describes."""

    Attrs = _ArgmaxAttrs
    Targmax = AttrSetter()
    include_batch_in_index = AttrSetter()
    _inputs = {"input": "T"}
    _defaults = {"Targmax": INT64, WITH_BATCH: False}
    argmax = Result(1)

    def __init__(
        self,
        scope: Scope,
        input: Any,
        ksize: Indices,
        strides: Indices,
        padding: Text,
        attrs: _ArgmaxAttrs | None = None,
        *,
        Targmax: DTypeLike | None = None,
        include_batch_in_index: bool | None = None,
    ) -> None:
        optional = merged(_ArgmaxAttrs, attrs, Targmax=Targmax, include_batch_in_index=include_batch_in_index)
        self._build(scope, [input], ksize=ksize, strides=strides, padding=padding, **optional)

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> list[Spec]:  # type: ignore[override]
        attrs["Targmax"] = index_type("Targmax", attrs["Targmax"])
        attrs[WITH_BATCH] = flag(WITH_BATCH, attrs[WITH_BATCH])
        values = super()._infer(attrs, *inputs)
        return [values, Spec(attrs["Targmax"], values.shape)]

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        attrs = node.attrs
        return lambda x: pool_with_argmax(x, cls._window(attrs, x.shape), attrs[WITH_BATCH], attrs["Targmax"])


class _ArgmaxDerivative(_ArgmaxPool):
    Attrs = _ArgmaxGradAttrs
    include_batch_in_index = AttrSetter()
    _inputs = {"input": "T", "grad": "T", "argmax": "Targmax"}
    _defaults = {WITH_BATCH: False}

    def __init__(
        self,
        scope: Scope,
        input: Any,
        grad: Any,
        argmax: Any,
        ksize: Indices,
        strides: Indices,
        padding: Text,
        attrs: _ArgmaxGradAttrs | None = None,
        *,
        include_batch_in_index: bool | None = None,
    ) -> None:
        optional = merged(_ArgmaxGradAttrs, attrs, include_batch_in_index=include_batch_in_index)
        self._build(scope, [input, grad, argmax], ksize=ksize, strides=strides, padding=padding, **optional)

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> Spec:
        attrs[WITH_BATCH] = flag(WITH_BATCH, attrs[WITH_BATCH])
        spec = super()._infer(attrs, *inputs[:2])
        check_shape("argmax", inputs[2].shape, cls._shapes(attrs, inputs[0].shape)["output"], "the output's")
        return spec

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        apply = scatter_by_argmax if cls._result_like == "input" else gather_by_argmax

        def compute(x: np.ndarray, grad: np.ndarray, argmax: np.ndarray) -> np.ndarray:
            cls._check_rest(cls._shapes(node.attrs, x.shape), [grad])
            geometry = cls._window(node.attrs, x.shape).resolve(x.shape)
            return apply(grad, argmax, geometry, node.attrs[WITH_BATCH])

        return compute


class MaxPoolGradWithArgmax(_ArgmaxDerivative):
    """The gradient of `MaxPoolWithArgmax`: each entry of `grad` is added at its index in `argmax`."""

    _operand_like = "output"
    _result_like = "input"


class MaxPoolGradGradWithArgmax(_ArgmaxDerivative):
    """The entries of `grad`, which is shaped like `input`, at the indices in `argmax`."""

    _operand_like = "input"
