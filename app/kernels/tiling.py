"""The default rule and the search space of operators that work on tiles of rows."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import ClassVar

from ..core.chips import Chip
from ..core.config import Config
from ..core.errors import InputError
from ..core.integers import cdiv, next_power_of_two, powers_of_two, round_up
from ..core.workload import Workload
from .operator import Operator

WHOLE_ROW = "whole_row"
COLUMN_LOOP = "column_loop"
MAX_TILE_ELEMENTS = 1 << 20
"""Triton's own limit."""

# The space reaches this far past what the footprint says will fit, since only the compiler knows.
_OPTIMISM = 1.15
_FP32_GROWTH_ON_950 = 1.5
_FP32_LOOP_GROWTH_ON_950 = 1.35
"""On top of that, under compiler 1.1.0."""
_RAGGED_GROWTH_ON_950 = 1.3
_SMALLEST_BUCKET = 64
_SMALLEST_TILE = 2048
"""Elements. On less, starting one more Ascend core costs more than it saves."""
_TILE_START_ELEMENTS = 3500
"""Starting a tile's vector calls costs about as much as their work on this many elements."""
_SMALLEST_LOOP_BLOCK = 512
_WIDEST_LONE_ROW = 4096
"""In a wider tile of one row, the 950's compiler repeats each reduction for every vector that uses it."""
_GPU_TILE_ELEMENTS = 4096
_GPU_ELEMENTS_PER_WARP = 512
_GPU_ONE_TILE_EACH = 4096
"""A grid multiple so large that the GPU's own scheduler deals out the tiles."""


@dataclass(frozen=True)
class Footprint:
    """UB bytes that a double-buffered tile needs, under whichever compiler release needs most."""

    element: float
    column: float = 0
    """For parameter vectors, masks and column sums."""
    row: float = 96
    """For statistics, which are padded to the UB's alignment."""
    fixed: float = 2048
    padding: float = 0
    """More for each element, to mask a block that does not divide the row."""
    lone_saving: float = 0
    """Less for each element of a tile of one row, whose statistics are scalars."""

    def padded(self) -> "Footprint":
        return replace(self, element=self.element + self.padding, padding=0)

    def most_rows(self, columns: int, budget: float) -> int:
        room = budget - self.fixed - self.column * columns
        lone = room >= (self.element - self.lone_saving) * columns + self.row
        return max(int(lone), int(room // (self.element * columns + self.row)))

    def most_columns(self, rows: int, budget: float) -> int:
        return int((budget - self.fixed - self.row * rows) // (self.element * rows + self.column))


def base_config(variant: str, rows: int, columns: int, chip: Chip) -> Config:
    """A tile, with the best rule for everything else."""
    warps = (
        4 if chip.is_ascend else min(16, max(1, next_power_of_two(rows * columns) // _GPU_ELEMENTS_PER_WARP))
    )
    return Config(
        variant=variant,
        BT=rows,
        BLOCK_N=columns,
        grid_multiple=1 if chip.is_ascend else _GPU_ONE_TILE_EACH,
        multibuffer=True,
        num_warps=warps,
        num_stages=2,
    )


def with_options(tiles: Iterable[Config], chip: Chip) -> Iterator[Config]:
    """Each tile with every grid multiple, buffering, warp count and stage count."""
    if chip.is_ascend:
        # No num_stages=1: later triton-ascend releases take it to cancel multibuffer.
        options = list(product((1, 2, 4), (True, False), (4, 8), (2, 3)))
    else:
        options = list(product((2, 8, _GPU_ONE_TILE_EACH), (True, False), (1, 2, 4, 8, 16), (1, 2, 3)))
    for tile, (multiple, multibuffer, warps, stages) in product(tiles, options):
        yield tile.replace(
            grid_multiple=multiple, multibuffer=multibuffer, num_warps=warps, num_stages=stages
        )


def check_tile(config: Config, chip: Chip) -> None:
    rows, columns = config.tile_rows, config.tile_columns
    if rows * columns > MAX_TILE_ELEMENTS:
        raise InputError(f"BT x BLOCK_N is {rows * columns}; Triton allows {MAX_TILE_ELEMENTS} elements")
    if not chip.is_ascend and next_power_of_two(rows * columns) != rows * columns:
        raise InputError(f"BT and BLOCK_N must be powers of two on {chip.name}, not {rows} and {columns}")


def _evenly_shared(rows: int, columns: int, busy: int) -> int:
    """`rows` or the power of two below, whichever finishes `busy` rows sooner. Padding is computed too."""
    heights = rows, powers_of_two(1, rows)[-1]
    return min(heights, key=lambda height: cdiv(busy, height) * (height * columns + _TILE_START_ELEMENTS))


class RowOperator(Operator):
    """An operator with a `whole_row` and a `column_loop` variant, planned from its footprint."""

    bounded_width: ClassVar[bool] = True
    """False where a model sees ever new widths, so that the default rule must bucket them."""

    growth_on_950: ClassVar[float] = 1.0
    """Its compiler shares fewer buffers, and refuses a tile where others would drop double buffering."""

    chained_reductions: ClassVar[bool] = False
    """Whether its row reductions feed one another, as a maximum feeds a sum."""

    @abstractmethod
    def footprint(self, workload: Workload, variant: str) -> Footprint: ...

    def budget(self, workload: Workload, chip: Chip) -> float:
        """The bytes that a footprint may fill."""
        if chip.family == "950":
            wide, ragged = workload.dtype == "fp32", workload.width % chip.alignment != 0
            return chip.ub_bytes / max(
                self.growth_on_950, _FP32_GROWTH_ON_950 * wide, _RAGGED_GROWTH_ON_950 * ragged
            )
        # A GPU kernel has no double buffers, so its registers hold twice what the footprint says.
        return chip.ub_bytes if chip.is_ascend else 2 * chip.ub_bytes

    def column_multiple(self, workload: Workload, chip: Chip) -> int:
        """Elements in one aligned block of the narrowest tensor."""
        return chip.alignment // (4 if workload.dtype == "fp32" else 2)

    def busy_rows(self, workload: Workload, chip: Chip) -> int:
        """The rows per tile that give each core one tile."""
        return cdiv(workload.rows, chip.vector_cores)

    def default(self, workload: Workload, chip: Chip) -> Config:
        """Read each row once if it fits double-buffered, in the largest tiles that keep every core busy."""
        variant, columns = WHOLE_ROW, self._whole_width(workload, chip)
        if not self._most_rows(workload, chip, variant, columns):
            # A loop of one block is compiled as a whole row, and needs that much UB.
            columns = self._loop_width(workload, chip, blocks=2, rows=self._loop_rows(workload, chip))
            variant = COLUMN_LOOP
        most = self._most_rows(workload, chip, variant, columns)
        if not chip.is_ascend:
            most = max(1, _GPU_TILE_ELEMENTS // columns)
        # Powers of two, so that few batch sizes cost a compile.
        fewest = _SMALLEST_TILE // next_power_of_two(columns) if chip.is_ascend else 1
        busy = self.busy_rows(workload, chip)
        rows = min(most, max(fewest, next_power_of_two(busy)))
        if chip.is_ascend and 2 < rows < busy:
            rows = _evenly_shared(rows, columns, busy)
        if self.chained_reductions and chip.family == "950" and rows == 1 and columns > _WIDEST_LONE_ROW:
            if variant == WHOLE_ROW and most > 1:
                rows = 2
            elif columns >= workload.width:
                # A loop of one block would be compiled as a whole row.
                half = round_up(cdiv(columns, 2), self.column_multiple(workload, chip))
                variant, columns = COLUMN_LOOP, half
        return base_config(variant, rows, columns, chip)

    def space(self, workload: Workload, chip: Chip) -> list[Config]:
        default = self.default(workload, chip)
        tiles = [
            default.replace(variant=variant, BT=rows, BLOCK_N=columns)
            for variant, widths in self._widths(workload, chip).items()
            for columns in widths
            for rows in self._row_counts(workload, chip, variant, columns)
        ]
        return list(dict.fromkeys([default, *with_options(tiles, chip)]))

    def check(self, workload: Workload, config: Config, chip: Chip) -> None:
        check_tile(config, chip)
        if config.variant == WHOLE_ROW and config.tile_columns < workload.width:
            raise InputError(
                f"variant {WHOLE_ROW} needs BLOCK_N of at least the width, {workload.width}, not "
                f"{config.tile_columns}; variant {COLUMN_LOOP} takes a row in several blocks"
            )

    def _most_rows(self, workload: Workload, chip: Chip, variant: str, columns: int) -> int:
        return self._footprint_at(workload, variant, columns).most_rows(columns, self.budget(workload, chip))

    def _footprint_at(self, workload: Workload, variant: str, columns: int) -> Footprint:
        footprint = self.footprint(workload, variant)
        return footprint.padded() if workload.width % columns else footprint

    def _whole_width(self, workload: Workload, chip: Chip) -> int:
        multiple = self.column_multiple(workload, chip)
        if not self.bounded_width:
            return max(_SMALLEST_BUCKET, next_power_of_two(workload.width))
        padded = round_up(workload.width, multiple)
        return padded if chip.is_ascend else next_power_of_two(padded)

    def _loop_rows(self, workload: Workload, chip: Chip) -> int:
        """The rows to leave room for in a loop's tile.

        They share each block's parameters, and on A2 and A3 a lone row's statistics take slow trips through
        the scalar unit. With few rows, a taller tile would leave a core more than its share.
        """
        if chip.family not in ("A2", "A3"):
            return 1
        busy = self.busy_rows(workload, chip)
        return 4 if busy >= 32 else 2 if busy >= 8 or busy % 2 == 0 else 1

    def _loop_width(self, workload: Workload, chip: Chip, blocks: int = 1, rows: int = 1) -> int:
        """The widest block that fits `rows` high, for a loop of at least `blocks` of them."""
        footprint, budget = self.footprint(workload, COLUMN_LOOP), self.budget(workload, chip)
        if chip.family == "950" and workload.dtype == "fp32":
            budget /= _FP32_LOOP_GROWTH_ON_950
        most, most_padded = (one.most_columns(rows, budget) for one in (footprint, footprint.padded()))
        if not chip.is_ascend:
            return min(powers_of_two(1, most)[-1], _GPU_TILE_ELEMENTS)
        if not self.bounded_width:
            return powers_of_two(1, most_padded)[-1]
        multiple = self.column_multiple(workload, chip)
        fewest, fewest_padded = (
            max(blocks, cdiv(workload.width, columns // multiple * multiple))
            for columns in (most, most_padded)
        )
        # A block that divides the row needs no mask, which is worth a few more blocks.
        counts = range(fewest, max(fewest * 3 // 2, fewest_padded) + 1)
        exact = (count for count in counts if workload.width % (count * multiple) == 0)
        return round_up(cdiv(workload.width, next(exact, fewest_padded)), multiple)

    def _widths(self, workload: Workload, chip: Chip) -> dict[str, list[int]]:
        width, multiple = workload.width, self.column_multiple(workload, chip)
        padded = round_up(width, multiple)
        whole = {next_power_of_two(padded)}
        smallest = max(multiple, min(_SMALLEST_LOOP_BLOCK, next_power_of_two(width) // 2))
        looped = set(powers_of_two(smallest, max(smallest, width - 1)))
        if chip.is_ascend:
            whole.add(padded)
            fewest = cdiv(width, self._loop_width(workload, chip))
            counts = {cdiv(fewest, 2), *range(fewest - 2, fewest + 3), 2 * fewest, 3 * fewest}
            blocks = (round_up(cdiv(width, count), multiple) for count in counts if count > 1)
            looped.update(block for block in blocks if block >= smallest)
        return {WHOLE_ROW: sorted(whole), COLUMN_LOOP: sorted(looped)}

    def _row_counts(self, workload: Workload, chip: Chip, variant: str, columns: int) -> list[int]:
        footprint = self._footprint_at(workload, variant, columns)
        busy = self.busy_rows(workload, chip)
        # A single buffer holds about half as much again. Tiles taller than `busy` leave cores idle,
        # which pays only on tiny inputs.
        most = min(
            footprint.most_rows(columns, 1.5 * _OPTIMISM * self.budget(workload, chip)),
            workload.rows,
            max(8, 2 * busy, 4 * _SMALLEST_TILE // columns),
        )
        counts = set(powers_of_two(1, most))
        if chip.is_ascend and variant == WHOLE_ROW:
            fitting = max(1, footprint.most_rows(columns, self.budget(workload, chip)))
            trips = cdiv(busy, fitting)
            counts.update(3 * count // 2 for count in list(counts))
            counts.update((fitting, fitting + 1, int(fitting * _OPTIMISM)))
            counts.update(cdiv(busy, count) for count in range(max(1, trips - 1), trips + 3))
        elif chip.is_ascend:
            counts.update((3, 6))
        return sorted(count for count in counts if count <= most)
