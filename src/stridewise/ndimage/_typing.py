"""Tells type checkers what kind of array a function gives: a Dask array for one, and otherwise NumPy's."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Protocol, cast, overload

import numpy as np
from numpy.typing import ArrayLike

from ..engine.dask.chunks import DaskArray
from ._images import Image

Options = ParamSpec("Options")


class Lazy(Protocol):
    def __dask_graph__(self) -> object: ...


if TYPE_CHECKING:

    class ImageFunction(Protocol[Options]):
        __name__: str

        @overload
        def __call__(
            self, image: np.ma.MaskedArray, /, *args: Options.args, **kwargs: Options.kwargs
        ) -> np.ma.MaskedArray: ...
        @overload
        def __call__(self, image: Lazy, /, *args: Options.args, **kwargs: Options.kwargs) -> DaskArray: ...
        @overload
        def __call__(
            self, image: ArrayLike, /, *args: Options.args, **kwargs: Options.kwargs
        ) -> np.ndarray: ...
        @overload
        def __call__(self, **kwargs: object) -> Image:
            """The image goes by its keyword, whose name this type cannot know."""


def gives_its_kind(function: Callable[Concatenate[Image, Options], Image]) -> "ImageFunction[Options]":
    """Mark a function whose result is the kind of array that its first argument is. It changes nothing."""
    return cast("ImageFunction[Options]", function)
