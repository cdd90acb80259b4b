"""A project at its first commit. A test edits it into a later one."""

import torch
import triton
import triton.language as tl


@triton.jit
def double(X, Y, n, B: tl.constexpr):
    for first in range(tl.program_id(0) * B, n, tl.num_programs(0) * B):
        at = first + tl.arange(0, B)
        tl.store(Y + at, tl.load(X + at, at < n) * 2, at < n)


@triton.jit
def clear(X, n, B: tl.constexpr):
    tl.store(X + tl.arange(0, B), 0.0)  # the old fault


@triton.jit
def shift(X, Y, n, B: tl.constexpr):
    at = tl.arange(0, B)
    tl.store(Y + at, tl.load(X + at + 1, at < n - 1, 0.0))  # right at first


@triton.jit
def total(X, Y, rows: tl.constexpr):
    at = tl.arange(0, 16)
    tl.store(Y, tl.sum(tl.load(X + at, at < rows)))  # uninitialised


for n in (32768, 1024):
    x = torch.ones(n, device="npu")
    double[2,](x, torch.empty_like(x), n, B=1024)  # two shapes

memory = torch.ones(5, device="npu")
clear[1,](memory, 5, 1024)
assert not memory.any()
shift[1,](torch.ones(16, device="npu"), torch.empty(16, device="npu"), 16, 16)
for rows in (3, 5, 6):
    total[1,](torch.ones(rows, 2, device="npu"), memory, rows)  # recompiles

configs = [triton.Config({"B": size}) for size in (65536, 1024)]
triton.autotune(configs, key=["n"])(double)[2,](x, torch.empty_like(x), 1024)  # tuned
