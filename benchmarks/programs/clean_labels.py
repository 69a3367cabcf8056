"""Cleans a segmentation, as is usual after a network."""

import zlib

import numpy as np
from monai.transforms import FillHoles, KeepLargestConnectedComponent

labels = KeepLargestConnectedComponent(is_onehot=False)(np.load("labels.npy")[None])
print(zlib.crc32(np.ascontiguousarray(FillHoles()(labels))))
