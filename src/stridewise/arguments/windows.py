"""Sizes, strides, rates, padding and layouts, as users write them, to a `Window`."""

from typing import Any, NamedTuple, get_args

from ..common.checks import PaddingLike, PerAxis, Shape, choice, integers, is_scalar, per_axis, show
from ..common.choices import NanPolicy
from ..errors import InvalidArgumentError
from ..geometry.windows import Padding, Window
from ..runtime.caches import memoised

FORMATS = {"NWC": 3, "NCW": 3, "NHWC": 4, "NCHW": 4, "NDHWC": 5, "NCDHW": 5}
_MAX_EXTENT = 2**56  # coordinates stay well inside int64


class WindowOptions(NamedTuple):
    """What every window op takes beside its arrays, as the user wrote it."""

    strides: PerAxis | None
    rates: PerAxis
    padding: PaddingLike
    data_format: str | None
    nan_policy: str


def spatial_rank(
    shape: Shape, data_format: object, *, channels_first: bool = False, name: str = "x"
) -> tuple[int, bool]:
    """The number of spatial axes of an array, and whether its channels come first."""
    rank = len(shape)
    if data_format is not None:
        data_format = choice("data_format", data_format, FORMATS)
    if rank == 2 or (rank == 3 and data_format is None):
        grey = "[None, None]" if channels_first else "[None, :, :, None]"
        colour = "[C, H, W]" if channels_first else "[H, W, C]"
        raise InvalidArgumentError(
            f"{name} has shape {shape}; it needs a batch axis and a channel axis. For one image, add them: "
            f"{name}{grey} for [H, W], {name}[None] for {colour}. For a batch of 1-D signals, pass "
            "data_format='NWC' or 'NCW'"
        )
    if data_format is None:
        if rank not in (4, 5):
            raise InvalidArgumentError(
                f"{name} has shape {shape}; it must have rank 3, 4 or 5: batch, channels and 1 to 3 "
                "spatial axes"
            )
        return rank - 2, channels_first
    if FORMATS[data_format] != rank:
        raise InvalidArgumentError(
            f"{name} has shape {shape}; data_format={data_format!r} needs rank {FORMATS[data_format]}"
        )
    return rank - 2, data_format[1] == "C"


def spatial_axes(name: str, shape: Shape, data_format: object, *, channels_first: bool = False) -> range:
    rank, channels_first = spatial_rank(shape, data_format, channels_first=channels_first, name=name)
    first = 2 if channels_first else 1
    return range(first, first + rank)


def parse_padding(padding: Any, rank: int) -> Padding:
    if isinstance(padding, str | bytes):
        return choice("padding", padding.upper(), ("SAME", "VALID"))
    try:
        pairs = tuple([integers("padding", pair) for pair in padding])
    except (TypeError, InvalidArgumentError):
        pairs = ()
    if len(pairs) != rank or not all(
        len(pair) == 2 and 0 <= min(pair) <= max(pair) < _MAX_EXTENT for pair in pairs
    ):
        raise InvalidArgumentError(
            f"padding must be 'SAME', 'VALID' or {rank} (before, after) pairs of integers from 0 to 2**56, "
            f"one for each spatial axis; got {show(padding)}"
        )
    return tuple([(pair[0], pair[1]) for pair in pairs])


def parse_nan_policy(nan_policy: object) -> str:
    return choice("nan_policy", nan_policy, get_args(NanPolicy))


def check_keeps_shape(nan_policy: str, strides: tuple[int, ...], padding: Padding) -> None:
    if nan_policy == "keep" and (max(strides) > 1 or padding != "SAME"):
        raise InvalidArgumentError(
            "nan_policy='keep' needs an output for each input, so strides must be 1 and padding 'SAME'; "
            f"got strides {strides} and padding {padding!r}"
        )


def _parse(
    size: tuple[int, ...],
    strides: object,
    rates: object,
    padding: Any,
    channels_first: bool,
    nan_policy: object,
    *,
    pooling: bool = False,
) -> Window:
    rank = len(size)
    strides = per_axis("strides", strides, rank)
    rates = per_axis("rates", rates, rank)
    if (
        max(strides) >= _MAX_EXTENT
        or max([(k - 1) * r for k, r in zip(size, rates, strict=True)]) >= _MAX_EXTENT
    ):
        raise InvalidArgumentError(
            f"a window must span and stride less than 2**56; got size {size}, strides {strides}, "
            f"rates {rates}"
        )
    policy = parse_nan_policy(nan_policy)
    padding = parse_padding(padding, rank)
    check_keeps_shape(policy, strides, padding)
    propagates = policy == "propagate"
    keeps = policy == "keep"
    return Window(size, strides, rates, padding, channels_first, propagates, pooling, keeps_voids=keeps)


@memoised
def pooling_window(
    shape: Shape,
    ksize: object,
    strides: object,
    rates: object,
    padding: Any,
    data_format: object,
    nan_policy: object,
    *,
    channels_first: bool = False,
) -> Window:
    """Parse the arguments of a pooling op. `channels_first` is the front end's default layout."""
    rank, channels_first = spatial_rank(shape, data_format, channels_first=channels_first)
    size = per_axis("ksize", ksize, rank)
    strides = size if strides is None else strides
    return _parse(size, strides, rates, padding, channels_first, nan_policy, pooling=True)


@memoised
def torch_pooling_window(
    rank: int, kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> Window:
    """Parse the arguments of `torch.nn.MaxPool2d` and its kin, where `padding` may also be a name."""

    def each(name: str, value: Any, least: int = 1) -> tuple[int, ...]:
        return per_axis(name, value if is_scalar(value) or len(value) != 1 else value[0], rank, least=least)

    size = each("kernel_size", kernel_size)
    rates = each("dilation", dilation)
    has_stride = stride is not None and (is_scalar(stride) or len(stride) > 0)
    strides = each("stride", stride) if has_stride else size
    if isinstance(padding, str) and parse_padding(padding, rank) == "SAME":
        return _parse(size, strides, rates, "SAME", True, "propagate", pooling=True)
    pairs = []
    amounts = each("padding", 0 if isinstance(padding, str) else padding, 0)
    for taps, step, rate, pad in zip(size, strides, rates, amounts, strict=True):
        span = (taps - 1) * rate + 1
        if pad > span // 2:
            raise InvalidArgumentError(
                f"padding must be at most half of the window's span, {span}; got {show(padding)}"
            )
        # With ceil_mode a last window may overhang, if it starts inside the input.
        pairs.append((pad, min(pad + step - 1, span - 1) if ceil_mode else pad))
    return _parse(size, strides, rates, pairs, True, "propagate", pooling=True)


def check_element_shape(shape: Shape, element_shape: Shape, rank: int, channels_first: bool) -> None:
    if len(element_shape) not in (rank, rank + 1):
        raise InvalidArgumentError(
            f"element has shape {element_shape}; for x of shape {shape} it must have {rank} spatial "
            "axes, then optionally channels"
        )
    if 0 in element_shape[:rank]:
        raise InvalidArgumentError(f"element has shape {element_shape}; it must not be empty")
    channels = shape[1 if channels_first else -1]
    if len(element_shape) > rank and channels is not None and element_shape[-1] not in (1, channels):
        raise InvalidArgumentError(
            f"element has {element_shape[-1]} channels (shape {element_shape}); it must have 1, "
            f"or the {channels} of x (shape {shape})"
        )


@memoised
def element_window(
    shape: Shape,
    element_shape: Shape,
    strides: object,
    rates: object,
    padding: Any,
    data_format: object,
    nan_policy: object,
    *,
    channels_first: bool = False,
) -> Window:
    """Parse the arguments of an op that has an element."""
    rank, channels_first = spatial_rank(shape, data_format, channels_first=channels_first)
    check_element_shape(shape, element_shape, rank, channels_first)
    size = tuple([int(taps) for taps in element_shape[:rank]])
    return _parse(size, strides, rates, padding, channels_first, nan_policy)


@memoised
def mixing_window(
    shape: Shape,
    element_shape: Shape,
    strides: object,
    rates: object,
    padding: Any,
    data_format: object,
    nan_policy: object,
    *,
    channels_first: bool = False,
) -> Window:
    """Parse the arguments of an op whose element is `[*spatial, in, out]`."""
    rank, channels_first = spatial_rank(shape, data_format, channels_first=channels_first)
    channels = shape[1 if channels_first else -1]
    if len(element_shape) != rank + 2 or 0 in element_shape or channels not in (None, element_shape[-2]):
        raise InvalidArgumentError(
            f"element has shape {element_shape}; for x of shape {shape} it must have {rank} spatial axes, "
            f"the {channels} channels of x, and the result's channels, and none may be empty"
        )
    *size, inputs, outputs = map(int, element_shape)
    # "keep" is refused, as an output channel has no one input channel whose voids it could keep.
    policy = choice("nan_policy", nan_policy, ("propagate", "omit"))
    window = _parse(tuple(size), strides, rates, padding, channels_first, policy)
    return window._replace(mixing=(inputs, outputs))
