"""What only a real card can show."""

import pytest
import torch

import stridewise.torch as swt
from tests.conformance import FrameworkConformance
from tests.torch.front_end import Torch

pytestmark = pytest.mark.cuda


class TestBeyondFloatWindows(FrameworkConformance):
    front_end = Torch("cuda")
    test_float_windows = None  # test_kernels.py has it


@pytest.fixture
def leaves():
    torch.manual_seed(0)
    return [torch.randn(shape, device="cuda", requires_grad=True) for shape in ((4, 8, 200, 190), (3, 3, 8))]


def step(x, element):
    result = swt.max_pool(swt.opening(x, element), 3, strides=2)
    return result.detach(), *torch.autograd.grad(result.square().sum(), (x, element))


def test_deterministic_and_never_waits(leaves):
    first, box = step(*leaves), torch.ones(9, 9, dtype=torch.bool, device="cuda")
    torch.use_deterministic_algorithms(True)
    torch.cuda.set_sync_debug_mode("error")
    try:
        again = [step(*leaves) for _ in range(5)]
        swt.dilation(leaves[0].detach(), box)
    finally:
        torch.cuda.set_sync_debug_mode("default")
        torch.use_deterministic_algorithms(False)
    assert all(torch.equal(a, b) for results in again for a, b in zip(first, results, strict=True))


def test_cuda_graphs_and_streams(leaves):
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step(*leaves)
    with torch.cuda.graph(graph, stream=stream):
        captured = step(*leaves)
    leaves[0].data.normal_()
    graph.replay()
    assert all(map(torch.equal, captured, step(*leaves)))


def test_the_hausdorff_loss_never_waits_and_runs_in_a_cuda_graph(leaves):
    loss, logits, target = swt.HausdorffDTLoss(sigmoid=True), leaves[0].detach(), leaves[0].flip(2) > 0
    loss(logits, target)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = loss(logits, target)
    logits.normal_()
    graph.replay()
    torch.testing.assert_close(captured.cpu(), loss(logits.cpu(), target.cpu()))


def test_compiled(leaves):
    compiled = torch.compile(swt.opening, fullgraph=True)
    results = [
        (y := f(*leaves), *torch.autograd.grad(y.square().sum(), leaves)) for f in (compiled, swt.opening)
    ]
    torch.testing.assert_close(*results)


def test_a_sum_over_a_hundred_million_outputs():
    x, element = (
        torch.full((1, 1, 10**4, 10**4), 0.1, device="cuda"),
        torch.zeros(1, 1, device="cuda", requires_grad=True),
    )
    swt.dilation(x, element).backward(x)
    assert element.grad.item() == pytest.approx(x[0, 0, 0, 0].item() * 1e8, rel=1e-5)


@pytest.mark.xdist_group("huge")
def test_past_two_to_the_31(much_memory):
    x = torch.zeros(1, 1, 2**15 + 8, 2**16, dtype=torch.float16, device="cuda")
    x[0, 0, -1, -1] = 7
    assert swt.max_pool(x, 13, strides=1, padding="SAME").sum(dtype=torch.float32) == 7 * 49
    element = torch.zeros(2, 2, dtype=torch.float16, device="cuda", requires_grad=True)
    result = swt.dilation(x.requires_grad_(), element)
    result.backward(result.detach())
    assert x.grad[0, 0, -1, -1] == 28 and (element.grad == 7).all()


def test_an_element_on_another_device(leaves):
    with pytest.raises(ValueError, match="element is on cpu"):
        swt.dilation(leaves[0], leaves[1].cpu())
