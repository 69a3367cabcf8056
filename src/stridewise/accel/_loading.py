"""Whether loading our kernels for a kind of work would be amortised."""

import functools
import math
import sys
from collections import defaultdict

from ..runtime.lazy import import_late

_IMPORT_SECONDS = 0.05  # of our modules and llvmlite
_READING_SECONDS = 0.005  # for the kernels of one kind of work, from disk
_COMPILING_SECONDS = 0.15

# For each kind of work: the seconds of the calls that we might have served. It is infinite once loaded.
missed: defaultdict[str, float] = defaultdict(float)


@functools.cache
def _was_wanted_before(kind: str) -> bool:
    """Whether an earlier process got as far. Then the kernels are on disk, or will pay back in later runs."""
    return import_late("stridewise.runtime.kernel_folder").note_wanted(f"accel-{kind}")


def is_amortised(kind: str, seconds_at_stake: float) -> bool:
    """Whether the calls that we missed and the one at hand have cost the library as much as loading would."""
    seconds = missed[kind] + seconds_at_stake
    if seconds == math.inf:
        return True
    price = _READING_SECONDS + (0 if "stridewise.ndimage" in sys.modules else _IMPORT_SECONDS)
    return seconds >= price and (_was_wanted_before(kind) or seconds >= price + _COMPILING_SECONDS)
