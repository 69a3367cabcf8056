"""The arrays that `ndimage` takes and gives: NumPy's or Dask's, with a mask or without."""

import contextlib
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from ..arguments.arrays import check_out, has_mask, numbers
from ..common.checks import Shape, show
from ..common.dtypes import BOOL, as_dtype, native
from ..engine.backend import Backend
from ..engine.dask.backend import DASK, elementwise
from ..engine.dask.chunks import checked_dask, checked_image, is_dask, is_masked
from ..engine.numpy.backend import NUMPY
from ..engine.numpy.results import converted, deliver
from ..engine.voids import Voided
from ..errors import InvalidArgumentError

Image = Any  # anything that NumPy can read, or a Dask array; the result is lazy if the input is


def checked_labels(labels: Image, name: str = "labels") -> Image:
    x = checked_image(name, labels)
    if x.dtype.kind not in "biu":
        raise InvalidArgumentError(
            f"{name} has dtype {x.dtype}; it must hold integers or bools. If its values are whole, "
            f"pass {name}.astype(int)"
        )
    return x


def backend_for(x: Image) -> Backend:
    return DASK if is_dask(x) else NUMPY


def as_type(x: Image, dtype: np.dtype) -> Image:
    if x.dtype == dtype:
        return x
    return elementwise(converted, dtype, x) if is_dask(x) else converted(x, dtype)


def output_type(output: object) -> np.dtype:
    """The dtype that `output` names. Another library's array is refused: `np.dtype` would accept it."""
    if isinstance(output, type | np.dtype) or not hasattr(output, "dtype"):
        with contextlib.suppress(TypeError, ValueError):
            return native(as_dtype(cast(DTypeLike, output)))
    kind = f"a {type(output).__name__}" if hasattr(output, "dtype") else show(output)
    raise InvalidArgumentError(f"output must be a dtype or a NumPy array, got {kind}")


def check_destination(
    name: str, out: np.ndarray | None, shape: Shape, dtype: np.dtype, *inputs: Image, masked: bool = False
) -> None:
    """Check an array that a result is to be written to. `masked` says whether that result has a mask."""
    if out is None:
        return
    if any(map(is_dask, inputs)):
        raise InvalidArgumentError(
            f"{name} is an array; a Dask input has a lazy result, which cannot fill it"
        )
    check_out(out, shape, dtype, name)
    if masked and not has_mask(out):
        raise InvalidArgumentError(
            f"{name} is a plain array; for a masked input it must be a masked array too"
        )


def _sendable(array: np.ndarray) -> "np.ma.MaskedArray":
    """A masked chunk with a fill value of its own dtype. Dask's workers hang on NumPy's default."""
    chunk = np.ma.asanyarray(array)
    if chunk.dtype.kind not in "iu":
        return chunk
    return np.ma.masked_array(chunk, fill_value=np.asarray(chunk.fill_value).astype(chunk.dtype).item())


def _in_sendable_chunks(image: Image) -> Image:
    return image.map_blocks(_sendable, meta=image._meta)


def separated(name: str, image: Image) -> tuple[Image, Image | None]:
    """The data, and for a masked array the bools that say where its voids are."""
    if not is_masked(image):
        return checked_image(name, image), None
    if not is_dask(image):
        return numbers(name, image.data), np.ma.getmaskarray(image)
    chunked = _in_sendable_chunks(image)
    empty_shape = (0,) * image.ndim
    data = chunked.map_blocks(np.ma.getdata, meta=np.empty(empty_shape, image.dtype))
    voids = chunked.map_blocks(np.ma.getmaskarray, meta=np.empty(empty_shape, BOOL))
    return checked_dask(name, data), voids


def _masked(values: np.ndarray, voids: np.ndarray, original: np.ndarray | None = None) -> np.ndarray:
    voids = np.array(np.broadcast_to(voids, values.shape))  # it may be the input's own mask
    if original is None:
        return _sendable(np.ma.masked_array(values, voids))
    values = np.where(voids, np.ma.getdata(original), values).astype(values.dtype, copy=False)
    return np.ma.masked_array(values, voids, fill_value=_sendable(original).fill_value)


def rejoined(result: Voided, original: Image | None = None, out: np.ndarray | None = None) -> Image:
    """A masked array. If `original` has its dtype, it keeps the fill value and hidden data of that."""
    values, voids = result
    like = [original] if original is not None and native(original.dtype) == values.dtype else []
    if is_dask(values):
        others = [
            array.rechunk(values.chunks[-array.ndim :]) for array in (voids, *map(_in_sendable_chunks, like))
        ]
        return values.map_blocks(_masked, *others, meta=np.ma.empty((0,) * values.ndim, values.dtype))
    masked = _masked(values, voids, *like)
    if out is None:
        return masked
    deliver(np.asarray(masked), out)
    out.mask = masked.mask  # type: ignore[attr-defined]
    return out
