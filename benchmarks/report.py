"""Rows as Markdown tables, and their place in docs/performance.md. Only the terminal shows the targets."""

import re
import statistics
from dataclasses import dataclass
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
EAGER, COMPILED, KORNIA, COPY = CARD_PEERS = ("PyTorch", "torch.compile", "Kornia", "copy")
_OPTIONAL_COLUMNS = ("copy, ms", "extra MB")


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


def _columns(section):
    if section == "cliffs":
        return ["awkward case", "ms", "easy neighbour", "its ms", "multiple", "target"]
    if section == "gpu":
        return ["work", "ours, ms", *CARD_PEERS, "target"]
    return ["work", "ours, ms", "fastest peer", "its ms", "ratio", "copy, ms", "extra MB", "target"]


def _joined(cells):
    return "| " + " | ".join(cells) + " |"


def _header(names):
    texts = ("work", "awkward case", "easy neighbour", "fastest peer", "target")
    return f"{_joined(names)}\n{_joined(['---' if name in texts else '--:' for name in names])}"


def header(section):
    return _header(_columns(section))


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
    return [row.peer, _figure(row.theirs * 1e3), f"{_figure(row.ratio)}x", floor, memory, target]


def _cliff_cells(row):
    limit = "" if row.limit is None else f"{row.limit:g}x" + " **missed**" * (row.ours > row.limit * row.easy)
    return [row.neighbour, _figure(row.easy * 1e3), f"{_figure(row.ours / row.easy)}x", limit]


def _all_cells(row):
    cells = {CardRow: _card_cells, CliffRow: _cliff_cells}.get(type(row), _cells)(row)
    return [row.work, _figure(row.ours * 1e3), *cells]


def line(row):
    return _joined(_all_cells(row))


def mean_line(rows):
    return f"Geometric mean: {statistics.geometric_mean(row.ratio for row in rows):.2f}x."


def replace_block(name, *parts):
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    block = "\n\n".join(part for part in (start, *parts, end) if part)
    page = re.sub(f"{start}.*?{end}", lambda _: block, PAGE.read_text("utf-8"), flags=re.DOTALL)
    PAGE.write_text(page, "utf-8")


def publish(section, rows, footer):
    """Write a section's table, without the targets, and without an optional column that most rows lack."""
    columns = dict(zip(_columns(section), zip(*map(_all_cells, rows), strict=True), strict=True))
    del columns["target"]
    for name in _OPTIONAL_COLUMNS:
        if name in columns and 2 * columns[name].count("") > len(rows):
            del columns[name]
    lines = [_joined(cell or "n/a" for cell in cells) for cells in zip(*columns.values(), strict=True)]
    replace_block(section, "\n".join([_header(list(columns)), *lines]), footer)


def published_rows():
    """Each row of the page that races a peer, as a dict of its cells by their column's name."""
    rows = []
    for table in re.findall(r"^\| work \|.*?\n\n", PAGE.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE):
        names, _, *body = (line[2:-2].split(" | ") for line in table.strip().splitlines())
        if "ratio" in names:
            rows += [dict(zip(names, cells, strict=True)) for cells in body]
    return rows
