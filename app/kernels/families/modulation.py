"""What both adaptive LayerNorms share: each sequence of rows has its own scale and shift."""

import math
from typing import Any, ClassVar

import torch
import triton
import triton.language as tl
from torch.nn.functional import layer_norm

from ...core.catalogue import find_spec
from ...core.chips import Chip
from ...core.config import Config
from ...core.errors import InputError
from ...core.values import Value
from ...core.workload import Workload
from ..arguments import as_rows, as_vector, dtype_of, parameters_dtype
from ..calling import workload_of
from ..device.normalise import grouped_launch, normalised
from ..device.scaled_norm import scaled_norm_rows
from ..launch import Launch
from ..operator import VendorCall
from ..tensors import Tensors, TensorSpec, activation, parameter, present
from ..tiles import first_row, row_step
from ..tiling import Footprint, cdiv
from .scaled_norm import ScaledNorm, scaled_norm_footprint


@triton.jit
def modulate_sequences(
    x_ptr: tl.tensor, x_stride: tl.tensor, scale_ptr: tl.tensor, scale_stride: tl.tensor,
    shift_ptr: tl.tensor, shift_stride: tl.tensor, weight_ptr: tl.tensor, bias_ptr: tl.tensor,
    smooth_ptr: tl.tensor, y_ptr: tl.tensor, mean_ptr: tl.tensor, rstd_ptr: tl.tensor,
    out_scales_ptr: tl.tensor, G: tl.tensor, M: tl.tensor, lanes: tl.tensor, eps: tl.tensor, N: tl.constexpr,
    BT: tl.constexpr, BLOCK_N: tl.constexpr, BATCHED: tl.constexpr, SCALING: tl.constexpr,
    FORMAT: tl.constexpr,
) -> None:  # fmt: skip
    """G sequences of M rows. `lanes` programs share a sequence, and each loads its modulation once."""
    if BATCHED:
        for task in range(tl.program_id(0), G * lanes, tl.num_programs(0)):
            sequence = task % G
            scaled_norm_rows(
                x_ptr, x_stride, weight_ptr, bias_ptr, y_ptr, sequence * M + task // G * BT, lanes * BT,
                (sequence + 1) * M, eps, N, BT, BLOCK_N, CENTRED=True, SCALING=SCALING, FORMAT=FORMAT,
                scale_ptr=scale_ptr + tl.cast(sequence, tl.int64) * scale_stride,
                shift_ptr=shift_ptr + tl.cast(sequence, tl.int64) * shift_stride,
                mean_ptr=mean_ptr, rstd_ptr=rstd_ptr, scales1_ptr=smooth_ptr, out_scales1_ptr=out_scales_ptr,
            )  # fmt: skip
    else:
        scaled_norm_rows(
            x_ptr, x_stride, weight_ptr, bias_ptr, y_ptr, first_row(BT), row_step(BT), M, eps, N, BT, BLOCK_N,
            CENTRED=True, SCALING=SCALING, FORMAT=FORMAT, scale_ptr=scale_ptr, shift_ptr=shift_ptr,
            mean_ptr=mean_ptr, rstd_ptr=rstd_ptr, scales1_ptr=smooth_ptr, out_scales1_ptr=out_scales_ptr,
        )  # fmt: skip


class ModulatedOperator(ScaledNorm):
    scalars: ClassVar = {"eps": 1e-5}

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        width, dtype = workload.width, workload.text("param_dtype")
        modulation = TensorSpec((workload.number("batch"), width), workload.dtype, row_axis=None, std=0.5)
        return present(
            x=activation(workload, mean=0.5),
            scale=modulation,
            shift=modulation,
            weight=parameter(width, dtype, mean=1) if workload.flag("has_weight") else None,
            bias=parameter(width, dtype) if workload.flag("has_bias") else None,
        )

    def footprint(self, workload: Workload, variant: str) -> Footprint:
        vectors = [spec for name, spec in self.inputs(workload).items() if name != "x"]
        # fp32 vectors are loaded in place, and in a loop over sequences that doubles their buffers.
        doubled = sum(spec.dtype == "fp32" for spec in vectors) if workload.number("batch") > 1 else 0
        extra = 2 * (workload.dtype == "fp32")
        return scaled_norm_footprint(
            workload, variant, folded=2 + doubled, loaded=len(vectors) + doubled, masked=True, extra=extra
        )

    def busy_rows(self, workload: Workload, chip: Chip) -> int:
        batch = workload.number("batch")
        return cdiv(workload.rows // batch, max(1, chip.vector_cores // batch))

    def sequence_launch(
        self, kernel: Any, workload: Workload, config: Config, chip: Chip, **values: Value
    ) -> Launch:
        """The launch of a kernel that calls `modulate_sequences`."""
        batch = workload.number("batch")
        sequence = workload.with_rows(workload.rows // batch)
        return grouped_launch(kernel, sequence, batch, config, chip, BATCHED=batch > 1, **values)

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        out = normalised(
            inputs["x"], self.scalars["eps"], inputs.get("weight"), inputs.get("bias"), centred=True
        )
        sequences = torch.arange(rows.start, rows.stop) // (workload.rows // workload.number("batch"))
        return out | {"y": out["y"] * (1 + inputs["scale"][sequences]) + inputs["shift"][sequences]}

    def composed(self, workload: Workload, inputs: Tensors) -> VendorCall:
        """The fused LayerNorm and then the modulation, since no adaptive one can be called from PyTorch."""
        x = inputs["x"].view(workload.number("batch"), -1, workload.width)
        scale, shift = inputs["scale"][:, None], inputs["shift"][:, None]
        weight, bias = (inputs[name].to(x.dtype) if name in inputs else None for name in ("weight", "bias"))
        eps = self.scalars["eps"]
        return lambda: torch.addcmul(shift, layer_norm(x, x.shape[-1:], weight, bias, eps), 1 + scale)


def modulated_arguments(
    op: str,
    x: torch.Tensor,
    scale: torch.Tensor,
    shift: torch.Tensor,
    weight: torch.Tensor | None,
    bias: torch.Tensor | None,
    **attrs: Value,
) -> tuple[Workload, dict[str, torch.Tensor | None]]:
    """Check a call's arguments, and return its workload and its flat inputs."""
    dtype = dtype_of("x", x, find_spec(op).dtypes)
    if x.ndim < 2:
        raise InputError(f"x must have shape [..., sequence, hidden], not {list(x.shape)}")
    *leading, length, width = x.shape
    batch = math.prod(leading)
    for name, tensor in (("scale", scale), ("shift", shift)):
        dtype_of(name, tensor, (dtype,))
        if list(tensor.shape) not in ([*leading, width], [*leading, 1, width]):
            raise InputError(
                f"{name} must have shape {[*leading, width]} or {[*leading, 1, width]}, "
                f"not {list(tensor.shape)}"
            )
    workload = workload_of(
        op,
        dtype,
        batch * length,
        width,
        batch=max(batch, 1),
        has_weight=weight is not None,
        has_bias=bias is not None,
        param_dtype=parameters_dtype(dtype, (width,), weight=weight, bias=bias),
        **attrs,
    )
    return workload, {
        "x": as_rows(x, batch * length, width),
        "scale": as_rows(scale, batch, width),
        "shift": as_rows(shift, batch, width),
        "weight": as_vector(weight),
        "bias": as_vector(bias),
    }
