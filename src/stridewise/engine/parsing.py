"""From the arguments of an op with an element to its recipe, for NumPy's arrays and Dask's."""

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.arrays import numbers
from ..arguments.elements import Convention, checked_element
from ..arguments.windows import element_window
from ..common.checks import Shape
from .recipes import Recipe, recipe_for


def parse_morphology(
    name: str, shape: Shape, dtype: np.dtype, element: ArrayLike, *options: object
) -> tuple[Recipe, np.ndarray]:
    """The recipe and the checked element for an image. `options` are the fields of `WindowOptions`."""
    element = numbers("element", element)
    window = element_window(shape, element.shape, *options)
    return recipe_for(name, window), checked_element(element, dtype, Convention.NUMPY)
