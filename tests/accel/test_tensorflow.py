import importlib.util
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.very_slow,
    pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="needs TensorFlow"),
]


@pytest.mark.parametrize("onednn", ["0", "1"])
def test_the_same_results_after_the_ops_first_ran(python, onednn):
    script = Path(__file__).with_name("in_tensorflow.py")
    table = python(script, "model", TF_ENABLE_ONEDNN_OPTS=onednn, KERAS_BACKEND="tensorflow").stdout
    assert table.count("tensorflow.raw_ops.") == 4


def test_the_launcher_waits_for_the_import_and_our_own_ops_work_beside_it(python):
    script = """
import tensorflow as tf, stridewise.tensorflow as swtf
arguments = tf.ones((1, 4, 4, 1)), tf.ones((2, 2, 1)), [1] * 4, "SAME", "NHWC", [1] * 4
print(float(tf.reduce_sum(tf.nn.dilation2d(*arguments) + swtf.nn.dilation2d(*arguments))))
"""
    done = python("-m", "stridewise.accel", "--report", "run.py", files={"run.py": script})
    assert done.stdout == "64.0\n" and done.stderr.split()[-5:-3] == ["tensorflow.raw_ops.Dilation2D", "1"]
