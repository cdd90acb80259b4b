"""One kernel launch as plain data, which the compile screen and a real call both start from."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..core.chips import Chip
from ..core.config import Config
from ..core.integers import cdiv
from ..core.values import Value
from ..core.workload import Workload
from .checks.interpreter import interpret


@dataclass(frozen=True)
class Launch:
    """A kernel's parameters are bound by name.

    `NAME_ptr` is the tensor NAME, or None if the call lacks it, and `NAME_stride` the stride of its first
    axis. Any other comes from `values`, or else from the call's run-time scalars, such as eps.
    """

    kernel: Any
    grid: int
    values: Mapping[str, Value | float]
    options: Mapping[str, Value] = field(default_factory=dict)
    """For the compiler."""

    @property
    def name(self) -> str:
        return str(self.kernel.fn.__name__)

    @property
    def interpreted(self) -> bool:
        return type(self.kernel).__name__ == "InterpretedFunction"

    def bind(self, tensors: Mapping[str, Any], scalars: Mapping[str, float]) -> list[Any]:
        arguments: list[Any] = []
        for name in self.kernel.arg_names:
            if name in self.values:
                arguments.append(self.values[name])
            elif name.endswith("_ptr"):
                arguments.append(tensors.get(name[:-4]))
            elif name.endswith("_stride"):
                tensor = tensors.get(name[:-7])
                arguments.append(None if tensor is None else tensor.stride(0))
            else:
                arguments.append(scalars[name])
        return arguments

    def run(self, tensors: Mapping[str, Any], scalars: Mapping[str, float]) -> None:
        arguments = self.bind(tensors, scalars)
        if self.interpreted:
            interpret(self.kernel, self.grid, arguments)
        else:
            self.kernel[(self.grid,)](*arguments, **self.options)


def launch(kernel: Any, tasks: int, config: Config, chip: Chip, **values: Value | float) -> Launch:
    """Share `tasks` among the config's grid. The kernel also gets each config key that it names."""
    grid = min(tasks, chip.vector_cores * int(config["grid_multiple"]), chip.max_grid)
    named = {name: value for name, value in {**config, **values}.items() if name in kernel.arg_names}
    return Launch(kernel, grid, named, compiler_options(config, chip))


def row_launch(
    kernel: Any, workload: Workload, config: Config, chip: Chip, **values: Value | float
) -> Launch:
    """A launch over the workload's tiles of rows, which also offers the kernel `M`, `N` and `RAGGED`."""
    rows, width = workload.shape
    shape = {"M": rows, "N": width, "RAGGED": width % config.tile_columns != 0}
    return launch(kernel, cdiv(rows, config.tile_rows), config, chip, **{**shape, **values})


def compiler_options(config: Config, chip: Chip) -> dict[str, Value]:
    if not chip.is_ascend:
        return {"num_warps": config["num_warps"], "num_stages": config["num_stages"]}
    # Ascend's vector mode ignores warps and stages, except that later releases take num_stages=1 to
    # cancel multibuffer. Left out, they cost no compile and cannot change meaning.
    options: dict[str, Value] = {"multibuffer": config["multibuffer"]}
    if folding := os.environ.get("TRITON_ALL_BLOCKS_PARALLEL"):
        # It changes the binary and the launcher, yet triton-ascend 3.2.0 caches a binary without it, and a
        # mismatched pair skips programs. This option is part of every cache's key, and changes no code.
        options["kernel_name"] = f"triton_all_blocks_{folding.lower()}"
    return options


def launch_key(launches: Sequence[Launch]) -> str:
    """Equal for configs of one workload that launch alike, which is known before anything compiles."""
    return repr(
        [(one.name, one.grid, sorted(one.values.items()), sorted(one.options.items())) for one in launches]
    )
