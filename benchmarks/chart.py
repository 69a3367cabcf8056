"""The README's chart, drawn from the published tables so that the two always agree."""

import re
import statistics

from matplotlib.figure import Figure

from .report import PAGE

# Each bar is the geometric mean of the rows whose names match.
BARS = {
    "Fresh process: a script of nine steps": r"Fresh: nine everyday",
    "Fresh process: the nine steps, with no kernels on disk": r"Fresh, no kernels on disk: the same",
    "Fresh process: one small picture, with scikit-image": r"Fresh: a top hat",
    "Unchanged programs, whole, that use what we serve": r"Whole program, (?!SciPy: one|.*denoising)",
    "Unchanged program: a TensorFlow dilation step": r"A step through `tf.nn",
    "Small crops, each a new shape": r"`\w+` on \d+ crops",
    "Everyday filters, 2 to 4 megapixels": r"`\w+`, two threads, mean",
    "A 3x3 filter, 64x64": r"Box 3 on 64x64",
    "A disk of radius 25": r"Disk, radius 25",
    "A rolling ball of radius 100, one core": r"The same, against DIPlib",
    "Distances in 256³, one core": r"Distances, 256³",
    "Erosion of label images, one core": r"Label erosion",
    "Reconstruction of a photograph, one core": r"Reconstruction, an h-dome",
    "Dilation, with gradients, in TensorFlow": r"TensorFlow dilation",
    "Soft dilation, with gradients": r"Soft dilation, 5x5 \((?!temperature 0.01)",
    "Max-plus convolution, with gradients": r"Max-plus convolution.*saves",
    "3-D max pooling, with gradients, many channels": r"Pooling step P[12], in",
    "3-D max pooling, with gradients, one channel": r"Pooling step P3, in",
    "Max pooling, with gradients, one 28x28 image": r"PyTorch max pool, \(1,1,28,28\)",
    "A pool of many channels, exported without us": r"A SavedModel of a pool.*P[12]",
    "clDice loss": r"clDice",
    "Hausdorff loss": r"Hausdorff loss",
    "Strided slices": r"\w*StridedSlice\w* \[",
}


def _bar(rows, pattern):
    """Its ratio, and the peers that were fastest."""
    own = [row for row in rows if re.match(pattern, row[0])]
    peers = {re.split(",| and ", row[2])[0].replace("`", "").replace("unfold", "PyTorch") for row in own}
    return statistics.geometric_mean(float(row[4].rstrip("x")) for row in own), " or ".join(sorted(peers))


def draw():
    rows = [line[2:].split(" | ") for line in PAGE.read_text().splitlines() if line.startswith("| ")]
    bars = sorted([(*_bar(rows, pattern), label) for label, pattern in BARS.items()], reverse=True)
    ratios, peers, labels = zip(*bars, strict=True)
    figure = Figure(figsize=(9.5, 6), layout="constrained")
    axes = figure.subplots()
    colours = ["#3b7dd8" if ratio >= 1 else "#d8733b" for ratio in ratios]
    axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, color=colours, log=True)
    for place, (ratio, peer) in enumerate(zip(ratios, peers, strict=True)):
        figure_text = f"{ratio:.0f}" if ratio >= 10 else f"{ratio:.2g}"
        axes.text(1.08 * max(ratio, 1), place, f"{figure_text}x {peer}", va="center", fontsize=9)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(
        xlabel="our speed over the fastest peer's",
        xlim=(min(ratios) / 1.5, 5000),
        ylim=(len(BARS) - 0.5, -0.5),
    )
    axes.set_xticks([0.3, 1, 10, 100, 1000], ["0.3x", "1x", "10x", "100x", "1000x"])
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(PAGE.parent / "figures" / "speed.png", dpi=90)
