from dataclasses import replace

import numpy as np
import pytest

import stridewise as sw
from stridewise import raw_ops
from tests import cases
from tests.conformance import Conformance, FrontEnd, Slices, Windows


class NumPy(FrontEnd):
    def run(self, function, *arrays):
        return function(sw, *arrays)


class RawOps(FrontEnd):
    def adapt(self, case):
        """TensorFlow pools in 2-D and 3-D at a rate of 1, and dilates in 2-D by heights for each channel."""
        seed, dtype = int(case.rng.integers(2**32)), case.x.dtype
        if case.op == "max_pool":
            case = cases.window_case(seed, dtype, "max_pool", rank=2 + seed % 2)
            geometry = {**case.geometry, "rates": 1}
        else:
            case = cases.window_case(seed, dtype, "dilation", rank=2)
            heights = np.where(case.element, 0, -np.inf) if case.element.dtype == bool else case.element
            shape = (*heights.shape[:2], case.x.shape[-1])
            case = replace(case, element=np.broadcast_to(np.atleast_3d(heights), shape), channels_first=False)
            geometry = case.geometry
        if not isinstance(geometry["padding"], str) and (case.op, case.x.ndim) != ("max_pool", 4):
            geometry = {**geometry, "padding": "SAME"}
        return replace(case, geometry=geometry)

    def _attrs(self, case):
        def with_ends(spatial, end=1):
            return [end, end, *spatial] if case.channels_first else [end, *spatial, end]

        attrs = {**case.options, "strides": with_ends(case.options["strides"])}
        if case.op == "dilation":
            del attrs["data_format"]
            return {**attrs, "input": case.x, "filter": case.element, "rates": with_ends(attrs["rates"])}
        del attrs["rates"]
        if not isinstance(attrs["padding"], str):
            attrs |= {
                "padding": "EXPLICIT",
                "explicit_paddings": np.ravel(with_ends(attrs["padding"], [0, 0])),
            }
        return {**attrs, "ksize": with_ends(case.operand)}

    def values(self, case):
        if case.op == "dilation":
            return raw_ops.Dilation2D(**self._attrs(case))
        pool = raw_ops.MaxPool if case.x.ndim == 4 else raw_ops.MaxPool3D
        return pool(input=case.lay_out(case.x), **self._attrs(case))

    def gradients(self, case, grad):
        if case.op == "dilation":
            ops = raw_ops.Dilation2DBackpropInput, raw_ops.Dilation2DBackpropFilter
            return [op(out_backprop=grad, **self._attrs(case)) for op in ops]
        op = raw_ops.MaxPoolGrad if case.x.ndim == 4 else raw_ops.MaxPool3DGrad
        x, y = case.lay_out(case.x), self.values(case)
        return [op(orig_input=x, orig_output=y, grad=grad, **self._attrs(case))]

    def slice(self, x, spec):
        return raw_ops.StridedSlice(input=x, **spec)

    def slice_gradient(self, x, spec, grad):
        return raw_ops.StridedSliceGrad(shape=x.shape, dy=grad, **spec)


@pytest.mark.usefixtures("either_way")
class TestNumPy(Conformance):
    front_end = NumPy()


@pytest.mark.usefixtures("either_way")
class TestRawOps(Windows, Slices):
    front_end = RawOps()


@pytest.mark.one_in(2)
@pytest.mark.usefixtures("as_shipped", "either_way")
class TestAsShipped(Conformance):
    front_end = NumPy()
