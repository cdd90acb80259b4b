"""What the dense and the sparse cross entropy share."""

import torch
import triton
import triton.language as tl

from ...core.errors import InputError
from ...core.workload import Workload
from ..arguments import dtype_of
from ..device.exponentials import LOWEST, NEGATIVE_INFINITY, merge_exponentials
from ..tensors import TensorSpec, activation, per_row
from ..tiles import load_tile
from .chained_reductions import ChainedReductions


@triton.jit
def row_exponentials(
    ptr: tl.tensor, stride: tl.tensor, rows: tl.tensor, M: tl.tensor,
    N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr, RAGGED: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:  # fmt: skip
    """Each row's maximum and its sum of exp(value - maximum), in one pass over its blocks."""
    peak = tl.full((BT,), LOWEST, tl.float32)
    total = tl.zeros((BT,), tl.float32)
    for column in range(0, N, BLOCK_N):
        x = load_tile(ptr, stride, rows, M, column + tl.arange(0, BLOCK_N), N, RAGGED, NEGATIVE_INFINITY)
        peak, total = merge_exponentials(peak, total, x)
    return peak, total


class CrossEntropy(ChainedReductions):
    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"loss": per_row(workload, workload.dtype), "backprop": activation(workload)}


def log_probabilities(logits: torch.Tensor) -> torch.Tensor:
    shifted = logits - logits.amax(1, keepdim=True)
    return shifted - shifted.exp().sum(1, keepdim=True).log()


def checked_logits(logits: torch.Tensor) -> tuple[str, int, int]:
    """The dtype, the rows and the classes."""
    dtype = dtype_of("logits", logits)
    if logits.ndim != 2 or not logits.shape[1]:
        raise InputError(f"logits must have shape [M, C] with at least one class, not {list(logits.shape)}")
    return dtype, logits.shape[0], logits.shape[1]
