"""PNG and JPEG. EXIF rotation is applied."""

import io
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image as Pillow
from PIL.ExifTags import Base as Exif

from ...errors import InvalidArgumentError, _import_extra
from ...memory import check_size
from .image import WHITE_IS_ZERO, Blocks, Choice, Fact, Image, check_colour, gathered, refuse
from .units import INCH

_PNG_HEADER_BYTES = 33
_TURNED = (5, 6, 7, 8)  # the EXIF orientations that swap the axes
_PNG_UNIT = 100_000  # of gamma and chromaticities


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


def _display_chunks(picture: Any) -> dict[str, list[bytes]]:
    """A PNG's chunks that say how to show it, and its text; each with its type first."""
    info, texts = picture.info, getattr(picture, "text", {})
    numbers = {b"gAMA": [info["gamma"]] if "gamma" in info else (), b"cHRM": info.get("chromaticity", ())}
    colour = [
        kind + b"".join(round(n * _PNG_UNIT).to_bytes(4) for n in own) for kind, own in numbers.items() if own
    ]
    found = {
        "the gamma and colour space": colour + [b"sRGB" + bytes([info.get("srgb", 0)])] * ("srgb" in info),
        "the text": [
            b"iTXt" + key.encode("latin-1") + b"\0" * 5 + text.encode() for key, text in texts.items()
        ],
    }
    return {name: chunks for name, chunks in found.items() if chunks}


def open_image(path: Path, choice: Choice) -> Image:
    Pillow.MAX_IMAGE_PIXELS = None  # scans are large; the check below is against this machine's memory
    with Pillow.open(path, formats=["PNG", "JPEG"]) as picture:
        check_size((*picture.size, 16), np.dtype(np.uint8))
        if picture.mode == "CMYK":
            raise InvalidArgumentError(f"{path} is CMYK; convert it to RGB")
        if picture.format == "PNG" and getattr(picture, "is_animated", False):
            raise InvalidArgumentError(f"{path} is animated; save its frames as a TIFF stack")
        colours = picture.getpalette() if choice.labels and picture.mode == "P" else None
        pixels, info, exif = _pixels(picture, path, colours is not None), picture.info, picture.getexif()
        # Pillow makes up 72 dpi for a JPEG whose EXIF has none.
        has_dpi = picture.format == "PNG" or info.get("jfif_unit") in (1, 2) or Exif.XResolution in exif
        chunks, orientation = _display_chunks(picture), exif.pop(Exif.Orientation, 1)
        own = {"chunks": chunks, "exif": exif.tobytes() if exif else None}
    pixels, dpi = _upright(pixels, orientation), info.get("dpi", ()) if has_dpi else ()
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
        extras={"pictures": {**own, "transparency": info.get("transparency") if colours else None}},
        own_facts=(*chunks, *["the EXIF data"] * bool(exif)),
        is_in_memory=True,
    )


def _check(path: Path, image: Image, is_png: bool) -> None:
    is_plane = {*"YX"} <= {*image.axes} and all(
        n == 1 for n, a in zip(image.shape, image.axes) if a not in "YXS"
    )
    types = ("uint8", "uint16", *["bool"] * (image.samples == 1)) if is_png else ("uint8",)
    if (
        not is_plane
        or image.dtype.name not in types
        or image.samples not in ((1, 2, 3, 4) if is_png else (1, 3))
    ):
        refuse(path, f"{image.dtype.name} of shape {image.shape} (axes {image.axes})")
    check_colour(path, image, WHITE_IS_ZERO)
    if image.palette is not None and not (is_png and image.dtype == np.uint8):
        refuse(path, "this palette", "write .tif, or leave out --labels")
    if any(scaling.scale < 0 for scaling in image.scalings):
        refuse(path, "a negative scale, so the picture would be a negative", "write .tif or .nii")
    if not is_png and max(image.size_of("Y"), image.size_of("X")) > 65500:
        refuse(path, f"more than 65500 pixels a side (shape {image.shape})")


def _as_shown(pixels: np.ndarray, image: Image) -> np.ndarray:
    """Black is zero, and white is the dtype's highest number."""
    if image.bits and image.palette is None:
        pixels = (pixels * (np.iinfo(pixels.dtype).max / (2**image.bits - 1))).round().astype(pixels.dtype)
    if image.colour == WHITE_IS_ZERO:
        pixels = np.where(np.arange(image.samples) < image.samples - image.has_alpha, ~pixels, pixels)
    return pixels


def _whole_density(image: Image, per_inch: float, limit: int) -> tuple[int, ...] | None:
    """Pixels for each unit, across and down, if the format's integers can say that to about 1%."""
    exact = [dots / per_inch for dots in image.dots_per_inch() or ()]
    fits = exact and all(round(n) <= limit and abs(round(n) - n) < n / 100 for n in exact)
    return tuple(map(round, exact))[:: -1 if image.orientation in _TURNED else 1] if fits else None


def write(path: Path, image: Image, blocks: Blocks) -> set[Fact]:
    is_png, own = path.suffix.lower() == ".png", image.extras.get("pictures", {})
    _check(path, image, is_png)
    is_indexed = image.palette is not None
    deep = _import_extra("imagecodecs", "codecs") if image.dtype.itemsize == 2 and image.samples > 1 else None
    pixels = _as_shown(_upright(image.plane_first(gathered(image, blocks)), image.orientation), image)
    pixels = np.ascontiguousarray(pixels.reshape(*pixels.shape[:2], *[image.samples] * (image.samples > 1)))
    density = _whole_density(image, *((INCH / 1e6, 2**31 - 1) if is_png else (1, 2**16 - 1)))
    held = {Fact.COLOUR, Fact.BITS, Fact.PROFILE, Fact.ORIENTATION, *[Fact.PIXEL_SIZE] * bool(density)}
    if not is_png:
        options = {"dpi": density, "icc_profile": image.profile, "exif": own.get("exif"), "quality": 95}
        Pillow.fromarray(pixels).save(
            path, subsampling=0, **{key: value for key, value in options.items() if value}
        )
        return held | {Fact.OWN} if own and not own["chunks"] else held
    chunks = [chunk for group in own.get("chunks", {}).values() for chunk in group]
    chunks += [b"iCCPICC Profile\0\0" + zlib.compress(image.profile)] if image.profile else []
    chunks += [b"pHYs" + struct.pack(">IIB", *density, 1)] if density else []
    chunks += [b"eXIf" + own["exif"].removeprefix(b"Exif\0\0")] if own.get("exif") else []
    if Fact.NODATA in image.facts() and image.samples == 1 and not (is_indexed or image.bits or image.colour):
        chunks, held = [*chunks, b"tRNS" + int(image.nodata or 0).to_bytes(2)], held | {Fact.NODATA}
    data = deep.png_encode(pixels) if deep else _encoded(pixels, image if is_indexed else None)
    extra = b"".join((len(c) - 4).to_bytes(4) + c + zlib.crc32(c).to_bytes(4) for c in chunks)
    path.write_bytes(data[:_PNG_HEADER_BYTES] + extra + data[_PNG_HEADER_BYTES:])
    return held | {*[Fact.OWN] * bool(own), *[Fact.PALETTE] * is_indexed}


def _encoded(pixels: np.ndarray, indexed: Image | None) -> bytes:
    picture, file, options = Pillow.fromarray(pixels), io.BytesIO(), {}
    if indexed is not None and indexed.palette is not None:
        picture.putpalette((indexed.palette[:256] >> 8).astype(np.uint8).tobytes().ljust(768, b"\0"))
        options = {"transparency": indexed.extras.get("pictures", {}).get("transparency")}
    picture.save(file, "PNG", **{key: value for key, value in options.items() if value is not None})
    return file.getvalue()
