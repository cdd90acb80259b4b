"""A kernel whose number of tasks is a constant. As a program, it is called at each row count of a range."""

import sys

import torch
import triton
import triton.language as tl

import tiletune


@triton.jit
def share_kernel(X, Y, M, TASKS: tl.constexpr, BT: tl.constexpr):
    for task in range(tl.program_id(0), TASKS, tl.num_programs(0)):
        rows = task * BT + tl.arange(0, BT)[:, None]
        places = rows * 256 + tl.arange(0, 256)[None, :]
        x = tl.exp(tl.load(X + places, rows < M, 0.0))
        tl.store(Y + places, x / tl.sum(x, 1)[:, None], rows < M)


@tiletune.tunable({"BT": (2, 32)})
def shares(x, BT=32):
    y, tasks = torch.empty_like(x), triton.cdiv(len(x), BT)
    share_kernel[(min(tasks, 40),)](x, y, len(x), tasks, BT)
    return y


if __name__ == "__main__":
    for count in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
        shares(torch.randn(count, 256, device="npu"))
