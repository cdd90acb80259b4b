"""The default rule, the space and the launches that the softmax family shares."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import torch

from ...core.chips import Chip
from ...core.config import Config
from ...core.errors import InputError, quoted
from ...core.integers import cdiv, next_power_of_two, powers_of_two, round_up
from ...core.values import Value
from ...core.workload import Workload
from ..arguments import dtype_of, expect
from ..calling import call_flattened, workload_of
from ..launch import Launch, launch
from ..tensors import TensorSpec
from ..tiling import (
    COLUMN_LOOP,
    MAX_TILE_ELEMENTS,
    WHOLE_ROW,
    Footprint,
    RowOperator,
    base_config,
    check_tile,
    with_options,
)

SHORT_ROW = "short_row"
SPLIT_ROW = "split_row"
WHOLE_AXIS = "whole_axis"
AXIS_LOOP = "axis_loop"

_SHORT_WIDTH = 16
_WIDEST_SHORT_ROW = 128
_FEWEST_SHORT_ROWS = 16
"""Ascend transposes in blocks of this many rows."""
_COARSE_BUCKETS = 4096
"""Widths up to here are padded to a power of two, and wider ones also to three quarters of one."""
_BLOCK_STEP = 512
"""The default rule's blocks are multiples of this, which bounds the compiles over all widths."""
_SMALLEST_SPLIT_BLOCK = 2048
_LEAST_IDLE_SHARE = 0.25
_SECOND_LAUNCH_COLUMNS = 16384
"""A launch costs about as much as one core's work on this many columns."""
_MOST_PARTS = 256
_GOOD_LANES = 128
"""Shorter transfers waste bandwidth."""
_GPU_TILE_ELEMENTS = 4096


def axis_tensor(workload: Workload, mean: float = 0.0, std: float = 1.0) -> TensorSpec:
    """[M, N], or [M, N, inner] where the axis is not the last."""
    inner = workload.number("inner")
    return TensorSpec((*workload.shape, inner)[: 2 + (inner > 1)], workload.dtype, mean=mean, std=std)


def call_along(op: str, dim: int, tensors: dict[str, torch.Tensor], **attrs: Value) -> torch.Tensor:
    """Check a public function's arguments, which have one shape and dtype, and return its one output."""
    (name, first), *others = tensors.items()
    dtype = dtype_of(name, first)
    for name, tensor in others:
        expect(name, tensor, first.shape, (dtype,))
    shape = first.shape or (1,)
    if type(dim) is not int or not -len(shape) <= dim < len(shape):
        raise InputError(f"dim must be between {-len(shape)} and {len(shape) - 1}, not {quoted(dim)}")
    # A symbolic size belongs to a fake tensor, and cannot be tested if it depends on the data.
    if isinstance(first.numel(), torch.SymInt) or not first.numel():
        return first.new_empty(first.shape)
    axis = dim % len(shape)
    rows, width, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    workload = workload_of(op, dtype, rows, width, inner=inner, **attrs)
    (out,) = call_flattened(workload, tensors).values()
    return out.view(first.shape)


class AxisOperator(RowOperator):
    """Its configs add `fixed_shape`, which compiles in the width and `inner`, and for a non-last axis
    `BLOCK_I`, the tile's extent along `inner`."""

    bounded_width = False
    chained_reductions = True
    statistics: ClassVar[tuple[str, ...]] = ("peaks", "totals")
    """What the first launch of `split_row` leaves for the second."""
    kernels: ClassVar[tuple[Any, Any]]
    """That first launch, and the one that stores the result."""

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"x": axis_tensor(workload, mean=-2, std=2)}

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"y": axis_tensor(workload)}

    def constants(self, workload: Workload) -> dict[str, Value]:
        return {}

    def element_bytes(self, workload: Workload, variant: str) -> float:
        """The UB that one element of a double-buffered tile needs."""
        return 12

    def footprint(self, workload: Workload, variant: str) -> Footprint:
        element = self.element_bytes(workload, variant)
        if variant == SHORT_ROW:
            return Footprint(element=element + 8, row=32)
        if variant == SPLIT_ROW:
            return Footprint(element=element, column=0.25, row=24 * _MOST_PARTS)
        return Footprint(element=element, column=0.25, row=64)

    def workspaces(self, workload: Workload, config: Config, chip: Chip) -> dict[str, TensorSpec]:
        if config.variant != SPLIT_ROW:
            return {}
        return dict.fromkeys(self.statistics, TensorSpec((workload.rows, _parts(workload, config)), "fp32"))

    def launches(self, workload: Workload, config: Config, chip: Chip) -> list[Launch]:
        (rows, width), inner = workload.shape, workload.number("inner")
        split, fixed = config.variant == SPLIT_ROW, config.get("fixed_shape", False)
        lanes = _lanes(config) if inner > 1 else 1
        tasks = cdiv(rows, config.tile_rows) * cdiv(inner, lanes)
        values: dict[str, Value] = {
            "M": rows,
            "N": width,
            "INNER": inner,
            "FIXED_N": width if fixed else 0,
            "FIXED_INNER": inner if fixed else 0,
            "VARIANT": config.variant,
            "BLOCK_I": lanes,
            "PARTS": _parts(workload, config) if split else 0,
            "RAGGED": width % config.tile_columns != 0,
            **self.constants(workload),
        }
        if split:
            tasks *= cdiv(width, config.tile_columns)
        return [launch(kernel, tasks, config, chip, **values) for kernel in self.kernels[0 if split else 1 :]]

    def check(self, workload: Workload, config: Config, chip: Chip) -> None:
        inner, variant = workload.number("inner"), config.variant
        if (inner > 1) != (variant in (WHOLE_AXIS, AXIS_LOOP)):
            raise InputError(
                f"variant {variant} cannot serve inner={inner}: "
                f"{WHOLE_AXIS} and {AXIS_LOOP} are for a non-last axis, and the others for the last"
            )
        check_tile(config, chip)
        if variant in (SHORT_ROW, WHOLE_ROW, WHOLE_AXIS) and config.tile_columns < workload.width:
            raise InputError(
                f"variant {variant} needs BLOCK_N of at least the width, {workload.width}, not "
                f"{config.tile_columns}; {AXIS_LOOP if inner > 1 else COLUMN_LOOP} takes several blocks"
            )
        lanes = _lanes(config)
        if config.tile_rows * config.tile_columns * lanes > MAX_TILE_ELEMENTS:
            raise InputError(f"BT x BLOCK_N x BLOCK_I may be at most {MAX_TILE_ELEMENTS}")
        if not chip.is_ascend and next_power_of_two(lanes) != lanes:
            raise InputError(f"BLOCK_I must be a power of two on {chip.name}, not {lanes}")

    def default(self, workload: Workload, chip: Chip) -> Config:
        if workload.number("inner") > 1:
            config = self._default_with_lanes(workload, chip)
        elif block := self._split_block(workload, chip):
            config = base_config(SPLIT_ROW, 1, block, chip)
        else:
            config = super().default(workload, chip)
            if chip.is_ascend and workload.width <= _SHORT_WIDTH:
                most = self._most_rows(workload, chip, SHORT_ROW, config.tile_columns)
                rows = powers_of_two(1, min(most, max(_FEWEST_SHORT_ROWS, config.tile_rows)))[-1]
                config = base_config(SHORT_ROW, rows, config.tile_columns, chip)
        return config.replace(fixed_shape=False)

    def space(self, workload: Workload, chip: Chip) -> list[Config]:
        default = self.default(workload, chip)
        last_axis = workload.number("inner") == 1
        tiles = self._row_tiles(workload, chip) if last_axis else self._tiles_with_lanes(workload, chip)
        tuned = (tile.replace(fixed_shape=True) for tile in [default, *tiles])
        return list(dict.fromkeys([default, *with_options(tuned, chip)]))

    def _whole_width(self, workload: Workload, chip: Chip) -> int:
        bucket = max(self.column_multiple(workload, chip), next_power_of_two(workload.width))
        if not chip.is_ascend or bucket <= _COARSE_BUCKETS:
            return bucket
        finer = (bucket * 3 // 4, bucket, self._widest(workload, chip, WHOLE_ROW))
        return min(columns for columns in finer if columns >= workload.width)

    def _loop_width(self, workload: Workload, chip: Chip, blocks: int = 1, rows: int = 1) -> int:
        """As few blocks as fit, of even size, since a block's padding costs as much as its data."""
        if not chip.is_ascend:
            return super()._loop_width(workload, chip, blocks)
        # Even one will do: with its width known only at run time, the loop stays a loop.
        fewest = cdiv(workload.width, self._widest(workload, chip, COLUMN_LOOP, rows))
        return round_up(cdiv(workload.width, fewest), _BLOCK_STEP)

    def _footprint_on(self, workload: Workload, chip: Chip, variant: str) -> Footprint:
        footprint = self.footprint(workload, variant)
        if chip.family == "950" and variant == WHOLE_ROW:
            # Its compiler shares fewer of a whole row's buffers.
            return replace(footprint, element=max(footprint.element, 20 if workload.dtype == "fp32" else 16))
        return footprint

    def _most_rows(self, workload: Workload, chip: Chip, variant: str, columns: int) -> int:
        if not chip.is_ascend:
            return super()._most_rows(workload, chip, variant, columns)
        return self._footprint_on(workload, chip, variant).most_rows(columns, self.budget(workload, chip))

    def _widest(self, workload: Workload, chip: Chip, variant: str, rows: int = 1) -> int:
        most = self._footprint_on(workload, chip, variant).most_columns(rows, self.budget(workload, chip))
        return most // _BLOCK_STEP * _BLOCK_STEP

    def _split_block(self, workload: Workload, chip: Chip) -> int | None:
        """The block that gives each core one, or None where whole rows keep most cores busy."""
        waves = cdiv(workload.rows, chip.vector_cores)
        idle = 1 - workload.rows / (waves * chip.vector_cores)
        if idle < _LEAST_IDLE_SHARE or idle * workload.width < _SECOND_LAUNCH_COLUMNS:
            return None
        widest = self._widest(workload, chip, SPLIT_ROW) if chip.is_ascend else _GPU_TILE_ELEMENTS
        wanted = next_power_of_two(cdiv(workload.width, max(1, chip.vector_cores // workload.rows)))
        block = min(widest, max(_SMALLEST_SPLIT_BLOCK, wanted))
        return block if workload.width <= block * _MOST_PARTS else None

    def _row_tiles(self, workload: Workload, chip: Chip) -> Iterator[Config]:
        widths = self._widths(workload, chip)
        for variant, blocks in widths.items():
            for columns in blocks:
                for rows in self._row_counts(workload, chip, variant, columns):
                    yield base_config(variant, rows, columns, chip)
        if workload.width <= _WIDEST_SHORT_ROW:
            tallest = max(_FEWEST_SHORT_ROWS, 2 * self.busy_rows(workload, chip))
            for columns in widths[WHOLE_ROW]:
                most = min(tallest, 2 * self._most_rows(workload, chip, SHORT_ROW, columns))
                for rows in powers_of_two(_FEWEST_SHORT_ROWS, most):
                    yield base_config(SHORT_ROW, rows, columns, chip)
        # Splitting pays only while the last wave of whole rows is a good part of the time.
        if workload.rows < 8 * chip.vector_cores:
            blocks = list(widths[COLUMN_LOOP])
            if chip.is_ascend:
                even = cdiv(workload.width, max(2, chip.vector_cores // workload.rows))
                blocks.append(round_up(even, self.column_multiple(workload, chip)))
            for columns in blocks:
                if columns < workload.width <= columns * _MOST_PARTS:
                    for rows in self._row_counts(workload, chip, SPLIT_ROW, columns)[:2]:
                        yield base_config(SPLIT_ROW, rows, columns, chip)

    def _most_lanes(self, workload: Workload, chip: Chip, variant: str, columns: int) -> int:
        """How many rows times lanes fit."""
        if not chip.is_ascend:
            return _GPU_TILE_ELEMENTS // columns
        return replace(self.footprint(workload, variant), row=32).most_rows(
            columns, self.budget(workload, chip)
        )

    def _default_with_lanes(self, workload: Workload, chip: Chip) -> Config:
        """Read the axis once if that leaves transfers of a good length, and keep every core busy."""
        fewest = self.column_multiple(workload, chip)
        inner = max(fewest, next_power_of_two(workload.number("inner")))
        variant, columns = WHOLE_AXIS, next_power_of_two(workload.width)
        if self._most_lanes(workload, chip, variant, columns) < min(inner, _GOOD_LANES // 2):
            variant = AXIS_LOOP
        share = next_power_of_two(cdiv(workload.rows * inner, chip.vector_cores))
        if variant == AXIS_LOOP:
            lanes = max(fewest, min(inner, share, _GOOD_LANES))
            while columns > 1 and self._most_lanes(workload, chip, variant, columns) < lanes:
                columns //= 2
            return _with_lanes(variant, 1, columns, lanes, chip)
        most = powers_of_two(1, self._most_lanes(workload, chip, variant, columns))[-1]
        lanes = min(inner, most, max(share, _GOOD_LANES // 2))
        return _with_lanes(variant, max(1, min(most, share) // lanes), columns, lanes, chip)

    def _tiles_with_lanes(self, workload: Workload, chip: Chip) -> Iterator[Config]:
        width, multiple = workload.width, self.column_multiple(workload, chip)
        inner = round_up(workload.number("inner"), multiple)
        whole, lane_counts = (
            {next_power_of_two(width)},
            set(powers_of_two(multiple, next_power_of_two(inner))),
        )
        if chip.is_ascend:
            whole.add(width)
            lane_counts.add(inner)
        for variant, blocks in (
            (WHOLE_AXIS, sorted(whole)),
            (AXIS_LOOP, powers_of_two(8, min(width - 1, 1024))),
        ):
            for columns in blocks:
                most = 2 * self._most_lanes(workload, chip, variant, columns)
                # Tiles far below what fits never win.
                for lanes in sorted(count for count in lane_counts if count <= most)[-4:]:
                    tallest = min(most // lanes, max(2, 2 * self.busy_rows(workload, chip)))
                    for rows in powers_of_two(1, tallest if lanes >= inner else 1)[-3:]:
                        yield _with_lanes(variant, rows, columns, lanes, chip)


def _with_lanes(variant: str, rows: int, columns: int, lanes: int, chip: Chip) -> Config:
    return base_config(variant, rows, columns * lanes, chip).replace(BLOCK_N=columns, BLOCK_I=lanes)


def _lanes(config: Config) -> int:
    return int(config.get("BLOCK_I", 1))


def _parts(workload: Workload, config: Config) -> int:
    """The blocks of a row, bucketed."""
    return max(64, next_power_of_two(cdiv(workload.width, config.tile_columns)))
