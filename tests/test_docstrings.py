"""Every public function and layer has an example in its docstring, and each example runs."""

import doctest
import importlib
import inspect
import sys

import pytest

LIGHT = ["", ".raw_ops", ".ndimage", ".elements", ".graph", ".accel"]
HEAVY = [".dask", ".torch", ".jax", ".tensorflow", ".tensorflow.nn", ".keras"]
# They need files, or users receive them and never build one.
WITHOUT_EXAMPLE = {
    "read_graph_def",
    "write_graph_def",
    "Fit",
    "Graph",
    "Input",
    "Node",
    "Operation",
    "Output",
    "Usage",
}


@pytest.mark.slow
@pytest.mark.parametrize("suffix", LIGHT + HEAVY)
def test_examples(suffix, request):
    if "tensorflow" in suffix or "keras" in suffix:
        request.getfixturevalue("tf")
    module, runner = importlib.import_module(f"stridewise{suffix}"), doctest.DocTestRunner()
    for name in module.__all__:
        item = getattr(module, name)
        if not callable(item) or name.endswith("Error") or name in WITHOUT_EXAMPLE:
            continue
        names = dict(vars(sys.modules[item.__module__]))
        test = doctest.DocTestParser().get_doctest(inspect.getdoc(item), names, name, None, None)
        assert test.examples, f"{name} has no example"
        runner.run(test)
    assert runner.failures == 0
