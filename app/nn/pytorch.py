"""The functions that PyTorch lacks, in its own operations. TorchScript can compile them."""

import torch
from torch import Tensor


def rms_norm(
    input: Tensor,
    normalized_shape: list[int],
    weight: Tensor | None = None,
    eps: float | None = None,
    unit_offset: bool = False,
) -> Tensor:
    if weight is None or not unit_offset:
        return torch.nn.functional.rms_norm(input, normalized_shape, weight, eps)
    wide = torch.promote_types(input.dtype, torch.float32)
    y = torch.nn.functional.rms_norm(input.to(wide), normalized_shape, weight.to(wide) + 1, eps)
    return y.to(input.dtype)


def gated_rms_norm(input: Tensor, gate: Tensor, weight: Tensor, eps: float | None = None) -> Tensor:
    wide = torch.promote_types(input.dtype, torch.float32)
    y = torch.nn.functional.rms_norm(input.to(wide), weight.shape, weight.to(wide), eps)
    return (y * torch.nn.functional.silu(gate.to(wide))).to(input.dtype)
