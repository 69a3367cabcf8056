"""The shape rules of the glue ops. They serve both when a node is built and when it runs."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from ...common.checks import Shape, check_shape
from ...errors import InvalidArgumentError


def broadcast(a: Shape | None, b: Shape | None) -> Shape | None:
    if a is None or b is None:
        return None
    if a == b:
        return a
    sizes = []
    for m, n in itertools.zip_longest(a[::-1], b[::-1], fillvalue=1):
        if m != n and m not in (1, None) and n not in (1, None):
            raise InvalidArgumentError(f"the shapes {a} and {b} must broadcast together")
        sizes.append(n if m == 1 or (m is None and n != 1) else m)
    return tuple(sizes[::-1])


def broadcast_to(shape: Shape | None, target: Shape | None) -> Shape | None:
    if target is not None and any(size is not None and size < 0 for size in target):
        raise InvalidArgumentError(f"shape must have no negative size, got {target}")
    result = broadcast(shape, target)
    check_shape("input, once broadcast,", result, target, "the given")
    return common("shapes", [target, result])


def repeated_axes(shape: Any, result: Any) -> list[int]:
    """The axes of `result` along which broadcasting repeats an array of `shape`."""
    padded = (1,) * (len(result) - len(shape)) + tuple(shape)
    return [
        axis
        for axis, (m, n) in enumerate(zip(padded, result, strict=True))
        if m == 1 and (n != 1 or axis < len(result) - len(shape))
    ]


def axes_of(axis: Any, rank: int, name: str = "axis") -> tuple[int, ...]:
    axes = axis.ravel().tolist()
    if not all(-rank <= a < rank for a in axes) or len({a % rank for a in axes}) < len(axes):
        raise InvalidArgumentError(f"{name} must list distinct axes of a tensor of rank {rank}, got {axes}")
    return tuple(a % rank for a in axes)


def axis_in(shape: Shape | None, axis: int | None) -> int | None:
    """An axis, checked and counted from the start, if it and the rank are known."""
    if shape is None or axis is None:
        return None
    if not -len(shape) <= axis < len(shape):
        raise InvalidArgumentError(f"axis is {axis}; it must be an axis of a tensor of rank {len(shape)}")
    return axis % len(shape)


def replaced(shape: Shape | None, axis: int, size: int | None) -> Shape | None:
    at = axis_in(shape, axis)
    return None if shape is None else tuple(size if i == at else other for i, other in enumerate(shape))


def inserted(shape: Shape | None, axis: int | None, size: int) -> Shape | None:
    if shape is None:
        return None
    at = axis_in((*shape, size), axis)
    return (None,) * (len(shape) + 1) if at is None else (*shape[:at], size, *shape[at:])


def common(name: str, shapes: Sequence[Shape | None]) -> Shape | None:
    """All that is known of tensors that must have one shape."""
    known = None
    for i, shape in enumerate(shapes):
        check_shape(f"{name}[{i}]", shape, known, "the others'")
        if shape is not None:
            known = (
                shape
                if known is None
                else tuple(m if n is None else n for m, n in zip(known, shape, strict=True))
            )
    return known


def reduced(shape: Shape | None, axis: Any, keep_dims: bool) -> Shape | None:
    if shape is None or axis is None:
        return (None,) * len(shape) if shape is not None and keep_dims else None
    axes = axes_of(axis, len(shape))
    return tuple(1 if i in axes else size for i, size in enumerate(shape) if keep_dims or i not in axes)


def reshaped(shape: Shape | None, target: Shape | None) -> Shape | None:
    if target is None:
        return None
    given = [size for size in target if size not in (None, -1)]
    total = None if shape is None or None in shape or None in target else math.prod(shape)
    rest = math.prod(given)
    fits = total is None or (rest > 0 and total % rest == 0 if -1 in target else total == rest)
    if target.count(-1) > 1 or min(given, default=0) < 0 or len(target) > 64 or not fits:
        raise InvalidArgumentError(
            f"shape is {target}; it must hold the items of a tensor of shape {shape}, with at most one -1"
        )
    if -1 not in target:
        return tuple(target)
    inferred = None if total is None else total // rest
    return tuple(inferred if size == -1 else size for size in target)


def tiled(shape: Shape | None, multiples: Shape | None) -> Shape | None:
    if multiples is None:
        return None if shape is None else (None,) * len(shape)
    shape = (None,) * len(multiples) if shape is None else shape
    if len(multiples) != len(shape) or any(count is not None and count < 0 for count in multiples):
        raise InvalidArgumentError(
            f"multiples is {multiples}; it must have a count for each axis of shape {shape}"
        )
    pairs = zip(shape, multiples, strict=True)
    return tuple(0 if 0 in pair else None if None in pair else math.prod(pair) for pair in pairs)
