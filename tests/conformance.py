"""One suite for every front end and device. A test class inherits the parts that its front end has."""

import numpy as np
import pytest

from tests import cases, reference
from tests.cases import assert_same

COMPOSITES = ["opening", "closing", "top_hat", "black_hat", "morphological_gradient"]
INTEGER_TYPES = [*reference.INTEGERS, np.dtype(bool)]
T, F, INF = True, False, np.inf


class FrontEnd:
    """NumPy arrays in and out. `function(module, *arrays)` calls the module under test."""

    def adapt(self, case):
        """The nearest case that this front end can express."""
        return case

    def run(self, function, *arrays):
        raise NotImplementedError

    def values(self, case):
        function, arrays = window_call(case)
        return self.run(function, *arrays)

    def gradients(self, case, grad):
        """For the input, and for an element that has heights."""

        def gradient(name, *operands):
            return self.run(lambda sw, *arrays: getattr(sw, name)(*arrays, **options), *operands)

        x, options = case.lay_out(case.x), case.options
        if case.op == "max_pool":
            options = {**options, "ksize": case.operand}
            return [gradient("max_pool_grad", x, grad)]
        kinds = ["input", "element"][: 1 + (case.element.dtype != bool)]
        return [gradient(f"{case.op}_grad_{kind}", x, case.element, grad) for kind in kinds]

    def slice(self, x, spec):
        return self.run(lambda sw, x: sw.strided_slice(x, **spec), x)

    def slice_gradient(self, x, spec, grad):
        return self.run(lambda sw, dy: sw.strided_slice_grad(x.shape, dy=dy, **spec), grad)


class Differentiable(FrontEnd):
    """A framework, which derives its gradients."""

    def vjp(self, function, grad, *arrays):
        raise NotImplementedError

    def jvp(self, function, tangents, *arrays):
        raise NotImplementedError

    def gradients(self, case, grad):
        function, arrays = window_call(case)
        return self.vjp(function, grad, *arrays)

    def slice_gradient(self, x, spec, grad):
        return self.vjp(lambda sw, x: sw.strided_slice(x, **spec), grad, x)[0]


def window_call(case):
    """The case as a function, and its differentiable arguments."""
    x = case.lay_out(case.x)
    if case.op == "max_pool" or case.element.dtype == bool:
        return (lambda sw, x: getattr(sw, case.op)(x, case.operand, **case.options)), (x,)
    return (lambda sw, x, element: getattr(sw, case.op)(x, element, **case.options)), (x, case.element)


class FloatWindows:
    front_end: FrontEnd

    @pytest.mark.parametrize("seed", cases.quick_if(range(24), 0, 1))
    def test_float_windows(self, seed):
        dtype = reference.FLOATS[max(seed // 4 - 2, 0)]
        case = self.front_end.adapt(cases.window_case(seed, dtype))
        expected, has_heights = case.expected, case.element.dtype != bool
        assert_same(self.front_end.values(case), case.lay_out(expected.values))
        gradients = self.front_end.gradients(case, case.lay_out(case.grad))
        assert_same(gradients[0], case.lay_out(expected.grad_input(case.grad)))
        if has_heights:
            assert_same(gradients[1], expected.grad_element(case.grad))
        if isinstance(self.front_end, Differentiable):
            function, arrays = window_call(case)
            dx, dw = case.whole_numbers(case.x.shape), case.whole_numbers(case.element.shape)
            change = expected.gather(dx) + expected.gather_element(dw) if has_heights else expected.gather(dx)
            actual = self.front_end.jvp(function, (case.lay_out(dx), dw)[: len(arrays)], *arrays)
            assert_same(actual, case.lay_out(change))


class Windows(FloatWindows):
    @pytest.mark.parametrize("seed", cases.quick_if(range(3 * len(INTEGER_TYPES)), 1))
    def test_integer_windows(self, seed):
        case = self.front_end.adapt(cases.window_case(seed, INTEGER_TYPES[seed // 3], rank=1 + seed % 2))
        assert_same(self.front_end.values(case), case.lay_out(case.expected.values))


class Composites:
    front_end: FrontEnd

    def check(self, name, x, element, layout="NWC", lay_out=np.asarray, **options):
        def function(sw, x, element):
            return getattr(sw, name)(x, element, data_format=layout, **options)

        actual = self.front_end.run(function, lay_out(x), element)
        assert_same(actual, lay_out(reference.composite(name, x, element, **options)))

    @pytest.mark.slow
    @pytest.mark.parametrize("name", COMPOSITES)
    @pytest.mark.parametrize("dtype", ["float32", "uint8", "int8", "uint16", "int64", "uint64", "bool"])
    def test_composites(self, name, dtype):
        seed = len(name) + len(dtype)
        case = cases.window_case(seed, np.dtype(dtype), "dilation", rank=1 + seed % 2)
        options = {key: case.options[key] for key in ("rates", "nan_policy")}
        footprint = case.rng.random(case.element.shape) < 0.4
        for element in (case.element, footprint):
            self.check(name, case.x, element, case.options["data_format"], case.lay_out, **options)

    @pytest.mark.parametrize(
        ("name", "x", "element"),
        [
            ("top_hat", np.uint8([5, 6, 7]), [T, F, F]),
            ("top_hat", np.uint8([5, 6, 7]), [0, -INF, -INF]),
            ("black_hat", np.int8([5, -6, 7]), [F, F, T]),
            ("morphological_gradient", np.int8([-128, -128]), [8000, -INF, -INF]),
            ("top_hat", np.int32([-5, 2**31 - 1, -(2**31)]), [3, -INF, -INF]),
            ("opening", np.int64([-(2**63)] * 3), [0, 10.0, 0]),
            ("closing", np.uint64([2**64 - 1, 3, 2**64 - 2]), [2.0**70, 2.0**69, -1]),
        ],
    )
    def test_integer_steps_neither_saturate_nor_leak(self, name, x, element):
        self.check(name, x[None, :, None], np.array(element))


class Slices:
    front_end: FrontEnd

    @pytest.mark.parametrize("seed", cases.quick_if(range(40), 0, 1, 2))
    def test_slices(self, seed):
        shape, spec = cases.slice_case(seed)
        x = np.arange(1, 1 + np.prod(shape), dtype=np.float32).reshape(shape)
        result_shape, sources = reference.slice_sources(shape, **spec)
        expected = np.array([x[source] for source in sources], x.dtype).reshape(result_shape)
        assert_same(self.front_end.slice(x, spec), expected)
        assert_same(self.front_end.slice_gradient(x, spec, expected), np.where(np.isin(x, expected), x, 0))


class Conformance(Windows, Composites, Slices):
    pass
