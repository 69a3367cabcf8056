"""Our TensorFlow ops: their definitions, and how a call becomes a node or an eager run.

SavedModels store these names, inputs and attrs, so none may change. A `window` is the text that
`engine.frameworks.windows.encode` gives, and a pool's `element` is any tensor, which is not read.
"""

import warnings
from collections.abc import Sequence
from typing import TypeAlias

import tensorflow as tf
from tensorflow.python.eager import context, execute

from ..common.checks import Shape
from ..engine.frameworks import tensorflow_api
from ..engine.frameworks.tensorflow_api import Kernel, last_failure
from ..engine.frameworks.tensorflow_context import keep_synchronous
from . import _kernels
from ._tensors import shaped

Attr: TypeAlias = str | bool | tf.DType


def _load_api() -> tensorflow_api.Api | None:
    try:
        return tensorflow_api.load()
    except OSError as error:
        message = f"Our kernels cannot run in TensorFlow, so its slower ops serve Stridewise's calls: {error}"
        warnings.warn(message, stacklevel=2)
        return None


API = _load_api()


class Op:
    """One op. Each of `inputs`, `outputs` and `attrs` lists specs such as "x: T", with commas between."""

    def __init__(self, name: str, kernel: Kernel, inputs: str, outputs: str, attrs: str) -> None:
        self.name = f"Stridewise{name}"
        specs = [text.split(", ") for text in (inputs, outputs, attrs)]
        self._input_types, self._output_types = ([spec.split(": ")[1] for spec in own] for own in specs[:2])
        self._type_attrs = [spec.split(": ")[0] for spec in specs[2] if spec.endswith(": type")]
        self.is_new = API is not None and API.define_op(self.name, *specs)
        if API is not None and self.is_new:
            API.register_kernel(self.name, kernel)

    def __call__(
        self, inputs: Sequence[tf.Tensor], shapes: Sequence[Shape | tf.TensorShape], **attrs: Attr
    ) -> list[tf.Tensor]:
        """The op's outputs. `shapes` says what a trace knows of them."""
        for name, tensor in zip(self._input_types, inputs):
            if name in self._type_attrs:
                attrs[name] = tensor.dtype
        plain = {name: getattr(value, "as_datatype_enum", value) for name, value in attrs.items()}
        flat = tuple([item for pair in plain.items() for item in pair])
        is_eager = tf.executing_eagerly()
        if is_eager:
            outputs = self._execute(inputs, flat)
        else:
            node = self._add_node(inputs, attrs)
            inputs = list(node.inputs)
            outputs = list(node.outputs)
        if execute.must_record_gradient():
            tf.__internal__.record_gradient(self.name, list(inputs), flat, outputs)
        return outputs if is_eager else list(map(shaped, outputs, shapes))

    def _execute(self, inputs: Sequence[tf.Tensor], attrs: tuple) -> list[tf.Tensor]:
        last_failure.error = None
        try:
            eager = context.context()
            outputs = execute.execute(self.name.encode(), len(self._output_types), inputs, attrs, eager)
            if eager.is_async():  # TensorFlow would wait for our kernel while it holds the GIL
                eager.executor.wait()
            return outputs
        except tf.errors.OpError:
            error = last_failure.error
            last_failure.error = None
            if error is None:
                raise
        raise error

    def _add_node(self, inputs: Sequence[tf.Tensor], attrs: dict[str, Attr]) -> tf.Operation:
        keep_synchronous()  # unlike an eager call, we cannot wait for a function's
        dtypes = [attrs.get(name) or tf.as_dtype(name) for name in self._output_types]
        values = {name: _attr_value(value) for name, value in attrs.items()}
        return tf.compat.v1.get_default_graph().create_op(self.name, list(inputs), dtypes, attrs=values)


def _attr_value(value: Attr) -> tf.compat.v1.AttrValue:
    if isinstance(value, tf.DType):
        return tf.compat.v1.AttrValue(type=value.as_datatype_enum)
    if isinstance(value, bool):
        return tf.compat.v1.AttrValue(b=value)
    return tf.compat.v1.AttrValue(s=value.encode())


WINDOW_VALUES = Op(
    "WindowValues",
    _kernels.window_values,
    inputs="x: T, element: E",
    outputs="values: T",
    attrs="T: type, E: type, window: string, op: string",
)
WINDOW_MAX = Op(
    "WindowMax",
    _kernels.window_max,
    inputs="x: T, element: E",
    outputs="values: T, winners: W",
    attrs="T: type, E: type, W: type, window: string",
)
WINNER_PLACES = Op(
    "WinnerPlaces",
    _kernels.winner_places,
    inputs="winners: W, input_shape: int64",
    outputs="places: int64",
    attrs="W: type, window: string",
)
SCATTER = Op(
    "Scatter",
    _kernels.scatter,
    inputs="grad: T, winners: W, input_shape: int64, result_shape: int64",
    outputs="sums: T",
    attrs="T: type, W: type, window: string, to_element: bool",
)
GATHER = Op(
    "Gather",
    _kernels.gather,
    inputs="source: T, winners: W, input_shape: int64",
    outputs="values: T",
    attrs="T: type, W: type, window: string, from_element: bool",
)
SOFT_MAX = Op(
    "SoftMax",
    _kernels.soft_max,
    inputs="x: T, element: T, temperature: S",
    outputs="values: T",
    attrs="T: type, S: type, window: string",
)
SOFT_GRADIENTS = Op(
    "SoftGradients",
    _kernels.soft_gradients,
    inputs="x: T, element: T, temperature: S, grad: T",
    outputs="to_input: T, to_element: T, to_temperature: S",
    attrs="T: type, S: type, window: string",
)
DISTANCES = Op(
    "Distances",
    _kernels.distances,
    inputs="mask: T, spacing: double",
    outputs="distances: float",
    attrs="T: type, channels_first: bool, signed: bool",
)
RECONSTRUCTION = Op(
    "Reconstruction",
    _kernels.reconstruction,
    inputs="seed: T, mask: T, footprint: bool",
    outputs="values: T, sources: int64",
    attrs="T: type, by_erosion: bool, with_sources: bool",
)
STRIDED_SLICE = Op(
    "StridedSlice",
    _kernels.strided_slice,
    inputs="x: T",
    outputs="values: T",
    attrs="T: type, spec: string",
)
STRIDED_SLICE_GRAD = Op(
    "StridedSliceGrad",
    _kernels.strided_slice_grad,
    inputs="grad: T, input_shape: int64",
    outputs="sums: T",
    attrs="T: type, spec: string",
)
