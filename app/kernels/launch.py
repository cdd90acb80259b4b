"""One kernel launch as plain data, which the compile screen and a real call both start from."""

import inspect
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..core.chips import Chip
from ..core.config import Config
from ..core.errors import InputError
from ..core.integers import cdiv
from ..core.triton_release import Release, installed, without_batching
from ..core.values import Value
from ..core.workload import Workload
from .checks.interpreter import interpret


@dataclass(frozen=True)
class Launch:
    """A kernel's parameters are bound by name.

    `NAME_ptr` is the tensor NAME, or None if the call lacks it, and `NAME_stride` the stride of its first
    axis. Any other comes from `values`, or else from the call's run-time scalars, such as eps, or else from
    the parameter's own default.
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
                arguments.append(scalars[name] if name in scalars else self._default(name, tensors, scalars))
        return arguments

    def _default(self, name: str, tensors: Mapping[str, Any], scalars: Mapping[str, float]) -> Any:
        parameter = inspect.signature(self.kernel.fn).parameters[name]
        if parameter.default is parameter.empty:
            offered = [*(f"{tensor}_ptr" for tensor in tensors), *self.values, *scalars]
            raise InputError(
                f"nothing binds the parameter {name} of {self.name}: it is no tensor's NAME_ptr or "
                f"NAME_stride, no value of the launch and no scalar; the call has {', '.join(offered)}"
            )
        return parameter.default

    def run(self, tensors: Mapping[str, Any], scalars: Mapping[str, float]) -> Any:
        """Returns Triton's compiled kernel, or None from the interpreter."""
        arguments = self.bind(tensors, scalars)
        if self.interpreted:
            interpret(self.kernel, self.grid, arguments)
            return None
        return self.kernel[(self.grid,)](*arguments, **self.options)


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
