"""The four strided-slice ops."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ...common.checks import Shape, check_shape, integer, sizes
from ...engine.numpy import slices
from ...errors import InvalidArgumentError
from ...geometry.slices import MASKS, SliceSpec, check_value_shape
from .._nodes import Node, Output, Site, Spec
from .._op import Attrs, AttrSetter, Kernel, Op, merged
from .._operands import flag
from .._scope import Scope
from ._known import entries_of, items_of, length_of
from ._subscripts import slice_operands
from ._variables import variable_shape


@dataclass
class _SliceAttrs(Attrs):
    begin_mask_: int = 0
    end_mask_: int = 0
    ellipsis_mask_: int = 0
    new_axis_mask_: int = 0
    shrink_axis_mask_: int = 0


def _given_masks(attrs: _SliceAttrs | None, *keywords: int | None) -> dict[str, Any]:
    return merged(_SliceAttrs, attrs, **dict(zip(MASKS, keywords, strict=True)))


def _masks(attrs: Mapping[str, Any]) -> dict[str, Any]:
    return {mask: attrs[mask] for mask in MASKS}


def _sliced_shape(shape: Shape | None, vectors: list[Shape], masks: dict[str, Any]) -> Shape | None:
    """The shape of a slice whose begin, end and strides hold None where they are not known."""

    def parsed(unknown: int) -> SliceSpec:
        filled = [[unknown if item is None else item for item in vector] for vector in vectors]
        return SliceSpec.parse(*filled, **masks)

    # An entry that is the same for two guesses depends on nothing unknown.
    spec, other = parsed(1), parsed(2)
    if shape is None:
        return None
    first, second = (
        [entry for entry in guess.expand((None,) * len(shape)) if entry is not None]
        for guess in (spec, other)
    )
    known_sizes = tuple(n if a == b else None for n, a, b in zip(shape, first, second, strict=True))
    _, sliced_shape = spec.resolve(known_sizes)
    return sliced_shape


class _Sliced(Op):
    """Inputs 1 to 3 are begin, end and strides."""

    Attrs = _SliceAttrs
    begin_mask = AttrSetter()
    end_mask = AttrSetter()
    ellipsis_mask = AttrSetter()
    new_axis_mask = AttrSetter()
    shrink_axis_mask = AttrSetter()
    _defaults = dict.fromkeys(MASKS, 0)

    @staticmethod
    def _slice_shape(attrs: dict[str, Any], shape: Shape | None, inputs: tuple[Output, ...]) -> Shape | None:
        attrs.update({mask: integer(mask, attrs[mask]) for mask in MASKS})
        lengths = [
            length_of(name, vector)
            for name, vector in zip(("begin", "end", "strides"), inputs[1:4], strict=True)
        ]
        known = {length for length in lengths if length is not None}
        if len(known) > 1:
            raise InvalidArgumentError(f"begin, end and strides must have one length; theirs are {lengths}")
        if not known or max(known) > 2**16:
            return None
        return _sliced_shape(shape, [items_of(vector, max(known)) for vector in inputs[1:4]], _masks(attrs))

    @classmethod
    def _kernel(cls, node: Node, constants: list[Any]) -> Kernel:
        masks = _masks(node.attrs)
        compute = cls._compute(node)
        if all(vector is not None for vector in constants[1:4]):
            spec = SliceSpec.parse(*constants[1:4], **masks)
            return lambda first, begin, end, strides, *rest: compute(first, spec, *rest)
        return lambda first, begin, end, strides, *rest: compute(
            first, SliceSpec.parse(begin, end, strides, **masks), *rest
        )

    @staticmethod
    def _compute(node: Node) -> Callable[..., Any]:
        """A function of the first input, the parsed slice, and the last input if there is one."""
        raise NotImplementedError


class StridedSlice(_Sliced):
    """A slice of `input`."""

    _inputs = {"input": "T", "begin": "Index", "end": "Index", "strides": "Index"}

    def __init__(
        self,
        scope: Scope,
        input: Any,
        begin: Any,
        end: Any,
        strides: Any,
        attrs: _SliceAttrs | None = None,
        *,
        begin_mask: int | None = None,
        end_mask: int | None = None,
        ellipsis_mask: int | None = None,
        new_axis_mask: int | None = None,
        shrink_axis_mask: int | None = None,
    ) -> None:
        masks = _given_masks(attrs, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
        self._build(scope, [input, begin, end, strides], **masks)

    @classmethod
    def _from_index(cls, site: Site, x: Output, index: object) -> Output:
        vectors, masks = slice_operands(Scope(site.graph, site.prefix), index)
        return cls._add_node(site, [x, *vectors], masks).outputs[0]

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> Spec:
        return Spec(attrs["T"], cls._slice_shape(attrs, inputs[0].shape, inputs))

    @staticmethod
    def _compute(node: Node) -> Callable[..., Any]:
        return slices.take


class StridedSliceGrad(_Sliced):
    """A tensor of `shape` that holds `dy` where the slice selects, and zero elsewhere."""

    _inputs = {"shape": "Index", "begin": "Index", "end": "Index", "strides": "Index", "dy": "T"}

    def __init__(
        self,
        scope: Scope,
        shape: Any,
        begin: Any,
        end: Any,
        strides: Any,
        dy: Any,
        attrs: _SliceAttrs | None = None,
        *,
        begin_mask: int | None = None,
        end_mask: int | None = None,
        ellipsis_mask: int | None = None,
        new_axis_mask: int | None = None,
        shrink_axis_mask: int | None = None,
    ) -> None:
        masks = _given_masks(attrs, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
        self._build(scope, [shape, begin, end, strides, dy], **masks)

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> Spec:
        shape = entries_of("shape", inputs[0])
        sizes("shape", [size for size in shape or () if size is not None])
        check_shape("dy", inputs[4].shape, cls._slice_shape(attrs, shape, inputs), "the slice's")
        return Spec(attrs["T"], shape)

    @staticmethod
    def _compute(node: Node) -> Callable[..., Any]:
        return lambda shape, spec, dy: slices.spread(sizes("shape", shape), spec, dy)


class _SliceWrite(_Sliced):
    _defaults = {**_Sliced._defaults, "broadcast": True}  # as TensorFlow runs a GraphDef

    @classmethod
    def _check_value(cls, attrs: dict[str, Any], shape: Shape | None, inputs: tuple[Output, ...]) -> None:
        attrs["broadcast"] = flag("broadcast", attrs["broadcast"])
        target = cls._slice_shape(attrs, shape, inputs)
        if target is not None and inputs[4].shape is not None:
            check_value_shape(inputs[4].shape, target, attrs["broadcast"])


class ResourceStridedSliceAssign(_SliceWrite):
    """Writes `value` to a slice of a variable, in place. It has no output."""

    _inputs = {"ref": "resource", "begin": "Index", "end": "Index", "strides": "Index", "value": "T"}

    def __init__(
        self,
        scope: Scope,
        ref: Any,
        begin: Any,
        end: Any,
        strides: Any,
        value: Any,
        attrs: _SliceAttrs | None = None,
        *,
        broadcast: bool = False,
        begin_mask: int | None = None,
        end_mask: int | None = None,
        ellipsis_mask: int | None = None,
        new_axis_mask: int | None = None,
        shrink_axis_mask: int | None = None,
    ) -> None:
        masks = _given_masks(attrs, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
        self._build(scope, [ref, begin, end, strides, value], broadcast=broadcast, **masks)

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> list[Spec]:
        cls._check_value(attrs, variable_shape(inputs[0]), inputs)
        return []

    @staticmethod
    def _compute(node: Node) -> Callable[..., Any]:
        broadcast = node.attrs["broadcast"]
        return lambda variable, spec, value: variable.update(
            lambda current: slices.assign(current, spec, value, broadcast)
        )


class TensorStridedSliceUpdate(_SliceWrite):
    """A copy of `input` with `value` in the slice."""

    _inputs = {"input": "T", "begin": "Index", "end": "Index", "strides": "Index", "value": "T"}

    def __init__(
        self,
        scope: Scope,
        input: Any,
        begin: Any,
        end: Any,
        strides: Any,
        value: Any,
        attrs: _SliceAttrs | None = None,
        *,
        broadcast: bool = False,
        begin_mask: int | None = None,
        end_mask: int | None = None,
        ellipsis_mask: int | None = None,
        new_axis_mask: int | None = None,
        shrink_axis_mask: int | None = None,
    ) -> None:
        masks = _given_masks(attrs, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
        self._build(scope, [input, begin, end, strides, value], broadcast=broadcast, **masks)

    @classmethod
    def _infer(cls, attrs: dict[str, Any], *inputs: Output) -> Spec:
        cls._check_value(attrs, inputs[0].shape, inputs)
        return Spec(attrs["T"], inputs[0].shape)

    @staticmethod
    def _compute(node: Node) -> Callable[..., Any]:
        return lambda x, spec, value: slices.update(x, spec, value, node.attrs["broadcast"])
