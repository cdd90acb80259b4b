"""What both adaptive LayerNorms share: each sequence of rows has its own scale and shift."""

import math

import torch
from torch.nn.functional import layer_norm

from ...core.catalogue import find_spec
from ...core.chips import Chip
from ...core.errors import InputError
from ...core.values import Value
from ...core.workload import Workload
from ..arguments import dtype_of, has_flags, parameters_dtype
from ..calling import workload_of
from ..operator import VendorCall
from ..tensors import Tensors, TensorSpec, activation, optional
from ..tiling import Footprint
from .norms import GroupedNorm, norm_parameter, normalised, scaled_norm_footprint


class ModulatedOperator(GroupedNorm):
    growth_on_950 = 1.2
    chained_reductions = True
    grouped_by = "batch"

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        modulation = TensorSpec(
            (self.groups(workload), workload.width), workload.dtype, row_axis=None, std=0.5
        )
        affine = optional(workload, weight=norm_parameter(workload, mean=1), bias=norm_parameter(workload))
        return {"x": activation(workload, mean=0.5), "scale": modulation, "shift": modulation, **affine}

    def footprint(self, workload: Workload, variant: str) -> Footprint:
        vectors = [spec for name, spec in self.inputs(workload).items() if name != "x"]
        # fp32 vectors are loaded in place, and in a loop over sequences that doubles their buffers.
        doubled = sum(spec.dtype == "fp32" for spec in vectors) if workload.number("batch") > 1 else 0
        extra = 2 * (workload.dtype == "fp32")
        return scaled_norm_footprint(
            workload, variant, folded=2 + doubled, loaded=len(vectors) + doubled, masked=True, extra=extra
        )

    def constants(self, workload: Workload) -> dict[str, Value]:
        return super().constants(workload) | {"BATCHED": self.groups(workload) > 1}

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        out = normalised(
            inputs["x"], self.scalars["eps"], inputs.get("weight"), inputs.get("bias"), centred=True
        )
        sequences = torch.arange(rows.start, rows.stop) // self.group_rows(workload)
        return out | {"y": out["y"] * (1 + inputs["scale"][sequences]) + inputs["shift"][sequences]}

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        return self.composed(workload, inputs)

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
    """Check a call's arguments, and return its workload and its inputs."""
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
        **has_flags(weight=weight, bias=bias),
        param_dtype=parameters_dtype(dtype, (width,), weight=weight, bias=bias),
        **attrs,
    )
    return workload, {"x": x, "scale": scale, "shift": shift, "weight": weight, "bias": bias}
