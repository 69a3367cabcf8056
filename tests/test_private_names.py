"""The private names of PyTorch, JAX, TensorFlow and Keras stand in one file for each."""

import ast
import re
from pathlib import Path

import pytest

import stridewise

SOURCE = Path(stridewise.__file__).parent
HOMES = {"torch/_compat.py", "jax/_compat.py", "engine/frameworks/tensorflow_compat.py"}
FRAMEWORKS = {"torch", "jax", "jaxlib", "tensorflow", "keras"}
IMPORTS_ONE = re.compile(rf"(import|from) ({'|'.join(FRAMEWORKS)})\b")
PRIVATE_MODULE = re.compile(r"\._|^tensorflow\.(python|core)\b|^keras\.src\b")
OF_NAMED_TUPLES = {"_replace", "_asdict", "_fields"}
# These look public, but no documentation promises them.
UNDOCUMENTED = {"__internal__", "skip_input_indices", "module_context"}


def imported_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def attributes(tree):
    """Each attribute that is read, by a dot or by a string, with the text of its owner."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            yield ast.unparse(node.value), node.attr
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr", "setattr"):
            owner, name, *_ = *node.args, None
            if isinstance(name, ast.Constant):
                yield ast.unparse(owner), name.value


def private_names(text):
    """What a module that imports a framework uses of it, beyond its public names."""
    tree = ast.parse(text)
    imports = [name for name in imported_names(tree) if name.split(".")[0] in FRAMEWORKS]
    if not imports:
        return []
    methods = [node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    found = [name for name in imports if PRIVATE_MODULE.search(name)]
    for owner, name in attributes(tree):
        is_private = re.match("_[^_]", name) and name not in OF_NAMED_TUPLES
        overrides_ours = owner == "super()" and methods.count(name) > 1
        if name in UNDOCUMENTED or (is_private and owner not in ("self", "cls") and not overrides_ours):
            found.append(f"{owner}.{name}")
    return found


def test_private_names_stand_only_in_their_homes():
    texts = {path.relative_to(SOURCE).as_posix(): path.read_text("utf-8") for path in SOURCE.rglob("*.py")}
    suspects = {name: text for name, text in texts.items() if IMPORTS_ONE.search(text)}
    found = {name: names for name, text in suspects.items() if (names := private_names(text))}
    assert found.keys() == HOMES, {name: found[name] for name in found.keys() - HOMES}


@pytest.mark.parametrize(
    "text",
    [
        "import torch; torch._C._is_tracing()",
        "import torch; tensor._is_zerotensor()",
        "import torch; getattr(tensor, '_base')",
        "import torch\ndef _apply(self, fn): super()._apply(fn)",
        "from torch.utils._pytree import tree_map",
        "from jax._src import core",
        "from tensorflow.python.eager import context",
        "import tensorflow as tf; tf.__internal__.record_gradient",
        "from keras.src import backend",
    ],
)
def test_the_search_sees(text):
    assert IMPORTS_ONE.search(text) and private_names(text)
