"""A model with our layers can still be traced, scripted and exported."""

import io
import sys

import numpy as np
import pytest
import torch
from torch import nn

import stridewise as sw
import stridewise.torch as swt
from tests.torch.test_ops import FUNCTIONS, Wrapped, leaves, with_gradients

pytestmark = [
    pytest.mark.very_slow,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
]


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0), requires_grad=True)


def saved_and_loaded(module):
    torch.jit.save(module, file := io.BytesIO())
    return torch.jit.load(io.BytesIO(file.getvalue()))


def exported(model, x):
    sizes = (dict.fromkeys(range(2, x.ndim), torch.export.Dim.DYNAMIC),)
    return torch.export.export(model, (x,), dynamic_shapes=sizes).module()


RECORDERS = {
    "fx": lambda model, x: torch.fx.symbolic_trace(model),
    "trace": lambda model, x: saved_and_loaded(torch.jit.trace(model, x)),
    "script": lambda model, x: saved_and_loaded(torch.jit.script(model)),
    "export": exported,
}


@pytest.mark.parametrize("record", RECORDERS.values(), ids=RECORDERS)
@pytest.mark.parametrize(("rank", "return_indices"), [(1, False), (2, True), (2, False), (3, True)])
def test_a_recorded_pool_is_pytorchs_at_other_sizes(record, rank, return_indices):
    options = (3, 2, 1, 1, return_indices, True)
    ours, theirs = (
        nn.Sequential(nn.Tanh(), getattr(module, f"MaxPool{rank}d")(*options)) for module in (swt, nn)
    )
    recorded, x = record(ours, noise(2, 3, *[6] * rank)), noise(2, 3, *[7, 9, 8][:rank])
    torch.testing.assert_close(recorded(x), theirs(x), rtol=0, atol=0)
    assert type(ours[1]).__module__.startswith("stridewise")


def network():
    torch.manual_seed(0)
    temperature = nn.Parameter(torch.tensor(0.5))
    return nn.Sequential(
        swt.MaxPlusConv2d(3, 2, 2, stride=2),
        swt.Closing2d(2, 2, temperature=temperature),
        swt.Erosion2d(2, 2, footprint=[[True, False], [True, True]]),
        swt.MaxPool2d(3, 2, "same"),
    )


@pytest.mark.parametrize("name", ["fx", "trace", "export"])
def test_recorded_morphology_trains_at_other_sizes(name):
    model, x = network(), noise(2, 3, 11, 14)
    recorded = RECORDERS[name](model, noise(2, 3, 8, 9))
    found = [
        (
            net(x),
            *torch.autograd.grad(net(x).sum(), [x, *[value for _, value in sorted(net.named_parameters())]]),
        )
        for net in (recorded, model)
    ]
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("name", ["unpooling", "slice", "update"])
def test_a_trace_keeps_no_size(name):
    traced = torch.jit.trace(Wrapped(FUNCTIONS[name]), leaves())
    inputs = leaves((2, 2, 8, 4), (2, 3, 2))
    torch.testing.assert_close(with_gradients(traced, *inputs), with_gradients(FUNCTIONS[name], *inputs))


@pytest.mark.parametrize("layer", [swt.Dilation2d(1, 3), swt.MaxPool2d(2, padding="same")], ids=str)
def test_what_cannot_be_scripted_says_so(layer):
    with pytest.raises(sw.FailedPreconditionError, match=r"cannot be scripted; use torch\.jit\.trace"):
        torch.jit.script(nn.Sequential(layer))


def through_onnx(model, x, dynamo):
    """The graph's op types, and a function that runs it. Its height and width may change."""
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    sizes = dict(zip(range(2, x.ndim), ("height", "width"), strict=False))
    if dynamo:
        message = torch.onnx.export(model.eval(), (x,), dynamic_shapes=(sizes,), verbose=False).model_proto
    else:
        file = io.BytesIO()
        torch.onnx.export(model, (x,), file, dynamo=False, input_names=["x"], dynamic_axes={"x": sizes})
        message = onnx.load_from_string(file.getvalue())
    session = runtime.InferenceSession(message.SerializeToString())

    def run(x):
        return torch.from_numpy(session.run(None, {session.get_inputs()[0].name: x.detach().numpy()})[0])

    return [node.op_type for node in message.graph.node], run


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("dynamo", [True, False])
class TestOnnx:
    def test_a_pool_is_one_node(self, dynamo):
        model = nn.Sequential(swt.MaxPool2d(5, 1, 2), swt.MaxPool2d(3, 1, "same"))
        (ops, run), x = through_onnx(model, noise(1, 3, 8, 8), dynamo), noise(1, 3, 9, 12)
        assert ops == ["MaxPool"] * 2
        torch.testing.assert_close(run(x), nn.MaxPool2d(7, 1, 3)(x))

    def test_other_sizes(self, dynamo):
        model = nn.Sequential(swt.Erosion2d(3, (1, 2), stride=(1, 3)), swt.MaxPool2d(3, 2, "same"))
        _, run = through_onnx(model, noise(1, 3, 12, 12), dynamo)
        for x in (noise(1, 3, 13, 16), noise(1, 3, 17, 11)):
            torch.testing.assert_close(run(x), model(x))


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_slices_keep_no_size_in_the_older_onnx_exporter():
    class Slices(nn.Module):
        def forward(self, x):
            updated = swt.strided_slice_update(x, [0, 1], [1, 0], [1, -1], 5.0, broadcast=True)
            return swt.strided_slice(updated, [0, 0, 1, 5], [1, 3, 6, -9], [1, 1, 1, -2])

    model, x = Slices(), noise(1, 3, 9, 12)
    torch.testing.assert_close(through_onnx(model, noise(1, 3, 4, 4), False)[1](x), model(x))


def test_framework_ops_leave_nothing_of_ours_in_a_program():
    model, x = network(), noise(2, 3, 8, 9)
    with sw.framework_ops():
        program = torch.export.export(model, (x,))
    assert not [node for node in program.graph.nodes if "stridewise" in str(node.target)]
    torch.testing.assert_close(with_gradients(program.module(), x), with_gradients(model, x))


def every_layer(rank):
    torch.manual_seed(rank)
    size = [2, 2, 1][:rank]
    layers = [
        getattr(swt, f"MaxPlusConv{rank}d")(3, 18, size),
        getattr(swt, f"MinPlusConv{rank}d")(18, 2, 1, nan_policy="omit"),
        getattr(swt, f"Dilation{rank}d")(2, size[::-1], dilation=2),
        getattr(swt, f"Opening{rank}d")(2, size),
        getattr(swt, f"Closing{rank}d")(1, [2, *[1] * (rank - 1)], temperature=nn.Parameter(torch.ones(1))),
        getattr(swt, f"Erosion{rank}d")(2, size, stride=2, padding=[(1, 0), (0, 1), (0, 0)][:rank]),
        getattr(swt, f"MaxPool{rank}d")(size, 1, temperature=0.5),
    ]
    for layer in layers[:-1]:
        nn.init.normal_(layer.element, std=0.5)
    layers[2].element.data.view(-1)[0] = -torch.inf
    return nn.Sequential(*layers)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize(("rank", "dynamo"), [(1, True), (2, True), (2, False), (3, True)])
def test_every_layer_runs_in_onnx(rank, dynamo):
    model, x = every_layer(rank), noise(2, 3, *[9, 6, 7][:rank])
    _, run = through_onnx(model, noise(2, 3, *[7, 8, 7][:rank]), dynamo)
    torch.testing.assert_close(run(x), model(x))


@pytest.mark.parametrize("footprint", [np.ones((22, 22), bool), np.ones((3, 3), bool), np.eye(3, dtype=bool)])
def test_an_opening_by_a_footprint_is_a_few_nodes_in_onnx(footprint):
    class Opening(nn.Module):
        def forward(self, x):
            return swt.opening(x, footprint)

    (ops, run), x = through_onnx(Opening(), noise(1, 2, 30, 30), dynamo=True), noise(1, 2, 41, 35)
    torch.testing.assert_close(run(x), Opening()(x), rtol=0, atol=0)
    assert len(ops) <= (20 if footprint.all() else 100)


class Distances(nn.Module):
    def forward(self, x):
        spacing = x[:, 0, 0, :2].abs() + 0.5
        return swt.distance_transform(x > -1.5) + swt.distance_transform(x > 0, spacing=spacing, signed=True)


def test_distances_export_with_no_loop():
    x = noise(2, 2, 37, 9)
    with sw.framework_ops():
        program = torch.export.export(Distances(), (x,))
    assert not [node for node in program.graph.nodes if "stridewise" in str(node.target)]
    torch.testing.assert_close(program.module()(x.flip(2)), Distances()(x.flip(2)))
    largest = max(
        node.meta["val"].numel() for node in program.graph.nodes if torch.is_tensor(node.meta.get("val"))
    )
    assert largest <= 16 * x.numel()


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("dynamo", [True, False])
def test_distances_run_in_onnx_at_other_sizes(dynamo, monkeypatch):
    monkeypatch.setattr(sys.modules["stridewise.kernels.portable.distances"], "_PARTS", 3)  # a quicker export
    (ops, run), x = through_onnx(Distances(), noise(2, 2, 8, 9), dynamo), noise(2, 2, 13, 5)
    assert "Loop" not in ops
    torch.testing.assert_close(run(x), Distances()(x))
