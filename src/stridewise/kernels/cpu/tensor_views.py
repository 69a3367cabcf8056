"""The tensors of a TensorFlow kernel as NumPy arrays, each in one native call.

Through ctypes a tensor takes a dozen calls, which cost more than a small op. Python would also drop what a
signal's handler raises in a `__del__`, so a capsule frees the tensor once its last view has gone.
"""

import ctypes
from collections.abc import Mapping

import numpy as np

from .jit import language as kl
from .jit.foreign import WORD_BYTES, call_c, call_python, numpy_api
from .jit.kernels import functions
from .jit.language import Value, Variable

_ARRAY_TYPE, _NEW_FROM_DESCR, _SET_BASE_OBJECT = 2, 94, 282  # indices in NumPy's C API
_WRITEABLE = 0x400
_C_INT = 2**32 - 1  # the bits of a result that is an int


class TensorViews:
    """`dtypes` has NumPy's dtype for each of TensorFlow's type numbers that is to be viewed.

    `input(context, index)` gives None for a tensor of any other type. `output(context, index, type number,
    sizes as int64, rank, bytes)` allocates one, and gives None if that fails.
    """

    def __init__(self, library: ctypes.CDLL, dtypes: Mapping[int, np.dtype]) -> None:
        self._library = library
        self._dtypes = dict(dtypes)

        def delete(capsule: Value) -> None:
            call_c(library.TF_DeleteTensor, call_python("PyCapsule_GetPointer", capsule, 0))

        def view_input(context: Value, index: Value) -> Value:
            status = call_c(library.TF_NewStatus)
            handle = call_python("PyMem_RawCalloc", 1, WORD_BYTES)
            call_c(library.TF_GetInput, context, index, handle, status)
            tensor = kl.words_at(handle)[0]
            call_python("PyMem_RawFree", handle)
            call_c(library.TF_DeleteStatus, status)
            return self._view(tensor)

        def view_output(
            context: Value, index: Value, number: Value, sizes: Value, rank: Value, nbytes: Value
        ) -> Value:
            status = call_c(library.TF_NewStatus)
            tensor = call_c(library.TF_AllocateOutput, context, index, number, sizes, rank, nbytes, status)
            call_c(library.TF_DeleteStatus, status)
            return self._view(tensor)

        self._destructor = functions([delete])
        self._code = functions([view_input, view_output])
        word = ctypes.c_void_p
        self.input = ctypes.PYFUNCTYPE(ctypes.py_object, word, word)(self._code.addresses[0])
        self.output = ctypes.PYFUNCTYPE(ctypes.py_object, *[word] * 6)(self._code.addresses[1])

    def _view(self, tensor: Value) -> Value:
        """A new reference to an array that owns the tensor, or to None. It is null if NumPy has raised."""
        dtype = Variable(0)
        with kl.when(~tensor.equals(0)):
            tensor_type = call_c(self._library.TF_TensorType, tensor) & _C_INT
            for number, candidate in self._dtypes.items():
                dtype.set(kl.select(tensor_type.equals(number), id(candidate), dtype))
        result = Variable(id(None))
        with kl.when(dtype.equals(0)):
            call_c(self._library.TF_DeleteTensor, tensor)
            call_python("Py_IncRef", result)
        with kl.when(~dtype.equals(0)):
            result.set(self._new_array(tensor, dtype))
            with kl.when(result.equals(0)):
                call_c(self._library.TF_DeleteTensor, tensor)
            with kl.when(~result.equals(0)):
                owner = call_python("PyCapsule_New", tensor, 0, self._destructor.addresses[0])
                kl.call(kl.constant(numpy_api(_SET_BASE_OBJECT)), result, owner)
        return result.now()

    def _new_array(self, tensor: Value, dtype: Value) -> Value:
        rank = call_c(self._library.TF_NumDims, tensor) & _C_INT
        sizes = call_python("PyMem_RawMalloc", rank * WORD_BYTES)
        for axis in kl.loop(0, rank):
            kl.words_at(sizes)[axis] = call_c(self._library.TF_Dim, tensor, axis)
        data = call_c(self._library.TF_TensorData, tensor)  # null if it is empty: NumPy then allocates
        flags = kl.select(data.equals(0), 0, _WRITEABLE)  # there, any flag would ask for Fortran order
        call_python("Py_IncRef", dtype)  # NumPy takes that reference
        new_array = kl.constant(numpy_api(_NEW_FROM_DESCR))
        array = kl.call(new_array, numpy_api(_ARRAY_TYPE), dtype, rank, sizes, 0, data, flags, 0)
        call_python("PyMem_RawFree", sizes)
        return array
