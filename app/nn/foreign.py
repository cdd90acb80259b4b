"""The forward pass of another library's norm, whose formula has been recognised."""

from typing import Any, cast

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled

from ..kernels import layer_norm, layer_norm_fwd_1pass
from ..kernels.remembered import remembered
from . import norms
from .fallback import suits_kernels, suits_norm
from .modules import parameter
from .recognition import Formula


class ForeignNorm(torch.nn.Module):
    """Comes before the original class, whose `forward` takes every call that the kernels cannot."""

    # With no annotations, which TorchScript would try to compile.
    _formula = cast(Formula | None, None)
    """None in a module that was constructed from the combined class."""
    _original = cast(Any, None)
    vendor = "auto"

    def _tiletune_forward(self, *args: Any, **kwargs: Any) -> Any:
        formula = self._formula
        if formula is None:
            return self._original.forward(self, *args, **kwargs)
        inputs = _in_order(formula, args, kwargs) if kwargs else args
        y = None
        if len(inputs) == (2 if formula.gate_argument else 1) and inputs[-1] is not None:
            x, gate = inputs if formula.gate_argument else (inputs[0], None)
            weight: Any = parameter(self, "weight") if formula.parameters else None
            bias = parameter(self, "bias") if "bias" in formula.parameters else None
            if formula.kind == "centred_unit_offset":
                weight = weight + 1  # Rounded to the weight's dtype, as Nemotron's is.
            eps = getattr(self, formula.eps_name) if formula.eps_name else formula.eps
            if not _is_any_autocast_enabled():
                y = _remembered_norm(formula, self.vendor, eps, x, weight, bias, gate)
            elif not formula.follows_autocast:
                y = _norm(formula, self.vendor, eps, x, weight, bias, gate)
            if y is not None and formula.keeps_layout and not x.is_contiguous():
                y = _in_layout_of(x, y)
        return self._original.forward(self, *args, **kwargs) if y is None else y


def _in_order(formula: Formula, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """Empty for a call that does not fit the signature."""
    names = (formula.argument, formula.gate_argument)[len(args) : len(args) + len(kwargs)]
    return (*args, *(kwargs[str(name)] for name in names)) if set(names) == set(kwargs) else ()


def _in_layout_of(x: Tensor, y: Tensor) -> Tensor:
    if x.device.type == "npu":  # torch_npu allocates results contiguous; not checked on a device.
        return y
    like = torch.empty_like(x, dtype=y.dtype)
    return y if like.is_contiguous() else like.copy_(y)


def _is_proven(
    formula: Formula, x: Tensor, weight: Tensor | None, bias: Tensor | None, gate: Tensor | None
) -> bool:
    """Whether the call is like the trials. A weight may have been a shard then, or may broadcast now."""
    if x.ndim not in formula.ndims or (formula.shape and x.shape[-len(formula.shape) :] != formula.shape):
        return False
    if gate is not None and (gate.shape, gate.dtype) != (x.shape, x.dtype):
        return False
    if weight is None:
        return not formula.parameters
    fits = bias is None or (bias.shape, bias.dtype) == (weight.shape, weight.dtype)
    return fits and weight.shape == formula.shape and weight.device == x.device


def _norm(
    formula: Formula, vendor: str, eps: float,
    x: Tensor, weight: Tensor | None, bias: Tensor | None, gate: Tensor | None,
) -> Tensor | None:  # fmt: skip
    if not (
        suits_kernels(x, gate, weight, bias)
        and _is_proven(formula, x, weight, bias, gate)
        and suits_norm(x, x.shape[-1], eps)
    ):
        return None
    kind, groups, output_dtype = formula.kind, formula.groups, formula.output_dtype
    dtype = x.dtype
    if weight is not None and output_dtype != "input":
        dtype = torch.promote_types(dtype, weight.dtype) if output_dtype == "promoted" else weight.dtype
    if dtype == torch.float32:  # A wider result must not pass through the input's precision.
        x, gate = x.float(), None if gate is None else gate.float()
    y: Tensor
    if gate is not None:
        y = layer_norm_fwd_1pass(x, weight, None, gate, float(eps), kind == "gate_after", True, groups)[0]
    elif kind in ("rms", "unit_offset"):
        gamma = x.new_ones(x.shape[-1]) if weight is None else weight
        y = norms.rms_norm(x, gamma, eps, vendor, kind == "unit_offset")
    elif weight is not None and weight.ndim > 1:  # Each head has its own, as for Cohere's queries and keys.
        y = layer_norm(x, x.shape[-1:], weight, bias, float(eps))[0]
    else:
        # PyTorch's own call refuses some mixed dtypes, which a foreign class converts.
        is_mixed = weight is not None and weight.dtype != x.dtype
        y = norms.layer_norm(x, weight, bias, x.shape[-1:], eps, "never" if is_mixed else vendor)
    return y if y.dtype == dtype else y.to(dtype)


_remembered_norm = remembered(_norm, otherwise=_norm)
