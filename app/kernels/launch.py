"""Makes an operator's launch from a config: its grid, its constants and its options."""

import os
from typing import Any

from ..core.chips import Chip
from ..core.config import Config
from ..core.integers import cdiv
from ..core.triton_release import Release, folds_grids, installed, without_batching
from ..core.values import Value
from ..core.workload import Workload
from ..operators.plan import Launch

__all__ = ["Launch", "compiler_options", "launch", "row_launch"]


def launch(kernel: Any, tasks: int, config: Config, chip: Chip, **values: Value | float) -> Launch:
    """Share `tasks` among the config's grid. The kernel also gets each config key that it names."""
    grid = min(tasks, chip.vector_cores * int(config.get("grid_multiple", 1)), chip.max_grid)
    named = {name: value for name, value in {**config, **values}.items() if name in kernel.arg_names}
    return Launch(kernel, grid, named, compiler_options(config, chip))


def row_launch(
    kernel: Any, workload: Workload, config: Config, chip: Chip, **values: Value | float
) -> Launch:
    """A launch over the workload's tiles of rows, which also offers the kernel `M`, `N` and `RAGGED`.

    A config without `BT` takes a row at a time, and one without `BLOCK_N` the whole row.
    """
    rows, width = workload.shape
    shape = {"M": rows, "N": width, "RAGGED": width % int(config.get("BLOCK_N", width)) != 0}
    return launch(kernel, cdiv(rows, int(config.get("BT", 1))), config, chip, **{**shape, **values})


def compiler_options(config: Config, chip: Chip) -> dict[str, Value]:
    """What the config leaves out is left to Triton."""
    if not chip.is_ascend:
        return {key: config[key] for key in ("num_warps", "num_stages") if key in config}
    # Ascend's vector mode ignores warps and stages, except that later releases take num_stages=1 to
    # cancel multibuffer. Left out, they cost no compile and cannot change meaning.
    options = {key: config[key] for key in ("multibuffer",) if key in config}
    if installed() is Release.ASCEND_3_6:
        return without_batching(options)
    if folds_grids(os.environ):
        # It changes the binary and the launcher, yet triton-ascend 3.2.0 caches a binary without it, and a
        # mismatched pair skips programs. This option is part of every cache's key, and changes no code.
        options["kernel_name"] = "triton_all_blocks"
    return options
