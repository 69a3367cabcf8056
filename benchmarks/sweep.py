"""Random shapes, strides, rates, layouts, dtypes and contents, to find where we are weakest."""

import sys
from functools import partial

import numpy as np

import stridewise as sw

from . import peers
from .harness import Local, race
from .tensorflow_peer import raw_op, tensorflow

CASES = 60


def _image(rng, shape, dtype, content):
    if content == "noise":
        values = rng.uniform(0, 100, shape)
    else:
        values = np.linspace(0 if content == "ramp" else 100, 100, np.prod(shape)).reshape(shape)
    return values.astype(dtype)


def _shape(rng, rank):
    spatial = np.exp(rng.uniform(np.log(12), np.log((0, 0, 400, 48)[rank]), rank)).astype(int).tolist()
    channels = int(rng.choice([1, 2, 3, 5, 8, 24, 64]))
    batch = int(np.clip(2 ** rng.uniform(16, 21) // (np.prod(spatial) * channels), 1, 256))
    return (batch, *spatial, channels)


def _ours(function, first, arrays, **options):
    """Our call on channels-last `arrays`, in the layout asked for."""
    if not first:
        return partial(function, **arrays, **options)
    moved = {key: np.ascontiguousarray(np.moveaxis(array, -1, 1)) for key, array in arrays.items()}
    call = partial(function, **moved, **options, data_format="NCHW" if arrays["x"].ndim == 4 else "NCDHW")
    return Local(call, lambda result: np.moveaxis(result, 1, -1) if result.ndim > 3 else result)


def _dilation(rng, content, first):
    dtype = rng.choice(["float32", "float32", "float64", "float16", "uint8", "int32"])
    x = _image(rng, _shape(rng, 2), dtype, content)
    size, stride, rate = (int(rng.choice(options)) for options in ([2, 3, 5, 7], [1, 1, 2, 3], [1, 1, 2]))
    heights = rng.integers(2, 20, (size, size, x.shape[-1])).astype(dtype)
    options = {"element": heights, "strides": stride, "rates": rate}
    arguments = {
        "input": x,
        "filter": heights,
        "strides": [1, stride, stride, 1],
        "rates": [1, rate, rate, 1],
        "padding": "SAME",
    }
    ops = {
        "Dilation2D": sw.dilation,
        "Dilation2DBackpropInput": sw.dilation_grad_input,
        "Dilation2DBackpropFilter": sw.dilation_grad_element,
    }
    op = rng.choice(list(ops)) if dtype in ("float32", "float64") else "Dilation2D"
    arrays = {"x": x}
    if op != "Dilation2D":
        arrays["grad"] = arguments["out_backprop"] = np.ones_like(sw.dilation(x, **options))
    label = f"{op} {x.shape} {dtype}, size {size}, stride {stride}, rate {rate}"
    return label, _ours(ops[op], first, arrays, **options), tensorflow(raw_op, op=op, **arguments)


def _pool(rng, content, first):
    import torch

    rank = int(rng.choice([2, 3]))
    x = _image(rng, _shape(rng, rank), rng.choice(["float32", "float32", "float64"]), content)
    size = int(rng.choice([2, 3, 5]))
    stride = int(rng.integers(1, size + 1))
    pool = partial(getattr(torch.nn.functional, f"max_pool{rank}d"), kernel_size=size, stride=stride)
    tensor, options = peers.as_tensor(x, not first), {"ksize": size, "strides": stride}
    label = f"{x.shape} {x.dtype}, size {size}, stride {stride}"
    if rng.integers(2):
        grad = np.ones_like(sw.max_pool(x, **options))
        theirs = Local(
            peers.backward(pool, peers.as_tensor(grad, not first), tensor), lambda r: r[1].movedim(1, -1)
        )
        return (
            f"max_pool_grad {label}",
            _ours(sw.max_pool_grad, first, {"x": x, "grad": grad}, **options),
            {"PyTorch": theirs},
        )
    others = {"PyTorch": Local(partial(pool, tensor), lambda result: result.movedim(1, -1))}
    if not first and x.dtype == np.float32:
        attrs = {"ksize": [1, *[size] * rank, 1], "strides": [1, *[stride] * rank, 1], "padding": "VALID"}
        others |= tensorflow(raw_op, op="MaxPool" if rank == 2 else "MaxPool3D", input=x, **attrs)
    return f"max_pool {label}", _ours(sw.max_pool, first, {"x": x}, **options), others


def worst_five():
    rows = []
    for seed in range(CASES):
        rng = np.random.default_rng(seed)
        content, first = rng.choice(["noise", "ramp", "constant"]), bool(rng.integers(2))
        label, ours, others = (_dilation, _pool)[seed % 2](rng, content, first)
        rows.append(
            race(f"{label}, {content}, channels {'first' if first else 'last'}", ours, others, 1, rounds=2)
        )
    print(f"median of {CASES} random cases: {np.median([row.ratio for row in rows]):.1f}x", file=sys.stderr)
    yield from sorted(rows, key=lambda row: row.ratio)[:5]
