"""NIfTI, through nibabel. Its axes are taken in reverse, as they lie in the file: T, Z, Y, X."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...common.files import load_array
from ...errors import InvalidArgumentError
from ...geometry.regions import Index
from ...runtime.lazy import import_extra
from . import npy
from .image import Blocks, Choice, Contents, Image, Scaling, check_colour, refuse
from .units import microns_in

_AXES = "QQCTZYX"
_MAX_SIDE = 2**15 - 1  # of NIfTI-1
_CIFTI_INTENTS = range(3000, 3100)


def _nibabel() -> Any:
    return import_extra("nibabel", "nifti")


def _read_part(path: Path, layout: tuple[object, ...], index: Index) -> np.ndarray:
    return _nibabel().arrayproxy.ArrayProxy(str(path), layout, mmap=False)[index[::-1]].T


def _contents(header: Any) -> Contents:
    found = {
        "the orientation and position": bool(header["qform_code"] or header["sform_code"]),
        "the intent": header["intent_code"] and str(header.get_intent()),
        "the display range": header["cal_max"] > header["cal_min"] and header["cal_max"].item(),
        "the description": header["descrip"].item(),
        "the name of its auxiliary file": header["aux_file"].item(),
        "the timing of slices": header["slice_code"].item() or header["toffset"].item(),
        "the header's extensions": header.extensions.get_codes(),
    }
    return {name: value for name, value in found.items() if value}


def _load(path: Path) -> Any:
    """The volume. `nibabel.load` would look for another file if the suffix has mixed case."""
    nibabel = _nibabel()
    with nibabel.openers.ImageOpener(path) as file:
        start = file.read(nibabel.Nifti2Header.sizeof_hdr)
    for kind in (nibabel.Nifti1Image, nibabel.Nifti2Image):
        if kind.header_class.may_contain_header(start):
            return kind.from_file_map(kind.make_file_map({"image": str(path)}))
    raise ValueError("it has no header")


def _voxel_sizes(header: Any) -> np.ndarray:
    """The affine's voxel sizes; or `pixdim`, which is less rounded, where the two agree."""
    sizes = _nibabel().affines.voxel_sizes(header.get_best_affine())
    stated = header["pixdim"][1:4].astype(float)
    return np.where(np.isclose(sizes, stated, rtol=1e-4, atol=0) | (sizes == 0), stated, sizes)


def open_image(path: Path, choice: Choice) -> Image:
    volume = _load(path)
    header, data = volume.header, volume.dataobj
    if header["intent_code"] in _CIFTI_INTENTS:
        raise InvalidArgumentError(f"{path} holds a CIFTI matrix; it must be a NIfTI volume")
    shape = tuple(map(int, data.shape[::-1]))
    length, time = (unit.removeprefix("unknown") for unit in header.get_xyzt_units())
    axes = _AXES[len(_AXES) - len(shape) :]
    read = partial(_read_part, path, (data.shape, data.dtype, data.offset))
    if math.prod(shape):
        read(tuple(slice(size - 1, size) for size in shape))  # fails if the file is cut short
    sizes = [*_voxel_sizes(header).tolist(), float(header["pixdim"][4])][: len(shape)]
    steps = zip("XYZT", sizes, (length, length, length, time), strict=False)
    return Image(
        shape,
        data.dtype,
        axes,
        read,
        pixel_size={axis: (step, unit) for axis, step, unit in steps if step > 0},
        scalings=(Scaling(float(data.slope), float(data.inter)),),
        extras={"nifti": (type(volume), header)},
        contents=_contents(header),
    )


def _set_spacing(header: Any, image: Image) -> None:
    """Give the header, and the affines in it, the pixel sizes of `image`."""
    length, time = header.get_xyzt_units()
    is_measured = any(map(image.microns, "XYZ"))
    length = "unknown" if not is_measured else "mm" if length == "unknown" else length
    sizes = _voxel_sizes(header)
    for position, axis in enumerate("XYZ"):
        measured = (image.microns(axis) or 0) / (microns_in(length) or 1)
        sizes[position] = measured or image.bare_sizes().get(axis, sizes[position])
    for get_form, set_form in ((header.get_qform, header.set_qform), (header.get_sform, header.set_sform)):
        affine, code = get_form(coded=True)
        if code:
            set_form(affine * [*sizes / _nibabel().affines.voxel_sizes(affine), 1], int(code))
    header["pixdim"][1:4] = sizes
    header.set_xyzt_units(length, time)


def _fresh_header(image: Image, shape: tuple[int, ...]) -> tuple[Any, Any]:
    kind = _nibabel().Nifti1Image if max(shape) <= _MAX_SIDE else _nibabel().Nifti2Image
    header = kind.header_class()
    header.set_data_shape(shape)
    if seconds := image.seconds():
        header["pixdim"][4] = seconds
        header.set_xyzt_units(t="sec")
    if image.microns("X") or image.bare_sizes():
        header.set_sform(np.eye(4), "aligned")
        _set_spacing(header, image)
    return kind, header


def write(path: Path, image: Image, blocks: Blocks) -> None:
    dtype = np.dtype(np.uint8 if image.dtype == bool else image.dtype.name)
    if "nifti" in image.extras:
        kind, header = image.extras["nifti"]
        if image.has_new_spacing:
            _set_spacing(header, image)
        order = list(range(len(image.axes)))[::-1]
        shape = image.shape[::-1]
    else:
        check_colour(path, image)
        axes = image.named_axes("ZTC")
        has_its_axes = set(axes) <= set("CTZYX") and len(set(axes)) == len(axes)
        if dtype.name in ("float16", "bfloat16") or not has_its_axes:
            refuse(path, f"{image.dtype.name} with axes {image.axes}")
        order = [axes.index(axis) for axis in "XYZTC" if axis in axes]
        sizes = dict(zip(axes, image.shape, strict=True))
        shape = tuple(sizes.get(axis, 1) for axis in "XYZTC"[: max(map("XYZTC".index, axes)) + 1])
        kind, header = _fresh_header(image, shape)
    pixels = load_array(npy.stage(path, image, blocks))
    volume = kind(pixels.view(dtype).transpose(order).reshape(shape), None, header, dtype=dtype)
    volume.header.set_slope_inter(*(image.scaling or Scaling()))
    if image.has_new_range:
        volume.header["cal_min"] = volume.header["cal_max"] = 0
        volume.header.set_intent("none")
    volume.to_file_map(kind.make_file_map({"image": str(path)}))
