"""The launches, default rule, space and reference that the gradients of the norms share."""

from typing import Any, ClassVar

import torch

from ...checks.compare import mismatch
from ...core.chips import Chip
from ...core.config import Config
from ...core.errors import InputError
from ...core.integers import cdiv, next_power_of_two, powers_of_two, round_up
from ...core.values import Value
from ...core.workload import Workload
from ..arguments import dtype_of, statistics_shape
from ..launch import Launch, launch, row_launch
from ..tensors import Tensors, TensorSpec, per_row
from ..tiling import COLUMN_LOOP, WHOLE_ROW, Footprint, RowOperator, base_config, check_tile
from .norms import grouped_launch

BY_ROWS, BY_COLUMNS = "by_rows", "by_columns"
STRIP = "strip"
"""The footprint of the launch that shares out the columns."""

_MOST_PARTS_PER_CORE = 8
_ROWS_WORTH_A_LAUNCH = 16
_SUM_SCRATCH_BYTES = 10
_SMALL_TILE_ELEMENTS = 4096
_WIDEST_MERGE = 256
_WIDEST_SHARED_STRIP = 1024
# dx is a difference, whose fp32 error follows the size of its terms. In the narrowest rows they cancel.
_OF_LARGEST_TERM = 1e-6


class _SummingFootprint(Footprint):
    """A tile of several rows also needs scratch space to sum them."""

    def most_rows(self, columns: int, budget: float) -> int:
        with_scratch = super().most_rows(columns, budget - _SUM_SCRATCH_BYTES * columns)
        return max(with_scratch, min(1, super().most_rows(columns, budget)))


class NormGradient(RowOperator):
    """A variant is a way to dx and a way to the column sums, such as `whole_row_by_rows`.

    BT x BLOCK_N is the tile of the launch that shares out rows, and STRIP_BT x STRIP_N that of the one
    that shares out columns.
    """

    chained_reductions = True
    kernels: ClassVar[tuple[Any, Any, Any]]
    """By rows, by strips of columns, and to add up partial sums."""
    centred: ClassVar[bool] = False

    def sums(self, workload: Workload) -> list[str]:
        """The outputs that are column sums."""
        return [name for name in self.outputs(workload) if name != "dx"]

    def constants(self, workload: Workload) -> dict[str, Value]:
        """What else the kernels that store dx are compiled with."""
        return {}

    def footprint(self, workload: Workload, variant: str) -> Footprint:
        element = 24.25 if workload.dtype == "fp32" else 20.25
        if variant == COLUMN_LOOP:
            return Footprint(element - 4, column=2.5)
        if variant == STRIP:
            return Footprint(element, column=28, row=40)
        sums = len(self.sums(workload))
        return (_SummingFootprint if sums else Footprint)(element, column=2.5 + 4 * sums, row=40)

    def default(self, workload: Workload, chip: Chip) -> Config:
        """Sum by rows once there are enough to pay for the partial sums and, after a loop, a third launch."""
        tile = super().default(workload, chip)
        rows_per_core = len(self.sums(workload)) * (1 if tile.variant == WHOLE_ROW else _ROWS_WORTH_A_LAUNCH)
        way = BY_ROWS if workload.rows > rows_per_core * chip.vector_cores else BY_COLUMNS
        return _completed(tile, way, *self._strips(workload, chip, way)[0])

    def space(self, workload: Workload, chip: Chip) -> list[Config]:
        default, *tiles = super().space(workload, chip)
        strips = {way: self._strips(workload, chip, way) for way in (BY_ROWS, BY_COLUMNS)}
        configs = [
            _completed(tile, way, rows, columns)
            for tile in tiles
            for way, choices in strips.items()
            for rows, columns in (choices[:1] if (tile.variant, way) == (WHOLE_ROW, BY_ROWS) else choices)
        ]
        return list(dict.fromkeys([default, *configs]))

    def check(self, workload: Workload, config: Config, chip: Chip) -> None:
        super().check(workload, config.replace(variant=_ways(config)[0]), chip)
        try:
            check_tile(_strip_config(config), chip)
        except InputError as error:
            raise InputError(str(error).replace("BT", "STRIP_BT").replace("BLOCK_N", "STRIP_N")) from error

    def launches(self, workload: Workload, config: Config, chip: Chip) -> list[Launch]:
        return self._steps(workload, config, chip)[0]

    def workspaces(self, workload: Workload, config: Config, chip: Chip) -> dict[str, TensorSpec]:
        workspaces = {}
        if parts := self._steps(workload, config, chip)[1]:
            spec = TensorSpec((parts, workload.width), "fp32", row_axis=None)
            workspaces = {f"{name}_parts": spec for name in self.sums(workload)}
        if _ways(config)[0] == COLUMN_LOOP and "dx" in self.outputs(workload):
            workspaces |= dict.fromkeys(["slope", "drift"][: 1 + self.centred], per_row(workload))
        return workspaces

    def mismatch(self, workload: Workload, name: str, actual: torch.Tensor, expected: Tensors) -> str | None:
        return mismatch(actual, nearest_dx(actual, expected) if name == "dx" else expected[name])

    def _steps(self, workload: Workload, config: Config, chip: Chip) -> tuple[list[Launch], int]:
        """The launches, and the rows of partial sums that the last one adds up."""
        rows_kernel, strips_kernel, _ = self.kernels
        dx_way, sum_way = _ways(config)
        summed, constants = bool(self.sums(workload)), self.constants(workload)
        in_parts = summed and sum_way == BY_ROWS
        if in_parts:
            # Each program costs a row of workspace.
            config = config.replace(grid_multiple=min(int(config["grid_multiple"]), _MOST_PARTS_PER_CORE))
        rows = row_launch(rows_kernel, workload, config, chip, **constants)
        if dx_way == WHOLE_ROW and (in_parts or not summed):
            steps, parts = [rows], rows.grid
        else:
            tile, count = _strip_config(config), cdiv(workload.width, int(config["STRIP_N"]))
            if summed and not in_parts:
                shape = {"M": workload.rows, "N": workload.width, "lanes": 1}
                strips = launch(strips_kernel, count, tile, chip, **shape, **constants)
            else:
                strips = grouped_launch(strips_kernel, workload, count, tile, chip, **constants)
            steps = [rows, strips] if "dx" in self.outputs(workload) else [strips]
            parts = int(strips.values["lanes"])
        return ([*steps, self._merge(workload, config, chip, parts)], parts) if in_parts else (steps, 0)

    def _merge(self, workload: Workload, config: Config, chip: Chip, parts: int) -> Launch:
        share = max(cdiv(workload.width, chip.vector_cores), self.column_multiple(workload, chip))
        columns = min(next_power_of_two(share), _WIDEST_MERGE)
        rows = min(_SMALL_TILE_ELEMENTS // columns, next_power_of_two(chip.vector_cores))
        tile = base_config(config.variant, rows, columns, chip)
        tasks = cdiv(workload.width, columns)
        return launch(self.kernels[-1], tasks, tile, chip, parts=parts, N=workload.width)

    def _strips(self, workload: Workload, chip: Chip, way: str) -> list[tuple[int, int]]:
        """Strip tiles as rows and columns, the rule's first."""
        width, multiple = workload.width, self.column_multiple(workload, chip)
        footprint = self.footprint(workload, STRIP)
        if way == BY_ROWS:
            count = cdiv(width, _WIDEST_SHARED_STRIP)
        else:
            count = round_up(cdiv(width, 2 * _WIDEST_SHARED_STRIP), chip.vector_cores)
        share = round_up(cdiv(width, count), multiple)
        # A strip that divides the row needs no mask, which is worth a few idle cores.
        widest = share * 3 // 2 if way == BY_ROWS else share * 7 // 6
        exact = next((c for c in range(share, widest + 1, multiple) if width % c == 0), share)
        power = next_power_of_two(share)
        tiles = []
        for columns in (exact, share, power) if chip.is_ascend else (power, min(2 * power, 2048)):
            if chip.is_ascend:
                most = footprint.most_rows(columns, self.budget(workload, chip))
            else:
                most = powers_of_two(1, _SMALL_TILE_ELEMENTS // columns)[-1]
            lanes = max(1, chip.vector_cores // cdiv(width, columns)) if way == BY_ROWS else 1
            tiles.append((min(most, next_power_of_two(cdiv(workload.rows, lanes))), columns))
        return list(dict.fromkeys(tiles))


def _completed(tile: Config, way: str, strip_rows: int, strip_columns: int) -> Config:
    return tile.replace(variant=f"{tile.variant}_{way}", STRIP_BT=strip_rows, STRIP_N=strip_columns)


def _ways(config: Config) -> tuple[str, str]:
    """A variant's way to dx, and its way to the column sums."""
    dx_way, by, axis = config.variant.partition("_by_")
    return dx_way, by[1:] + axis


def _strip_config(config: Config) -> Config:
    return config.replace(BT=config["STRIP_BT"], BLOCK_N=config["STRIP_N"])


def gradients(
    inputs: Tensors,
    rstd: torch.Tensor,
    weight: torch.Tensor | None,
    names: tuple[str, str] = ("dgamma", "dbeta"),
) -> dict[str, torch.Tensor]:
    """The reference: dx, and the two column sums under `names`. It is centred if `inputs` has a mean."""
    dy, x, rstd = inputs["dy"], inputs["x"], rstd[:, None]
    g = dy if weight is None else dy * weight
    xh, drift = x * rstd, torch.zeros(())
    if "mean" in inputs:
        xh, drift = (x - inputs["mean"][:, None]) * rstd, g.mean(1, keepdim=True)
    return {
        "dx": (g - drift - xh * (g * xh).mean(1, keepdim=True)) * rstd,
        "largest_term": (g * rstd).abs().amax(1, keepdim=True),
        names[0]: (dy * xh).sum(0),
        names[1]: dy.sum(0),
    }


def nearest_dx(actual: torch.Tensor, expected: Tensors) -> torch.Tensor:
    """The reference's dx, moved towards `actual` by as much as fp32 can be off."""
    noise = _OF_LARGEST_TERM * expected["largest_term"]
    return expected["dx"] + (actual - expected["dx"]).clamp(-noise, noise).nan_to_num(0.0)


def is_statistic(tensor: torch.Tensor, x: torch.Tensor, reduced_axes: int) -> bool:
    """Whether it has one value for each row of `x`: with or without the reduced axes, or flattened."""
    leading = x.shape[: x.ndim - reduced_axes]
    rows = leading.numel()
    return tensor.shape in (statistics_shape(x, reduced_axes), leading, (rows,), (rows, 1))


def statistic_dtype(
    name: str, tensor: torch.Tensor, x: torch.Tensor, reduced_axes: int, dtypes: tuple[str, ...]
) -> str:
    """Check a statistic that the forward pass saved, and return its dtype."""
    dtype = dtype_of(name, tensor, dtypes)
    if not is_statistic(tensor, x, reduced_axes):
        shape = list(statistics_shape(x, reduced_axes))
        raise InputError(f"{name} must have one value per row, as in {shape}, not {list(tensor.shape)}")
    return dtype
