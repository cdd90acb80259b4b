"""One kernel under each decorator, with a program for each tile of rows."""

import torch
import triton
import triton.language as tl

import tiletune


@triton.jit
def scale_kernel(X, Y, absent, M, factor, N: tl.constexpr, BT: tl.constexpr):
    rows = tl.program_id(0) * BT + tl.arange(0, BT)[:, None]
    places = rows * N + tl.arange(0, N)[None, :]
    tl.store(Y + places, tl.load(X + places, rows < M) * factor, rows < M)


def launcher_inputs(workload):
    return torch.ones(workload.shape), torch.empty(workload.shape)


def kernel_inputs(workload):
    rows, width = workload.shape
    x, y = launcher_inputs(workload)
    return {"X": x, "Y": y, "absent": None, "M": rows, "factor": 0.5, "N": width, "grid": grid}


def grid(arguments):
    return (triton.cdiv(arguments["M"], arguments["BT"]),)


@tiletune.tunable({"BT": (1, 2)}, rows="x", inputs=launcher_inputs)
def by_tunable(x, y, BT=1):
    rows, width = x.shape
    return scale_kernel[(triton.cdiv(rows, BT),)](x, y, None, rows, 0.5, width, BT)


CONFIGS = [triton.Config({"BT": rows}) for rows in (1, 2)]
autotuned = tiletune.autotune(CONFIGS, ["M", "N"], rows="M", inputs=kernel_inputs)(scale_kernel)


def by_autotune(x, y):
    rows, width = x.shape
    return autotuned[grid](x, y, None, rows, 0.5, width)
