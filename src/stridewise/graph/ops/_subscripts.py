"""Python's subscripts as the operands of a StridedSlice, tensors among them included."""

from typing import Any

from ...common.checks import check_shape
from ...common.dtypes import INT32, INT64
from ...errors import InvalidArgumentError
from ...geometry.slices import SliceSpec
from .._nodes import Output
from .._op import Op
from .._operands import INDEX_TYPES
from .._scope import Scope
from ._elementwise import Cast
from ._joining import Pack

_VECTORS = ("begin", "end", "strides")


def slice_operands(scope: Scope, index: object) -> tuple[list[Output | list[int]], dict[str, Any]]:
    """Begin, end and strides, and the masks. A vector that holds a tensor is packed in the graph."""
    tensors: dict[tuple[str, int], Output] = {}

    def plain(bound: object, vector: str, position: int) -> object:
        if not isinstance(bound, Output | Op):
            return bound
        tensor = tensors[vector, position] = scope.graph._find_output(bound)
        check_shape(f"the index {tensor.name!r}", tensor.shape, (), "a scalar's")
        if tensor.dtype not in INDEX_TYPES:
            raise InvalidArgumentError(
                f"the index {tensor.name!r} has dtype {tensor.dtype}; it must be int32 or int64"
            )
        return 1  # a placeholder that is valid as a begin, an end or a stride

    entries = [
        slice(*map(plain, (entry.start, entry.stop, entry.step), _VECTORS, [i] * 3))
        if isinstance(entry, slice)
        else plain(entry, "begin", i)
        for i, entry in enumerate(index if isinstance(index, tuple) else (index,))
    ]
    masks = SliceSpec.from_index(tuple(entries)).encode()
    vectors = {name: masks.pop(name) for name in _VECTORS}
    is_wide = any(abs(bound) >= 2**31 for vector in vectors.values() for bound in vector)
    dtype = INT64 if is_wide or any(tensor.dtype == INT64 for tensor in tensors.values()) else INT32
    for (name, position), tensor in tensors.items():
        vectors[name][position] = tensor if tensor.dtype == dtype else Cast(scope, tensor, dtype)
    packed = {name for name, _ in tensors}
    return [Pack(scope, items).output if name in packed else items for name, items in vectors.items()], masks
