"""The one check of structuring elements. An element's shape is checked with its window."""

import math
from enum import Enum, auto

import numpy as np
from numpy.typing import ArrayLike

from ..common.checks import Shape
from ..common.dtypes import BOOL, FLOATS, native, rounded
from ..errors import InvalidArgumentError
from .arrays import numbers


class Convention(Enum):
    """What an API takes a bool or an integer element to mean."""

    NUMPY = auto()  # bools are a footprint; integers are heights, unless all are 0 or 1
    TENSORFLOW = auto()  # integers are heights; bools are refused
    CHECKED = auto()  # bools are a footprint; integers are heights, which a front end has allowed
    SCIPY = auto()  # both are heights
    TRACED = auto()  # bools are a footprint; integers are refused, since a trace cannot see their values


def check_element_type(dtype: str, convention: Convention, name: str = "element") -> None:
    """The rules that need no values. `dtype` is a name, so that any framework can ask."""
    if convention is Convention.TENSORFLOW and dtype == "bool":
        raise InvalidArgumentError(
            f"{name} has dtype bool; it must hold heights (sw.dilation takes footprints)"
        )
    if convention is Convention.TRACED and dtype != "bool" and dtype not in FLOATS.names:
        raise InvalidArgumentError(
            f"{name} has dtype {dtype}; pass it as bool for a flat footprint, or as float for heights"
        )


def checked_element(
    element: np.ndarray, image_type: np.dtype, convention: Convention, name: str = "element"
) -> np.ndarray:
    """A footprint, or heights as an image of `image_type` takes them: its own floats, or whole numbers."""
    if element.dtype == image_type and image_type in FLOATS:
        return element
    image_type = native(image_type)
    element = element.astype(native(element.dtype), copy=False)
    if element.dtype not in FLOATS:
        check_element_type("bool" if element.dtype == BOOL else str(element.dtype), convention, name)
        if element.dtype == BOOL and convention is not Convention.SCIPY:
            return element
        if convention is Convention.NUMPY and element.size and element.max() == 1 and element.min() >= 0:
            raise InvalidArgumentError(
                f"{name} has dtype {element.dtype} and holds only ones and zeros, which is ambiguous: pass "
                f"{name}.astype(bool) for a flat footprint, or {name}.astype(float) for heights"
            )
    if image_type in FLOATS:
        return rounded(element, image_type)
    if element.dtype in FLOATS or element.dtype == BOOL:
        element = element.astype(np.float64)
        if (broken := (element != np.floor(element)) | (element == np.inf)).any():
            raise InvalidArgumentError(
                f"{name} has the height {element[broken][0]}; on an image of dtype {image_type}, heights "
                "must be whole numbers or -inf"
            )
    if image_type == BOOL and (raised := (element != 0) & (element != -np.inf)).any():
        raise InvalidArgumentError(
            f"{name} has the height {element[raised][0]}; on a bool image it must be flat: pass it as "
            + ("footprint" if convention is Convention.SCIPY else "bool")
        )
    return element


def layer_footprint(footprint: ArrayLike, size: Shape, channels: int | None) -> np.ndarray:
    """A copy of a layer's footprint, as [*size, channels] or [*size, 1]. None allows any channels."""
    taps = numbers("footprint", footprint)
    if not np.isin(taps, (0, 1)).all():
        raise InvalidArgumentError(f"footprint holds {np.unique(taps)}; it must hold bools, or only 0 and 1")
    last = taps.shape[-1:] if channels is None else (channels,)
    if taps.shape not in (size, (*size, 1), (*size, *last)):
        raise InvalidArgumentError(
            f"footprint has shape {taps.shape}; it must be kernel_size, {size}, then optionally the "
            + ("channels" if channels is None else f"{channels} channels")
        )
    if not taps.reshape(math.prod(size), -1).any(axis=0).all():
        raise InvalidArgumentError("footprint is all False for some channel; each must have a tap")
    return taps.reshape(*size, -1).astype(bool, order="C")
