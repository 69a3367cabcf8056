"""An op's operands as tensors of matching dtypes. Literals become Const nodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arguments.arrays import as_array, exactly
from ..common.checks import check_dtype, integers, show
from ..common.dtypes import BOOL, INT32, INT64, as_dtype, is_bfloat16, native
from ..errors import InvalidArgumentError
from ._nodes import OPS, RESOURCE, Input, Output, Site, type_name

FIXED_TYPES = {"resource": RESOURCE, "int32": INT32, "bool": BOOL}
INDEX_TYPES = (INT32, INT64)
# The attrs that hold the dtype of axes, sizes and bounds, on which a result's shape depends.
SHAPING_ATTRS = {
    *("Index", "index_type", "shape_type", "Taxis", "Tdim", "Tidx", "Tmultiples"),
    *("Tnumsegments", "Tpaddings", "Tperm", "Tshape", "int32"),
}
_INDEX_ATTRS = {*SHAPING_ATTRS, "Targmax", "Tindices"}


def checked_dtype(name: str, dtype: Any) -> np.dtype:
    try:
        result = native(as_dtype(dtype))
    except TypeError:
        result = None
    if (
        dtype is None
        or result is None
        or not (result.kind in "biufc" or is_bfloat16(result) or result == RESOURCE)
    ):
        raise InvalidArgumentError(f"{name} must be a number type or bool, got {show(dtype)}")
    return result


def flag(name: str, value: object) -> bool:
    """A bool attr. Text such as "false" would be true by Python's rule."""
    if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
        raise InvalidArgumentError(f"{name} must be True or False, got {show(value)}")
    return bool(value)


def literal(name: str, value: Any, dtype: np.dtype | None) -> np.ndarray:
    """A value as an array.

    As in TensorFlow, Python's floats are float32 and its ints int32, unless another input decides.
    """
    if dtype is None:
        array = as_array(name, value)
        dtype = array.dtype
        if not hasattr(value, "dtype") and not isinstance(value, memoryview):
            fits = dtype.kind == "i" and np.array_equal(array, array.astype(np.int32))
            dtype = np.dtype("i4" if fits else {"f": "f4", "c": "c8"}.get(dtype.kind, dtype))
    return exactly(name, value, checked_dtype(name, dtype))


def _index_literals(names: list[str], operands: list[Input], dtype: np.dtype | None) -> list[np.ndarray]:
    arrays = []
    for name, operand in zip(names, operands, strict=True):
        shape = np.shape(operand.value)
        entries = operand.value if len(shape) == 1 else np.array(operand.value, object).ravel().tolist()
        arrays.append(exactly(name, list(integers(name, entries)), INT64).reshape(shape))
    fits = all(np.array_equal(array, array.astype(np.int32)) for array in arrays)
    dtype = dtype or (INT32 if fits else INT64)
    return [
        exactly(name, array.tolist(), dtype).reshape(array.shape)
        for name, array in zip(names, arrays, strict=True)
    ]


def connect(
    signature: Sequence[tuple[str, str]],
    site: Site,
    given: Sequence[Any],
    attrs: dict[str, Any],
    passes_handles: bool,
) -> tuple[Output, ...]:
    """The inputs of a new node.

    `signature` has each input's name and the attr for its dtype. Those attrs are set in `attrs`.
    """
    operands = [Input(operand) for operand in given]
    inputs: list[Any] = [operand.output and site.graph._find_output(operand.output) for operand in operands]
    names = [name for name, _ in signature]
    type_attrs = [attr for _, attr in signature]
    for attr in dict.fromkeys(type_attrs):
        group = [i for i, type_attr in enumerate(type_attrs) if type_attr == attr]
        literals = [i for i in group if inputs[i] is None]
        dtype = FIXED_TYPES.get(attr, next((inputs[i].dtype for i in group if inputs[i]), None))
        if attr == "resource":
            if literals or inputs[0].dtype != RESOURCE:
                raise InvalidArgumentError(f"{names[0]} must be a variable's handle, such as a VarHandleOp")
        elif attr in _INDEX_ATTRS:
            if dtype is not None and dtype not in INDEX_TYPES:
                raise InvalidArgumentError(
                    f"{names[group[0]]} has dtype {dtype}; indices must be int32 or int64"
                )
            arrays = _index_literals([names[i] for i in literals], [operands[i] for i in literals], dtype)
            for i, array in zip(literals, arrays, strict=True):
                operands[i] = Input(array)
        elif dtype == RESOURCE and not passes_handles:
            raise InvalidArgumentError(
                f"{names[group[0]]} is a variable's handle; read it with ReadVariableOp"
            )
        elif type_attrs[0] == "resource" and inputs[0]._variable:
            dtype = inputs[0]._variable.dtype
        for i in sorted(literals, key=lambda i: not hasattr(operands[i].value, "dtype")):
            value = literal(names[i], operands[i].value, dtype)
            inputs[i] = OPS["Const"]._add_node(Site(site.graph, site.prefix), (), {"value": value}).outputs[0]
            dtype = inputs[i].dtype
        for i in group:
            if inputs[i].dtype != dtype:
                check_dtype(names[i], type_name(inputs[i].dtype), dtype)
        if attr not in FIXED_TYPES:
            attrs[attr] = dtype
    return tuple(inputs)
