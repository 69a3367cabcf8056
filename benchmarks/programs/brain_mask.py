"""Masks the head in a scan. nibabel gives it in Fortran order."""

import zlib

import nibabel
import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

volume = np.asarray(nibabel.load("head.nii").dataobj)
for _ in range(2):
    volume = ndimage.median_filter(volume, 5)
parts, _ = ndimage.label(ndimage.binary_fill_holes(volume > threshold_otsu(volume)))
print(zlib.crc32(parts == np.bincount(parts.ravel())[1:].argmax() + 1))
