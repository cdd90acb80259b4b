"""A gated LayerNorm whose launcher picks its tile, warps and stages by rules, as MindSpeed's does.

The decorator is all that tiletune needs:

    tiletune check --run 'python examples/gated_norm.py'
    tiletune tune --run 'python examples/gated_norm.py'
"""

import torch
import torch_npu  # noqa: F401 (it adds the device `npu`)
import triton
import triton.language as tl

import tiletune


@triton.heuristics(
    {"HAS_BIAS": lambda args: args["B"] is not None, "HAS_Z": lambda args: args["Z"] is not None}
)
@triton.jit
def gated_norm_kernel(
    X: tl.tensor, Y: tl.tensor, W: tl.tensor, B: tl.tensor, Z: tl.tensor,
    M: tl.tensor, N: tl.tensor, tasks: tl.tensor, eps: tl.tensor,
    BT: tl.constexpr, BLOCK_N: tl.constexpr, HAS_BIAS: tl.constexpr, HAS_Z: tl.constexpr,
) -> None:  # fmt: skip
    cols = tl.arange(0, BLOCK_N)
    for task in range(tl.program_id(0), tasks, tl.num_programs(0)):
        rows = task * BT + tl.arange(0, BT)
        offsets = rows[:, None] * N + cols[None, :]
        mask = (rows[:, None] < M) & (cols[None, :] < N)
        x = tl.load(X + offsets, mask, 0.0).to(tl.float32)
        centred = tl.where(mask, x - tl.sum(x, 1)[:, None] / N, 0.0)
        rstd = tl.rsqrt(tl.sum(centred * centred, 1) / N + eps)
        y = centred * rstd[:, None] * tl.load(W + cols, cols < N).to(tl.float32)[None, :]
        if HAS_BIAS:
            y += tl.load(B + cols, cols < N).to(tl.float32)[None, :]
        if HAS_Z:
            z = tl.load(Z + offsets, mask, 0.0).to(tl.float32)
            y *= z * tl.sigmoid(z)
        tl.store(Y + offsets, y, mask)


@tiletune.tunable({"BT": range(1, 65), "num_warps": (2, 4, 8), "num_stages": (2, 3, 4)}, rows="x")
def gated_norm(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    z: torch.Tensor | None = None,
    eps: float = 1e-5,
    *,
    BT: int | None = None,
    num_warps: int | None = None,
    num_stages: int | None = None,
) -> torch.Tensor:
    """LayerNorm over the last axis, times silu(z)."""
    x, y = x.contiguous(), torch.empty(x.shape, dtype=x.dtype, device=x.device)
    rows, width = x.numel() // x.shape[-1], x.shape[-1]
    columns = triton.next_power_of_2(width)
    if BT is None:
        # The largest power of two whose fp32 tiles take at most 85 KiB.
        fitting = 85 * 1024 // (columns * 4 * (3 if z is None else 4))
        BT = 1 << max(fitting.bit_length() - 1, 0)
    num_warps = num_warps or (2 if width <= 64 else 4 if width <= 512 else 8)
    num_stages = num_stages or (2 if width <= 128 else 3 if width <= 1024 else 4)
    driver = triton.runtime.driver.active
    cores = driver.utils.get_device_properties(driver.get_current_device())["num_vectorcore"]
    tasks = triton.cdiv(rows, BT)
    gated_norm_kernel[(min(tasks, cores),)](
        x, y, weight, bias, None if z is None else z.contiguous(), rows, width, tasks, eps,
        BT=BT, BLOCK_N=columns, num_warps=num_warps, num_stages=num_stages,
    )  # fmt: skip
    return y


if __name__ == "__main__":
    x, z = torch.randn(2, 1024, 128, dtype=torch.bfloat16, device="npu")
    weight = torch.randn(128, dtype=torch.bfloat16, device="npu")
    expected = torch.nn.functional.layer_norm(x.float(), [128], weight.float()) * torch.nn.functional.silu(z)
    torch.testing.assert_close(gated_norm(x, weight, z=z).float(), expected, rtol=0.02, atol=0.02)
    print("gated_norm agrees with PyTorch")
