"""Which kernels serve a search or a scatter: the general ones, those that mix channels, or a box's."""

import torch

from ...geometry.windows import Geometry
from ...runtime.caches import cached
from .boxes import running_max_launch
from .mixing import mixed_max, scatter_mixed
from .scatter_gather import scatter_by_taps
from .search import search_launch
from .tiles import TritonCall

_FEW_TAPS = 27
_LONG_AXIS = 12  # from here on, a running maximum beats comparing every tap


@cached
def _box_steps(geometry: Geometry, itemsize: int) -> list[tuple[TritonCall, tuple[int, ...], bool]]:
    """For each axis: its launch, its result's shape, and whether it is a running maximum."""
    steps = []
    for index, step in enumerate(geometry.one_axis_at_a_time()):
        axis = step.axes[index]
        is_dense = axis.stride == 1 and axis.rate == 1
        is_running = is_dense and axis.taps >= _LONG_AXIS
        launch = running_max_launch(step, index) if is_running else search_launch(step, 0, itemsize, False)
        steps.append((launch, step.output_shape, is_running))
    return steps


def _box(x: torch.Tensor, geometry: Geometry, values: torch.Tensor) -> None:
    steps = _box_steps(geometry, x.itemsize)
    for number, (launch, shape, is_running) in enumerate(steps, 1):
        result = values if number == len(steps) else x.new_empty(shape)
        if is_running:
            launch(x, result)
        else:
            launch(x, None, result, None, None)
        x = result


def window_max(
    x: torch.Tensor,
    element: torch.Tensor | None,
    geometry: Geometry,
    values: torch.Tensor,
    winners: torch.Tensor | None = None,
) -> None:
    if element is not None and geometry.window.mixing:
        return mixed_max(x, element, geometry, values, winners)
    taps = geometry.taps
    done = None
    if winners is None and taps > _FEW_TAPS and (element is None or element.dtype == torch.bool):
        _box(x, geometry, values)
        if element is None:
            return
        # Only the device can see whether the footprint is a box. If so, the search returns at once.
        done = element.all()
    geometry.check_searchable()
    sets = 0 if element is None else element.numel() // taps
    search_launch(geometry, sets, x.itemsize, winners is not None)(x, element, values, winners, done)


def scatter_input(
    grad: torch.Tensor, winners: torch.Tensor, geometry: Geometry, result: torch.Tensor
) -> None:
    (scatter_mixed if geometry.window.mixing else scatter_by_taps)(grad, winners, geometry, result)
