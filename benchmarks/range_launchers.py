"""Users' launchers for `ranges.py`. Run as a program, it calls one: `range_launchers.py NAME ROWS WIDTH`."""
# mypy: allow-untyped-decorators

import sys

import torch
import torch_npu  # noqa: F401
import triton
import triton.language as tl

import tiletune

CORES = 40


@triton.jit
def swiglu_norm_kernel(
    X: tl.tensor, Z: tl.tensor, Y: tl.tensor, M: tl.tensor, N: tl.constexpr, BT: tl.constexpr
) -> None:
    for first in range(tl.program_id(0) * BT, M, tl.num_programs(0) * BT):
        rows = first + tl.arange(0, BT)[:, None]
        at = rows * N + tl.arange(0, N)[None, :]
        x = tl.load(X + at, rows < M, 0.0).to(tl.float32)
        z = tl.load(Z + at, rows < M, 0.0).to(tl.float32)
        gated = x * z * tl.sigmoid(z)
        tl.store(Y + at, gated * tl.rsqrt(tl.sum(gated * gated, 1) / N + 1e-6)[:, None], rows < M)


@tiletune.tunable({"ROWS": range(1, 49), "multibuffer": (True, False)})
def swiglu_norm(x: torch.Tensor, z: torch.Tensor, *, ROWS: int = 8, multibuffer: bool = True) -> torch.Tensor:
    y = torch.empty_like(x)
    grid = min(CORES, triton.cdiv(len(x), ROWS))
    swiglu_norm_kernel[(grid,)](x, z, y, len(x), x.shape[1], ROWS, multibuffer=multibuffer)
    return y


@triton.jit
def centre_kernel(X: tl.tensor, Y: tl.tensor, M: tl.tensor, N: tl.constexpr, BLOCK_M: tl.constexpr) -> None:
    rows = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    at = rows * N + tl.arange(0, N)[None, :]
    x = tl.load(X + at, rows < M, 0.0).to(tl.float32)
    tl.store(Y + at, x - (tl.sum(x, 1) / N)[:, None], rows < M)


def centre(x: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
    """Written for a GPU, and not edited."""
    y = torch.empty_like(x)
    block_m = 4
    centre_kernel[(triton.cdiv(len(x), block_m),)](x, y, len(x), x.shape[1], BLOCK_M=block_m)
    return y


if __name__ == "__main__":
    name, rows, width = sys.argv[1], *map(int, sys.argv[2:])
    inputs = (torch.randn(rows, width, dtype=torch.bfloat16, device="npu") for _ in range(2))
    globals()[name](*inputs)
