"""A plain scikit-image script, which counts bright spots. It knows nothing of Stridewise.

Compare `python examples/unchanged_script.py` with `python -m stridewise.accel examples/unchanged_script.py`.
"""

import time

from skimage import color, data, measure, morphology, util

sky = util.img_as_ubyte(color.rgb2gray(data.hubble_deep_field()))
start = time.perf_counter()
spots = morphology.white_tophat(sky, morphology.disk(15))
peaks = morphology.h_maxima(spots, 40)
print(f"{measure.label(peaks).max()} spots in {time.perf_counter() - start:.2f} s")
