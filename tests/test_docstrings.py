"""Every public function and class has a docstring, and its examples run."""

import doctest
import importlib
import inspect
import sys

import pytest

LIGHT = ["", ".raw_ops", ".ndimage", ".elements", ".graph", ".accel"]
HEAVY = [".dask", ".torch", ".jax", ".tensorflow", ".tensorflow.nn", ".keras"]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", LIGHT + HEAVY)
def test_examples(suffix, request):
    if "tensorflow" in suffix or "keras" in suffix:
        request.getfixturevalue("tf")
    module, runner = importlib.import_module(f"stridewise{suffix}"), doctest.DocTestRunner()
    for name in module.__all__:
        item = getattr(module, name)
        if not callable(item):
            continue
        assert item.__doc__, f"{name} has no docstring"
        names = dict(vars(sys.modules[item.__module__]))
        test = doctest.DocTestParser().get_doctest(inspect.getdoc(item), names, name, None, None)
        runner.run(test)
    assert runner.tries and not runner.failures
