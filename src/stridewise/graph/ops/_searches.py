"""Max pooling, dilation and their derivatives. As in TensorFlow, NaN is skipped.

Each op is a search, then one use of it. A run whose ops search the same windows does so once.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ...arguments.elements import Convention, checked_element
from ...arguments.tensorflow import dilation_from_attrs, pooling_from_attrs
from ...checks import Indices, Shape, check_shape, integers
from ...dtypes import BOOL, check_window_type
from ...engine.gradients import Winners
from ...errors import InvalidArgumentError
from ...geometry.windows import Window
from .._nodes import OPS, Node, Output, Spec
from .._op import Attrs, Gradients, Kernel, Op, Result, merged
from .._scope import Scope
from ._arithmetic import zeros_like

Text = str | bytes


class _WindowOp(Op):
    """Its first `_searched` inputs are searched. The last one is then moved along the winners."""

    _searched: ClassVar[int]
    _geometry: ClassVar[tuple[str, ...]]  # the attrs that place the windows
    # What the last input and the result are shaped like: "input", "filter" or "output".
    _takes: ClassVar[str | None] = None
    _gives: ClassVar[str] = "output"
    # The ops that scatter to each searched input; for a derivative, the op that is its transpose.
    _transposes: ClassVar[tuple[str, ...]]

    @classmethod
    def _window(cls, attrs: Mapping[str, Any], *shapes: Any) -> Window:
        raise NotImplementedError

    @classmethod
    def _shapes(cls, attrs: Mapping[str, Any], *shapes: Shape | None) -> dict[str, Shape]:
        raise NotImplementedError

    @classmethod
    def _check_rest(cls, shapes: Mapping[str, Shape], rest: Any) -> None:
        for name, tensor in zip(list(cls._inputs)[cls._searched :], rest):
            kind = "output" if name == "orig_output" else str(cls._takes)
            check_shape(name, tensor.shape, shapes[kind], f"the {kind}'s")

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> Spec:
        for name, tensor in zip(cls._inputs, inputs):
            check_window_type(name, tensor.dtype.name)
            if tensor.dtype == BOOL:
                raise InvalidArgumentError(f"{name} has dtype bool; it must be a number type")
        for name in cls._geometry:
            value = attrs[name]
            if name not in ("padding", "data_format"):
                attrs[name] = integers(name, value)
            elif isinstance(value, bytes):
                attrs[name] = value.decode(errors="replace")
        shapes = cls._shapes(attrs, *[tensor.shape for tensor in inputs[: cls._searched]])
        cls._check_rest(shapes, inputs[cls._searched :])
        return Spec(inputs[-1].dtype, shapes[cls._gives])

    @classmethod
    def _search_key(cls, node: Node) -> Hashable:
        return node.inputs[: cls._searched], *[node.attrs[name] for name in cls._geometry]

    @classmethod
    def _searcher(cls, node: Node, keep: bool = True) -> Kernel:
        def search(*arrays: np.ndarray) -> Winners:
            window = cls._window(node.attrs, *[array.shape for array in arrays])
            element = (
                checked_element(arrays[1], arrays[0].dtype, Convention.TENSORFLOW, "filter")
                if len(arrays) > 1
                else None
            )
            return Winners(arrays[0], element, window, keep)

        return search

    @classmethod
    def _kernel_after_search(cls, node: Node) -> Kernel:
        def use(search: Winners, *rest: np.ndarray) -> np.ndarray:
            if not rest:
                return search.values()
            shapes = {"input": search.geometry.input_shape, "output": search.geometry.output_shape}
            cls._check_rest(
                {**shapes, "filter": (*search.geometry.window.size, search.geometry.channels)}, rest
            )
            if cls._gives == "output":
                return search.gather(rest[-1], element=cls._takes == "filter")
            return (search.scatter_to_element if cls._gives == "filter" else search.scatter_to_input)(
                rest[-1]
            )

        return use

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        search, use = cls._searcher(node, keep=False), cls._kernel_after_search(node)
        return lambda *arrays: use(search(*arrays[: cls._searched]), *arrays[cls._searched :])

    @classmethod
    def _gradient(cls, scope: Scope, node: Node, grad: Output) -> Gradients:
        def transposed(name: str) -> Op:
            # Every derivative takes two tensors before the one that it moves.
            op: Any = OPS[name]
            return op(
                scope,
                *(*node.inputs, *node.outputs)[:2],
                grad,
                **{attr: node.attrs[attr] for attr in cls._geometry},
            )

        rules = [lambda name=name: transposed(name) for name in cls._transposes]
        if cls._takes is None:
            return rules
        # Winners change in jumps, so a derivative does not vary with what was searched.
        return [*[lambda tensor=tensor: zeros_like(scope, tensor) for tensor in node.inputs[:2]], *rules]


@dataclass
class _Pool2DAttrs(Attrs):
    data_format_: Text = "NHWC"
    explicit_paddings_: Indices = ()

    def data_format(self, value: Text) -> "_Pool2DAttrs":
        return self._with(data_format=value)

    def explicit_paddings(self, value: Indices) -> "_Pool2DAttrs":
        return self._with(explicit_paddings=value)


@dataclass
class _Pool3DAttrs(Attrs):
    data_format_: Text = "NDHWC"

    def data_format(self, value: Text) -> "_Pool3DAttrs":
        return self._with(data_format=value)


class _Pool(_WindowOp):
    _rank: ClassVar[int]
    _searched, _required = 1, ("ksize", "strides", "padding")

    @classmethod
    def _window(cls, attrs: Mapping[str, Any], *shapes: Any) -> Window:
        return pooling_from_attrs(cls._rank, shapes[0], *[attrs[name] for name in cls._geometry])

    @classmethod
    def _shapes(cls, attrs: Mapping[str, Any], *shapes: Shape | None) -> dict[str, Shape]:
        shape = (None,) * (cls._rank + 2) if shapes[0] is None else shapes[0]
        return {"input": shape, "output": cls._window(attrs, shape).output_shape(shape)}


class _Pool2D(_Pool):
    Attrs = _Pool2DAttrs
    data_format = staticmethod(_Pool2DAttrs().data_format)
    explicit_paddings = staticmethod(_Pool2DAttrs().explicit_paddings)
    _rank, _defaults = 2, merged(_Pool2DAttrs, None)
    _geometry = (*_Pool._required, *_defaults)


class _Pool3D(_Pool):
    Attrs = _Pool3DAttrs
    data_format = staticmethod(_Pool3DAttrs().data_format)
    _rank, _defaults = 3, merged(_Pool3DAttrs, None)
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

    _inputs, _transposes = {"input": "T"}, ("MaxPoolGrad",)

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

    _takes, _gives, _transposes = "output", "input", ("MaxPoolGradGrad",)


class MaxPoolGradGrad(_Pool2DDerivative):
    """For each window, the entry of `grad` at its first maximum."""

    _takes, _transposes = "input", ("MaxPoolGrad",)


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

    _inputs, _transposes = {"input": "T"}, ("MaxPool3DGrad",)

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
    _takes, _gives, _transposes = "output", "input", ("MaxPool3DGradGrad",)


class MaxPool3DGradGrad(_Pool3DDerivative):
    """For each window, the entry of `grad` at its first maximum."""

    _takes, _transposes = "input", ("MaxPool3DGrad",)


class _Dilation(_WindowOp):
    _searched = 2
    _required = _geometry = ("strides", "rates", "padding")

    @classmethod
    def _window(cls, attrs: Mapping[str, Any], *shapes: Any) -> Window:
        return dilation_from_attrs(shapes[0], shapes[1], attrs["strides"], attrs["rates"], attrs["padding"])

    @classmethod
    def _shapes(cls, attrs: Mapping[str, Any], *shapes: Shape | None) -> dict[str, Shape]:
        shape, taps = ((None,) * rank if given is None else given for rank, given in zip((4, 3), shapes))
        window = cls._window(attrs, shape, (*[1 if size is None else size for size in taps[:2]], *taps[2:]))
        batch, spatial, channels = window.split(window.output_shape(shape))
        spatial = tuple(
            None if size is None and window.padding == "VALID" else out for size, out in zip(taps, spatial)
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
    _inputs, _takes = {"input": "T", "filter": "T", "out_backprop": "T"}, "output"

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

    _gives, _transposes = "input", ("Dilation2DGatherInput",)
    in_backprop = Result()


class Dilation2DBackpropFilter(_DilationBackprop):
    """The gradient of `Dilation2D` for its filter."""

    _gives, _transposes = "filter", ("Dilation2DGatherFilter",)
    filter_backprop = Result()


class _DilationGather(_DilationBackprop):
    """The second derivatives, which `gradients` builds and TensorFlow lacks."""

    _inputs, _in_tensorflow = {"input": "T", "filter": "T", "source": "T"}, False


class Dilation2DGatherInput(_DilationGather):
    _takes, _transposes = "input", ("Dilation2DBackpropInput",)


class Dilation2DGatherFilter(_DilationGather):
    _takes, _transposes = "filter", ("Dilation2DBackpropFilter",)
