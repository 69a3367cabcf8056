"""The README's chart: a bar for each job of the summary."""

from matplotlib.figure import Figure

from .report import PAGE
from .summary import jobs, rounded


def draw():
    bars = sorted(jobs(), key=lambda job: job.ratio, reverse=True)
    ratios = [job.ratio for job in bars]
    labels = [job.name.replace("`", "") for job in bars]
    figure = Figure(figsize=(10.5, 5.6), layout="constrained")
    axes = figure.subplots()
    colours = ["#3b7dd8" if ratio >= 1 else "#d8733b" for ratio in ratios]
    axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, color=colours, log=True)
    for position, job in enumerate(bars):
        text = f"{rounded(job.ratio)} {job.peers.replace('`', '')}"
        axes.text(1.08 * max(job.ratio, 1), position, text, va="center", fontsize=9)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(
        xlabel="our speed over the fastest peer's",
        xlim=(min(ratios) / 1.5, 20 * max(ratios)),
        ylim=(len(bars) - 0.5, -0.5),
    )
    axes.set_xticks([0.3, 1, 10, 100, 1000], ["0.3x", "1x", "10x", "100x", "1000x"])
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(PAGE.parent / "figures" / "speed.png", dpi=90)
