"""A pytest suite whose shape is too large to interpret, with faults that only a launch would show."""

import torch
import triton
import triton.language as tl


@triton.jit
def fill(X, N: tl.constexpr):
    tl.store(X + tl.program_id(0) * N + tl.arange(0, N), 1.0)


@triton.jit
def count(X):
    tl.atomic_add(X, 1.0)


def test_many_rows():
    x = torch.zeros(60_000, 8, device="npu")
    fill[60_000,](x, 8)
    assert not x.any()


def test_too_many_programs():
    fill[300, 300](torch.zeros(300, 8, device="npu"), 8)  # too many programs
    count[300, 300](torch.zeros(1, device="npu"))  # too many with atomics


def test_a_misspelt_option():
    fill[1,](torch.zeros(8, device="npu"), 8, multi_buffer=True)
