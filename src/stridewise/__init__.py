"""Fast, exact, differentiable strided slicing, max pooling and grayscale morphology."""

from typing import TYPE_CHECKING

from .errors import FailedPreconditionError, InvalidArgumentError, StridewiseError
from .runtime import source as _source  # noqa: F401  # records the source files before any kernel is imported
from .runtime.lazy import imported_on_use
from .version import __version__ as __version__

if TYPE_CHECKING:
    from . import elements as elements
    from . import graph as graph
    from . import ndimage as ndimage
    from . import raw_ops
    from .ops.distances import distance_transform
    from .ops.fitting import Fit, fit_element
    from .ops.mixing import (
        max_plus_conv,
        max_plus_conv_grad_element,
        max_plus_conv_grad_input,
        min_plus_conv,
        min_plus_conv_grad_element,
        min_plus_conv_grad_input,
    )
    from .ops.morphology import (
        black_hat,
        closing,
        dilation,
        dilation_grad_element,
        dilation_grad_input,
        erosion,
        erosion_grad_element,
        erosion_grad_input,
        morphological_gradient,
        opening,
        top_hat,
    )
    from .ops.pooling import max_pool, max_pool_grad, max_unpool
    from .ops.reconstruction import reconstruction
    from .ops.resources import empty_cache, get_num_threads, set_num_threads
    from .ops.slicing import (
        decode_index,
        encode_index,
        strided_slice,
        strided_slice_assign,
        strided_slice_grad,
    )
    from .runtime.exporting import framework_ops


__all__ = [
    "FailedPreconditionError",
    "Fit",
    "InvalidArgumentError",
    "StridewiseError",
    "black_hat",
    "closing",
    "decode_index",
    "dilation",
    "dilation_grad_element",
    "dilation_grad_input",
    "distance_transform",
    "empty_cache",
    "encode_index",
    "erosion",
    "erosion_grad_element",
    "erosion_grad_input",
    "fit_element",
    "framework_ops",
    "get_num_threads",
    "max_plus_conv",
    "max_plus_conv_grad_element",
    "max_plus_conv_grad_input",
    "max_pool",
    "max_pool_grad",
    "max_unpool",
    "min_plus_conv",
    "min_plus_conv_grad_element",
    "min_plus_conv_grad_input",
    "morphological_gradient",
    "opening",
    "raw_ops",
    "reconstruction",
    "set_num_threads",
    "strided_slice",
    "strided_slice_assign",
    "strided_slice_grad",
    "top_hat",
]

_LIGHT_MODULES = ("accel", "elements", "graph", "ndimage", "raw_ops")
# `dir` and type checkers do not list these, since tools that walk a package would then load every framework.
_HEAVY_MODULES = ("dask", "jax", "keras", "tensorflow", "torch")
# Each module is imported when one of its names is first used.
_MODULES = {
    **{name: (name,) for name in (*_LIGHT_MODULES, *_HEAVY_MODULES)},
    "runtime.exporting": ("framework_ops",),
    "ops.distances": ("distance_transform",),
    "ops.fitting": ("Fit", "fit_element"),
    "ops.mixing": (
        "max_plus_conv",
        "max_plus_conv_grad_element",
        "max_plus_conv_grad_input",
        "min_plus_conv",
        "min_plus_conv_grad_element",
        "min_plus_conv_grad_input",
    ),
    "ops.morphology": (
        "black_hat",
        "closing",
        "dilation",
        "dilation_grad_element",
        "dilation_grad_input",
        "erosion",
        "erosion_grad_element",
        "erosion_grad_input",
        "morphological_gradient",
        "opening",
        "top_hat",
    ),
    "ops.pooling": ("max_pool", "max_pool_grad", "max_unpool"),
    "ops.reconstruction": ("reconstruction",),
    "ops.resources": ("empty_cache", "get_num_threads", "set_num_threads"),
    "ops.slicing": (
        "decode_index",
        "encode_index",
        "strided_slice",
        "strided_slice_assign",
        "strided_slice_grad",
    ),
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, *_LIGHT_MODULES})


if not TYPE_CHECKING:  # so that a checker still reports a misspelt name
    __getattr__ = imported_on_use(__name__, _MODULES)
