"""The graph builder. TensorFlow runs the very same graph, from our GraphDef."""

from functools import partial

import numpy as np

from stridewise.graph import Scope, Session, gradients, ops

from .harness import Local, race
from .tensorflow_peer import tensorflow
from .workloads import DILATIONS, dilation_arrays


def _contender(run, start, fetches, feeds):
    """Its result is that of a first step, however many were timed."""

    def first_step(_):
        run(start, {})
        return [value for value in run(fetches, feeds) if value is not None]

    run(start, {})
    return Local(partial(run, fetches, feeds), first_step)


def _in_tensorflow(tf, graph_def, **names):
    with tf.Graph().as_default():
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(graph_def), name="")
        return _contender(tf.compat.v1.Session().run, **names)


def _race(work, root, target, tolerance, **names):
    peers = tensorflow(_in_tensorflow, graph_def=root.to_graph_def().SerializeToString(), **names)
    return race(work, _contender(Session(root).run, **names), peers, target, tolerance=tolerance)


def training_step():
    image, heights, wanted = dilation_arrays(*DILATIONS["D1"])
    root = Scope.new_root_scope()
    x, target = (
        ops.Placeholder(root.with_op_name(name), np.float32, shape=image.shape) for name in ("x", "target")
    )
    handle = ops.VarHandleOp(root, np.float32, heights.shape)
    ops.AssignVariableOp(root.with_op_name("start"), handle, heights)
    w = ops.ReadVariableOp(root, handle)
    y = ops.Dilation2D(root, x, w, [1] * 4, [1] * 4, "SAME")
    loss = ops.Mean(root, ops.Square(root, ops.Sub(root, y, target)), range(4))
    to_x, to_w = gradients(root, loss, [x, w])
    ops.AssignSubVariableOp(
        root.with_control_dependencies(to_x).with_op_name("step"), handle, ops.Mul(root, to_w, 0.1)
    )
    fetches = [loss.output.name, to_x.name, to_w.name, "step"]
    yield _race(
        "A training step on D1",
        root,
        10,
        1e-3,
        start="start",
        fetches=fetches,
        feeds={"x:0": image, "target:0": wanted},
    )


def tiny_nodes():
    root = Scope.new_root_scope()
    y = x = ops.Placeholder(root.with_op_name("x"), np.float32, shape=(4,))
    for _ in range(3):
        y = ops.Mul(root, ops.Neg(root, y), x)[::-1]
    feeds = {"x:0": np.arange(4, dtype=np.float32)}
    yield _race(
        "`run` of ten tiny nodes",
        root,
        1,
        0,
        start=[],
        fetches=[ops.Square(root, y).output.name],
        feeds=feeds,
    )


def row_assignment():
    def contender(rows):
        root, zeros = Scope.new_root_scope(), np.zeros((rows, 1024), np.float32)
        handle, session = ops.VarHandleOp(root, np.float32, zeros.shape), Session(root)
        session.run(targets=ops.AssignVariableOp(root, handle, zeros))
        write = ops.ResourceStridedSliceAssign(root, handle, [7], [8], [1], zeros[:1] + 1)
        return Local(
            partial(session.run, targets=write), lambda _: session.run(ops.ReadVariableOp(root, handle)[:9])
        )

    yield race(
        "Assigning a row of a 256 MB variable", contender(2**16), {"a 1 MB variable": contender(2**8)}, 0.5
    )
