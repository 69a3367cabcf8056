"""One call on a volume, which must pay for our import alone."""

import zlib

import numpy as np
from scipy import ndimage

print(zlib.crc32(ndimage.binary_fill_holes(np.load("mask.npy"))))
