"""The soft skeleton and the clDice loss of Shit et al., "clDice", CVPR 2021."""

from typing import cast

import torch
from torch import Tensor, nn

from ..arguments.windows import pooling_window
from ..checks import check_shape, integer
from ..errors import InvalidArgumentError
from ._backend import run
from ._opaque import opaque
from ._tensors import check_tensor, shape_of


def _check_volume(name: str, x: Tensor) -> None:
    check_tensor(name, x)
    if x.ndim not in (4, 5) or not x.is_floating_point():
        raise InvalidArgumentError(
            f"{name} has shape {tuple(x.shape)} and dtype {x.dtype}; it must be floats of shape "
            "[batch, channels, H, W] or [batch, channels, D, H, W]"
        )


@opaque
def _skeleton(x: Tensor, iterations: int) -> Tensor:
    rank = x.ndim - 2
    box = pooling_window(shape_of(x), 3, 1, 1, "SAME", None, "propagate", channels_first=True)
    offsets = torch.arange(-1, 2, device=x.device).abs()
    cross = cast(Tensor, sum(offsets.view(3, *[1] * (rank - axis)) for axis in range(rank))) <= 1
    skeleton = None
    for _ in range(integer("iterations", iterations, least=0) + 1):
        eroded = run("erosion", box._replace(pooling=False), x, cross)
        detail = (x - run("max_pool", box, eroded, None)).relu()
        skeleton = detail if skeleton is None else skeleton + (detail - skeleton * detail).relu()
        x = eroded
    assert skeleton is not None
    return skeleton


def soft_skeleton(x: Tensor, iterations: int) -> Tensor:
    """The centre lines of probabilities in [0, 1]. `iterations` should reach the thickest radius."""
    _check_volume("x", x)
    return _skeleton(x, iterations)


class ClDiceLoss(nn.Module):
    """`1 - clDice` between predicted probabilities and a target mask, summed over the batch and the channels.

    `alpha` below 1 mixes in the Dice loss: `alpha * clDice loss + (1 - alpha) * Dice loss`.
    `include_background=False` leaves out channel 0, unless it is the only one.
    """

    def __init__(
        self, iterations: int = 3, *, smooth: float = 1.0, alpha: float = 1.0, include_background: bool = True
    ) -> None:
        super().__init__()
        if not (smooth >= 0 and 0 <= alpha <= 1):
            raise InvalidArgumentError(
                f"smooth must be at least 0 and alpha in [0, 1]; got {smooth} and {alpha}"
            )
        self.iterations = integer("iterations", iterations, least=0)
        self.smooth, self.alpha, self.include_background = smooth, alpha, include_background

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        _check_volume("input", input)
        check_tensor("target", target, input)
        check_shape("target", tuple(target.shape), tuple(input.shape), "the input's")
        target = target.to(input.dtype)
        if not self.include_background and input.shape[1] > 1:
            input, target = input[:, 1:], target[:, 1:]
        precision = self._share(soft_skeleton(input, self.iterations), target)
        sensitivity = self._share(soft_skeleton(target, self.iterations), input)
        loss = 1 - _ratio(2 * precision * sensitivity, precision + sensitivity)
        if self.alpha == 1:
            return loss
        dice = _ratio(2 * _total(input * target) + self.smooth, _total(input) + _total(target) + self.smooth)
        return self.alpha * loss + (1 - self.alpha) * (1 - dice)

    def _share(self, skeleton: Tensor, mask: Tensor) -> Tensor:
        return _ratio(_total(skeleton * mask) + self.smooth, _total(skeleton) + self.smooth)


def _total(x: Tensor) -> Tensor:
    return x.sum(dtype=torch.promote_types(x.dtype, torch.float32))  # a half float would overflow


def _ratio(part: Tensor, whole: Tensor) -> Tensor:
    return part / torch.where(whole == 0, 1, whole)
