"""The entry points of the search: from an element and a geometry to the runner of a plan."""

import math
from collections.abc import Sequence

import numpy as np

from ....common.dtypes import overshoot
from ....geometry.axes import Axis, unwindowed
from ....geometry.windows import MIRRORED, Geometry, Window
from ...combine import Combine
from ..jit.launch import Launch
from ..mixing.search import mixed_max
from . import planner, taps
from .any_shape import any_shape_launch

_MAX_TAPS = 2**16  # of a window that is searched without a plan
_PRUNED_TAPS = 400  # from this many on, pruning is worth its setup


class Search:
    """The planned search of one geometry by one element. Call it on the input and the results to fill."""

    def __init__(
        self,
        dtype: np.dtype,
        element: np.ndarray | None,
        geometry: Geometry,
        *,
        with_winners: bool = False,
        keeps_type: bool = True,
    ) -> None:
        window = geometry.window
        sets = 0
        shared = None
        if element is not None:
            element = element.reshape(geometry.taps, -1)
        work_type, footprint, heights, makes_nan = taps.prepare(element, dtype, window, with_winners)
        if heights is not None:
            sets = len(heights)
            if heights.shape[1] >= _PRUNED_TAPS and not with_winners and (heights == heights[0]).all():
                shared = heights[0].tobytes()
                heights = heights[:1]
                sets = 1
            heights = taps.height_table(heights, channels_in_row=sets > 1 and not window.channels_first)
        self._heights = heights
        self._run = planner.plan(
            geometry, dtype, work_type, footprint, sets, shared, makes_nan, with_winners, keeps_type
        )

    @property
    def nbytes(self) -> int:
        return getattr(self._heights, "nbytes", 0) + getattr(self._run, "nbytes", 0)

    def __call__(self, x: np.ndarray, values: np.ndarray | None, winners: np.ndarray | None = None) -> None:
        self._run(x, self._heights, values, winners)


def window_max(
    x: np.ndarray,
    element: np.ndarray | None,
    geometry: Geometry,
    values: np.ndarray | None,
    winners: np.ndarray | None = None,
) -> None:
    """Fill `values`, `winners` or both. For an integer `x`, `values` may have any integer type."""
    if (winners if values is None else values).size == 0:  # type: ignore[union-attr]
        return
    if element is not None and geometry.window.mixing:
        return mixed_max(x, element, geometry, values, winners)
    keeps_type = values is None or values.dtype == x.dtype
    search = Search(x.dtype, element, geometry, with_winners=winners is not None, keeps_type=keeps_type)
    search(x, values, winners)


def _taps_for_values(element: np.ndarray | None, count: int, dtype: np.dtype, window: Window) -> taps.Taps:
    return taps.prepare(
        None if element is None else element.reshape(count, -1), dtype, window, with_winners=False
    )


class Pair:
    """Two steps in one kernel, from the input to a result of its shape and type."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self.nbytes = launch.nbytes

    def is_worth_compiling(self, x: np.ndarray) -> bool:
        """Whether to run it now. If not, the caller runs the two steps separately."""
        return self._launch.is_worth_compiling((x, None, x, None), 2 * self._launch.cycles)

    def __call__(self, x: np.ndarray, values: np.ndarray) -> None:
        self._launch(x, None, values, None)


def window_pair(
    dtype: np.dtype, element: np.ndarray | None, geometries: Sequence[Geometry], combine: Combine
) -> Pair | None:
    """Prepare two steps as one kernel, or return None if no kernel serves them."""
    first = geometries[0]
    if len(geometries) != 2 or 0 in first.output_shape or overshoot(first.window.cval, dtype):
        return None
    prepared = _taps_for_values(element, first.taps, dtype, first.window)
    if prepared.heights is not None or combine is Combine.SUM_MINUS_TWICE_INPUT:
        return None
    launch = planner.plan_pair((first, geometries[1]), combine, prepared.footprint, dtype)
    return None if launch is None else Pair(launch)


def search_within(
    bounds: tuple[int, ...], dtype: np.dtype, element: np.ndarray | None, window: Window
) -> Launch | None:
    """One launch on `x` and `values` for every shape within `bounds`, or None if none serves them all."""
    keeps_shape = window.unbatched or window.padding in ("SAME", MIRRORED)
    if not keeps_shape or max(window.strides) > 1 or window.mixing or math.prod(window.size) > _MAX_TAPS:
        return None
    prepared = _taps_for_values(element, math.prod(window.size), dtype, window)
    if prepared.heights is not None:
        return None
    batch, sizes, channels = window.split(bounds)
    spatial = tuple(
        Axis(size, size, window.size[index], 1, window.rates[index], window.reach(index)[0])
        for index, size in enumerate(sizes)
    )
    axes = window.join(unwindowed(batch), spatial, unwindowed(channels))
    footprint = None if prepared.footprint is None else taps.unpacked(prepared.footprint, window.size)
    return any_shape_launch(axes, window, footprint, dtype)
