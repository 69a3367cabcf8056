"""What a user gains, job by job. It is read from the published tables, so that it agrees with them."""

import re
import statistics
from typing import NamedTuple

from . import report

# For each job: a pattern for the names of its rows.
JOBS = {
    "An unchanged program that spends its time in morphology": r"Whole program, (?!SciPy: one|.*denoising)",
    "An unchanged program with little or no morphology": r"Whole program, (SciPy: one|.*denoising)",
    "A script of nine filters, with its imports": r"Fresh: nine everyday",
    "Small filters on 2 to 4 megapixels": r"`\w+`, two threads, mean",
    "Large disks, boxes and balls": r"Disk, radius 25|Box 101|Flat ball",
    "A rolling ball of radius 100": r"The same, against DIPlib",
    "Medians of 3x3 and 5x5": r"Small median",
    "Medians in 3-D, or by large disks": r"Median, (3x3x3|disk)",
    "Distance transforms": r"Distances, ",
    "Connected components": r"`label`, ",
    "Reconstruction and the watershed": r"Reconstruction, |Watershed, ",
    "Training a dilation in PyTorch, JAX, TensorFlow or Keras": r"(PyTorch|JAX|TensorFlow|Keras) dilation D",
    "Training soft dilations and max-plus convolutions": r"Soft dilation, 5x5|Max-plus convolution.*saves",
    "Training a 3-D max pool": r"Pooling step P\d, in",
    "clDice and Hausdorff losses": r"clDice|Hausdorff loss",
    "Strided slices": r"\w*StridedSlice\w* \[",
    "A script's very first run, which compiles": r"Fresh, no kernels on disk: the same",
    "A script that filters one small picture": r"Fresh: a top hat",
    "One call on a tiny image": r"Box 3 on 64x64|PyTorch max pool, \(1,1,28,28\)|`Dilation2D` of \(1,8",
    "`split_labels` with 26 neighbours": r"`split_labels`, 26",
    "`find_objects` on pure noise": r"`find_objects`.*pure noise",
    "A 3-D pool in TensorFlow's ops, for a GPU or an export": r"`swtf.nn.max_pool3d`|A SavedModel of a pool",
}


class Job(NamedTuple):
    name: str
    peers: str
    ratios: list[float]

    @property
    def ratio(self):
        return round(statistics.geometric_mean(self.ratios), 2)  # or a tie would read "slower: 1.00x"


def rounded(ratio):
    return f"{ratio:.0f}x" if ratio >= 9.95 else f"{ratio:.1f}x" if ratio >= 1 else f"{ratio:.2f}x"


def _library(peer):
    """A peer's name without its settings."""
    name = re.split(",| and ", peer)[0]
    return {"unfold": "PyTorch", "plain `python`": "the program alone"}.get(name, name)


def jobs():
    """The jobs that we win, in the order above, and then those that we lose."""
    rows = report.published_rows()
    found = []
    for name, pattern in JOBS.items():
        matching = [row for row in rows if re.match(pattern, row["work"])]
        peers = sorted({_library(row["fastest peer"]) for row in matching})
        found.append(Job(name, ", ".join(peers), [float(row["ratio"].rstrip("x")) for row in matching]))
    return sorted(found, key=lambda job: job.ratio < 1)


def publish():
    lines = ["| job | our speed | range | against |", "| --- | --: | --: | --- |"]
    for job in jobs():
        speed = rounded(job.ratio) if job.ratio >= 1 else f"**slower: {rounded(job.ratio)}**"
        spread = (
            "one row" if len(job.ratios) == 1 else f"{rounded(min(job.ratios))} to {rounded(max(job.ratios))}"
        )
        lines.append(f"| {job.name} | {speed} | {spread} | {job.peers} |")
    report.replace_block("summary", "\n".join(lines))
