"""Random calls of SciPy and scikit-image give the same with the accelerator as without it.

They are drawn to meet every difference that the docs list between our functions and theirs.
"""

import copy
import warnings

import numpy as np
import pytest

from stridewise import accel
from stridewise.accel._scipy import SERVICES
from tests.cases import ALL_CASES

ndimage = pytest.importorskip("scipy.ndimage")
morphology = pytest.importorskip("skimage.morphology")
restoration = pytest.importorskip("skimage.restoration")

pytestmark = pytest.mark.slow

CALLS = 1500 if ALL_CASES else 150
DTYPES = ["?", "u1", "u1", "i1", "i2", "u2", "u8", "i8", "f2", "f4", "f4", "f8", ">i2", "c8", "q"]
DTYPES += [np.dtype("u1", metadata={"enum": {"on": 1}})]
MODES = ["reflect", "constant", "nearest", "mirror", "wrap", "grid-constant", "grid-wrap"]


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def one_of(self, *options):
        return options[self.rng.integers(len(options))]

    def rarely(self):
        return self.rng.random() < 0.06

    def image(self, ranks=(1, 2, 2, 3, 4)):
        rank, dtype = self.one_of(*ranks), np.dtype(self.one_of(*DTYPES))
        shape = self.rng.integers(0 if self.rarely() else 4, 12 if rank < 3 else 7, rank)
        x = self.rng.integers(-20 if dtype.kind in "if" else 0, 40, shape) * (self.rng.random(shape) < 0.8)
        x = (x / 3 if dtype.kind == "f" else x).astype(dtype, order=self.one_of("C", "F"))
        if self.rng.random() < 0.2 and x.size and dtype.kind in "iuf":
            limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
            specials = [
                limits.min,
                limits.max,
                *([np.nan, np.inf] if dtype.kind == "f" else [limits.max - 1]),
            ]
            for _ in range(3):
                x.flat[self.rng.integers(x.size)] = self.one_of(*specials)
        if self.rarely():
            return self.one_of(np.ma.masked_equal(x, 3), x.tolist(), x[::-1], np.ones_like(x))
        return x

    def sides(self, count):
        return self.rng.integers(1, 14 if self.rarely() else 5, count) | self.one_of(0, 1)

    def footprint(self, count):
        taps = self.rng.random(self.sides(count + self.rarely())) < self.one_of(0.5, 0.8, 1)
        for axis in range(taps.ndim) if self.rng.random() < 0.4 else ():
            taps = taps | np.flip(taps, axis)
        return self.one_of(taps, taps, taps.astype("u1"), taps.tolist())

    def origin(self, count):
        return self.one_of(
            0, 0, 0, 0, 0, 1, -1, -1, np.int8(1), np.int64(-1), self.rng.integers(-1, 2, count).tolist()
        )

    def axes(self, options, rank):
        """Perhaps adds `axes`, and gives their number."""
        if self.rng.random() < 0.75:
            return rank
        options["axes"] = self.rng.permutation(rank)[: self.rng.integers(1, rank + 1)].tolist()
        return len(options["axes"])

    def output(self, x, dtype):
        same = np.zeros(np.shape(x), dtype, order=self.one_of("C", "F"))
        return self.one_of(*[None] * 6, same, same, x, np.float32, dtype, np.zeros(np.shape(x), "i2"))

    def grey(self, name):
        x, options = self.image(), {}
        count = 1 if name.endswith("1d") else self.axes(options, np.ndim(x))
        kind = "size" if name.endswith("1d") else self.one_of("size", "footprint", "footprint", "structure")
        if kind == "size" or self.rarely():
            options["size"] = self.one_of(
                3, 3, 3, np.uint8(3), np.int32(3), 2, 1, 2.5, 0, 40, self.sides(count).tolist()
            )
        if kind != "size":
            options["footprint"] = self.footprint(count)
        if kind == "structure" and "filter" not in name:
            heights = self.rng.integers(-3, 4, np.shape(options["footprint"]))
            options["structure"] = heights * self.one_of(1, 1, 0, 0.5, 0.1, 100)
            if not np.any(options["footprint"]) or self.rng.random() < 0.5:  # SciPy would crash on no tap
                options["footprint"] = None
        if name.endswith("1d"):
            options["axis"] = self.one_of(0, -1, -1, 4)
        options["mode"] = (
            [self.one_of(*MODES) for _ in range(count)] if self.rarely() else self.one_of(*MODES)
        )
        options["cval"] = self.one_of(0, 0, 0, 1, 7.0, -2, 0.1, 300, np.inf, np.nan, 2**63 - 1)
        return [x], options | {"origin": self.origin(count), "output": self.output(x, np.asarray(x).dtype)}

    def ranks(self, name):
        (x,), options = self.grey(name)
        if np.ndim(x) == 1:  # SciPy writes outside an output of another dtype, and for a long window
            is_own = options["output"] is x
            x = np.resize(x, 60) if np.size(x) else np.ones(60)
            options["output"] = x if is_own else None
        if np.ndim(x) > 2 and options.get("size") == 40:  # SciPy's table of offsets would take gigabytes
            options["size"] = 8
        if name == "rank_filter":
            options["rank"] = self.one_of(0, 1, 1, 2, -1, -2, 99)
        if name == "percentile_filter":
            options["percentile"] = self.one_of(0, 25, 33.3, 50, 90, 100, -20, 101)
        return [x], options

    def labels(self, ranks=(1, 2, 2, 3, 3, 4)):
        """A few labels, in bools half of the time, and now and then with an axis of one item."""
        x = self.image(ranks)
        if type(x) is np.ndarray and x.dtype.kind in "iu" and not self.rarely():
            x = np.where(x > 15, x % 3 + 1, 0).astype(x.dtype, order="K")
        if type(x) is np.ndarray and self.rng.random() < 0.4:
            x = np.abs(x) > 1
        return x[..., :1] if self.rarely() and type(x) is np.ndarray else x

    def connectivity(self, x):
        return self.one_of(1, 1, np.ndim(x), np.ndim(x), 2, 0 if self.rarely() else 1)

    def label(self, name):
        x = self.labels()
        structure = ndimage.generate_binary_structure(np.ndim(x), self.connectivity(x))
        if self.rng.random() < 0.3:
            structure = self.rng.random(structure.shape) < 0.3
            structure = structure if self.rarely() else structure | np.flip(structure)
        output = self.output(x, np.dtype(self.one_of("i4", "i8", "u2", "u1")))
        return [x], {"structure": self.one_of(None, structure, structure), "output": output}

    def find_objects(self, name):
        x = self.labels()
        x = np.minimum(x, 99).astype(x.dtype) if getattr(x, "dtype", np.dtype(bool)).kind in "iuf" else x
        return [x], {"max_label": self.one_of(0, 0, 2, 9, -1)}

    def measure_label(self, name):
        x = self.labels()
        options = {"background": self.one_of(None, None, 0, 1), "return_num": self.one_of(False, True)}
        return [x], options | {"connectivity": self.one_of(None, self.connectivity(x))}

    def small_parts(self, name):
        (x,), _ = self.find_objects(name)
        older = "min_size" if name.endswith("objects") else "area_threshold"
        options = {self.one_of("max_size", "max_size", older): self.one_of(1, 2, 3, 9, 0, 2.5)}
        options |= {"out": np.zeros_like(x)} if self.rarely() else {}
        return [x], options | {"connectivity": self.connectivity(x)}

    def watershed(self, name):
        x = self.image()
        shape = np.shape(x)
        markers = (self.rng.random(shape) < 4 / max(np.size(x), 1)) * self.rng.integers(-1, 4, shape)
        markers = markers.astype(self.one_of("i4", "i8", "u1", "i2"), order=self.one_of("C", "C", "C", "F"))
        mask = self.rng.random(shape) < 0.8
        options = {"mask": self.one_of(None, mask, np.asfortranarray(mask), mask * 0.5)}
        options |= {"compactness": 0.1 * self.rarely(), "watershed_line": bool(self.rarely())}
        return [x, markers], options | {"connectivity": self.connectivity(x)}

    def edt(self, name):
        x = self.labels()
        steps = tuple(self.rng.choice([1, 2, 0.5, 30, 0.7 if self.rarely() else 3], np.ndim(x)).tolist())
        steps = steps[0] if len(steps) == 1 else steps
        return [x], {"anisotropy": self.one_of(None, steps), "black_border": self.one_of(False, True)}

    def placed_structure(self, x, count, needs_centre=False):
        """With an origin inside it, and no larger than the image: else SciPy writes outside its arrays."""
        if self.rng.random() < 0.4 or not np.size(x):
            return None, self.origin(count) if np.size(x) else 0
        taps = np.array(self.footprint(count))
        taps = taps[(slice(min(np.shape(x))),) * taps.ndim]
        centre = [self.one_of(size // 2, self.rng.integers(size)) for size in taps.shape]
        if needs_centre:  # or SciPy may repeat for ever
            taps[tuple(centre)] = 1
        return taps, [int(index - size // 2) for index, size in zip(centre, taps.shape, strict=True)]

    def binary(self, name):
        x, options = self.image(), {}
        count = self.axes(options, np.ndim(x))
        options.get("axes", []).sort()
        x = np.asarray(x) != 0 if self.rng.random() < 0.3 else x
        output = self.output(x, np.dtype(bool))
        options["output"] = (
            output if getattr(output, "dtype", bool) is np.dtype(bool) else self.one_of(None, bool)
        )
        if name == "binary_hit_or_miss":
            for number in (1, 2):
                options[f"structure{number}"], options[f"origin{number}"] = self.placed_structure(x, count)
            if options["structure2"] is None:
                options["origin2"] = None
            return [x], options
        floods, iterations = (
            name in ("binary_propagation", "binary_fill_holes"),
            self.one_of(1, 1, 2, 3, 20, 0, 1.0),
        )
        structure, options["origin"] = self.placed_structure(x, count, floods or iterations == 0)
        if name != "binary_fill_holes":
            mask = self.rng.random(np.shape(x)) < 0.7
            options |= {
                "mask": self.one_of(None, None, mask, mask * 256),
                "border_value": self.one_of(0, 0, 1),
            }
        if not floods:
            options |= {"iterations": iterations, "brute_force": self.rarely()}
        return [x, structure], options

    def distances(self, name):
        x = self.image()
        steps = self.rng.choice([1, 2, 0.5, -3, 0.7, 30], np.ndim(x))
        options = {"sampling": self.one_of(None, None, 2, steps, steps.tolist(), [1] * 5)}
        options |= {"return_distances": not self.rarely(), "return_indices": self.one_of(False, True)}
        if self.rarely():
            options["distances"] = np.zeros(np.shape(x), self.one_of("f8", "f8", "f4"))
        if self.rarely():
            options["indices"] = np.zeros((np.ndim(x), *np.shape(x)), self.one_of("i4", "i4", "i8"))
        return [x], options

    def reconstruction(self, name):
        mask, method = self.image(), self.one_of("dilation", "erosion")
        other = self.rng.permutation(np.ravel(mask)).reshape(np.shape(mask))
        seed = other if self.rarely() else (np.minimum if method == "dilation" else np.maximum)(mask, other)
        if np.isnan(np.asarray(mask, complex)).any():  # scikit-image may crash on NaN
            seed = mask = np.nan_to_num(mask)
        footprint = self.one_of(None, self.footprint(np.ndim(mask)))
        footprint = None if np.ndim(footprint) != np.ndim(mask) else footprint
        return [seed, mask], {"method": "open" if self.rarely() else method, "footprint": footprint}

    def rolling_ball(self, name):
        x = self.image((1, 2, 2, 3))
        options = {"radius": self.one_of(1, 2, 3.5, 9, 0), "nansafe": self.rarely()}
        if self.rng.random() < 0.3:
            kernel = restoration.ellipsoid_kernel(self.sides(np.ndim(x)) + 2, 7)
            options["kernel"] = self.one_of(kernel, kernel, self.rng.random(kernel.shape) * 50)
        return [x], options


def outcome(function, arguments, options):
    """All that a caller can see: the result or the error, the arguments afterwards, and the warnings."""
    arguments, options = copy.deepcopy((arguments, options))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*arguments, **options)
        except Exception as error:
            result = repr(error)
    given = [*arguments, *options.values()]
    results = result if isinstance(result, tuple) else (result,)
    identities = [[result is other for other in given] for result in results if result is not None]
    return [*results, *given], (
        type(result),
        identities,
        [(warning.category, str(warning.message)) for warning in caught],
    )


def assert_same_array(actual, expected, tolerance):
    assert (actual.dtype.char, actual.dtype.metadata) == (expected.dtype.char, expected.dtype.metadata)
    assert (type(actual), actual.dtype, actual.shape) == (type(expected), expected.dtype, expected.shape)
    orders = [
        np.argsort([step for step, size in zip(array.strides, array.shape, strict=True) if size > 1])
        for array in (actual, expected)
    ]
    assert np.array_equal(*orders) or not actual.size
    if tolerance and actual.dtype == np.float64:
        np.testing.assert_allclose(actual, expected, tolerance)
    else:
        np.testing.assert_array_equal(actual, expected)


FUNCTIONS = {
    **{f"scipy.ndimage.{name}": Draw.binary if "binary" in name else Draw.grey for name in SERVICES},
    **{f"scipy.ndimage.{name}_filter": Draw.ranks for name in ("median", "percentile", "rank")},
    "scipy.ndimage.distance_transform_edt": Draw.distances,
    "scipy.ndimage.label": Draw.label,
    "scipy.ndimage.find_objects": Draw.find_objects,
    "skimage.morphology.reconstruction": Draw.reconstruction,
    "skimage.morphology.remove_small_objects": Draw.small_parts,
    "skimage.morphology.remove_small_holes": Draw.small_parts,
    "skimage.measure.label": Draw.measure_label,
    "skimage.segmentation.watershed": Draw.watershed,
    "skimage.restoration.rolling_ball": Draw.rolling_ball,
    "edt.edt": Draw.edt,
    "edt.edtsq": Draw.edt,
}


@pytest.mark.parametrize("full_name", FUNCTIONS)
@pytest.mark.very_slow
def test_random_calls(full_name, fresh):
    package, _, name = full_name.rpartition(".")
    accel.install(libraries=["edt"])  # it is served only if it is imported afterwards
    module, make = pytest.importorskip(package), FUNCTIONS[full_name]
    accel.uninstall()
    calls = [make(Draw([seed, *name.encode()]), name) for seed in range(CALLS)]
    expected = [outcome(getattr(module, name), *call) for call in calls]
    accel.install(libraries=["scipy", "skimage", "edt"], min_items=0)
    for call, (values, facts) in zip(calls, expected, strict=True):
        our_values, our_facts = outcome(getattr(module, name), *call)
        try:
            assert our_facts == facts
            for ours, theirs in zip(our_values, values, strict=True):
                if isinstance(theirs, np.ndarray):
                    assert_same_array(ours, theirs, 3e-16 * ("0.7" in str(call[1].get("sampling"))))
                else:
                    assert (type(ours), repr(ours)) == (type(theirs), repr(theirs))
        except AssertionError as error:
            error.add_note(f"in {name}{call}")
            raise
    usage = accel.report()[full_name]
    assert usage.served >= 5 and len(usage.reasons) >= 3, usage


def test_pillows_bools_keep_their_bytes_and_their_errors(fresh):
    """They are read-only, and True is 255."""
    mask = (255 * (np.random.default_rng(0).random((20, 30)) < 0.6)).astype(np.uint8).view(bool)
    mask.flags.writeable = False
    disk = morphology.disk(1)
    accel.install(libraries=["edt"])
    edt = pytest.importorskip("edt")
    accel.uninstall()
    calls = [
        lambda: ndimage.median_filter(mask, 3),
        lambda: ndimage.grey_dilation(mask, footprint=disk),
        lambda: ndimage.white_tophat(mask, 3),
        lambda: ndimage.binary_erosion(mask, mask=mask, iterations=2),
        lambda: ndimage.binary_propagation(mask, mask=~mask),
        lambda: ndimage.binary_fill_holes(mask),
        lambda: morphology.remove_small_objects(mask),
        lambda: morphology.remove_small_holes(mask),
        lambda: edt.edt(mask),
    ]

    def outcomes():
        results = [outcome(call, [], {})[0][0] for call in calls]
        return [result if isinstance(result, str) else result.tobytes() for result in results]

    expected = outcomes()
    accel.install(libraries=["scipy", "skimage", "edt"], min_items=0)
    assert outcomes() == expected
    assert accel.report()["scipy.ndimage.binary_fill_holes"].served == 1


def test_scikit_images_morphology_reaches_our_kernels(fresh):
    x = np.random.default_rng(0).integers(0, 255, (40, 50), np.uint8)

    def run():
        return morphology.white_tophat(x, morphology.disk(4)), morphology.h_maxima(x, 20)

    expected = run()
    accel.install(libraries=["scipy", "skimage"], min_items=0)
    np.testing.assert_array_equal(run(), expected, strict=True)
    assert all(usage.served and not usage.declined for usage in accel.report().values())
    assert {"scipy.ndimage.grey_erosion", "skimage.morphology.reconstruction"} <= accel.report().keys()


PLUGIN = """
from stridewise import accel
accel.install(libraries=["scipy"], min_items=0)

def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"served {sum(usage.served for usage in accel.report().values())}")
"""


@pytest.mark.very_slow
def test_scipys_own_suite_passes(python):
    command = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "-rfE", "--tb=no", "--pyargs", "scipy.ndimage"]
    lines = python(*command, "-p", "plugin", files={"plugin.py": PLUGIN}, check=False).stdout.splitlines()
    served = next(int(line.split()[1]) for line in lines if line.startswith("served "))
    assert served > 1000 and " passed" in lines[-1]
    failed = [line for line in lines if line.startswith(("FAILED", "ERROR"))]
    if failed:
        assert failed == [
            line
            for line in python(*command, check=False).stdout.splitlines()
            if line.startswith(("FAILED", "ERROR"))
        ]
