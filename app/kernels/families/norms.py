"""The launches, UB needs and reference that the forward norms share."""

import math
from typing import Any, ClassVar

import torch

from ...core.chips import Chip
from ...core.config import Config
from ...core.integers import cdiv
from ...core.values import Value
from ...core.workload import Workload
from ..launch import Launch, launch, row_launch
from ..tensors import Tensors, TensorSpec, activation, parameter
from ..tiling import WHOLE_ROW, Footprint, RowOperator


class Norm(RowOperator):
    """An RMSNorm of x with a gamma, until a subclass says otherwise."""

    scalars: ClassVar = {"eps": 1e-6}
    kernel: ClassVar[Any]
    compiled_in: ClassVar[dict[str, str]] = {}
    """The kernel's constants that are attributes, and their names as such."""

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"x": activation(workload, mean=0.5), "gamma": norm_parameter(workload, mean=1)}

    def constants(self, workload: Workload) -> dict[str, Value]:
        """What the kernel is compiled with, besides the shape and the tile."""
        return {constant: workload.attr(name) for constant, name in self.compiled_in.items()}

    def launches(self, workload: Workload, config: Config, chip: Chip) -> list[Launch]:
        return [row_launch(self.kernel, workload, config, chip, **self.constants(workload))]

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        eps = self.scalars["eps"]
        return normalised(inputs["x"], eps, inputs["gamma"], inputs.get("beta"), centred=False)


class GroupedNorm(Norm):
    """Its rows fall into groups that have their own parameters."""

    growth_on_950 = 1.15
    scalars: ClassVar = {"eps": 1e-5}
    grouped_by: ClassVar[str]
    """The attribute that counts the groups."""

    def groups(self, workload: Workload) -> int:
        return workload.number(self.grouped_by)

    def group_rows(self, workload: Workload) -> int:
        return workload.rows // self.groups(workload)

    def busy_rows(self, workload: Workload, chip: Chip) -> int:
        return cdiv(self.group_rows(workload), max(1, chip.vector_cores // self.groups(workload)))

    def launches(self, workload: Workload, config: Config, chip: Chip) -> list[Launch]:
        group, groups = workload.with_rows(self.group_rows(workload)), self.groups(workload)
        return [grouped_launch(self.kernel, group, groups, config, chip, **self.constants(workload))]


def norm_parameter(workload: Workload, mean: float = 0.0) -> TensorSpec:
    return parameter(workload.width, workload.text("param_dtype"), mean)


def grouped_launch(
    kernel: Any, workload: Workload, groups: int, config: Config, chip: Chip, **values: Value
) -> Launch:
    """The launch of a kernel that shares out groups, as in `steps/groups.py`."""
    programs = chip.vector_cores * int(config["grid_multiple"])
    tiles = cdiv(workload.rows, config.tile_rows)

    def tiles_of_busiest_program(lanes: int) -> int:
        return cdiv(groups * lanes, programs) * cdiv(tiles, lanes)

    # Groups that do not divide the programs leave some idle, unless each takes several tasks.
    choices = (max(1, programs // groups), programs // math.gcd(programs, groups))
    lanes = min(tiles, min(choices, key=tiles_of_busiest_program))
    shape = {"M": workload.rows, "N": workload.width, "G": groups, "lanes": lanes}
    return launch(kernel, groups * lanes, config, chip, **shape, **values)


def norm_footprint(
    workload: Workload,
    variant: str,
    parameters: int,
    *,
    centred: bool,
    gated: bool = False,
    grouped: bool = False,
) -> Footprint:
    wide = workload.dtype == "fp32"
    element = 14 + gated * (6 if wide else 2)
    # Only a centred tile has to be masked again.
    if variant == WHOLE_ROW:
        masked = centred and workload.width % 16 != 0
        # fp32 parameters are loaded in place, and in a loop over groups that doubles their buffers.
        doubled = grouped and workload.text("param_dtype") == "fp32"
        column = parameters * (8 if doubled else 4) + 4 * masked + 0.25
        # Compilers before 1.2.0 may need one more half-size tile: among groups, and at these widths.
        crowded = 64 < workload.width < 128 or (centred and (grouped or 2048 < workload.width < 4096))
        return Footprint(element + 2 * crowded, column, row=96 if masked else 32)
    return Footprint(element, column=2.5 * bool(parameters), padding=centred * (22 if wide else 18))


def scaled_norm_footprint(
    workload: Workload,
    variant: str,
    *,
    folded: int,
    loaded: int,
    masked: bool,
    extra: float = 0,
    row: int = 96,
) -> Footprint:
    """`folded` vectors stay in the UB beside a whole row, and a loop has to fetch `loaded` for each block.

    `masked` says that padding has to be zeroed again, and `extra` is bytes per element beyond a plain norm.
    """
    if variant == WHOLE_ROW:
        return Footprint(14 + extra, 4 * folded + 8 * (masked and workload.width % 64 != 0) + 0.25, row)
    return Footprint(14 + extra, 3 + 3 * loaded, row, padding=18 * masked)


def normalised(
    x: torch.Tensor, eps: float, weight: torch.Tensor | None, bias: torch.Tensor | None, *, centred: bool
) -> dict[str, torch.Tensor]:
    """The reference: `y`, `mean` and `rstd` over the last axis."""
    mean = x.mean(-1, keepdim=True) if centred else torch.zeros_like(x[..., :1])
    rstd = ((x - mean).square().mean(-1, keepdim=True) + eps).rsqrt()
    y = (x - mean) * rstd * (1 if weight is None else weight) + (0 if bias is None else bias)
    return {"y": y, "mean": mean.squeeze(-1), "rstd": rstd.squeeze(-1)}
