"""How a temperature that is set on a built layer reaches the steps that Keras has compiled."""

import gc
import math

import keras
import numpy as np

from ..arguments.temperatures import temperature_for

_LOG_OF_ZERO = -1000.0  # its exponential is 0. Weight decay would turn `-inf` into NaN.


def logarithm(temperature: float) -> float:
    return math.log(temperature) if temperature else _LOG_OF_ZERO


class FixedTemperature(keras.layers.Layer):
    """A variable that is hidden from the layer's weights, since the config stores its value."""

    def __init__(self, temperature: float, image_type: str) -> None:
        super().__init__(name="temperature")
        self._image_type = np.dtype("float64" if image_type == "float64" else "float32")
        self.variable = self.add_weight(
            name="value",
            shape=(),
            dtype=self._image_type.name,
            initializer=keras.initializers.Constant(float(temperature_for(temperature, self._image_type))),
            trainable=False,
            autocast=False,
        )
        self.built = True

    def assign(self, temperature: float) -> None:
        self.variable.assign(temperature_for(temperature, self._image_type))

    @property
    def weights(self) -> list[keras.Variable]:
        return []

    def save_own_variables(self, store: object) -> None:
        pass

    def load_own_variables(self, store: object) -> None:
        pass


def trace_again(element: keras.Variable) -> None:
    """Retrace each model that holds `element`. A layer does not know its models, so search all objects."""
    for model in gc.get_objects():
        if issubclass(type(model), keras.Model) and any(weight is element for weight in model.weights):
            for step in ("train", "test", "predict"):
                if getattr(model, f"{step}_function", None) is not None:
                    getattr(model, f"make_{step}_function")(force=True)
