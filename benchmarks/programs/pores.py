"""Finds the radius of the largest ball that covers each voxel of a pore."""

import zlib

import edt
import numpy as np

distances = edt.edt(np.load("mask.npy")[:128, :128, :128])
sizes = np.zeros(distances.shape, np.float32)
for radius in np.linspace(distances.max(), 1, 25):
    sizes[(sizes == 0) & (edt.edt(distances < radius) < radius)] = radius
print(zlib.crc32(sizes))
