"""The files that GDAL and map software keep beside a raster."""

from pathlib import Path

_AFTER_THE_NAME = (".aux.xml", ".msk", ".ovr", ".msk.ovr", ".aux", ".vat.dbf", ".vat.cpg")
_TIFF, _JPEG = (".tfw", ".tifw", ".tiffw", ".rpb"), (".jgw", ".jpgw", ".jpegw")
WORLD_FILES = {".tif": _TIFF, ".tiff": _TIFF, ".jpg": _JPEG, ".jpeg": _JPEG, ".png": (".pgw", ".pngw")}
SHARED = (".wld", ".prj")  # they serve every file of their stem


def sidecars_of(path: Path) -> list[Path]:
    if not (worlds := WORLD_FILES.get(path.suffix.lower())):
        return []
    names = [(path.name, end) for end in _AFTER_THE_NAME] + [(path.stem, end) for end in (*worlds, *SHARED)]
    spellings = [(path.with_name(start + end), path.with_name(start + end.upper())) for start, end in names]
    return [found for both in spellings if (found := next(filter(Path.is_file, both), None))]


def has_gdal_sidecars(path: Path) -> bool:
    """Whether one of them gives the pixels a position, voids or a meaning."""
    return any(found.suffix.lower() not in (".ovr", ".prj", ".dbf", ".cpg") for found in sidecars_of(path))
