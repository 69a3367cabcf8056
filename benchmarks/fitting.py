"""How often `fit_element` finds a hidden element: `python -m benchmarks.fitting`."""

import time

import numpy as np
from skimage import data

import stridewise as sw

CASES = 60


def _apply(op, image, element):
    return getattr(sw, op)(image[None, ..., None], element)[0, ..., 0]


def main():
    photographs = [data.brick(), data.camera(), data.gravel(), data.grass(), data.coins()]
    for noise in (0, 2):
        errors, start = [], time.perf_counter()
        for seed in range(CASES if noise == 0 else CASES // 3):
            rng, op = np.random.default_rng(seed), ("opening", "closing")[seed % 2]
            hidden = rng.random(rng.choice([3, 5, 5, 7], 2)) < rng.uniform(0.3, 0.8)
            before, other = photographs[seed % 5][:256, :256], photographs[(seed + 1) % 5]
            after = _apply(op, before, hidden) + rng.normal(0, noise, before.shape)
            fit = sw.fit_element(before, after.round().clip(0, 255).astype(np.uint8), op=op)
            errors.append(
                np.abs(_apply(op, other, fit.element).astype(int) - _apply(op, other, hidden))[
                    8:-8, 8:-8
                ].mean()
            )
        print(
            f"noise {noise}: {errors.count(0)} of {len(errors)} exact on another photograph, mean error "
            f"{np.mean(errors):.3f}, {(time.perf_counter() - start) / len(errors):.1f} s each"
        )


if __name__ == "__main__":
    main()
