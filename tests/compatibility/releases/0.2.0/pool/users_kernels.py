"""A user's program with a `tunable` and an `autotune`. Its arguments are a row count and a device."""

import sys

import torch
import triton
import triton.language as tl

import tiletune


@triton.jit(do_not_specialize=["M"])
def scale_kernel(X, Y, M, factor, N: tl.constexpr, BT: tl.constexpr):
    rows = tl.program_id(0) * BT + tl.arange(0, BT)[:, None]
    offsets = rows * N + tl.arange(0, N)[None, :]
    tl.store(Y + offsets, tl.load(X + offsets, rows < M, 0.0) * factor, rows < M)


@tiletune.tunable({"BT": (1, 2, 4)}, rows="x")
def scale(x, factor=2.0, *, BT=1):
    y = torch.empty_like(x)
    scale_kernel[(triton.cdiv(len(x), BT),)](x, y, len(x), factor, x.shape[1], BT)
    return y


@tiletune.autotune([triton.Config({"BT": 1}), triton.Config({"BT": 4})], key=["N"], rows="M")
@triton.jit(do_not_specialize=["M"])
def shift(X, Y, M, N: tl.constexpr, BT: tl.constexpr):
    rows = tl.program_id(0) * BT + tl.arange(0, BT)[:, None]
    offsets = rows * N + tl.arange(0, N)[None, :]
    tl.store(Y + offsets, tl.load(X + offsets, rows < M, 0.0) + 1, rows < M)


if __name__ == "__main__":
    x = torch.randn(int(sys.argv[1]), 128, device=sys.argv[2])
    y = torch.empty_like(x)
    shift[lambda meta: (triton.cdiv(len(x), meta["BT"]),)](scale(x), y, len(x), 128)
    torch.testing.assert_close(y, 2 * x + 1)
