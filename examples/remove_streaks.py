"""Trains two small morphological networks to remove bright streaks from photographs.

    python examples/remove_streaks.py [PICTURE]

It needs the `torch` and `demo` extras. The photographs are scikit-image's, all CC0.
"""

import sys

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy.ndimage import median_filter
from skimage import color, data, draw, util

import stridewise.torch as swt

TRAINING, HELD_OUT = ("coffee", "gravel", "cell"), ("camera", "chelsea")
random = np.random.default_rng(0)


def photograph(name):
    pixels = getattr(data, name)()
    return util.img_as_float32(color.rgb2gray(pixels) if pixels.ndim == 3 else pixels)


def with_streaks(image):
    """Thin, nearly upright lines, like rain or scratches."""
    streaked = image.copy()
    for _ in range(image.size // 250):
        row, column = random.integers(image.shape)
        end = np.clip(
            [row + random.integers(8, 25), column + random.integers(-3, 4)], 0, np.array(image.shape) - 1
        )
        streaked[draw.line(row, column, *end)] += random.uniform(0.2, 0.6)
    return streaked.clip(0, 1)


def batch(pairs, count=12, side=64):
    crops = []
    for index in random.integers(len(pairs), size=count):
        top, left = random.integers(np.array(pairs[index].shape[1:]) - side)
        crops.append(pairs[index][:, None, top : top + side, left : left + side])
    return torch.from_numpy(np.stack(crops, axis=1))


def hard_network():
    """An erosion and a dilation: 18 weights."""
    return torch.nn.Sequential(swt.Erosion2d(1, 3), swt.Dilation2d(1, 3))


def soft_mixing_network():
    """Four erosions, a soft dilation of each, and the least of the four: 77 weights."""
    temperature = torch.nn.Parameter(torch.tensor(0.05))
    return torch.nn.Sequential(
        swt.MinPlusConv2d(1, 4, 3), swt.Dilation2d(4, 3, temperature=temperature), swt.MinPlusConv2d(4, 1, 1)
    )


def train(build, pairs, steps=600):
    torch.manual_seed(0)
    network = build()
    optimiser = torch.optim.Adam(network.parameters(), 0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        streaked, clean = batch(pairs)
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(network(streaked), clean).backward()
        optimiser.step()
        schedule.step()
    return network.requires_grad_(False)


def main(picture="streaks.png"):
    pairs = [np.stack([with_streaks(clean), clean]) for clean in map(photograph, TRAINING)]

    def on_image(function):
        return lambda image: function(torch.from_numpy(image)[None, None])[0, 0].numpy()

    methods = {
        "streaked": lambda image: image,
        "median 3x3": lambda image: median_filter(image, 3),
        "opening 1x3": on_image(lambda x: swt.opening(x, torch.ones(1, 3, dtype=torch.bool))),
        "network": on_image(train(hard_network, pairs)),
        "soft, mixing": on_image(train(soft_mixing_network, pairs)),
    }
    figure = Figure(figsize=(15, 6.4), layout="constrained")
    print(f"{'PSNR, dB':10}", *(f"{method:>12}" for method in methods))
    for name, row in zip(HELD_OUT, figure.subplots(len(HELD_OUT), len(methods)), strict=True):
        clean = photograph(name)
        streaked, scores = with_streaks(clean), []
        for axes, (method, restore) in zip(row, methods.items(), strict=True):
            restored = restore(streaked)
            scores.append(-10 * np.log10(np.mean((restored - clean) ** 2)))
            axes.imshow(restored[60:260, 130:330], cmap="gray", vmin=0, vmax=1)
            axes.set(title=f"{method}: {scores[-1]:.1f} dB", xticks=[], yticks=[])
        print(f"{name:10}", *(f"{score:12.1f}" for score in scores))
    figure.savefig(picture, dpi=75)


if __name__ == "__main__":
    main(*sys.argv[1:])
