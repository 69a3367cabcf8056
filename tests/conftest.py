import collections
import importlib.util
import os

import pytest
from hypothesis import HealthCheck, settings

from stridewise import caches
from stridewise.kernels.cpu.search import algorithms
from tests.cases import ALL_CASES

# Its default depends on the processor.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


# No deadline, since an example may have to compile a kernel.
settings.register_profile(
    "repeatable", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("repeatable")


@pytest.fixture
def force(monkeypatch):
    """`force(name)` makes the planner take that algorithm wherever it can, and gives the requests it took."""
    usual = algorithms.offers

    def force(name):
        taken = []

        def offers(request):
            if (offer := getattr(algorithms, name)(request)) is None:
                return usual(request)
            taken.append(request)
            return [offer]

        monkeypatch.setattr(algorithms, "offers", offers)
        caches.PLANS.clear()
        return taken

    yield force
    caches.PLANS.clear()


@pytest.fixture(scope="session")
def triton_first():
    """Triton and TensorFlow each bring an LLVM, and Triton crashes if it is loaded second."""
    if importlib.util.find_spec("triton"):
        importlib.import_module("triton")


@pytest.fixture(scope="session")
def tf(triton_first):
    return pytest.importorskip("tensorflow")


@pytest.fixture(scope="session")
def swtf(tf):
    return importlib.import_module("stridewise.tensorflow")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A very slow test is slow too. Of the slow cases of a test marked `one_in(n)`, every n-th runs."""
    seen = collections.Counter()

    def is_kept(item):
        if item.get_closest_marker("very_slow"):
            item.add_marker("slow")
        step = max([marker.args[0] for marker in item.iter_markers("one_in")], default=1)
        if ALL_CASES or step == 1 or not item.get_closest_marker("slow"):
            return True
        seen[key := (item.parent, item.originalname)] += 1
        return (seen[key] - 1) % step == 0

    items[:] = filter(is_kept, list(items))
