"""A tensor's shape and dtype, from which it is allocated, filled and cut into rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch

from ..core.values import DTYPE_BYTES

Tensors = Mapping[str, torch.Tensor]

TORCH_DTYPES = {
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "fp32": torch.float32,
    "int8": torch.int8,
    "uint8": torch.uint8,
    "int32": torch.int32,
    "int64": torch.int64,
}


@dataclass(frozen=True)
class TensorSpec:
    shape: tuple[int, ...]
    dtype: str
    row_axis: int | None = 0
    """The axis of length M. None for a parameter, or for an output that is reduced over all rows."""
    mean: float = 0.0
    std: float = 1.0
    """With `mean`, the distribution that a random input is drawn from."""

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * DTYPE_BYTES[self.dtype]

    @property
    def row_stride(self) -> int:
        return math.prod(self.shape[1:])

    def empty(self, device: torch.device | str) -> torch.Tensor:
        return torch.empty(self.shape, dtype=TORCH_DTYPES[self.dtype], device=device)

    def random(self, generator: torch.Generator) -> torch.Tensor:
        if TORCH_DTYPES[self.dtype].is_floating_point:
            return self.empty("cpu").normal_(self.mean, self.std, generator=generator)
        drawn = torch.empty(self.shape).normal_(self.mean, self.std, generator=generator)
        return drawn.round().to(TORCH_DTYPES[self.dtype])

    def rows_of(self, tensor: torch.Tensor, rows: range) -> torch.Tensor:
        return tensor if self.row_axis is None else tensor.narrow(self.row_axis, rows.start, len(rows))
