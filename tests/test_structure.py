"""The layers, and the public surface. What `public_api.txt` lists is released: add to it, never change it."""

import ast
import graphlib
import importlib
import importlib.util
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import stridewise

SOURCE = Path(stridewise.__file__).parent
FRONT_ENDS = {
    "accel",
    "ops",
    "cli",
    "graph",
    "torch",
    "jax",
    "tensorflow",
    "keras",
    "dask",
    "ndimage",
    "elements",
    "raw_ops",
}
LAYERS = [
    {"errors", "version"},
    {"runtime"},
    {"common"},
    {"geometry"},
    {"kernels"},
    {"arguments"},
    {"engine"},
    {"fitting"},
    FRONT_ENDS,
    {"__init__", "__main__"},
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}
PUBLIC = ["", ".raw_ops", ".ndimage", ".elements", ".dask", ".graph", ".graph.ops", ".torch", ".jax"]
PUBLIC += [".tensorflow", ".tensorflow.nn", ".keras", ".accel"]


def sources():
    """The text of each module, by a name such as "kernels.cpu.__init__"."""
    return {
        ".".join(p.relative_to(SOURCE).with_suffix("").parts): p.read_text("utf-8")
        for p in SOURCE.rglob("*.py")
    }


def imports_of(module, modules):
    """The modules of ours that it imports: relative, absolute or by a string, at the top or in a function."""
    package = ".".join(["stridewise", *module.split(".")[:-1]])
    for node in ast.walk(ast.parse(modules[module])):
        if isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{base}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            names = [argument.value for argument in node.args if isinstance(argument, ast.Constant)]
        else:
            continue
        for first, *parts in (name.split(".") for name in names):
            if first == "stridewise":
                options = [path + suffix for path in (parts, parts[:-1]) for suffix in ([], ["__init__"])]
                yield next(name for name in map(".".join, options) if name in modules)


def faults(modules):
    graph = {module: set(imports_of(module, modules)) for module in modules}
    for module, targets in graph.items():
        importer = module.split(".")[0]
        for target in targets:
            layer, *inside = target.split(".")
            is_private = any(re.match("_[^_]", name) for name in inside)
            is_public = {importer, layer} <= FRONT_ENDS and not is_private
            if layer != importer and LEVELS[layer] >= LEVELS[importer] and not is_public:
                yield f"{module} imports {target}"
            if layer == "kernels" and importer not in ("kernels", "engine", "torch", "jax", "tensorflow"):
                yield f"{module} calls kernels"
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield f"a circle: {error.args[1]}"


def test_imports_point_down_and_form_no_circle():
    assert list(faults(sources())) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "line", "fault"),
    [
        ("geometry.axes", "from ..engine import recipes", "geometry.axes imports engine.recipes"),
        ("common.dtypes", "import stridewise.graph", "common.dtypes imports graph.__init__"),
        ("common.files", "from stridewise import dilation", "common.files imports __init__"),
        ("common.files", "importlib.import_module('stridewise.dask')", "common.files imports dask"),
        ("jax._calls", "from ..torch._calls import pool", "jax._calls imports torch._calls"),
        ("ops.pooling", "from ..kernels import cpu", "ops.pooling calls kernels"),
        ("graph._nodes", "def late():\n from ._op import Op", "a circle"),
    ],
)
def test_the_layer_test_sees(module, line, fault):
    modules = sources()
    modules[module] += line
    assert any(found.startswith(fault) for found in faults(modules))


def test_no_framework_is_imported_and_a_missing_one_names_its_extra():
    script = """
import sys, stridewise, stridewise.cli, stridewise.graph, stridewise.ndimage
heavy = set("torch jax dask triton tensorflow keras tensorboard scipy matplotlib zarr".split())
assert not heavy & set(sys.modules)
sys.modules.update(dict.fromkeys(heavy))
for name in ("torch", "jax", "dask", "tensorflow", "keras"):
    try:
        __import__(f"stridewise.{name}")
    except ImportError as error:
        print(str(error).split()[-1])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == [
        f"stridewise[{name}]" for name in ("torch", "jax", "dask", "tensorflow", "keras")
    ], done.stderr


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return re.sub(
        r"\bself(, )?", "", str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))
    )


def public_api():
    for suffix in PUBLIC:
        module = importlib.import_module(f"stridewise{suffix}")
        for name in module.__all__:
            item, label = getattr(module, name), f"{module.__name__}.{name}"
            is_internal = name in ("Scope", "Node", "Output", "Graph", "Operation") or name.endswith(
                "Error"
            )  # never constructed by users
            yield label + (signature(item) if callable(item) and not is_internal else "")
            if suffix == ".graph" and inspect.isclass(item):
                for member, value in inspect.getmembers(item):
                    if member[0] != "_":
                        yield f"{label}.{member}" + (signature(value) if inspect.isroutine(value) else "")
    group = importlib.import_module("stridewise.cli")._app
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield from (f"stridewise {name} {flag}" for parameter in command.params for flag in parameter.opts)


@pytest.mark.slow
def test_the_public_api_is_the_released_one(tf):
    for extra in ("torch", "jax", "dask"):
        pytest.importorskip(extra)
    assert list(public_api()) == Path(__file__).with_name("public_api.txt").read_text("utf-8").splitlines()


@pytest.mark.very_slow
def test_a_type_checker_knows_the_results_of_ndimage(tmp_path):
    api = pytest.importorskip("mypy.api")
    program = """
import dask.array as da, numpy as np, stridewise as sw
from typing import assert_type
x = np.zeros((3, 3))
assert_type(sw.ndimage.grey_opening(x, 3), np.ndarray)
assert_type(sw.ndimage.binary_fill_holes([[0]]), np.ndarray)
assert_type(sw.ndimage.distance_transform_edt(x, 2), np.ndarray)
sw.ndimage.grey_opening(np.ma.MaskedArray(x), 3).filled(0)
sw.ndimage.grey_opening(da.Array({}, "name", 1), 3).compute()
sw.ndimage.h_maxima(image=x, h=1)
sw.ndimage.grey_opening(x, sise=3)
"""
    options = [
        "--config-file=",
        "--follow-imports=silent",
        "--ignore-missing-imports",
        f"--cache-dir={tmp_path}",
    ]
    errors = [line for line in api.run([*options, "-c", program])[0].splitlines() if ": error:" in line]
    assert errors and all(line.startswith("<string>:11:") for line in errors), errors
