"""The derivatives of one window on NumPy arrays.

When no winners were kept, a piece is searched and scattered before the next. Its winners stay in
the cache, and the memory in use does not grow with the input.
"""

from functools import partial

import numpy as np

from ...arguments.arrays import check_out
from ...common.dtypes import native, rounded
from ...geometry import blocks
from ...geometry.windows import Geometry, Window
from ...kernels import cpu
from ...runtime.caches import memoised
from ..voids import nan_mask, without_voids
from .backend import NUMPY
from .results import contiguous, deliver, produce
from .searches import search


def _find_winners(x: np.ndarray, element: np.ndarray | None, geometry: Geometry) -> np.ndarray:
    winners = cpu.allocate(geometry.output_shape, np.dtype(geometry.window.winner_type))
    cpu.window_max(x, element, geometry, None, winners)
    return winners


def input_gradient(
    x: np.ndarray,
    element: np.ndarray | None,
    grad: np.ndarray,
    geometry: Geometry,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Each entry of `grad` goes to the input that won its window."""
    grad, geometry = without_voids(NUMPY, x, grad, geometry)
    x = contiguous(x)
    grad = contiguous(grad)

    def fill(result: np.ndarray) -> None:
        if not result.size:
            return
        for part in blocks.pieces(geometry, of_inputs=True):
            winners = _find_winners(x[part.inputs], part.element_of(element), part.searched)
            cpu.scatter_input(grad[part.outputs], winners, part.scattered, result[part.owned])

    return produce(fill, x.shape, grad.dtype, out, x, element, grad)


def tied_gradient(
    x: np.ndarray,
    best: np.ndarray | None,
    grad: np.ndarray,
    geometry: Geometry,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Each entry of `grad` goes to every input that equals its entry in `best`, by default the maximum."""
    check_out(out, x.shape, grad.dtype)
    geometry.check_searchable()
    grad, geometry = without_voids(NUMPY, x, grad, geometry)
    x = contiguous(x)
    grad = contiguous(grad)
    best = search(x, None, geometry, x.dtype) if best is None else contiguous(best)
    fill = partial(cpu.scatter_ties, grad, x, best, geometry)
    return produce(fill, x.shape, grad.dtype, out, x, best, grad)


def near_gradient(
    x: np.ndarray, best: np.ndarray, grad: np.ndarray, geometry: Geometry, out: np.ndarray
) -> None:
    """Each entry of `grad` goes to every input within 1e-5 of its entry in `best`. All are contiguous."""
    geometry.check_searchable()
    cpu.scatter_near(grad, x, best, geometry, out)


def element_sums(x: np.ndarray, element: np.ndarray, grad: np.ndarray, geometry: Geometry) -> np.ndarray:
    """The element's gradient before rounding: [taps, channels], in float64 or exact integers."""
    x = contiguous(x)
    grad = contiguous(grad)
    channels = element.size // geometry.taps
    if grad.size <= blocks.PIECE_OUTPUTS:
        return cpu.scatter_element(grad, _find_winners(x, element, geometry), geometry, channels)
    total = None
    for part in blocks.pieces(geometry, of_inputs=False):
        used = part.channels if channels > 1 else slice(None)
        winners = _find_winners(x[part.inputs], part.element_of(element), part.searched)
        sums = cpu.scatter_element(grad[part.outputs], winners, part.searched, len(range(channels)[used]))
        total = np.zeros((geometry.taps, channels), sums.dtype) if total is None else total
        with np.errstate(invalid="ignore", over="ignore"):
            total[:, used] += sums
    assert total is not None
    return total


def element_gradient(
    x: np.ndarray, element: np.ndarray, grad: np.ndarray, geometry: Geometry, out: np.ndarray | None = None
) -> np.ndarray:
    """Each entry of `grad` goes to the tap that won its window."""
    dtype = native(grad.dtype)
    check_out(out, element.shape, dtype)
    grad, geometry = without_voids(NUMPY, x, grad, geometry)
    return deliver(rounded(element_sums(x, element, grad, geometry), dtype).reshape(element.shape), out)


def soft_gradients(
    x: np.ndarray, element: np.ndarray | None, temperature: float, grad: np.ndarray, geometry: Geometry
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A soft search's gradients: for the input, the element as [taps, channels], and the temperature."""
    geometry.check_searchable()
    grad, geometry = without_voids(NUMPY, x, grad, geometry)
    to_input = cpu.allocate(x.shape, native(grad.dtype))
    sums, to_temperature = cpu.soft_gradients(
        contiguous(x), element, temperature, contiguous(grad), geometry, to_input
    )
    return to_input, rounded(sums, to_input.dtype), to_temperature


class Winners:
    """One window's winners, for several uses. With `keep` they are found once, now; else for each use."""

    def __init__(self, x: np.ndarray, element: np.ndarray | None, window: Window, keep: bool = False) -> None:
        self._x = contiguous(x)
        self._element = element
        self.geometry = window.resolve(x.shape)
        self._values = self._kept = None
        if keep:
            self._values = cpu.allocate(self.geometry.output_shape, self._x.dtype)
            self._kept = cpu.allocate(self._values.shape, np.dtype(window.winner_type))
            cpu.window_max(self._x, element, self.geometry, self._values, self._kept)

    def values(self) -> np.ndarray:
        values = self._values
        self._values = None  # the caller may free them before the winners go
        return search(self._x, self._element, self.geometry, self._x.dtype) if values is None else values

    def _winners(self) -> np.ndarray:
        return _find_winners(self._x, self._element, self.geometry) if self._kept is None else self._kept

    def scatter_to_input(self, grad: np.ndarray) -> np.ndarray:
        if self._kept is None:
            return input_gradient(self._x, self._element, grad, self.geometry)
        result = cpu.allocate(self._x.shape, native(grad.dtype))
        cpu.scatter_input(contiguous(grad), self._kept, self.geometry, result)
        return result

    def scatter_to_element(self, grad: np.ndarray, dtype: np.dtype | None = None) -> np.ndarray:
        """The element's gradient, rounded to `dtype`, which defaults to that of `grad`."""
        element, geometry = self._element, self.geometry
        assert element is not None
        if self._kept is None:
            sums = element_sums(self._x, element, grad, geometry)
        else:
            sums = cpu.scatter_element(contiguous(grad), self._kept, geometry, element.size // geometry.taps)
        return rounded(sums, native(grad.dtype) if dtype is None else dtype).reshape(element.shape)

    def gather(
        self, source: np.ndarray, *, element: bool = False, out: np.ndarray | None = None
    ) -> np.ndarray:
        """For each window, the entry of `source` (shaped like the input, or the element) at its winner."""
        source = contiguous(source)
        kernel = cpu.gather_element if element else cpu.gather_input

        def fill(result: np.ndarray) -> None:
            kernel(source, self._winners(), self.geometry, result)
            if self.geometry.window.keeps_voids:
                result[nan_mask(self._x)] = 0

        return produce(fill, self.geometry.output_shape, source.dtype, out, source)


class PreparedGradient:
    """The gradient of one hard search, for its input or its element, on images of one shape and dtype."""

    def __init__(
        self, geometry: Geometry, element: np.ndarray | None, dtype: np.dtype, *, for_element: bool = False
    ) -> None:
        self.geometry = geometry
        self._for_element = for_element
        self._element = None if element is None else element.copy()
        self._shape = element.shape if for_element and element is not None else geometry.input_shape
        wanted = cpu.Wanted.ELEMENT_GRADIENT if for_element else cpu.Wanted.INPUT_GRADIENT
        self._unplanned = cpu.scalar_search(dtype, element, geometry, wanted)
        self.nbytes = 0 if element is None else 2 * element.nbytes

    def __call__(self, x: np.ndarray, grad: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        unplanned = self._unplanned
        if unplanned is not None and grad.dtype == x.dtype and unplanned.is_cheaper_than_planning():
            result = np.empty(self._shape, native(x.dtype))
            check_out(out, result.shape, result.dtype)
            unplanned(contiguous(x), result, contiguous(grad))
            return deliver(result, out)
        if self._for_element:
            assert self._element is not None
            return element_gradient(x, self._element, grad, self.geometry, out)
        return input_gradient(x, self._element, grad, self.geometry, out)


@memoised
def prepare_gradient(
    element: np.ndarray | None, *, geometry: Geometry, dtype: np.dtype, for_element: bool
) -> PreparedGradient:
    return PreparedGradient(geometry, element, dtype, for_element=for_element)
