"""All that we use of JAX beyond its documented API."""

from typing import Any

from jax.interpreters import mlir


def may_call_back(context: mlir.LoweringRuleContext) -> bool:
    """Whether our kernels can serve a primitive that is being lowered.

    An export cannot hold a callback, and XLA cannot split one among devices: it would gather all.
    """
    axes: Any = context.module_context.axis_context
    if hasattr(axes, "manual_axes"):  # inside `shard_map`
        is_whole = all(size == 1 or name in axes.manual_axes for name, size in axes.mesh.shape.items())
    else:
        is_whole = getattr(axes, "num_devices", 1) == 1
    return is_whole and not context.module_context.lowering_parameters.for_export
