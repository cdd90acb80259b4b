"""The norms and their gradients, each running the vendor's call where that was measured faster.

These stand behind the public functions of the same names. Only `tiletune.nn` gives `vendor`, which is a
`Vendor` or `CHOSEN`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal

import torch
from torch import Tensor

from ...core.values import Value, dtype_name
from ...core.workload import Workload
from ...runtime.choice import record, traces
from ...runtime.process import dispatcher_for
from ..arguments import statistics_shape
from ..calling import workload_of
from ..devices import chip_of, raw_setting
from ..ops.layer_norm import layer_norm as our_layer_norm
from ..ops.layer_norm_grad import layer_norm_grad as our_layer_norm_grad
from ..ops.rms_norm import rms_norm as our_rms_norm
from ..ops.rms_norm_grad import rms_norm_grad as our_rms_norm_grad

Vendor = Literal["auto", "graph", "never"]
"""`auto` counts each side's cost on the host; `graph` does not, since a replay has none."""
CHOSEN = "chosen"
"""For both passes, once the vendor's forward call has won."""

# Without these, which came with PyTorch 2.9, only an NPU has a vendor's call that gives or takes rstd.
_HAS_FUSED = hasattr(torch.ops.aten, "_fused_rms_norm_backward")
_REMEMBERED_SHAPES = 4096


def rms_norm(
    x: Tensor, gamma: Tensor, eps: float = 1e-6, *,
    bias: Tensor | None = None, unit_offset: bool = False, vendor: str = "never",
) -> tuple[Tensor, Tensor]:  # fmt: skip
    has_call = vendor != "never" and bias is None and not unit_offset and (_HAS_FUSED or _on_npu(x))
    if not (has_call and wins("rms_norm", x, gamma.shape, gamma, vendor)):
        return our_rms_norm(x, gamma, eps, bias=bias, unit_offset=unit_offset)
    if _on_npu(x):
        y, rstd = torch.ops.npu.npu_rms_norm(x, gamma, epsilon=eps)
    else:
        y, rstd = torch.ops.aten._fused_rms_norm(x, gamma.shape, gamma, eps)
    return y.contiguous(), rstd.float().reshape(statistics_shape(x, gamma.ndim))


def rms_norm_grad(
    dy: Tensor, x: Tensor, rstd: Tensor, gamma: Tensor, *, vendor: str = "never"
) -> tuple[Tensor, Tensor]:
    has_call = vendor != "never" and (_on_npu(x) or (x.is_cuda and _HAS_FUSED and x.dtype == gamma.dtype))
    if not (has_call and wins("rms_norm_grad", x, gamma.shape, gamma, vendor)):
        return our_rms_norm_grad(dy, x, rstd, gamma)
    if _on_npu(x):
        dx, dgamma = torch.ops.npu.npu_rms_norm_backward(dy, x, gamma, rstd)
    else:
        dx, dgamma = torch.ops.aten._fused_rms_norm_backward(dy, x, gamma.shape, rstd, gamma, [True, True])
    return dx.contiguous(), dgamma.float()


def layer_norm(
    x: Tensor, normalized_shape: int | Sequence[int], weight: Tensor | None = None,
    bias: Tensor | None = None, eps: float = 1e-5, *, vendor: str = "never",
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    if isinstance(normalized_shape, int) or not wins_layer_norm(x, normalized_shape, weight, bias, vendor):
        return our_layer_norm(x, normalized_shape, weight, bias, eps)
    y, mean, rstd = torch.native_layer_norm(x, normalized_shape, weight, bias, eps)
    return y.contiguous(), mean.float(), rstd.float()


def layer_norm_grad(
    dy: Tensor, x: Tensor, mean: Tensor, rstd: Tensor | None, weight: Tensor | None, *,
    variance: Tensor | None = None, eps: float = 1e-5, output_mask: Sequence[bool] = (True, True, True),
    vendor: str = "never",
) -> tuple[Tensor | None, Tensor | None, Tensor | None]:  # fmt: skip
    if vendor != "never" and rstd is not None and weight is not None:
        spelled = "".join("01"[flag] for flag in output_mask)
        if wins("layer_norm_grad", x, weight.shape, weight, vendor, output_mask=spelled):
            # PyTorch's statistics are like the parameters on the CPU. Of the bias it reads only the shape.
            statistics = (one.to(weight.dtype) if x.is_cpu else one for one in (mean, rstd))
            backward = torch.ops.aten.native_layer_norm_backward
            found = backward(dy, x, weight.shape, *statistics, weight, weight, output_mask)
            dx, dweight, dbias = (found[i].contiguous() if output_mask[i] else None for i in range(3))
            return dx, dweight, dbias
    return our_layer_norm_grad(dy, x, mean, rstd, weight, variance=variance, eps=eps, output_mask=output_mask)


WITH_VENDOR: dict[object, Callable[..., Any]] = {
    our_rms_norm: rms_norm,
    our_rms_norm_grad: rms_norm_grad,
    our_layer_norm: layer_norm,
    our_layer_norm_grad: layer_norm_grad,
}


def wins_layer_norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, vendor: str
) -> bool:
    flags = {"has_weight": weight is not None, "has_bias": bias is not None}
    return wins("layer_norm", x, shape, bias if weight is None else weight, vendor, **flags)


def wins(
    op: str, x: Tensor, shape: Sequence[int], parameter: Tensor | None, vendor: str, **attrs: Value
) -> bool:
    """For a call that suits the kernels. If so, it is counted here, since it will not reach them."""
    if vendor in ("never", CHOSEN) or not x.numel():
        return vendor == CHOSEN
    dtypes = x.dtype, x.dtype if parameter is None else parameter.dtype
    setting = raw_setting(b"TILETUNE_CHIP")
    chip, workload = _asked(op, x.numel(), math.prod(shape), dtypes, x.device, setting, **attrs)
    dispatcher = dispatcher_for(chip)
    choice = dispatcher.choose(workload, 0)
    if not choice.vendor_is_faster(eager=vendor == "auto"):
        return False
    dispatcher.count_vendor(workload)
    if traces:
        record(replace(choice, match="vendor", config=None, reason=f"it is faster than {choice.reason}"))
    return True


@lru_cache(_REMEMBERED_SHAPES)
def _asked(
    op: str, size: int, width: int, dtypes: tuple[torch.dtype, torch.dtype], device: torch.device,
    _chip_setting: bytes | None, **attrs: Value,
) -> tuple[str, Workload]:  # fmt: skip
    dtype, param_dtype = map(dtype_name, dtypes)
    workload = workload_of(op, dtype, size // width, width, param_dtype=param_dtype, **attrs)
    return chip_of(device).name, workload


def _on_npu(x: Tensor) -> bool:
    return x.device.type == "npu"
