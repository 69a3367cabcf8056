"""Writes one small file of each kind that version 2 adds: `python tests/stored/write_version_2.py FOLDER`.

The files in `v2/` were written with commit 5a2dacc installed. Never rewrite them.
"""

import os
import pickle
import sys
from pathlib import Path

import numpy as np
import torch

import stridewise.torch as swt

HEIGHTS = np.float32([[1, 0, 2], [-3, 4, -np.inf]])
MIXING = np.stack([HEIGHTS, HEIGHTS[::-1] + 1], -1)[:, :, None]  # one channel in, and two out


def layers():
    model = torch.nn.ModuleDict(
        {
            "soft": swt.Dilation2d(1, (2, 3), temperature=20.0),
            "learned": swt.Erosion2d(1, (2, 3), temperature=torch.nn.Parameter(torch.tensor(30.0))),
            "pool": swt.MaxPool2d(2, temperature=10.0),
            "max_plus": swt.MaxPlusConv2d(1, 2, (2, 3), stride=(1, 2)),
            "min_plus": swt.MinPlusConv2d(1, 2, (2, 3), padding="valid"),
            "cl_dice": swt.ClDiceLoss(2, batch=False, reduction="none", sigmoid=True, eps=1e-4),
            "hausdorff": swt.HausdorffDTLoss(1.5, True, other_act=torch.sigmoid, reduction="sum"),
        }
    )
    for name in ("soft", "learned"):
        model[name].element.data.copy_(torch.from_numpy(HEIGHTS)[..., None])
    for name in ("max_plus", "min_plus"):
        model[name].element.data.copy_(torch.from_numpy(MIXING))
    return model


class NewOps(torch.nn.Module):
    def forward(self, x, heights, mixing):
        pooled, indices = swt.max_pool(x, 2, return_indices=True)
        return (
            swt.dilation(x, heights, temperature=20.0),
            swt.max_plus_conv(x, mixing, strides=(1, 2)),
            swt.distance_transform(x > 60, spacing=(2, 0.5)),
            swt.reconstruction(x - 50, x),
            swt.max_unpool(pooled, indices, (5, 4)),
        )


class EveryCall(torch.nn.Module):
    """FX records each function of `torch/_calls.py` by its name, with its arguments by position."""

    def __init__(self):
        super().__init__()
        self.layers = layers()

    def forward(self, x, heights, mixing):
        pooled = swt.max_pool(x, 2, return_indices=True)
        flipped = {"begin": [0] * 3, "end": [0] * 3, "strides": [1, 1, -1], "begin_mask": 7, "end_mask": 7}
        return (
            swt.dilation(x, heights, temperature=20.0),
            swt.max_plus_conv(x, mixing, strides=(1, 2)),
            swt.distance_transform(x > 60, spacing=(2, 0.5)),
            swt.reconstruction(x - 50, x),
            swt.max_unpool(pooled[0], pooled[1], (5, 4)),
            self.layers["learned"](x),
            self.layers["pool"](x),
            swt.soft_skeleton(x / 200, 1),
            swt.strided_slice(x, **flipped),
            swt.strided_slice_update(x, value=x, **flipped),
        )


def pytorch_files(folder):
    torch.save(layers().state_dict(), folder / "state_dict.pt")
    torch.save(layers(), folder / "module.pt")
    graph = torch.fx.symbolic_trace(EveryCall())
    (folder / "fx_graph.pickle").write_bytes(pickle.dumps(graph))
    inputs = (torch.zeros(2, 1, 5, 4), torch.from_numpy(HEIGHTS), torch.from_numpy(MIXING))
    program = torch.export.export(
        NewOps(), inputs, dynamic_shapes=({0: torch.export.Dim.DYNAMIC}, None, None)
    )
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it names the writer's folders
    torch.export.save(program, folder / "new_ops.pt2")


def keras_file(folder):
    os.environ["KERAS_BACKEND"] = "torch"
    import keras

    import stridewise.keras as swk

    x = keras.Input((5, 4, 1))
    branches = [
        (swk.Dilation2D((2, 3), temperature=20.0, trainable_temperature=True), HEIGHTS[..., None]),
        (swk.Erosion2D((2, 3), strides=(2, 1), padding="valid"), HEIGHTS[..., None]),
        (swk.Opening2D((2, 3), dilation_rate=(2, 1)), HEIGHTS[..., None]),
        (swk.Closing2D((2, 3), nan_policy="omit"), HEIGHTS[..., None]),
        (swk.MaxPlusConv2D(2, (2, 3), strides=(1, 2)), MIXING),
    ]
    model = keras.Model(x, [layer(x) for layer, _ in branches])
    for layer, element in branches:
        layer.element.assign(element)
    model.save(folder / "model.keras")


if __name__ == "__main__":
    pytorch_files(Path(sys.argv[1]))
    keras_file(Path(sys.argv[1]))
