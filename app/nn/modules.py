"""PyTorch's norm modules, on tiletune's kernels."""

import torch
from torch import Tensor

from . import layer_norm, rms_norm
from .fallback import suits_kernels
from .precision import RMS_EPS, widened
from .vendor import COMPILED, Vendor


class LayerNorm(torch.nn.LayerNorm):
    """`torch.nn.LayerNorm`, which it falls back to for a tensor that the kernels cannot take."""

    vendor: Vendor = "auto"

    def forward(self, input: Tensor) -> Tensor:
        weight, bias, shape = self.weight, self.bias, self.normalized_shape
        if not suits_kernels(input, weight):
            return super().forward(input)
        x = widened(input)
        if torch.compiler.is_compiling():
            vendor = "never" if self.vendor == "never" else COMPILED
        elif layer_norm.prefers_vendor(x, shape, weight, bias, vendor := self.vendor):
            return torch.nn.functional.layer_norm(x, shape, weight, bias, self.eps)
        return layer_norm.apply(x, weight, bias, shape, self.eps, vendor)


class RMSNorm(torch.nn.RMSNorm):
    """`torch.nn.RMSNorm`, which it falls back to for a tensor that the kernels cannot take."""

    vendor: Vendor = "auto"

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight
        if not suits_kernels(x, weight):
            return super().forward(x)
        eps = RMS_EPS if self.eps is None else self.eps
        return self._normalise(x, x.new_ones(self.normalized_shape) if weight is None else weight, eps)

    def _normalise(self, x: Tensor, weight: Tensor, eps: float) -> Tensor:
        if torch.compiler.is_compiling():
            vendor = "never" if self.vendor == "never" else COMPILED
        elif rms_norm.prefers_vendor(x, weight, vendor := self.vendor):
            return rms_norm.vendors_call(x, weight, eps)
        return rms_norm.apply(x, weight, eps, vendor)
