"""Voids: items that hold no data, such as NaN under `nan_policy="keep"`, or those that a mask hides."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..common.dtypes import BOOL, FLOATS, worst_of
from ..geometry.windows import Geometry, Window
from .backend import Backend

Tensor = Any  # an image of whichever backend is in use


class Voided(NamedTuple):
    values: Tensor  # arbitrary where there is a void
    voids: Tensor  # bools

    def __neg__(self) -> "Voided":
        return Voided(-self.values, self.voids)


def nan_mask(x: Tensor) -> Tensor:
    return x != x


def _holds_origin(footprint: Tensor | None, window: Window) -> bool:
    """Whether every window is known to hold its output's position. A framework's footprint is not read."""
    tap = window.origin_tap()
    if tap is None or footprint is None:
        return tap is not None
    row = -1 - tap if window.minimum else tap
    return isinstance(footprint, np.ndarray) and bool(
        footprint.reshape(math.prod(window.size), -1)[row].all()
    )


class AroundVoids:
    """The steps of another backend, on `Voided` images."""

    def __init__(self, backend: Backend, work_type: np.dtype) -> None:
        self._backend = backend
        self._work_type = work_type

    def type_of(self, x: Voided) -> np.dtype:
        return self._backend.type_of(x.values)

    def tallest(self, element: Tensor | None) -> int:
        return self._backend.tallest(element)

    def search(self, x: Voided, element: Tensor | None, window: Window, dtype: np.dtype) -> Voided:
        # The work type is wide enough that its limit plus a height stays below every real value.
        omits_nan = self._work_type in FLOATS and not window.propagate_nan
        absent = math.nan if omits_nan else worst_of(self._work_type, window.minimum)
        values = self._backend.filled(x.values, x.voids, absent, self._work_type)
        found = self._backend.search(values, element, window, dtype)
        return Voided(found, self.grown(x.voids, element, window))

    def grown(self, voids: Tensor, element: Tensor | None, window: Window) -> Tensor:
        """The voids, and also the items whose windows hold no candidate."""
        is_flat = element is None or self._backend.type_of(element) == BOOL
        footprint = element if is_flat else element != -math.inf
        if _holds_origin(footprint, window):
            return voids
        is_cval_nan = window.cval != window.cval
        is_border_void = is_cval_nan and not window.propagate_nan
        if window.minimum:
            over_voids = window._replace(cval=1 if is_border_void else 0)
            return voids | self._backend.search(voids, footprint, over_voids, BOOL)
        over_data = window._replace(cval=0 if is_border_void else 1)
        return voids | ~self._backend.search(~voids, footprint, over_data, BOOL)

    def subtract(self, a: Voided, b: Voided, dtype: np.dtype) -> Voided:
        voids = a.voids if a.voids is b.voids else a.voids | b.voids
        return Voided(self._backend.subtract(a.values, b.values, dtype), voids)


def without_voids(backend: Backend, x: Tensor, grad: Tensor, geometry: Geometry) -> tuple[Tensor, Geometry]:
    """If the window keeps voids: `grad` with zeros at those of `x`, and a geometry that only omits NaN."""
    if not geometry.window.keeps_voids:
        return grad, geometry
    omitting = geometry._replace(window=geometry.window._replace(keeps_voids=False))
    return backend.filled(grad, nan_mask(x), 0, backend.type_of(grad)), omitting
