import array

import numpy as np
import pytest

import stridewise as sw
from stridewise.graph import Input, Scope, Session, ops

ONES = [1] * 4


def names(scope):
    return [node.name for node in scope.graph.nodes]


def test_names(root):
    ops.Const(root.with_op_name("Const_1"), 0)
    ops.Const(root, 1), ops.Const(root, 2)
    inner = root.with_op_name("dropped").new_sub_scope("Const")
    ops.Neg(inner.new_sub_scope("a").with_op_name(b"y"), 1.0)
    assert root.get_unique_name_for_op("Neg") == "Neg"
    ops.Neg(root, ops.Const(inner, 3))
    assert names(root) == [
        "Const_1",
        "Const",
        "Const_2",
        "Const_3/a/Const",
        "Const_3/a/y",
        "Const_3/Const",
        "Neg_1",
    ]


def test_control_dependencies_accumulate(root):
    a, b = ops.NoOp(root), ops.Const(root, 1)
    scope = root.with_control_dependencies([a]).with_control_dependencies(b.output)
    c = ops.Identity(scope, b).node()
    assert c.control_inputs == (a.node(), b.node())
    assert b.node().out_edges == [(b.node(), 0, c, 0), (b.node(), -1, c, -1)]
    assert not ops.NoOp(scope.with_no_control_dependencies()).node().in_edges


def test_attrs():
    first = ops.StridedSliceGrad.begin_mask(1)
    second = first.end_mask(2)
    second.shrink_axis_mask_ = 4
    assert isinstance(first, ops.StridedSliceGrad.Attrs)
    assert (
        first.begin_mask_,
        first.end_mask_,
        second.begin_mask_,
        second.end_mask_,
        second.shrink_axis_mask_,
    ) == (1, 0, 1, 2, 4)
    assert (ops.MaxPool3DGrad.Attrs().data_format_, ops.MaxPool3DGrad.data_format("NCDHW").data_format_) == (
        "NDHWC",
        "NCDHW",
    )


def test_an_op_object(root):
    x = ops.Placeholder(root, np.float32, shape=(None, 8, 8, 3))
    vectors = array.array("q", [0, 1]), memoryview(np.int32([0, 7])), range(1, 3)
    crop = ops.StridedSlice(
        root.with_op_name("crop"), x, *vectors, ops.StridedSlice.begin_mask(1), end_mask=1
    )
    assert (crop.output.name, crop.output.shape, crop.output.dtype, crop.output.index) == (
        "crop:0",
        (None, 3, 8, 3),
        np.float32,
        0,
    )
    assert (
        crop.output.op == crop.operation == crop.as_operation() and crop.as_input().output is crop.as_output()
    )
    assert crop.operation.input_types == (np.float32, np.int32, np.int32, np.int32)
    assert (crop.node().op_type, crop.node().attrs["end_mask"]) == ("StridedSlice", 1)
    assert ops.StridedSlice.from_operation(crop.operation).output is crop.output

    other = x[1, ..., ::-2]
    crop.output = other
    assert crop.operation == other.op and other.shape == (8, 8, 2)
    for wrong in (
        lambda: setattr(crop, "output", x.output),
        lambda: setattr(crop, "operation", x.operation),
        lambda: ops.Neg.from_operation(x.operation),
    ):
        with pytest.raises(sw.InvalidArgumentError, match="must be the Operation of a"):
            wrong()
    assign = ops.ResourceStridedSliceAssign(
        root, ops.VarHandleOp(root, np.int8, (4,)), [0], [1], [1], Input([3])
    )
    assert not hasattr(assign, "output") and assign.operation.input_types[-1] == np.int8


def test_unknown_sizes(root):
    def unknown(shape, dtype=np.float32):
        return ops.Placeholder(root, dtype, shape=shape)

    x = unknown((None, 9, None, 3))
    assert ops.MaxPool(root, x, [1, 2, 2, 1], [1, 2, 2, 1], b"SAME").output.shape == (None, 5, None, 3)
    assert ops.MaxPool3D(root, unknown(None), [1] * 5, [1] * 5, "VALID").output.shape == (None,) * 5
    assert ops.Dilation2D(root, x, unknown((None, 2, 3)), ONES, ONES, "VALID").output.shape == (
        None,
        None,
        None,
        3,
    )
    assert ops.Dilation2DBackpropFilter(
        root, x, unknown((2, 2, None)), x, ONES, ONES, "SAME"
    ).filter_backprop.shape == (2, 2, 3)
    assert ops.StridedSlice(
        root, x, unknown((2,), np.int32), [0, 4], [1, 1], shrink_axis_mask=1
    ).output.shape == (None, None, 3)
    assert ops.StridedSliceGrad(root, ops.Shape(root, x), [0], [1], [1], unknown(None)).output.shape == (
        None,
        9,
        None,
        3,
    )
    assert ops.Add(root, x, unknown((5, 1))).output.shape == (None, 9, 5, 3)
    assert ops.Reshape(root, np.zeros((4, 3)), [-1, 2]).output.shape == (6, 2)


@pytest.mark.parametrize(
    ("message", "build"),
    [
        (r"'MaxPool' \(MaxPool\).*spans 9", lambda s, x: ops.MaxPool(s, x, [1, 9, 1, 1], ONES, "VALID")),
        (
            "'Dilation2D'.*filter has 2 channels",
            lambda s, x: ops.Dilation2D(s, x, [[[0, 0]]], ONES, ONES, "SAME"),
        ),
        (
            "filter has dtype float64",
            lambda s, x: ops.Dilation2D(s, x, np.zeros((1, 1, 3)), ONES, ONES, "SAME"),
        ),
        ("orig_output has shape", lambda s, x: ops.MaxPoolGrad(s, x, [1.0], x, ONES, ONES, "SAME")),
        ("'StridedSlice'.*index 8", lambda s, x: x[:, 8]),
        ("begin must be a sequence of integers", lambda s, x: ops.StridedSlice(s, x, [0.5], [1], [1])),
        ("dy has shape", lambda s, x: ops.StridedSliceGrad(s, [4], [0], [2], [1], [1.0])),
        (
            "ref must be a variable's handle",
            lambda s, x: ops.ResourceStridedSliceAssign(s, x, [0], [1], [1], 1.0),
        ),
        ("value has shape", lambda s, x: ops.TensorStridedSliceUpdate(s, x, [0], [1], [1], 1.0)),
        ("broadcast together", lambda s, x: ops.Sub(s, x, [1, 2])),
        ("distinct axes", lambda s, x: ops.Mean(s, x, [4])),
        ("already has a node", lambda s, x: ops.Neg(s.with_op_name("x"), 1.0)),
        ("name must match", lambda s, x: ops.Neg(s.with_op_name("a b"), 1.0)),
        ("another graph", lambda s, x: ops.Add(s, 1.0, ops.Const(Scope.new_root_scope(), 1.0))),
        ("own Attrs", lambda s, x: ops.MaxPool(s, x, ONES, ONES, "SAME", ops.StridedSlice.Attrs())),
        ("must be a list", lambda s, x: ops.AddN(s, x)),
        ("an input must be", lambda s, x: ops.Neg(s, None)),
    ],
)
def test_a_mistake_is_raised_at_once_and_leaves_the_graph_as_it_was(root, message, build):
    x = ops.Placeholder(root.with_op_name("x"), np.float32, shape=(None, 8, 8, 3))
    with pytest.raises(sw.InvalidArgumentError, match=message):
        build(root, x)
    assert not x.node().out_edges
    ops.Const(root, 1)
    assert names(root) == ["x", "Const"]


def test_a_constant_is_a_copy(root):
    value = np.zeros(2)
    constant = ops.Const(root, value)
    value += 1
    session = Session(root)
    session.run(constant)[:] = 5
    assert session.run(constant).tolist() == [0, 0]
