"""Slices of NumPy arrays: taking one, its gradient, and assignment."""

import numpy as np

from ...arguments.arrays import as_array, check_out, check_writable, exactly
from ...common.checks import check_shape
from ...errors import InvalidArgumentError
from ...geometry.slices import SliceSpec, check_value_shape
from ...kernels import cpu
from ...runtime.caches import cached
from ...runtime.memory import check_size
from .results import produce

_MAX_RANK = 64  # NumPy's
_SPARSE = 16  # a slice that takes less than one item in this many


def _check_rank(name: str, rank: int) -> None:
    if rank > _MAX_RANK:
        raise InvalidArgumentError(f"{name} gives an array of rank {rank}; NumPy allows at most {_MAX_RANK}")


@cached
def _index(spec: SliceSpec, shape: tuple[int, ...]) -> tuple:
    entries = spec.expand(shape)
    if len(entries) > _MAX_RANK:
        _check_rank("new_axis_mask", sum(type(entry) is not int for entry in entries))
    return (*SliceSpec(tuple(entries)).as_index, ...)  # the ellipsis keeps a scalar an array


def _view(x: np.ndarray, spec: SliceSpec) -> np.ndarray:
    return x[_index(spec, x.shape)]


def take(x: np.ndarray, spec: SliceSpec, out: np.ndarray | None = None) -> np.ndarray:
    view = _view(x, spec)
    return produce(lambda result: cpu.strided_copy(view, result), view.shape, x.dtype, out, x)


def spread(
    shape: tuple[int, ...], spec: SliceSpec, dy: np.ndarray, out: np.ndarray | None = None
) -> np.ndarray:
    _check_rank("shape", len(shape))
    check_shape("dy", dy.shape, spec.resolve(shape)[1], "the slice's")
    check_out(out, shape, dy.dtype)
    size = check_size(shape, dy.dtype)
    if out is None and not (cpu.is_reused(size) and _SPARSE * dy.nbytes >= size):
        # Fresh pages are zero already, and cost nothing until they are touched.
        result = np.zeros(shape, dy.dtype)
        cpu.strided_copy(dy, _view(result, spec))
        return result

    def fill(result: np.ndarray) -> None:
        if dy.size == result.size:
            cpu.strided_copy(dy, _view(result, spec))
        else:
            cpu.strided_copy_on_zeros(dy, _view(result, spec), result)

    return produce(fill, shape, dy.dtype, out, dy)


def _checked_value(x: np.ndarray, spec: SliceSpec, value: object, broadcast: bool) -> np.ndarray:
    shape = _view(x, spec).shape
    value = exactly("value", value, x.dtype)
    check_value_shape(value.shape, shape, broadcast)
    value = value.copy() if np.may_share_memory(x, value) else value
    return value if value.shape == shape else np.broadcast_to(value, shape)


def assign(ref: object, spec: SliceSpec, value: object, broadcast: bool) -> None:
    check_writable("ref", ref)
    ref = as_array("ref", ref)
    cpu.strided_copy(_checked_value(ref, spec, value, broadcast), _view(ref, spec))


def update(
    x: np.ndarray, spec: SliceSpec, value: object, broadcast: bool, out: np.ndarray | None = None
) -> np.ndarray:
    value = _checked_value(x, spec, value, broadcast)

    def fill(result: np.ndarray) -> None:
        cpu.strided_copy(x, result)
        cpu.strided_copy(value, _view(result, spec))

    return produce(fill, x.shape, x.dtype, out, x, value)
