"""The launcher, `install`, the report, and children."""

import functools
import inspect
import modulefinder
import multiprocessing
import os
import pickle
import py_compile
import re
import sys
import time
import venv
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import stridewise as sw
from stridewise import accel
from stridewise import ndimage as sw_ndimage

ndimage = pytest.importorskip("scipy.ndimage")

X = np.random.default_rng(0).random((80, 90))
NAME = "scipy.ndimage.grey_erosion"

SHOW = """
import sys
print(sys.argv, __name__, globals().get('__file__'), __spec__ and __spec__.name)
print(sys.path[0], sorted(globals()))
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
        "compiled.pyc error",
        "-c exec(open('tools/show.py').read()) exit",
        pytest.param(
            "-cprint(1//0)",
            marks=pytest.mark.skipif(sys.version_info >= (3, 13), reason="Python then quotes the command"),
        ),
        "- fine",
    ],
)
def test_the_launcher_is_plain_python(python, tmp_path, command):
    (tmp_path / "source.py").write_text(SHOW)
    py_compile.compile(tmp_path / "source.py", tmp_path / "compiled.pyc")
    files = {"tools/show.py": SHOW, "tools/__main__.py": SHOW, "broken.py": "def ("}
    plain = python(*command.split(), files=files, check=False, stdin=SHOW)
    ours = python("-m", "stridewise.accel", *command.split(), check=False, stdin=SHOW)
    assert (ours.returncode, ours.stdout, ours.stderr) == (plain.returncode, plain.stdout, plain.stderr)


@pytest.mark.parametrize("command", ["", "--only", "--only torch x.py", "--fast x.py", "-m", "-c"])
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
grey_erosion(np.ones((9, 9)), 3), grey_erosion(np.ones((99, 99)), 3)
assert "llvmlite" not in sys.modules and "skimage" not in sys.modules
grey_erosion(np.ones((999, 999)), footprint=np.tri(25))
"""
    command = "-m stridewise.accel --report --only=scipy run.py"
    done = python(*command.split(), files={"run.py": script}, STRIDEWISE_KERNEL_DIR="")
    assert re.search(r"The run took [\d.]+ s: \d+% in served calls, and \d+% in declined ones", done.stderr)
    name, served, _, declined, _, *why = done.stderr.splitlines()[-1].split()
    assert (name, served, declined) == (NAME, "1", "2")
    assert "a small array (1)" in " ".join(why) and "not pay yet (1)" in " ".join(why)


@pytest.fixture
def cheap_loading(fresh, monkeypatch):
    for price in ("_IMPORT_SECONDS", "_READING_SECONDS", "_COMPILING_SECONDS"):
        monkeypatch.setattr(accel._loading, price, 0.004)
    monkeypatch.setattr(accel._loading, "_was_wanted_before", lambda kind: False)


@pytest.mark.parametrize("x", [X, X[:30, :40]], ids=["large", "small"])
def test_calls_are_served_once_those_that_we_missed_have_cost_as_much_as_loading(cheap_loading, x):
    accel.install(libraries=["scipy"])
    for _ in range(1000):
        ndimage.grey_erosion(x, 3)
    assert list(accel.report()) == [NAME]
    usage = accel.report()[NAME]
    assert (
        usage.served > 0 < usage.declined and usage.served + usage.declined == 1000 and usage.seconds > 0.008
    )


def test_a_form_is_decided_once_and_values_and_sizes_for_each_call(cheap_loading, monkeypatch):
    accel._loading.missed["grey"] = 1
    spy = mock.Mock(wraps=accel._scipy._sides)
    monkeypatch.setattr(accel._scipy, "_sides", spy)
    accel.install(libraries=["scipy"])
    for _ in range(10):
        ndimage.grey_erosion(X[:20], 9)
    spy.reset_mock()
    for x in (X[:21], X.reshape(8, -1)[:, :200], np.where(X[:20] > 0.9, np.nan, 0)):
        ndimage.grey_erosion(x, 9)
    reasons = {"a small array": 7, "a window that is larger than the image": 1, "NaN": 1}
    assert not spy.called and accel.report()[NAME].reasons == reasons and accel.report()[NAME].served == 4


@pytest.mark.slow
def test_a_first_call_that_pays_for_the_import_alone_is_served_from_the_second_run(python, tmp_path):
    script = """
import numpy as np, scipy.ndimage
from stridewise import accel
scipy.ndimage.maximum_filter(np.zeros((2048, 2048), "u1"), 15)
print(accel.report()["scipy.ndimage.maximum_filter"].served)
"""
    runs = [
        python("-m", "stridewise.accel", "-c", script, STRIDEWISE_KERNEL_DIR=str(tmp_path)) for _ in range(2)
    ]
    assert [run.stdout.strip() for run in runs] == ["0", "1"]


def test_a_declined_call_counts_once_and_its_served_steps_for_themselves(fresh):
    accel.install(libraries=["scipy"], min_items=0)
    ndimage.white_tophat(np.where(X > 0.9, np.nan, X), 3)
    assert {name: usage[:2] for name, usage in accel.report().items()} == {
        "scipy.ndimage.white_tophat": (0, 1)
    }
    start = time.perf_counter()
    ndimage.white_tophat(np.int8(255 * X - 128), 3)  # its difference could wrap
    elapsed = time.perf_counter() - start
    steps = [accel.report()[f"scipy.ndimage.grey_{name}"] for name in ("erosion", "dilation")]
    assert [usage[:2] for usage in steps] == [(1, 0)] * 2 and sum(usage.seconds for usage in steps) <= elapsed


def test_an_output_that_is_the_input_is_served(fresh):
    seed, mask = np.zeros(X.shape, bool), X > 0.3
    expected = ndimage.binary_dilation(seed, iterations=-1, mask=mask, border_value=1)
    accel.install(libraries=["scipy"], min_items=0)
    ndimage.binary_dilation(seed, iterations=-1, mask=mask, border_value=1, output=seed)
    assert np.array_equal(seed, expected) and accel.report()["scipy.ndimage.binary_dilation"][:2] == (1, 0)


def test_a_held_function_is_served_and_stays_what_it_was(fresh, monkeypatch):
    held = functools.partial(ndimage.grey_erosion, size=2)
    monkeypatch.setenv("PYTHONPATH", "somewhere")

    def facts():
        function = ndimage.grey_erosion
        with pytest.raises(TypeError) as error:
            function(X, sise=3)
        looks = inspect.signature(function), inspect.getsource(function), dict(vars(function))
        return function, function.__doc__, *looks, str(error.value), pickle.dumps(held)

    before, environment, finders = facts(), dict(os.environ), list(sys.meta_path)
    accel.install(libraries=["scipy"], min_items=100)
    accel.install(libraries=["scipy", "skimage"], min_items=0)
    assert facts() == before
    pickle.loads(before[-1])(input=X[:3, :3])
    accel.uninstall()
    held(X)
    assert facts() == before and accel.report()[NAME][:2] == (1, 0)
    assert (dict(os.environ), sys.meta_path) == (environment, finders)


def wrapped(function):
    @functools.wraps(function)
    def grey_dilation(input, size):
        return function(input, size, mode="wrap")

    return grey_dilation


REPLACEMENTS = {
    "a wrapper": (wrapped, [9, 9, 0, 9], 1),
    "a partial": (lambda function: functools.partial(function, mode="wrap"), [9, 9, 0, 9], 1),
    "a spy": (lambda function: mock.Mock(wraps=function), [9, 9, 0, 0], 1),
    "a mock": (lambda function: mock.MagicMock(return_value=np.arange(4)), [0, 1, 2, 3], 0),
    "an autospec": (lambda function: mock.create_autospec(function, return_value=np.ones(1)), [1], 0),
    "another function": (lambda function: ndimage.grey_erosion, [0, 0, 0, 0], 1),
    "our function": (lambda function: sw_ndimage.grey_dilation, [9, 9, 0, 0], 0),
}


@pytest.mark.parametrize("module", [ndimage, ndimage._morphology], ids=["public", "defining"])
@pytest.mark.parametrize("is_first", [True, False], ids=["before", "after"])
@pytest.mark.parametrize(("replace", "expected", "served"), REPLACEMENTS.values(), ids=REPLACEMENTS)
def test_what_someone_put_in_a_functions_place_stays(fresh, module, is_first, replace, expected, served):
    x = np.array([9, 0, 0, 0])
    if not is_first:
        accel.install(libraries=["scipy"], min_items=0)
    with mock.patch.object(module, "grey_dilation", replace(module.grey_dilation)) as replacement:
        if is_first:
            accel.install(libraries=["scipy"], min_items=0)
        assert module.grey_dilation is replacement and replacement(x, 3).tolist() == expected
    assert sum(usage.served for usage in accel.report().values()) == served
    assert module.grey_dilation(x, 3).tolist() == [9, 9, 0, 0]
    assert sum(usage.served for usage in accel.report().values()) == served + 1


def test_a_function_whose_step_was_replaced_is_declined(fresh):
    accel.install(libraries=["scipy"], min_items=0)
    with mock.patch.object(ndimage._morphology, "grey_erosion", return_value=np.zeros_like(X)):
        assert not ndimage.grey_opening(X, 3).any()
    assert ndimage.grey_opening(X, 3).all() and accel.report()["scipy.ndimage.grey_opening"][:2] == (1, 1)


def test_changed_defaults_count(fresh, monkeypatch):
    defaults = ["wrap" if value == "reflect" else value for value in ndimage.grey_dilation.__defaults__]
    monkeypatch.setattr(ndimage.grey_dilation, "__defaults__", tuple(defaults))
    accel.install(libraries=["scipy"], min_items=0)
    assert ndimage.grey_dilation(np.array([9, 0, 0, 0]), 3).tolist() == [9, 9, 0, 9]


def test_a_warning_of_a_decorator_names_the_caller(fresh):
    restoration = pytest.importorskip("skimage.restoration")
    if "num_threads" not in inspect.signature(restoration.rolling_ball).parameters:
        pytest.skip("this scikit-image has no such argument")
    accel.install(libraries=["skimage"], min_items=0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        restoration.rolling_ball(X, radius=2, num_threads=1)
    assert {warning.filename for warning in caught} <= {__file__}
    usage = accel.report()["skimage.restoration.rolling_ball"]
    assert usage.served + usage.declined == 1  # 0.27's decorator passes the old argument on, so we decline


def test_a_warning_beneath_a_decorator_still_comes_from_the_library(fresh):
    morphology = pytest.importorskip("skimage.morphology")
    accel.install(libraries=["skimage"], min_items=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", module="_?skimage", category=UserWarning)
        with pytest.raises(UserWarning, match="Only one label"):
            morphology.remove_small_objects(np.eye(9, dtype=int), max_size=2)


CIRCUMSTANCES = {
    "open is mocked": ("with mock.patch('builtins.open', side_effect=AssertionError): work()", 1),
    "an exit handler": ("atexit.register(work)", 1),
    "the last moments": (
        "Last = type('Last', (), {'__del__': lambda self, work=work: work()}); last = Last()",
        0,
    ),
    "no executable memory": ("ctypes.CDLL(None).prctl(65, 1, 0, 0, 0) and sys.exit(9); work()", 0),
}


@pytest.mark.slow
@pytest.mark.parametrize(("line", "served"), CIRCUMSTANCES.values(), ids=CIRCUMSTANCES)
def test_a_first_call_in_odd_circumstances(python, line, served):
    """Its result is large enough for us to ask how much memory there is."""
    script = f"""
import atexit, ctypes, sys, numpy as np
from unittest import mock
from scipy.ndimage import maximum_filter1d
from stridewise import accel
accel.install(libraries=["scipy"], min_items=0)
def work(x=np.eye(4100), output=np.eye(4100), function=maximum_filter1d, rows=accel._usage._rows):
    result = function(x, 3, output=output if {"Last" in line} else None)
    print(result[5, 4], int(("scipy.ndimage.maximum_filter1d", "") in rows))
{line}
"""
    if "prctl" in line and sys.platform != "linux":
        pytest.skip("asks Linux")
    done = python("-c", script, check=False)
    if done.returncode == 9:
        pytest.skip("this kernel of Linux has no such switch")
    assert done.stdout.split() == ["1.0", str(served)], done.stderr


@pytest.mark.slow
def test_a_tool_that_freezes_programs_finds_every_module():
    root = Path(sw.__file__).parent
    others = [name for name in sys.stdlib_module_names if name != "__main__"]
    finder = modulefinder.ModuleFinder([str(root.parent)], excludes=others)
    finder.import_hook("stridewise.accel")
    needed = [path for folder in ("accel", "ndimage", "kernels/cpu") for path in (root / folder).glob("*.py")]
    missing = set(map(str, needed)) - {module.__file__ for module in finder.modules.values()}
    assert {Path(path).name for path in missing} == {"__main__.py", "_launcher.py"}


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
        "from stridewise import accel",
        "%load_ext stridewise.accel",
        "erode([1], footprint=[0, 1]); print(sum(usage.declined for usage in accel.report().values()))",
        "%unload_ext stridewise.accel",
        "erode([1], footprint=[0, 1]); print(sum(usage.declined for usage in accel.report().values()))",
    ]
    done = python(
        "-m",
        "IPython",
        "--HistoryManager.enabled=False",
        "cells.ipy",
        files={"cells.ipy": "\n".join(cells)},
        IPYTHONDIR=".",
    )
    assert done.stdout.split()[-2:] == ["1", "1"]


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
    counts = *work(), *in_a_child(sys.argv[1])
    assert accel.report()["scipy.ndimage.grey_erosion"].served == 2 and "Its children" in str(accel.report())
    print(*counts)
"""


@pytest.mark.slow
@pytest.mark.windows
@pytest.mark.parametrize("way", [*multiprocessing.get_all_start_methods(), "joblib", "dask", "loader"])
@pytest.mark.very_slow
def test_children_are_served_on_one_thread_and_reported(python, way, tmp_path):
    pytest.importorskip({"joblib": "joblib", "dask": "distributed", "loader": "torch"}.get(way, "os"))
    *counts, threads = python(
        "-m", "stridewise.accel", "run.py", way, files={"run.py": CHILDREN}, TMPDIR=str(tmp_path)
    ).stdout.split()
    assert not list(tmp_path.glob("stridewise-counts-*"))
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
