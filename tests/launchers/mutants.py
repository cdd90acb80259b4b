"""Right kernels of several sorts, each with faults that only some tiles and calls bring out.

The knob `fault` picks the mutant. It is "none" by default, and every config with "none" is right.
"""

import torch
import triton
import triton.language as tl

import tiletune

MOST_PROGRAMS = 8


def knobs(*faults):
    return {"BT": (2, 4, 8), "fault": ("none", *faults)}


def programs(rows, BT, fault):
    if fault == "floor":
        return max(rows // BT, 1)
    if fault == "aligned" and rows % 16 == 0:  # It takes a multiple of 16 for one of 3 * BT.
        return max(rows // (3 * BT), 1) * 3
    if fault == "band" and 1024 < rows < 1536:  # A path for a middle band of rows, with the same kernel.
        return rows // BT
    if fault == "large_aligned" and rows > 1024 and rows % 16 == 0:
        return rows // (5 * BT) * 5
    count = triton.cdiv(rows, BT)
    return min(count, MOST_PROGRAMS) if fault == "capped" else count


def with_tail(rows, BT, fault):
    if fault == "raises":
        assert rows % BT == 0, "the rows must fill whole tiles"
    return fault != "unmasked"


@triton.jit
def tile_of(M, N: tl.constexpr, BT: tl.constexpr, MASKED: tl.constexpr):
    rows = tl.program_id(0) * BT + tl.arange(0, BT)[:, None]
    cols = tl.arange(0, N)[None, :]
    return rows, cols, (rows < M) if MASKED else (rows >= 0)


@triton.jit
def add_kernel(X, stride, Z, Y, M, N: tl.constexpr, BT: tl.constexpr, MASKED: tl.constexpr):
    rows, cols, inside = tile_of(M, N, BT, MASKED)
    total = tl.load(X + rows * stride + cols, inside, 0.0) + tl.load(Z + rows * N + cols, inside, 0.0)
    tl.store(Y + rows * N + cols, total, inside)


@tiletune.tunable(
    knobs("floor", "capped", "unmasked", "aligned", "raises", "dense", "band", "large_aligned"), rows="x"
)
def add(x, z, *, BT=2, fault="none"):
    (rows, width), y = x.shape, torch.zeros_like(z)
    stride = width if fault == "dense" else x.stride(0)
    masked = with_tail(rows, BT, fault)
    add_kernel[(programs(rows, BT, fault),)](x, stride, z, y, rows, width, BT, masked)
    return y


@triton.jit
def norm_kernel(X, W, Y, M, N: tl.constexpr, BT: tl.constexpr, MASKED: tl.constexpr):
    rows, cols, inside = tile_of(M, N, BT, MASKED)
    x = tl.load(X + rows * N + cols, inside, 0.0).to(tl.float32)
    y = x * tl.rsqrt(tl.sum(x * x, 1) / N + 1e-6)[:, None] * tl.load(W + cols)
    tl.store(Y + rows * N + cols, y, inside)


@tiletune.tunable(knobs("floor", "capped", "unmasked"), rows="x")
def norm(x, weight, *, BT=2, fault="none"):
    (rows, width), y = x.shape, torch.empty_like(x)
    norm_kernel[(programs(rows, BT, fault),)](x, weight, y, rows, width, BT, with_tail(rows, BT, fault))
    return y


@triton.jit
def softmax_kernel(X, Y, M, N: tl.constexpr, BT: tl.constexpr, MASKED: tl.constexpr):
    rows, cols, inside = tile_of(M, N, BT, MASKED)
    x = tl.load(X + rows * N + cols, inside, 0.0).to(tl.float32)
    powers = tl.exp(x - tl.max(x, 1)[:, None])
    tl.store(Y + rows * N + cols, powers / tl.sum(powers, 1)[:, None], rows < M)


@tiletune.tunable(knobs("floor", "capped", "unmasked"), rows="x")
def row_softmax(x, *, BT=2, fault="none"):
    """Its store is always masked, so `unmasked` only reads past the end."""
    (rows, width), y = x.shape, torch.zeros_like(x)
    softmax_kernel[(programs(rows, BT, fault),)](x, y, rows, width, BT, with_tail(rows, BT, fault))
    return y


@triton.jit
def gate_kernel(X, G, Y, M, S, N: tl.constexpr, BT: tl.constexpr, STRADDLES: tl.constexpr):
    rows, cols, inside = tile_of(M, N, BT, True)
    if STRADDLES:
        gate = tl.load(G + tl.program_id(0) * BT // S * N + cols)
    else:
        gate = tl.load(G + rows // S * N + cols, inside, 0.0)
    tl.store(Y + rows * N + cols, tl.load(X + rows * N + cols, inside, 0.0) * gate, inside)


def gate_inputs(workload):
    return torch.randn(2, workload.rows // 2, workload.width), torch.randn(2, workload.width)


@tiletune.tunable(knobs("straddles", "floor"), rows="x", inputs=gate_inputs)
def gate(x, gates, *, BT=2, fault="none"):
    """[B, S, N] times a row for each batch."""
    (batches, length, width), y = x.shape, torch.zeros_like(x)
    rows = batches * length
    gate_kernel[(programs(rows, BT, fault),)](x, gates, y, rows, length, width, BT, fault == "straddles")
    return y


@triton.jit
def sum_kernel(X, OUT, M, N: tl.constexpr, BT: tl.constexpr, MASKED: tl.constexpr, ATOMIC: tl.constexpr):
    rows, cols, inside = tile_of(M, N, BT, MASKED)
    part, at = tl.sum(tl.load(X + rows * N + cols, inside, 0.0), 0), OUT + tl.arange(0, N)
    if ATOMIC:
        tl.atomic_add(at, part)
    else:
        tl.store(at, tl.load(at) + part)


@tiletune.tunable(knobs("no_atomic", "floor", "capped", "unmasked"), rows="x")
def column_sum(x, *, BT=2, fault="none"):
    rows, width = x.shape
    out, masked = torch.zeros(width, device=x.device), with_tail(rows, BT, fault)
    sum_kernel[(programs(rows, BT, fault),)](x, out, rows, width, BT, masked, fault != "no_atomic")
    return out


@triton.jit
def prefix_kernel(X, LENGTHS, Y, N: tl.constexpr, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    row = tl.program_id(0)
    length = tl.load(LENGTHS + row)
    end = BLOCK if FAULT == 1 else length // BLOCK * BLOCK if FAULT == 2 else length
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, end, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        total += tl.load(X + row * N + cols, cols < length, 0.0)
    tl.store(Y + row, tl.sum(total, 0))


def prefix_inputs(workload):
    return torch.randn(workload.shape), torch.full((workload.rows,), 8, dtype=torch.int32)


@tiletune.tunable(knobs("one_tile", "floor"), rows="x", inputs=prefix_inputs)
def prefix_sum(x, lengths, *, BT=2, fault="none"):
    """Of each row's first elements. Its inputs' lengths all fill one tile of 8."""
    y = torch.empty(len(x), device=x.device)
    prefix_kernel[(len(x),)](x, lengths, y, x.shape[1], BT, ("none", "one_tile", "floor").index(fault))
    return y


@tiletune.tunable(knobs("floor"), rows="x")
def whole_dozens(x, *, BT=2, fault="none"):
    assert len(x) % 12 == 0, "the rows must come in dozens"
    return row_softmax.__wrapped__(x, BT=BT, fault=fault)


@tiletune.tunable(lambda x: {"BT": [size for size in (2, 8) if len(x) % size == 0]}, rows="x")
def dividing_tiles(x, *, BT=1):
    return row_softmax.__wrapped__(x, BT=BT, fault="floor")


@tiletune.tunable(knobs("unmasked"), rows="x")
def tall_softmax(x, *, BT=8, fault="none"):
    return row_softmax.__wrapped__(x, BT=BT, fault=fault)
