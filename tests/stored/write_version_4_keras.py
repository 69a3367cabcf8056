"""How the Keras file of format version 4 was made. It is never written again."""

from pathlib import Path

import numpy as np

HEIGHTS = np.float32([[1, 0, 2], [-3, 4, 50]])
FOOTPRINT = np.array([[True, False, True], [True, True, False]])


def keras_model(folder):
    """Each kind of layer with a footprint, side by side. The first one's temperature was set later."""
    import keras

    import stridewise.keras as swk

    layers = [
        swk.Dilation2D((2, 3), footprint=FOOTPRINT, temperature=1.0),
        swk.Erosion2D((2, 3), footprint=FOOTPRINT, temperature=0.0),
        swk.Opening2D((2, 3), footprint=FOOTPRINT),
        swk.Closing2D((2, 3), footprint=FOOTPRINT),
    ]
    x = keras.Input((None, None, 1))
    model = keras.Model(x, [layer(x) for layer in layers])
    model.set_weights([HEIGHTS[..., None]] * len(layers))
    layers[0].temperature = 20.0
    model.save(folder / "footprints.keras")


if __name__ == "__main__":
    keras_model(Path(__file__).with_name("v4"))
