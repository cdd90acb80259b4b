"""Launchers with indexes, tables, buffers and objects, whose calls are made at other row counts."""

from itertools import pairwise

import torch
import triton
import triton.language as tl

import tiletune

tuned = tiletune.tunable({"BT": (2, 4, 8), "fault": ("none", "floor")})
runs = []


def grid(rows, BT, fault):
    runs.append(rows)
    return (max(rows // BT, 1) if fault == "floor" else triton.cdiv(rows, BT),)


@triton.jit
def move_kernel(X, FROM, Y, TO, M, N: tl.constexpr, BT: tl.constexpr):
    rows, cols = tl.program_id(0) * BT + tl.arange(0, BT), tl.arange(0, N)[None, :]
    source = rows if FROM is None else tl.load(FROM + rows, rows < M, 0)
    target = rows if TO is None else tl.load(TO + rows, rows < M, 0)
    mask = rows[:, None] < M
    tl.store(Y + target[:, None] * N + cols, tl.load(X + source[:, None] * N + cols, mask, 0.0), mask)


def move(x, source, y, target, rows, BT, fault):
    move_kernel[grid(rows, BT, fault)](x, source, y, target, rows, x.shape[-1], BT)
    return y


@tuned
def rotated(x, positions, table, *, BT=4, fault="none"):
    rows = len(positions)
    return x * move(table, positions, x.new_empty(rows, x.shape[-1]), None, rows, BT, fault).view(
        rows, *[1] * (x.ndim - 2), -1
    )


@tuned
def cached(x, slots, cache, *, BT=4, fault="none"):
    move(x, None, cache, slots, len(x), BT, fault)


@tuned
def gathered(x, order, *, BT=4, fault="none"):
    return move(x, order, torch.empty_like(x), None, len(x), BT, fault)


@triton.jit
def count_kernel(PARTS, M):
    tl.store(PARTS + tl.program_id(0), M.to(tl.float32))


@tuned
def with_parts(x, weight, parts, *, BT=4, fault="none"):
    """`parts` has `rows // 64 + 2` elements."""
    count_kernel[(len(x) // 64 + 2,)](parts, len(x))
    return move(x, None, torch.empty_like(x), None, len(x), BT, fault) * weight.sum()


@tuned
def counted(x, count, *, BT=4, fault="none"):
    return move(x, None, torch.empty_like(x), None, count, BT, fault)


@tuned
def in_parts(x, parts, *, BT=4, fault="none"):
    assert x.shape[1] % parts == 0, "uneven parts"
    return move(x, None, torch.empty_like(x), None, len(x), BT, fault)


@tuned
def by_sequence(x, offsets, mask, *, BT=4, fault="none"):
    y, ends = torch.empty_like(x), offsets.tolist()
    assert ends[-1] == len(x)
    for start, end in pairwise(ends):
        if end > start:
            move(x[start:end], None, y[start:end], None, end - start, BT, fault)
    return y * mask[:, None]


class Layer:
    def __init__(self):
        self.scale, self.calls, self.log, self.seen = 2.0, 0, [], torch.zeros(1)
        self.last = torch.zeros(1, 16)

    @tiletune.tunable({"BT": (2, 4, 8), "fault": ("none", "floor", "kept")}, name="layer_forward")
    def forward(self, x, activation, *, BT=4, fault="none"):
        self.calls += 1
        self.log.append(len(x))
        self.seen[0].add_(1)
        move(x, None, self.last, None, 1, BT, "none")
        self.kept = x + (fault == "kept")
        return activation(move(x, None, torch.empty_like(x), None, len(x), BT, fault)) * self.scale


class Square(torch.autograd.Function):
    @staticmethod
    @tiletune.tunable({"BT": (2, 4, 8), "fault": ("none", "floor", "number")}, name="square_forward")
    def forward(ctx, x, *, BT=4, fault="none"):
        ctx.save_for_backward(move(x, None, torch.empty_like(x), None, len(x), BT, fault))
        ctx.rows, ctx.tile = len(x), BT
        ctx.total = round(float(x.sum())) + 1000 * (fault == "number")
        return x * x

    @staticmethod
    @tiletune.tunable({"BT": (2, 4, 8), "fault": ("none", "floor")}, name="square_backward")
    def backward(ctx, dy, *, BT=4, fault="none"):
        (x,) = ctx.saved_tensors
        return 2 * dy * move(x, None, torch.empty_like(x), None, ctx.rows, BT, fault)
