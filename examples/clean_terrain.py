"""Takes spikes out of an elevation model with voids, on the command line, and checks its georeferencing.

    python examples/clean_terrain.py [PICTURE]

It needs the extras `demo` and `geo`. The terrain is real: the USGS model of the Jacksboro Fault in
Tennessee, which Matplotlib ships. The spikes and the voids are added here, to score the result.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from matplotlib import cbook, colormaps
from matplotlib.colors import LightSource
from matplotlib.figure import Figure

NODATA = -9999


def damaged(terrain):
    random, (rows, columns) = np.random.default_rng(0), np.indices(terrain.shape)
    heights = terrain + (random.random(terrain.shape) < 0.01) * random.integers(50, 300, terrain.shape)
    for row, column in random.integers(terrain.shape, size=(25, 2)):
        heights[np.hypot(rows - row, (columns - column) / 2) < random.uniform(2, 8)] = NODATA
    return heights.astype(np.int16)


def draw(picture, panels, bounds):
    figure, light = Figure(figsize=(13, 4.2), layout="constrained"), LightSource(315, 45)
    for axes, (title, heights) in zip(
        figure.subplots(1, len(panels), sharey=True), panels.items(), strict=True
    ):
        shaded = light.shade(heights.filled(500), colormaps["gist_earth"], vmin=0, vmax=1100, dx=75, dy=92)
        shaded[np.ma.getmaskarray(heights)] = 1, 0, 1, 1
        axes.imshow(shaded, extent=(bounds.left, bounds.right, bounds.bottom, bounds.top))
        axes.set(title=title)
        axes.locator_params(nbins=4)
    figure.savefig(picture, dpi=75)


def main(picture="terrain.png"):
    model = cbook.get_sample_data("jacksboro_fault_dem.npz")
    terrain, north = model["elevation"], max(model["ymin"], model["ymax"])
    georeferencing = {
        "crs": "EPSG:4269",
        "transform": rasterio.Affine(model["dx"], 0, model["xmin"], 0, -model["dy"], north),
    }
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "survey.tif"), Path(folder, "clean.tif")
        with rasterio.open(
            source, "w", "GTiff", *terrain.shape[::-1], 1, dtype="int16", nodata=NODATA, **georeferencing
        ) as file:
            file.write(damaged(terrain), 1)
        command = ["stridewise", "apply", "opening", source, result, "--element", "disk:1"]
        subprocess.run([sys.executable, "-m", *command], check=True)
        with rasterio.open(source) as old, rasterio.open(result) as new:
            before, after, bounds = old.read(1, masked=True), new.read(1, masked=True), new.bounds
            is_kept = (old.crs, old.transform, old.nodata) == (new.crs, new.transform, new.nodata)
    errors = [np.sqrt(np.mean((heights - terrain.astype(float)) ** 2)) for heights in (before, after)]
    titles = [
        f"{name}: {error:.1f} m from the truth"
        for name, error in zip(("with spikes", "opened"), errors, strict=True)
    ]
    draw(
        picture,
        {"the terrain": np.ma.array(terrain), **dict(zip(titles, (before, after), strict=True))},
        bounds,
    )
    print(f"Root mean square error, before and after, in metres: {errors[0]:.1f} {errors[1]:.1f}")
    sys.exit(
        0 if is_kept and (before.mask == after.mask).all() else "the georeferencing or the voids changed"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
