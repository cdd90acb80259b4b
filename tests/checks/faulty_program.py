"""Kernels whose interpreted results are right, each with one fault."""

import torch
import triton
import triton.language as tl


@triton.jit
def column_sums(X, OUT, N: tl.constexpr):
    columns = tl.arange(0, N)
    tl.store(OUT + columns, tl.load(OUT + columns) + tl.load(X + tl.program_id(0) * N + columns))


@triton.jit
def lengths(ENDS, OUT, N: tl.constexpr):
    at = tl.arange(0, N)
    tl.store(OUT + at, tl.load(ENDS + at) - tl.where(at == 0, 0, tl.load(ENDS + at - 1)))


@triton.jit
def total(X, OUT, n, N: tl.constexpr):
    at = tl.arange(0, N)
    tl.store(OUT, tl.sum(tl.load(X + at, at < n)))


out = torch.zeros(8, device="npu")[4:]
column_sums[(3,)](torch.ones(3, 4, device="npu"), out, 4)
assert out.tolist() == [3, 3, 3, 3]
lengths[(1,)](torch.tensor([2, 5, 9, 10], device="npu"), out, 4)
assert out.tolist() == [2, 3, 4, 1]
total[(1,)](torch.ones(5, device="npu"), out, 5, 64)
assert out[0] == 5
