"""What is known of an operand: perhaps only part when a node is built, and all when it runs."""

import math

import numpy as np

from ...common.checks import Shape
from ...errors import InvalidArgumentError
from .._nodes import Output

Operand = Output | np.ndarray
MAX_RANK = 64  # NumPy's


def constant_of(operand: Operand) -> np.ndarray | None:
    if isinstance(operand, np.ndarray):
        return operand
    if operand._folded and operand._folded.is_known.all():
        return operand._folded.values
    return operand.node.attrs["value"] if operand.node.op_type == "Const" else None


def items_of(operand: Operand, count: int) -> Shape:
    """The `count` integers of a tensor, in row-major order, with None for those that are not known."""
    if (value := constant_of(operand)) is not None:
        return tuple(value.ravel().tolist())
    assert isinstance(operand, Output)
    if operand._folded is None:
        return (None,) * count
    return tuple(
        np.where(operand._folded.is_known, operand._folded.values.astype(object), np.array(None)).flat
    )


def is_known(shape: Shape | None) -> bool:
    return shape is not None and None not in shape


def length_of(name: str, vector: Operand) -> int | None:
    if vector.shape is not None and len(vector.shape) != 1:
        raise InvalidArgumentError(f"{name} has shape {vector.shape}; it must be a vector")
    return vector.shape[0] if vector.shape else None


def scalar_of(name: str, operand: Operand) -> int | None:
    if is_known(operand.shape) and math.prod(operand.shape or ()) != 1:
        raise InvalidArgumentError(f"{name} has shape {operand.shape}; it must be a single number")
    value = constant_of(operand)
    return None if value is None else value.item()


def entries_of(name: str, vector: Operand) -> Shape | None:
    """The integers of a short vector, such as a shape, with None for those that are not known."""
    length = length_of(name, vector)
    if length is not None and length > MAX_RANK:
        raise InvalidArgumentError(f"{name} has {length} entries; it can have at most {MAX_RANK}")
    return None if length is None else items_of(vector, length)
