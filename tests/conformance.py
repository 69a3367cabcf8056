"""One suite for every front end and device. A test class inherits the parts that its front end has."""

import math
from functools import partial

import numpy as np
import pytest

from tests import cases, propagation_reference, reference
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


def _with_voids(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(-9, 9, (2, 6, 7, 2)).astype(np.float32)
    x[rng.random(x.shape) < 0.4] = np.nan
    heights = rng.integers(-3, 3, (2, 3, 2)).astype(np.float32)
    return x, [np.ones((3, 2), bool), heights > 0, np.where(heights > -2, heights, -INF)][seed % 3]


class VoidWindows:
    front_end: FrontEnd

    @pytest.mark.parametrize("seed", cases.quick_if(range(6), 5))
    def test_windows_keep_voids(self, seed):
        (x, element), op = _with_voids(seed), ("dilation", "erosion")[seed % 2] if seed else "max_pool"
        geometry = {"strides": 1, "rates": 1, "padding": "SAME", "nan_policy": "keep"}
        case = cases.WindowCase(op, x, element, geometry, False, np.random.default_rng(seed))
        search, values = propagation_reference.step_keeping_voids(x, element, op == "erosion")
        assert_same(self.front_end.values(case), values)
        grad = case.whole_numbers(x.shape)
        passed = np.where(np.isnan(values), 0, grad)
        for actual, expected in zip(
            self.front_end.gradients(case, grad), (search.grad_input, search.grad_element), strict=False
        ):
            assert_same(actual, expected(passed))


class Voids(VoidWindows):
    @pytest.mark.parametrize("name", cases.quick_if(COMPOSITES, "top_hat"))
    def test_composites_keep_voids(self, name):
        for x, element in map(_with_voids, range(3)):
            actual = self.front_end.run(
                lambda sw, *both: getattr(sw, name)(*both, data_format="NHWC", nan_policy="keep"), x, element
            )
            assert_same(actual, propagation_reference.keeping_voids(name, x, element))

    def test_an_opening_removes_a_spike_beside_a_void(self):
        x, options = (
            np.float32([[[1, 1, 9, np.nan, np.nan, 1, 1]]]),
            {"data_format": "NCW", "nan_policy": "keep"},
        )
        opened = self.front_end.run(lambda sw, x: sw.opening(x, [T, T, T], **options), x)
        assert_same(opened, np.float32([[[1, 1, 1, np.nan, np.nan, 1, 1]]]))


def _volumes(seed):
    """A generator, a channels-last shape, a format, and the way to that format."""
    rng, rank, is_first = np.random.default_rng(seed), 1 + seed % 3, seed % 2 == 1
    shape = (2, *rng.integers(1, (70, 14, 7)[rank - 1], rank).tolist(), 2)
    return rng, shape, cases.FORMATS[rank, is_first], lambda x: np.moveaxis(x, -1, 1) if is_first else x


class Propagation:
    front_end: FrontEnd

    @pytest.mark.parametrize("seed", cases.quick_if(range(len(cases.DTYPES)), 1))
    def test_distances(self, seed):
        rng, shape, layout, lay_out = _volumes(seed)
        mask = (rng.random(shape) < rng.choice([0.7, 0.97])).astype(cases.DTYPES[seed])
        mask[0, ..., 0], spacing = 1, rng.choice([1, 1, 0.5, 0.3, 2.5], len(shape) - 2).tolist()
        expected = propagation_reference.each_volume(
            lambda x: propagation_reference.distances(x, spacing), mask
        )
        actual = self.front_end.run(
            lambda sw, mask: sw.distance_transform(mask, spacing=spacing, data_format=layout), lay_out(mask)
        )
        assert_same(actual, lay_out(expected).astype(np.float32))

    @pytest.mark.parametrize("seed", cases.quick_if(range(6), 1))
    def test_signed_distances_with_a_spacing_for_each_sample(self, seed):
        rng, shape, layout, lay_out = _volumes(seed)
        mask = rng.random(shape) < 0.7
        mask[0, ..., 0], mask[1, ..., 1] = True, False
        spacing = rng.choice([1, 0.5, 2.5], (2, len(shape) - 2)).astype(np.float32)

        def signed(sample, row):
            distances = partial(propagation_reference.distances, spacing=row)
            return propagation_reference.each_volume(lambda x: distances(x) - distances(~x), sample[None])[0]

        actual = self.front_end.run(
            lambda sw, mask, spacing: sw.distance_transform(
                mask, spacing=spacing, data_format=layout, signed=True
            ),
            lay_out(mask),
            spacing,
        )
        assert_same(actual, lay_out(np.stack(list(map(signed, mask, spacing.tolist())))).astype(np.float32))

    @pytest.mark.parametrize("seed", cases.quick_if(range(2 * len(cases.DTYPES)), 1))
    def test_reconstruction(self, seed):
        (rng, shape, layout, lay_out), dtype = _volumes(seed), cases.DTYPES[seed // 2]
        by_erosion, footprint = seed % 4 > 1, rng.random(rng.choice([1, 3, 3, 5], len(shape) - 2)) < 0.6
        mask, other = (cases.image(rng, shape, dtype) for _ in range(2))
        other[rng.random(shape) < 0.9] = reference.bounds(dtype)[by_erosion]
        with np.errstate(invalid="ignore"):
            start = np.where(other < mask if by_erosion else other > mask, mask, other)
        options = {
            "method": "erosion" if by_erosion else "dilation",
            "data_format": layout,
            "nan_policy": "keep",
        }
        for given, taps in ((footprint, footprint), (None, np.ones([3] * footprint.ndim))):
            function = partial(propagation_reference.reconstruction, footprint=taps, by_erosion=by_erosion)
            call = partial(_reconstruct, footprint=given, **options)
            actual = self.front_end.run(call, lay_out(start), lay_out(mask))
            assert_same(actual, lay_out(propagation_reference.each_volume(function, start, mask)))


def _reconstruct(sw, seed, mask, **options):
    return sw.reconstruction(seed, mask, **options)


class DifferentiablePropagation(Propagation):
    front_end: Differentiable

    @pytest.mark.parametrize("seed", cases.quick_if(range(6), 1))
    def test_a_gradient_goes_to_the_item_that_was_copied(self, seed):
        """All values differ, so a result tells where it came from. The seed needs clipping, and has voids."""
        rng, shape, layout, lay_out = _volumes(seed)
        both = rng.permutation(2 * math.prod(shape)).reshape(2, *shape).astype(np.float32)
        both[0][rng.random(shape) < 0.9] -= 2**15
        both[rng.random(both.shape) < 0.05] = np.nan
        both, method = (both, "dilation") if seed < 3 else (-both, "erosion")
        function = partial(
            propagation_reference.reconstruction,
            footprint=np.ones([3] * (len(shape) - 2)),
            by_erosion=seed >= 3,
        )
        values = propagation_reference.each_volume(function, *both)
        copies = values.reshape(-1, 1) == both.reshape(1, -1)
        grad, tangents = (rng.integers(-4, 5, size).astype(np.float32) for size in (shape, both.shape))
        call, arrays = partial(_reconstruct, method=method, data_format=layout), tuple(map(lay_out, both))
        assert_same(self.front_end.run(call, *arrays), lay_out(values))
        for actual, expected in zip(
            self.front_end.vjp(call, lay_out(grad), *arrays),
            (grad.ravel() @ copies).reshape(both.shape),
            strict=True,
        ):
            assert_same(actual, lay_out(expected))
        change = self.front_end.jvp(call, tuple(map(lay_out, tangents)), *arrays)
        assert_same(change, lay_out((copies @ tangents.ravel()).reshape(shape)))

    def test_a_half_float_gradient_does_not_stall(self):
        mask = np.ones((1, 50, 60, 1), np.float16)
        seed = np.where(np.arange(3000).reshape(mask.shape) == 7, 0.5, 0).astype(np.float16)
        to_seed, to_mask = self.front_end.vjp(partial(_reconstruct, data_format="NHWC"), mask, seed, mask)
        assert (to_seed.flat[7], np.count_nonzero(to_seed), np.count_nonzero(to_mask)) == (3000, 1, 0)

    def test_a_distance_has_no_gradient(self):
        def weighted(sw, x):
            return x * sw.distance_transform(x, data_format="NCW")

        x = np.float32([[[0, 5, 6, 7]]])
        assert self.front_end.vjp(weighted, np.ones_like(x), x)[0].tolist() == [[[0, 1, 2, 3]]]


class Conformance(Windows, Composites, Slices, Voids, Propagation):
    pass


class FrameworkConformance(Conformance, DifferentiablePropagation):
    pass
