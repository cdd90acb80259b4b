import triton
import triton.language as tl


@triton.jit
def normalised(X, Y, first, M, N, BT: tl.constexpr, BLOCK: tl.constexpr):
    rows, columns = first + tl.arange(0, BT), tl.arange(0, BLOCK)
    at, mask = rows[:, None] * N + columns[None, :], (rows < M)[:, None] & (columns < N)[None, :]
    x = tl.load(X + at, mask, other=0.0).to(tl.float32)
    tl.store(Y + at, x * tl.rsqrt(tl.sum(x * x, 1) + 1e-6)[:, None], mask)


@triton.jit
def one_tile(X, Y, M, N, BT: tl.constexpr, BLOCK: tl.constexpr):
    normalised(X, Y, tl.program_id(0) * BT, M, N, BT, BLOCK)


@triton.jit
def many_tiles(X, Y, M, N, BT: tl.constexpr, BLOCK: tl.constexpr, ROUNDS: tl.constexpr = 1):
    for tile in range(tl.program_id(0), tl.cdiv(M, BT), tl.num_programs(0)):
        for _ in range(ROUNDS):
            normalised(X, Y, tile * BT, M, N, BT, BLOCK)


@triton.autotune([triton.Config({"BT": 32}), triton.Config({"BT": 2})], key=["N"])
@triton.heuristics({"BLOCK": lambda given: triton.next_power_of_2(given["N"])})
@triton.jit
def autotuned(X, Y, M, N, BT: tl.constexpr, BLOCK: tl.constexpr):
    normalised(X, Y, tl.program_id(0) * BT, M, N, BT, BLOCK)


@triton.heuristics({"BT": lambda _: 32, "BLOCK": lambda given: triton.next_power_of_2(given["N"])})
@triton.jit
def with_heuristics(X, Y, M, N, BT: tl.constexpr, BLOCK: tl.constexpr):
    normalised(X, Y, tl.program_id(0) * BT, M, N, BT, BLOCK)
