"""What is known of an operand: in part when a node is built, and wholly when it runs."""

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
    return operand.node.attrs["value"] if operand.node.op_type == "Const" else None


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
    value = constant_of(vector)
    if length is not None and length > MAX_RANK:
        raise InvalidArgumentError(f"{name} has {length} entries; it can have at most {MAX_RANK}")
    if value is not None:
        return tuple(value.tolist())
    assert isinstance(vector, Output)
    if vector.node.op_type == "Shape":
        return vector.node.inputs[0].shape
    if vector.node.op_type == "Pack":
        return tuple(scalar_of(name, entry) for entry in vector.node.inputs)
    return None if length is None else (None,) * length
