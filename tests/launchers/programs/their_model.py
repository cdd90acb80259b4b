"""A user's test as it is, with no main guard, apart from the one decorator."""

import sys

import torch
import torch_npu  # noqa: F401
import triton
import triton.language as tl
from launch_helpers import halved

import tiletune

CORES = triton.runtime.driver.active.utils.get_device_properties(0)["num_vectorcore"]


@triton.jit
def l2_kernel(X, LABELS, Y, M, N: tl.constexpr, BT: tl.constexpr):
    for start in range(tl.program_id(0) * BT, M, tl.num_programs(0) * BT):
        rows, cols = start + tl.arange(0, BT)[:, None], tl.arange(0, N)[None, :]
        x = halved(tl.load(X + rows * N + cols, rows < M, 0.0))
        y = x * tl.rsqrt(tl.sum(x * x, 1) + 1e-6)[:, None]
        if LABELS is not None:
            y *= tl.load(X + tl.load(LABELS))
        tl.store(Y + rows * N + cols, y, rows < M)


@tiletune.tunable({"BT": (2, 4, 32)}, rows="x")
def l2_norm(x, labels=None, *, BT=64):
    print(f"BT={BT}")
    y = torch.empty_like(x)
    l2_kernel[(min(CORES, triton.cdiv(len(x), BT)),)](x, labels, y, len(x), x.shape[1], BT)
    return y


if len(sys.argv) > 1 and sys.argv[1].isdigit():
    x = torch.randn(int(sys.argv[1]), int(sys.argv[2]), dtype=torch.float16, device="npu")
    torch.testing.assert_close(
        l2_norm(x).float(), torch.nn.functional.normalize(x.float()), atol=2e-3, rtol=0
    )
    if "labels" in sys.argv:
        l2_norm(x.bfloat16(), torch.tensor([5], device="npu"))
