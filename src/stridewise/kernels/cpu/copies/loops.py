"""A strided copy as nested loops over bytes."""

from typing import NamedTuple

from ..jit import language as kl
from ..jit.language import Array, Operand, Value, Variable


class Loop(NamedTuple):
    """One loop of the copy. Steps are in bytes."""

    length: int
    source_step: int
    target_step: int


def loops_of(shape: tuple[int, ...], steps: list[tuple[int, int]], itemsize: int) -> list[Loop]:
    """A copy's loops, innermost first, starting with the contiguous bytes. Neighbours merge if they can."""
    loops = [Loop(itemsize, 1, 1)]
    unsorted = [Loop(length, *step) for length, step in zip(shape, steps, strict=True) if length > 1]
    for loop in sorted(unsorted, key=lambda loop: abs(loop.target_step)):
        length, source_step, target_step = loops[-1]
        if loop.source_step == length * source_step and loop.target_step == length * target_step:
            loops[-1] = Loop(length * loop.length, source_step, target_step)
        else:
            loops.append(loop)
    return loops


def extent(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> tuple[int, int]:
    """The bytes from an array's lowest address to its first item, and to the end of its highest item."""
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    return -sum(reach for reach in reaches if reach < 0), sum(map(abs, reaches)) + itemsize


def locate(position: Value, loops: Array, words: int, read: Operand, write: Operand) -> tuple[Value, Value]:
    """Add to `read` and `write` the offsets of a position in a table of loops, innermost first."""
    rest = Variable(position)
    source = Variable(read)
    target = Variable(write)
    for word in kl.loop(0, words, 3):
        index = rest % loops[word]
        rest.set(rest // loops[word])
        source.set(source + index * loops[word + 1])
        target.set(target + index * loops[word + 2])
    return source, target
