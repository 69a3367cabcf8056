"""One call, which must pay for our import alone."""

import zlib

import numpy as np
from scipy import ndimage

print(zlib.crc32(ndimage.maximum_filter(np.load("large.npy"), 15)))
