"""Window geometry: `out[p] = max over taps t of x[p * stride + t * rate - before] + w[t]`."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ..common.checks import Shape
from ..errors import InvalidArgumentError
from ..runtime.caches import cached, cached_property
from .axes import UNIT_AXIS, Axis, unwindowed

Padding = str | tuple[tuple[int, int], ...]

# SAME with the larger half first: what the second step of an opening or a closing takes.
MIRRORED = "MIRRORED"

_MAX_CHANNELS = 64  # more trailing items than this are better tiled, as a spatial axis
MAX_TAPS = 2**25
_MAX_COMPARISONS = 2**46  # hours of work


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
    # Or one of SciPy's modes, or for a box one for each axis. Those give values only, no winners.
    border: str | tuple[str, ...] = "ignore"
    cval: float = 0
    unbatched: bool = False  # arrays have any number of spatial axes, and no batch or channel axis
    keeps_voids: bool = False  # NaN is omitted, and the engine then puts it back where it was

    # The input's and the output's channels, if every one of the first feeds every one of the second.
    # The element is then [*size, in * out], and a winner is `tap * in + channel`.
    mixing: tuple[int, int] | None = None

    @property
    def rank(self) -> int:
        return len(self.size)

    @property
    def winner_type(self) -> str:
        """The name of the dtype that holds a winner.

        A winner is a tap's row-major index among the taps of `resolve(shape)`; all bits set is "none".
        """
        taps = math.prod(self.size) * (self.mixing[0] if self.mixing else 1)
        if taps <= 255:
            return "uint8"
        return "int16" if taps < 2**15 else "int32"

    def transposed(self, order: tuple[int, ...]) -> "Window":
        """The same window, with its spatial axes in another order."""
        fields = {name: getattr(self, name) for name in ("size", "strides", "rates", "padding", "border")}
        moved = {
            name: tuple(value[i] for i in order) for name, value in fields.items() if type(value) is tuple
        }
        return self._replace(**moved)  # type: ignore[arg-type]

    def border_of(self, index: int) -> str:
        return self.border if isinstance(self.border, str) else self.border[index]

    def split(self, shape: Shape) -> tuple[Any, Shape, Any]:
        """A shape as batch, spatial sizes and channels."""
        if self.unbatched:
            return 1, tuple(shape), 1
        if self.channels_first:
            return shape[0], tuple(shape[2:]), shape[1]
        return shape[0], tuple(shape[1:-1]), shape[-1]

    def join(self, batch: Any, spatial: Shape, channels: Any) -> Shape:
        if self.unbatched:
            return spatial
        return (batch, channels, *spatial) if self.channels_first else (batch, *spatial, channels)

    def output_shape(self, shape: Shape) -> Shape:
        """The result's shape. It is plain arithmetic, so sizes may be unknown or symbolic."""
        batch, spatial, channels = self.split(shape)
        outs: list[Any] = []
        for index, size in enumerate(spatial):
            if size is None:
                outs.append(None)
            elif self.padding in ("SAME", MIRRORED) or self.unbatched or size >= self.least_size(index):
                outs.append(self._count(index, size))
            elif batch == 0 or channels == 0:
                outs.append(0)
            else:
                padding = sum(self.given_padding(index))
                raise InvalidArgumentError(
                    f"the window (size {self.size}, rates {self.rates}) spans "
                    f"{self.least_size(index) + padding} on spatial axis {index}; it must fit the padded "
                    f"input, which has {size + padding} there (shape {shape})"
                )
        return self.join(batch, tuple(outs), self.mixing[1] if self.mixing else channels)

    def least_size(self, index: int) -> int:
        """The shortest axis that one window fits, unless the padding is SAME."""
        return (self.size[index] - 1) * self.rates[index] + 1 - sum(self.given_padding(index))

    def _count(self, index: int, size: int) -> int:
        stride = self.strides[index]
        if self.padding in ("SAME", MIRRORED) or self.unbatched:
            return (size + stride - 1) // stride
        return (size - self.least_size(index)) // stride + 1

    def layout(self, shape: Shape, maximum: Callable[[int, int], int] | None = None) -> "Geometry":
        """Where every window lies, for symbolic sizes. Its taps are not those that `resolve` numbers.

        Sizes that Python cannot compare bring their own `maximum`. The caller then checks that windows fit.
        """
        batch, spatial, channels = self.split(shape)
        if maximum:
            outs = tuple(maximum(self._count(index, size), 0) for index, size in enumerate(spatial))
        else:
            outs = spatial if self.unbatched else self.split(self.output_shape(shape))[1]
        axes = []
        for index, (size, out) in enumerate(zip(spatial, outs, strict=True)):
            taps = self.size[index]
            stride = self.strides[index]
            rate = self.rates[index]
            if self.padding in ("SAME", MIRRORED):
                span = (taps - 1) * rate + 1
                # Not `out * stride - size`: exported to ONNX, a negative term would divide wrongly.
                total = span - stride + (stride - 1) * size % stride
                total = total if span >= stride else (maximum or max)(total, 0)
                before = total // 2 if self.padding == "SAME" else total - total // 2
            else:
                before = self.given_padding(index)[0]
            axes.append(Axis(size, out, taps, stride, rate, before))
        return Geometry(self, batch, channels, tuple(axes))

    def resolve(self, shape: Shape) -> "Geometry":
        """Where every window lies. A box loses the taps that can add nothing on this shape."""
        return _resolve(self, shape)

    def reach(self, index: int) -> tuple[int, int]:
        """How far before and after its own position an output reads along an axis, at a stride of 1."""
        extra = (self.size[index] - 1) * self.rates[index]
        halves = {"SAME": extra // 2, MIRRORED: extra - extra // 2}
        before = halves[self.padding] if self.padding in halves else self.given_padding(index)[0]
        return before, extra - before

    def origin_tap(self) -> int | None:
        """The row-major index of the tap that lies on an output's own position, at a stride of 1."""
        tap = 0
        for index, (taps, rate) in enumerate(zip(self.size, self.rates, strict=True)):
            position, between = divmod(self.reach(index)[0], rate)
            if between or position >= taps:
                return None
            tap = tap * taps + position
        return tap

    def given_padding(self, index: int) -> tuple[int, int]:
        return (0, 0) if isinstance(self.padding, str) else self.padding[index]


class _GeometryFields(NamedTuple):
    window: Window
    batch: int
    channels: int
    axes: tuple[Axis, ...]


class Geometry(_GeometryFields):
    """A window on an input of known shape."""

    def __getstate__(self) -> None:
        """Cached properties are not pickled, so that Dask's tokens do not depend on them."""

    @property
    def input_shape(self) -> Shape:
        return self.window.join(self.batch, tuple([axis.size for axis in self.axes]), self.channels)

    @property
    def output_channels(self) -> int:
        return self.window.mixing[1] if self.window.mixing else self.channels

    @cached_property
    def output_shape(self) -> Shape:
        return self.window.join(self.batch, tuple([axis.out for axis in self.axes]), self.output_channels)

    @property
    def tap_shape(self) -> tuple[int, ...]:
        return tuple([axis.taps for axis in self.axes])

    @cached_property
    def taps(self) -> int:
        return math.prod([axis.taps for axis in self.axes])

    @property
    def candidates(self) -> int:
        """The candidates of each output: its taps, times the input's channels if those are mixed."""
        return self.taps * (self.window.mixing[0] if self.window.mixing else 1)

    @property
    def three_axes(self) -> tuple[Axis, ...]:
        return (UNIT_AXIS,) * (3 - len(self.axes)) + self.axes

    def by_candidates(self) -> "Geometry":
        """A mixing as an ordinary dilation, for the kernels that scatter to an element or gather from it."""
        first, *others = (axis._replace(taps=1) for axis in self.axes)
        axes = (first._replace(taps=self.candidates), *others)
        window = self.window
        window = window._replace(size=tuple(axis.taps for axis in axes), minimum=False, mixing=None)
        return Geometry(window, self.batch, self.output_channels, axes)

    @cached_property
    def volumes(self) -> tuple[int, tuple[Axis, ...], int]:
        """The input as channels-last volumes: their number, their axes, and the channels of each.

        There are three axes, unless a plain array's window needs more.
        """
        volumes = self.batch
        axes = [axis for axis in self.axes if axis != UNIT_AXIS]
        channels = self.channels
        if self.window.channels_first:
            volumes = volumes * channels
            channels = 1
        elif self.window.unbatched and 1 in [axis.taps for axis in axes]:
            axes = _merge_unwindowed(axes)
            if len(axes) > 1 and not axes[0].is_windowed:
                volumes = axes.pop(0).size
            suits_channels = axes[-1].size <= _MAX_CHANNELS or len(axes) > 3
            if len(axes) > 1 and not axes[-1].is_windowed and suits_channels:
                channels = axes.pop().size
        return volumes, (UNIT_AXIS,) * (3 - len(axes)) + tuple(axes), channels

    def one_axis_at_a_time(self) -> list["Geometry"]:
        """The steps, one for each axis, that give the same values for a flat box."""
        steps = []
        sizes = [axis.size for axis in self.axes]
        for index, axis in enumerate(self.axes):
            axes = [unwindowed(size) for size in sizes]
            axes[index] = axis
            sizes[index] = axis.out
            window = self.window._replace(border=self.window.border_of(index))
            steps.append(self._replace(window=window, axes=tuple(axes)))
        return steps

    def check_searchable(self) -> None:
        """Refuse a tap-by-tap search that would take hours, or gigabytes of tables."""
        outputs = math.prod(self.output_shape)
        taps = self.candidates
        if taps > MAX_TAPS or taps * outputs > _MAX_COMPARISONS:
            raise InvalidArgumentError(
                f"a window of size {self.window.size} is too large to search on shape {self.input_shape}: "
                f"{taps} taps for each of {outputs} outputs; the limits are 2**25 taps and 2**46 in all"
            )


def _merge_unwindowed(axes: list[Axis]) -> list[Axis]:
    merged: list[Axis] = []
    for is_windowed, run in itertools.groupby(axes, lambda axis: axis.is_windowed):
        group = list(run)
        merged += group if is_windowed else [unwindowed(math.prod(axis.size for axis in group))]
    return merged


def _trimmed_box(axis: Axis, border: str) -> Axis:
    if border == "ignore":
        return axis.trim()
    if axis.taps <= axis.size:
        return axis
    # Past twice the axis, a box meets no new value in any of SciPy's modes.
    before = min(axis.before, 2 * axis.size)
    after = min(axis.taps - 1 - axis.before, 2 * axis.size)
    return axis._replace(taps=before + 1 + after, before=before)


@cached
def _resolve(window: Window, shape: Shape) -> Geometry:
    geometry = window.layout(shape)
    axes = []
    for index, axis in enumerate(geometry.axes):
        if window.pooling:
            axis = _trimmed_box(axis, window.border_of(index))
        # A stride with one output, or a rate with one tap, has no effect and may be huge.
        if axis.out <= 1:
            axis = axis._replace(stride=1)
        if axis.taps == 1:
            axis = axis._replace(rate=1)
        axes.append(axis)
    geometry = Geometry(window, geometry.batch, geometry.channels, tuple(axes))
    if geometry.taps > MAX_TAPS and any(axis.taps > MAX_TAPS + 4 * axis.size for axis in axes):
        geometry.check_searchable()
    return geometry
