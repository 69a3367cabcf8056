import numpy as np
import pytest
import torch

import stridewise as sw
import stridewise.torch as swt
from stridewise.arguments.windows import element_window
from stridewise.engine.primitives.searches import WindowMax
from stridewise.kernels import cpu
from stridewise.kernels.gpu import boxes, pixels, scatter_gather, tiles
from stridewise.runtime import caches
from stridewise.torch._binder import run
from stridewise.torch._tensors import as_numpy
from tests import cases
from tests.cases import assert_same
from tests.conformance import FloatWindows, Propagation
from tests.learning_conformance import Mixing, Soft, mixing_case
from tests.torch.front_end import Torch

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter computes on masked lanes


@pytest.mark.one_in(4)
class TestConformance(FloatWindows, Soft, Mixing):
    @pytest.fixture(autouse=True)
    def _on_device(self, device):
        self.front_end = Torch(device)

    def test_mixing_over_several_tiles(self):
        self.check_mixing(*mixing_case(3, np.dtype("f4"), 35, rank=1))


def check_against_cpu(device, shape, size, layout, minimum=False, **options):
    """Values, winners and the input's gradient agree to the bit, with gradients that do round."""
    rng = np.random.default_rng(0)
    x = rng.integers(0, 9, shape).astype(np.float32)
    element = rng.integers(0, 3, (*size, shape[1])).astype(np.float32)
    name, options = "erosion" if minimum else "dilation", {"data_format": "NCHW", **options}
    values = getattr(sw, name)(x, element, **options)
    grad = rng.standard_normal(values.shape, np.float32)
    tensors = [torch.from_numpy(a).to(device) for a in (x, element)]
    tensors[0] = tensors[0].contiguous(memory_format=layout)
    result = getattr(swt, name)(*[t.requires_grad_() for t in tensors], **options)
    to_input, to_element = torch.autograd.grad(result, tensors, torch.from_numpy(grad).to(device))
    assert result.is_contiguous(memory_format=layout) and to_input.is_contiguous(memory_format=layout)
    assert_same(as_numpy(result), values)
    assert_same(as_numpy(to_input), getattr(sw, f"{name}_grad_input")(x, element, grad, **options))
    np.testing.assert_allclose(
        as_numpy(to_element), getattr(sw, f"{name}_grad_element")(x, element, grad, **options), atol=1e-4
    )


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=["first", "last"])
@pytest.mark.parametrize(
    ("shape", "size", "stride"),
    [((2, 3, 21, 18), (3, 3), 1), ((1, 16, 9, 10), (3, 2), 2), ((1, 2, 6, 5), (9, 7), 1)],
)
def test_the_same_bits_as_the_cpu(device, shape, size, stride, layout):
    check_against_cpu(device, shape, size, layout, minimum=stride == 2, strides=stride)


@pytest.mark.parametrize(("size", "stride"), [(2, 2), (3, 2), (4, 3), (4, 4)])
def test_groups_of_strided_rows_at_every_phase(device, size, stride):
    for before in range(stride + 1):
        padding = [(before, 2), (1, 0)]
        check_against_cpu(
            device, (1, 2, 19, 6), (size, 2), torch.contiguous_format, strides=(stride, 2), padding=padding
        )


def test_wide_winners(device):
    check_against_cpu(device, (1, 1, 17, 18), (16, 17), torch.contiguous_format, padding="VALID")


def test_64_bit_offsets(device, monkeypatch):
    caches.PLANS.clear()
    for module in (tiles, scatter_gather, boxes, pixels):
        monkeypatch.setattr(module, "needs_wide_offsets", lambda geometry: True)
    check_against_cpu(device, (1, 2, 7, 11), (2, 2), torch.channels_last)
    suite = TestConformance()
    suite.front_end = Torch(device)
    suite.test_soft_windows(1), suite.test_channel_mixing(1)
    monkeypatch.undo()
    caches.PLANS.clear()


@pytest.mark.parametrize(
    ("size", "stride", "data_format"), [((13, 35), 1, "NCHW"), ((17, 12), 1, "NHWC"), ((7, 6), 2, "NCHW")]
)
@pytest.mark.parametrize("nan_policy", ["propagate", "omit"])
def test_flat_boxes(device, size, stride, data_format, nan_policy):
    x = cases.image(np.random.default_rng(1), (1, 2, 19, 40), np.float32, special=False)
    x[0, 0, 2, 3] = np.nan
    x = x if data_format == "NCHW" else np.moveaxis(x, 1, -1).copy()
    tensor, options = (
        torch.from_numpy(x).to(device),
        {"strides": stride, "padding": "SAME", "data_format": data_format, "nan_policy": nan_policy},
    )
    assert_same(as_numpy(swt.max_pool(tensor, size, **options)), sw.max_pool(x, size, **options))
    for footprint in (np.ones(size, bool), np.tri(*size, dtype=bool))[:stride]:
        assert_same(as_numpy(swt.erosion(tensor, footprint, **options)), sw.erosion(x, footprint, **options))


def test_the_same_winners_as_the_cpu(device):
    x, element = np.zeros((1, 1, 6, 6), np.float32), np.zeros((3, 3, 1), np.float32)
    x[0, 0, :3], x[0, 0, 3, 1] = np.nan, -np.inf
    parsed = element_window(x.shape, element.shape, 1, 1, "SAME", "NCHW", "omit")
    winners = run(
        WindowMax(parsed, True), torch.from_numpy(x).to(device), torch.from_numpy(element).to(device)
    )[1]
    expected = np.empty(x.shape, np.uint8)
    cpu.window_max(x, element, parsed.resolve(x.shape), None, expected)
    assert_same(as_numpy(winners), expected)


def test_a_window_whose_only_live_tap_starts_inside_the_input(device):
    x = torch.arange(12.0, device=device).view(1, 1, 2, 6).flip(2).requires_grad_()
    swt.max_pool(x, 2, strides=2, rates=(1, 9), padding=[(0, 0), (8, 3)]).sum().backward()
    assert x.grad[0, 0].tolist() == [[0, 1, 0, 1, 0, 1], [0] * 6]


class TestDistances:
    test_distances = Propagation.test_distances
    test_signed = Propagation.test_signed_distances_with_a_spacing_for_each_sample

    @pytest.fixture(autouse=True)
    def _on_device(self, device):
        self.front_end = Torch(device)

    def test_far_targets_over_several_blocks_and_a_spacing_that_is_not_positive(self, device):
        mask = torch.ones(2, 1, 33, 41, dtype=torch.bool, device=device)
        mask[:, :, 30, 2] = False
        spacing = torch.tensor([[2, 0.5], [1, 0]], device=device)
        found = torch.ops.stridewise.distances(mask, spacing, True, False).cpu()
        rows, columns = np.indices((33, 41))
        assert_same(found[0, 0].numpy(), np.hypot(2 * (rows - 30), (columns - 2) / 2).astype(np.float32))
        assert found[1].isnan().all()
