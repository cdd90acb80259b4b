"""A launcher whose scalars a post can abuse, and a program that calls it with a batch of prompts."""

import torch
import triton
import triton.language as tl

import tiletune


@triton.jit
def double_kernel(X, Y, M, N: tl.constexpr, BT: tl.constexpr):
    rows = tl.program_id(0) * BT + tl.arange(0, BT)[:, None]
    at = rows * N + tl.arange(0, N)[None, :]
    tl.store(Y + at, tl.load(X + at, rows < M) * 2, rows < M)


@tiletune.tunable({"BT": (1, 8)}, rows="x", key=[])
def doubled(x, ids=None, scratch=0, spins=0, odd=False, *, BT=1):
    torch.empty(scratch, dtype=torch.uint8, device=x.device)
    for _ in range(spins):
        pass
    y = torch.empty_like(x)
    double_kernel[(triton.cdiv(len(x), BT),)](x, y, len(x), x.shape[1], BT)
    return y + BT if odd else y


if __name__ == "__main__":
    prompts = torch.tensor([list(b"PRIVATE PROMPT %d" % row) for row in range(8)], dtype=torch.uint8)
    floats = torch.frombuffer(bytearray(b"FLOATING" * 128), dtype=torch.float32).reshape(8, 32)
    doubled(floats.to("npu"), prompts.to("npu")[:, -1])
