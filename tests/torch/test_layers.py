import copy
import functools
import inspect

import numpy as np
import pytest
import torch
from torch.nn import functional

import stridewise.torch as swt


@pytest.mark.parametrize("seed", range(60))
def test_max_pool_replaces_the_layer_of_pytorch(seed):
    rng, rank = np.random.default_rng(seed), 1 + seed % 3
    size = rng.integers(1, 5, rank)
    stride = tuple(rng.integers(1, 5, rank).tolist()) if seed % 4 else None
    arguments = (
        tuple(size.tolist()),
        stride,
        tuple(rng.integers(0, size // 2 + 1).tolist()),
        int(rng.integers(1, 3)),
        True,
        bool(seed % 2),
    )
    x = torch.tensor(
        rng.integers(0, 5, (*[2] * (seed % 5 > 0), 3, *rng.integers(7, 12, rank))),
        dtype=torch.float32,
        requires_grad=True,
    )
    ours, theirs = (getattr(module, f"MaxPool{rank}d")(*arguments)(x) for module in (swt, torch.nn))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    torch.testing.assert_close(
        *(torch.autograd.grad(values.square().sum(), x) for values, _ in (ours, theirs))
    )
    arguments = *arguments[:4], arguments[5], seed % 4 < 2  # the functions take ceil_mode first
    ours, theirs = (getattr(module, f"max_pool{rank}d")(x, *arguments) for module in (swt, functional))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["max_pool1d", "max_pool2d", "max_pool3d"])
def test_a_pooling_function_has_the_keywords_and_defaults_of_pytorch(name):
    ours, theirs = (
        [(parameter.name, parameter.default) for parameter in inspect.signature(function).parameters.values()]
        for function in (getattr(swt, name), getattr(functional, f"{name}_with_indices"))
    )
    assert ours == theirs


CROSS = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 1]], bool)  # with a corner, so that a mirror would show


@pytest.mark.parametrize("name", ["Dilation", "Erosion", "Opening", "Closing"])
@pytest.mark.parametrize(
    "footprint", [CROSS, torch.tensor(np.stack([CROSS, CROSS[::-1]], -1))], ids=["one", "each"]
)
def test_a_footprint_trains_with_weight_decay(name, footprint):
    torch.manual_seed(0)
    layer, x = getattr(swt, f"{name}2d")(2, 3, footprint=footprint), torch.rand(2, 2, 12, 12)
    present = torch.as_tensor(footprint).reshape(3, 3, -1).expand(3, 3, 2)
    function = getattr(swt, name.lower())
    target = function(x, torch.where(present, -0.3 * torch.rand(3, 3, 2), -torch.inf))
    optimiser, losses = torch.optim.AdamW(layer.parameters(), 0.02), []
    for _ in range(30):
        optimiser.zero_grad()
        (loss := functional.mse_loss(layer(x), target) + 1e-6 * layer.element.square().sum()).backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 4
    layer.element.data[~present] = 100
    assert torch.equal(layer(x), function(x, torch.where(present, layer.element, -torch.inf)))


def test_a_footprint_outlives_the_meta_device_and_a_conversion():
    with torch.device("meta"):
        layer = swt.Dilation3d(2, (1, 3, 3), footprint=CROSS[None].astype(np.uint8))
    layer.to_empty(device="cpu").footprint.fill_(False)
    layer.reset_parameters()
    layer.to(torch.float64, memory_format=torch.channels_last)
    assert layer.footprint.dtype == torch.bool and np.array_equal(layer.footprint[0, ..., 0], CROSS)


def test_a_checkpoint_with_absent_taps_loads_under_a_footprint():
    old, new = swt.Erosion2d(1, 3), swt.Erosion2d(1, 3, footprint=CROSS)
    old.element.data[~CROSS] = -torch.inf
    new.load_state_dict(checkpoint := old.state_dict())
    x = torch.rand(1, 1, 5, 5)
    assert torch.equal(new(x), old(x)) and new.element.isfinite().all()
    assert [*checkpoint] == ["element"] and checkpoint["element"].isinf().any()


@pytest.mark.parametrize(
    ("footprint", "message"),
    [
        (torch.full((3, 3), 0.5), "only 0 and 1"),
        (CROSS[:2], r"shape \(2, 3\)"),
        (np.stack([CROSS, CROSS & False], -1), "all False"),
        (torch.ones(3, 3, dtype=bool, device="meta"), "meta device"),
    ],
)
def test_a_bad_footprint_is_refused(footprint, message):
    with pytest.raises(ValueError, match=f"footprint.*{message}"):
        swt.Opening2d(2, 3, footprint=footprint)


@pytest.mark.parametrize(
    "zero", [0, 0.0, torch.nn.Parameter(torch.zeros(1))], ids=["int", "float", "learned"]
)
def test_a_layer_at_a_temperature_of_0_pays_the_first_of_equals(zero):
    x = torch.tensor([[2.0, 2, 1, 3]], requires_grad=True)
    pooled = swt.MaxPool1d(2, temperature=zero)(x)
    assert pooled.tolist() == [[2, 3]] and torch.autograd.grad(pooled.sum(), x)[0].tolist() == [[1, 0, 0, 1]]


@pytest.mark.very_slow
def test_a_compiled_model_anneals_to_0_and_shows_a_bad_index():
    layer, x = swt.Dilation2d(1, 3, footprint=CROSS), torch.rand(2, 1, 4, 4)

    def model(x, shift):
        pooled, indices = swt.max_pool2d(layer(x), 2, return_indices=True)
        return swt.max_unpool(pooled, indices + shift, (4, 4))

    shift = torch.zeros(2, 1, 1, 1, dtype=torch.int64)
    hard, compiled = model(x, shift), torch.compile(model, fullgraph=True, backend="aot_eager")
    layer.temperature = 0.5
    assert not torch.equal(compiled(x, shift), hard)
    layer.temperature, shift[1] = 0.0, 16
    found = compiled(x, shift)
    assert torch.equal(found[0], hard[0]) and found[1].isnan().all()


def test_same_padding():
    assert swt.MaxPool1d(2, padding="same")(torch.tensor([[-1.0, -2, -3]])).tolist() == [[-1, -3]]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Dilation", "Erosion", "Opening", "Closing"])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_a_new_layer_trains(name, rank):
    torch.manual_seed(0)
    layer = getattr(swt, f"{name}{rank}d")(2, 3)
    x = torch.rand(2, 2, *[(400, 20, 8)[rank - 1]] * rank)
    target = getattr(swt, name.lower())(
        x, -0.3 * torch.rand_like(layer.element), data_format=("NCW", "NCHW", "NCDHW")[rank - 1]
    )
    optimiser, losses = torch.optim.Adam(layer.parameters(), 0.02), []
    for _ in range(60):
        optimiser.zero_grad()
        (loss := functional.mse_loss(layer(x), target)).backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 5
    assert torch.equal(layer(x[0]), layer(x)[0])


def test_layer_geometry():
    assert swt.Dilation2d(1, (3, 2), stride=2, padding=(1, 0), dilation=(1, 2))(
        torch.zeros(1, 5, 8, 9)
    ).shape == (1, 5, 4, 4)


def papers_skeleton(x, iterations):
    """Algorithm 1 of the paper, in PyTorch's own pooling."""
    rank = x.ndim - 2
    pool = getattr(functional, f"max_pool{rank}d")

    def erode(image):
        lines = [[3 if i == axis else 1 for i in range(rank)] for axis in range(rank)]
        return functools.reduce(
            torch.minimum, (-pool(-image, line, 1, [k // 2 for k in line]) for line in lines)
        )

    skeleton = torch.zeros_like(x)
    for _ in range(iterations + 1):
        skeleton = skeleton + (1 - skeleton) * (x - pool(erode(x), 3, 1, 1)).relu()
        x = erode(x)
    return skeleton


@pytest.mark.parametrize("shape", [(2, 1, 17, 15), (1, 3, 8, 9, 7)])
def test_cl_dice_is_the_papers(shape):
    torch.manual_seed(0)
    x, target = torch.rand(shape, dtype=torch.float64, requires_grad=True), (torch.rand(shape) > 0.3).double()
    predicted, true = papers_skeleton(x, 3), papers_skeleton(target, 3)
    precision, sensitivity = (
        ((predicted * target).sum() + 1) / (predicted.sum() + 1),
        ((true * x).sum() + 1) / (true.sum() + 1),
    )
    expected, actual = (
        1 - 2 * precision * sensitivity / (precision + sensitivity),
        swt.ClDiceLoss(3)(x, target),
    )
    torch.testing.assert_close(swt.soft_skeleton(x, 3), predicted)
    torch.testing.assert_close(
        [actual, *torch.autograd.grad(actual, x)], [expected, *torch.autograd.grad(expected, x)]
    )
    dice = 1 - (2 * (x * target).sum() + 1) / (x.sum() + target.sum() + 1)
    torch.testing.assert_close(swt.ClDiceLoss(3, alpha=0.25)(x, target), 0.25 * expected + 0.75 * dice)


def test_skeleton_derivatives():
    torch.manual_seed(0)
    x, skeleton = (
        torch.rand(1, 2, 6, 5, dtype=torch.float64, requires_grad=True),
        functools.partial(swt.soft_skeleton, iterations=2),
    )
    assert torch.autograd.gradcheck(skeleton, x, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(skeleton, x, fast_mode=True)


@pytest.mark.parametrize("include_background", [True, False])
def test_cl_dice_keeps_the_only_channel(include_background):
    a, b = torch.zeros(2, 1, 1, 32, 64)
    a[..., 5, :], b[..., 20, :] = 1, 1
    loss = swt.ClDiceLoss(include_background=include_background)
    assert loss(a, b) > 0.98 and loss(a, a) == 0
    assert swt.ClDiceLoss(smooth=0)(a, b) == 1


@pytest.mark.parametrize("layout", [torch.channels_last, torch.channels_last_3d])
def test_a_memory_format_leaves_elements_alone(layout):
    layers = torch.nn.ModuleList(
        [swt.Dilation3d(2, 3), swt.MaxPlusConv2d(2, 3, 4), swt.MinPlusConv3d(2, 3, 2)]
    )
    before, parameters = copy.deepcopy(layers.state_dict()), list(layers.parameters())
    layers[0](torch.rand(2, 3, 3, 3)).sum().backward()
    layers.to(torch.float64, memory_format=layout)
    assert all(a is b and a.is_contiguous() for a, b in zip(layers.parameters(), parameters, strict=True))
    torch.testing.assert_close(layers.state_dict(), {name: value.double() for name, value in before.items()})
    assert layers[0].element.grad.dtype == torch.float64


def test_a_temperature_is_fixed_or_learned():
    torch.manual_seed(0)
    x, temperature = torch.rand(4, 2, 9, 9), torch.nn.Parameter(torch.tensor(1.0))
    assert (
        [*swt.Erosion2d(2, 3).state_dict()]
        == [*swt.Erosion2d(2, 3, temperature=1).state_dict()]
        == ["element"]
    )
    layer, target = swt.MaxPool2d(3, temperature=temperature), swt.MaxPool2d(3, temperature=0.25)(x)
    optimiser = torch.optim.SGD(layer.parameters(), 0.15)
    for _ in range(40):
        optimiser.zero_grad()
        functional.mse_loss(layer(x), target).backward()
        optimiser.step()
    assert abs(temperature.item()) == pytest.approx(0.25, abs=1e-3)
    temperature.data.fill_(-0.25)  # where a long step could leave it
    torch.testing.assert_close(layer(x), target)


@pytest.mark.parametrize("name", ["MaxPlusConv1d", "MinPlusConv1d"])
def test_a_mixing_layer_of_size_one_is_a_tropical_dense_layer(name):
    layer, x = getattr(swt, name)(3, 5, 1), torch.rand(3, 7)
    sign = 1 if "Max" in name else -1
    assert torch.equal(layer(x), sign * (sign * x[:, None] + layer.element[0, ..., None]).amax(0))


def test_soft_and_mixing_layers_save_nothing_for_each_tap():
    x, saved = torch.rand(2, 4, 9, 9, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor), lambda _: None):
        y = swt.MaxPlusConv2d(4, 6, 3)(x)
        swt.Dilation2d(6, 5, temperature=1)(y)
    assert [tensor.nbytes for tensor in saved] == [y.numel(), y.nbytes, 5 * 5 * 6 * 4, 4]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_inputs_and_parameters_can_still_be_resized(dtype):
    """FSDP2 frees a parameter's memory between steps, and fills it again."""
    layer = torch.nn.Sequential(swt.Dilation2d(2, 3, dtype=dtype), swt.MaxPool2d(2))
    x = torch.rand(1, 2, 6, 6, dtype=dtype)
    layer(x).sum().backward()
    swt.distance_transform(x), swt.reconstruction(x, x), swt.strided_slice(x, [0], [1])
    assert x.resize_(2, 2, 6, 6).shape == (2, 2, 6, 6)
    layer[0].element.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="memory freed"):
        layer(x)
