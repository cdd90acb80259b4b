"""A user's module that needs a device to be imported, and can make its own arguments."""

import torch
import torch_npu  # noqa: F401
import triton
import triton.language as tl

import tiletune

CORES = triton.runtime.driver.active.utils.get_device_properties(0)["num_vectorcore"]


@triton.jit
def double_kernel(X, Y, M, N: tl.constexpr, BT: tl.constexpr):
    for start in range(tl.program_id(0) * BT, M, tl.num_programs(0) * BT):
        rows, cols = start + tl.arange(0, BT)[:, None], tl.arange(0, N)[None, :]
        tl.store(Y + rows * N + cols, 2 * tl.load(X + rows * N + cols, rows < M), rows < M)


@tiletune.tunable({"BT": (1, 8)}, inputs=lambda w: torch.randn(w.shape, dtype=w.torch_dtype, device="npu"))
def doubled(x, *, BT=1):
    y = torch.empty_like(x)
    double_kernel[(min(CORES, triton.cdiv(len(x), BT)),)](x, y, *x.shape, BT)
    return y
