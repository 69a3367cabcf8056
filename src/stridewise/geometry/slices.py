"""Slice geometry: TensorFlow's begin, end, strides and five masks."""

from typing import Any, NamedTuple

from ..common.checks import Shape, compatible, integer, integers, show
from ..errors import InvalidArgumentError
from ..runtime.caches import memoised

MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
_INT64_MAX = 2**63 - 1


class Selection(NamedTuple):
    """What a slice takes from one axis of its input."""

    start: Any
    step: int
    length: Any


class Ascending(NamedTuple):
    """A slice for frameworks without negative steps: take `slices`, reverse `flips`, then reshape."""

    slices: tuple[slice, ...]
    flips: tuple[int, ...]
    lengths: Shape
    result_shape: Shape


class SliceSpec(NamedTuple):
    """A slice, free of any shape. An entry is `...`, None, an index or (start, stop, step)."""

    entries: tuple[Any, ...]

    @classmethod
    def parse(
        cls,
        begin: Any,
        end: Any,
        strides: Any,
        begin_mask: Any = 0,
        end_mask: Any = 0,
        ellipsis_mask: Any = 0,
        new_axis_mask: Any = 0,
        shrink_axis_mask: Any = 0,
    ) -> "SliceSpec":
        begin = integers("begin", begin)
        end = integers("end", end)
        strides = (1,) * len(begin) if strides is None else integers("strides", strides)
        if not len(begin) == len(end) == len(strides):
            raise InvalidArgumentError(
                f"begin, end and strides must have one length; got {list(begin)}, {list(end)}, "
                f"{list(strides)}"
            )
        masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
        from_start, to_end, ellipsis, new_axis, shrink = [
            mask if type(mask) is int else integer(name, mask)
            for name, mask in zip(MASKS, masks, strict=True)
        ]
        if ellipsis & (ellipsis - 1):
            raise InvalidArgumentError(f"ellipsis_mask must have at most one bit set, got {ellipsis}")
        entries: list[Any] = []
        for i, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
            bit = 1 << i
            if ellipsis & bit:
                entries.append(...)
            elif new_axis & bit:
                entries.append(None)
            elif step == 0:
                raise InvalidArgumentError(f"strides[{i}] must not be 0, got {list(strides)}")
            elif not shrink & bit:
                entries.append((None if from_start & bit else start, None if to_end & bit else stop, step))
            elif step < 0:
                raise InvalidArgumentError(
                    f"strides[{i}] must be positive, because shrink_axis_mask has bit {i}; got {step}"
                )
            else:
                entries.append(start)
        return cls(tuple(entries))

    @classmethod
    def from_index(cls, index: Any) -> "SliceSpec":
        entries: list[Any] = []
        for item in index if isinstance(index, tuple) else (index,):
            if item is None or item is ...:
                entries.append(item)
            elif isinstance(item, slice):
                start, stop, step = (
                    None if bound is None else integer("a slice bound in index", bound)
                    for bound in (item.start, item.stop, item.step)
                )
                if step == 0:
                    raise InvalidArgumentError(f"a step in index must not be 0, got {item}")
                entries.append((start, stop, step or 1))
            else:
                entries.append(integer("an entry of index that is not a slice, None or ...", item))
        if entries.count(...) > 1:
            raise InvalidArgumentError(f"index must have at most one ellipsis, got {show(index)}")
        return cls(tuple(entries))

    @property
    def as_index(self) -> tuple[Any, ...]:
        return tuple([slice(*entry) if type(entry) is tuple else entry for entry in self.entries])

    def batched(self) -> "SliceSpec":
        """The same slice of each entry along a new first axis."""
        return SliceSpec(((None, None, 1), *self.entries))

    def encode(self) -> dict[str, Any]:
        """The keywords of `strided_slice`."""
        rows = []
        masks = dict.fromkeys(MASKS, 0)
        for i, entry in enumerate(self.entries):
            if type(entry) is tuple:
                start, stop, step = entry
                if start is None:
                    masks["begin_mask"] |= 1 << i
                if stop is None:
                    masks["end_mask"] |= 1 << i
                rows.append((start or 0, stop or 0, step))
            elif type(entry) is int:
                masks["shrink_axis_mask"] |= 1 << i
                rows.append((entry, entry + 1, 1))
            else:
                masks["new_axis_mask" if entry is None else "ellipsis_mask"] |= 1 << i
                rows.append((0, 0, 1))
        begin, end, strides = [[max(-_INT64_MAX, min(row[i], _INT64_MAX)) for row in rows] for i in range(3)]
        return {"begin": begin, "end": end, "strides": strides, **masks}

    def expand(self, shape: Shape) -> list[Any]:
        """The entries, with the ellipsis (given or implied) spelled out and every index checked."""
        entries = list(self.entries)
        used = len([entry for entry in entries if entry is not None and entry is not ...])
        if used > len(shape):
            raise InvalidArgumentError(
                f"begin has {used} range and shrink entries; it can have at most one for each axis "
                f"of shape {shape}"
            )
        at = entries.index(...) if ... in entries else len(entries)
        entries[at : at + 1] = [(None, None, 1)] * (len(shape) - used)
        for axis, entry in enumerate([entry for entry in entries if entry is not None]):
            size = shape[axis]
            if type(entry) is int and size is not None and not -size <= entry < size:
                raise InvalidArgumentError(
                    f"begin has index {entry} for axis {axis} of shape {shape}; an index that "
                    f"shrinks must lie in [{-size}, {size})"
                )
        return entries

    def resolve(self, shape: Shape) -> tuple[tuple[Selection, ...], Shape]:
        """A selection for each input axis, and the result's shape. Sizes may be unknown or symbolic."""
        selections: list[Selection] = []
        result = []
        for entry in self.expand(shape):
            if entry is None:
                result.append(1)
                continue
            size = shape[len(selections)]
            if type(entry) is int:
                selections.append(Selection(entry if entry >= 0 or size is None else entry + size, 1, 1))
            else:
                selections.append(Selection(None, entry[2], None) if size is None else _select(size, *entry))
                result.append(selections[-1].length)
        return tuple(selections), tuple(result)

    def ascending(self, shape: Shape) -> Ascending:
        selections, result_shape = self.resolve(shape)
        slices = []
        for start, step, length in selections:
            step = step if length > 1 else 1
            first = max(start if step > 0 else start + (length - 1) * step, 0)
            slices.append(slice(first, first + length * abs(step), abs(step)))
        flips = tuple(axis for axis, selection in enumerate(selections) if selection.step < 0)
        return Ascending(
            tuple(slices), flips, tuple(selection.length for selection in selections), result_shape
        )


# For the NumPy API, whose small calls would spend most of their time here. It takes no keywords.
parse_slice = memoised(SliceSpec.parse)


def _select(size: Any, start: Any, stop: Any, step: int) -> Selection:
    lowest, highest = (0, size) if step > 0 else (-1, size - 1)

    def clamp(bound: Any, default: Any) -> Any:
        if bound is None:
            return default
        return max(bound + size, lowest) if bound < 0 else min(bound, highest)

    first, last = (lowest, highest) if step > 0 else (highest, lowest)
    start = clamp(start, first)
    stop = clamp(stop, last)
    distance = stop - start if step > 0 else start - stop
    return Selection(start, step, max((distance + abs(step) - 1) // abs(step), 0))


def check_value_shape(shape: Shape, target: Shape, broadcast: bool) -> None:
    """The rule for the value of a slice assignment."""
    if not broadcast:
        if not compatible(shape, target):
            raise InvalidArgumentError(
                f"value has shape {shape}; it must have the slice's shape, {target}, unless broadcast=True"
            )
    elif len(shape) > len(target) or not all(
        m == 1 or compatible((m,), (n,)) for m, n in zip(shape[::-1], target[::-1], strict=False)
    ):
        raise InvalidArgumentError(
            f"value has shape {shape}; it must broadcast to the slice's shape, {target}"
        )
