"""Denoises a photograph and finds its edges, with no morphology."""

import zlib

import numpy as np
from skimage import filters, restoration

smooth = restoration.denoise_tv_chambolle(np.load("photograph.npy"), max_num_iter=20)
print(zlib.crc32(filters.sobel(smooth)))
