"""Launchers as other projects write them. They run on CPU tensors in the interpreter, or on a device."""

import torch
import triton
import triton.language as tl

import tiletune


@triton.heuristics({"HAS_BIAS": lambda args: args["B"] is not None})
@triton.jit
def scale_kernel(X, stride, Y, y_stride, W, B, M, N: tl.constexpr, BT: tl.constexpr, HAS_BIAS: tl.constexpr):
    rows, cols = tl.program_id(0) * BT + tl.arange(0, BT)[:, None], tl.arange(0, N)[None, :]
    x = tl.load(X + rows * stride + cols, rows < M, 0.0).to(tl.float32)
    y = x * tl.rsqrt(tl.sum(x * x, 1) / N + 1e-6)[:, None] * tl.load(W + cols)
    if HAS_BIAS:
        y += tl.load(B + cols)
    tl.store(Y + rows * y_stride + cols, y, rows < M)


def scale(x, y, weight, bias, BT, programs=None, **options):
    rows, width = x.shape
    grid = (programs or triton.cdiv(rows, BT),)
    scale_kernel[grid](x, x.stride(0), y, y.stride(0), weight, bias, rows, width, BT, **options)
    return y


def formula(x, weight, bias=None):
    y = torch.nn.functional.rms_norm(x.float(), weight.shape, weight.float(), 1e-6)
    return (y if bias is None else y + bias).to(x.dtype)


@tiletune.tunable({"BT": (1, 2, 4, 8), "multibuffer": (True, False)}, rows="x")
def plain_norm(x, weight, bias=None, eps=1e-6, mode="rms", *, BT=4, multibuffer=True):
    y = torch.empty_like(x, memory_format=torch.contiguous_format)
    return scale(x.flatten(0, -2), y.flatten(0, -2), weight, bias, BT, multibuffer=multibuffer).view(x.shape)


@tiletune.tunable({"BT": (1, 2, 4, 8)}, rows="x")
def in_place_norm(x, weight, *, BT=4):
    scale(x, x, weight, None, BT)


@tiletune.tunable({"BT": (1, 2, 4, 8)}, rows="x")
def capped_norm(x, weight, *, BT=8):
    """Two programs and no loop, so a small tile leaves rows out."""
    return scale(x, torch.empty_like(x), weight, None, BT, programs=2)


@tiletune.tunable({"BT": (1, 2)}, rows="x")
def too_tall(x, weight, *, BT=64):
    return scale(x, torch.empty_like(x), weight, None, BT)


@tiletune.tunable({"BT": (1, 2, 4, 8)}, rows="x", reference=formula)
def wrong_by_default(x, weight, *, BT=2):
    return scale(x, torch.empty_like(x), weight, None, BT, programs=2)


@tiletune.tunable({"fault": ("none", "input", "overrun", "unknown")}, rows="x")
def faulty_norm(x, weight, *, fault="none", BT=4):
    y = scale(x, torch.empty_like(x), weight, None, BT)
    if fault == "input":
        scale(x, x, weight, None, BT)
    elif fault == "overrun":
        scale_kernel[(1,)](x, 0, y, y.numel(), weight, None, 2, x.shape[1], 2)
    elif fault == "unknown":
        unknown_kernel[(1,)](y)
    return y


@triton.jit
def unknown_kernel(Y):
    tl.store(Y, tl.inline_asm_elementwise("nop", "=r", [], tl.float32, True, 1))


@tiletune.tunable({"BT": (2, 4)}, rows="x")
def unsteady(x, weight, *, BT=4):
    unsteady.calls = getattr(unsteady, "calls", 0) + 1
    return scale(x, torch.empty_like(x), weight * unsteady.calls, None, BT)


@tiletune.tunable({"BT": (2, 4)}, rows="x")
def root_norm(x, variance, *, BT=4):
    """Normal values are outside its domain."""
    return scale(x, torch.empty_like(x), variance.sqrt(), None, BT, programs=2)


@triton.jit
def column_sums(X, OUT, M, N, BT: tl.constexpr, BN: tl.constexpr, ATOMIC: tl.constexpr):
    rows, cols = tl.program_id(0) * BT + tl.arange(0, BT), tl.program_id(1) * BN + tl.arange(0, BN)
    mask = (rows[:, None] < M) & (cols[None, :] < N)
    sums = tl.sum(tl.load(X + rows[:, None] * N + cols[None, :], mask, 0.0).to(tl.float32), 0)
    if ATOMIC:
        tl.atomic_add(OUT + cols, sums, cols < N)
    else:
        tl.store(OUT + tl.program_id(0) * N + cols, sums, cols < N)


@tiletune.tunable(lambda x: {"BT": [n for n in (2, 4, 8, 64) if n <= len(x)], "atomic": (False, True)})
def bias_grad(x, *, BT=None, atomic=False):
    """Its scratch and its number of launches follow the config."""
    (rows, width), BT = x.shape, BT or 4
    parts, total = triton.cdiv(rows, BT), torch.zeros(x.shape[1], device=x.device)
    grid = lambda meta: (triton.cdiv(rows, meta["BT"]), triton.cdiv(width, meta["BN"]))  # noqa: E731
    if atomic:
        column_sums[grid](x, total, rows, width, BT=BT, BN=16, ATOMIC=True)
    else:
        scratch = torch.empty(parts, width, device=x.device)
        column_sums[grid](x, scratch, rows, width, BT=BT, BN=16, ATOMIC=False)
        column_sums[(1, triton.cdiv(width, 16))](scratch, total, parts, width, parts, 16, False)
    return total, BT


@tiletune.autotune(
    [triton.Config({"BT": rows}) for rows in (2, 4, 8)], key=["M", "N"], rows="M", reset_to_zero=["OUT"]
)
@triton.heuristics({"BN": lambda args: triton.next_power_of_2(args["N"]) // 2})
@triton.jit
def summed_rows(X, OUT, M, N, BT: tl.constexpr, BN: tl.constexpr):
    column_sums(X, OUT, M, N, BT, BN, True)


def sum_rows(x):
    out = torch.zeros(x.shape[1], device=x.device)
    summed_rows[lambda meta: (triton.cdiv(len(x), meta["BT"]), triton.cdiv(meta["N"], meta["BN"]))](
        x, out, *x.shape
    )
    return out


@triton.jit
def pick_kernel(X, LABELS, OUT, M, N, BT: tl.constexpr):
    rows = tl.program_id(0) * BT + tl.arange(0, BT)
    tl.store(OUT + rows, tl.load(X + rows * N + tl.load(LABELS + rows, rows < M, 0), rows < M), rows < M)


def _pick(x, labels, *, BT=4):
    out = x.new_empty(len(x))
    assert int(labels.max()) < x.shape[1]
    pick_kernel[(triton.cdiv(len(x), BT),)](x, labels, out, *x.shape, BT)
    return out


def pick_inputs(workload):
    x = torch.randn(workload.shape, dtype=workload.torch_dtype)
    return {"x": x, "labels": torch.randint(workload.width, (workload.rows,))}


pick = tiletune.tunable({"BT": (2, 4, 8)}, name="pick")(_pick)
pick_with_inputs = tiletune.tunable({"BT": (2, 4, 8)}, name="pick_with_inputs", inputs=pick_inputs)(_pick)
