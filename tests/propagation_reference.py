"""Distances, reconstruction and voids as plain loops. It shares no code with the package."""

import numpy as np

from . import reference


def distances(mask, spacing):
    """To the nearest zero of one volume, in float64."""
    positions = np.indices(mask.shape).reshape(mask.ndim, -1).T
    zeros = positions[mask.ravel() == 0]
    squares = [
        np.square((zeros - position) * spacing).sum(axis=1).min(initial=np.inf) for position in positions
    ]
    return np.sqrt(np.array(squares, float)).reshape(mask.shape)


def reconstruction(seed, mask, footprint, by_erosion):
    """Of one volume. The seed is clipped, and NaN is a void."""
    higher, lower = (min, max) if by_erosion else (max, min)
    exact = float if seed.dtype in reference.FLOATS else int
    ceiling = {position: exact(mask[position]) for position in np.ndindex(seed.shape)}
    level = {p: lower(exact(seed[p]), top) for p, top in ceiling.items() if top == top and seed[p] == seed[p]}
    steps, waiting = (np.argwhere(footprint) - np.array(footprint.shape) // 2).tolist(), set(level)
    while waiting:
        giver = waiting.pop()
        for step in steps:
            taker = tuple(start + move for start, move in zip(giver, step, strict=True))
            if (
                taker in level
                and (new := higher(level[taker], lower(level[giver], ceiling[taker]))) != level[taker]
            ):
                level[taker] = new
                waiting.add(taker)
    return np.array([level.get(position, np.nan) for position in ceiling], seed.dtype).reshape(seed.shape)


def each_volume(function, *arrays):
    """For channels-last arrays."""
    volumes = [
        [function(*[x[n, ..., c] for x in arrays]) for c in range(arrays[0].shape[-1])]
        for n in range(len(arrays[0]))
    ]
    return np.moveaxis(np.array(volumes), 1, -1)


def step_keeping_voids(x, element, minimum, padding="SAME"):
    """The search of floats that omits NaN, and its values with the old voids and the new."""
    search = reference.Search(x, element, minimum=minimum, padding=padding, nan_policy="omit")
    values = np.full_like(x, np.nan)
    for position in search.winners:
        values[position] = np.nan if np.isnan(x[position]) else search.values[position]
    return search, values


def keeping_voids(name, x, element):
    def step(image, minimum, padding="SAME"):
        return step_keeping_voids(image, element, minimum, padding)[1]

    if name in ("dilation", "erosion"):
        return step(x, name == "erosion")
    if name == "morphological_gradient":
        return step(x, False) - step(x, True)
    opens = name in ("opening", "top_hat")
    result = step(step(x, opens), not opens, "MIRRORED")
    return x - result if name == "top_hat" else result - x if name == "black_hat" else result
