"""Soft maxima, channel mixing and indices as plain loops, over the candidates of `reference`."""

import math

import numpy as np

from . import reference


class Soft:
    """In float64. `weights` has (output, input, element index, weight) for each term of a finite window."""

    def __init__(self, x, element, temperature, *, nan_policy="propagate", minimum=False, **geometry):
        heights = element if element.dtype == bool else element.astype(float)
        hard = reference.Search(x.astype(float), heights, nan_policy=nan_policy, minimum=minimum, **geometry)
        self.values, self.weights, self._hard, self._element = hard.values.copy(), [], hard, element
        for output, taps in hard.windows:
            if math.isfinite(best := hard.values[output]):
                terms = [(math.exp(hard.sign * (v - best) / temperature), i, t) for v, i, t in taps if v == v]
                total = math.fsum(term for term, _, _ in terms)
                self.values[output] += hard.sign * temperature * math.log(total)
                self.weights += [(output, i, t, term / total) for term, i, t in terms if term]

    def gradients(self, grad):
        """For the input, the element and the temperature."""
        hard, grad = self._hard, grad.astype(float)
        to_input, to_element, to_temperature = np.zeros(hard.x.shape), np.zeros(hard.cells), 0.0
        for output, index, tap, weight in self.weights:
            to_input[index] += grad[output] * weight
            to_element[tap] += hard.sign * grad[output] * weight
            to_temperature -= hard.sign * grad[output] * weight * math.log(weight or 1)
        return to_input, to_element.reshape(self._element.shape), to_temperature


class Mixing:
    """One plain search for each output channel, in which the input's channels are a last spatial axis."""

    def __init__(self, x, element, *, strides, rates, padding, minimum=False, **options):
        rank, self._order = x.ndim - 2, slice(None, None, -1 if minimum else 1)
        if padding == "SAME":
            spans = [(k - 1) * r + 1 for k, r in zip(element.shape, rates, strict=False)]
            totals = [
                max((-(-n // s) - 1) * s + e - n, 0)
                for n, s, e in zip(x.shape[1:], strides, spans, strict=False)
            ]
            padding = [(total // 2, total - total // 2) for total in totals]
        geometry = {
            "strides": [*strides, 1],
            "rates": [*rates, 1],
            "padding": [*([(0, 0)] * rank if padding == "VALID" else padding), (0, 0)],
        }
        self._searches = [  # a minimum would mirror that axis too
            reference.Search(
                x[..., None], element[..., self._order, o], minimum=minimum, **geometry, **options
            )
            for o in range(element.shape[-1])
        ]
        self.values = np.concatenate([search.values[..., 0] for search in self._searches], -1)

    def gradients(self, grad):
        pairs = [(search, grad[..., o, None, None].astype(float)) for o, search in enumerate(self._searches)]
        to_input = sum(search.grad_input(part)[..., 0] for search, part in pairs)
        to_element = np.stack([search.grad_element(part)[..., self._order] for search, part in pairs], -1)
        return to_input.astype(grad.dtype), to_element.astype(grad.dtype)


def indices(search):
    found = np.full(search.shape, -1)
    for output, (_, index, _) in search.winners.items():
        found[output] = np.ravel_multi_index(index[1:-1], search.x.shape[1:-1])
    return found


def unpool(values, indices, size):
    """The result, and which of the values stayed."""
    result, owners = np.zeros((len(values), *size, values.shape[-1]), values.dtype), {}
    for source in np.ndindex(values.shape):
        if indices[source] >= 0:
            owners[(source[0], *np.unravel_index(indices[source], size), source[-1])] = source
    for target, source in owners.items():
        result[target] = values[source]
    return result, owners
