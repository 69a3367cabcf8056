import importlib.util
import os

import pytest

# Its default depends on the processor.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


@pytest.fixture(scope="session")
def tf():
    # Triton and TensorFlow each bring an LLVM, and Triton crashes if it is loaded second.
    if importlib.util.find_spec("triton"):
        importlib.import_module("triton")
    return pytest.importorskip("tensorflow")
