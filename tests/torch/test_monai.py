"""MONAI's tensors, and its losses as the oracle."""

import pytest
import torch

import stridewise as sw
import stridewise.torch as swt

pytestmark = [
    pytest.mark.very_slow,
    pytest.mark.filterwarnings("ignore:single channel"),
    pytest.mark.xdist_group("monai"),
]


@pytest.fixture(scope="module")
def monai(triton_first):  # it imports TensorFlow
    return pytest.importorskip("monai")


@pytest.mark.parametrize(
    "layer",
    [
        swt.MaxPool3d(2),
        swt.Dilation3d(2, 3),
        swt.Opening3d(2, 2, temperature=0.5),
        swt.MinPlusConv3d(2, 3, 2),
        lambda x: swt.max_unpool(*swt.MaxPool3d(2, return_indices=True)(x), 6),
        lambda x: swt.strided_slice(x, [0, 0, 1], [2, 2, 5]),
        lambda x: swt.reconstruction(x - 1, x) * swt.distance_transform(x > 0),
    ],
)
@pytest.mark.parametrize("needs_grad", [True, False])
def test_a_meta_tensor_keeps_its_place_in_space(monai, layer, needs_grad):
    plain, affine = (
        torch.randn(2, 2, 6, 6, 6, requires_grad=needs_grad),
        torch.diag(torch.tensor([2.0, 3, 4, 1])),
    )
    batch = monai.data.list_data_collate([monai.data.MetaTensor(x, affine) for x in plain.detach()])
    result, expected = layer(batch.requires_grad_(needs_grad)).relu_(), layer(plain).relu()
    assert isinstance(result, monai.data.MetaTensor) and (result.affine == affine).all()
    torch.testing.assert_close(result.as_tensor(), expected)
    if needs_grad:
        (actual,), (reference,) = (
            torch.autograd.grad(result.sum(), batch),
            torch.autograd.grad(expected.sum(), plain),
        )
        torch.testing.assert_close(actual.as_subclass(torch.Tensor), reference)


OPTIONS = [
    {},
    {"sigmoid": True, "reduction": "none", "include_background": True},
    {"softmax": True, "to_onehot_y": True, "include_background": False, "reduction": "sum"},
]


def compare(monai, ours, theirs, options, shape, target_type=torch.float32):
    torch.manual_seed(0)
    x, target = torch.rand(shape), torch.rand(shape) > 0.2
    x = (x - 0.3) * 6 if options else x
    target[0, -1], target[1, 0] = False, True
    target = torch.randint(shape[1], (shape[0], 1, *shape[2:])) if options.get("to_onehot_y") else target
    x, target = monai.data.MetaTensor(x).requires_grad_(), monai.data.MetaTensor(target.to(target_type))
    losses = [loss(x, target) for loss in (ours, theirs)]
    found = [[t.as_subclass(torch.Tensor) for t in (v, *torch.autograd.grad(v.sum(), x))] for v in losses]
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("shape", [(2, 3, 15, 12), (3, 1, 7, 8, 6)])
def test_cl_dice(monai, options, shape):
    ours = swt.ClDiceLoss(batch=False, eps=1e-4, **options)
    compare(monai, ours, monai.losses.SoftclDiceLoss(**options), options, shape)


@pytest.mark.parametrize("options", [*OPTIONS, {"alpha": 1.5, "batch": True, "other_act": torch.tanh}])
@pytest.mark.parametrize(
    ("shape", "target_type"), [((2, 3, 15, 12), torch.float32), ((3, 1, 7, 8, 6), torch.int64)]
)
def test_hausdorff(monai, options, shape, target_type):
    ours, theirs = (module.HausdorffDTLoss(**options) for module in (swt, monai.losses))
    compare(monai, ours, theirs, options, shape, target_type)


def test_a_sample_that_is_wholly_missed_counts_unless_the_batch_is_pooled():
    target = torch.zeros(2, 1, 32, 200)
    target[0, 0, 5], target[1, 0, 5, :16] = 1, 1
    missed = target * torch.tensor([1, 0]).view(2, 1, 1, 1)
    assert swt.ClDiceLoss()(missed, target) == pytest.approx(1 - 2 * 201 / (217 + 201))
    assert swt.ClDiceLoss(batch=False)(missed, target) == pytest.approx((1 - 2 / 18) / 2)


def test_a_label_out_of_range():
    with pytest.raises(sw.InvalidArgumentError, match="target holds 2"):
        swt.HausdorffDTLoss(to_onehot_y=True)(torch.zeros(1, 2, 3, 3), torch.full((1, 1, 3, 3), 2))
