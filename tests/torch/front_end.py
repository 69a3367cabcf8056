import torch

import stridewise.torch as swt
from stridewise.torch._tensors import as_numpy, from_numpy
from tests.conformance import Differentiable


class Torch(Differentiable):
    def __init__(self, device="cpu"):
        self.device = device

    def _tensors(self, arrays):
        return tuple(from_numpy(array.copy()).to(self.device) for array in arrays)

    def run(self, function, *arrays):
        return as_numpy(function(swt, *self._tensors(arrays)).cpu())

    def vjp(self, function, grad, *arrays):
        tensors = [tensor.requires_grad_() for tensor in self._tensors(arrays)]
        gradients = torch.autograd.grad(function(swt, *tensors), tensors, self._tensors([grad]))
        return [as_numpy(gradient.cpu()) for gradient in gradients]

    def jvp(self, function, tangents, *arrays):
        _, change = torch.func.jvp(
            lambda *args: function(swt, *args), self._tensors(arrays), self._tensors(tangents)
        )
        return as_numpy(change.cpu())
