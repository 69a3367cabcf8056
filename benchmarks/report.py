"""Rows as a Markdown table and a chart, and their place in docs/performance.md."""

import re
import statistics
from dataclasses import dataclass
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
EAGER, COMPILED, KORNIA, COPY = CARD_PEERS = ("PyTorch", "torch.compile", "Kornia", "copy")


@dataclass
class CardRow:
    """A GPU row shows every peer, since its targets name different ones."""

    work: str
    ours: float  # seconds
    times: dict[str, float]  # by a name that starts with the peer's
    targets: dict[str, float]  # the ratio to reach against a peer
    limit: float | None  # a time to stay under


@dataclass
class CliffRow:
    """Our time on an awkward case, beside our time on an easy one."""

    work: str
    ours: float  # seconds
    neighbour: str
    easy: float
    limit: float | None


def header(section):
    if section == "cliffs":
        return (
            "| awkward case | ms | easy neighbour | its ms | multiple | at most |\n|---|--:|---|--:|--:|--:|"
        )
    if section == "gpu":
        return f"| work | ours, ms | {' | '.join(CARD_PEERS)} | target |\n|---|--:|--:|--:|--:|--:|---|"
    return (
        "| work | ours, ms | fastest peer | its ms | ratio | target | copy, ms | extra MB |\n"
        "|---|--:|---|--:|--:|--:|--:|--:|"
    )


def _figure(value):
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def _card_cells(row):
    times = {
        peer: min((time for name, time in row.times.items() if name.startswith(peer)), default=None)
        for peer in CARD_PEERS
    }
    targets = [
        f"{ratio:g}x {peer}" + " **missed**" * (times[peer] / row.ours < ratio)
        for peer, ratio in row.targets.items()
    ]
    if row.limit:
        targets.append(f"{row.limit * 1e3:g} ms on an H100" + " **missed**" * (row.ours >= row.limit))
    cells = [f"{_figure(t * 1e3)} ({_figure(t / row.ours)}x)" if t else "" for t in times.values()]
    return [*cells, ", ".join(targets)]


def _cells(row):
    target = "" if row.target is None else f"{row.target:g}x" + " **missed**" * (row.ratio < row.target)
    floor = "" if row.floor is None else _figure(row.floor * 1e3)
    memory = "" if row.memory is None else f"{row.memory / 1e6:.1f}"
    return [row.peer, _figure(row.theirs * 1e3), f"{_figure(row.ratio)}x", target, floor, memory]


def _cliff_cells(row):
    limit = "" if row.limit is None else f"{row.limit:g}x" + " **missed**" * (row.ours > row.limit * row.easy)
    return [row.neighbour, _figure(row.easy * 1e3), f"{_figure(row.ours / row.easy)}x", limit]


def line(row):
    cells = {CardRow: _card_cells, CliffRow: _cliff_cells}.get(type(row), _cells)(row)
    return "| " + " | ".join([row.work, _figure(row.ours * 1e3), *cells]) + " |"


def mean_line(rows):
    return f"Geometric mean: {statistics.geometric_mean(row.ratio for row in rows):.2f}x (target 2.5x)."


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


def publish(section, rows, footer):
    page = DOCS / "performance.md"
    start, end = f"<!-- {section} -->", f"<!-- /{section} -->"
    block = "\n".join([start, header(section), *map(line, rows), *(["", footer] if footer else []), end])
    text = re.sub(f"{start}.*?{end}", lambda _: block, page.read_text(), flags=re.DOTALL)
    page.write_text(text)
    if f"figures/{section}.png" in text:
        _chart(rows, DOCS / "figures" / f"{section}.png")
