"""Georeferenced rasters, through rasterio: position, voids and bands as GDAL reads them."""

import contextlib
import errno
import math
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...geometry.regions import Index
from ...runtime.lazy import import_extra
from . import npy
from .image import GEOREFERENCING, WHITE_IS_ZERO, Blocks, Image, Scaling, refuse
from .sidecars import WORLD_FILES, sidecars_of

_CACHE_BYTES = 2**25  # GDAL would take a twentieth of the machine's memory
_DERIVED_DOMAINS = ("IMAGE_STRUCTURE", "DERIVED_SUBDATASETS", "SUBDATASETS", "COLOR_PROFILE", "RPC", "xml:")
_DERIVED_TAGS = ("STATISTICS_", "NODATA_VALUES")
_UNLISTED_TAGS = ("AREA_OR_POINT", "Software", "TIFFTAG", "EXIF")
_PALETTE, _RGB = 2, (3, 4, 5)  # GDAL's interpretations of bands
_UNITS = {"metre": "m", "foot": "ft", "US survey foot": "us-ft", "kilometre": "km", "degree": "degrees"}


class Raster(NamedTuple):
    """What passes from one of GDAL's files to the next, beside the facts."""

    position: dict[str, Any]  # as `rasterio.open` takes it
    layout: dict[str, Any]  # tiles and compression, as `rasterio.open` takes them
    tags: dict[tuple[int, str | None], dict[str, str]]  # by band, with 0 for the whole, and by domain
    colours: tuple[int, ...] = ()  # GDAL's interpretation of each band
    units: tuple[str | None, ...] = ()


@contextlib.contextmanager
def _opened(name: Path | str, mode: str = "r", **options: Any) -> Iterator[Any]:
    rasterio = import_extra("rasterio", "geo")
    settings = rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES, GDAL_TIFF_INTERNAL_MASK="tfw" not in options)
    quiet = warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning)
    with settings, quiet, rasterio.open(name, mode, **options) as file:
        yield file


def read_part(name: str, axes: str, index: Index, *, of_voids: bool = False) -> np.ndarray:
    parts = dict(zip(axes, index, strict=True))
    with _opened(name) as file:
        read = partial(file.read_masks if of_voids else file.read, file.indexes[parts.get("S", slice(None))])
        rows, columns = range(file.height)[parts["Y"]], range(file.width)[parts["X"]]
        spans = [(rows.start, rows.stop)] if rows.step == 1 else [(row, row + 1) for row in rows]
        strips = [read(window=(span, (columns.start, columns.stop)))[..., :: columns.step] for span in spans]
    bands = np.concatenate(strips, axis=1) if len(strips) > 1 else strips[0]
    pixels = np.moveaxis(bands, 0, axes.index("S")) if "S" in axes else bands[0]
    return pixels == 0 if of_voids else pixels


def _raster_of(file: Any) -> Raster:
    points, points_crs = file.gcps
    transform = None if file.transform.is_identity else file.transform
    position = {"crs": file.crs or points_crs, "transform": transform, "gcps": points, "rpcs": file.rpcs}
    layout = {"compress": "deflate" if file.compression else "none", "bigtiff": "if_safer"}
    if file.profile.get("tiled"):
        layout |= {key: file.profile[key] for key in ("tiled", "blockxsize", "blockysize")}
    tags = {}
    for band in (0, *file.indexes):
        for domain in (None, *[d for d in file.tag_namespaces(band) if not d.startswith(_DERIVED_DOMAINS)]):
            given = file.tags(band, domain)
            tags[band, domain] = {key: given[key] for key in given if not key.startswith(_DERIVED_TAGS)}
    position = {key: value for key, value in position.items() if value}
    return Raster(position, layout, tags, tuple(file.colorinterp), file.units)


def describe(name: str, image: Image) -> None:
    """Add to `image` what GDAL reads in its file and in the sidecars."""
    with _opened(name) as file:
        raster = image.extras["geo"] = _raster_of(file)
        if step := raster.position.get("transform"):
            unit = _UNITS.get(file.crs.units_factor[0], "map units") if file.crs else ""
            across, down = math.hypot(step.a, step.d), math.hypot(step.b, step.e)
            image.pixel_size = {"X": (across, unit), "Y": (down, unit)}
        if set(scalings := tuple(map(Scaling, file.scales, file.offsets))) != {Scaling()}:
            image.scalings = scalings
        if any(file.descriptions):
            image.channel_names = tuple(text or "" for text in file.descriptions)
        if raster.colours[0] == _PALETTE and image.colour != WHITE_IS_ZERO and image.dtype != bool:
            image.palette = np.array(list(file.colormap(1).values()), np.uint16)[:, :3] * 257
        flags = {flag.name for band in file.mask_flag_enums for flag in band}
        has_one_nodata = len(set(map(repr, file.nodatavals))) == 1
        image.nodata = file.nodata if has_one_nodata else None
        differs_by_band = not (has_one_nodata and all(file.mask_flag_enums))
        image.has_mask = differs_by_band or ("per_dataset" in flags and "alpha" not in flags)
        if flags != {"all_valid"}:
            image.read_voids = partial(read_part, name, image.axes, of_voids=True)
    keys = sorted(key for tags in raster.tags.values() for key in tags if not key.startswith(_UNLISTED_TAGS))
    image.contents |= {f"GDAL's {key}": True for key in keys}
    image.contents |= {GEOREFERENCING: True} if raster.position else {}
    unread = (".ovr", ".dbf", *(() if raster.position else (".wld", *WORLD_FILES.get(Path(name).suffix, ()))))
    image.contents |= {f"what {s.name} holds": True for s in sidecars_of(Path(name)) if s.suffix in unread}
    notes = Path(f"{name}.aux.xml").read_bytes() if Path(f"{name}.aux.xml").is_file() else b""
    if b"CategoryNames" in notes or b"RasterAttributeTable" in notes:  # rasterio reads neither
        image.contents["the names and attributes of its classes"] = True


@contextlib.contextmanager
def _created(path: Path, image: Image, raster: Raster, **options: Any) -> Iterator[Any]:
    """A GeoTIFF that has the metadata of `image`, and no pixels yet."""
    shape = {"height": image.size_of("Y"), "width": image.size_of("X"), "count": image.samples}
    dtype = {"bool": "uint8", "float16": "float32"}.get(image.dtype.name, image.dtype.name)
    with _opened(path, "w", driver="GTiff", dtype=dtype, **shape, **raster.position, **options) as file:
        for (band, domain), tags in raster.tags.items():
            file.update_tags(band, domain, **tags)
        if image.scaling != Scaling():
            file.scales, file.offsets = zip(*image.scalings, strict=True)
        if len(image.channel_names) == file.count:
            file.descriptions = image.channel_names
        if any(raster.units) and not image.is_new_quantity:
            file.units = [unit or "" for unit in raster.units]
        yield file


def _windows(path: Path, image: Image, file: Any) -> Iterator[tuple[Any, np.ndarray, np.ndarray | None]]:
    """Each tile or strip of a new file, with its staged bands, and its valid pixels if there is a mask."""

    def bands(stage: str, window: Any) -> np.ndarray:
        parts = dict(zip("YX", window.toslices(), strict=True))
        part = npy.read_part(path.with_name(stage), tuple(parts.get(a, slice(None)) for a in image.axes))
        return np.moveaxis(image.plane_first(part).reshape(window.height, window.width, -1), 2, 0)

    for _, window in file.block_windows():
        pixels, valid = bands(npy.PIXELS, window), None
        if image.has_mask:  # all bands share the mask, so any other void must be a NaN
            voids = bands(npy.VOIDS, window)[: -1 if image.has_alpha else None]
            valid = np.asarray(~voids.all(0))
            if (voids & valid & (pixels == pixels)[: len(voids)]).any():
                refuse(path, "voids that differ between bands, with no value spare", "pass --nodata none")
        yield window, pixels, valid


def write(path: Path, image: Image, blocks: Blocks) -> None:
    raster = image.extras.get("geo") or Raster({}, {}, {})
    is_rgb = raster.colours[:3] == _RGB if raster.colours else image.samples in (3, 4)
    options = {
        "photometric": "miniswhite" if image.colour == WHITE_IS_ZERO else "rgb" if is_rgb else "minisblack",
        "alpha": "premultiplied" if image.colour == "premultiplied" else "yes" if image.has_alpha else "no",
        "interleave": "pixel" if image.axes.endswith("S") else "band",
        "nbits": 1 if image.dtype == bool else image.bits or 8 * image.dtype.itemsize,
    }
    npy.stage(path, image, blocks)
    with _created(path, image, raster, nodata=image.nodata, **options, **raster.layout) as file:
        if image.palette is not None:
            file.write_colormap(1, dict(enumerate(map(tuple, (image.palette >> 8).tolist()))))
        elif raster.colours and raster.colours[0] != _PALETTE:
            file.colorinterp = raster.colours
        if resolution := image.resolution():
            names = "TIFFTAG_XRESOLUTION", "TIFFTAG_YRESOLUTION", "TIFFTAG_RESOLUTIONUNIT"
            file.update_tags(**dict(zip(names, (*resolution[0], resolution[1]), strict=True)))
        for window, pixels, valid in _windows(path, image, file):
            file.write(pixels.astype(file.dtypes[0], copy=False), window=window)
            if valid is not None:
                file.write_mask(valid, window)
    # rasterio says nothing if the disk fills up as it closes a file, so it is read back.
    with contextlib.suppress(OSError), _opened(path) as file:
        if all(_holds(file, *part) for part in _windows(path, image, file)):
            return
    raise OSError(errno.EIO, "it could not be written whole; the disk may be full", str(path))


def _holds(file: Any, window: Any, pixels: np.ndarray, valid: np.ndarray | None) -> bool:
    has_mask = valid is None or np.array_equal(file.read_masks(1, window=window) > 0, valid)
    return has_mask and np.array_equal(file.read(window=window), pixels, equal_nan=True)


def write_sidecars(path: Path, image: Image) -> None:
    """Put the position and the mask beside a picture. GDAL makes them for an empty TIFF of its size."""
    blank = path.with_name("blank.tif")
    options = {"profile": "baseline", "tfw": True, "sparse_ok": True, "photometric": "minisblack"}
    with _created(blank, image, image.extras["geo"], **options) as file:
        for window, _, valid in _windows(path, image, file) if image.has_mask else ():
            file.write_mask(valid, window)
    names = {f"blank.tif{end}": path.name + end for end in (".aux.xml", ".msk")}
    names["blank.tfw"] = path.stem + WORLD_FILES[path.suffix.lower()][0]
    for made in filter(Path.exists, map(path.with_name, names)):
        made.rename(path.with_name(names[made.name]))
