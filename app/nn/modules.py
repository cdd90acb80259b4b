"""PyTorch's norm modules, on tiletune's kernels."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled

from ..kernels.remembered import remembered
from . import norms
from .fallback import suits_kernels
from .precision import RMS_EPS, widened

_MODULE_GETATTR = torch.nn.Module.__getattr__


class LayerNorm(torch.nn.LayerNorm):
    """`torch.nn.LayerNorm`, which it falls back to for a tensor that the kernels cannot take."""

    vendor = "auto"  # A `Vendor`, which TorchScript would refuse as an annotation.

    def forward(self, input: Tensor) -> Tensor:
        if torch.jit.is_scripting():  # type: ignore[attr-defined]
            return torch.nn.functional.layer_norm(
                input, self.normalized_shape, self.weight, self.bias, self.eps
            )
        else:  # noqa: RET505, for TorchScript leaves out only a branch
            return self._tiletune_forward(input)

    def _tiletune_forward(self, x: Tensor) -> Tensor:
        weight, bias = parameter(self, "weight"), parameter(self, "bias")
        run = _layer_norm if _is_any_autocast_enabled() else _remembered_layer_norm
        y = run(x, weight, bias, self.normalized_shape, self.eps, self.vendor)
        return torch.nn.LayerNorm.forward(self, x) if y is None else y


class RMSNorm(torch.nn.RMSNorm):
    """`torch.nn.RMSNorm`, which it falls back to for a tensor that the kernels cannot take."""

    vendor = "auto"

    def forward(self, x: Tensor) -> Tensor:
        if torch.jit.is_scripting():  # type: ignore[attr-defined]
            return torch.nn.functional.rms_norm(x, self.normalized_shape, self.weight, self.eps)
        else:  # noqa: RET505, for TorchScript leaves out only a branch
            return self._tiletune_forward(x)

    def _tiletune_forward(self, x: Tensor) -> Tensor:
        weight = parameter(self, "weight")
        run = _rms_norm if _is_any_autocast_enabled() else _remembered_rms_norm
        y = run(x, self.normalized_shape if weight is None else weight, self.eps, self.vendor)
        return torch.nn.RMSNorm.forward(self, x) if y is None else y


def parameter(module: torch.nn.Module, name: str) -> Any:
    """`getattr`, without the failed lookup that comes before a module's own."""
    parameters = module._parameters
    is_usual = name in parameters and type(module).__getattr__ is _MODULE_GETATTR
    return parameters[name] if is_usual else getattr(module, name)


def _layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, shape: Sequence[int], eps: float, vendor: str
) -> Tensor | None:
    if not suits_kernels(x, weight, bias):
        return None
    return norms.layer_norm(widened(x), weight, bias, shape, eps, vendor)


def _rms_norm(x: Tensor, weight: Tensor | Sequence[int], eps: float | None, vendor: str) -> Tensor | None:
    """A module without a weight gives its shape."""
    if not suits_kernels(x, weight if isinstance(weight, Tensor) else None):
        return None
    gamma = weight if isinstance(weight, Tensor) else x.new_ones(weight)
    return norms.rms_norm(widened(x, "rms_norm"), gamma, RMS_EPS if eps is None else eps, vendor)


_remembered_layer_norm = remembered(_layer_norm, otherwise=_layer_norm)
_remembered_rms_norm = remembered(_rms_norm, otherwise=_rms_norm)
