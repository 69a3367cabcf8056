"""PNG and JPEG. EXIF rotation is applied."""

import io
import math
import re
import struct
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image as Pillow
from PIL import PngImagePlugin
from PIL.ExifTags import Base as Exif

from ...errors import InvalidArgumentError
from ...runtime.lazy import import_extra
from ...runtime.memory import check_size
from . import geo, npy
from .image import Blocks, Choice, Contents, Fact, Image, check_colour, refuse, sizes_by_aspect
from .sidecars import has_gdal_sidecars
from .units import INCH

_PNG_HEADER_BYTES = 33
# The numbers of samples that each format holds, for each dtype.
_PNG_SAMPLES = {"bool": [1], "uint8": [1, 2, 3, 4], "uint16": [1, 2, 3, 4]}
_JPEG_SAMPLES = {"uint8": [1, 3]}
_TRANSPARENCY = "the transparency"
_TURNED = (5, 6, 7, 8)  # the EXIF orientations that swap the axes
# XMP without its orientation, which has been applied and must not be a second time.
_upright_xmp = partial(re.compile(r"(tiff:Orientation(?:=[\"']|>))\d").sub, r"\g<1>1")
_COLOUR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP")
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"IDAT", b"IEND")
# The chunks of a PNG, and the segments of a JPEG, that we know by what Pillow makes of them.
_READ_CHUNKS = (b"tRNS", b"pHYs", b"iCCP", b"eXIf", b"tEXt", b"zTXt", b"iTXt", b"tIME")
_READ_SEGMENTS = (b"JFIF", b"Exif", b"ICC_PROFILE", b"Adobe")
# ImageMagick's copies of the EXIF data would turn the picture again.
_UNCOPIED_TEXT = ("Raw profile type exif", "Raw profile type APP1", "exif:Orientation", "Software")


def _chunks(file: IO[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """The type and the data of each chunk of a PNG, apart from those of its pixels."""
    file.seek(8)
    stream = PngImagePlugin.ChunkStream(file)
    kind = b""
    while kind != b"IEND":
        kind, start, length = stream.read()
        if kind not in _PIXEL_CHUNKS:
            yield kind, file.read(length)
        file.seek(start + length + 4)


def _metadata(picture: Any, path: Path) -> Contents:
    """The metadata that is not a `Fact`, as it is after the picture has been turned upright."""
    info = picture.info
    exif = picture.getexif()
    for tag in (Exif.Orientation, Exif.Software):
        exif.pop(tag, None)
    found: Contents = {"the EXIF data": exif.tobytes() if exif else None}
    if picture.format == "PNG":
        with path.open("rb") as file:
            chunks = [chunk for chunk in _chunks(file) if chunk[0] not in _READ_CHUNKS]
        found["the text"] = {k: _upright_xmp(v) for k, v in picture.text.items() if k not in _UNCOPIED_TEXT}
        found["the gamma and colour space"] = sorted(chunk for chunk in chunks if chunk[0] in _COLOUR_CHUNKS)
        found |= {f"the chunk {kind.decode()}": True for kind, _ in chunks if kind not in _COLOUR_CHUNKS}
    else:
        found["the comment"] = info.get("comment")
        found["the XMP data"] = _upright_xmp(info.get("xmp", b"").decode("latin-1")).encode("latin-1")
        for marker, data in picture.applist:
            owner = data.partition(b"\0")[0][:40]
            if marker != "COM" and owner not in _READ_SEGMENTS and b"/xap/" not in owner:
                found[f"the segment {marker} ({owner.decode('ascii', 'replace')})"] = True
    contents = {name: value for name, value in found.items() if value}
    if "transparency" in info and picture.mode in ("1", "P"):
        contents[_TRANSPARENCY] = info["transparency"]
    return contents


def _pixels(picture: Any, path: Path, is_as_stored: bool) -> np.ndarray:
    with path.open("rb") as file:
        depth, colour_type = file.read(26)[24:]
    if picture.format == "PNG" and depth == 16 and colour_type != 0:  # Pillow would cut these to 8 bits
        return import_extra("imagecodecs", "codecs").png_decode(path.read_bytes())
    if picture.format == "PNG" and picture.mode == "L" and picture.info.get("transparency", 256) < 2**depth:
        picture.info["transparency"] *= 255 // (2**depth - 1)  # Pillow scales only the pixels to 8 bits
    if picture.mode in ("P", "L", "RGB") and "transparency" in picture.info and not is_as_stored:
        picture = picture.convert("LA" if picture.mode == "L" else "RGBA")
    elif picture.mode == "P" and not is_as_stored:
        picture = picture.convert("RGB")
    elif picture.mode == "1":
        return np.asarray(picture.convert("L")) > 0  # Pillow's bools hold the byte 255
    return np.asarray(picture)


def _upright(pixels: np.ndarray, orientation: object) -> np.ndarray:
    pixels = pixels.swapaxes(0, 1) if orientation in _TURNED else pixels
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _pixel_size(picture: Any, axes: str) -> dict[str, tuple[float, str]]:
    info = picture.info
    # Pillow makes up 72 dpi for a JPEG whose EXIF has none.
    has_dpi = picture.format == "PNG" or info.get("jfif_unit") or Exif.XResolution in picture.getexif()
    if has_dpi and "dpi" in info:
        return {axis: (1 / float(n), "inch") for axis, n in zip(axes, info["dpi"], strict=True) if n > 0}
    dots = dict(zip(axes, info.get("aspect", info.get("jfif_density", (1, 1))), strict=True))
    return sizes_by_aspect(dots["X"], dots["Y"])


def open_image(path: Path, choice: Choice) -> Image:
    Pillow.MAX_IMAGE_PIXELS = None  # scans are large; the check below is against this machine's memory
    with Pillow.open(path, formats=["PNG", "JPEG"]) as picture:
        check_size((*picture.size, 16), np.dtype(np.uint8))
        if picture.mode == "CMYK":
            raise InvalidArgumentError(f"{path} is CMYK; convert it to RGB")
        if picture.format == "PNG" and getattr(picture, "is_animated", False):
            raise InvalidArgumentError(f"{path} is animated; save its frames as a TIFF stack")
        uses_gdal = choice.asks_gdal and has_gdal_sidecars(path)
        colours = picture.getpalette() if (choice.labels or uses_gdal) and picture.mode == "P" else None
        pixels = _pixels(picture, path, colours is not None or uses_gdal)
        # A world file locates the pixels as they are stored.
        orientation = 1 if uses_gdal else picture.getexif().get(Exif.Orientation, 1)
        pixels = _upright(pixels, orientation)
        contents = _metadata(picture, path)
    if pixels.ndim == 3:  # it has become alpha
        contents.pop(_TRANSPARENCY, None)
    image = Image(
        pixels.shape,
        pixels.dtype,
        "YXS"[: pixels.ndim],
        pixels.__getitem__,
        has_alpha=pixels.ndim == 3 and pixels.shape[2] in (2, 4),
        pixel_size=_pixel_size(picture, "YX" if orientation in _TURNED else "XY"),
        nodata=picture.info.get("transparency") if pixels.ndim == 2 and pixels.dtype.itemsize == 2 else None,
        palette=None if colours is None else np.array(colours, np.uint16).reshape(-1, 3) * 257,
        profile=picture.info.get("icc_profile"),
        extras={"pictures": contents},
        contents=contents,
        is_in_memory=True,
    )
    if uses_gdal:
        geo.describe(str(path), image)
    return image


def _check(path: Path, image: Image, is_png: bool) -> None:
    is_plane = {*"YX"} <= {*image.axes} and math.prod(image.shape) == math.prod(map(image.size_of, "YXS"))
    samples = _PNG_SAMPLES if is_png else _JPEG_SAMPLES
    if not is_plane or image.samples not in samples.get(image.dtype.name, ()):
        refuse(path, f"{image.dtype.name} of shape {image.shape} (axes {image.axes})")
    check_colour(path, image)
    if image.palette is not None and not (is_png and image.dtype == np.uint8):
        refuse(path, "this palette", "write .tif")
    if any(scaling.scale < 0 for scaling in image.scalings):
        refuse(path, "a negative scale, so the picture would be a negative", "write .tif or .nii")
    if not is_png and max(image.size_of("Y"), image.size_of("X")) > 65500:
        refuse(path, f"more than 65500 pixels a side (shape {image.shape})")


def _density(image: Image, is_png: bool) -> dict[str, tuple[float, ...]]:
    """Dots per inch, if the format's whole numbers can say them to about 1%; or else a PNG's aspect."""
    if not (resolution := image.resolution()):
        return {}
    (across, down), unit = resolution
    dots = (down, across) if image.orientation in _TURNED else (across, down)
    if unit == 1:
        return {"aspect": Fraction(dots[0] / dots[1]).limit_denominator().as_integer_ratio()}
    inch, limit = (INCH / 1e6, 2**31 - 1) if is_png else (1, 2**16 - 1)  # in the format's unit
    exact = [n * (1 if unit == 2 else 2.54) / inch for n in dots]
    is_held = all(round(n) <= limit and abs(round(n) - n) < n / 100 for n in exact)
    return {"dpi": tuple(round(n) * inch for n in exact)} if is_held else {}


def _saved(picture: Pillow.Image, kind: str, **options: object) -> bytes:
    file = io.BytesIO()
    picture.save(file, kind, **{name: value for name, value in options.items() if value is not None})
    return file.getvalue()


def _with_chunks(png: bytes, chunks: list[tuple[bytes, bytes]]) -> bytes:
    file = io.BytesIO()
    file.write(png[:_PNG_HEADER_BYTES])
    for kind, data in chunks:
        PngImagePlugin.putchunk(file, kind, data)
    return file.getvalue() + png[_PNG_HEADER_BYTES:]


def _png(pixels: np.ndarray, image: Image, kept: dict[str, Any], **options: Any) -> bytes:
    extra = options["pnginfo"] = PngImagePlugin.PngInfo()
    for kind, data in kept.get("the gamma and colour space", ()):
        extra.add(kind, data)
    for key, text in kept.get("the text", {}).items():
        add = extra.add_itxt if key.startswith("XML:") else extra.add_text  # XMP is only read from iTXt
        add(key, text)
    if pixels.ndim == 3 and pixels.itemsize == 2:
        # Pillow cannot hold these pixels, so it only writes their metadata.
        chunks = list(_chunks(io.BytesIO(_saved(Pillow.new("RGB", (1, 1)), "PNG", **options))))
        png = _with_chunks(import_extra("imagecodecs", "codecs").png_encode(pixels), chunks)
    else:
        picture = Pillow.fromarray(pixels)
        if image.palette is not None:
            picture.putpalette((image.palette[:256] >> 8).astype(np.uint8).tobytes().ljust(768, b"\0"))
        png = _saved(picture, "PNG", **options)
    if "aspect" in options:  # Pillow writes a density only in metres
        return _with_chunks(png, [(b"pHYs", struct.pack(">IIB", *options["aspect"], 0))])
    return png


def write(path: Path, image: Image, blocks: Blocks) -> set[Fact]:
    is_png = path.suffix.lower() == ".png"
    kept = image.extras.get("pictures", {})
    _check(path, image, is_png)
    if image.dtype.itemsize == 2 and image.samples > 1:
        import_extra("imagecodecs", "codecs")
    pixels = npy.read_part(npy.stage(path, image, blocks), image.whole)
    if image.bits and image.palette is None:  # white becomes the dtype's highest number
        pixels = (pixels * (np.iinfo(pixels.dtype).max / (2**image.bits - 1))).round().astype(pixels.dtype)
    pixels = _upright(image.plane_first(pixels), image.orientation)
    pixels = np.ascontiguousarray(pixels.reshape(*pixels.shape[:2], *([-1] if image.samples > 1 else [])))
    converted = {Fact.BITS, Fact.ORIENTATION}
    options = {**_density(image, is_png), "icc_profile": image.profile, "exif": kept.get("the EXIF data")}
    if is_png:
        transparency = kept.get(_TRANSPARENCY)
        if image.nodata is not None and transparency is None and not (image.bits or image.has_alpha):
            transparency = image.nodata if image.samples == 1 else (image.nodata,) * 3
            converted.add(Fact.NODATA)
        path.write_bytes(_png(pixels, image, kept, transparency=transparency, **options))
    else:
        options |= {"comment": kept.get("the comment"), "xmp": kept.get("the XMP data")}
        path.write_bytes(_saved(Pillow.fromarray(pixels), "JPEG", quality=95, subsampling=0, **options))
    if "geo" in image.extras and (image.extras["geo"].position or image.has_mask):
        geo.write_sidecars(path, image)
    return converted
