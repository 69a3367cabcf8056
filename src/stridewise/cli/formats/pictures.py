"""PNG and JPEG. Palettes become colours, and EXIF rotation is applied."""

import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image as Pillow

from ...errors import InvalidArgumentError, _import_extra
from ...memory import check_size
from .image import MICRONS, Blocks, Image, gathered

_PNG_HEADER_BYTES = 33
_TURNED = (5, 6, 7, 8)  # the EXIF orientations that swap the axes


def _pixels(picture: Any, path: Path) -> np.ndarray:
    with path.open("rb") as file:
        depth, colour_type = file.read(26)[24:]
    if picture.format == "PNG" and depth == 16 and colour_type != 0:  # Pillow would cut these to 8 bits
        return _import_extra("imagecodecs", "codecs").png_decode(path.read_bytes())
    if picture.mode in ("P", "L", "RGB") and "transparency" in picture.info:
        picture = picture.convert("LA" if picture.mode == "L" else "RGBA")
    elif picture.mode == "P":
        picture = picture.convert("RGB")
    elif picture.mode == "1":
        return np.asarray(picture.convert("L")) > 0  # Pillow's own bools hold 255
    return np.asarray(picture)


def _upright(pixels: np.ndarray, orientation: Any) -> np.ndarray:
    pixels = pixels.swapaxes(0, 1) if orientation in _TURNED else pixels
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def open_image(path: Path) -> Image:
    Pillow.MAX_IMAGE_PIXELS = None  # scans are large; the check below is against this machine's memory
    with Pillow.open(path, formats=["PNG", "JPEG"]) as picture:
        check_size((*picture.size, 16), np.dtype(np.uint8))
        if picture.mode == "CMYK" or (picture.format == "PNG" and getattr(picture, "is_animated", False)):
            kind = (
                "CMYK; convert it to RGB"
                if picture.mode == "CMYK"
                else "animated; save its frames as a TIFF stack"
            )
            raise InvalidArgumentError(f"{path} is {kind}")
        pixels, info = _pixels(picture, path), picture.info
        orientation = picture.getexif().get(0x0112)
    pixels = _upright(pixels, orientation)
    sizes = {
        axis: (1 / float(dots), "inch")
        for axis, dots in zip("YX" if orientation in _TURNED else "XY", info.get("dpi", ()))
        if dots > 0
    }
    has_alpha = pixels.ndim == 3 and pixels.shape[2] in (2, 4)
    return Image(
        pixels.shape,
        pixels.dtype,
        "YXS"[: pixels.ndim],
        pixels.__getitem__,
        has_alpha,
        sizes,
        {"icc": info.get("icc_profile")},
        is_in_memory=True,
    )


def write(path: Path, image: Image, blocks: Blocks) -> None:
    is_png = path.suffix.lower() == ".png"
    samples = image.samples
    is_plane = all(size == 1 for size, axis in zip(image.shape, image.axes) if axis not in "YXS") and {
        *"YX"
    } <= {*image.axes}
    types = ("uint8", "uint16", *["bool"] * (samples == 1)) if is_png else ("uint8",)
    if not is_plane or image.dtype.name not in types or samples not in ((1, 2, 3, 4) if is_png else (1, 3)):
        raise InvalidArgumentError(
            f"{path.name} cannot hold {image.dtype.name} of shape {image.shape} (axes {image.axes}); "
            "write .tif, .npy or .zarr"
        )
    deep_colour = (
        _import_extra("imagecodecs", "codecs") if image.dtype.itemsize == 2 and samples > 1 else None
    )
    pixels = image.plane_first(gathered(image, blocks))
    pixels = np.ascontiguousarray(
        pixels.reshape(*pixels.shape[:2], *[samples] * (samples > 1)), image.dtype.name
    )
    dpi = image.dots_per_inch()
    if deep_colour is None:
        options: dict[str, Any] = {
            "dpi": dpi,
            "icc_profile": image.extras.get("icc"),
            "quality": 95,
            "subsampling": 0,
        }
        Pillow.fromarray(pixels).save(
            path, **{name: value for name, value in options.items() if value is not None}
        )
    else:
        data = deep_colour.png_encode(pixels)
        chunks = _png_chunks(dpi, image.extras.get("icc"))
        path.write_bytes(data[:_PNG_HEADER_BYTES] + chunks + data[_PNG_HEADER_BYTES:])


def _png_chunks(dpi: tuple[float, float] | None, profile: bytes | None) -> bytes:
    bodies = [b"iCCPICC Profile\0\0" + zlib.compress(profile)] if profile else []
    if dpi:
        per_metre = (round(dots * MICRONS["m"] / MICRONS["inch"]) for dots in dpi)
        bodies.append(b"pHYs" + struct.pack(">IIB", *per_metre, 1))
    return b"".join(
        struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body)) for body in bodies
    )
