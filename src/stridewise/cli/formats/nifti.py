"""NIfTI, through nibabel. Its axes are taken in reverse, as they lie in the file: T, Z, Y, X."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InvalidArgumentError, _import_extra
from ...geometry.regions import Index
from ...runtime.files import load_array
from . import npy
from .image import Blocks, Choice, Contents, Fact, Image, Scaling, check_colour, refuse

_AXES = "QQCTZYX"
_MAX_SIDE = 2**15 - 1  # of NIfTI-1


def _nibabel() -> Any:
    return _import_extra("nibabel", "nifti")


def _read_part(path: Path, layout: tuple[object, ...], index: Index) -> np.ndarray:
    return _nibabel().arrayproxy.ArrayProxy(str(path), layout, mmap=False)[index[::-1]].T


def _contents(header: Any) -> Contents:
    found = {
        "the orientation and position": repr(header.get_best_affine().tolist()),
        "the intent": header["intent_code"] and str(header.get_intent()),
        "the display range": header["cal_max"] > header["cal_min"] and header["cal_max"].item(),
        "the description": header["descrip"].item(),
        "the name of its auxiliary file": header["aux_file"].item(),
        "the timing of slices": header["slice_code"].item() or header["toffset"].item(),
        "the header's extensions": header.extensions.get_codes(),
    }
    return {name: value for name, value in found.items() if value}


def contents_of(path: Path) -> Contents:
    return _contents(_nibabel().load(path).header)


def open_image(path: Path, choice: Choice) -> Image:
    volume = _nibabel().load(path)
    header, data = volume.header, volume.dataobj
    if not isinstance(volume, _nibabel().Nifti1Image):
        raise InvalidArgumentError(f"{path} holds a {type(volume).__name__}; it must be a NIfTI volume")
    shape = tuple(map(int, data.shape[::-1]))
    length, time = header.get_xyzt_units()
    axes = _AXES[len(_AXES) - len(shape) :]
    read = partial(_read_part, path, (data.shape, data.dtype, data.offset))
    if math.prod(shape):
        read(tuple(slice(size - 1, size) for size in shape))  # fails if the file is cut short
    steps = zip("XYZT", map(float, header.get_zooms()), (length, length, length, time))
    return Image(
        shape,
        data.dtype,
        axes,
        read,
        pixel_size={
            axis: (step, "" if unit == "unknown" else unit) for axis, step, unit in steps if step > 0
        },
        scalings=(Scaling(float(data.slope), float(data.inter)),),
        extras={"nifti": (type(volume), header)},
        contents=_contents(header),
    )


def _fresh_header(image: Image, shape: tuple[int, ...]) -> tuple[Any, Any, set[Fact]]:
    kind = _nibabel().Nifti1Image if max(shape) <= _MAX_SIDE else _nibabel().Nifti2Image
    header = kind.header_class()
    steps = [image.microns(axis) for axis in "XYZ"]
    seconds = image.seconds()
    header.set_data_shape(shape)
    zooms = [*[(step or 1e3) / 1e3 for step in steps], seconds or 1, 1]
    header.set_zooms(zooms[: len(shape)])
    if steps[0] and steps[1]:
        header.set_sform(np.diag([*zooms[:3], 1]), "aligned")
    header.set_xyzt_units("mm" if steps[0] and steps[1] else None, "sec" if seconds else None)
    held = {Fact.PIXEL_SIZE: steps[0] and steps[1], Fact.PLANE_SPACING: all(steps), Fact.TIME_STEP: seconds}
    return kind, header, {fact for fact, is_held in held.items() if is_held}


def write(path: Path, image: Image, blocks: Blocks) -> set[Fact]:
    axes = image.axes
    dtype = np.dtype(np.uint8 if image.dtype == bool else image.dtype.name)
    if "nifti" in image.extras:
        kind, header = image.extras["nifti"]
        held = set(Fact)
        order = list(range(len(axes)))[::-1]
        shape = image.shape[::-1]
    else:
        check_colour(path, image)
        axes = image.named_axes("ZTC")
        if (
            dtype.name in ("float16", "bfloat16")
            or not set(axes) <= set("CTZYX")
            or len(set(axes)) < len(axes)
        ):
            refuse(path, f"{image.dtype.name} with axes {image.axes}")
        order = [axes.index(axis) for axis in "XYZTC" if axis in axes]
        sizes = dict(zip(axes, image.shape))
        shape = tuple(sizes.get(axis, 1) for axis in "XYZTC"[: max(map("XYZTC".index, axes)) + 1])
        kind, header, held = _fresh_header(image, shape)
    draft = path.with_name("pixels.npy")
    npy.write(draft, image, blocks)
    volume = kind(load_array(draft).view(dtype).transpose(order).reshape(shape), None, header, dtype=dtype)
    volume.header.set_slope_inter(*(image.scaling or Scaling()))
    if image.has_new_range:
        volume.header["cal_min"] = volume.header["cal_max"] = 0
        volume.header.set_intent("none")
    volume.to_filename(path)
    if image.scaling:
        held.add(Fact.SCALING)
    return held - {Fact.NODATA, Fact.MASK}
