"""The layers, and the public surface. What `public_api.txt` lists is released: add to it, never change it."""

import ast
import importlib
import importlib.util
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import stridewise

SOURCE = Path(stridewise.__file__).parent
FRONT_ENDS = {"cli", "graph", "torch", "jax", "dask", "ndimage", "elements", "raw_ops"}
LEVELS = {"errors": 0, "dtypes": 1, "files": 2, "geometry": 2, "kernels": 3, "ops": 4} | dict.fromkeys(
    FRONT_ENDS, 5
)
PUBLIC = ["", ".raw_ops", ".ndimage", ".elements", ".dask", ".graph", ".graph.ops", ".torch", ".jax"]


def test_imports_point_down():
    for path in SOURCE.rglob("*.py"):
        parts = path.relative_to(SOURCE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())) if parts[0] in LEVELS else ():
            if isinstance(node, ast.ImportFrom) and node.level:
                module = importlib.util.resolve_name(
                    "." * node.level + (node.module or ""), ".".join(["stridewise", *parts[:-1]])
                )
                for alias in node.names:
                    layer, *inside = f"{module}.{alias.name}".split(".")[1:]
                    is_public = (
                        layer in FRONT_ENDS and LEVELS[parts[0]] == 5 and not any(n[0] == "_" for n in inside)
                    )
                    assert layer == parts[0] or LEVELS[layer] < LEVELS[parts[0]] or is_public, (
                        f"{path} imports {module}"
                    )


def test_no_framework_is_imported_and_a_missing_one_names_its_extra():
    script = """
import sys, stridewise, stridewise.cli, stridewise.graph, stridewise.ndimage
heavy = {"torch", "jax", "dask", "triton", "tensorflow", "tensorboard", "scipy", "matplotlib", "zarr"}
assert not heavy & set(sys.modules)
sys.modules.update(dict.fromkeys(heavy))
for name in ("torch", "jax", "dask"):
    try:
        __import__(f"stridewise.{name}")
    except ImportError as error:
        print(str(error).split()[-1])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["stridewise[torch]", "stridewise[jax]", "stridewise[dask]"], done.stderr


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
    for name, command in typer.main.get_command(
        importlib.import_module("stridewise.cli")._app
    ).commands.items():
        yield from (f"stridewise {name} {flag}" for parameter in command.params for flag in parameter.opts)


def test_the_public_api_is_the_released_one():
    for extra in ("torch", "jax", "dask"):
        pytest.importorskip(extra)
    assert list(public_api()) == Path(__file__).with_name("public_api.txt").read_text().splitlines()
