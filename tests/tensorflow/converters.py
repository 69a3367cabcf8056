"""Running what TensorFlow's converters made."""

import pytest


def to_onnx(function):
    convert = pytest.importorskip("tf2onnx.convert")
    return convert.from_function(function, function.input_signature, opset=18)[0].SerializeToString()


def run_onnx(model, x):
    session = pytest.importorskip("onnxruntime").InferenceSession(model)
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def run_tflite(model, x):
    """With built-in ops only: this interpreter has no others."""
    interpreter = pytest.importorskip("ai_edge_litert.interpreter").Interpreter(model_content=model)
    index = interpreter.get_input_details()[0]["index"]
    interpreter.resize_tensor_input(index, x.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(index, x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def in_int8(tf, converter, images):
    """The model with integer ops alone, calibrated on `images`."""
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([image[None]] for image in images)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    return converter.convert()
