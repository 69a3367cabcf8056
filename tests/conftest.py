import collections
import importlib.util
import math
import os
import random

import pytest
from hypothesis import HealthCheck, settings

from stridewise.geometry import bounds
from stridewise.kernels.cpu.jit import disk, kernels
from stridewise.kernels.cpu.jit.launch import Launch
from stridewise.kernels.cpu.search import algorithms, planner, scalar
from stridewise.runtime import caches
from tests.cases import ALL_CASES

# Its default depends on the processor.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


# No deadline, since an example may have to compile a kernel.
settings.register_profile(
    "repeatable", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("repeatable")


SHIPPED_COMPILE_CYCLES = kernels.COMPILE_CYCLES


def pytest_configure(config):
    """All test processes share one folder of kernels, which is not the user's own.

    Compiling counts as free, so that a test reaches the same kernel whatever ran before it.
    """
    os.environ.setdefault("STRIDEWISE_KERNEL_DIR", str(config.rootpath / ".pytest_cache" / "kernels"))
    kernels.COMPILE_CYCLES = 0


def _forget_plans():
    caches.PLANS.clear()
    bounds.extent_of.cache_clear()


@pytest.fixture
def planned(monkeypatch):
    """Small arrays go through the planner and its kernels, as large ones do."""
    monkeypatch.setattr(bounds, "SMALL_ITEMS", 0)
    monkeypatch.setattr(scalar, "_MAX_OUTPUTS", 0)
    _forget_plans()
    yield
    _forget_plans()


@pytest.fixture(params=["small", "planned"])
def either_way(request):
    """Runs a test on the kernels for small arrays, and again on the planner's."""
    if request.param == "planned":
        request.getfixturevalue("planned")


@pytest.fixture
def as_shipped(monkeypatch):
    """Compiling has its real cost, and no faster kernel is at hand: general ones run, as in a first run."""
    monkeypatch.setattr(kernels, "COMPILE_CYCLES", SHIPPED_COMPILE_CYCLES)
    monkeypatch.setattr(kernels, "_demands", caches.Cache())
    monkeypatch.setattr(kernels.Kernel, "is_compiled", lambda self: False)
    monkeypatch.setattr(disk, "note_wanted", lambda name: False)
    _forget_plans()
    yield
    _forget_plans()


@pytest.fixture
def launched(monkeypatch):
    """The launches that run from here on."""
    seen, run = [], Launch.__call__
    monkeypatch.setattr(Launch, "__call__", lambda self, *arrays: seen.append(self) or run(self, *arrays))
    return seen


@pytest.fixture
def force(monkeypatch, planned):
    """`force(name)` makes the planner take that algorithm wherever it can, and gives the requests it took."""
    usual = planner.offers

    def force(name):
        taken = []
        algorithm = getattr(algorithms, name, None) or getattr(planner, name)

        def offers(request):
            if (offer := algorithm(request)) is None:
                return usual(request)
            taken.append(request)
            return [offer]

        monkeypatch.setattr(planner, "offers", offers)
        _forget_plans()
        return taken

    return force


@pytest.fixture(scope="session")
def triton_first():
    """Triton and TensorFlow each bring an LLVM, and Triton crashes if it is loaded second."""
    if importlib.util.find_spec("triton"):
        importlib.import_module("triton")


@pytest.fixture(scope="session")
def tf(triton_first):
    tensorflow = pytest.importorskip("tensorflow")
    # Ops for a pretended GPU must run on the CPU. By default they would not if TensorFlow started in a graph.
    tensorflow.config.set_soft_device_placement(True)
    return tensorflow


@pytest.fixture(scope="session")
def swtf(tf):
    return importlib.import_module("stridewise.tensorflow")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A very slow test is slow too. A test marked `one_in(n)` runs one in n of its slow cases.

    They are drawn at random, from a fixed seed. Every n-th would fall in step with the features that tests
    choose by `seed % 2` or `seed % 3`, and never meet some of them.
    """
    sampled = collections.defaultdict(list)
    for item in items:
        if item.get_closest_marker("very_slow"):
            item.add_marker("slow")
        step = max([marker.args[0] for marker in item.iter_markers("one_in")], default=1)
        if not ALL_CASES and step > 1 and item.get_closest_marker("slow"):
            sampled[item.nodeid.partition("[")[0], step].append(item)
    dropped = set()
    for (name, step), cases in sampled.items():
        dropped.update(random.Random(name).sample(cases, len(cases) - math.ceil(len(cases) / step)))
    items[:] = [item for item in items if item not in dropped]
