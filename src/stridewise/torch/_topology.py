"""The soft skeleton and the clDice loss of Shit et al., "clDice", CVPR 2021."""

import torch
from torch import Tensor, nn

from ..errors import InvalidArgumentError
from ..geometry.arguments import check_shape, integer
from ._requests import check_tensor, run


def _check_volume(name: str, x: Tensor) -> None:
    check_tensor(name, x)
    if x.ndim not in (4, 5) or not x.is_floating_point():
        raise InvalidArgumentError(
            f"{name} has shape {tuple(x.shape)} and dtype {x.dtype}; it must be floats of shape "
            "[batch, channels, H, W] or [batch, channels, D, H, W]"
        )


def soft_skeleton(x: Tensor, iterations: int) -> Tensor:
    """The centre lines of probabilities in [0, 1]. `iterations` should reach the thickest radius."""
    _check_volume("x", x)
    return run("skeleton", x, iterations)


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
