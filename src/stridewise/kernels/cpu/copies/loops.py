"""A strided copy as nested loops over bytes."""

from typing import NamedTuple

from ..jit import language as kl
from ..jit.language import Array, Operand, Value, Variable


class Level(NamedTuple):
    """One loop of the copy. Steps are in bytes."""

    length: int
    source_step: int
    target_step: int


def loops_of(shape: tuple[int, ...], steps: list[tuple[int, int]], itemsize: int) -> list[Level]:
    """A copy's loops, innermost first, starting with the contiguous bytes. Neighbours merge if they can."""
    levels = [Level(itemsize, 1, 1)]
    unsorted = [Level(length, *step) for length, step in zip(shape, steps, strict=True) if length > 1]
    for level in sorted(unsorted, key=lambda level: abs(level.target_step)):
        length, source_step, target_step = levels[-1]
        if level[1:] == (length * source_step, length * target_step):
            levels[-1] = Level(length * level.length, source_step, target_step)
        else:
            levels.append(level)
    return levels


def extent(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> tuple[int, int]:
    """The bytes from an array's lowest address to its first item, and to the end of its highest."""
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    return -sum(reach for reach in reaches if reach < 0), sum(map(abs, reaches)) + itemsize


def locate(position: Value, levels: Array, words: int, read: Operand, write: Operand) -> tuple[Value, Value]:
    """Add to `read` and `write` the offsets of a position in a table of loops, innermost first."""
    rest = Variable(position)
    source = Variable(read)
    target = Variable(write)
    for word in kl.loop(0, words, 3):
        own = rest % levels[word]
        rest.set(rest // levels[word])
        source.set(source + own * levels[word + 1])
        target.set(target + own * levels[word + 2])
    return source, target
