"""SciPy's binary morphology."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.scipy import parse_axes
from ..arguments.structures import (
    check_served,
    parse_iterations,
    parse_step,
    parse_structure,
    taps_and_centre,
)
from ..common.checks import PerAxis, check_shape
from ..common.dtypes import BOOL, check_window_type, native
from ..engine.dask.chunks import checked_image
from ..engine.dask.halos import now_or_by_halos, whole_on
from ..engine.dask.objects import applied_lazily, is_cut, propagated_lazily
from ..engine.numpy.binary import (
    HoleFilling,
    Searches,
    chained,
    hits_without_misses,
    prepare_chain,
    with_holes_filled,
)
from ..engine.numpy.results import deliver
from ..engine.objects import filling_holes
from ..geometry.bounds import Extent, extent_of
from ..geometry.neighbours import Moves, moves_of
from ..geometry.structures import BinaryStep
from ..runtime.caches import memoised
from ._images import Image, check_destination, output_type
from ._running import Output
from ._typing import gives_its_kind

_DILATE = False
_ERODE = True


def _run(
    function: Callable[..., np.ndarray], arrays: Sequence[Image], halo: Sequence[int], output: Output
) -> Image:
    """Apply `function`, into `output` if that is an array. As in SciPy, a dtype there changes nothing."""
    if not isinstance(output, np.ndarray):
        if output is not None:
            output_type(output)
        return now_or_by_halos(function, arrays, halo, BOOL)
    check_window_type("output", output.dtype.name)
    check_destination("output", output, arrays[0].shape, output.dtype, *arrays)
    return deliver(function(*arrays).astype(native(output.dtype), copy=False), output)


def _moves_across_chunks(step: BinaryStep, arrays: Sequence[Image], output: Output) -> Moves | None:
    """The step's moves, if it spreads from chunk to chunk and connected components can tell how far."""
    if isinstance(output, np.ndarray) or not is_cut(step.axes, *arrays):
        return None
    if output is not None:
        output_type(output)
    return moves_of(step)


@memoised
def _prepare_chain(
    structure: ArrayLike | None,
    iterations: int,
    border_value: int,
    origin: PerAxis,
    axes: PerAxis | None,
    *,
    kinds: tuple[bool, ...],
    extent: Extent,
) -> Searches | None:
    """The prepared searches, or None if the call needs more than a few of them."""
    count = parse_iterations(iterations)
    rank = len(extent.shape)
    steps = [parse_step(rank, structure, origin, axes, border_value, erodes=kind) for kind in kinds]
    return prepare_chain(steps, count, extent)


def _parse_filling(
    rank: int, structure: ArrayLike | None, origin: PerAxis, axes: PerAxis | None
) -> BinaryStep:
    step = parse_step(rank, structure, origin, axes, 1, erodes=False)
    check_served("structure", step.window.size)
    return step


@memoised
def _prepare_filling(
    structure: ArrayLike | None, origin: PerAxis, axes: PerAxis | None, *, extent: Extent
) -> HoleFilling:
    return HoleFilling(_parse_filling(len(extent.shape), structure, origin, axes), extent)


def _repeat(
    kinds: tuple[bool, ...],
    input: Image,
    structure: ArrayLike | None,
    iterations: int,
    mask: Image | None,
    output: Output,
    border_value: int,
    origin: PerAxis,
    axes: PerAxis | None,
) -> Image:
    x = checked_image("input", input)
    if mask is None and output is None and type(x) is np.ndarray:
        extent = extent_of(x.shape)
        call = _prepare_chain(structure, iterations, border_value, origin, axes, kinds=kinds, extent=extent)
        if call is not None:
            return call(x)
    count = parse_iterations(iterations)
    steps = [parse_step(x.ndim, structure, origin, axes, border_value, erodes=kind) for kind in kinds]
    arrays = [x] if mask is None else [x, checked_image("mask", mask)]
    check_shape("mask", arrays[-1].shape, x.shape, "the input's")
    if count is None:
        check_served("structure", steps[0].window.size)
    if count is None and kinds == (_DILATE,) and steps[0].holds_centre:
        moves = _moves_across_chunks(steps[0], arrays, output)
        if moves is not None:
            return propagated_lazily(*arrays, moves=moves, from_border=bool(steps[0].window.cval))
    halo = whole_on(steps[0].axes, x.shape) if count is None else steps[0].halo(count * len(steps))
    return _run(partial(chained, steps=steps, iterations=count), arrays, halo, output)


@gives_its_kind
def binary_dilation(
    input: Image,
    structure: ArrayLike | None = None,
    iterations: int = 1,
    mask: Image | None = None,
    output: Output = None,
    border_value: int = 0,
    origin: PerAxis = 0,
    brute_force: bool = False,
    *,
    axes: PerAxis | None = None,
) -> Image:
    """Grow the nonzero items: put a copy of `structure` on each.

    Args:
        input: A NumPy or Dask array of any rank and number type. Nonzero is true.
        structure: Its nonzero taps, with one axis for each filtered axis. By default they are the centre
            and its nearest neighbours along each axis. Unless it is full, at most three axes may exceed 1.
        iterations: How often to repeat. Below 1: until nothing changes.
        mask: With the shape of `input`. Only the items where it is nonzero may change.
        output: An array to write the result to.
        border_value: What lies outside the array, 0 or 1.
        origin: How far the centre lies from the structure's middle: one integer, or one for each axis.
        brute_force: Changes nothing.
        axes: The axes to filter; all by default.

    Returns:
        Bools with the shape of `input`; lazy if `input` or `mask` is a Dask array.

    Raises:
        InvalidArgumentError: For a wrong shape, an origin outside the structure, or a masked array; and
            if a structure without its centre is repeated until nothing changes, and the result cycles.

    Examples:
        >>> binary_dilation([[0, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 0]]).astype(int)
        array([[0, 1, 0, 0],
               [1, 1, 1, 0],
               [0, 1, 0, 0]])
    """
    return _repeat((_DILATE,), input, structure, iterations, mask, output, border_value, origin, axes)


@gives_its_kind
def binary_erosion(
    input: Image,
    structure: ArrayLike | None = None,
    iterations: int = 1,
    mask: Image | None = None,
    output: Output = None,
    border_value: int = 0,
    origin: PerAxis = 0,
    brute_force: bool = False,
    *,
    axes: PerAxis | None = None,
) -> Image:
    """Keep the positions where `structure` covers only nonzero items. The arguments are `binary_dilation`'s.

    Examples:
        >>> binary_erosion([[0, 1, 1, 0], [1, 1, 1, 1], [0, 1, 0, 0]]).astype(int)
        array([[0, 0, 0, 0],
               [0, 1, 0, 0],
               [0, 0, 0, 0]])
    """
    return _repeat((_ERODE,), input, structure, iterations, mask, output, border_value, origin, axes)


@gives_its_kind
def binary_opening(
    input: Image,
    structure: ArrayLike | None = None,
    iterations: int = 1,
    output: Output = None,
    origin: PerAxis = 0,
    mask: Image | None = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: PerAxis | None = None,
) -> Image:
    """`iterations` erosions, then as many dilations: removes what `structure` does not fit into.

    The arguments are those of `binary_dilation`, in SciPy's order.

    Examples:
        >>> binary_opening([[1, 1, 0, 1], [1, 1, 1, 0]], np.ones((2, 2))).astype(int)
        array([[1, 1, 0, 0],
               [1, 1, 0, 0]])
    """
    return _repeat((_ERODE, _DILATE), input, structure, iterations, mask, output, border_value, origin, axes)


@gives_its_kind
def binary_closing(
    input: Image,
    structure: ArrayLike | None = None,
    iterations: int = 1,
    output: Output = None,
    origin: PerAxis = 0,
    mask: Image | None = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: PerAxis | None = None,
) -> Image:
    """`iterations` dilations, then as many erosions: fills the gaps that `structure` does not fit into.

    The arguments are those of `binary_dilation`, in SciPy's order. As in SciPy, the erosion also sees
    `border_value`, and so clears the rim of the array.

    Examples:
        >>> binary_closing([[0, 1, 0, 1, 0, 0, 0], [0, 1, 0, 0, 0, 1, 0]], [[1, 1, 1]]).astype(int)
        array([[0, 1, 1, 1, 0, 0, 0],
               [0, 1, 0, 0, 0, 1, 0]])
    """
    return _repeat((_DILATE, _ERODE), input, structure, iterations, mask, output, border_value, origin, axes)


@gives_its_kind
def binary_propagation(
    input: Image,
    structure: ArrayLike | None = None,
    mask: Image | None = None,
    output: Output = None,
    border_value: int = 0,
    origin: PerAxis = 0,
    *,
    axes: PerAxis | None = None,
) -> Image:
    """Dilate inside `mask` until nothing changes. Nonzero items outside it stay, and spread too.

    The arguments are those of `binary_dilation`. A Dask array goes chunk by chunk if the structure is
    symmetric, holds its centre and reaches only its neighbours. Otherwise its axes are taken whole.

    Examples:
        >>> binary_propagation([[1, 0, 0, 0], [0, 0, 0, 0]], mask=[[1, 1, 0, 1], [0, 1, 0, 1]]).astype(int)
        array([[1, 1, 0, 0],
               [0, 1, 0, 0]])
    """
    return _repeat((_DILATE,), input, structure, 0, mask, output, border_value, origin, axes)


@gives_its_kind
def binary_fill_holes(
    input: Image,
    structure: ArrayLike | None = None,
    output: Output = None,
    origin: PerAxis = 0,
    *,
    axes: PerAxis | None = None,
) -> Image:
    """Fill the zeros that no path of zeros joins to the border. A path steps by the taps of `structure`.

    The arguments are those of `binary_dilation`. A Dask array goes chunk by chunk if the structure is
    symmetric and reaches only its neighbours. Otherwise its axes are taken whole.

    Examples:
        >>> binary_fill_holes([[0, 1, 0, 1], [1, 0, 1, 0], [0, 1, 0, 1]]).astype(int)
        array([[0, 1, 0, 1],
               [1, 1, 1, 0],
               [0, 1, 0, 1]])
    """
    x = checked_image("input", input)
    if output is None and type(x) is np.ndarray:
        return _prepare_filling(structure, origin, axes, extent=extent_of(x.shape))(x)
    step = _parse_filling(x.ndim, structure, origin, axes)
    if (moves := _moves_across_chunks(step, [x], output)) is not None:
        return applied_lazily(filling_holes(moves), x)[0]
    return _run(partial(with_holes_filled, step=step), [x], whole_on(step.axes, x.shape), output)


@gives_its_kind
def binary_hit_or_miss(
    input: Image,
    structure1: ArrayLike | None = None,
    structure2: ArrayLike | None = None,
    output: Output = None,
    origin1: PerAxis = 0,
    origin2: PerAxis | None = None,
    *,
    axes: PerAxis | None = None,
) -> Image:
    """The positions where `structure1` covers only nonzero items, and `structure2` only zeros.

    `structure2` is by default the complement of `structure1`, and `origin2` is `origin1`. Outside the
    array lie zeros. The other arguments are those of `binary_dilation`.

    Examples:
        >>> binary_hit_or_miss([[1, 0, 1, 1], [0, 1, 0, 0]], [[0, 1, 0]]).astype(int)
        array([[1, 0, 0, 0],
               [0, 1, 0, 0]])
    """
    x = checked_image("input", input)
    hit = BinaryStep.of(*taps_and_centre(x.ndim, structure1, origin1, axes, "1"), erodes=True, border=False)
    if structure2 is None:
        structure2 = ~parse_structure("structure1", structure1, len(parse_axes(axes, x.ndim)))
    taps, centre = taps_and_centre(x.ndim, structure2, origin1 if origin2 is None else origin2, axes, "2")
    mirrored = tuple(size - 1 - offset for offset, size in zip(centre, taps.shape, strict=True))
    miss = BinaryStep.of(np.flip(taps), mirrored, erodes=False, border=False)
    halo = list(map(max, hit.halo(1), miss.halo(1)))
    return _run(partial(hits_without_misses, hit=hit, miss=miss), [x], halo, output)
