"""Rank filters by sorting every window, and random cases for them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

PAD_MODES = {
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "constant": "constant",
}


def windows_of(x, footprint, mode, cval, origin):
    """[*x.shape, taps]"""
    befores = np.array(footprint.shape) // 2 + origin
    widths = [(before, side - 1 - before) for before, side in zip(befores, footprint.shape, strict=True)]
    options = {"constant_values": np.array(cval, x.dtype)} if mode == "constant" else {}
    return sliding_window_view(np.pad(x, widths, PAD_MODES[mode], **options), footprint.shape)[..., footprint]


def by_sorting(x, percentile, footprint, mode="reflect", cval=0, origin=0, nan_policy="propagate", mask=None):
    """The values, and where a window has no candidate."""
    windows = windows_of(x, footprint, mode, cval, origin)
    hidden = windows_of(np.zeros(x.shape, bool) if mask is None else mask, footprint, mode, False, origin)
    nans = (windows != windows) & ~hidden
    skipped = hidden if nan_policy == "propagate" else hidden | nans
    count = (~skipped).sum(-1)
    rank = np.where(percentile == 100, count - 1, count * percentile / 100).astype(int)
    in_order = np.take_along_axis(windows, np.lexsort((windows, skipped)), -1)
    values = np.take_along_axis(in_order, rank[..., None], -1)[..., 0]
    if x.dtype.kind == "f":
        values[count == 0] = np.nan
        values[nans.any(-1) & (nan_policy == "propagate")] = np.nan
        values[np.isnan(x) & (nan_policy == "keep")] = np.nan
    return values, count == 0


def noise(rng, shape, dtype):
    """Values from the type's whole range, with ties and with both of its ends."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind == "f":
        x, special = rng.normal(size=shape).astype(dtype), [-np.inf, np.inf, 0, 1]
    else:
        special = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1]
        x = rng.integers(*special[:2], shape, dtype, endpoint=True)
    return np.where(rng.random(shape) < 0.2, rng.choice(np.array(special, dtype), shape), x)


def random_window(rng, ndim, longest):
    sides = np.ones(ndim, int)
    windowed = rng.permutation(ndim)[: rng.integers(1, 4)]
    sides[windowed] = rng.integers(2, longest + 1, len(windowed))
    footprint = rng.random(sides) < rng.choice([0.6, 1])
    footprint.flat[[0, -1]] = True
    origin = [int(rng.integers(-(side // 2), (side + 1) // 2)) for side in sides]
    return {"footprint": footprint, "mode": str(rng.choice(list(PAD_MODES))), "cval": 1, "origin": origin}
