"""The soft skeleton of Shit et al., "clDice", CVPR 2021, for any framework."""

from collections.abc import Callable

from ...geometry.windows import Window
from ...kernels.portable import Tensor
from ..backend import Backend
from ..evaluate import evaluate
from ..recipes import recipe_for


def soft_skeleton(
    backend: Backend,
    relu: Callable[[Tensor], Tensor],
    x: Tensor,
    offsets: Tensor,
    box: Window,
    iterations: int,
) -> Tensor:
    """`offsets` is -1, 0, 1 on the device of `x`, and `box` is a pool of size 3 that keeps the shape."""
    cross = sum(abs(offsets).reshape(3, *[1] * (box.rank - axis)) for axis in range(box.rank)) <= 1
    erosion, pool = recipe_for("erosion", box._replace(pooling=False)), recipe_for("max_pool", box)
    skeleton = None
    for _ in range(iterations + 1):
        eroded = evaluate(backend, erosion, x, cross)
        detail = relu(x - evaluate(backend, pool, eroded, None))
        skeleton, x = detail if skeleton is None else skeleton + relu(detail - skeleton * detail), eroded
    return skeleton
