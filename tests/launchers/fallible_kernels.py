"""Launchers whose default is right, with configs that only round otherwise and configs that are wrong."""

import torch
import triton
import triton.language as tl

import tiletune

TILES = {"BT": (1, 2, 4, 8, 16, 32, 64, 128)}
runs = []


@triton.jit
def sums_kernel(X, OUT, M, N: tl.constexpr, BT: tl.constexpr, SQUARED: tl.constexpr):
    rows, cols = tl.program_id(0) * BT + tl.arange(0, BT)[:, None], tl.arange(0, N)
    x = tl.load(X + rows * N + cols[None, :], rows < M, 0.0).to(tl.float32)
    if SQUARED:
        tl.atomic_add(OUT, tl.sum(tl.sum(x * x, 1), 0).to(OUT.dtype.element_ty))
    else:
        tl.atomic_add(OUT + cols, tl.sum(x, 0).to(OUT.dtype.element_ty))


def _sums(x, how, into, BT, floor):
    """`into` is the dtype in which the atomics add, by default that of `x`."""
    runs.append(BT)
    out = torch.zeros(1 if how == "squares" else x.shape[1], dtype=into or x.dtype, device=x.device)
    if how == "centred":
        x = x.float() - x.float().mean(0)
    programs = len(x) // BT if floor else triton.cdiv(len(x), BT)
    sums_kernel[(programs,)](x, out, *x.shape, BT, how == "squares")
    return out * torch.logspace(-2, 2, 8).repeat(len(out) // 8).to(out) if how == "scaled" else out


@tiletune.tunable({**TILES, "floor": (False, True)})
def sums_by_row(x, how, into=None, *, BT=1, floor=False):
    return _sums(x, how, into, BT, floor)


@tiletune.tunable({**TILES, "floor": (False, True)})
def sums_at_once(x, how, into=None, *, BT=128, floor=False):
    return _sums(x, how, into, BT, floor)


@triton.jit
def row_sums_kernel(X, OUT, N: tl.constexpr, BN: tl.constexpr):
    total = tl.zeros((BN,), tl.float32)
    for start in range(0, N, BN):
        total += tl.load(X + tl.program_id(0) * N + start + tl.arange(0, BN)).to(tl.float32)
    tl.store(OUT + tl.program_id(0), tl.sum(total, 0))


def _then(x, sums, how):
    x = x.float()
    normed = x * (1 + sums.abs()[:, None]).rsqrt()
    codes = (normed * (127 / normed.abs().amax(1, keepdim=True))).round()
    return {
        "causal": lambda: normed.masked_fill(torch.ones_like(x, dtype=torch.bool).triu(1), -1e9),
        "mask": lambda: (x > sums[:, None] / x.shape[1]).to(torch.uint8),
        "float_mask": lambda: (x > sums[:, None] / x.shape[1]).float(),
        "softmax": lambda: (8 * x).softmax(1).bfloat16(),
        "int8": lambda: codes.to(torch.int8),
        "fp8": lambda: normed.to(torch.float8_e4m3fn),
        "rounded": lambda: (normed * 4096).round(),
        "waves": lambda: (4096 * x).sin().bfloat16(),
    }[how]()


def _spoilt(y, fault):
    y = y.view(torch.uint8).clone().view(y.dtype)
    if fault == "lost_row":
        y.view(torch.uint8)[-1] = 0
    elif fault == "shifted":
        y[1] += 1
    elif fault == "small_zeroed":
        y[y.float() < y.float().quantile(0.87)] = 0
    elif fault == "scaled":
        y *= 1.01
    return y


FAULTS = {"BN": (8, 16, 64), "fault": ("none", "lost_row", "shifted", "small_zeroed", "scaled")}


def _finished(x, how, *, BN=64, fault="none"):
    sums = torch.empty(len(x), device=x.device)
    row_sums_kernel[(len(x),)](x, sums, x.shape[1], BN)
    return _spoilt(_then(x, sums, how), fault)


finished = tiletune.tunable(FAULTS, name="finished")(_finished)
lenient = tiletune.tunable(FAULTS, name="lenient", rtol=0.02)(_finished)
strict = tiletune.tunable(FAULTS, name="strict", rtol=0, atol=0)(_finished)


@triton.jit
def copy_kernel(X, Y, M, N: tl.constexpr, BT: tl.constexpr, FAULT: tl.constexpr):
    rows = tl.program_id(0) * BT + tl.arange(0, BT)[:, None]
    at = rows * N + tl.arange(0, N)[None, :]
    if FAULT == "read":
        x = tl.load(X + at)
    elif FAULT == "unset":
        x = tl.load(X + at, rows < M)
        x += 0 * tl.sum(x, 0)[None, :]
    else:
        x = tl.load(X + at, rows < M, 0.0)
    if FAULT == "write":
        tl.store(Y + at, x)
    else:
        tl.store(Y + at, x, rows < M)
    if FAULT == "race":
        tl.store(Y, tl.load(Y) + 1)
        tl.store(Y, tl.load(X))


def _copy(x, BT, fault):
    assert fault != "assert" or len(x) % BT == 0, "whole tiles only"
    if fault == "lacking":
        raise NotImplementedError
    y = torch.empty_like(x)
    copy_kernel[(triton.cdiv(len(x), BT),)](x, y, *x.shape, BT, fault)
    return y + 1 if fault == "value" else y


HARMS = {**TILES, "fault": ("none", "read", "write", "race", "unset", "assert", "lacking", "value")}


@tiletune.tunable(HARMS)
def copied(x, *, BT=4, fault="none"):
    return _copy(x, BT, fault)


@tiletune.tunable(HARMS)
def reads_by_default(x, *, BT=4, fault="read"):
    return _copy(x, BT, fault)


@tiletune.tunable(HARMS)
def writes_by_default(x, *, BT=4, fault="write"):
    return _copy(x, BT, fault)


@tiletune.tunable(HARMS)
def asserts_by_default(x, *, BT=4, fault="assert"):
    return _copy(x, BT, fault)


@tiletune.tunable(HARMS, reference=lambda x: x.clone())
def asserts_with_a_reference(x, *, BT=4, fault="assert"):
    return _copy(x, BT, fault)


@triton.jit
def segments_kernel(X, STARTS, ENDS, Y, BLOCK: tl.constexpr, LOOPS: tl.constexpr):
    start, end = tl.load(STARTS + tl.program_id(0)), tl.load(ENDS + tl.program_id(0))
    total = tl.zeros((BLOCK,), tl.float32)
    for first in range(start, end if LOOPS else start + 1, BLOCK):
        at = first + tl.arange(0, BLOCK)
        total += tl.load(X + at, at < end, 0.0)
    tl.store(Y + tl.program_id(0), tl.sum(total, 0))


BLOCKS = {"BLOCK": (8, 32, 64), "loops": (False, True)}


def _lengths(workload):
    return torch.randn(workload.shape), torch.full((workload.rows,), 5, dtype=torch.int32)


@tiletune.tunable(BLOCKS, inputs=_lengths)
def prefix_sums(x, lengths, *, BLOCK=32, loops=False):
    """Its default covers a row of 32, and ignores what a longer length would add."""
    y, starts = x.new_empty(len(x)), torch.arange(len(x), device=x.device) * x.shape[1]
    segments_kernel[(len(x),)](x, starts, starts + lengths, y, BLOCK, loops)
    return y


def _offsets(workload):
    return torch.randn(workload.shape), torch.arange(0, workload.width + 1, 4)


@tiletune.tunable(BLOCKS, inputs=_offsets)
def segment_sums(x, offsets, *, BLOCK=32, loops=True):
    assert (offsets.diff() > 0).all()
    y = x.new_empty(len(offsets) - 1)
    segments_kernel[(len(y),)](x, offsets[:-1], offsets[1:], y, BLOCK, loops)
    return y


@triton.jit
def scatter_kernel(X, AT, Y, M, N: tl.constexpr, BT: tl.constexpr, IN_A_ROW: tl.constexpr):
    rows, cols = tl.program_id(0) * BT + tl.arange(0, BT), tl.arange(0, N)[None, :]
    at = (
        tl.load(AT + tl.program_id(0) * BT) + tl.arange(0, BT)
        if IN_A_ROW
        else tl.load(AT + rows, rows < M, 0)
    )
    x = tl.load(X + rows[:, None] * N + cols, rows[:, None] < M, 0.0)
    tl.store(Y + at[:, None] * N + cols, x, rows[:, None] < M)


def _slots(workload):
    return torch.randn(workload.shape), torch.arange(workload.rows), torch.zeros(40, workload.width)


@tiletune.tunable({**TILES, "in_a_row": (False, True)}, inputs=_slots)
def scattered(x, slots, cache, *, BT=1, in_a_row=False):
    scatter_kernel[(triton.cdiv(len(x), BT),)](x, slots, cache, *x.shape, BT, in_a_row)


@triton.jit
def sequences_kernel(X, Y, OFFSETS, N: tl.constexpr, BT: tl.constexpr):
    start, end = tl.load(OFFSETS + tl.program_id(1)), tl.load(OFFSETS + tl.program_id(1) + 1)
    rows = start + tl.program_id(0) * BT + tl.arange(0, BT)[:, None]
    at = rows * N + tl.arange(0, N)[None, :]
    tl.store(Y + at, tl.load(X + at, rows < end, 0.0), rows < end)


def _sequences(x, offsets, longest, *, BT=16):
    y = torch.zeros_like(x)
    sequences_kernel[(triton.cdiv(longest, BT), len(offsets) - 1)](x, y, offsets, x.shape[1], BT)
    return y


def _sequences_up_to(longest):
    def inputs(workload):
        return torch.randn(workload.shape), torch.tensor([0, 20, 37, 60, 80]), longest

    return tiletune.tunable(TILES, name=f"sequences_up_to_{longest}", inputs=inputs)(_sequences)


def _scaled_sums(x, lengths, scale, layer, *, BLOCK=32, loops=False):
    return prefix_sums.__wrapped__(x, lengths, BLOCK=BLOCK, loops=loops) * scale


def _scaled_by(scale, layer):
    options = {"name": f"scaled_by_{scale}", "inputs": lambda workload: (*_lengths(workload), scale, layer)}
    return tiletune.tunable(BLOCKS, **options)(_scaled_sums)


with_scalars = _sequences_up_to(23), _sequences_up_to(30), _scaled_by(5, 0), _scaled_by(6, 7)
CACHE = torch.zeros(13, 32)


@tiletune.tunable({**TILES, "floor": (False, True)})
def with_numbers(x, how, *, BT=1, floor=False):
    total = _sums(x if how == "float" else torch.ones_like(x), "squares", None, BT, floor)
    return _copy(x, BT, "none"), total.item() if how == "float" else int(total), BT


@tiletune.tunable({**TILES, "floor": (False, True)})
def with_a_cache(x, *, BT=1, floor=False):
    copy_kernel[(len(x) // BT if floor else triton.cdiv(len(x), BT),)](x, CACHE, *x.shape, BT, "none")
    return _copy(x, BT, "none")


def _positive(x, *, BT=4, fault="none"):
    assert (x > 0).all()
    return _copy(x, BT, fault)


positive = tiletune.tunable(HARMS, name="positive")(_positive)
positive_too = tiletune.tunable(HARMS, name="positive_with_a_reference", reference=lambda x: x + 0)(_positive)


@tiletune.tunable({"BYTES": (4, 32)})
def by_bytes(x, *, BYTES=4):
    return _sums(x, "squares", torch.float32, BYTES // x.element_size(), floor=True)


@tiletune.tunable(HARMS)
def with_gradients(x, *, BT=4, fault="none"):
    return _copy(x, BT, fault if x.requires_grad else "none") * x


@tiletune.tunable({**HARMS, "BT": (64, 512)})
def tall(x, *, BT=64, fault="none"):
    return _copy(x, BT, fault)


@triton.jit
def shifted_kernel(X, Y, M, N: tl.constexpr, BT: tl.constexpr):
    rows = tl.minimum(tl.program_id(0) * BT, M - BT) + tl.arange(0, BT)[:, None]
    at = rows * N + tl.arange(0, N)[None, :]
    tl.store(Y + at, tl.load(X + at))


@tiletune.tunable(TILES)
def shifted(x, *, BT=16):
    """Its last tile moves back, so it needs as many rows as a tile has."""
    y = torch.empty_like(x)
    shifted_kernel[(triton.cdiv(len(x), BT),)](x, y, *x.shape, BT)
    return y
