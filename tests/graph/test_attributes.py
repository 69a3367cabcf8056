"""Attributes that are mistyped, misplaced, or spelled as in C++ and Java."""

import copy
from unittest import mock

import numpy as np
import pytest

import stridewise as sw
from stridewise import graph
from stridewise.graph import Input, Scope, Session, ops

WITH_ATTRS = [name for name in ops.__all__ if hasattr(getattr(ops, name), "Attrs")]


@pytest.fixture
def crop(root):
    return ops.StridedSlice(root, [[1.0, 2.0]], [0], [1], [1])


@pytest.mark.parametrize("name", WITH_ATTRS)
def test_a_mistyped_field_names_the_right_one(name):
    op = getattr(ops, name)
    attrs = op.Attrs()
    for field in vars(attrs):
        method = field.removesuffix("_")
        in_cpp = method.title().replace("_", "")
        for wrong in (method, f"_{method}", in_cpp, f"{field}s"):
            with pytest.raises(AttributeError, match=f"cannot set {wrong!r}.*{field}"):
                setattr(attrs, wrong, 1)
        for owner in (op, op.Attrs):
            with pytest.raises(AttributeError, match=f"cannot set {method!r} on the class"):
                setattr(owner, method, 1)
        for owner in (op, attrs) if in_cpp != method else ():
            with pytest.raises(AttributeError, match=f"here it is called {method!r}"):
                getattr(owner, in_cpp)
        assert getattr(getattr(op, method)(1), field) == 1
    assert attrs == op.Attrs()


def test_nothing_that_is_built_takes_a_new_attribute_or_a_change(root, crop):
    parts = crop.node(), crop.output, crop.operation, Input(crop), Input(1), root, root.graph, Session(root)
    for part in (crop, *parts):
        public = {name for name in dir(part) if not name.startswith("_")}
        for name in {"begin_mask_", "device", *public} - ({"output", "operation"} if part is crop else set()):
            with pytest.raises(AttributeError, match=name):
                setattr(part, name, 1)
    assert Session(root).run(copy.copy(crop)).tolist() == [[1, 2]]


def test_a_static_setter_is_not_reached_through_an_op_that_is_built(root, crop):
    with pytest.raises(AttributeError, match="'begin_mask' is set when a StridedSlice is built"):
        crop.begin_mask(1)
    with pytest.raises(AttributeError, match=r"output\.shape"):
        _ = ops.Placeholder(root, np.float32).shape
    with pytest.raises(AttributeError, match="NoOp has no output"):
        _ = ops.NoOp(root).output


def test_subclasses_and_mocks_still_work(root):
    class Counting(Session):
        def __init__(self, scope):
            super().__init__(scope)
            self.count = 0

    assert Counting(root).count == 0
    with mock.patch.object(Session, "run", return_value=5):
        assert Session(root).run() == 5
    assert Session(root).run() == []


@pytest.mark.parametrize(
    "build",
    [
        lambda s, x: ops.Sum(s, x, 0, keep_dims="false"),
        lambda s, x: ops.MatMul(s, x[0, 0], x[0, 0], ops.MatMul.transpose_a([0])),
        lambda s, x: ops.MaxPoolWithArgmax(s, x, [1] * 4, [1] * 4, "SAME", include_batch_in_index="no"),
        lambda s, x: ops.TensorStridedSliceUpdate(s, x, [0], [1], [1], x, broadcast=2),
    ],
)
def test_a_flag_must_be_a_bool(root, build):
    with pytest.raises(sw.InvalidArgumentError, match="must be True or False"):
        build(root, np.ones([1] * 4))


def test_the_names_of_cpp_and_java_give_ours(root, crop):
    for owner, theirs, ours in [
        (Scope, "NewRootScope", "new_root_scope"),
        (root, "WithOpName", "with_op_name"),
        (root, "ToGraphDef", "to_graph_def"),
        (crop, "asOutput", "as_output"),
        (crop.node(), "type_string", "op_type"),
        (crop.output, "type", "dtype"),
        (crop.operation, "inputTypes", "input_types"),
        (Session(root), "Run", "run"),
        (graph, "ClientSession", "Session"),
        (graph, "AddSymbolicGradients", "gradients"),
        (ops, "Subtract", "Sub"),
        (ops, "matMul", "MatMul"),
    ]:
        assert hasattr(owner, ours)
        with pytest.raises(AttributeError, match=f"no attribute {theirs!r}; here it is called {ours!r}"):
            getattr(owner, theirs)
    for owner, theirs, reason in [(root, "status", "an exception"), (crop, "getPointer", "no native memory")]:
        with pytest.raises(AttributeError, match=reason):
            getattr(owner, theirs)
    for getter in (crop.output, crop.operation, crop.output.node, root.graph):
        with pytest.raises(TypeError, match="without parentheses"):
            getter()
