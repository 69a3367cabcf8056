import os
import subprocess
import sys

import pytest

from stridewise import accel
from stridewise.accel import _ledger, _loading, _usage
from stridewise.runtime import caches


@pytest.fixture
def fresh():
    """No call has been counted, and the accelerator is switched off afterwards."""
    _usage._start_afresh()
    _loading.missed.clear()
    caches.PLANS.clear()
    yield
    accel.uninstall()
    _ledger._remove_folder()


@pytest.fixture
def python(tmp_path):
    """Runs Python in an empty folder, with no variable for threads."""

    def run(*arguments, files=(), check=True, stdin="", **variables):
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=environment | variables,
            capture_output=True,
            text=True,
            input=stdin,
        )
        assert done.returncode == 0 or not check, done.stdout + done.stderr
        return done

    return run
