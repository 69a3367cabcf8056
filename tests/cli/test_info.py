import os
import subprocess
import sys

import numpy as np

import stridewise as sw


def test_info_names_what_a_report_needs_and_imports_no_library(tmp_path):
    environment = {**os.environ, "STRIDEWISE_KERNEL_DIR": str(tmp_path), "STRIDEWISE_NUM_THREADS": "3"}
    command = [sys.executable, "-X", "importtime", "-m", "stridewise", "info"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    facts = {name: fact.strip() for name, fact in (line.split("  ", 1) for line in done.stdout.splitlines())}
    assert facts["stridewise"] == sw.__version__ and facts["numpy"] == np.__version__
    assert (facts["threads"], facts["kernel folder"]) == ("3", str(tmp_path))
    assert "vectors of" in facts["processor"] and "torch" in facts
    assert not {"torch", "tensorflow", "scipy"} & set(done.stderr.split())
