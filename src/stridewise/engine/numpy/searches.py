"""One search of a NumPy array, in the order of axes that a kernel can take."""

from collections.abc import Callable, Sequence

import numpy as np

from ...common.dtypes import native
from ...geometry.windows import Geometry
from ...kernels import cpu
from ...runtime.caches import cached_property
from .results import contiguous, produce

# It is called as `run(x, result)`. The image may have any layout; the result is contiguous, and separate.
Run = Callable[[np.ndarray, np.ndarray], None]


class _OneKernel:
    def __init__(
        self, element: np.ndarray | None, geometry: Geometry, dtype: np.dtype, keeps_type: bool
    ) -> None:
        self._element = element
        self._geometry = geometry
        self._dtype = dtype
        self._keeps_type = keeps_type
        self._unplanned = (
            cpu.scalar_search(dtype, element, geometry, cpu.Wanted.VALUES) if keeps_type else None
        )

    @cached_property
    def _planned(self) -> cpu.Search:
        return cpu.Search(self._dtype, self._element, self._geometry, keeps_type=self._keeps_type)

    def __call__(self, x: np.ndarray, result: np.ndarray) -> None:
        if self._unplanned is not None and self._unplanned.is_cheaper_than_planning():
            self._unplanned(contiguous(x), result)
        else:
            self._planned(contiguous(x), result)


def transposed(run: Run, order: Sequence[int]) -> Run:
    """`run`, for arrays whose axes must first be put in another order."""

    def run_transposed(x: np.ndarray, result: np.ndarray) -> None:
        view = result.transpose(order)
        moved = cpu.allocate(view.shape, view.dtype)
        run(x.transpose(order), moved)
        cpu.strided_copy(moved, view)

    return run_transposed


def _one_axis_at_a_time(geometry: Geometry, result_type: np.dtype) -> Run:
    every_step = geometry.one_axis_at_a_time()
    steps = [step for step, axis in zip(every_step, geometry.axes, strict=True) if axis.is_windowed]
    *earlier_steps, last_step = steps or every_step[:1]

    def run(x: np.ndarray, result: np.ndarray) -> None:
        for step in earlier_steps:
            x = search(x, None, step, result_type)  # saturation keeps order, so it may come early
        search(x, None, last_step, result_type, result)

    return run


def _suits_a_kernel(geometry: Geometry) -> bool:
    """Whether one kernel can serve it, which takes at most three axes and one border mode."""
    fits = len(geometry.axes) <= 3 or len(geometry.volumes[1]) == 3
    return fits and isinstance(geometry.window.border, str)


def plan_search(
    element: np.ndarray | None, geometry: Geometry, dtype: np.dtype, result_type: np.dtype
) -> Run:
    """A function that finds each window's best value, for images of `dtype`."""
    if geometry.window.mixing or 0 in geometry.output_shape:  # there is nothing to plan ahead
        return lambda x, result: cpu.window_max(contiguous(x), element, geometry, result)
    if _suits_a_kernel(geometry):
        return _OneKernel(element, geometry, dtype, keeps_type=dtype == result_type)
    if element is None:
        return _one_axis_at_a_time(geometry, result_type)
    order = sorted(range(len(geometry.axes)), key=lambda index: geometry.axes[index].is_windowed)
    moved = geometry._replace(axes=tuple(geometry.axes[index] for index in order))
    return transposed(plan_search(element, moved, dtype, result_type), order)


def search(
    x: np.ndarray,
    element: np.ndarray | None,
    geometry: Geometry,
    dtype: np.dtype,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Each window's best value, for a search that is made once."""
    run = plan_search(element, geometry, native(x.dtype), dtype)
    return produce(lambda result: run(x, result), geometry.output_shape, dtype, out, x, element)
