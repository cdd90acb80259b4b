"""Sinkhorn's alternating normalisation of one small square matrix per token."""

import triton
import triton.language as tl

from ..tiles import largest, store_tile


@triton.jit
def store_matrices(
    ptr: tl.tensor, rows: tl.tensor, M: tl.tensor, matrices: tl.tensor, SIDE: tl.constexpr
) -> None:
    side = tl.arange(0, SIDE)
    offsets = (
        rows.to(tl.int64)[:, None, None] * (SIDE * SIDE) + side[None, :, None] * SIDE + side[None, None, :]
    )
    tl.store(ptr + offsets, matrices, mask=(rows < M)[:, None, None])


@triton.jit
def _record(
    sums_ptr: tl.tensor, steps_ptr: tl.tensor, step: tl.tensor, rows: tl.tensor, M: tl.tensor,
    divisor: tl.tensor, matrices: tl.tensor, SIDE: tl.constexpr,
) -> None:  # fmt: skip
    if sums_ptr is not None:
        slot = tl.cast(step, tl.int64) * M * SIDE
        store_tile(sums_ptr + slot, SIDE, rows, M, tl.arange(0, SIDE), SIDE, False, divisor)
        store_matrices(steps_ptr + slot * SIDE, rows, M, matrices, SIDE)


@triton.jit
def sinkhorn(
    logits: tl.tensor, eps: tl.tensor, sums_ptr: tl.tensor, steps_ptr: tl.tensor, rows: tl.tensor,
    M: tl.tensor, SIDE: tl.constexpr, ITERATIONS: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """With `sums_ptr` and `steps_ptr`, each step's divisor and result are stored in a slot of its own."""
    matrices = tl.exp(logits - largest(logits, 2)[:, :, None])
    divisor = tl.sum(matrices, 2)
    matrices = matrices / divisor[:, :, None] + eps
    _record(sums_ptr, steps_ptr, 0, rows, M, divisor, matrices, SIDE)
    divisor = tl.sum(matrices, 1) + eps
    matrices = matrices / divisor[:, None, :]
    _record(sums_ptr, steps_ptr, 1, rows, M, divisor, matrices, SIDE)
    for step in range(2, 2 * ITERATIONS, 2):
        of_rows = tl.sum(matrices, 2) + eps
        matrices = matrices / of_rows[:, :, None]
        _record(sums_ptr, steps_ptr, step, rows, M, of_rows, matrices, SIDE)
        of_columns = tl.sum(matrices, 1) + eps
        matrices = matrices / of_columns[:, None, :]
        _record(sums_ptr, steps_ptr, step + 1, rows, M, of_columns, matrices, SIDE)
    return matrices
