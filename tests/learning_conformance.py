"""The conformance suite for soft maxima, channel mixing and indices."""

import numpy as np
import pytest

from tests import cases, learning_reference, reference
from tests.cases import assert_same
from tests.conformance import Differentiable, FrontEnd, _with_voids, window_call

_PRECISION = {"float64": 1e-12, "float32": 1e-5, "float16": 2e-3, "bfloat16": 2e-2}


def assert_close(actual, expected, dtype, scale=1.0):
    assert (actual.shape, actual.dtype) == (np.shape(expected), dtype)
    tolerance = _PRECISION[dtype.name]
    np.testing.assert_allclose(actual.astype(float), expected, rtol=tolerance, atol=tolerance * scale)


def _dtype(seed):
    return reference.FLOATS[max(seed // 3 % 6 - 2, 0)]


class Soft:
    front_end: FrontEnd

    def check_soft(self, case, temperature):
        dtype, front_end, minimum = case.x.dtype, self.front_end, case.op == "erosion"
        expected = learning_reference.Soft(
            case.x, case.element, temperature, minimum=minimum, **case.geometry
        )
        grad, case.geometry["temperature"] = case.whole_numbers(expected.values.shape), temperature
        to_input, to_element, to_temperature = expected.gradients(grad)
        assert_close(front_end.values(case), case.lay_out(expected.values), dtype, 10)
        found = front_end.gradients(case, case.lay_out(grad))
        for actual, wanted in zip(found, (case.lay_out(to_input), to_element), strict=False):
            assert_close(actual, wanted, dtype, 10 + abs(wanted).max(initial=0))
        return grad, to_temperature

    @pytest.mark.parametrize("seed", cases.quick_if(range(18), 1))
    def test_soft_windows(self, seed):
        case = cases.window_case(seed, _dtype(seed), rank=1 + seed // 2 % 3 % (2 + seed // 12))
        temperature = [0.5, 2.0, 32.0, 0.0625][seed % 4]
        grad, to_temperature = self.check_soft(case, temperature)
        if isinstance(self.front_end, Differentiable):
            x, options, wide = case.lay_out(case.x), case.options, np.promote_types(case.x.dtype, "f4")

            def function(sw, x, temperature):
                return getattr(sw, case.op)(x, case.operand, **{**options, "temperature": temperature})

            _, actual = self.front_end.vjp(function, case.lay_out(grad), x, np.array(temperature, wide))
            assert_close(actual, to_temperature, wide, grad.size)

    @pytest.mark.parametrize("seed", cases.quick_if(range(4), 1))
    def test_a_temperature_of_0_is_hard(self, seed):
        """The cases have ties, infinities and NaN. A framework takes the 0 as a tensor."""
        dtype = reference.FLOATS[seed]
        case = cases.window_case(seed, dtype, rank=1 + seed % 2)
        expected, grad = case.expected, case.lay_out(case.grad)
        wanted = [case.lay_out(expected.grad_input(case.grad))]
        if case.op != "max_pool" and case.element.dtype != bool:
            wanted.append(expected.grad_element(case.grad))
        if isinstance(self.front_end, Differentiable):
            zero = np.zeros((), np.promote_types(dtype, "f4"))
            x, *heights = window_call(case)[1]
            arrays = x, zero, *heights
            wanted.insert(1, zero)

            def function(sw, x, temperature, operand=case.operand):
                return getattr(sw, case.op)(x, operand, temperature=temperature, **case.options)

            values = self.front_end.run(function, *arrays)
            gradients = self.front_end.vjp(function, grad, *arrays)
        else:
            case.geometry["temperature"] = 0
            values, gradients = self.front_end.values(case), self.front_end.gradients(case, grad)
        assert_same(values, case.lay_out(expected.values))
        for pair in zip(gradients, wanted, strict=True):
            assert_same(*pair)

    def test_equal_and_infinite_values(self):
        x = np.float32([[[0, 0, np.inf, 1, -np.inf, -np.inf, 3e38, -3e38, np.nan, 1]]])
        pooled = self.front_end.run(lambda sw, x: sw.max_pool(x, 2, data_format="NCW", temperature=0.25), x)
        assert_close(pooled, [[[np.log(2) / 4, np.inf, -np.inf, 3e38, np.nan]]], x.dtype)

    @pytest.mark.parametrize(
        "name", cases.quick_if(["top_hat", "closing", "morphological_gradient"], "closing")
    )
    def test_soft_composites_chain_soft_steps_around_voids(self, name):
        x, element = _with_voids(2)

        def step(image, minimum, padding="SAME"):
            options = {"padding": padding, "nan_policy": "omit", "minimum": minimum}
            values = learning_reference.Soft(image, element, 0.5, **options).values
            return np.where(np.isnan(image) | np.isinf(values), np.nan, values)

        expected = {
            "top_hat": lambda: x - step(step(x, True), False, "MIRRORED"),
            "closing": lambda: step(step(x, False), True, "MIRRORED"),
            "morphological_gradient": lambda: step(x, False) - step(x, True),
        }[name]()
        options = {"data_format": "NHWC", "nan_policy": "keep", "temperature": 0.5}
        actual = self.front_end.run(lambda sw, *both: getattr(sw, name)(*both, **options), x, element)
        assert_close(actual, expected, x.dtype, 10)


def mixing_case(seed, dtype, outputs=None, rank=None):
    """A window case, and what it should give."""
    case = cases.window_case(seed, dtype, ("dilation", "erosion")[seed % 2], rank=rank)
    case.x = case.x[..., :3]
    shape = (*case.element.shape[: case.x.ndim - 2], case.x.shape[-1], outputs or 1 + seed % 4)
    case.element = cases.element(case.rng, shape, 1, dtype).reshape(shape)
    expected = learning_reference.Mixing(case.x, case.element, minimum=case.op == "erosion", **case.geometry)
    case.op = {"dilation": "max_plus_conv", "erosion": "min_plus_conv"}[case.op]
    return case, expected


class Mixing:
    front_end: FrontEnd

    def check_mixing(self, case, expected):
        grad = case.whole_numbers(expected.values.shape)
        to_input, to_element = expected.gradients(grad)
        assert_same(self.front_end.values(case), case.lay_out(expected.values))
        for pair in zip(
            self.front_end.gradients(case, case.lay_out(grad)),
            (case.lay_out(to_input), to_element),
            strict=False,
        ):
            assert_same(*pair)
        if isinstance(self.front_end, Differentiable):
            function, arrays = window_call(case)
            tangents = tuple(case.whole_numbers(array.shape) for array in arrays)
            change = self.front_end.jvp(function, tangents, *arrays).astype(float)
            exact = expected.gradients(grad.astype(float))
            pulled = sum(
                map(np.vdot, (case.lay_out(exact[0]), exact[1]), [t.astype(float) for t in tangents])
            )
            assert np.vdot(change, case.lay_out(grad).astype(float)) == pulled

    @pytest.mark.parametrize("seed", cases.quick_if(range(18), 1))
    def test_channel_mixing(self, seed):
        self.check_mixing(*mixing_case(seed, _dtype(seed), rank=1 + seed // 2 % 3 % (2 + seed // 12)))


class Indices:
    front_end: FrontEnd

    @pytest.mark.parametrize("seed", cases.quick_if(range(len(cases.DTYPES)), 0))
    def test_indices(self, seed):
        case = cases.window_case(seed, cases.DTYPES[seed], rank=1 + seed % 2)
        expected, case.geometry["return_indices"] = case.expected, True
        function, arrays = window_call(case)
        values, indices = (
            self.front_end.run(lambda *inputs, i=i: function(*inputs)[i], *arrays) for i in range(2)
        )
        assert_same(values, case.lay_out(expected.values))
        assert_same(indices, case.lay_out(learning_reference.indices(expected)))

    def test_a_void_has_no_index(self):
        x, options = np.float32([[[1, np.nan, 2, 3]]]), {"data_format": "NCW", "nan_policy": "keep"}
        for i, expected in enumerate((np.float32([np.nan, np.nan, np.nan, 2]), np.array([-1, -1, -1, 2]))):
            found = self.front_end.run(
                lambda sw, x, i=i: sw.dilation(x, [True, False, False], return_indices=True, **options)[i], x
            )
            assert_same(found[0, 0], expected)

    @pytest.mark.parametrize("seed", cases.quick_if(range(6), 1))
    def test_unpooling_keeps_the_last(self, seed):
        rng, rank, is_first = np.random.default_rng(seed), 1 + seed % 3, seed % 2 == 1
        size, shape = tuple(rng.integers(2, 5, rank).tolist()), (2, *[3] * rank, 2)
        values, indices = rng.normal(size=shape).astype("f4"), rng.integers(-1, np.prod(size), shape)
        expected, owners = learning_reference.unpool(values, indices, size)

        def lay_out(array):
            return np.moveaxis(array, -1, 1).copy() if is_first else array

        def unpool(sw, values, indices):
            return sw.max_unpool(values, indices, size, data_format=cases.FORMATS[rank, is_first])

        assert_same(self.front_end.run(unpool, lay_out(values), lay_out(indices)), lay_out(expected))
        if isinstance(self.front_end, Differentiable):
            laid_out, stayed = lay_out(indices), np.zeros_like(values)
            stayed[tuple(np.transpose(list(owners.values())))] = 1
            (grad,) = self.front_end.vjp(
                lambda sw, pooled: unpool(sw, pooled, laid_out), lay_out(expected), lay_out(values)
            )
            assert_same(grad, lay_out(values * stayed))


class Learning(Soft, Mixing, Indices):
    pass
