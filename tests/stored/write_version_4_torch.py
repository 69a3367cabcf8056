"""Writes PyTorch's files that version 4 changes: `python tests/stored/write_version_4_torch.py FOLDER`.

The files in `v4/` were written with version 0.2.0 installed. Never rewrite them.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import torch

import stridewise.torch as swt

HEIGHTS = np.float32([[1, 0, 2], [-3, 4, 500]])
FOOTPRINT = np.array([[True, False, True], [True, True, False]])


def layers(footprint=FOOTPRINT):
    model = torch.nn.Sequential(
        swt.Dilation2d(1, (2, 3), footprint=footprint),
        swt.Erosion2d(1, (2, 3), footprint=footprint, temperature=0),
    )
    for layer in model:
        layer.element.data.copy_(torch.from_numpy(HEIGHTS)[..., None])
    return model


class Pooled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = layers()

    def forward(self, x):
        return swt.max_pool2d(self.layers(x), 2)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    torch.save(layers().state_dict(), folder / "state_dict.pt")
    torch.save(layers(), folder / "module.pt")
    (folder / "fx_graph.pickle").write_bytes(pickle.dumps(torch.fx.symbolic_trace(Pooled())))
