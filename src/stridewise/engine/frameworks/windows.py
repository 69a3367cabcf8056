"""Windows as an op's plain argument, and the checks of its tensors against one."""

import json
from collections.abc import Sequence
from typing import Any

from ...arguments.windows import check_element_shape
from ...common.checks import Shape, check_shape
from ...geometry.windows import Window
from ...kernels.portable import Tensor
from ...runtime.caches import cached

_STORED_FIELDS = (
    *("size", "strides", "rates", "padding", "channels_first"),
    *("propagate_nan", "pooling", "minimum", "border", "cval"),
)


@cached
def encode(window: Window) -> str:
    """The window as text. Exported programs and SavedModels store it, so it never changes."""
    fields = [getattr(window, field) for field in _STORED_FIELDS]
    if window.mixing:
        fields.append(window.mixing)
    return json.dumps(fields)


@cached
def decode(text: str) -> Window:
    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    return Window(**dict(zip((*_STORED_FIELDS, "mixing"), frozen(json.loads(text)))))


# The kernels trust their arguments, and a stored program can hand an op anything.
def check_element(element_shape: Shape, window: Window, shape: Sequence[int]) -> None:
    check_shape("element", tuple(element_shape[:-1]), window.size, "the window's")
    if window.mixing:
        inputs, outputs = window.mixing
        check_shape("element", tuple(element_shape[-1:]), (inputs * outputs,), "the mixing's")
    else:
        check_element_shape(tuple(shape), tuple(element_shape), window.rank, window.channels_first)


def check_input(window: Window, shape: Sequence[int]) -> None:
    if len(shape) != window.rank + 2:
        check_shape("x", tuple(shape), (None,) * (window.rank + 2), "a batch's")
    if window.mixing:
        check_shape(
            "x", tuple(shape), window.join(None, (None,) * window.rank, window.mixing[0]), "the mixing's"
        )


def check_outputs(window: Window, shape: Sequence[int], *outputs: Tensor) -> None:
    check_input(window, shape)
    for tensor in outputs:
        check_shape("grad", tuple(tensor.shape), window.resolve(tuple(shape)).output_shape, "the output's")
