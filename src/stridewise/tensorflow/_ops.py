"""Our TensorFlow ops: their definitions, and how a call becomes a node or an eager run.

SavedModels store these names, inputs and attrs, so none may change. An op's inputs are its record's operands,
and then its shapes; those and its attrs have the record's names. A pool's `element` is any tensor, and
`W` is the window's type of winners.
"""

import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from ..common.checks import Shape, sizes
from ..engine.frameworks import tensorflow_api
from ..engine.frameworks.tensorflow_api import last_failure
from ..engine.frameworks.tensorflow_compat import (
    execute_eagerly,
    is_recorded,
    keep_synchronous,
    keep_traces_apart,
    record_gradient,
)
from ..engine.primitives.base import Primitive, Tensors
from ..engine.primitives.distances import Distances
from ..engine.primitives.reconstruction import Reconstruction
from ..engine.primitives.scatter_gather import Gather, Scatter, WinnerIndices
from ..engine.primitives.searches import Composite, WindowMax
from ..engine.primitives.slices import Put, Take
from ..engine.primitives.soft import SoftGradients, SoftMax
from ..engine.primitives.stored import DECODERS, ENCODERS
from ._tensors import shaped

Attr: TypeAlias = str | bool | tf.DType
_SHAPE_INPUTS = ("input_shape", "result_shape")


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

    def __init__(
        self,
        name: str,
        kind: type[Primitive],
        inputs: str,
        outputs: str,
        attrs: str,
        implied: Callable[..., dict[str, object]] | None = None,  # the record's other attrs, from the inputs
    ) -> None:
        self.name = f"Stridewise{name}"
        self.kind = kind
        self._implied = implied
        specs = [text.split(", ") for text in (inputs, outputs, attrs)]
        input_types, output_types, attr_types = (dict(spec.split(": ") for spec in part) for part in specs)
        self._input_types = list(input_types.values())
        self._output_types = list(output_types.values())
        self._type_attrs = [name for name, kind in attr_types.items() if kind == "type"]
        self._shape_inputs = [name for name in input_types if name in _SHAPE_INPUTS]
        self._operand_count = len(input_types) - len(self._shape_inputs)
        self.plain_attrs = [name for name in attr_types if name not in self._type_attrs]
        self.output_count = len(self._output_types)
        self.is_new = API is not None and API.define_op(self.name, *specs)

    def read(self, inputs: Tensors, attrs: dict[str, Any]) -> tuple[Primitive, Tensors]:
        """The record and its operands, from a node's tensors or a kernel's arrays."""
        fields = {}
        for name, attr in attrs.items():
            value = attr.decode() if type(attr) is bytes else attr
            fields[name] = DECODERS[name](value) if name in DECODERS else value
        count = self._operand_count
        for name, shape in zip(self._shape_inputs, inputs[count:], strict=True):
            fields[name] = sizes(name, shape.tolist()) if type(shape) is np.ndarray else shape
        if self._implied:
            fields |= self._implied(*inputs)
        return self.kind(**fields), [*inputs[:count], *[None] * (len(self.kind.operands) - count)]

    def write(self, primitive: Primitive, operands: Tensors) -> tuple[list[tf.Tensor], dict[str, Attr]]:
        """The inputs and the attrs for a record."""
        fields = vars(primitive)
        inputs = [tf.constant(True) if x is None else x for x in operands[: self._operand_count]]
        inputs += map(fields.get, self._shape_inputs)
        attrs = {"W": tf.as_dtype(fields["window"].winner_type)} if "W" in self._output_types else {}
        for name in self.plain_attrs:
            attrs[name] = ENCODERS[name](fields[name]) if name in ENCODERS else fields[name]
        return inputs, attrs

    def __call__(
        self, inputs: Sequence[tf.Tensor], shapes: Sequence[Shape | None], **attrs: Attr
    ) -> list[tf.Tensor]:
        """The op's outputs. `shapes` says what a trace knows of them."""
        for name, tensor in zip(self._input_types, inputs, strict=True):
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
        if is_recorded():
            record_gradient(self.name, list(inputs), flat, outputs)
        return outputs if is_eager else [shaped(*pair) for pair in itertools.zip_longest(outputs, shapes)]

    def _execute(self, inputs: Sequence[tf.Tensor], attrs: tuple) -> list[tf.Tensor]:
        last_failure.error = None
        try:
            return execute_eagerly(self.name, self.output_count, inputs, attrs)
        except tf.errors.OpError:
            error = last_failure.error
            last_failure.error = None
            if error is None:
                raise
        raise error

    def _add_node(self, inputs: Sequence[tf.Tensor], attrs: dict[str, Attr]) -> tf.Operation:
        keep_synchronous()  # we can wait for an eager call to end, but not for a function
        keep_traces_apart()  # or XLA could be handed this trace later
        dtypes = [attrs.get(name) or tf.as_dtype(name) for name in self._output_types]
        values = {name: _attr_value(value) for name, value in attrs.items()}
        return tf.compat.v1.get_default_graph().create_op(self.name, list(inputs), dtypes, attrs=values)


def _attr_value(value: Attr) -> tf.compat.v1.AttrValue:
    if isinstance(value, tf.DType):
        return tf.compat.v1.AttrValue(type=value.as_datatype_enum)
    if isinstance(value, bool):
        return tf.compat.v1.AttrValue(b=value)
    return tf.compat.v1.AttrValue(s=value.encode())


OPS = [
    Op(
        "WindowValues",
        Composite,
        inputs="x: T, element: E",
        outputs="values: T",
        attrs="T: type, E: type, window: string, op: string",
    ),
    Op(
        "WindowMax",
        WindowMax,
        inputs="x: T, element: E",
        outputs="values: T, winners: W",
        attrs="T: type, E: type, W: type, window: string",
        implied=lambda x, element: {"with_winners": True},
    ),
    Op(
        "WinnerPlaces",
        WinnerIndices,
        inputs="winners: W, input_shape: int64",
        outputs="places: int64",
        attrs="W: type, window: string",
    ),
    Op(
        "Scatter",
        Scatter,
        inputs="grad: T, winners: W, input_shape: int64, result_shape: int64",
        outputs="sums: T",
        attrs="T: type, W: type, window: string, to_element: bool",
    ),
    Op(
        "Gather",
        Gather,
        inputs="source: T, winners: W, input_shape: int64",
        outputs="values: T",
        attrs="T: type, W: type, window: string, from_element: bool",
    ),
    Op(
        "SoftMax",
        SoftMax,
        inputs="x: T, element: T, temperature: S",
        outputs="values: T",
        attrs="T: type, S: type, window: string",
    ),
    Op(
        "SoftGradients",
        SoftGradients,
        inputs="x: T, element: T, temperature: S, grad: T",
        outputs="to_input: T, to_element: T, to_temperature: S",
        attrs="T: type, S: type, window: string",
    ),
    Op(
        "Distances",
        Distances,
        inputs="mask: T, spacing: double",
        outputs="distances: float",
        attrs="T: type, channels_first: bool, signed: bool",
    ),
    Op(
        "Reconstruction",
        Reconstruction,
        inputs="seed: T, mask: T, footprint: bool",
        outputs="values: T, sources: int64",
        attrs="T: type, by_erosion: bool, with_sources: bool",
        implied=lambda seed, mask, footprint: {"rank": len(seed.shape) - 2},
    ),
    Op(
        "StridedSlice",
        Take,
        inputs="x: T",
        outputs="values: T",
        attrs="T: type, spec: string",
    ),
    Op(
        "StridedSliceGrad",
        Put,
        inputs="grad: T, input_shape: int64",
        outputs="sums: T",
        attrs="T: type, spec: string",
    ),
]
