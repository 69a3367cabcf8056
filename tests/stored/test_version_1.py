"""What commit b2c2763 stored still opens, whole. `write_version_1.py` says how each file was made."""

import importlib
import pickle
from pathlib import Path

import numpy as np
import pytest

import stridewise as sw
from stridewise.cli import formats
from stridewise.cli.options import parse_options
from stridewise.cli.planning import plan
from stridewise.graph import Scope, Session, read_graph_def
from tests import reference
from tests.cases import assert_same

STORED = Path(__file__).with_name("v1")
HEIGHTS = np.float32([[1, 0, 2], [-3, 4, -np.inf]])
X = np.random.default_rng(0).integers(0, 200, (3, 5, 4, 1)).astype(np.float32)


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    importlib.import_module("stridewise.torch")
    return torch


@pytest.mark.parametrize("name", ["graph.pb", "graph.pbtxt"])
def test_a_graph_and_its_variables(name):
    pytest.importorskip("tensorboard")
    with Session(Scope.from_graph_def(read_graph_def(STORED / name))) as session:
        session.load_variables(STORED / "variables.npz")
        flipped, slope = session.run(["flipped", "slope"], {"x": X})
    dilated = reference.Search(X, HEIGHTS[..., None])
    pooled = reference.Search(dilated.values, np.ones((2, 2), bool), strides=2, padding="VALID")
    assert_same(flipped, pooled.values[:, ::-1])
    assert_same(slope, dilated.grad_element(np.ones_like(X)))


def test_an_element_and_a_fit(tmp_path):
    expected = np.pad(HEIGHTS, [(1, 0), (0, 0)], constant_values=-np.inf)[..., None]
    np.save(tmp_path / "x.npy", X[0, ..., 0])
    job, _ = plan(
        formats.open_image(tmp_path / "x.npy"), parse_options("dilation", str(STORED / "element.npy"))
    )
    assert_same(job.compute(job.image.whole)[1], reference.Search(X, expected).values[0, ..., 0])
    fit = pickle.loads((STORED / "fit.pickle").read_bytes())
    assert np.array_equal(fit.element, expected) and fit.held_out_error == 0 and len(fit.losses) > 1


def test_a_zarr():
    pytest.importorskip("zarr")
    image = formats.open_image(STORED / "image.zarr")
    assert (image.axes, image.has_alpha, image.pixel_size) == (
        "YXS",
        True,
        {"X": (0.05, "cm"), "Y": (0.025, "cm")},
    )
    pixels = np.random.default_rng(0).integers(20, 200, (48, 48), np.uint8)
    assert_same(image.read(image.whole), pixels[:4, :20].reshape(4, 5, 4))


def check_layers(model, torch):
    x = torch.from_numpy(X).movedim(-1, 1)
    for name, expected in {
        "dilation": reference.Search(X, HEIGHTS, strides=(1, 2), padding=[(1, 1)] * 2).values,
        "erosion": reference.Search(X, HEIGHTS, rates=2, minimum=True).values,
        "opening": reference.composite("opening", X, HEIGHTS),
        "closing": reference.composite("closing", X, HEIGHTS),
    }.items():
        assert_same(model[name](x).movedim(1, -1).detach().numpy(), expected)


def test_a_state_dict(torch):
    layers = {
        "dilation": sw.torch.Dilation2d(1, (2, 3), stride=(1, 2), padding=1),
        "erosion": sw.torch.Erosion2d(1, (2, 3), dilation=2),
        "opening": sw.torch.Opening2d(1, (2, 3)),
        "closing": sw.torch.Closing2d(1, (2, 3)),
    }
    model = torch.nn.ModuleDict(layers)
    model.load_state_dict(torch.load(STORED / "state_dict.pt"))
    check_layers(model, torch)


def test_a_pickled_module(torch):
    model, x = torch.load(STORED / "module.pt", weights_only=False), torch.from_numpy(X).movedim(-1, 1) / 200
    check_layers(model, torch)
    assert torch.equal(model["pool"](x), torch.nn.MaxPool2d(3, 2, 1)(x))
    assert model["loss"](x, x > 0.5) == sw.torch.ClDiceLoss(2, alpha=0.5)(x, x > 0.5)


@pytest.mark.slow
def test_an_exported_program_with_every_op(torch):
    x, heights = torch.tensor(X).movedim(-1, 1).requires_grad_(), torch.tensor(HEIGHTS, requires_grad=True)
    eroded, hat, opened, dilated, part, updated = torch.export.load(STORED / "every_op.pt2").module()(
        x, heights
    )
    erosion = reference.Search(X, HEIGHTS, strides=(2, 1), minimum=True)
    to_x, to_heights = torch.autograd.grad(eroded.sum(), (x, heights))
    for actual, expected in [
        (eroded, erosion.values),
        (to_x, erosion.grad_input(np.ones_like(erosion.values))),
        (hat, reference.composite("top_hat", X, HEIGHTS)),
        (opened, reference.composite("opening", X.astype(np.uint8), HEIGHTS)),
        (dilated.movedim(-1, 1), reference.Search(X, HEIGHTS).values),
        (part, X[:, ::-1, 1:]),
        (updated, np.where(np.arange(4)[:, None] > 0, np.float32(7), X)),
    ]:
        assert_same(actual.detach().movedim(1, -1).numpy(), expected)
    assert_same(to_heights.numpy(), erosion.grad_element(np.ones_like(erosion.values)))


@pytest.mark.slow
def test_an_exported_pool_that_reads_winners_itself(torch):
    """Its window loses taps on a 2x2 input, and the program has that numbering baked in."""
    pool = torch.export.load(STORED / "pool_indices.pt2").module()
    for shift in range(4):
        x = torch.arange(8.0).view(2, 4).roll(shift, 1).view(2, 1, 2, 2)
        torch.testing.assert_close(pool(x), torch.nn.MaxPool2d(3, 2, 1, return_indices=True)(x))
