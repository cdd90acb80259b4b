"""What `rms_norm` and `add_rms_norm` share on the host."""

from typing import Any, ClassVar

import torch

from ...core.workload import Workload
from ..arguments import dtype_of, parameters_dtype, split_shape
from ..calling import workload_of
from ..operator import VendorCall
from ..tensors import Tensors, TensorSpec, activation, optional
from ..tiling import Footprint
from .norms import Norm, norm_footprint, norm_parameter, normalised


class WeightedRmsNorm(Norm):
    """It multiplies by gamma, or by 1 + gamma, and may add a bias."""

    compiled_in: ClassVar = {"UNIT_OFFSET": "unit_offset"}

    def weights(self, workload: Workload) -> dict[str, TensorSpec]:
        gamma = norm_parameter(workload, mean=0 if workload.flag("unit_offset") else 1)
        return {"gamma": gamma} | optional(workload, bias=norm_parameter(workload))

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"x": activation(workload, mean=0.5), **self.weights(workload)}

    def footprint(self, workload: Workload, variant: str) -> Footprint:
        return norm_footprint(workload, variant, parameters=1 + workload.flag("has_bias"), centred=False)

    def ready_gamma(self, workload: Workload, inputs: Tensors) -> torch.Tensor:
        """What the normalised row is multiplied by. A vendor's call gets it made ahead of the timing."""
        return 1 + inputs["gamma"] if workload.flag("unit_offset") else inputs["gamma"]

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        gamma = self.ready_gamma(workload, inputs)
        return normalised(inputs["x"], self.scalars["eps"], gamma, inputs.get("bias"), centred=False)


def with_bias(norm: VendorCall, inputs: Tensors) -> VendorCall:
    """No RMSNorm of PyTorch or torch_npu takes a bias, so a second kernel adds it to y."""
    if "bias" not in inputs:
        return norm

    def composed() -> object:
        outputs: Any = norm()
        return (outputs if isinstance(outputs, torch.Tensor) else outputs[0]).add_(inputs["bias"])

    return composed


def rms_workload(
    op: str, dtype: str, x: torch.Tensor, gamma: torch.Tensor, bias: torch.Tensor | None, unit_offset: bool
) -> Workload:
    """Check the parameters of a public function against x."""
    dtype_of("gamma", gamma)
    rows, width = split_shape("gamma", gamma.shape, x)
    param_dtype = parameters_dtype(dtype, gamma.shape, gamma=gamma, bias=bias)
    return workload_of(
        op, dtype, rows, width, param_dtype=param_dtype, has_bias=bias is not None, unit_offset=unit_offset
    )
