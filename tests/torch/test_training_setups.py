"""Numbers that change under `torch.compile`, parameters that start on the meta device, and other devices."""

import numpy as np
import pytest
import torch
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend

import stridewise as sw
import stridewise.torch as swt
from stridewise.kernels.cpu.search import entry
from tests import reference

X = torch.randn(2, 3, 12, 11, generator=torch.Generator().manual_seed(0))


def compiled(function, **options):
    torch._dynamo.reset()
    counter = CompileCounterWithBackend("aot_eager")
    return torch.compile(function, backend=counter, fullgraph=True, **options), counter


@pytest.mark.slow
@pytest.mark.parametrize("dynamic", [None, True])
class TestCompiled:
    def test_a_new_temperature_does_not_compile_again(self, dynamic):
        layer = swt.Dilation2d(3, 3, temperature=1.0)
        function, counter = compiled(layer, dynamic=dynamic)
        for layer.temperature in (1.0, 0.5, 0.25, 0.1, 3.0):
            torch.testing.assert_close(function(X), layer(X))
        assert counter.frame_count <= 2

    def test_a_new_spacing_does_not_compile_again(self, dynamic):
        def distances(x, spacing):
            return swt.distance_transform(x > -1, spacing=spacing)

        function, counter = compiled(distances, dynamic=dynamic)
        for spacing in [(1.0, 2.0), (0.7, 3.0), (2.5, 0.1), (4.0, 1.5), (9.0, 1.25)]:
            assert torch.equal(function(X, spacing), distances(X, spacing))
        assert counter.frame_count <= 2
        for spacing in [(1, 2), (3, 1), (2, 0.5), 4]:
            assert torch.equal(function(X, spacing), distances(X, spacing))

    def test_new_sizes_give_eager_results(self, dynamic):
        def pooled(x, size, element):
            values, indices = swt.max_pool(
                x, size, strides=(size, 1), padding=[(0, size)] * 2, return_indices=True
            )
            y = swt.opening(swt.max_unpool(values, indices, x.shape), element, rates=size)
            return swt.soft_skeleton(swt.strided_slice(y, [0, 0, size], [2, 3, 9]), size - 2)

        function, _ = compiled(pooled, dynamic=dynamic)
        for size in (2, 3, 4):
            arguments = X[..., size:], size, X[0, 0, :size, :size]
            torch.testing.assert_close(function(*arguments), pooled(*arguments))


def test_reset_parameters_after_to_empty():
    layers = [swt.Opening2d(3, 2, temperature=nn.Parameter(torch.tensor([0.25]))), swt.MaxPlusConv2d(3, 2, 2)]
    with torch.device("meta"):
        layers.append(swt.MaxPool2d(2, temperature=nn.Parameter(torch.ones(1))))
    model = nn.Sequential(*layers).to("meta").to_empty(device="cpu")
    for parameter in model.parameters():
        parameter.data.fill_(torch.nan)
    for layer in model:
        layer.reset_parameters()
    assert [model[0].temperature.item(), model[2].temperature.item()] == [0.25, 1]
    model(X).sum().backward()
    assert all(
        weight.grad.shape == weight.shape and weight.grad.isfinite().all() for weight in model.parameters()
    )


def test_unpooling_takes_a_whole_shape():
    values, indices = nn.functional.max_pool2d(X, 2, return_indices=True)
    expected = nn.functional.max_unpool2d(values, indices, 2, output_size=X.shape)
    assert torch.equal(swt.max_unpool(values, indices, X.shape), expected)
    found = sw.max_unpool(values.numpy(), indices.numpy(), X.shape, data_format="NCHW")
    np.testing.assert_array_equal(found, expected)
    with pytest.raises(sw.InvalidArgumentError, match="batch and channels must be those of the values"):
        swt.max_unpool(values, indices, (2, 1, 12, 11))


def test_heights_reach_a_device_without_float64_as_float32(monkeypatch):
    from stridewise.torch import _adapter

    narrow = _adapter.TORCH._replace(sum_type=lambda like: np.dtype(np.float32))
    monkeypatch.setattr(_adapter, "TORCH", narrow)
    assert _adapter.PYTORCH.heights(np.ones((2, 2, 1)), X.to(torch.uint8)).dtype == torch.float32


@pytest.mark.parametrize("name", ["reconstruction", "composite", "integer_composite"])
def test_ops_that_wait_for_the_host_stay_out_of_cuda_graphs(name):
    assert torch.Tag.cudagraph_unsafe in getattr(torch.ops.stridewise, name).default.tags


def test_without_a_gradient_both_steps_run_in_one_kernel(monkeypatch):
    pairs, run = [], entry.Pair.__call__
    monkeypatch.setattr(entry.Pair, "__call__", lambda *arguments: pairs.append(run(*arguments)))
    x, box = torch.rand(1, 1, 200, 200, generator=torch.Generator().manual_seed(0)), np.ones((3, 3), bool)
    result = swt.top_hat(x, box)
    assert len(pairs) == 1
    assert torch.equal(swt.top_hat(x.requires_grad_(), box), result) and len(pairs) == 1
    corner = x.detach().movedim(1, -1).numpy()[:, :12, :12]
    np.testing.assert_array_equal(
        result[0, 0, :9, :9], reference.composite("top_hat", corner, box)[0, :9, :9, 0]
    )


def test_a_skeleton_of_channels_last_and_another_activation():
    x = X.sigmoid()
    last = swt.soft_skeleton(x.movedim(1, -1), 2, data_format="NHWC")
    assert torch.equal(last.movedim(-1, 1), swt.soft_skeleton(x, 2))
    assert swt.ClDiceLoss(other_act=nn.Sigmoid())(X, X > 0) == swt.ClDiceLoss()(x, X > 0)
    with pytest.raises(sw.InvalidArgumentError, match="the only activation"):
        swt.ClDiceLoss(other_act=torch.tanh, softmax=True)


def test_monais_smooth_is_our_eps():
    monai = pytest.importorskip("monai")
    target = torch.eye(8)[None, None]
    theirs = monai.losses.SoftclDiceLoss(smooth=1e-5)(target / 2, target)
    torch.testing.assert_close(swt.ClDiceLoss(batch=False, eps=1e-5)(target / 2, target), theirs)


def test_a_spacing_that_cannot_be_looked_at_and_is_not_positive_gives_nan():
    spacings = torch.tensor([[1.0, 2], [1, -2]], requires_grad=True)
    found = torch.func.vmap(lambda spacing: swt.distance_transform(X > 0, spacing=spacing))(spacings)
    assert torch.equal(found[0], swt.distance_transform(X > 0, spacing=(1, 2))) and found[1].isnan().all()
    assert not found.requires_grad
    with pytest.raises(sw.InvalidArgumentError, match="spacing must be a positive number"):
        swt.distance_transform(X > 0, spacing=spacings.detach())
    with pytest.raises(sw.InvalidArgumentError, match=r"spacing has shape \(3, 2\)"):
        swt.distance_transform(X > 0, spacing=np.ones((3, 2)))
