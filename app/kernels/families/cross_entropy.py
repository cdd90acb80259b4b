"""What the losses share on the host."""

from typing import Any, ClassVar

import torch

from ...core.chips import Chip
from ...core.config import Config
from ...core.errors import InputError
from ...core.workload import Workload
from ..arguments import dtype_of
from ..launch import Launch, row_launch
from ..tensors import TensorSpec, activation, per_row
from ..tiling import WHOLE_ROW, RowOperator


class CrossEntropy(RowOperator):
    chained_reductions = True
    kernels: ClassVar[tuple[Any, Any]]
    """For a whole row, and for a loop over its columns."""

    def launches(self, workload: Workload, config: Config, chip: Chip) -> list[Launch]:
        return [row_launch(self.kernels[0 if config.variant == WHOLE_ROW else 1], workload, config, chip)]

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"loss": per_row(workload, workload.dtype), "backprop": activation(workload)}


def checked_logits(logits: torch.Tensor) -> tuple[str, int, int]:
    """The dtype, the rows and the classes."""
    dtype = dtype_of("logits", logits)
    if logits.ndim != 2 or not logits.shape[1]:
        raise InputError(f"logits must have shape [M, C] with at least one class, not {list(logits.shape)}")
    return dtype, logits.shape[0], logits.shape[1]


def random_labels(spec: TensorSpec, classes: int, seed: int) -> torch.Tensor:
    labels = spec.empty("cpu")
    highest = min(classes - 1, torch.iinfo(labels.dtype).max)
    return labels.random_(0, highest + 1, generator=torch.Generator().manual_seed(seed))


def unit_weights(x: torch.Tensor, classes: int) -> torch.Tensor | None:
    """For an unweighted loss. torch_npu would fill them in on every call, while CUDA is faster without."""
    return None if x.is_cuda else x.new_ones(classes)
