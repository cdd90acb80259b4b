"""y = x / sqrt(sum(x ** 2) + eps) over the last axis."""

from typing import ClassVar

import torch
import triton
import triton.language as tl

from tiletune.core.chips import Chip
from tiletune.core.config import Config
from tiletune.core.workload import Workload
from tiletune.kernels.arguments import as_rows, checked_eps, dtype_of, split_shape
from tiletune.kernels.calling import call, workload_of
from tiletune.kernels.launch import Launch, row_launch
from tiletune.kernels.operator import VendorCall
from tiletune.kernels.tensors import Tensors, TensorSpec, activation
from tiletune.kernels.tiles import first_row, load_tile, row_step, store_tile
from tiletune.kernels.tiling import Footprint, RowOperator


# Without do_not_specialize, Triton would compile again for new row counts.
@triton.jit(do_not_specialize=["M"])  # type: ignore[untyped-decorator]
def l2_norm_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, y_ptr: tl.tensor, M: tl.tensor, eps: tl.tensor,
    N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr, RAGGED: tl.constexpr,
) -> None:  # fmt: skip
    cols = tl.arange(0, BLOCK_N)
    for start in range(first_row(BT), M, row_step(BT)):
        rows = start + tl.arange(0, BT)
        if BLOCK_N >= N:
            x = load_tile(x_ptr, x_stride, rows, M, cols, N, RAGGED)
            store_tile(y_ptr, N, rows, M, cols, N, RAGGED, x * tl.rsqrt(tl.sum(x * x, 1) + eps)[:, None])
        else:
            squares = tl.zeros((BT,), tl.float32)
            for column in range(0, N, BLOCK_N):
                x = load_tile(x_ptr, x_stride, rows, M, column + cols, N, RAGGED)
                squares += tl.sum(x * x, 1)
            scale = tl.rsqrt(squares + eps)[:, None]
            for column in range(0, N, BLOCK_N):
                x = load_tile(x_ptr, x_stride, rows, M, column + cols, N, RAGGED)
                store_tile(y_ptr, N, rows, M, column + cols, N, RAGGED, x * scale)


class L2Norm(RowOperator):
    scalars: ClassVar = {"eps": 1e-6}

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"x": activation(workload)}

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"y": activation(workload)}

    def footprint(self, workload: Workload, variant: str) -> Footprint:
        """The default rule and the search space follow from this."""
        return Footprint(element=24 if workload.dtype == "fp32" else 16)

    def launches(self, workload: Workload, config: Config, chip: Chip) -> list[Launch]:
        return [row_launch(l2_norm_kernel, workload, config, chip)]

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        x = inputs["x"]
        return {"y": x * (x.square().sum(1, keepdim=True) + self.scalars["eps"]).rsqrt()}

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        return lambda: torch.nn.functional.normalize(inputs["x"], dim=1)


def l2_norm(x: torch.Tensor, eps: float = 1e-6) -> torch.Tensor:
    """Runs the champion of this shape if the dispatcher has one, and else the default."""
    dtype = dtype_of("x", x)
    rows, width = split_shape("x", x.shape[-1:], x)
    workload = workload_of("l2_norm", dtype, rows, width)
    return call(workload, {"x": as_rows(x, rows, width)}, eps=checked_eps(eps))["y"].view(x.shape)
