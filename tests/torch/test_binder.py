"""What the binder gives every op: the records' checks, and the choice to skip the dispatcher."""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import stridewise as sw
import stridewise.torch as swt
from stridewise.engine.primitives.stored import encode_slice, encode_window
from stridewise.geometry.slices import SliceSpec
from stridewise.geometry.windows import Window

OPS = torch.ops.stridewise
WINDOW = encode_window(Window((2, 3), (1, 1), (1, 1), "SAME", True))
WHOLE = encode_slice(SliceSpec.from_index(...))
X = torch.arange(40.0).reshape(1, 2, 5, 4)
W, WINNERS, ONE = torch.zeros(2, 3, 2), torch.zeros(X.shape, dtype=torch.uint8), torch.ones(())


@pytest.mark.parametrize(
    ("message", "name", "arguments"),
    [
        ("x has shape", "window_max", (X[0], W, WINDOW, True)),
        ("element has shape", "window_max", (X, W[:1], WINDOW, True)),
        ("op must be one of", "composite", (X, W, WINDOW, "blur")),
        ("winners has dtype int64", "gather", (X, WINNERS.long(), WINDOW, X.shape, False)),
        ("winners has dtype int16", "scatter", (X, WINNERS.short(), WINDOW, X.shape, None)),
        ("winners has shape", "winner_places", (WINNERS[:, :1], WINDOW, X.shape)),
        ("source has shape", "gather", (X[:, :1], WINNERS, WINDOW, X.shape, False)),
        ("grad has dtype int32", "scatter", (X.int(), WINNERS, WINDOW, X.shape, None)),
        ("element has 3 channels", "scatter", (X, WINNERS, WINDOW, X.shape, 3)),
        ("temperature must be", "soft_max", (X, W, -ONE, WINDOW)),
        ("grad has dtype float16", "soft_gradients", (X, W, ONE, X.half(), WINDOW)),
        ("spacing has shape", "distances", (X, torch.ones(1, 3), True, False)),
        ("mask has dtype", "reconstruction", (X, X.double(), None, 2, False, None)),
        ("sources has dtype uint8", "reconstruction", (X, X, None, 2, False, torch.uint8)),
        ("base has shape", "put", (X, X[:, :1], WHOLE, X.shape)),
    ],
)
def test_ops_refuse_what_a_damaged_program_could_hand_them(message, name, arguments):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        getattr(OPS, name)(*arguments)


def test_a_profile_shows_the_op():
    with torch.autograd.profiler.profile() as profile:
        swt.dilation(X, W)
    assert "stridewise::window_max" in {event.name for event in profile.function_events}


def test_a_mode_of_functions_sees_the_op():
    seen = []

    class Watching(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    with Watching():
        swt.dilation(X, W)
    assert OPS.window_max.default in seen


def test_a_mode_of_the_dispatcher_sees_the_op():
    with FlopCounterMode(
        display=False, custom_mapping={OPS.window_max: lambda *shapes, **more: 7}
    ) as counter:
        swt.dilation(X, W)
    assert counter.get_total_flops() == 7


def test_the_ops_that_only_stored_programs_hold_can_be_mapped():
    masks = torch.tensor([[[1, 1, 0]], [[0, 1, 1]]])
    found = torch.func.vmap(lambda mask: OPS.distance_transform(mask, [-1], [2.0]), 0)(masks)
    assert found.tolist() == [[[4, 2, 0]], [[0, 2, 4]]]
