"""The contract as plain loops. It shares no code with the package."""

import itertools
import math

import ml_dtypes
import numpy as np

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = [np.dtype(t) for t in (np.float32, np.float64, np.float16, BFLOAT16)]
INTEGERS = [np.dtype(t) for t in ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8")]


def bounds(dtype):
    if dtype in FLOATS or np.dtype(dtype) == np.dtype(object):
        return -math.inf, math.inf
    return (0, 1) if np.dtype(dtype).kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def saturate(values, dtype):
    """Exact values, as an object array, to `dtype`."""
    with np.errstate(all="ignore"):
        if dtype in FLOATS:
            return values.astype(float).astype(dtype)
        lowest, highest = bounds(dtype)
        return np.array([min(max(v, lowest), highest) for v in values.ravel()], dtype).reshape(values.shape)


def each(value, rank):
    return (value,) * rank if isinstance(value, int) else tuple(value)


def axis(n, k, stride, rate, padding):
    """The number of outputs, and the padding before."""
    span = (k - 1) * rate + 1
    if padding in ("SAME", "MIRRORED"):
        out = math.ceil(n / stride)
        total = max((out - 1) * stride + span - n, 0)
        return out, total // 2 if padding == "SAME" else total - total // 2
    before, after = (0, 0) if padding == "VALID" else padding
    return (n + before + after - span) // stride + 1, before


def candidates(x, element, strides, rates, padding, minimum):
    """For each output of a channels-last `x`: its index, and (value, input, element index) for each tap."""
    rank = x.ndim - 2
    size = element.shape[:rank]
    element = element.reshape(*size, -1)
    strides, rates = each(strides, rank), each(rates, rank)
    paddings = [padding] * rank if isinstance(padding, str) else padding
    outs, befores = zip(*map(axis, x.shape[1:-1], size, strides, rates, paddings), strict=True)
    shape = (x.shape[0], *outs, x.shape[-1])
    found = []
    for n, *p, c in np.ndindex(shape):
        taps = []
        for t in itertools.product(*map(range, size)):
            q = [pi * s + ti * r - b for pi, s, ti, r, b in zip(p, strides, t, rates, befores, strict=True)]
            tap = (
                *([k - 1 - ti for k, ti in zip(size, t, strict=True)] if minimum else t),
                c % element.shape[-1],
            )
            height = (0 if element[tap] else -math.inf) if element.dtype == bool else element[tap]
            if not all(0 <= qi < m for qi, m in zip(q, x.shape[1:-1], strict=True)):
                continue
            value = x[(n, *q, c)]
            height = x.dtype.type(height) if x.dtype in FLOATS else height
            if height == -math.inf:
                continue
            if x.dtype not in FLOATS:
                value, height = value if x.dtype == object else int(value), int(height)
            value = value - height if minimum else value + height
            taps.append((float(value) if x.dtype in FLOATS else value, (n, *q, c), tap))
        found.append(((n, *p, c), taps))
    return shape, found


class Search:
    """Every window's value and winner, for a channels-last `x`."""

    def __init__(
        self, x, element, *, strides=1, rates=1, padding="SAME", nan_policy="propagate", minimum=False
    ):
        self.x, self.element, self.sign = x, element, -1 if minimum else 1
        self.cells = (*element.shape[: x.ndim - 2], element.size // math.prod(element.shape[: x.ndim - 2]))
        with np.errstate(all="ignore"):
            self.shape, self.windows = candidates(x, element, strides, rates, padding, minimum)
        self.exact = np.full(self.shape, -self.sign * math.inf, object)
        self.winners = {}
        for output, taps in self.windows:
            nans = [tap for tap in taps if tap[0] != tap[0]]
            numbers = [tap for tap in taps if tap[0] == tap[0]]
            if nans and nan_policy == "propagate":
                self.winners[output] = nans[0]
            elif numbers:  # Python's min and max keep the first of equals
                self.winners[output] = (min if minimum else max)(numbers, key=lambda tap: tap[0])
        for output, (value, _, _) in self.winners.items():
            self.exact[output] = value
        self.values = None if x.dtype == object else saturate(self.exact, x.dtype)

    def _add_up(self, shape, payments, grad, sign=1):
        total = np.zeros(shape, object)
        for output, index in payments:
            total[index] += sign * (float if grad.dtype in FLOATS else int)(grad[output])
        return saturate(total, grad.dtype)

    def grad_input(self, grad):
        return self._add_up(self.x.shape, [(o, tap[1]) for o, tap in self.winners.items()], grad)

    def grad_element(self, grad):
        payments = [(o, tap[2]) for o, tap in self.winners.items()]
        return self._add_up(self.cells, payments, grad, self.sign).reshape(self.element.shape)

    def grad_all_ties(self, grad):
        ties = [
            (output, index)
            for output, taps in self.windows
            for value, index, _ in taps
            if value == self.exact[output] or (value != value and self.exact[output] != self.exact[output])
        ]
        return self._add_up(self.x.shape, ties, grad)

    def gather(self, source):
        result = np.zeros(self.shape, source.dtype)
        for output, (_, index, _) in self.winners.items():
            result[output] = source[index]
        return result

    def gather_element(self, source):
        result = np.zeros(self.shape, source.dtype)
        for output, (_, _, tap) in self.winners.items():
            result[output] = self.sign * float(source.reshape(self.cells)[tap])
        return result


def composite(name, x, element, **options):
    """With heights, integers stay exact until the end."""
    flat = element.dtype == bool or np.isin(element.astype(float), (0, -math.inf)).all()

    def step(image, minimum, padding):
        search = Search(image, element, minimum=minimum, padding=padding, **options)
        if x.dtype in FLOATS:
            return search.values
        return saturate(search.exact, x.dtype).astype(object) * 1 if flat else search.exact

    original = x if x.dtype in FLOATS else x.astype(object) * 1
    with np.errstate(all="ignore"):
        if name == "morphological_gradient":
            result = step(x, False, "SAME") - step(x, True, "SAME")
        else:
            opens = name in ("opening", "top_hat")
            result = step(step(x, opens, "SAME"), not opens, "MIRRORED")
            if name == "top_hat":
                result = original - result
            elif name == "black_hat":
                result = result - original
    return saturate(result.astype(object), x.dtype)


def slice_sources(
    shape, begin, end, strides, begin_mask=0, end_mask=0, ellipsis_mask=0, new_axis_mask=0, shrink_axis_mask=0
):
    """The slice's shape, and the input index of each of its items in row-major order."""
    kinds = [
        "ellipsis" if ellipsis_mask >> i & 1 else "new" if new_axis_mask >> i & 1 else "axis"
        for i in range(len(begin))
    ]
    picks, result = [], []
    for i, kind in enumerate(kinds if "ellipsis" in kinds else [*kinds, "ellipsis"]):
        if kind == "new":
            result.append(1)
        elif kind == "ellipsis":
            for _ in range(len(shape) - kinds.count("axis")):
                result.append(shape[len(picks)])
                picks.append(range(result[-1]))
        elif shrink_axis_mask >> i & 1:
            picks.append([range(shape[len(picks)])[begin[i]]])
        else:
            start, stop = None if begin_mask >> i & 1 else begin[i], None if end_mask >> i & 1 else end[i]
            picks.append(range(shape[len(picks)])[start : stop : strides[i]])
            result.append(len(picks[-1]))
    return tuple(result), list(itertools.product(*picks))
