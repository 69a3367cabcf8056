"""Images and structures for the tests of components."""

import numpy as np


def spiral(size):
    """One path that winds from the rim to the middle."""
    rows, columns = np.indices((size, size))
    ring = np.minimum(np.minimum(rows, columns), size - 1 - np.maximum(rows, columns))
    return (ring % 2 == 0) ^ ((rows == columns + 1) & (columns == ring) & (rows < size // 2))


def comb(size):
    """Teeth that meet only in the last row."""
    mask = np.zeros((size, size), bool)
    mask[:, ::2] = mask[-1] = True
    return mask


HARD_MASKS = {
    "checkerboard": lambda size: np.indices((size, size)).sum(axis=0) % 2 == 0,
    "spiral": spiral,
    "comb": comb,
    "plateau": lambda size: np.ones((size, size), bool),
    "noise": lambda size: np.random.default_rng(0).random((size, size)) < 0.59,
}


def random_labels(rng, widths=(1, 2, 5, 9, 63, 64, 65, 128, 150)):
    """Up to three labels on one to three axes, in short or long runs. Rows end around a word of bits."""
    shape = (*rng.integers(1, 8, rng.integers(0, 3)), rng.choice(widths))
    values = rng.choice([1, 2, -3][: rng.integers(1, 4)], shape) * (rng.random(shape) < rng.random())
    stretched = np.repeat(values, rng.choice([1, 1, 3, 70]), axis=-1)[..., : shape[-1]]
    return stretched.astype(rng.choice(["?", "i1", "u2", "i4", "u8"]), order=rng.choice(["C", "F"]))


def random_structure(rng, rank):
    """The default, a full one, or any symmetric one."""
    taps = rng.random((3,) * rank) < rng.choice([0.2, 0.5, 1])
    return None if rng.random() < 0.25 else taps | np.flip(taps)
