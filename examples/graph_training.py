"""Trains a structuring element with the graph classes alone: `python examples/graph_training.py`."""

import numpy as np

from stridewise.graph import Scope, Session, gradients, ops

HIDDEN = np.float32([[-0.4, -0.1, -0.3], [-0.2, 0.0, -0.1], [-0.5, -0.2, -0.3]])[..., None]
UNIT_STEPS = [1, 1, 1, 1]

root = Scope.new_root_scope()
x = ops.Placeholder(root.with_op_name("x"), np.float32, shape=(None, 32, 32, 1))
target = ops.Dilation2D(root, x, HIDDEN, UNIT_STEPS, UNIT_STEPS, "SAME")

variable = ops.VarHandleOp(root.with_op_name("element"), np.float32, HIDDEN.shape)
initialise = ops.AssignVariableOp(root, variable, np.zeros_like(HIDDEN))
element = ops.ReadVariableOp(root, variable)
error = ops.Sub(root, ops.Dilation2D(root, x, element, UNIT_STEPS, UNIT_STEPS, "SAME"), target)
loss = ops.Mean(root, ops.Square(root, error[:, 1:-1, 1:-1]), [0, 1, 2, 3])
(gradient,) = gradients(root, [loss], [element])
descend = ops.AssignSubVariableOp(root, variable, ops.Mul(root, gradient, 1.5))

random = np.random.default_rng(0)
with Session(root) as session:
    session.run(targets=[initialise])
    for step in range(601):
        value = session.run(loss, feeds={x: random.random((8, 32, 32, 1), np.float32)}, targets=[descend])
        if step % 200 == 0:
            print(f"step {step:3}: loss {value:.2e}")
    learned = session.run(element)

print(learned[..., 0].round(3))
print(f"largest error in a height: {np.abs(learned - HIDDEN).max():.3f}")
