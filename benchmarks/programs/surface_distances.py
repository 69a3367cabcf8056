"""Scores a segmentation against another."""

import zlib

import numpy as np
from medpy import metric

first, second = np.load("pair.npy")
print(zlib.crc32(np.array([score(first, second) for score in (metric.hd95, metric.assd, metric.dc)])))
