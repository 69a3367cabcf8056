"""One suite for every front end and device. A test class inherits it and supplies a `FrontEnd`."""

import numpy as np
import pytest

from tests import cases, reference
from tests.cases import assert_same

COMPOSITES = ["opening", "closing", "top_hat", "black_hat", "morphological_gradient"]


class FrontEnd:
    """NumPy arrays in and out. `function(module, *arrays)` calls the module under test."""

    def run(self, function, *arrays):
        raise NotImplementedError

    def vjp(self, function, grad, *arrays):
        raise NotImplementedError

    def jvp(self, function, tangents, *arrays):
        raise NotImplementedError


def window_call(case):
    """The case as a function, and its differentiable arguments."""
    x = case.lay_out(case.x)
    if case.op == "max_pool" or case.element.dtype == bool:
        return (lambda sw, x: getattr(sw, case.op)(x, case.operand, **case.options)), (x,)
    return (lambda sw, x, element: getattr(sw, case.op)(x, element, **case.options)), (x, case.element)


class WindowConformance:
    front_end: FrontEnd
    seeds = 6
    has_forward_mode = True

    @pytest.mark.parametrize("index", range(4), ids=map(str, reference.FLOATS))
    def test_float_windows(self, index):
        for seed in range(50 * index, 50 * index + self.seeds * (1 if index else 3)):
            case = cases.window_case(seed, reference.FLOATS[index])
            (function, arrays), expected = window_call(case), case.expected
            assert_same(self.front_end.run(function, *arrays), case.lay_out(expected.values))
            to_input, *to_element = self.front_end.vjp(function, case.lay_out(case.grad), *arrays)
            assert_same(to_input, case.lay_out(expected.grad_input(case.grad)))
            for gradient in to_element:
                assert_same(gradient, expected.grad_element(case.grad))
            if self.has_forward_mode:
                dx, dw = case.whole_numbers(case.x.shape), case.whole_numbers(case.element.shape)
                change = (
                    expected.gather(dx) + expected.gather_element(dw) if to_element else expected.gather(dx)
                )
                actual = self.front_end.jvp(function, (case.lay_out(dx), dw)[: len(arrays)], *arrays)
                assert_same(actual, case.lay_out(change))


class Conformance(WindowConformance):
    integer_types = ("uint8", "int8", "int16", "uint16", "int32", "int64", "bool")

    def test_integer_windows(self):
        for index, dtype in enumerate(self.integer_types):
            for seed in range(9 * index, 9 * index + 3):
                case = cases.window_case(seed, np.dtype(dtype), rank=1 + seed % 2)
                function, arrays = window_call(case)
                assert_same(self.front_end.run(function, *arrays), case.lay_out(case.expected.values))

    @pytest.mark.parametrize("name", COMPOSITES)
    def test_composites(self, name):
        for seed, dtype in enumerate(["float32", "float32", "uint8", "int8", "bool"]):
            case = cases.window_case(seed + 7, np.dtype(dtype), "dilation", rank=1 + seed % 2)
            element = case.element if dtype[0] in "fb" else np.resize([0, 10.0, -200], case.element.shape)
            options = {key: case.options[key] for key in ("rates", "nan_policy")}
            layout = case.options["data_format"]

            def function(sw, x, element, options=options, layout=layout):
                return getattr(sw, name)(x, element, data_format=layout, **options)

            actual = self.front_end.run(function, case.lay_out(case.x), element)
            assert_same(actual, case.lay_out(reference.composite(name, case.x, element, **options)))

    def test_slices(self):
        for seed in range(10 * self.seeds):
            shape, spec = cases.slice_case(seed)
            x = np.arange(1, 1 + np.prod(shape), dtype=np.float32).reshape(shape)
            result_shape, sources = reference.slice_sources(shape, **spec)
            expected = np.array([x[source] for source in sources], x.dtype).reshape(result_shape)

            def function(sw, x, spec=spec):
                return sw.strided_slice(x, **spec)

            assert_same(self.front_end.run(function, x), expected)
            assert_same(self.front_end.vjp(function, expected, x)[0], np.where(np.isin(x, expected), x, 0))
