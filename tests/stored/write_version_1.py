"""Writes one small file of each kind in format version 1: `python tests/stored/write_version_1.py FOLDER`.

Run it with a release installed, when a format changes, and never rewrite an older folder.
"""

import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile
import torch

import stridewise as sw
import stridewise.torch as swt
from stridewise.graph import Scope, Session, gradients, ops, write_graph_def

HEIGHTS = np.float32([[1, 0, 2], [-3, 4, -np.inf]])
PIXELS = np.random.default_rng(0).integers(20, 200, (48, 48), np.uint8)


def command(*arguments):
    subprocess.run([sys.executable, "-m", "stridewise", *map(str, arguments)], check=True)


def graph(folder):
    root = Scope.new_root_scope()
    x = ops.Placeholder(root.with_op_name("x"), np.float32)
    handle = ops.VarHandleOp(root.with_op_name("heights"), np.float32, [2, 3, 1])
    heights = ops.ReadVariableOp(root, handle, np.float32)
    y = ops.Dilation2D(root.with_op_name("dilated"), x, heights, [1] * 4, [1] * 4, "SAME")
    pooled = ops.MaxPool(root, y, [1, 2, 2, 1], [1, 2, 2, 1], "VALID")
    ops.Identity(root.with_op_name("flipped"), pooled[:, ::-1])
    ops.Identity(root.with_op_name("slope"), gradients(root, [y], [heights])[0])
    with Session(root) as session:
        session.run(ops.AssignVariableOp(root, handle, HEIGHTS[..., None]))
        session.save_variables(folder / "variables.npz")
    for name in ("graph.pb", "graph.pbtxt"):
        write_graph_def(root.to_graph_def(), folder / name)


def images(folder, scratch):
    after = sw.dilation(PIXELS[None, ..., None], np.pad(HEIGHTS, [(1, 0), (0, 0)], constant_values=-np.inf))
    np.save(scratch / "before.npy", PIXELS)
    np.save(scratch / "after.npy", after[0, ..., 0])
    command("learn", scratch / "before.npy", scratch / "after.npy", "-o", folder / "element.npy")
    fit = sw.fit_element(PIXELS, after[0, ..., 0], max_size=3)
    (folder / "fit.pickle").write_bytes(pickle.dumps(fit))
    tifffile.imwrite(
        scratch / "rgba.tif",
        PIXELS[:4, :20].reshape(4, 5, 4),
        photometric="rgb",
        extrasamples=["unassalpha"],
        resolution=(20, 40),
        resolutionunit="CENTIMETER",
    )
    command("apply", "dilation", scratch / "rgba.tif", folder / "image.zarr", "--element", "box:0")


def modules(folder):
    layers = {
        "dilation": swt.Dilation2d(1, (2, 3), stride=(1, 2), padding=1),
        "erosion": swt.Erosion2d(1, (2, 3), dilation=2, nan_policy="omit"),
        "opening": swt.Opening2d(1, (2, 3)),
        "closing": swt.Closing2d(1, (2, 3)),
    }
    for layer in layers.values():
        layer.element.data.copy_(torch.from_numpy(HEIGHTS)[..., None])
    model = torch.nn.ModuleDict(
        {**layers, "pool": swt.MaxPool2d(3, 2, 1), "loss": swt.ClDiceLoss(2, alpha=0.5)}
    )
    torch.save(model.state_dict(), folder / "state_dict.pt")
    torch.save(model, folder / "module.pt")


class EveryOp(torch.nn.Module):
    def forward(self, x, heights):
        flipped = sw.encode_index(np.s_[:, :, ::-1, 1:])
        return (
            swt.erosion(x, heights, strides=(2, 1)),
            swt.top_hat(x, heights),
            swt.opening(x.to(torch.uint8), heights),
            swt.dilation(x.movedim(1, -1), heights, data_format="NHWC"),
            swt.strided_slice(x, **flipped),
            swt.strided_slice_update(x, value=7.0, broadcast=True, **flipped),
        )


def programs(folder):
    x, heights = torch.zeros(2, 1, 5, 4), torch.from_numpy(HEIGHTS)
    for name, module, inputs, sizes in [
        ("every_op.pt2", EveryOp(), (x, heights), ({0: torch.export.Dim.DYNAMIC}, None)),
        ("pool_indices.pt2", swt.MaxPool2d(3, 2, 1, return_indices=True), (torch.zeros(2, 1, 2, 2),), None),
    ]:
        program = torch.export.export(module, inputs, dynamic_shapes=sizes)
        for node in program.graph.nodes:
            node.meta.pop("stack_trace", None)  # it names the writer's folders
        torch.export.save(program, folder / name)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        graph(folder)
        images(folder, Path(scratch))
        modules(folder)
        programs(folder)
