"""PNG and JPEG. EXIF rotation is applied."""

import io
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image as Pillow
from PIL import PngImagePlugin
from PIL.ExifTags import Base as Exif

from ...errors import InvalidArgumentError, _import_extra
from ...runtime.memory import check_size
from .image import (
    PIXEL_ASPECT,
    WHITE_IS_ZERO,
    Blocks,
    Choice,
    Contents,
    Fact,
    Image,
    check_colour,
    gathered,
    refuse,
)
from .units import INCH

_PNG_HEADER_BYTES = 33
# The numbers of samples that each format holds, for each dtype.
_PNG_SAMPLES = {"bool": [1], "uint8": [1, 2, 3, 4], "uint16": [1, 2, 3, 4]}
_JPEG_SAMPLES = {"uint8": [1, 3]}
_TRANSPARENCY = "the transparency"
_TURNED = (5, 6, 7, 8)  # the EXIF orientations that swap the axes
_XMP_ORIENTATION = re.compile(r"(tiff:Orientation(?:=[\"']|>))\d")
_COLOUR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP")
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"IDAT", b"IEND")
# The chunks of a PNG, and the segments of a JPEG, that we know by what Pillow makes of them.
_READ_CHUNKS = (b"tRNS", b"pHYs", b"iCCP", b"eXIf", b"tEXt", b"zTXt", b"iTXt")
_READ_SEGMENTS = (b"JFIF", b"Exif", b"ICC_PROFILE", b"Adobe")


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


def _upright_xmp(text: str) -> str:
    """XMP without its orientation, which has been applied and must not be a second time."""
    return _XMP_ORIENTATION.sub(r"\g<1>1", text)


def _metadata(picture: Any, path: Path) -> Contents:
    """All but the facts, as it is once the picture has been turned upright."""
    info = picture.info
    exif = picture.getexif()
    is_turned = exif.pop(Exif.Orientation, 1) in _TURNED
    aspect = info.get("jfif_density") if info.get("jfif_unit") == 0 else info.get("aspect")
    found = {
        "the EXIF data": exif.tobytes() if exif else None,
        PIXEL_ASPECT: aspect[:: -1 if is_turned else 1] if aspect and aspect[0] != aspect[1] else None,
    }
    if picture.format == "PNG":
        with path.open("rb") as file:
            chunks = [chunk for chunk in _chunks(file) if chunk[0] not in _READ_CHUNKS]
        found["the text"] = {key: _upright_xmp(text) for key, text in picture.text.items()}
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


def contents_of(path: Path) -> Contents:
    with Pillow.open(path) as picture:
        return _metadata(picture, path)


def _pixels(picture: Any, path: Path, keeps_indices: bool) -> np.ndarray:
    with path.open("rb") as file:
        depth, colour_type = file.read(26)[24:]
    if picture.format == "PNG" and depth == 16 and colour_type != 0:  # Pillow would cut these to 8 bits
        return _import_extra("imagecodecs", "codecs").png_decode(path.read_bytes())
    if picture.mode in ("P", "L", "RGB") and "transparency" in picture.info and not keeps_indices:
        picture = picture.convert("LA" if picture.mode == "L" else "RGBA")
    elif picture.mode == "P" and not keeps_indices:
        picture = picture.convert("RGB")
    elif picture.mode == "1":
        return np.asarray(picture.convert("L")) > 0  # Pillow's own bools hold 255
    return np.asarray(picture)


def _upright(pixels: np.ndarray, orientation: object) -> np.ndarray:
    pixels = pixels.swapaxes(0, 1) if orientation in _TURNED else pixels
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def open_image(path: Path, choice: Choice) -> Image:
    Pillow.MAX_IMAGE_PIXELS = None  # scans are large; the check below is against this machine's memory
    with Pillow.open(path, formats=["PNG", "JPEG"]) as picture:
        check_size((*picture.size, 16), np.dtype(np.uint8))
        if picture.mode == "CMYK":
            raise InvalidArgumentError(f"{path} is CMYK; convert it to RGB")
        if picture.format == "PNG" and getattr(picture, "is_animated", False):
            raise InvalidArgumentError(f"{path} is animated; save its frames as a TIFF stack")
        colours = picture.getpalette() if choice.labels and picture.mode == "P" else None
        pixels = _pixels(picture, path, colours is not None)
        info = picture.info
        exif = picture.getexif()
        # Pillow makes up 72 dpi for a JPEG whose EXIF has none.
        has_dpi = picture.format == "PNG" or info.get("jfif_unit") in (1, 2) or Exif.XResolution in exif
        orientation = exif.get(Exif.Orientation, 1)
        contents = _metadata(picture, path)
    if pixels.ndim == 3:  # it has become alpha
        contents.pop(_TRANSPARENCY, None)
    pixels = _upright(pixels, orientation)
    dpi = info.get("dpi", ()) if has_dpi else ()
    return Image(
        pixels.shape,
        pixels.dtype,
        "YXS"[: pixels.ndim],
        pixels.__getitem__,
        has_alpha=pixels.ndim == 3 and pixels.shape[2] in (2, 4),
        pixel_size={
            a: (1 / float(n), "inch") for a, n in zip("YX" if orientation in _TURNED else "XY", dpi) if n > 0
        },
        nodata=info.get("transparency") if pixels.ndim == 2 and pixels.dtype.itemsize == 2 else None,
        palette=None if colours is None else np.array(colours, np.uint16).reshape(-1, 3) * 257,
        profile=info.get("icc_profile"),
        extras={"pictures": contents},
        contents=contents,
        is_in_memory=True,
    )


def _check(path: Path, image: Image, is_png: bool) -> None:
    is_plane = {*"YX"} <= {*image.axes} and all(
        n == 1 for n, a in zip(image.shape, image.axes) if a not in "YXS"
    )
    samples = _PNG_SAMPLES if is_png else _JPEG_SAMPLES
    if not is_plane or image.samples not in samples.get(image.dtype.name, ()):
        refuse(path, f"{image.dtype.name} of shape {image.shape} (axes {image.axes})")
    check_colour(path, image, WHITE_IS_ZERO)
    if image.palette is not None and not (is_png and image.dtype == np.uint8):
        refuse(path, "this palette", "write .tif, or leave out --labels")
    if any(scaling.scale < 0 for scaling in image.scalings):
        refuse(path, "a negative scale, so the picture would be a negative", "write .tif or .nii")
    if not is_png and max(image.size_of("Y"), image.size_of("X")) > 65500:
        refuse(path, f"more than 65500 pixels a side (shape {image.shape})")


def _as_shown(pixels: np.ndarray, image: Image) -> np.ndarray:
    """The pixels such that black is zero, and white is the dtype's highest number."""
    if image.bits and image.palette is None:
        pixels = (pixels * (np.iinfo(pixels.dtype).max / (2**image.bits - 1))).round().astype(pixels.dtype)
    if image.colour == WHITE_IS_ZERO:
        colours = image.samples - 1 if image.has_alpha else image.samples
        pixels = np.where(np.arange(image.samples) < colours, ~pixels, pixels)
    return pixels


def _whole_dpi(image: Image, inch: float, limit: int) -> tuple[float, ...] | None:
    """Dots per inch, across and down, if whole dots for each of the format's units can say that to about 1%.

    `inch` is the length of an inch in that unit.
    """
    exact = [dots / inch for dots in image.dots_per_inch() or ()]
    if not exact or not all(round(dots) <= limit and abs(round(dots) - dots) < dots / 100 for dots in exact):
        return None
    return tuple(round(dots) * inch for dots in exact)[:: -1 if image.orientation in _TURNED else 1]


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


def _png(pixels: np.ndarray, image: Image, own: dict[str, Any], **options: object) -> bytes:
    extra = options["pnginfo"] = PngImagePlugin.PngInfo()
    for kind, data in own.get("the gamma and colour space", ()):
        extra.add(kind, data)
    for key, text in own.get("the text", {}).items():
        add = extra.add_itxt if key.startswith("XML:") else extra.add_text  # XMP is only read from iTXt
        add(key, text)
    if pixels.ndim == 3 and pixels.itemsize == 2:
        # Pillow cannot hold these pixels, so it only writes their metadata.
        stand_in = _saved(Pillow.new("RGB", (1, 1)), "PNG", **options)
        png = _with_chunks(
            _import_extra("imagecodecs", "codecs").png_encode(pixels), list(_chunks(io.BytesIO(stand_in)))
        )
    else:
        picture = Pillow.fromarray(pixels)
        if image.palette is not None:
            picture.putpalette((image.palette[:256] >> 8).astype(np.uint8).tobytes().ljust(768, b"\0"))
        png = _saved(picture, "PNG", **options)
    if PIXEL_ASPECT in own and not options["dpi"]:  # Pillow writes a density only in metres
        return _with_chunks(png, [(b"pHYs", struct.pack(">IIB", *own[PIXEL_ASPECT], 0))])
    return png


def write(path: Path, image: Image, blocks: Blocks) -> set[Fact]:
    is_png = path.suffix.lower() == ".png"
    own = image.extras.get("pictures", {})
    _check(path, image, is_png)
    if image.dtype.itemsize == 2 and image.samples > 1:
        _import_extra("imagecodecs", "codecs")
    pixels = _as_shown(_upright(image.plane_first(gathered(image, blocks)), image.orientation), image)
    pixels = pixels.reshape(*pixels.shape[:2], image.samples)
    pixels = np.ascontiguousarray(pixels[..., 0] if image.samples == 1 else pixels)
    dpi = _whole_dpi(image, *((INCH / 1e6, 2**31 - 1) if is_png else (1, 2**16 - 1)))
    held = {Fact.COLOUR, Fact.BITS, Fact.PROFILE, Fact.ORIENTATION, Fact.PALETTE}
    if dpi:
        held.add(Fact.PIXEL_SIZE)
    options = {"dpi": dpi, "icc_profile": image.profile, "exif": own.get("the EXIF data")}
    if not is_png:
        options |= {"comment": own.get("the comment"), "xmp": own.get("the XMP data")}
        path.write_bytes(_saved(Pillow.fromarray(pixels), "JPEG", quality=95, subsampling=0, **options))
        return held
    transparency = own.get(_TRANSPARENCY)
    is_plain_grey = image.samples == 1 and image.palette is None and not (image.bits or image.colour)
    if Fact.NODATA in image.facts() and is_plain_grey:
        transparency = int(image.nodata or 0)
        held.add(Fact.NODATA)
    path.write_bytes(_png(pixels, image, own, transparency=transparency, **options))
    return held
