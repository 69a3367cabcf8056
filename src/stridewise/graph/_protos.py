"""Attr values to and from TensorFlow's messages, through the classes that TensorBoard publishes."""

import math
from typing import Any

import numpy as np

from ..common.dtypes import HALVES, as_dtype
from ..errors import InvalidArgumentError
from ._nodes import RESOURCE

# Before this version of the format, a placeholder's empty shape meant any shape.
FIRST_WITH_SCALAR_PLACEHOLDERS = 22
# The numbers of TensorFlow's DataType, and the field in which a TensorProto lists such values.
_TYPES: dict[int, tuple[str | np.dtype, str]] = {
    1: ("float32", "float_val"),
    2: ("float64", "double_val"),
    3: ("int32", "int_val"),
    4: ("uint8", "int_val"),
    5: ("int16", "int_val"),
    6: ("int8", "int_val"),
    8: ("complex64", "scomplex_val"),
    9: ("int64", "int64_val"),
    10: ("bool", "bool_val"),
    14: ("bfloat16", "half_val"),
    17: ("uint16", "int_val"),
    18: ("complex128", "dcomplex_val"),
    19: ("float16", "half_val"),
    20: (RESOURCE, ""),
    22: ("uint32", "uint32_val"),
    23: ("uint64", "uint64_val"),
}
_NUMBERS = {str(dtype): number for number, (dtype, _) in _TYPES.items()}


def _dtype(number: int) -> np.dtype:
    if number not in _TYPES:
        raise InvalidArgumentError(f"DataType {number} is not supported; only numbers and bool are")
    return as_dtype(_TYPES[number][0])


def type_in(proto: Any, attr: str) -> np.dtype | None:
    """The dtype in a node's attr, if it has one that we know."""
    is_known = attr in proto.attr and proto.attr[attr].type in _TYPES
    return _dtype(proto.attr[attr].type) if is_known else None


def _read_shape(proto: Any) -> Any:
    return None if proto.unknown_rank else tuple(None if dim.size == -1 else dim.size for dim in proto.dim)


def _write_shape(proto: Any, shape: Any) -> None:
    proto.SetInParent()
    proto.unknown_rank = shape is None
    for size in shape or ():
        proto.dim.add(size=-1 if size is None else size)


def tensor_bytes(proto: Any) -> int:
    """A tensor's size in memory. A repeated value is stored once, so a small file can hold a huge one."""
    sizes = [max(dim.size, 1) for dim in proto.tensor_shape.dim[:64]]
    dtype = _dtype(proto.dtype) if proto.dtype in _TYPES else RESOURCE
    return math.prod(sizes) * dtype.itemsize


def _read_tensor(proto: Any) -> np.ndarray:
    dtype = _dtype(proto.dtype)
    shape = _read_shape(proto.tensor_shape)
    if (
        dtype == RESOURCE
        or shape is None
        or len(shape) > 64
        or any(size is None or size < 0 for size in shape)
    ):
        raise InvalidArgumentError(f"a constant must be numbers of a known shape, got shape {shape}")
    count = math.prod(shape)
    content = proto.tensor_content
    listed = list(getattr(proto, _TYPES[proto.dtype][1]))
    parts = 2 if dtype.kind == "c" else 1  # of each number
    if len(content) not in (0, count * dtype.itemsize) or len(listed) > count * parts or len(listed) % parts:
        raise InvalidArgumentError(f"a constant's data does not fit its shape {shape} and dtype {dtype}")
    if content:
        values = np.frombuffer(content, dtype)
    elif dtype in HALVES:
        values = np.array(listed, np.int64).astype(np.uint16).view(dtype)
    elif dtype.kind == "c":
        values = np.array(listed, f"f{dtype.itemsize // 2}").view(dtype)
    else:
        values = np.array(listed, np.uint64 if dtype == np.uint64 else None).astype(dtype)
    result = np.zeros(count, dtype)
    result[: len(values)] = values
    if len(values):
        result[len(values) :] = values[-1]  # a short list ends in its last value, repeated
    return result.reshape(shape)


def read_attr(proto: Any) -> Any:
    kind = proto.WhichOneof("value")
    readers: dict[str, Any] = {
        "i": int,
        "b": bool,
        "s": lambda text: text.decode(errors="replace"),
        "type": _dtype,
        "shape": _read_shape,
        "tensor": _read_tensor,
        "list": lambda values: tuple(values.i),
    }
    if kind not in readers:
        raise InvalidArgumentError(f"an attr of kind {kind} is not supported")
    return readers[kind](getattr(proto, kind))


def write_attr(proto: Any, name: str, value: Any) -> None:
    dtype = value if isinstance(value, np.dtype) else getattr(value, "dtype", None)
    if dtype is not None and str(dtype) not in _NUMBERS:
        raise InvalidArgumentError(f"a GraphDef has no dtype {dtype}")
    if name == "shape":
        _write_shape(proto.shape, value)
    elif isinstance(value, np.dtype):
        proto.type = _NUMBERS[str(value)]
    elif isinstance(value, np.ndarray):
        proto.tensor.dtype = _NUMBERS[str(value.dtype)]
        proto.tensor.tensor_content = value.tobytes()
        _write_shape(proto.tensor.tensor_shape, value.shape)
    elif isinstance(value, tuple):
        proto.list.SetInParent()
        proto.list.i.extend(entry for entry in value if isinstance(entry, int))
        proto.list.type.extend(_NUMBERS[str(entry)] for entry in value if isinstance(entry, np.dtype))
    elif isinstance(value, str):
        proto.s = value.encode()
    else:
        setattr(proto, "b" if isinstance(value, bool) else "i", value)
