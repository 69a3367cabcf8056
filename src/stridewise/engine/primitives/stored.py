"""Windows and slices as an op's text. Exported programs and SavedModels store it, so it never changes."""

import json
from collections.abc import Callable

from ...geometry.slices import SliceSpec
from ...geometry.windows import Window
from ...runtime.caches import cached

_WINDOW_FIELDS = (
    *("size", "strides", "rates", "padding", "channels_first"),
    *("propagate_nan", "pooling", "minimum", "border", "cval"),
)


@cached
def encode_window(window: Window) -> str:
    fields = [getattr(window, field) for field in _WINDOW_FIELDS]
    if window.mixing:
        fields.append(window.mixing)
    return json.dumps(fields)


def _frozen(value: object) -> object:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


@cached
def decode_window(text: str) -> Window:
    fields = zip((*_WINDOW_FIELDS, "mixing"), json.loads(text), strict=False)  # few windows mix
    return Window(**{name: _frozen(value) for name, value in fields})  # type: ignore[arg-type]


@cached
def encode_slice(spec: SliceSpec) -> str:
    return json.dumps(spec.encode())


@cached
def decode_slice(text: str) -> SliceSpec:
    return SliceSpec.parse(**json.loads(text))


# By the name of a record's attr.
ENCODERS: dict[str, Callable[..., str]] = {"window": encode_window, "spec": encode_slice}
DECODERS: dict[str, Callable[[str], object]] = {"window": decode_window, "spec": decode_slice}
