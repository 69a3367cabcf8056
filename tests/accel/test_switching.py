"""The launcher, `install`, the report, and children."""

import inspect
import multiprocessing
import os
import pickle
import sys
import venv

import numpy as np
import pytest

import stridewise as sw
from stridewise import accel

ndimage = pytest.importorskip("scipy.ndimage")

X = np.random.default_rng(0).random((80, 90))
NAME = "scipy.ndimage.grey_erosion"

SHOW = """
import sys
print(sys.argv, __name__, __file__, __spec__ and __spec__.name, sys.path[0], sorted(globals()))
print(sys.modules["__main__"].__dict__ is globals())
def fail():
    raise {"error": KeyError(1), "interrupt": KeyboardInterrupt(), "exit": SystemExit(7)}[sys.argv[1]]
if sys.argv[1] != "fine":
    fail()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "tools/show.py fine --report -m",
        "tools/show.py error",
        "tools/show.py exit",
        "tools/show.py interrupt",
        "-m tools.show error --only x",
        "-mtools.show fine",
        "tools fine",
        "broken.py",
        "missing.py",
        "-m missing",
    ],
)
def test_the_launcher_is_plain_python(python, command):
    files = {"tools/show.py": SHOW, "tools/__main__.py": SHOW, "broken.py": "def ("}
    plain = python(*command.split(), files=files, check=False)
    ours = python("-m", "stridewise.accel", *command.split(), check=False)
    assert (ours.returncode, ours.stdout, ours.stderr) == (plain.returncode, plain.stdout, plain.stderr)


@pytest.mark.parametrize("command", ["", "--only", "--only torch x.py", "--fast x.py", "-m"])
def test_the_launcher_refuses(python, command):
    done = python("-m", "stridewise.accel", *command.split(), check=False)
    assert done.returncode == 2 and done.stderr.startswith("usage:")


@pytest.mark.slow
@pytest.mark.windows
def test_a_small_script_loads_nothing_and_a_large_call_is_served_at_once(python):
    script = """
import sys, numpy as np
assert "scipy" not in sys.modules
from scipy.ndimage import grey_erosion
grey_erosion(np.ones((30, 30)), 3), grey_erosion(np.ones((99, 99)), 3)
assert "llvmlite" not in sys.modules and "skimage" not in sys.modules
grey_erosion(np.ones((999, 999)), footprint=np.tri(25))
"""
    done = python("-m", "stridewise.accel", "--report", "--only=scipy", "run.py", files={"run.py": script})
    name, served, _, declined, _, *why = done.stderr.splitlines()[-1].split()
    assert (name, served, declined) == (NAME, "1", "2")
    assert "a small array (1)" in " ".join(why) and "not be repaid yet (1)" in " ".join(why)


def test_calls_are_served_once_those_that_we_missed_have_cost_as_much_as_loading(fresh, monkeypatch):
    monkeypatch.setattr(accel._patching, "_LOADING_SECONDS", 0.01)
    accel.install(libraries=["scipy"])
    for _ in range(1000):
        ndimage.grey_erosion(X, 3)
    usage = accel.report()[NAME]
    assert (
        usage.served > usage.declined > 0 and usage.served + usage.declined == 1000 and usage.seconds > 0.01
    )


def test_names_that_were_imported_before_are_rebound_and_restored(fresh, monkeypatch):
    monkeypatch.setitem(globals(), "held", original := ndimage.grey_erosion)
    monkeypatch.setenv("PYTHONPATH", "somewhere")
    environment, finders = dict(os.environ), list(sys.meta_path)
    accel.install(libraries=["scipy"], min_items=100)
    accel.install(libraries=["scipy", "skimage"], min_items=0)
    wrapper = globals()["held"]
    assert wrapper is ndimage.grey_erosion is not original
    assert (inspect.signature(wrapper), wrapper.__doc__) == (inspect.signature(original), original.__doc__)
    for function in (wrapper, ndimage.minimum_filter1d):
        assert pickle.loads(pickle.dumps(function)) is function
    wrapper(input=X[:3, :3], size=2)
    accel.uninstall()
    wrapper(X, 2)
    assert globals()["held"] is ndimage.grey_erosion is original and accel.report()[NAME].served == 1
    assert (dict(os.environ), sys.meta_path) == (environment, finders)


def test_only_the_named_libraries_are_served(fresh):
    accel.install(libraries=["skimage"], min_items=0)
    ndimage.grey_erosion(X, 3)
    assert not accel.report() and "no call" in str(accel.report())


@pytest.mark.parametrize(
    "options", [{"libraries": ["torch"]}, {"min_items": -1}, {"min_items": 1.5}], ids=str
)
def test_refused(options):
    with pytest.raises(sw.InvalidArgumentError, match=next(iter(options))):
        accel.install(**options)
    assert "STRIDEWISE_ACCEL" not in os.environ


@pytest.mark.parametrize("error", [ValueError, TypeError, MemoryError])
def test_an_error_in_our_code_surfaces(fresh, monkeypatch, error):
    def fail(**arguments):
        raise error("ours")

    monkeypatch.setattr("stridewise.ndimage.grey_erosion", fail)
    accel.install(libraries=["scipy"], min_items=0)
    with pytest.raises(error, match="ours"):
        ndimage.grey_erosion(X, 3)


@pytest.mark.slow
def test_the_notebook_extension(python):
    pytest.importorskip("IPython")
    cells = [
        "from scipy.ndimage import grey_erosion as erode",
        "%load_ext stridewise.accel",
        "print(hasattr(erode, '__wrapped__'))",
        "%unload_ext stridewise.accel",
        "print(hasattr(erode, '__wrapped__'))",
    ]
    done = python(
        "-m",
        "IPython",
        "--HistoryManager.enabled=False",
        "cells.ipy",
        files={"cells.ipy": "\n".join(cells)},
        IPYTHONDIR=".",
    )
    assert done.stdout.split()[-2:] == ["True", "False"]


CHILDREN = """
import sys
import numpy as np
import stridewise as sw
from scipy import ndimage
from stridewise import accel

def work(_=None):
    ndimage.grey_erosion(np.ones((9, 9)), 3)
    return accel.report()["scipy.ndimage.grey_erosion"].served, sw.get_num_threads()

class Data:
    __len__, __getitem__ = lambda self: 1, staticmethod(work)

def in_a_child(way):
    if way == "joblib":
        from joblib import Parallel, delayed
        return Parallel(2)([delayed(work)()])[0]
    if way == "dask":
        from distributed import Client
        with Client(n_workers=1, threads_per_worker=1, dashboard_address=None) as client:
            return client.submit(work).result()
    if way == "loader":
        from torch.utils.data import DataLoader
        return next(iter(DataLoader(Data(), None, num_workers=1)))
    import multiprocessing
    with multiprocessing.get_context(way).Pool(1) as pool:
        return pool.apply(work)

if __name__ == "__main__":
    accel.install(libraries=["scipy"], min_items=0)
    sw.set_num_threads(3)
    print(*work(), *in_a_child(sys.argv[1]))
"""


@pytest.mark.slow
@pytest.mark.windows
@pytest.mark.parametrize("way", [*multiprocessing.get_all_start_methods(), "joblib", "dask", "loader"])
def test_children_are_served_on_one_thread(python, way):
    pytest.importorskip({"joblib": "joblib", "dask": "distributed", "loader": "torch"}.get(way, "os"))
    *counts, threads = python(
        "-m", "stridewise.accel", "run.py", way, files={"run.py": CHILDREN}
    ).stdout.split()
    assert counts == ["1", "3", "1"]
    assert threads == "1" or way == "joblib"  # it shares the cores out through OMP_NUM_THREADS


@pytest.mark.slow
def test_a_variable_gives_children_more_threads(python):
    done = python("run.py", "spawn", files={"run.py": CHILDREN}, STRIDEWISE_NUM_THREADS="5")
    assert done.stdout.split() == ["1", "3", "1", "5"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="the path of an environment's Python differs")
def test_a_python_without_stridewise_runs_as_before_with_its_own_sitecustomize(python, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    files = {
        "site/sitecustomize.py": "print('customised')",
        "show.py": "import sys; print(sys.path)",
        "run.py": "import subprocess; subprocess.run(['bare/bin/python', 'show.py'])",
    }
    plain = python("run.py", files=files, PYTHONPATH="site")
    ours = python("-m", "stridewise.accel", "run.py", PYTHONPATH="site")
    assert (ours.stdout, ours.stderr) == (plain.stdout, "") and ours.stdout.count("customised") == 2
