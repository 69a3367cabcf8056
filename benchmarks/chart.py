"""The README's chart, drawn from the published tables so that the two always agree."""

import re
import statistics

from matplotlib.figure import Figure

from .report import PAGE

# Each bar is the geometric mean of the rows whose names match.
BARS = {
    "A script of nine steps, run once": r"Fresh: nine everyday",
    "Small crops, each a new shape": r"`\w+` on \d+ crops",
    "Everyday filters, 2 to 4 megapixels": r"`\w+`, two threads, mean",
    "A 3x3 filter, 64x64": r"Box 3 on 64x64",
    "A disk of radius 25": r"Disk, radius 25",
    "A rolling ball of radius 100, one core": r"The same, against DIPlib",
    "Distances in 256³, one core": r"Distances, 256³",
    "Reconstruction of a photograph, one core": r"Reconstruction, an h-dome",
    "Dilation, with gradients, in TensorFlow": r"TensorFlow dilation",
    "Soft dilation, with gradients": r"Soft dilation, 5x5 \(",
    "Max-plus convolution, with gradients": r"Max-plus convolution.*saves",
    "3-D max pooling, with gradients, many channels": r"Pooling step P[12], in",
    "The same, one channel": r"Pooling step P3, in",
    "clDice loss": r"clDice",
    "Hausdorff loss": r"Hausdorff loss",
    "Strided slices": r"\w*StridedSlice\w* \[",
}


def _bar(rows, pattern):
    """Its ratio, and the peers that were fastest."""
    own = [row for row in rows if re.match(pattern, row[0])]
    peers = {re.split(",| and ", row[2])[0].strip("`").replace("unfold", "PyTorch") for row in own}
    return statistics.geometric_mean(float(row[4].rstrip("x")) for row in own), " or ".join(sorted(peers))


def draw():
    rows = [line[2:].split(" | ") for line in PAGE.read_text().splitlines() if line.startswith("| ")]
    ratios, peers = zip(*(_bar(rows, pattern) for pattern in BARS.values()))
    figure = Figure(figsize=(9, 4.6), layout="constrained")
    axes = figure.subplots()
    colours = ["#3b7dd8" if ratio >= 1 else "#d8733b" for ratio in ratios]
    axes.barh(list(BARS), [ratio - 1 for ratio in ratios], left=1, color=colours, log=True)
    for place, (ratio, peer) in enumerate(zip(ratios, peers)):
        figure_text = f"{ratio:.0f}" if ratio >= 10 else f"{ratio:.2g}"
        axes.text(1.08 * max(ratio, 1), place, f"{figure_text}x {peer}", va="center", fontsize=9)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xlabel="our speed over the fastest peer's", xlim=(0.2, 2000), ylim=(len(BARS) - 0.5, -0.5))
    axes.set_xticks([1, 10, 100, 1000], ["1x", "10x", "100x", "1000x"])
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(PAGE.parent / "figures" / "speed.png", dpi=90)
