"""One axis of a window: which inputs each output reads."""

import math
from typing import NamedTuple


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

    @property
    def is_windowed(self) -> bool:
        return (self.out, self.taps, self.stride, self.rate, self.before) != (self.size, 1, 1, 1, 0)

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

    def phases(self) -> list[tuple[int, int]]:
        """For each remainder of an input by the stride: its first tap, and how far on its output lies.

        Input `j * stride + phase` is that tap of output `j + shift`. Each further tap that meets it comes
        `steps()[0]` taps later, and `steps()[1]` outputs earlier. With no such tap, the first is `taps`.
        """
        common = math.gcd(self.stride, self.rate)
        period, rate = self.steps()
        inverse = pow(rate, -1, period)
        phases = []
        for position in range(self.before, self.before + min(self.stride, self.size)):
            tap = position // common * inverse % period
            is_met = position % common == 0 and tap < self.taps
            phases.append((tap, (position - tap * self.rate) // self.stride) if is_met else (self.taps, 0))
        return phases

    def steps(self) -> tuple[int, int]:
        """How many taps, and how many outputs, lie between two windows that read the same input."""
        common = math.gcd(self.stride, self.rate)
        return self.stride // common, self.rate // common

    def trim(self) -> "Axis":
        """Drop the taps that only ever see padding."""
        first = max(-(((self.out - 1) * self.stride - self.before) // self.rate), 0)
        last = min((self.before + self.size - 1) // self.rate, self.taps - 1)
        if last < first:  # keep one, just past the end
            return self._replace(taps=1, before=-self.size)
        return self._replace(taps=last - first + 1, before=self.before - first * self.rate)


UNIT_AXIS = Axis(size=1, out=1, taps=1, stride=1, rate=1, before=0)


def unwindowed(size: int) -> Axis:
    """An axis along which each output reads only its own input."""
    return Axis(size, size, 1, 1, 1, 0)
