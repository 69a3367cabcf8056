"""Window geometry: `out[p] = max over taps t of x[p * stride + t * rate - before] + w[t]`."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

from ..errors import InvalidArgumentError
from .arguments import Shape, choice, integers, is_scalar, per_axis, remembered, show

Padding = str | tuple[tuple[int, int], ...]

FORMATS = {"NWC": 3, "NCW": 3, "NHWC": 4, "NCHW": 4, "NDHWC": 5, "NCDHW": 5}
# SAME with the larger half first: what the second step of an opening or a closing takes.
MIRRORED = "MIRRORED"

_MAX_EXTENT = 2**56  # coordinates stay well inside int64
_MAX_TAPS = 2**25
_MAX_COMPARISONS = 2**46  # hours of work


class Axis(NamedTuple):
    """One spatial axis of a window, on an input of known size."""

    size: int
    out: int
    taps: int
    stride: int
    rate: int
    before: int

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.rate + 1

    @property
    def after(self) -> int:
        """How far the last window passes the input's end. Negative if it stops short."""
        return (self.out - 1) * self.stride + self.span - self.before - self.size

    def inputs_of(self, outputs: range) -> range:
        """The inputs that some outputs read."""
        if not outputs:
            return range(0)
        start = min(max(outputs.start * self.stride - self.before, 0), self.size)
        stop = (outputs.stop - 1) * self.stride + self.span - self.before
        return range(start, max(start, min(stop, self.size)))

    def outputs_of(self, inputs: range) -> range:
        """The outputs whose windows overlap some inputs."""
        start = min(max((inputs.start + self.before - self.span) // self.stride + 1, 0), self.out)
        stop = (inputs.stop - 1 + self.before) // self.stride + 1
        return range(start, max(start, min(stop, self.out)))

    def crop(self, inputs: range, outputs: range) -> "Axis":
        """The same windows, seen from a part of the input and a part of the output."""
        before = self.before + inputs.start - outputs.start * self.stride
        return self._replace(size=len(inputs), out=len(outputs), before=before)

    def trim(self) -> "Axis":
        """Drop the taps that only ever see padding."""
        first = max(-(((self.out - 1) * self.stride - self.before) // self.rate), 0)
        last = min((self.before + self.size - 1) // self.rate, self.taps - 1)
        if last < first:  # keep one, just past the end
            return self._replace(taps=1, before=-self.size)
        return self._replace(taps=last - first + 1, before=self.before - first * self.rate)


UNIT_AXIS = Axis(size=1, out=1, taps=1, stride=1, rate=1, before=0)


class Window(NamedTuple):
    """All that a window op was asked for, apart from its arrays."""

    size: tuple[int, ...]
    strides: tuple[int, ...]
    rates: tuple[int, ...]
    padding: Padding
    channels_first: bool = False
    propagate_nan: bool = True
    pooling: bool = False  # there is no element
    minimum: bool = False  # erosion: take minima, and subtract the mirrored element
    border: str = "ignore"  # or one of SciPy's modes; those give values only, no winners
    cval: Any = 0

    @property
    def rank(self) -> int:
        return len(self.size)

    @property
    def winner_type(self) -> str:
        """A winner is a tap's row-major index in the window; all bits set is "none"."""
        taps = math.prod(self.size)
        return "uint8" if taps <= 255 else "int16" if taps < 2**15 else "int32"

    def split(self, shape: Shape) -> tuple[Any, Shape, Any]:
        """A shape as batch, spatial sizes and channels."""
        if self.channels_first:
            return shape[0], tuple(shape[2:]), shape[1]
        return shape[0], tuple(shape[1:-1]), shape[-1]

    def join(self, batch: Any, spatial: Shape, channels: Any) -> Shape:
        return (batch, channels, *spatial) if self.channels_first else (batch, *spatial, channels)

    def output_shape(self, shape: Shape) -> Shape:
        """Plain arithmetic, so sizes may be unknown or symbolic."""
        batch, spatial, channels = self.split(shape)
        outs: list[Any] = []
        for index, size in enumerate(spatial):
            stride = self.strides[index]
            if size is None:
                outs.append(None)
            elif self.padding in ("SAME", MIRRORED):
                outs.append((size + stride - 1) // stride)
            else:
                padded = size + sum(self._given_padding(index))
                span = (self.size[index] - 1) * self.rates[index] + 1
                if padded >= span:
                    outs.append((padded - span) // stride + 1)
                elif batch == 0 or channels == 0:
                    outs.append(0)
                else:
                    raise InvalidArgumentError(
                        f"the window (size {self.size}, rates {self.rates}) spans {span} on spatial axis "
                        f"{index}; it must fit the padded input, which has {padded} there (shape {shape})"
                    )
        return self.join(batch, tuple(outs), channels)

    def layout(self, shape: Shape) -> "Geometry":
        """Where every window lies. Sizes may be symbolic; for concrete ones use `resolve`."""
        batch, spatial, channels = self.split(shape)
        outs = self.split(self.output_shape(shape))[1]
        axes = []
        for index, (size, out) in enumerate(zip(spatial, outs)):
            axis = Axis(size, out, self.size[index], self.strides[index], self.rates[index], 0)
            if self.padding in ("SAME", MIRRORED):
                total = axis.after if axis.span >= axis.stride else max(axis.after, 0)
                before = total // 2 if self.padding == "SAME" else total - total // 2
            else:
                before = self._given_padding(index)[0]
            axes.append(axis._replace(before=before))
        return Geometry(self, batch, channels, tuple(axes))

    def resolve(self, shape: Shape) -> "Geometry":
        return _resolve(self, shape)

    def _given_padding(self, index: int) -> tuple[int, int]:
        return (0, 0) if isinstance(self.padding, str) else self.padding[index]


class Geometry(NamedTuple):
    """A window on an input of known shape."""

    window: Window
    batch: int
    channels: int
    axes: tuple[Axis, ...]

    @property
    def input_shape(self) -> Shape:
        return self.window.join(self.batch, tuple([axis.size for axis in self.axes]), self.channels)

    @property
    def output_shape(self) -> Shape:
        outs = [axis.out for axis in self.axes]
        return (
            (self.batch, self.channels, *outs)
            if self.window.channels_first
            else (self.batch, *outs, self.channels)
        )

    @property
    def tap_shape(self) -> tuple[int, ...]:
        return tuple([axis.taps for axis in self.axes])

    @property
    def taps(self) -> int:
        return math.prod([axis.taps for axis in self.axes])

    def as_volumes(self) -> tuple[int, tuple[Axis, ...], int]:
        """As channels-last volumes: their number, three axes, and the channels of each."""
        axes = tuple(axis for axis in self.axes if axis != UNIT_AXIS)
        axes = (UNIT_AXIS,) * (3 - len(axes)) + axes
        if self.window.channels_first:
            return self.batch * self.channels, axes, 1
        return self.batch, axes, self.channels

    def one_axis_at_a_time(self) -> list["Geometry"]:
        """The steps that, for a flat box, give the same values."""
        steps, sizes = [], [axis.size for axis in self.axes]
        for index, axis in enumerate(self.axes):
            axes = [UNIT_AXIS._replace(size=size, out=size) for size in sizes]
            axes[index], sizes[index] = axis, axis.out
            steps.append(self._replace(axes=tuple(axes)))
        return steps

    def check_searchable(self) -> None:
        """Refuse a tap-by-tap search that would take hours, or gigabytes of tables."""
        outputs = math.prod(self.output_shape)
        if self.taps > _MAX_TAPS or self.taps * outputs > _MAX_COMPARISONS:
            raise InvalidArgumentError(
                f"a window of size {self.window.size} is too large to search on shape {self.input_shape}: "
                f"{self.taps} taps for each of {outputs} outputs; the limits are 2**25 taps and 2**46 in all"
            )


@lru_cache(maxsize=1024)
def _resolve(window: Window, shape: Shape) -> Geometry:
    geometry = window.layout(shape)
    axes = []
    for axis in geometry.axes:
        if window.pooling and window.border == "ignore":
            axis = axis.trim()
        # A step that is never taken may be huge; 1 says the same.
        axes.append(
            axis._replace(stride=axis.stride if axis.out > 1 else 1, rate=axis.rate if axis.taps > 1 else 1)
        )
    geometry = geometry._replace(axes=tuple(axes))
    if any(axis.taps > _MAX_TAPS + 2 * axis.size for axis in axes):
        geometry.check_searchable()
    return geometry


def spatial_rank(shape: Shape, data_format: Any, *, channels_first: bool = False) -> tuple[int, bool]:
    """The number of spatial axes of `x`, and whether its channels come first."""
    rank = len(shape)
    if data_format is not None:
        data_format = choice("data_format", data_format, FORMATS)
    if rank == 2 or (rank == 3 and data_format is None):
        grey, colour = (
            ("x[None, None]", "[C, H, W]") if channels_first else ("x[None, :, :, None]", "[H, W, C]")
        )
        raise InvalidArgumentError(
            f"x has shape {shape}; it needs a batch axis and a channel axis. For one image, add them: "
            f"{grey} for [H, W], x[None] for {colour}. For a batch of 1-D signals, pass "
            "data_format='NWC' or 'NCW'"
        )
    if data_format is None:
        if rank not in (4, 5):
            raise InvalidArgumentError(
                f"x has shape {shape}; it must have rank 3, 4 or 5: batch, channels and 1 to 3 spatial axes"
            )
        return rank - 2, channels_first
    if FORMATS[data_format] != rank:
        raise InvalidArgumentError(
            f"x has shape {shape}; data_format={data_format!r} needs rank {FORMATS[data_format]}"
        )
    return rank - 2, data_format[1] == "C"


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


def parse_nan_policy(nan_policy: Any) -> str:
    return choice("nan_policy", nan_policy, ("propagate", "omit"))


def _parse(
    size: tuple[int, ...],
    strides: Any,
    rates: Any,
    padding: Any,
    channels_first: bool,
    nan_policy: Any,
    *,
    pooling: bool = False,
    minimum: bool = False,
) -> Window:
    rank = len(size)
    strides, rates = per_axis("strides", strides, rank), per_axis("rates", rates, rank)
    if max(strides) >= _MAX_EXTENT or max([(k - 1) * r for k, r in zip(size, rates)]) >= _MAX_EXTENT:
        raise InvalidArgumentError(
            f"a window must span and stride less than 2**56; got size {size}, strides {strides}, "
            f"rates {rates}"
        )
    propagate = parse_nan_policy(nan_policy) == "propagate"
    return Window(
        size, strides, rates, parse_padding(padding, rank), channels_first, propagate, pooling, minimum
    )


@remembered
def pooling_window(
    shape: Shape,
    ksize: Any,
    strides: Any,
    rates: Any,
    padding: Any,
    data_format: Any,
    nan_policy: Any,
    *,
    channels_first: bool = False,
) -> Window:
    """Parse the arguments of a pooling op. `channels_first` is the front end's default layout."""
    rank, channels_first = spatial_rank(shape, data_format, channels_first=channels_first)
    size = per_axis("ksize", ksize, rank)
    strides = size if strides is None else strides
    return _parse(size, strides, rates, padding, channels_first, nan_policy, pooling=True)


def torch_pooling_window(
    rank: int, kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> Window:
    """Parse the arguments of `torch.nn.MaxPool2d` and its kin, where `padding` may also be a name."""

    def each(name: str, value: Any, least: int = 1) -> tuple[int, ...]:
        return per_axis(name, value if is_scalar(value) or len(value) != 1 else value[0], rank, least=least)

    size, rates = each("kernel_size", kernel_size), each("dilation", dilation)
    strides = (
        size if stride is None or (not is_scalar(stride) and len(stride) == 0) else each("stride", stride)
    )
    if isinstance(padding, str) and parse_padding(padding, rank) == "SAME":
        return _parse(size, strides, rates, "SAME", True, "propagate", pooling=True)
    pairs = []
    for taps, step, rate, pad in zip(
        size, strides, rates, each("padding", 0 if isinstance(padding, str) else padding, 0)
    ):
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


@remembered
def element_window(
    shape: Shape,
    element_shape: Shape,
    strides: Any,
    rates: Any,
    padding: Any,
    data_format: Any,
    nan_policy: Any,
    *,
    minimum: bool = False,
    channels_first: bool = False,
) -> Window:
    """Parse the arguments of a dilation or an erosion."""
    rank, channels_first = spatial_rank(shape, data_format, channels_first=channels_first)
    check_element_shape(shape, element_shape, rank, channels_first)
    size = tuple([int(taps) for taps in element_shape[:rank]])
    return _parse(size, strides, rates, padding, channels_first, nan_policy, minimum=minimum)
