"""What the rank filter's algorithms share: the request, an offer with its cost, and parts of a plan."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ....common.dtypes import FLOATS, INT32, INT64
from ....geometry.axes import Axis
from ....geometry.ranks import RankFilter
from ..jit.language import Array
from ..jit.launch import Launch, ceil_div, round_up
from ..jit.tracing import table
from ..search.ordinals import Ordinals, Staging, ordering_of, ordinal_type, plan_staging

_CYCLES_PER_TASK = 200_000


class Values(NamedTuple):
    """The facts about an image's values that a kernel is compiled for."""

    dtype: np.dtype
    has_voids: bool  # which have the highest ordinal

    def ordinals(self) -> Ordinals:
        ordering = ordering_of(self.dtype, minimum=False, propagate_nan=True)
        return Ordinals(ordinal_type(self.dtype), self.dtype in FLOATS, ordering)


class Taps(NamedTuple):
    number: int
    offsets: Array  # in the staged tile, from an output's own index
    ranks: Array  # to take, for each number of voids in a window


class Layout(NamedTuple):
    """A tile of outputs, and the distances between neighbours in its staged input."""

    tile: tuple[int, ...]
    pitches: tuple[int, int, int]
    items: int


class Request(NamedTuple):
    ranking: RankFilter
    values: Values
    order: tuple[int, ...]  # in which the kernel takes the array's axes
    volumes: int
    axes: tuple[Axis, ...]  # three
    channels: int
    footprint: np.ndarray  # on those three axes

    @property
    def shape(self) -> tuple[int, ...]:
        """As the kernel takes the array."""
        return self.volumes, *(axis.size for axis in self.axes), self.channels

    @property
    def outputs(self) -> int:
        return math.prod(self.shape)

    def layout(self, tile: tuple[int, ...], alignment: int = 1, slack: int = 0) -> Layout:
        """`slack` is how far past the staged input a kernel may read, for outputs that it then drops."""
        depth, height, width = (side + axis.taps - 1 for side, axis in zip(tile, self.axes, strict=True))
        row = round_up(width * self.channels, alignment)
        filling_slack = 64  # a row of `cval` is written in whole vectors
        return Layout(tile, (height * row, row, self.channels), depth * height * row + slack + filling_slack)

    def offsets(self, layout: Layout, taps: np.ndarray) -> Array:
        offsets = sum(index * pitch for index, pitch in zip(np.nonzero(taps), layout.pitches, strict=True))
        return table(np.asarray(offsets, INT64))

    def taps(self, layout: Layout) -> Taps:
        ranking = self.ranking
        ranks = ranking.ranks_by_voids() if self.values.has_voids else np.array([ranking.rank], INT32)
        return Taps(ranking.taps, self.offsets(layout, self.footprint), table(ranks))

    def staging(self, layout: Layout, cycles: float) -> Staging:
        across = (ceil_div(axis.size, side) for axis, side in zip(self.axes, layout.tile, strict=True))
        tasks = min(int(cycles // _CYCLES_PER_TASK) + 1, self.volumes * math.prod(across))
        return plan_staging(
            self.axes,
            layout.tile,
            layout.pitches,
            self.ranking.window,
            self.values.dtype,
            channels=self.channels,
            items=layout.items,
            tasks=tasks,
        )

    def launch(self, body: Callable[..., None], variant: tuple, plan: tuple, cycles: float) -> Launch:
        """The plan's first field is its `Staging`."""
        dtypes = (ordinal_type(self.values.dtype),) * 2
        staging, *_ = plan
        return Launch(body, variant, plan, tasks=staging.tasks, cycles=cycles, dtypes=dtypes)


class Offer(NamedTuple):
    request: Request
    cycles: float
    make: Callable[[], Launch]
    compile_cost: float = 1  # as a multiple of a usual kernel's
