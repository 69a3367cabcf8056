"""`install` and `uninstall`. Nothing here imports NumPy, as every child process runs it as it starts."""

import operator
import sys
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from ..errors import InvalidArgumentError
from ..runtime.lazy import import_late
from . import _children, _imports

if TYPE_CHECKING:  # they are imported by name, and a tool that freezes programs finds them only here
    from .. import ndimage  # noqa: F401
    from ..runtime import kernel_folder  # noqa: F401
    from . import _edt, _scipy, _skimage, _tensorflow  # noqa: F401

LIBRARIES = ("scipy", "skimage", "edt", "tensorflow")
# The modules to wait for. Our module for each library has `accelerate(module, min_items)`.
_MODULES = {
    "scipy": ["scipy.ndimage"],
    "skimage": [
        "skimage.morphology",
        "skimage.measure._label",
        "skimage.segmentation._watershed",
        "skimage.restoration._rolling_ball",
    ],
    "edt": ["edt"],
    "tensorflow": ["tensorflow"],
}


def _accelerate(library: str, module: str, min_items: int | None, *, is_new: bool) -> None:
    """`is_new` says that the module is only now being imported."""
    ours = import_late(f"{__package__}._{library}")
    if is_new and hasattr(ours, "take_over"):
        ours.take_over(module)
    ours.accelerate(module, min_items)


def _checked(libraries: Iterable[str], min_items: int | None) -> tuple[list[str], int | None]:
    names = (
        list(libraries) if isinstance(libraries, Iterable) and not isinstance(libraries, str) else [libraries]
    )
    if not all(name in LIBRARIES for name in names):
        raise InvalidArgumentError(f"libraries must name some of {', '.join(LIBRARIES)}; got {libraries!r}")
    if min_items is None:
        return names, None
    if isinstance(min_items, bool) or not hasattr(min_items, "__index__") or min_items < 0:
        raise InvalidArgumentError(f"min_items must be None, or an integer from 0 up; got {min_items!r}")
    return names, operator.index(min_items)


def install(*, libraries: Iterable[str] = LIBRARIES, min_items: int | None = None) -> None:
    """Switch the accelerator on, in this process and in the children that it starts from now on.

    It works before or after the libraries were imported, and imports none of them. Calling it again replaces
    the settings.

    Args:
        libraries: Some of `"scipy"`, `"skimage"`, `"edt"` and `"tensorflow"`.
        min_items: By default a call is served where that is faster, once loading our kernels would pay.
            With a number, every call that we can serve on at least so many items is served, at once.

    Raises:
        InvalidArgumentError: For an unknown library, or a negative `min_items`.

    Examples:
        >>> from scipy import ndimage
        >>> import numpy as np
        >>> install(libraries=["scipy"], min_items=0)
        >>> ndimage.maximum_filter(np.array([1, 5, 2, 0]), 3)
        array([5, 5, 5, 2])
        >>> uninstall()
    """
    libraries, min_items = _checked(libraries, min_items)
    uninstall()
    _children.pass_on(libraries, min_items)
    for library in libraries:
        for module in _MODULES[library]:
            is_new = sys.modules.get(module) is None
            _imports.when_imported(module, partial(_accelerate, library, module, min_items, is_new=is_new))


def uninstall() -> None:
    """Give the functions of SciPy and scikit-image their own code back, and restore the environment.

    TensorFlow cannot remove a kernel, so those that it has taken from us stay until the process ends.

    Examples:
        >>> uninstall()  # it does nothing if the accelerator is off
    """
    _imports.stop_waiting()
    _children.stop_passing_on()
    for name in ("_patching", "_tensorflow"):
        if (module := f"{__package__}.{name}") in sys.modules:
            import_late(module).restore()


def install_in_child() -> None:
    libraries, min_items = _children.inherited()
    _children.take_one_thread()
    install(libraries=libraries, min_items=min_items)
