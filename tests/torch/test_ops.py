"""The custom ops under each part of PyTorch."""

import io

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

import stridewise as sw
import stridewise.torch as swt
from stridewise.engine.primitives.stored import encode_slice, encode_window
from stridewise.geometry.slices import SliceSpec
from stridewise.geometry.windows import Window
from stridewise.runtime import workers

OPS = torch.ops.stridewise
SLICE = sw.encode_index(np.s_[:, ::-1, 1:4, None, ::-2])
FUNCTIONS = {
    "dilation": lambda x, w: swt.dilation(x, w, strides=(2, 1)),
    "erosion": lambda x, w: swt.erosion(x, w[..., 0], rates=(1, 2)),
    "top_hat": swt.top_hat,
    "pool": lambda x, w: swt.max_pool(x * w.sum(), 3, strides=2, padding="same"),
    "reconstruction": lambda x, w: swt.reconstruction(
        x.flip(3) - w.abs().mean(), x, footprint=[[1, 1, 0]] * 3
    ),
    "distances": lambda x, w: swt.distance_transform(x > 0, spacing=(1, 2)) * x * w.sum(),
    "voids": lambda x, w: swt.opening(x.where(x > -1, torch.nan), w, nan_policy="keep").nan_to_num(),
    "soft": lambda x, w: (
        swt.opening(x, w, temperature=w.abs().mean())
        + swt.max_pool(x, 2, strides=1, padding="same", temperature=0.5)
    ),
    "mixing": lambda x, w: swt.min_plus_conv(x, torch.stack([w, -w, w * w], -1), strides=(1, 2)),
    "unpooling": lambda x, w: swt.max_unpool(
        *swt.dilation(x, w, strides=2, return_indices=True), x.shape[2:]
    ),
    "slice": lambda x, w: swt.strided_slice(x * w.sum(), **SLICE),
    "update": lambda x, w: swt.strided_slice_update(x, value=w[0, :1], broadcast=True, **SLICE),
}
each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


def leaves(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [
        torch.randn(shape, generator=generator, dtype=torch.float64, requires_grad=True)
        for shape in shapes or ((2, 2, 5, 4), (2, 3, 2))
    ]


def with_gradients(function, *inputs):
    result = function(*inputs)
    return result, *torch.autograd.grad(result.square().sum(), inputs)


class Wrapped(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, w):
        return self.function(x, w)


@pytest.mark.slow
@each_function
def test_finite_differences(function):
    options = {"check_batched_grad": True, "fast_mode": True}
    assert gradcheck(function, leaves(), check_forward_ad=True, check_batched_forward_grad=True, **options)
    assert gradgradcheck(function, leaves(), check_fwd_over_rev=True, **options)


@each_function
@pytest.mark.parametrize("dims", [(0, None), (None, 1), (2, 0)])
def test_vmap_of_values_and_gradients(function, dims):
    singles = [leaf.detach() for leaf in leaves()]
    stacks = [
        [single.roll(i) * (1 + i) if dim is not None else single for i in range(3)]
        for single, dim in zip(singles, dims, strict=True)
    ]
    mapped = [
        stack[0] if dim is None else torch.stack(stack, dim) for stack, dim in zip(stacks, dims, strict=True)
    ]
    both = torch.func.grad_and_value(lambda x, w: function(x, w).square().sum(), (0, 1))
    (to_x, to_w), value = torch.func.vmap(both, dims)(*mapped)
    for i, pair in enumerate(zip(*stacks, strict=True)):
        result, *expected = with_gradients(function, *[t.clone().requires_grad_() for t in pair])
        torch.testing.assert_close([value[i], to_x[i], to_w[i]], [result.square().sum(), *expected])


@pytest.mark.slow
@each_function
def test_hessians_agree(function):
    def loss(x, w):
        return function(x, w).pow(3).sum()

    expected = torch.autograd.functional.hessian(loss, tuple(leaves()))
    torch.testing.assert_close(torch.func.hessian(loss, (0, 1))(*leaves()), expected)


@pytest.mark.slow
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=["first", "last"])
def test_opcheck(layout):
    x, w = leaves()
    x, text = (
        x.detach().contiguous(memory_format=layout).requires_grad_(),
        encode_window(Window((2, 3), (1, 1), (1, 1), "SAME", True)),
    )
    winners, spec = (
        OPS.window_max(x, w, text, True)[1],
        encode_slice(SliceSpec.parse(**SLICE)),
    )
    for op, *arguments in [
        (OPS.window_max, x, w, text, True),
        (OPS.window_max, x, w, text, False),
        (OPS.scatter, x, winners, text, x.shape, None),
        (OPS.scatter, x, winners, text, x.shape, 2),
        (OPS.gather, x, winners, text, x.shape, False),
        (OPS.gather, w, winners, text, x.shape, True),
        (OPS.winner_places, winners, text, x.shape),
        (OPS.composite, x.detach().int(), w.detach().round(), text, "opening"),
        (OPS.distances, x.detach(), torch.tensor([[1.0, 0.5]]), True, True),
        (OPS.reconstruction, x.detach() - 1, x.detach(), None, 2, False, torch.int32),
        (OPS.soft_max, x, w, w.detach().abs().sum().requires_grad_(), text),
        (OPS.soft_gradients, x.detach(), w.detach(), w.detach().abs().sum(), x.detach(), text),
        (OPS.take, x, spec),
        (OPS.put, leaves((2, 2, 3, 1, 2))[0], x, spec, x.shape),
    ]:
        assert set(torch.library.opcheck(op, tuple(arguments)).values()) == {"SUCCESS"}


@pytest.mark.very_slow
@pytest.mark.slow
@each_function
def test_compile_with_dynamic_shapes(function):
    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    for height in (5, 6, 9):
        inputs = leaves((2, 2, height, 4), (2, 3, 2))
        torch.testing.assert_close(with_gradients(compiled, *inputs), with_gradients(function, *inputs))


@pytest.mark.slow
@pytest.mark.parametrize(("window", "is_exported"), [((3, 2, 1), False), ((7, 1, 3), True)])
def test_indices_at_dynamic_sizes_that_trim_the_window(window, is_exported):
    ours, theirs = (nn.MaxPool2d(*window, return_indices=True) for nn in (swt, torch.nn))
    torch.compiler.reset()
    pool = torch.compile(ours, fullgraph=True, backend="aot_eager")
    if is_exported:
        sizes = (dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC),)
        pool = torch.export.export(ours, (torch.zeros(2, 1, 7, 8),), dynamic_shapes=sizes).module()
    for batch, side in ((2, 2), (3, 2), (2, 5)):
        x = torch.arange(side**2.0).view(side, side).repeat(batch, 1, 1, 1)
        torch.testing.assert_close(pool(x), theirs(x))
    torch.testing.assert_close(torch.func.vmap(ours)(x), theirs(x))


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 1, 2)])
@pytest.mark.parametrize("side", [5, 700])
def test_a_channels_last_shape_keeps_its_order_in_memory(order, side):
    x = torch.empty_permuted((2, side, side, 3), order).normal_().requires_grad_()
    result, gradient = with_gradients(lambda x: swt.opening(x, torch.ones(2, 3), data_format="NHWC"), x)
    assert result.stride() == gradient.stride() == x.stride()
    expected = with_gradients(lambda x: swt.opening(x.movedim(-1, 1), torch.ones(2, 3)).movedim(1, -1), x)
    torch.testing.assert_close((result, gradient), expected)


@pytest.mark.very_slow
@pytest.mark.slow
def test_inductor():
    model = torch.nn.Sequential(swt.Opening2d(2, 3), torch.nn.Sigmoid(), swt.MaxPool2d(3, 2, "same")).double()

    def loss(x):
        return swt.ClDiceLoss(1)(model(x), model(x.detach()) > 0.4)

    x = leaves((2, 2, 9, 8))[0].detach().contiguous(memory_format=torch.channels_last).requires_grad_()
    torch.testing.assert_close(
        with_gradients(torch.compile(loss, fullgraph=True), x), with_gradients(loss, x)
    )


@pytest.mark.slow
@each_function
def test_an_exported_program_loads_and_differentiates(function):
    sizes = ({2: torch.export.Dim.DYNAMIC}, None)
    program = torch.export.export(
        Wrapped(function), tuple(leaf.detach() for leaf in leaves()), dynamic_shapes=sizes
    )
    assert "stridewise" in str(program.graph)
    torch.export.save(program, file := io.BytesIO())
    inputs = leaves((2, 2, 7, 4), (2, 3, 2))
    torch.testing.assert_close(
        with_gradients(torch.export.load(file).module(), *inputs), with_gradients(function, *inputs)
    )


def test_the_window_that_exported_programs_store_still_reads():
    stored = '[[3], [1], [1], "SAME", true, true, false, false, "ignore", 0]'
    x, heights = torch.tensor([[[0.0, 5, 0]]]), torch.tensor([[1.0], [0], [2]])
    assert torch.ops.stridewise.window_max(x, heights, stored, False)[0].tolist() == [[[7, 5, 6]]]


@pytest.mark.very_slow
@pytest.mark.slow
def test_onnx():
    runtime = pytest.importorskip("onnxruntime")

    def everything(x, w):
        row = swt.dilation(torch.tensor([[[0.0, 5, 0]]]), torch.tensor([1.0, 0, 2]), data_format="NCW")
        whole = swt.erosion((9 * x).to(torch.int32), w[:1, :2].round())
        return (
            row,
            whole,
            swt.soft_skeleton(x.sigmoid(), 0),
            *[
                FUNCTIONS[name](x, w[:1, :2])
                for name in ("voids", "pool", "mixing", "unpooling", "slice", "update")
            ],
            swt.dilation(x, w[:, :1], temperature=0.5),
        )

    x, w = (leaf.detach().float() for leaf in leaves())
    program = torch.onnx.export(
        Wrapped(everything).eval(), (x, w), dynamic_shapes=({0: "batch"}, None), verbose=False
    )
    x = torch.cat([x, -x[:1]])
    results = runtime.InferenceSession(program.model_proto.SerializeToString()).run(
        None, {"x": x.numpy(), "w": w.numpy()}
    )
    assert results[0].tolist() == [[[7, 5, 6]]]
    torch.testing.assert_close(list(map(torch.from_numpy, results)), list(everything(x, w)))


@pytest.mark.parametrize(
    ("shape", "layout"),
    [
        ((2, 3, 8, 9), torch.channels_last),
        ((1, 8, 64, 64, 40), torch.channels_last_3d),
        ((2, 3, 600, 500), torch.contiguous_format),
    ],
)
def test_format_is_kept_and_only_winners_are_saved(shape, layout):
    x, saved = torch.randn(shape).contiguous(memory_format=layout).requires_grad_(), []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda tensor: saved.append(tensor) or tensor, lambda tensor: tensor
    ):
        result = swt.dilation(x, torch.zeros([3] * (len(shape) - 2), requires_grad=True))
    assert [(tensor.dtype, tensor.shape) for tensor in saved] == [(torch.uint8, result.shape)]
    (gradient,) = torch.autograd.grad(result.relu_(), x, torch.ones(shape))
    assert result.is_contiguous(memory_format=layout) and gradient.is_contiguous(memory_format=layout)
    torch.testing.assert_close(result, swt.max_pool(x.contiguous(), 3, strides=1, padding="same").relu())


def test_a_reconstruction_saves_one_index_a_pixel():
    (mask,), saved = leaves((2, 3, 8, 9)), []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor), lambda _: None):
        swt.reconstruction(mask - 1, mask)
    assert [(tensor.dtype, tensor.numel()) for tensor in saved] == [(torch.int32, mask.numel())]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8])
def test_vmap_of_integer_composites(dtype):
    x, footprints = (leaf.detach() for leaf in leaves((3, 1, 2, 5, 4), (3, 2, 3)))
    x, footprints = (9 * x).relu().to(dtype), footprints > 0
    expected = torch.stack([swt.top_hat(*pair) for pair in zip(x, footprints, strict=True)])
    assert torch.equal(torch.func.vmap(swt.top_hat)(x, footprints), expected)


def test_autocast():
    model = torch.nn.Sequential(torch.nn.Conv2d(1, 2, 3), swt.Dilation2d(2, 3))
    with torch.autocast("cpu", torch.bfloat16):
        result = model(torch.randn(1, 1, 34, 34))
    result.sum().backward()
    assert result.dtype == torch.bfloat16 and model[1].element.grad.dtype == torch.float32
    assert model[1].element.grad.sum() == pytest.approx(result.numel(), rel=0.01)


def test_it_follows_the_thread_count_of_pytorch(monkeypatch):
    used = []
    monkeypatch.setattr(workers, "run", lambda work, stop, count, is_long: (used.append(count), work()))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    swt.max_pool(torch.zeros(8, 1, 512, 512), 5, strides=1)
    assert used == [3]


def pooled_total(batch):
    return swt.max_pool(torch.stack(batch), 2).sum().item()


def test_data_loader_workers():
    data = [torch.ones(4, 512, 512)] * 4
    assert pooled_total(data[:1]) == 512**2
    assert (
        list(torch.utils.data.DataLoader(data, num_workers=2, collate_fn=pooled_total, timeout=100))
        == [512**2] * 4
    )


def test_negative_steps():
    assert swt.strided_slice(torch.arange(10), **sw.encode_index(np.s_[::-2])).tolist() == [9, 7, 5, 3, 1]


X = torch.zeros(1, 2, 4, 4)


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("x must be a dense torch.Tensor", lambda: swt.max_pool(X.numpy(), 2)),
        ("x has dtype complex64", lambda: swt.max_pool(X.cfloat(), 2)),
        (r"x\[None, None\]", lambda: swt.dilation(X[0], X[0, 0])),
        ("element has dtype int64.*as bool", lambda: swt.dilation(X, X[0, 0].long())),
        ("element is on meta", lambda: swt.dilation(X, X[0, 0].to("meta"))),
        ("element has 3 channels", lambda: swt.erosion(X, torch.zeros(2, 2, 3))),
        ("must be whole", lambda: swt.dilation(X.int(), X[0, 0] + 0.5)),
        ("spans 5", lambda: swt.max_pool(X, 5)),
        ("index 1", lambda: swt.strided_slice(X, [1], [2], shrink_axis_mask=1)),
        ("value has dtype float64", lambda: swt.strided_slice_update(X, [], [], [], X.double())),
        ("value has shape", lambda: swt.strided_slice_update(X, [], [], [], 1.0)),
        ("at most half", lambda: swt.MaxPool2d(2, padding=2)),
        ("optional batch axis", lambda: swt.Erosion1d(2, 3)(X)),
        ("temperature must be a finite", lambda: swt.max_pool(X, 2, temperature=torch.tensor(-1.0))),
        ("it must be one float", lambda: swt.max_pool(X, 2, temperature=torch.ones(2))),
        ("plain tensor", lambda: swt.Dilation2d(1, 3, temperature=torch.tensor(1.0))),
        ("indices holds 16", lambda: swt.max_unpool(X, X.long() + 16, 4)),
        ("the 2 channels of x", lambda: swt.MaxPlusConv2d(3, 1, 1)(X)),
        ("mask has shape", lambda: swt.reconstruction(X, X[:, :1])),
        ("footprint has shape", lambda: swt.reconstruction(X, X, footprint=X[0, 0])),
        ("spacing must be", lambda: swt.distance_transform(X, spacing=(1, 0))),
        ("target has shape", lambda: swt.ClDiceLoss()(X, X[:, :1])),
    ],
)
def test_refused(message, call):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        call()
