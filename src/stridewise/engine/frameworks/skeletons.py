"""The soft skeleton of Shit et al., "clDice", CVPR 2021, for any framework."""

from collections.abc import Callable

from ...geometry.windows import Window
from ...kernels.portable import Tensor
from ..backend import Backend
from ..evaluate import evaluate
from ..recipes import recipe_for


def cross_of(offsets: Tensor, rank: int) -> Tensor:
    """The footprint of the nearest neighbours, with one channel, from the vector -1, 0, 1."""
    return sum(abs(offsets).reshape(3, *[1] * (rank - axis)) for axis in range(rank)) <= 1


def soft_skeleton(
    backend: Backend, relu: Callable[[Tensor], Tensor], x: Tensor, cross: Tensor, box: Window, iterations: int
) -> Tensor:
    """The centre lines of `x`. `box` is a pool of size 3 that keeps the shape."""
    erosion = recipe_for("erosion", box._replace(pooling=False))
    pool = recipe_for("max_pool", box)
    skeleton = None
    for _ in range(iterations + 1):
        eroded = evaluate(backend, erosion, x, cross)
        detail = relu(x - evaluate(backend, pool, eroded, None))
        skeleton = detail if skeleton is None else skeleton + relu(detail - skeleton * detail)
        x = eroded
    return skeleton
