"""How the files of format version 3 were made. They are never written again: run this only to add a kind."""

import sys
from pathlib import Path

import numpy as np

HEIGHTS = np.float32([[1, 0, 2], [-3, 4, -np.inf]])
MIXING = np.stack([HEIGHTS, HEIGHTS[::-1] + 1], -1)[:, :, None]


def saved_model(folder):
    """It holds every op: `serve` has those of values, and `slopes` those of first and second derivatives."""
    import tensorflow as tf

    import stridewise as sw
    import stridewise.tensorflow as swtf

    def serve(x, spacing):
        pooled, places = swtf.max_pool(x, 2, return_indices=True)
        return {
            "top_hat": swtf.top_hat(x, module.heights),
            "mixed": swtf.max_plus_conv(x, MIXING, strides=(1, 2)),
            "soft": swtf.dilation(x, module.heights, temperature=20.0),
            "pooled": pooled,
            "places": places,
            "distances": swtf.distance_transform(x > 60, spacing=spacing, signed=True),
            "reconstructed": swtf.reconstruction(x - 50, x),
            "flipped": swtf.strided_slice(x, **sw.encode_index(np.s_[:, ::-1])),
        }

    def slopes(x):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape(persistent=True) as tape:
                tape.watch(x)
                hard = swtf.erosion(x, module.heights) ** 2 / 2
                soft = swtf.dilation(x, module.heights, temperature=20.0)
                rows = swtf.strided_slice(x, **sw.encode_index(np.s_[:, ::2]))
            to_input, to_element = tape.gradient(hard, [x, module.heights])
        return {
            "to_input": to_input,
            "to_element": to_element,
            "second": outer.gradient(to_input, x),
            "soft": tape.gradient(soft, x),
            "rows": tape.gradient(rows, x),
        }

    module, image = tf.Module(), tf.TensorSpec([None, None, None, 1])
    module.heights = tf.Variable(HEIGHTS)
    module.serve = tf.function(serve, input_signature=[image, tf.TensorSpec([None, 2])])
    module.slopes = tf.function(slopes, input_signature=[image])
    tf.saved_model.save(module, str(folder / "saved_model"))


def exported_program(folder):
    import torch

    import stridewise.torch as swt

    class NewOps(torch.nn.Module):
        def forward(self, x, spacing):
            distances = swt.distance_transform(x > 60, spacing=spacing, signed=True)
            return distances, swt.top_hat(x.to(torch.int16), torch.tensor(HEIGHTS))

    program = torch.export.export(NewOps(), (torch.ones(3, 1, 5, 4), torch.ones(3, 2)))
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it names the folders of whoever wrote the file
    torch.export.save(program, folder / "new_ops.pt2")


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(__file__).with_name("v3"))
