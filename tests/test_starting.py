"""A fresh process: what it imports, its threads, and the kernels that it finds on disk."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import stridewise as sw
from stridewise.runtime import workers
from tests.reference import BFLOAT16

pytestmark = pytest.mark.slow


def start(script, *arguments, **variables):
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def words_of(process):
    out, error = process.communicate(timeout=300)
    assert process.returncode == 0, error
    return out.split()


def run(script, *arguments, **variables):
    return words_of(start(script, *arguments, **variables))


NEVER = {
    "ml_dtypes",
    "psutil",
    "scipy",
    "dask",
    "rich",
    "tifffile",
    "concurrent.futures",
    "numpy.ma",
    "numpy.random",
}
NEVER |= {
    f"stridewise.{name}" for name in ("graph", "fitting", "raw_ops", "kernels.portable", "kernels.cpu.soft")
}
FILTERS = """
import numpy as np
from stridewise import ndimage
for dtype in ("u1", "f2", "f4"):
    x = np.eye(200, dtype=dtype)
    ndimage.white_tophat(x, 3, output="f8"), ndimage.h_maxima(x, 0.5), ndimage.distance_transform_edt(x)
"""
COMMAND = """
import atexit, sys
from stridewise.cli import main
atexit.register(lambda: print(*sys.modules))
main()
"""


@pytest.mark.parametrize(
    ("script", "also_unwanted"),
    [
        ("import stridewise", {"numpy", "llvmlite"}),
        ("from stridewise import elements", {"llvmlite"}),
        (FILTERS, {"click", "PIL", "stridewise.ops", "stridewise.kernels.cpu.scatter_gather"}),
    ],
    ids=["the package", "elements", "filters"],
)
def test_what_a_script_does_not_load(script, also_unwanted):
    assert not (NEVER | also_unwanted) & set(run(f"{script}\nimport sys; print(*sys.modules)"))


def test_what_the_command_line_does_not_load(tmp_path):
    Image.new("L", (9, 9)).save(tmp_path / "in.png")
    loaded = run(
        COMMAND, "apply", "opening", tmp_path / "in.png", tmp_path / "out.png", "--element", "disk:1"
    )
    assert "Wrote" in loaded and not NEVER & set(loaded)


def test_every_name_of_the_package_is_listed_and_no_other_is_found():
    script = """
import stridewise as sw
assert set(sw.__all__) <= set(dir(sw)) and not hasattr(sw, "dilate")
from stridewise import *
assert sw.ndimage.grey_opening and sw.elements.disk and sw.graph.Scope and sw.accel.install
print(raw_ops.MaxPool.__name__, reconstruction.__name__)
"""
    assert run(script) == ["MaxPool", "reconstruction"]


BFLOAT16_ARRIVES = {
    "a name": "from stridewise import ndimage; "
    "result = ndimage.maximum_filter([1.0, 2], 2, output='bfloat16')",
    "a name in a graph": "from stridewise.graph import Scope, ops; "
    "result = ops.Placeholder(Scope.new_root_scope(), 'bfloat16').output",
    "a stored file": "from stridewise.common.files import load_array; result = load_array(folder + '/x.npy')",
    "a GraphDef": "from stridewise.graph import Scope, read_graph_def; "
    "result = Scope.from_graph_def(read_graph_def(folder + '/graph.pbtxt')).graph.nodes[0].outputs[0]",
    "a tensor": "import torch, stridewise.torch as swt; x = torch.ones(1, 1, 2, 2); swt.max_pool(x, 2); "
    "assert 'ml_dtypes' not in sys.modules; "
    "result = swt.max_pool(swt.strided_slice_update(x.bfloat16(), [0], [1], [1], 2, broadcast=True), 2)",
}


@pytest.mark.parametrize("way", BFLOAT16_ARRIVES)
def test_bfloat16_is_imported_when_it_arrives(way, tmp_path):
    pytest.importorskip({"a GraphDef": "tensorboard", "a tensor": "torch"}.get(way, "numpy"))
    np.save(tmp_path / "x.npy", np.ones(2, BFLOAT16))
    node = 'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_BFLOAT16 } } }'
    (tmp_path / "graph.pbtxt").write_text(node)
    script = f"import sys; folder = sys.argv[1]; {BFLOAT16_ARRIVES[way]}; print(result.dtype)"
    assert run(script, tmp_path)[0].endswith("bfloat16")


@pytest.mark.parametrize(
    ("ours", "openmp", "expected"),
    [("3", "5", 3), ("", "5", 5), ("", "7,2", 7), ("", "many", None), ("", "0", None)],
)
def test_the_variables_for_threads(ours, openmp, expected):
    script = "import stridewise as sw; print(sw.get_num_threads())"
    found = run(script, STRIDEWISE_NUM_THREADS=ours, OMP_NUM_THREADS=openmp)
    assert found == [str(expected or workers.usable_cores())]


def test_a_bad_number_of_threads_is_named(monkeypatch):
    monkeypatch.setattr(workers, "_count", 0)
    monkeypatch.setenv("STRIDEWISE_NUM_THREADS", "two")
    with pytest.raises(sw.InvalidArgumentError, match=r"STRIDEWISE_NUM_THREADS .* got 'two'"):
        sw.get_num_threads()


# Prints how many kernels it compiled. The image is large enough for our allocator, whose code is kept too.
COUNTING = """
import numpy as np
from stridewise import ndimage
from stridewise.kernels.cpu.jit import compiler
compiled, compile_source = [], compiler.compile_source
compiler.compile_source = lambda text: compiled.append(text) or compile_source(text)
x = np.zeros((1100, 1000), np.uint8)
x[7, 7] = 9
BEFORE
assert ndimage.maximum_filter(x, 3).sum() == 81 and ndimage.white_tophat(x, 3).sum() == 9
print(len(compiled))
"""


def compiled_by(folder, before="", **variables):
    return int(run(COUNTING.replace("BEFORE", before), STRIDEWISE_KERNEL_DIR=folder, **variables)[0])


def test_a_second_process_compiles_nothing_unless_its_vectors_differ(tmp_path):
    counts = [compiled_by(tmp_path, STRIDEWISE_VECTOR_BYTES=width) for width in (16, 16, 32, 32, 16)]
    assert counts == [3, 0, 3, 0, 0]


def test_a_changed_source_file_is_compiled_anew(tmp_path):
    copy = shutil.copytree(Path(sw.__file__).parent, tmp_path / "stridewise")
    assert [compiled_by(tmp_path / "kernels", PYTHONPATH=tmp_path) for _ in range(2)] == [3, 0]
    with (copy / "kernels" / "cpu" / "jit" / "numbers.py").open("a") as file:
        file.write("# changed\n")
    assert compiled_by(tmp_path / "kernels", PYTHONPATH=tmp_path) == 3


def test_an_upgrade_under_a_running_process_runs_no_old_code_on_a_new_plan(tmp_path):
    path = (
        shutil.copytree(Path(sw.__file__).parent, tmp_path / "stridewise") / "kernels" / "cpu" / "fronts.py"
    )
    script = """
import pathlib, sys, numpy as np
from stridewise import ndimage
ndimage.maximum_filter([1], 1)
for path in map(pathlib.Path, sys.argv[1:]):
    text = path.read_text().replace("taps: int\\n    size: int", "size: int\\n    taps: int")
    path.write_text(text.replace("len(offsets), labels.size,", "labels.size, len(offsets),"))
print(ndimage.fill_label_holes(np.pad(np.pad([[0]], 1, constant_values=1), 3))[4, 4])
"""
    before = path.read_text()
    for upgraded in ([], [path]):
        assert run(script, *upgraded, STRIDEWISE_KERNEL_DIR=tmp_path / "kernels", PYTHONPATH=tmp_path) == [
            "1"
        ]
    assert path.read_text().count("size: int\n    taps") > before.count("size: int\n    taps")


def test_a_free_threaded_build_keeps_no_memory_even_while_its_gil_is_on():
    script = """
import sys, sysconfig
sys._is_gil_enabled = lambda: True
sysconfig.get_config_vars()["Py_GIL_DISABLED"] = int(sys.argv[1])
from stridewise.kernels import cpu
print(cpu.is_reused(2**22))
"""
    assert [run(script, flag) for flag in (0, 1)] == [["True"], ["False"]]


@pytest.mark.skipif(sys.platform != "linux", reason="asks Linux")
def test_without_executable_memory_the_error_names_the_cause():
    script = """
import ctypes, stridewise as sw
if ctypes.CDLL(None).prctl(65, 1, 0, 0, 0) == 0:  # PR_SET_MDWE
    try:
        print(sw.max_pool([[[[1.0]]]], 1))
    except sw.FailedPreconditionError as error:
        print(error)
"""
    if not (words := run(script)):
        pytest.skip("this kernel of Linux has no such switch")
    assert "may not make memory executable" in " ".join(words)


def test_many_processes_fill_one_folder(tmp_path):
    processes = [start(COUNTING.replace("BEFORE", ""), STRIDEWISE_KERNEL_DIR=tmp_path) for _ in range(8)]
    assert sum(int(words_of(process)[0]) for process in processes) >= 3
    assert len(list(tmp_path.iterdir())) == 3 and compiled_by(tmp_path) == 0


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_folder_that_is_read_only_or_full(tmp_path):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert compiled_by(tmp_path, full, PYTHONDONTWRITEBYTECODE=1) == 3 and not list(tmp_path.iterdir())
    # Root may write anywhere, so it gives that up once it has read the package.
    as_a_user = "import os; os.geteuid() or os.seteuid(65534)"
    tmp_path.chmod(0o555)
    assert compiled_by(tmp_path, as_a_user) == 3 and not list(tmp_path.iterdir())
