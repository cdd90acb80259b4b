"""Groups of work, such as heads, sequences or strips of columns, that `lanes` programs each share.

A task is one lane of one group, and loads that group's parameters once. Where there are no groups each
program has a single task, and the loop over tasks compiles away.
"""

import triton
import triton.language as tl

from ..tiles import first_row, row_step


@triton.jit
def task_range(
    G: tl.tensor, lanes: tl.tensor, GROUPED: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    return (tl.program_id(0), G * lanes, tl.num_programs(0)) if GROUPED else (0, 1, 1)


@triton.jit
def lane_rows(
    task: tl.tensor, G: tl.constexpr, lanes: tl.tensor, BT: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """The first row of a task's tiles, and the step between them."""
    return (task // G * BT, lanes * BT) if G > 1 else (first_row(BT), row_step(BT))


@triton.jit
def sequence_rows(
    task: tl.tensor, G: tl.tensor, M: tl.tensor, lanes: tl.tensor, BT: tl.constexpr, BATCHED: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """`lane_rows` where the groups are runs of M rows, and the end of the task's run."""
    if BATCHED:
        first, step, end = task % G * M + task // G * BT, lanes * BT, (task % G + 1) * M
    else:
        first, step, end = first_row(BT), row_step(BT), M
    return first, step, end


@triton.jit
def strip_of(
    task: tl.tensor, STRIPS: tl.constexpr, lanes: tl.tensor, BLOCK_N: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """A task's lane, the number of lanes, and its first column. Without `lanes` every program is a lane."""
    if lanes is None:
        lane, count, column = tl.program_id(0), tl.num_programs(0), 0
    else:
        lane, count, column = task // STRIPS, lanes, task % STRIPS * BLOCK_N
    return lane, count, column
