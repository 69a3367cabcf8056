"""Zarrs that xarray writes, and reads back."""

import numpy as np
import pytest

from tests.cases import assert_same
from tests.cli.test_apply import dilate, dilated, noise

xarray = pytest.importorskip("xarray")
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")

X = noise((6, 7, 8))


def opened(name):
    return xarray.open_zarr(name, chunks=None, consolidated=True)


@pytest.mark.parametrize(
    "names", [("row", "col", "band"), ("northing", "easting", "time"), ("lat", "lon", "height")], ids=str
)
@pytest.mark.parametrize("version", [2, 3])
def test_a_dataset_keeps_its_coordinates_and_its_bands_apart(cli, version, names):
    coordinates = {name: np.arange(size) * 1.5 for name, size in zip(names, X.shape, strict=True)}
    coordinates |= {"spatial_ref": 0, "latitude": (names[:2], X[..., 0] / 9)}
    dataset = xarray.Dataset({"light": (names, X, {"units": "lx"})}, coordinates, {"title": "a survey"})
    dataset.to_zarr("in.zarr", zarr_format=version)
    assert "Note" not in cli("apply dilation in.zarr out.zarr --element box:1")
    xarray.testing.assert_identical(opened("out.zarr"), dataset.copy(data={"light": dilated(X)}))
    assert "the coordinate latitude" in cli("apply dilation in.zarr out.npy --element box:1")
    assert_same(opened(dilate(cli, "out.zarr", "out.zarr"))["light"].values, dilated(dilated(X)))


def test_a_dataset_of_several_variables_gives_one_and_is_never_replaced(cli):
    plane = ("y", "x"), X[0]
    xarray.Dataset({"a": plane, "b": plane}, {"x": np.arange(8)}).to_zarr("in.zarr")
    cli.refuses("apply dilation in.zarr no.zarr --element box:1", "They are 0: a; 1: b")
    assert set(opened(dilate(cli, "in.zarr", "out.zarr", "--series 1")).variables) == {"b", "x"}
    cli.refuses("apply dilation in.zarr in.zarr --element box:1 --series 1 --force", "would be lost")


def test_dimensions_that_could_be_anything_need_axes(cli):
    xarray.Dataset({"light": (("along", "across", "wavelength"), X)}).to_zarr("in.zarr")
    cli.refuses("apply dilation in.zarr no.npy --element box:1", "--axes 0,1")
    assert_same(np.load(dilate(cli, "in.zarr", "out.npy", "--axes 0,1")), dilated(X))


@pytest.mark.parametrize("version", [2, 3])
def test_signed_bytes_that_mean_unsigned_ones(cli, version):
    dataset = xarray.Dataset({"light": (("y", "x"), np.float32([[1, 200, 2, np.nan, 3]]))})
    encoding = {"light": {"dtype": "i1", "_Unsigned": "true", "_FillValue": -1}}
    dataset.to_zarr("in.zarr", zarr_format=version, encoding=encoding)
    found = opened(dilate(cli, "in.zarr", "out.zarr"))["light"]
    np.testing.assert_array_equal(found, [[200, 200, 200, np.nan, 3]])
