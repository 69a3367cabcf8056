"""Every window op as data: its steps, and how their results combine."""

from typing import NamedTuple

import numpy as np

from ..common.dtypes import FLOATS, overshoot, sum_type
from ..geometry.windows import MIRRORED, Window
from ..kernels.combine import Combine
from ..runtime.caches import cached


class Outline(NamedTuple):
    """An op apart from its window."""

    minima: tuple[bool, ...]  # for each step, whether it is an erosion
    combine: Combine = Combine.LAST
    is_pool: bool = False


_DILATE = False
_ERODE = True
OUTLINES = {
    "max_pool": Outline((_DILATE,), is_pool=True),
    "dilation": Outline((_DILATE,)),
    "erosion": Outline((_ERODE,)),
    "opening": Outline((_ERODE, _DILATE)),
    "closing": Outline((_DILATE, _ERODE)),
    "top_hat": Outline((_ERODE, _DILATE), Combine.INPUT_MINUS_LAST),
    "black_hat": Outline((_DILATE, _ERODE), Combine.LAST_MINUS_INPUT),
    "morphological_gradient": Outline((_DILATE, _ERODE), Combine.FIRST_MINUS_SECOND),
    "laplace": Outline((_DILATE, _ERODE), Combine.SUM_MINUS_TWICE_INPUT),
}


class Recipe(NamedTuple):
    """An op with its windows, free of any array."""

    name: str  # a key of OUTLINES
    steps: tuple[Window, ...]
    combine: Combine

    def work_type(self, dtype: np.dtype, height: int) -> np.dtype:
        """The type that holds the steps' results, for an image of `dtype` and heights up to `height`.

        In it integer steps never saturate, so only the result does.
        A flat element needs no wider type, and there a window with no candidate gives the type's limit.
        """
        if dtype in FLOATS:
            return dtype
        beyond = len(self.steps) * height + overshoot(self.steps[0].cval, dtype)
        return sum_type(dtype, beyond) if beyond else dtype

    @property
    def is_pool(self) -> bool:
        return OUTLINES[self.name].is_pool

    @property
    def subtracts(self) -> bool:
        return self.combine is not Combine.LAST

    def exact_type(self, dtype: np.dtype, height: int) -> np.dtype:
        """A type in which the result does not saturate either."""
        work_type = self.work_type(dtype, height)
        needs_room = self.subtracts and work_type == dtype and dtype not in FLOATS
        return sum_type(dtype, 0) if needs_room else work_type

    def transposed(self, order: tuple[int, ...]) -> "Recipe":
        """The same op, on a plain array whose axes are put in another order."""
        return self._replace(steps=tuple(step.transposed(order) for step in self.steps))

    def reach(self) -> tuple[int, ...]:
        """The halo: how far from its own position an output reads on each spatial axis, at a stride of 1."""
        total = max if self.combine.is_parallel else sum
        return tuple(
            max(map(total, zip(*[step.reach(index) for step in self.steps], strict=True)))
            for index in range(self.steps[0].rank)
        )


@cached
def recipe_for(name: str, window: Window) -> Recipe:
    """An op's recipe. Every second step of a chain mirrors its padding, so an even size shifts nothing."""
    outline = OUTLINES[name]
    steps: list[Window] = []
    for minimum in outline.minima:
        undoes_the_last = len(steps) % 2 == 1 and not outline.combine.is_parallel
        steps.append(
            window._replace(minimum=minimum, padding=MIRRORED if undoes_the_last else window.padding)
        )
    return Recipe(name, tuple(steps), outline.combine)
