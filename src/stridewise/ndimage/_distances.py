"""Euclidean distances: SciPy's transform, signed ones, those between labels, and the expansion of labels."""

import math
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.distances import Spacing, parse_max_square, parse_spacing
from ..arguments.scipy import parse_axes
from ..common.checks import PerAxis, choice
from ..common.choices import NanPolicy
from ..common.dtypes import FLOAT64, FLOATS, INT32, native
from ..engine.dask.chunks import DaskArray, checked_image, is_dask
from ..engine.dask.distances import lazy_distances, lazy_nearest_indices, lazy_nearest_values
from ..engine.numpy import distances as eager
from ..engine.numpy.labels import as_unsigned
from ..engine.numpy.results import deliver
from ..engine.voids import Voided, nan_mask
from ..errors import InvalidArgumentError
from ..geometry.bounds import extent_of
from ..geometry.metrics import Spacings, Targets, metric_for
from ..runtime.caches import memoised
from ._images import Image, backend_for, check_destination, checked_labels, rejoined, separated
from ._typing import Lazy, gives_its_kind

_NAMES = "distances", "indices"
_TYPES: list[np.dtype] = [FLOAT64, INT32]


def _transformed(
    x: Image, spacings: Spacings, wanted: tuple[bool, bool], out: np.ndarray | None
) -> tuple[Image | None, Image | None]:
    """The distances and the indices, each if it is wanted."""
    wants_distances, wants_indices = wanted
    if not wants_indices and not is_dask(x):
        return eager.distances(x, spacings, FLOAT64, out), None
    metric = metric_for(x.shape, spacings, math.inf, Targets.ZEROS, bool(wants_indices))
    if is_dask(x):
        distances = lazy_distances(x, metric, FLOAT64) if wants_distances else None
        indices = lazy_nearest_indices(x, metric) if wants_indices else None
        return distances, indices
    return eager.nearest_indices(x, metric, FLOAT64 if wants_distances else None, out)


def _parse_sampling(name: str, sampling: Spacing | None, rank: int) -> Spacings:
    """Each axis with its spacing. As in SciPy, only the magnitude counts."""
    return parse_spacing(name, 1 if sampling is None else sampling, range(rank), takes_negative=True)


@memoised
def _prepare_distances(sampling: Spacing | None, *, shape: tuple[int, ...]) -> eager.Distances:
    return eager.prepare_distances(
        shape, _parse_sampling("sampling", sampling, len(shape)), FLOAT64, Targets.ZEROS
    )


def _with_voids(result: Image, voids: Image, is_masked: bool, out: np.ndarray | None) -> Image:
    mark = math.nan if result.dtype == FLOAT64 else -1
    result = backend_for(result).filled(result, np.broadcast_to(voids, result.shape), mark, result.dtype)
    return rejoined(Voided(result, voids), out=out) if is_masked else deliver(result, out)


@overload
def distance_transform_edt(
    input: Lazy, sampling: Spacing | None = None, *, nan_policy: NanPolicy = "omit"
) -> DaskArray: ...
@overload
def distance_transform_edt(
    input: ArrayLike, sampling: Spacing | None = None, *, nan_policy: NanPolicy = "omit"
) -> np.ndarray: ...
@overload
def distance_transform_edt(
    input: Image,
    sampling: Spacing | None = None,
    return_distances: bool = True,
    return_indices: bool = False,
    distances: np.ndarray | None = None,
    indices: np.ndarray | None = None,
    *,
    nan_policy: NanPolicy = "omit",
) -> Image: ...
def distance_transform_edt(
    input: Image,
    sampling: Spacing | None = None,
    return_distances: bool = True,
    return_indices: bool = False,
    distances: np.ndarray | None = None,
    indices: np.ndarray | None = None,
    *,
    nan_policy: NanPolicy = "omit",
) -> Image:
    """The exact Euclidean distance from each nonzero item to the nearest zero. The border is not a zero.

    Args:
        input: A NumPy or Dask array of any rank and number type. In a masked array, the masked items are
            not zeros, and the results are masked there.
        sampling: The distance between neighbours: one number, or one for each axis. Its sign is ignored.
        return_distances: Whether to give the distances: float64, and `inf` if there is no zero at all.
        return_indices: Whether to give the position of each item's nearest zero: int32, of shape
            `(input.ndim, *input.shape)`, and -1 if there is none. Among equally near zeros it is the
            first in Fortran order, as in SciPy.
        distances: An array to write the distances to, in place of returning them.
        indices: The same for the indices.
        nan_policy: NaN is never a zero. With `"keep"`, its own distance is NaN, and its indices are -1.

    Returns:
        The distances, the indices, a tuple of both, or None if all went to the given arrays.

    Raises:
        InvalidArgumentError: For a sampling of 0, or an array of the wrong shape or dtype.

    Examples:
        >>> distance_transform_edt([[0, 1, 1], [1, 1, 1]], sampling=(4, 3)).round(1)
        array([[0. , 3. , 6. ],
               [4. , 5. , 7.2]])
    """
    x, voids = separated("input", input)
    wants_only_distances = return_distances and not return_indices and distances is None and indices is None
    if wants_only_distances and type(input) is np.ndarray and x.ndim and nan_policy == "omit":
        return _prepare_distances(sampling, shape=extent_of(x.shape).shape)(x)
    wanted = (return_distances, return_indices)
    outs = (distances, indices)
    is_masked = voids is not None
    x = x if x.ndim else x.reshape(1)
    spacings = _parse_sampling("sampling", sampling, x.ndim)
    if not any(wanted):
        raise InvalidArgumentError("return_distances and return_indices are both false; one must be true")
    shapes = x.shape, (x.ndim, *x.shape)
    for name, shape, dtype, is_wanted, out in zip(_NAMES, shapes, _TYPES, wanted, outs, strict=True):
        if out is not None and not is_wanted:
            raise InvalidArgumentError(f"{name} is given, so return_{name} must be true")
        check_destination(name, out, shape, dtype, x, masked=is_masked)
    if choice("nan_policy", nan_policy, ("omit", "keep")) == "keep" and native(x.dtype) in FLOATS:
        voids = nan_mask(x) if voids is None else voids | nan_mask(x)
    if is_masked:
        x = backend_for(x).filled(x, voids, 1, native(x.dtype))
    results = _transformed(x, spacings, wanted, distances if voids is None else None)
    returned = []
    for result, out in zip(results, outs, strict=True):
        if result is not None:
            result = deliver(result, out) if voids is None else _with_voids(result, voids, is_masked, out)
            if out is None:
                returned.append(result)
    return tuple(returned) if len(returned) > 1 else next(iter(returned), None)


@gives_its_kind
def expand_labels(label_image: Image, distance: float = 1, spacing: Spacing = 1) -> Image:
    """Give each zero the label of the nearest nonzero item, if that lies within `distance`.

    Args:
        label_image: A NumPy or Dask array of any rank. 0 is the background.
        distance: How far labels grow, in the units of `spacing`. It may be infinite.
        spacing: The distance between neighbours: one number, or one for each axis. Its sign is ignored.

    Returns:
        An array like `label_image`. Of equally near labelled items, the first in Fortran order gives its
        label, as in scikit-image.

    Raises:
        InvalidArgumentError: For a negative distance, a spacing of 0, or a masked array.

    Examples:
        >>> expand_labels([[7, 0, 0, 0], [0, 0, 0, 2]])
        array([[7, 7, 0, 2],
               [7, 0, 2, 2]])
    """
    labels = checked_image("label_image", label_image)
    x = labels if labels.ndim else labels.reshape(1)
    spacings = _parse_sampling("spacing", spacing, x.ndim)
    metric = metric_for(x.shape, spacings, parse_max_square("distance", distance), Targets.NONZEROS, True)
    result = lazy_nearest_values(x, metric) if is_dask(x) else eager.nearest_values(x, metric)
    return result if labels.ndim else result.reshape(())


def _to_relative_targets(
    image: Image, sampling: Spacing | None, axes: PerAxis | None, targets: Targets
) -> Image:
    x = image if image.ndim else image.reshape(1)
    measured = parse_axes(axes, x.ndim)
    if not measured:
        raise InvalidArgumentError(f"axes must name at least one axis, got {axes!r}")
    spacings = parse_spacing("sampling", 1 if sampling is None else sampling, measured, takes_negative=True)
    if is_dask(x):
        result = lazy_distances(x, metric_for(x.shape, spacings, math.inf, targets), FLOAT64)
    else:
        values = x if targets is Targets.OTHER_SIDE else as_unsigned(x)
        result = eager.distances(values, spacings, FLOAT64, None, targets)
    return result if image.ndim else result.reshape(())


@gives_its_kind
def distance_transform_signed(
    input: Image, sampling: Spacing | None = None, *, axes: PerAxis | None = None
) -> Image:
    """The exact Euclidean distance to the other side of a mask: positive inside it, and negative outside.

    It equals `distance_transform_edt(input) - distance_transform_edt(input == 0)`, so it is never 0.

    Args:
        input: A NumPy or Dask array of any rank and number type. Nonzero is inside.
        sampling: The distance between neighbours: one number, or one for each of `axes`. Its sign is ignored.
        axes: The axes to measure along; all by default.

    Returns:
        float64 with the shape of `input`. It is `inf` for all ones, and `-inf` for all zeros.

    Raises:
        InvalidArgumentError: For a sampling of 0, or a masked array.

    Examples:
        >>> distance_transform_signed([0, 0, 1, 1, 1])
        array([-2., -1.,  1.,  2.,  3.])
    """
    return _to_relative_targets(checked_image("input", input), sampling, axes, Targets.OTHER_SIDE)


@gives_its_kind
def distance_transform_labels(
    labels: Image, sampling: Spacing | None = None, *, border: bool = False, axes: PerAxis | None = None
) -> Image:
    """The exact Euclidean distance from each labelled item to the nearest item with another value.

    Args:
        labels: A NumPy or Dask array of integers or bools. 0 is the background.
        sampling: The distance between neighbours: one number, or one for each of `axes`. Its sign is ignored.
        border: Whether the outside of the array counts as another value.
        axes: The axes to measure along; all by default.

    Returns:
        float64 with the shape of `labels`: 0 on the background, and `inf` where there is no other value.

    Raises:
        InvalidArgumentError: For an image of floats, a sampling of 0, or a masked array.

    Examples:
        >>> distance_transform_labels([1, 1, 1, 2, 2, 2, 0])
        array([3., 2., 1., 1., 2., 1., 0.])
    """
    targets = Targets.OTHER_LABELS_OR_OUTSIDE if border else Targets.OTHER_LABELS
    return _to_relative_targets(checked_labels(labels), sampling, axes, targets)
