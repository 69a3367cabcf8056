"""What pooling, dilation and their derivatives share. As in TensorFlow, NaN is skipped.

Each op finds the windows' winners, and then gives their values, or scatters or gathers at them. Within a run,
ops on the same windows share one search.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np

from ...arguments.elements import Convention, checked_element
from ...common.checks import Shape, check_shape, integers
from ...common.dtypes import BOOL, check_window_type
from ...engine.numpy.gradients import Winners
from ...errors import InvalidArgumentError
from ...geometry.windows import Window
from .._nodes import Node, Output, Spec
from .._op import Kernel, Op

Text = str | bytes
T = TypeVar("T")


class _WindowOp(Op):
    """An op that finds winners in its first inputs. A derivative scatters or gathers its last one there."""

    _search_input_count: ClassVar[int]  # the image, or the image and the filter
    _geometry: ClassVar[tuple[str, ...]]  # the attrs that define the windows
    # What the last input and the result are shaped like: "input", "filter" or "output".
    _operand_like: ClassVar[str | None] = None
    _result_like: ClassVar[str] = "output"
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
        for name, tensor in zip(list(cls._inputs)[cls._search_input_count :], rest, strict=False):
            kind = "output" if name == "orig_output" else str(cls._operand_like)
            check_shape(name, tensor.shape, shapes[kind], f"the {kind}'s")

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> Spec:
        for name, tensor in zip(cls._inputs, inputs, strict=False):
            check_window_type(name, tensor.dtype.name)
            if tensor.dtype == BOOL:
                raise InvalidArgumentError(f"{name} has dtype bool; it must be a number type")
        for name in cls._geometry:
            value = attrs[name]
            if name not in ("padding", "data_format"):
                attrs[name] = integers(name, value)
            elif isinstance(value, bytes):
                attrs[name] = value.decode(errors="replace")
        shapes = cls._shapes(attrs, *[tensor.shape for tensor in inputs[: cls._search_input_count]])
        cls._check_rest(shapes, inputs[cls._search_input_count :])
        return Spec(inputs[-1].dtype, shapes[cls._result_like])

    @classmethod
    def _split_inputs(cls, inputs: Sequence[T]) -> tuple[Sequence[T], Sequence[T]]:
        """The inputs of the search, and the rest."""
        return inputs[: cls._search_input_count], inputs[cls._search_input_count :]

    @classmethod
    def _search_key(cls, node: Node) -> Hashable:
        return cls._split_inputs(node.inputs)[0], *[node.attrs[name] for name in cls._geometry]

    @classmethod
    def _searcher(cls, node: Node, keep: bool = True) -> Kernel:
        def search(*arrays: np.ndarray) -> Winners:
            window = cls._window(node.attrs, *[array.shape for array in arrays])
            element = None
            if len(arrays) > 1:
                element = checked_element(arrays[1], arrays[0].dtype, Convention.TENSORFLOW, "filter")
            return Winners(arrays[0], element, window, keep)

        return search

    @classmethod
    def _kernel_after_search(cls, node: Node) -> Kernel:
        def use(search: Winners, *rest: np.ndarray) -> np.ndarray:
            if not rest:
                return search.values()
            geometry = search.geometry
            taps = (*geometry.window.size, geometry.channels)
            cls._check_rest(
                {"input": geometry.input_shape, "output": geometry.output_shape, "filter": taps}, rest
            )
            if cls._result_like == "output":
                return search.gather(rest[-1], element=cls._operand_like == "filter")
            if cls._result_like == "filter":
                return search.scatter_to_element(rest[-1])
            return search.scatter_to_input(rest[-1])

        return use

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        search = cls._searcher(node, keep=False)
        use = cls._kernel_after_search(node)

        def compute(*arrays: np.ndarray) -> np.ndarray:
            searched, rest = cls._split_inputs(arrays)
            return use(search(*searched), *rest)

        return compute
