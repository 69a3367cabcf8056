"""TensorFlow keeps our kernels for good, so each of these tests runs a process of its own."""

import importlib.util
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.cases import ALL_CASES

pytestmark = [
    pytest.mark.very_slow,
    pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="needs TensorFlow"),
]

START = """
import faulthandler
faulthandler.dump_traceback_later(200, exit=True)
import tensorflow as tf
from stridewise import accel

def dilate(nn=tf.nn, x=None):
    x = tf.ones((1, 4, 4, 1)) if x is None else x
    return nn.dilation2d(x, tf.ones((2, 2, 1)), [1] * 4, "SAME", "NHWC", [1] * 4)

def served():
    return sum(usage.served for usage in accel.report().values())
"""


@pytest.fixture
def accelerated(python):
    def run(script, before=""):
        return python("-m", "stridewise.accel", "-c", before + START + script).stdout.split()

    return run


@pytest.mark.parametrize("onednn", ["0", pytest.param("1", marks=pytest.mark.release)])
def test_values_gradients_and_errors_are_tensorflows(python, tmp_path, onednn):
    script = Path(__file__).with_name("in_tensorflow.py")
    outcomes = {}
    for name, launcher in {"plain": [], "ours": ["-m", "stridewise.accel"]}.items():
        repeats = 40 if ALL_CASES else 6
        python(*launcher, script, name, repeats, TF_ENABLE_ONEDNN_OPTS=onednn, KERAS_BACKEND="tensorflow")
        outcomes[name] = pickle.loads((tmp_path / name).read_bytes())
    errors = set()
    for takes_dtype, ours, plain in zip([True, False], outcomes["ours"], outcomes["plain"], strict=True):
        for (work, is_served, found), (_, _, expected) in zip(ours, plain, strict=True):
            if isinstance(expected, str) or isinstance(found, str):
                assert str(found) == str(expected), work
                errors.add(expected)
                continue
            assert is_served == takes_dtype, work
            for array, expected_array in zip(found, expected, strict=True):
                np.testing.assert_array_equal(array, expected_array, work, strict=True)
    assert errors == {"InvalidArgumentError", "UnimplementedError"}


def test_ops_that_ran_before_are_served_and_stay_so(python):
    script = "dilate(); accel.install(); accel.uninstall(); print(float(tf.reduce_sum(dilate())), served())"
    assert python("-c", START + script).stdout.split() == ["32.0", "1"]


@pytest.mark.release
def test_nothing_is_left_of_a_switch_that_was_undone_before_the_first_op(python):
    script = """
from tensorflow.python.eager.context import Context
method = Context.ensure_initialized
accel.install(), accel.uninstall()
print(Context.ensure_initialized is method, float(tf.reduce_sum(dilate())), served())
"""
    assert python("-c", START + script).stdout.split() == ["True", "32.0", "0"]


def test_a_session_is_served_and_our_own_ops_work_beside_it(accelerated):
    script = """
import stridewise.tensorflow as swtf
with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    x = tf.compat.v1.placeholder(tf.float32, (1, 1, 1, 1))
    print(session.run(dilate(x=x) + dilate(swtf.nn, x), {x: [[[[1]]]]}).item(), served())
"""
    assert accelerated(script) == ["4.0", "1"]


@pytest.mark.parametrize("is_hidden", [False, True])
def test_tensorflow_keeps_its_kernels_where_it_sees_a_gpu(accelerated, is_hidden):
    """The devices are listed only as TensorFlow starts, so the script may still choose among them."""
    script = f"""
from tensorflow.python.eager import context
assert context.context()._physical_devices is None
cpus = tf.config.get_visible_devices()
gpus = [] if {is_hidden} else [tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")]
tf.config.get_visible_devices = lambda: cpus + gpus
print(float(tf.reduce_sum(dilate())), served())
"""
    assert accelerated(script) == ["32.0", str(int(is_hidden))]


ASYNCHRONOUS = """
tf.config.experimental.set_synchronous_execution(False)
x = tf.ones((2, 64, 64, 1))
for wrap in (lambda function: function, tf.function):
    function = wrap(lambda x: dilate(nn, x))
    for _ in range(20):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(function(x))
        total = float(tf.reduce_sum(tape.gradient(y, x)))
    print(total, served() > 0)
"""


@pytest.mark.parametrize(
    "first", ["", pytest.param("dilate()", marks=pytest.mark.release)], ids=["from the start", "after an op"]
)
def test_asynchronous_mode_does_not_hang(accelerated, python, first):
    assert accelerated(f"nn = tf.nn; {first}{ASYNCHRONOUS}") == ["8192.0", "True"] * 2
    script = f"{START}from stridewise.tensorflow import nn; {first}{ASYNCHRONOUS}"
    assert python("-c", script).stdout.split() == ["8192.0", "False"] * 2


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX timers")
def test_no_signal_is_lost(accelerated):
    """A handler raises as a callback starts, inside a kernel, and at hundreds of other moments."""
    script = """
import gc, signal, sys
import stridewise.tensorflow as swtf

def stop_if_in_our_code(_, frame):
    # TensorFlow's own code may lose an exception that is raised in it, or crash.
    if frame.f_globals["__name__"].startswith("stridewise"):
        signal.setitimer(signal.ITIMER_REAL, 0)
        sys.exit(7)

def is_stopped(nn):
    try:
        for _ in range(5000):
            assert dilate(nn).shape == (1, 4, 4, 1)
    except SystemExit as error:
        return error.code == 7
    return False

signal.signal(signal.SIGALRM, stop_if_in_our_code)
gc.callbacks.clear()  # JAX adds one, and Python drops what is raised in there
for nn in (tf.nn, swtf.nn):
    for name in ("_create", "_compute", "_input", "_output"):
        sys.settrace(lambda frame, *_: sys.exit(7) if frame.f_code.co_name == name else None)
        print(is_stopped(nn))
    dilate(nn)
    stops = 0
    for count in range(300):
        signal.setitimer(signal.ITIMER_REAL, 0.001 + count * 7e-6, 0.0003)
        stops += is_stopped(nn)
    print(stops)
"""
    assert accelerated(script) == [*["True"] * 4, "300"] * 2


def test_an_exit_handler_that_is_older_than_our_kernels_may_use_them(accelerated):
    before = "import atexit; atexit.register(lambda: print(float(tf.reduce_sum(function())), served()))"
    script = "x = tf.Variable(dilate()); function = tf.function(lambda: dilate(x=x))"
    assert accelerated(script, before) == ["48.0", "2"]


@pytest.mark.skipif(sys.platform != "linux", reason="asks Linux")
@pytest.mark.release
def test_without_executable_memory_tensorflows_kernels_serve(accelerated):
    script = """
import ctypes, stridewise.tensorflow as swtf
print(ctypes.CDLL(None).prctl(65, 1, 0, 0, 0), float(tf.reduce_sum(dilate())), served())
"""
    before = "import ctypes; ctypes.CDLL(None).prctl(65, 1, 0, 0, 0)"  # PR_SET_MDWE
    status, *results = accelerated(script + "print(float(tf.reduce_sum(dilate(swtf.nn))))", before)
    if status != "0":
        pytest.skip("this kernel of Linux has no such switch")
    assert results == ["32.0", "0", "32.0"]
