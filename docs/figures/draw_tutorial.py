"""Runs the code of the tutorial, and draws its results: beside this file, or in a given folder."""

import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from matplotlib.figure import Figure

HERE = Path(__file__).parent
CELL_INCHES = 0.36


def run_tutorial():
    """The variables that its Python blocks leave behind."""
    text = (HERE.parent / "tutorial.md").read_text(encoding="utf-8")
    variables = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), variables)
    return SimpleNamespace(**variables)


def panel(title, values, shades=None, *, numbers=True, window=None):
    """One grid. `shades` go from 0 to 1, and by default mark the cells that are not zero."""
    values = np.squeeze(values)
    shades = values != 0 if shades is None else np.squeeze(shades)
    return SimpleNamespace(title=title, values=values, shades=shades, numbers=numbers, window=window)


def draw_grid(axes, grid):
    axes.pcolormesh(grid.shades, cmap="Blues", vmin=0, vmax=2, edgecolors="#bbbbbb", linewidth=0.6)
    rows, columns = grid.values.shape
    if grid.numbers:
        for (row, column), value in np.ndenumerate(grid.values):
            text = f"{round(value, 1) + 0:g}" if np.isfinite(value) else ""
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", fontsize=9)
    if grid.window:
        axes.hlines(range(0, rows + 1, grid.window), 0, columns, color="black", clip_on=False)
        axes.vlines(range(0, columns + 1, grid.window), 0, rows, color="black", clip_on=False)
    axes.set(xlim=(0, columns), ylim=(rows, 0))
    axes.set_title(grid.title, fontsize=10)
    axes.axis("off")


def row_of(grids, cell=CELL_INCHES, spare_inches=0):
    """A figure with the grids side by side, whose cells all have one size."""
    gap = 0.55
    sizes = [cell * np.array(grid.values.shape) for grid in grids]
    width = sum(grid_width + gap for _, grid_width in sizes) + spare_inches
    height = max(grid_height for grid_height, _ in sizes) + 0.8
    figure = Figure(figsize=(width, height))
    left = gap / 2
    for grid, (grid_height, grid_width) in zip(grids, sizes, strict=True):
        bottom = height - 0.45 - grid_height
        rectangle = (left / width, bottom / height, grid_width / width, grid_height / height)
        draw_grid(figure.add_axes(rectangle), grid)
        left += grid_width + gap
    return figure


def slice_picture(page):
    return row_of(
        [
            panel("grid", page.grid, np.isin(page.grid, page.sliced)),
            panel("sliced", page.sliced),
            panel("to_grid", page.to_grid),
        ]
    )


def masks_picture(page):
    slices = {
        "begin_mask=0b10": page.from_start,
        "end_mask=0b01": page.to_end,
        "shrink_axis_mask=0b01": page.one_row,
    }
    return row_of([panel(title, page.grid, np.isin(page.grid, sliced)) for title, sliced in slices.items()])


def pool_picture(page):
    return row_of(
        [
            panel("image", page.image, page.to_image != 0, window=2),
            panel("pooled", page.pooled),
            panel("incoming", page.incoming),
            panel("to_image", page.to_image, window=2),
        ]
    )


def dilation_picture(page):
    top = page.peaks.max()
    return row_of(
        [
            panel("peaks", page.peaks, page.peaks / top),
            panel("element", page.element, 0.5 * np.isfinite(page.element)),
            panel("dilated", page.dilated, page.dilated / top),
        ]
    )


def opening_picture(page):
    names = ["shapes", "eroded", "opened", "removed"]
    return row_of([panel(name, getattr(page, name), numbers=False) for name in names], cell=0.12)


def learning_picture(page):
    elements, losses = zip(*page.history, strict=True)
    shown = {f"step {step}": elements[step] for step in (0, 5, 30, len(elements) - 1)}
    shown["hidden"] = page.hidden
    lowest = page.hidden.min()
    grids = [
        panel(title, heights, (heights - lowest) / np.ptp(page.hidden)) for title, heights in shown.items()
    ]
    figure = row_of(grids, spare_inches=1.9)
    axes = figure.add_axes((0.86, 0.2, 0.125, 0.56))
    axes.semilogy(losses)
    axes.set_title("loss by step", fontsize=10)
    axes.tick_params(labelsize=8)
    return figure


def main():
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else HERE
    page = run_tutorial()
    pictures = {
        "slice": slice_picture,
        "masks": masks_picture,
        "pool": pool_picture,
        "dilation": dilation_picture,
        "opening": opening_picture,
        "learning": learning_picture,
    }
    for name, draw in pictures.items():
        draw(page).savefig(folder / f"tutorial_{name}.png", dpi=90)


if __name__ == "__main__":
    main()
