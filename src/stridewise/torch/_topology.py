"""Shape-aware losses for segmentation: clDice, and the Hausdorff loss on distance transforms."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ..common.checks import check_shape, choice, integer
from ..common.choices import DataFormat, Reduction
from ..errors import InvalidArgumentError
from . import _calls
from ._functions import distance_transform
from ._modes import is_visible
from ._tensors import check_tensor

_REDUCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "mean": torch.mean,
    "sum": torch.sum,
    "none": lambda x: x,
}


def soft_skeleton(x: Tensor, iterations: int, *, data_format: DataFormat | None = None) -> Tensor:
    """The centre lines of probabilities in [0, 1], as in the clDice loss of Shit et al. (CVPR 2021).

    Args:
        x: Floats, `[batch, channels, *spatial]`.
        iterations: How often to erode. It should reach the thickest radius.
        data_format: The layout, such as `"NHWC"`. It must be given for one spatial axis.

    Raises:
        InvalidArgumentError: For a wrong rank, or negative `iterations`.

    Examples:
        >>> x = torch.tensor([[0.0] * 5, [1.0] * 5, [1.0] * 5, [1.0] * 5, [0.0] * 5])[None, None]
        >>> soft_skeleton(x, 2)[0, 0, :, 2].tolist()
        [0.0, 0.0, 1.0, 0.0, 0.0]
    """
    return _calls.skeleton(x, iterations, data_format)


class _SegmentationLoss(nn.Module):
    """MONAI's options. With one channel, `softmax`, `to_onehot_y` and `include_background` change nothing."""

    # Defaults for pickles that were written before these fields existed.
    to_onehot_y = sigmoid = softmax = False
    reduction = "mean"
    batch = True
    other_act: Callable[[Tensor], Tensor] | None

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__(state)
        if not hasattr(self, "other_act"):  # a class attribute would hide a module of this name
            self.other_act = None

    def __init__(
        self,
        include_background: bool,
        to_onehot_y: bool,
        sigmoid: bool,
        softmax: bool,
        other_act: Callable[[Tensor], Tensor] | None,
        reduction: Reduction,
        batch: bool,
    ) -> None:
        super().__init__()
        if sigmoid and softmax:
            raise InvalidArgumentError("sigmoid and softmax are both true; at most one may be")
        if other_act is not None and (sigmoid or softmax or not callable(other_act)):
            raise InvalidArgumentError(
                f"other_act is {other_act!r}; it must be a function, and the only activation"
            )
        self.include_background = include_background
        self.to_onehot_y = to_onehot_y
        self.batch = batch
        self.sigmoid = sigmoid
        self.softmax = softmax
        self.other_act = other_act
        self.reduction = choice("reduction", getattr(reduction, "value", reduction), _REDUCTIONS)

    def _activated(self, input: Tensor) -> Tensor:
        if self.other_act is not None:
            return self.other_act(input)
        if self.sigmoid:
            return input.sigmoid()
        return input.softmax(1) if self.softmax and input.shape[1] > 1 else input

    def _probabilities_and_mask(self, input: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Probabilities and a mask, of one shape."""
        check_tensor("input", input)
        if input.ndim not in (4, 5) or not input.is_floating_point():
            raise InvalidArgumentError(
                f"input has shape {tuple(input.shape)} and dtype {input.dtype}; it must be floats of shape "
                "[batch, channels, H, W] or [batch, channels, D, H, W]"
            )
        check_tensor("target", target, input)
        input, classes = self._activated(input), input.shape[1]
        if self.to_onehot_y and classes > 1:
            target = _one_hot(target, tuple(input.shape))
        check_shape("target", tuple(target.shape), tuple(input.shape), "the input's")
        return (input, target) if self.include_background or classes == 1 else (input[:, 1:], target[:, 1:])


def _one_hot(labels: Tensor, shape: tuple[int, ...]) -> Tensor:
    check_shape("target", tuple(labels.shape), (shape[0], 1, *shape[2:]), "with to_onehot_y, this")
    if is_visible(labels) and (outside := labels[(labels < 0) | (labels >= shape[1])]).numel():
        raise InvalidArgumentError(
            f"target holds {outside[0].item()}; it must name one of {shape[1]} channels"
        )
    return labels.new_zeros(shape, dtype=torch.float32).scatter_(1, labels.long(), 1)


class ClDiceLoss(_SegmentationLoss):
    """`1 - clDice` of Shit et al. (CVPR 2021): how much of each mask's skeleton lies outside the other mask.

    Call it on an input and a target of shape `[batch, channels, *spatial]`, with 2 or 3 spatial axes.
    `ClDiceLoss(batch=False, eps=1e-4)` is MONAI's `SoftclDiceLoss()`. MONAI's `smooth` is our `eps`, and its
    `smooth_nr` and `smooth_dr` are our `smooth`.

    Args:
        iterations: How often `soft_skeleton` erodes.
        smooth: Added to the numerator and the denominator of each ratio.
        alpha: Below 1 it mixes in the Dice loss: `alpha * clDice loss + (1 - alpha) * Dice loss`.
        include_background: If false, channel 0 is left out, unless it is the only one.
        batch: Sum over the whole batch. If false, each sample has its own loss.
        reduction: How the samples' losses are combined: `"mean"`, `"sum"` or `"none"`.
        sigmoid: Apply a sigmoid to the input, which otherwise holds probabilities.
        softmax: Apply a softmax to the input, over the channels.
        to_onehot_y: The target has one channel, of class numbers.
        eps: Added to the denominator of the harmonic mean.
        other_act: Another function to apply to the input.

    Raises:
        InvalidArgumentError: For a negative `smooth` or `eps`, `alpha` outside [0, 1], or two activations.

    Examples:
        >>> line = torch.eye(5)[None, None]
        >>> float(ClDiceLoss()(line, line))
        0.0
    """

    eps = 0.0

    def __init__(
        self,
        iterations: int = 3,
        *,
        smooth: float = 1.0,
        alpha: float = 1.0,
        include_background: bool = True,
        batch: bool = True,
        reduction: Reduction = "mean",
        sigmoid: bool = False,
        softmax: bool = False,
        to_onehot_y: bool = False,
        eps: float = 0.0,
        other_act: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        super().__init__(include_background, to_onehot_y, sigmoid, softmax, other_act, reduction, batch)
        if not (smooth >= 0 and eps >= 0 and 0 <= alpha <= 1):
            raise InvalidArgumentError(
                f"smooth and eps must be at least 0, and alpha in [0, 1]; got {smooth}, {eps} and {alpha}"
            )
        self.iterations = integer("iterations", iterations, least=0)
        self.smooth = smooth
        self.alpha = alpha
        self.eps = eps

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        input, target = self._probabilities_and_mask(input, target)
        target = target.to(input.dtype)
        total = self._total
        precision = self._fraction_inside(soft_skeleton(input, self.iterations), target)
        sensitivity = self._fraction_inside(soft_skeleton(target, self.iterations), input)
        loss = 1 - _ratio(2 * precision * sensitivity, precision + sensitivity + self.eps)
        if self.alpha != 1:
            dice = _ratio(2 * total(input * target) + self.smooth, total(input) + total(target) + self.smooth)
            loss = self.alpha * loss + (1 - self.alpha) * (1 - dice)
        return _REDUCTIONS[self.reduction](loss)

    def _fraction_inside(self, skeleton: Tensor, mask: Tensor) -> Tensor:
        return _ratio(self._total(skeleton * mask) + self.smooth, self._total(skeleton) + self.smooth)

    def _total(self, x: Tensor) -> Tensor:
        axes = None if self.batch else tuple(range(1, x.ndim))
        return x.sum(axes, dtype=torch.promote_types(x.dtype, torch.float32))  # a half float would overflow


def _ratio(part: Tensor, whole: Tensor) -> Tensor:
    return part / torch.where(whole == 0, 1, whole)


class HausdorffDTLoss(_SegmentationLoss):
    """MONAI's loss of this name, after Karimi and Salcudean (2019): errors, weighted by distances.

    Call it on an input and a target of shape `[batch, channels, *spatial]`, with 2 or 3 spatial axes. It is
    the mean of `(input - target)**2 * (d_input**alpha + d_target**alpha)`, where `d` is the distance to the
    other side of the threshold 0.5, and 0 in a uniform mask. As in MONAI, an integer target's distances are
    rounded down.

    Args:
        alpha: The power of the distances.
        include_background: If false, channel 0 is left out, unless it is the only one.
        to_onehot_y: The target has one channel, of class numbers.
        sigmoid: Apply a sigmoid to the input, which otherwise holds probabilities.
        softmax: Apply a softmax to the input, over the channels.
        other_act: Another function to apply to the input.
        reduction: `"mean"` or `"sum"` over samples and channels; `"none"` gives `[batch, channels, 1, ...]`.
        batch: Take the mean over the batch first.

    Raises:
        InvalidArgumentError: For more than one activation, or an unknown reduction.

    Examples:
        >>> line = torch.eye(5)[None, None]
        >>> float(HausdorffDTLoss()(line, line))
        0.0
    """

    def __init__(
        self,
        alpha: float = 2.0,
        include_background: bool = False,
        to_onehot_y: bool = False,
        sigmoid: bool = False,
        softmax: bool = False,
        other_act: Callable[[Tensor], Tensor] | None = None,
        reduction: Reduction = "mean",
        batch: bool = False,
    ) -> None:
        super().__init__(include_background, to_onehot_y, sigmoid, softmax, other_act, reduction, batch)
        self.alpha = alpha

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        input, target = self._probabilities_and_mask(input, target)
        weights = _distances_to_the_edge(input) ** self.alpha + _distances_to_the_edge(target) ** self.alpha
        errors = (input - (target if target.is_floating_point() else target.to(input.dtype))) ** 2 * weights
        spatial = list(range(2, input.ndim))
        means = errors.mean([0, *spatial] if self.batch else spatial, keepdim=True)
        return _REDUCTIONS[self.reduction](means)


def _distances_to_the_edge(probabilities: Tensor) -> Tensor:
    inside = probabilities > 0.5
    distances = distance_transform(inside, signed=True).abs().nan_to_num_(posinf=0.0)
    if probabilities.is_floating_point():
        return distances.to(probabilities.dtype).float()
    return distances.floor_()
