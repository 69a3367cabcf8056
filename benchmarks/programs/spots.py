"""Finds the bright spots of a photograph."""

import zlib

import numpy as np
from skimage import morphology

spots = morphology.white_tophat(np.load("photograph.npy"), morphology.disk(15))
print(zlib.crc32(morphology.h_maxima(spots, 20)))
