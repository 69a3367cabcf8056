"""`fit_element`: recovers the element that turns one image into another."""

import itertools
import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.arrays import numbers
from ..common.checks import choice, integer
from ..common.choices import FittedOp
from ..common.dtypes import BOOL, FLOATS, limits, native
from ..engine.recipes import OUTLINES
from ..errors import InvalidArgumentError
from ..fitting.descent import fit_size, flatten
from ..fitting.problem import Problem, Trial, best_of
from . import morphology

_OPS = ("dilation", "erosion", "opening", "closing")
LARGEST_SIZE = 31
_PATCH = 32
_TRAINING_PIXELS = 96 * 96
_LARGEST_SHIFT = 3


@dataclass(frozen=True)
class Fit:
    """What `fit_element` found."""

    element: np.ndarray
    """`[height, width, channels]`, in the image's units; `-inf` marks a tap that is absent."""
    losses: np.ndarray
    """The mean squared training error at each step that led to the element, in the image's units."""
    held_out_error: float
    """The root mean squared error on the pixels not trained on, in the image's units."""
    _: KW_ONLY
    op: str | None = None
    """The op that the element is for. None only in a pickle written before this field existed."""
    baseline_error: float = math.nan
    """The same error for doing nothing: that of `before` itself."""


class Pair(NamedTuple):
    """Two images of `[height, width, channels]`, and their voids. `after_voids` includes `before_voids`."""

    before: np.ndarray
    after: np.ndarray
    before_voids: np.ndarray
    after_voids: np.ndarray

    def part(self, index: tuple[slice, ...]) -> "Pair":
        return Pair(*(array[index] for array in self))


def checked_pair(
    before: ArrayLike, after: ArrayLike, before_voids: ArrayLike = False, after_voids: ArrayLike = False
) -> Pair:
    before = numbers("before", before)
    after = numbers("after", after)
    if before.ndim not in (2, 3) or before.size == 0:
        raise InvalidArgumentError(
            f"before has shape {before.shape}; it must be [H, W] or [H, W, C], and not empty"
        )
    if after.shape != before.shape:
        raise InvalidArgumentError(
            f"after has shape {after.shape}; it must have the shape of before, {before.shape}"
        )
    first, second = (np.broadcast_to(voids, before.shape) for voids in (before_voids, after_voids))
    for name, image, voids in (("before", before, first), ("after", after, second)):
        if not (np.isfinite(image) | voids).all():
            raise InvalidArgumentError(f"{name} holds NaN or infinity; every pixel must be finite")
    return Pair(*np.atleast_3d(before, after, first, first | second))


def _margin(op: str, max_size: int) -> int:
    return len(OUTLINES[op].minima) * ((max_size - 1) // 2)


def _check_room(image: np.ndarray, margin: int) -> None:
    if min(image.shape[:2]) < 2 * margin + 4:
        raise InvalidArgumentError(
            f"before is {image.shape[0]} by {image.shape[1]}; for this op and max_size it must be at "
            f"least {2 * margin + 4} pixels each way"
        )


def _with_nan(image: np.ndarray, voids: np.ndarray) -> np.ndarray:
    return np.where(voids, np.nan, image.astype(float))


def _training_patches(pair: Pair, margin: int, seed: int) -> list[tuple[slice, slice]]:
    """Cells of a grid: the most textured ones, apart from a random quarter that is always held out."""
    height, width = (size - 2 * margin for size in pair.before.shape[:2])
    side = min(_PATCH, height // 4, width // 4)
    corners = [
        (margin + i * side, margin + j * side) for i in range(height // side) for j in range(width // side)
    ]
    order = np.random.default_rng(seed).permutation(len(corners))[: len(corners) * 3 // 4]
    cells = [(slice(y, y + side), slice(x, x + side)) for y, x in (corners[i] for i in order)]

    def texture(cell: tuple[slice, slice]) -> float:
        patch = _with_nan(pair.before[cell], pair.after_voids[cell])
        return sum(np.nansum(np.sqrt(np.abs(np.diff(patch, axis=axis)))) for axis in (0, 1))

    return sorted(cells, key=texture, reverse=True)[: _TRAINING_PIXELS // side**2]


def filtered(op: str, image: np.ndarray, voids: np.ndarray, element: np.ndarray) -> np.ndarray:
    """An op's result as floats, with NaN at the voids."""
    function = getattr(morphology, op)
    if not voids.any():
        return function(image[None], element)[0].astype(float)
    result = function(_with_nan(image, voids)[None], element, nan_policy="keep")[0]
    return result.clip(*limits(native(image.dtype)))


def _best_shift(op: str, pair: Pair, plane: np.ndarray, max_size: int) -> np.ndarray:
    """Shifting an opening's element changes only the image's borders, so the corners choose the shift."""
    side = _PATCH + 2 * max_size
    reach = (max_size - 1) // 2
    ends = (slice(side), slice(_PATCH)), (slice(-side, None), slice(-_PATCH, None))
    padded = np.pad(plane, reach - len(plane) // 2 + _LARGEST_SHIFT, constant_values=-np.inf)

    def error_of(element: np.ndarray) -> float:
        error = 0.0
        for (rows, inner_rows), (columns, inner_columns) in itertools.product(ends, ends):
            corner = pair.part((rows, columns))
            result = filtered(op, corner.before, corner.before_voids, element)
            differences = result - _with_nan(corner.after, corner.after_voids)
            error += float(np.nansum(np.square(differences[inner_rows, inner_columns])))
        return error

    best = plane
    lowest = error_of(plane)
    if lowest == 0:
        return plane
    for shift in itertools.product(range(-_LARGEST_SHIFT, _LARGEST_SHIFT + 1), repeat=2):
        moved = np.roll(padded, shift, (0, 1))
        centre = len(padded) // 2
        radius = int(np.abs(np.argwhere(moved > -np.inf) - centre).max())
        moved = moved[centre - radius : centre + radius + 1, centre - radius : centre + radius + 1]
        if radius <= reach and (error := error_of(moved)) < 0.99 * lowest:
            best, lowest = moved, error
    return best


def _fit_op(pair: Pair, op: str, max_size: int, seed: int, progress: Callable[[float], None]) -> Fit:
    before, after, before_voids, after_voids = pair
    sizes = range(1, max_size + 1, 2)
    margin = _margin(op, max_size)
    cells = _training_patches(pair, margin, seed)
    with_margins = [tuple(slice(s.start - margin, s.stop + margin) for s in cell) for cell in cells]
    x = np.stack([_with_nan(before[cell], before_voids[cell]) for cell in with_margins])
    target = np.stack([_with_nan(after[cell], after_voids[cell]) for cell in cells])
    held_out = np.zeros(before.shape, bool)
    held_out[margin : before.shape[0] - margin, margin : before.shape[1] - margin] = True
    for cell in cells:
        held_out[cell] = False
    held_out &= ~after_voids
    if np.isnan(target).all() or not held_out.any():
        raise InvalidArgumentError(
            "before and after are nearly all voids; there is too little to fit and test"
        )
    origin = np.nanmin(x)
    scale = float(np.nanmax(x) - origin) or 1.0
    x, target = (((patches - origin) / scale).astype(np.float32) for patches in (x, target))
    lowest, highest = (float(np.float32((limit - origin) / scale)) for limit in limits(native(after.dtype)))
    is_integer = native(before.dtype) not in FLOATS

    chosen = []
    channels = before.shape[2]
    for channel in range(channels):
        trials: list[Trial] = []
        for size in sizes:
            problem = Problem(op, size, x[..., [channel]], target[..., [channel]], (lowest, highest))
            trial = fit_size(problem, 1 / scale if is_integer else None, np.random.default_rng([seed, size]))
            trials.append(flatten(problem, trial) if before.dtype == BOOL else trial)
            progress((channel + (size / sizes[-1]) ** 2) / channels)
            if trials[-1].is_exact:
                break
        chosen.append(next(trial for trial in trials if trial.is_as_good_as(best_of(*trials), 0.01)))

    planes = [trial.heights.astype(np.float64) * scale for trial in chosen]
    if is_integer:
        planes = [np.round(plane) + 0.0 for plane in planes]  # adding 0.0 turns -0.0 into 0.0
    if len(OUTLINES[op].minima) > 1:
        planes = [
            _best_shift(op, pair.part(np.s_[:, :, channel : channel + 1]), plane, max_size)
            for channel, plane in enumerate(planes)
        ]
    size = max(map(len, planes))
    element = np.stack([np.pad(p, (size - len(p)) // 2, constant_values=-np.inf) for p in planes], axis=-1)
    steps = max(len(trial.history) for trial in chosen) + 1
    curves = [np.pad([*t.history, t.loss], (0, steps - len(t.history) - 1), mode="edge") for t in chosen]

    def held_out_error(image: np.ndarray) -> float:
        differences = image[held_out].astype(float) - after[held_out]
        return float(np.sqrt(np.nanmean(np.square(differences))))

    error = held_out_error(filtered(op, before, before_voids, element))
    baseline = held_out_error(before)
    return Fit(element, np.mean(curves, axis=0) * scale**2, error, op=op, baseline_error=baseline)


def fit(pair: Pair, op: str, max_size: int, seed: int, progress: Callable[[float], None]) -> Fit:
    """`fit_element`, which tells `progress` the share of the work that is done."""
    ops = _OPS if choice("op", op, (*_OPS, "auto")) == "auto" else (choice("op", op, _OPS),)
    max_size = integer("max_size", max_size, least=1)
    if max_size > LARGEST_SIZE:
        raise InvalidArgumentError(f"max_size must be at most {LARGEST_SIZE}, got {max_size}")
    seed = integer("seed", seed, least=0)
    _check_room(pair.before, _margin(ops[-1], max_size))
    fits: list[Fit] = []
    for name in ops:
        fits.append(_fit_op(pair, name, max_size, seed, lambda done: progress((len(fits) + done) / len(ops))))
        if fits[-1].held_out_error == 0:
            break
    lowest = min(found.held_out_error for found in fits)
    return next((found for found in fits if found.held_out_error <= 1.01 * lowest), fits[0])


def fit_element(
    before: ArrayLike, after: ArrayLike, *, op: FittedOp = "dilation", max_size: int = 7, seed: int = 0
) -> Fit:
    """Find the element with which `op` turns `before` into `after`.

    An opening or a closing fixes its element only up to a constant and, away from the borders, a shift:
    compare results, not heights.

    Args:
        before: An image, `[height, width]` or `[height, width, channels]`. Each channel is fitted alone.
        after: Another, of the same shape.
        op: `"dilation"`, `"erosion"`, `"opening"` or `"closing"`. `"auto"` tries them in that order, and
            keeps the first within 1% of the best.
        max_size: Odd sizes up to this are tried. It is at most 31.
        seed: Seeds the choice of the held-out pixels, and the annealing.

    Raises:
        InvalidArgumentError: If the shapes differ, a pixel is not finite, or the images are too small.

    Examples:
        >>> before = np.random.default_rng(0).integers(0, 200, (40, 40))
        >>> after = morphology.erosion(before[None, ..., None], [[True, False, True]])[0, ..., 0]
        >>> found = fit_element(before, after, op="auto", max_size=3)
        >>> found.op, found.element[1, :, 0].tolist(), found.held_out_error
        ('erosion', [0.0, -inf, 0.0], 0.0)
    """
    return fit(checked_pair(before, after), op, max_size, seed, lambda done: None)
