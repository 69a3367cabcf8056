"""Max pooling and its derivatives."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from ...arguments.tensorflow import pooling_from_attrs
from ...common.checks import Indices, Shape
from ...geometry.windows import Window
from .._op import Attrs, AttrSetter, merged
from .._scope import Scope
from ._searches import Text, _WindowOp


@dataclass
class _Pool2DAttrs(Attrs):
    data_format_: Text = "NHWC"
    explicit_paddings_: Indices = ()


@dataclass
class _Pool3DAttrs(Attrs):
    data_format_: Text = "NDHWC"


class _Pool(_WindowOp):
    _rank: ClassVar[int]
    _search_input_count = 1
    _required: ClassVar[tuple[str, ...]] = ("ksize", "strides", "padding")

    @classmethod
    def _window(cls, attrs: Mapping[str, Any], *shapes: Any) -> Window:
        return pooling_from_attrs(cls._rank, shapes[0], *[attrs[name] for name in cls._geometry])

    @classmethod
    def _shapes(cls, attrs: Mapping[str, Any], *shapes: Shape | None) -> dict[str, Shape]:
        shape = (None,) * (cls._rank + 2) if shapes[0] is None else shapes[0]
        return {"input": shape, "output": cls._window(attrs, shape).output_shape(shape)}


class _Pool2D(_Pool):
    Attrs = _Pool2DAttrs
    data_format = AttrSetter()
    explicit_paddings = AttrSetter()
    _rank = 2
    _defaults = merged(_Pool2DAttrs, None)
    _geometry = (*_Pool._required, *_defaults)


class _Pool3D(_Pool):
    Attrs = _Pool3DAttrs
    data_format = AttrSetter()
    _rank = 3
    _defaults = merged(_Pool3DAttrs, None)
    _geometry = (*_Pool._required, *_defaults)


class _Pool2DDerivative(_Pool2D):
    _inputs = {"orig_input": "T", "orig_output": "T", "grad": "T"}

    def __init__(
        self,
        scope: Scope,
        orig_input: Any,
        orig_output: Any,
        grad: Any,
        ksize: Indices,
        strides: Indices,
        padding: Text,
        attrs: _Pool2DAttrs | None = None,
        *,
        data_format: Text | None = None,
        explicit_paddings: Indices | None = None,
    ) -> None:
        optional = merged(_Pool2DAttrs, attrs, data_format=data_format, explicit_paddings=explicit_paddings)
        self._build(
            scope, [orig_input, orig_output, grad], ksize=ksize, strides=strides, padding=padding, **optional
        )


class MaxPool(_Pool2D):
    """2-D max pooling."""

    _inputs = {"input": "T"}
    _transposes = ("MaxPoolGrad",)

    def __init__(
        self,
        scope: Scope,
        input: Any,
        ksize: Indices,
        strides: Indices,
        padding: Text,
        attrs: _Pool2DAttrs | None = None,
        *,
        data_format: Text | None = None,
        explicit_paddings: Indices | None = None,
    ) -> None:
        optional = merged(_Pool2DAttrs, attrs, data_format=data_format, explicit_paddings=explicit_paddings)
        self._build(scope, [input], ksize=ksize, strides=strides, padding=padding, **optional)


class MaxPoolGrad(_Pool2DDerivative):
    """The gradient of the pool, which goes to each window's first maximum."""

    _operand_like = "output"
    _result_like = "input"
    _transposes = ("MaxPoolGradGrad",)


class MaxPoolGradGrad(_Pool2DDerivative):
    """For each window, the entry of `grad` at its first maximum."""

    _operand_like = "input"
    _transposes = ("MaxPoolGrad",)


class _Pool3DDerivative(_Pool3D):
    _inputs = {"orig_input": "T", "orig_output": "T", "grad": "T"}

    def __init__(
        self,
        scope: Scope,
        orig_input: Any,
        orig_output: Any,
        grad: Any,
        ksize: Indices,
        strides: Indices,
        padding: Text,
        attrs: _Pool3DAttrs | None = None,
        *,
        data_format: Text | None = None,
    ) -> None:
        optional = merged(_Pool3DAttrs, attrs, data_format=data_format)
        self._build(
            scope, [orig_input, orig_output, grad], ksize=ksize, strides=strides, padding=padding, **optional
        )


class MaxPool3D(_Pool3D):
    """3-D max pooling."""

    _inputs = {"input": "T"}
    _transposes = ("MaxPool3DGrad",)

    def __init__(
        self,
        scope: Scope,
        input: Any,
        ksize: Indices,
        strides: Indices,
        padding: Text,
        attrs: _Pool3DAttrs | None = None,
        *,
        data_format: Text | None = None,
    ) -> None:
        optional = merged(_Pool3DAttrs, attrs, data_format=data_format)
        self._build(scope, [input], ksize=ksize, strides=strides, padding=padding, **optional)


class MaxPool3DGrad(_Pool3DDerivative):
    """The gradient of the pool, which goes to each window's first maximum."""

    _inputs = {"orig_input": "TInput", "orig_output": "TInput", "grad": "T"}
    _operand_like = "output"
    _result_like = "input"
    _transposes = ("MaxPool3DGradGrad",)


class MaxPool3DGradGrad(_Pool3DDerivative):
    """For each window, the entry of `grad` at its first maximum."""

    _operand_like = "input"
    _transposes = ("MaxPool3DGrad",)
