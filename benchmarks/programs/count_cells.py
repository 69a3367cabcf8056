"""Counts the cells in some pictures, and measures their areas."""

import zlib

import numpy as np
from skimage import filters, measure, morphology

areas = []
for picture in np.load("cells.npy"):
    smooth = filters.median(picture, morphology.disk(2))
    mask = morphology.remove_small_holes(smooth > filters.threshold_otsu(smooth), max_size=50)
    cells = measure.label(morphology.remove_small_objects(mask, max_size=30))
    areas += [cell.area for cell in measure.regionprops(cells)]
print(len(areas), zlib.crc32(np.array(areas)))
