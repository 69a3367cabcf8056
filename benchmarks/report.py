"""Rows as a Markdown table and a chart, and their place in docs/performance.md."""

import re
import statistics
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
HEADER = (
    "| work | ours, ms | fastest peer | its ms | ratio | target | copy, ms | extra MB |\n"
    "|---|--:|---|--:|--:|--:|--:|--:|"
)


def _figure(value):
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def line(row):
    target = "" if row.target is None else f"{row.target:g}x" + " **missed**" * (row.ratio < row.target)
    floor = "" if row.floor is None else _figure(row.floor * 1e3)
    memory = "" if row.memory is None else f"{row.memory / 1e6:.1f}"
    cells = [
        row.work,
        _figure(row.ours * 1e3),
        row.peer,
        _figure(row.theirs * 1e3),
        f"{_figure(row.ratio)}x",
        target,
        floor,
        memory,
    ]
    return "| " + " | ".join(cells) + " |"


def table(section, rows):
    text = "\n".join([HEADER, *map(line, rows)])
    return f"{text}\n\n{mean_line(rows)}" if section == "slices" else text


def mean_line(rows):
    return f"Geometric mean: {statistics.geometric_mean(row.ratio for row in rows):.2f}x (target 2x)."


def _chart(rows, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 0.9 + 0.25 * len(rows)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh([row.work for row in rows], [row.ratio for row in rows], color="#3b7dd8", log=True)
    axes.bar_label(
        bars, [f"{_figure(row.ratio)}x" for row in rows], label_type="center", color="white", fontsize=8
    )
    axes.plot([row.target for row in rows], range(len(rows)), "k|", markersize=12, label="target")
    axes.set(xlabel="the fastest peer's time over ours", xlim=(0.5, None), ylim=(len(rows) - 0.5, -0.5))
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=80)


def publish(section, rows):
    page = DOCS / "performance.md"
    start, end = f"<!-- {section} -->", f"<!-- /{section} -->"
    block = f"{start}\n{table(section, rows)}\n{end}"
    text = re.sub(f"{start}.*?{end}", lambda _: block, page.read_text(), flags=re.DOTALL)
    page.write_text(text)
    if f"images/{section}.png" in text:
        _chart(rows, DOCS / "images" / f"{section}.png")
