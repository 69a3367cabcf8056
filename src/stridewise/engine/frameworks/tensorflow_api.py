"""TensorFlow's C API for plug-ins, through ctypes: defining ops, and giving them CPU kernels in Python."""

import ctypes
import struct
import sys
import threading
from collections.abc import Callable, Sequence
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path

import numpy as np
import tensorflow as tf

from ...common.checks import Shape
from ...common.dtypes import WINDOW_TYPES, bfloat16
from ...errors import InvalidArgumentError, NoExecutableMemoryError
from ...kernels.cpu.gate import Gate
from ...kernels.cpu.tensor_views import TensorViews
from ...runtime.memory import check_size
from ...runtime.pages import prefer_huge_pages
from .tensorflow_compat import forget_kernels, op_definition

Attr = str | bool | int | tuple[int, ...] | None
Allocate = Callable[[Shape, np.dtype], np.ndarray]  # gives the op's next output, to be filled
# It is called as `kernel(allocate, *inputs, **attrs)`. Attrs that only name a type are left out.
Kernel = Callable[..., None]

_LIBRARIES = {
    "darwin": "libtensorflow_framework.2.dylib",
    "win32": "python/_pywrap_tensorflow_common.dll",
}
# For each function: its result, and then its arguments.
_SIGNATURES = {
    "TF_NewStatus": (c_void_p,),
    "TF_DeleteStatus": (None, c_void_p),
    "TF_SetStatus": (None, c_void_p, c_int, c_char_p),
    "TF_GetCode": (c_int, c_void_p),
    "TF_Message": (c_char_p, c_void_p),
    "TF_DeleteBuffer": (None, c_void_p),
    "TF_NewOpDefinitionBuilder": (c_void_p, c_char_p),
    "TF_OpDefinitionBuilderAddInput": (None, c_void_p, c_char_p),
    "TF_OpDefinitionBuilderAddOutput": (None, c_void_p, c_char_p),
    "TF_OpDefinitionBuilderAddAttr": (None, c_void_p, c_char_p),
    "TF_OpDefinitionBuilderSetShapeInferenceFunction": (None, c_void_p, c_void_p),
    "TF_ShapeInferenceContextSetUnknownShape": (None, c_void_p, c_void_p),
    "TF_RegisterOpDefinition": (None, c_void_p, c_void_p),
    "TF_NewKernelBuilder": (c_void_p, c_char_p, c_char_p, c_void_p, c_void_p, c_void_p),
    "TF_KernelBuilder_TypeConstraint": (None, c_void_p, c_char_p, c_int, c_void_p),
    "TF_KernelBuilder_Priority": (None, c_void_p, c_int),
    "TF_RegisterKernelBuilder": (None, c_char_p, c_void_p, c_void_p),
    "TF_OpKernelConstruction_GetNodeDef": (c_void_p, c_void_p, c_void_p),
    "TF_OpKernelConstruction_Failure": (None, c_void_p, c_void_p),
    "TF_OpKernelContext_Failure": (None, c_void_p, c_void_p),
    "TF_NumInputs": (c_int, c_void_p),
    "TF_ExpectedOutputDataType": (c_int, c_void_p, c_int),
}
_CANCELLED = 1
_INVALID_ARGUMENT = 3
_RESOURCE_EXHAUSTED = 8
_UNIMPLEMENTED = 12
_INTERNAL = 13
_NUMPY_TYPES = {tf.as_dtype(dtype).as_datatype_enum: dtype for dtype in [*WINDOW_TYPES.others, bfloat16()]}


class _Buffer(ctypes.Structure):
    _fields_ = [("data", c_void_p), ("length", c_size_t)]


class _Failure(threading.local):
    """What the last kernel on this thread raised. An eager call raises it again, in place of a status."""

    error: BaseException | None = None


last_failure = _Failure()


class UnimplementedError(InvalidArgumentError):
    """An argument that TensorFlow's own kernel refuses with its error of that name."""


def _attr_value(attr: tf.compat.v1.AttrValue) -> Attr:
    kind = attr.WhichOneof("value")
    if kind == "s":
        return attr.s.decode()
    return tuple(attr.list.i) if kind == "list" else getattr(attr, kind)


class Api:
    """The C API of the TensorFlow in this process."""

    def __init__(self, path: Path) -> None:
        self._library = library = ctypes.PyDLL(str(path))  # its calls are too short to give up the GIL
        for name, (result, *arguments) in _SIGNATURES.items():
            function = getattr(library, name)
            function.restype = result
            function.argtypes = arguments
        self._kernels: dict[str, Kernel] = {}
        # TensorFlow holds each node's kernel as its id here. Equal nodes share one, so none is ever deleted.
        self._by_attrs: dict[tuple, tuple[Kernel, dict[str, Attr]]] = {}
        self._by_id: dict[int, tuple[Kernel, dict[str, Attr]]] = {}
        self._gate = Gate(
            closed=self._status(_CANCELLED, "Python is exiting, so Stridewise's kernels cannot run"),
            failed=self._status(_CANCELLED, "an exception stopped Stridewise's kernel"),
        )
        self._callbacks = (
            self._gate.guarded(self._create, 1, library.TF_OpKernelConstruction_Failure),
            self._gate.guarded(self._compute, 2, library.TF_OpKernelContext_Failure),
        )
        self._views = TensorViews(library, _NUMPY_TYPES)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))  # TensorFlow's threads outlive our modules

    def _checked(self, function: Callable[..., int], *arguments: object) -> int:
        """Call a function whose last argument is a status."""
        status = self._library.TF_NewStatus()
        try:
            result = function(*arguments, status)
            if code := self._library.TF_GetCode(status):
                message = self._library.TF_Message(status).decode()
                raise MemoryError(message) if code == _RESOURCE_EXHAUSTED else RuntimeError(message)
            return result
        finally:
            self._library.TF_DeleteStatus(status)

    def _status(self, code: int, message: str) -> int:
        status = self._library.TF_NewStatus()
        self._library.TF_SetStatus(status, code, message.encode(errors="replace"))
        return status

    def _fail(self, report: Callable[[int, int], None], context: int, error: BaseException) -> None:
        if isinstance(error, InvalidArgumentError):
            code = _UNIMPLEMENTED if isinstance(error, UnimplementedError) else _INVALID_ARGUMENT
            message = str(error)
        elif isinstance(error, MemoryError) or threading.current_thread() is not threading.main_thread():
            code = _RESOURCE_EXHAUSTED if isinstance(error, MemoryError) else _INTERNAL
            message = f"{type(error).__name__} in Stridewise: {error}"
        else:
            raise error  # a signal's handler may have raised it, so the gate raises it again after the op
        last_failure.error = error
        status = self._status(code, message)
        report(context, status)
        self._library.TF_DeleteStatus(status)

    def _create(self, context: int) -> int:
        try:
            address = self._checked(self._library.TF_OpKernelConstruction_GetNodeDef, context)
            buffer = _Buffer.from_address(address)
            node = tf.compat.v1.NodeDef.FromString(ctypes.string_at(buffer.data, buffer.length))
            self._library.TF_DeleteBuffer(address)
            names = [attr.name for attr in op_definition(node.op).attr if attr.type != "type"]
            attrs = {name: _attr_value(node.attr[name]) for name in names}
            bound = self._by_attrs.setdefault((node.op, *attrs.values()), (self._kernels[node.op], attrs))
            self._by_id[id(bound)] = bound
            return id(bound)
        except BaseException as error:
            self._fail(self._library.TF_OpKernelConstruction_Failure, context, error)
            return 0

    def _compute(self, bound: int, context: int) -> int:
        outputs: list[np.ndarray] = []

        def allocate(shape: Shape, dtype: np.dtype) -> np.ndarray:
            outputs.append(self._output(context, len(outputs), shape, dtype))
            return outputs[-1]

        try:
            kernel, attrs = self._by_id[bound]
            inputs = [self._input(context, index) for index in range(self._library.TF_NumInputs(context))]
            kernel(allocate, *inputs, **attrs)
        except BaseException as error:
            self._fail(self._library.TF_OpKernelContext_Failure, context, error)
        return 0

    def _input(self, context: int, index: int) -> np.ndarray:
        array = self._views.input(context, index)
        if array is None:
            raise InvalidArgumentError(f"input {index} must hold floats, integers or bools")
        return array

    def _output(self, context: int, index: int, shape: Shape, dtype: np.dtype) -> np.ndarray:
        number = self._library.TF_ExpectedOutputDataType(context, index)
        if _NUMPY_TYPES.get(number) != dtype:
            raise InvalidArgumentError(f"output {index} is {tf.as_dtype(number).name}; it must be {dtype}")
        nbytes = check_size(shape, dtype)
        sizes = struct.pack(f"{len(shape)}q", *shape)
        array = self._views.output(context, index, number, sizes, len(shape), nbytes)
        if array is None:
            raise MemoryError(f"TensorFlow cannot allocate an output of shape {shape} and dtype {dtype}")
        return prefer_huge_pages(array)

    def define_op(
        self, name: str, inputs: Sequence[str], outputs: Sequence[str], attrs: Sequence[str]
    ) -> bool:
        """Define an op whose outputs have unknown shapes, from specs such as "x: T". False if it exists."""
        if op_definition(name) is not None:  # a second definition would abort the process
            return False
        library = self._library
        builder = library.TF_NewOpDefinitionBuilder(name.encode())
        for kind, specs in (("Input", inputs), ("Output", outputs), ("Attr", attrs)):
            for spec in specs:
                getattr(library, f"TF_OpDefinitionBuilderAdd{kind}")(builder, spec.encode())
        unknown_shapes = library.TF_ShapeInferenceContextSetUnknownShape
        library.TF_OpDefinitionBuilderSetShapeInferenceFunction(builder, unknown_shapes)
        self._checked(library.TF_RegisterOpDefinition, builder)
        return True

    def register_kernel(self, op: str, kernel: Kernel, dtype: tf.DType | None = None) -> None:
        """Give an op a CPU kernel. With a `dtype`, it replaces TensorFlow's own where all types are that."""
        library = self._library
        self._kernels[op] = kernel
        builder = library.TF_NewKernelBuilder(op.encode(), b"CPU", *self._callbacks, None)
        if dtype is not None:
            for name in [attr.name.encode() for attr in op_definition(op).attr if attr.type == "type"]:
                self._checked(library.TF_KernelBuilder_TypeConstraint, builder, name, dtype.as_datatype_enum)
            library.TF_KernelBuilder_Priority(builder, 1)
        self._checked(library.TF_RegisterKernelBuilder, f"Stridewise{op}".encode(), builder)
        forget_kernels()  # or an op that has run keeps its old one


def _library_path() -> Path:
    return Path(tf.sysconfig.get_lib(), _LIBRARIES.get(sys.platform, "libtensorflow_framework.so.2"))


@cache
def load() -> Api:
    """The API. It raises OSError if TensorFlow's library is missing or incomplete, or no kernel can run."""
    try:
        return Api(_library_path())
    except (AttributeError, NoExecutableMemoryError) as error:
        raise OSError(str(error)) from error
