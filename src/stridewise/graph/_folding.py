"""Constant folding of small integer tensors, so that a computed shape or bound is known as it is built.

What is folded only informs shapes and gradients. A run computes these tensors like any others.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ..errors import InvalidArgumentError
from ._nodes import Folded, Node, Output
from ._operands import INDEX_TYPES

_MAX_ITEMS = 128  # the paddings of 64 axes
_ARITHMETIC = ("Add", "AddV2", "FloorDiv", "FloorMod", "Maximum", "Minimum", "Mul", "Neg", "Sub")
# The ops that only move items, and which of their inputs hold those. The others say where they go.
_MOVED_INPUTS = {
    **dict.fromkeys(("Cast", "ExpandDims", "GatherV2", "Identity", "Reshape", "ReverseV2"), slice(1)),
    **dict.fromkeys(("Slice", "Squeeze", "StridedSlice", "Tile", "Transpose", "Unpack"), slice(1)),
    "ConcatV2": slice(-1),
    **dict.fromkeys(("IdentityN", "Pack"), slice(None)),
    "Split": slice(1, None),
}


def _is_foldable(tensor: Output) -> bool:
    shape = tensor.shape
    if tensor.dtype not in INDEX_TYPES or shape is None or None in shape:
        return False
    return len(shape) <= 2 and math.prod(max(size, 1) for size in shape) <= _MAX_ITEMS


def _from_items(items: object, tensor: Output) -> Folded:
    """From nested sequences. None, or a size that the dtype cannot hold, becomes an unknown item."""
    array = np.broadcast_to(np.array(items, object), tensor.shape or ())
    limit = np.iinfo(tensor.dtype).max
    is_known = np.array([item is not None and item <= limit for item in array.flat], bool).reshape(
        array.shape
    )
    return Folded(np.where(is_known, array, 1).astype(tensor.dtype), is_known)


def _shape_op_result(node: Node, index: int) -> object:
    shape = node.inputs[index].shape
    if shape is None or node.op_type in ("Shape", "ShapeN"):
        return shape
    if node.op_type == "Rank":
        return len(shape)
    return None if None in shape else math.prod(shape)


def _computed(node: Node, kernel: Callable[..., object]) -> Sequence[Folded]:
    def run(arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        results = kernel(*arrays)
        return list(results) if isinstance(results, list | tuple) else [np.asarray(results)]

    operands = [source._folded or _from_items(None, source) for source in node.inputs]
    values = [operand.values for operand in operands]
    if all(operand.is_known.all() for operand in operands):
        return [Folded(result, np.ones(result.shape, bool)) for result in run(values)]
    if node.op_type in _ARITHMETIC:
        is_known = np.all(np.broadcast_arrays(*[operand.is_known for operand in operands]), axis=0)
        return [Folded(run(values)[0], np.asarray(is_known))]
    moved = range(len(operands))[_MOVED_INPUTS.get(node.op_type, slice(0))]
    if not all(i in moved or operand.is_known.all() for i, operand in enumerate(operands)):
        return []
    masks = [x.is_known.astype(x.values.dtype) if i in moved else x.values for i, x in enumerate(operands)]
    return [Folded(result, mask.astype(bool)) for result, mask in zip(run(values), run(masks), strict=True)]


def fold(node: Node, make_kernel: Callable[[], Callable[..., object]]) -> None:
    """Record on each output of a new node which of its items are known."""
    if not node.outputs or not all(map(_is_foldable, node.outputs)):
        return
    results: Sequence[Folded] = []
    if node.op_type == "Const":
        results = [Folded(node.attrs["value"], np.ones(node.attrs["value"].shape, bool))]
    elif node.op_type in ("Rank", "Shape", "ShapeN", "Size"):
        results = [_from_items(_shape_op_result(node, output.index), output) for output in node.outputs]
    elif all(map(_is_foldable, node.inputs)) and any(source._folded for source in node.inputs):
        try:
            with np.errstate(all="ignore"):
                results = _computed(node, make_kernel())
        except InvalidArgumentError:
            return  # such as a division by 0, which only a run that needs it reports
    for output, folded in zip(node.outputs, results, strict=False):  # there may be no results
        output._folded = folded if folded.is_known.any() or not folded.is_known.size else None
