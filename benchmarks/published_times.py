"""Pairs each time that was published from Ascend hardware with a launch of our own kernel like it."""

import csv
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import published_kernels as published
import timed_kernels
from published_kernels import plan_of

from tiletune.core.chips import Chip, find_chip
from tiletune.core.integers import cdiv
from tiletune.kernels.tensors import TensorSpec
from tiletune.operators.plan import Plan

HOST_FLOOR_US = 143
"""The least that vTriton's copies read on the host's clock. Those over three times this count, less this."""


@dataclass(frozen=True)
class Timing:
    source: str
    kernel: str
    case: str
    """Times of one case were taken on the same tensors, so they can be ranked against each other."""
    time_us: float
    chip: Chip
    plan: Plan
    argument_bytes: int | None = None
    """Of the published kernel, where its parameters differ from ours."""


def fitted_timings(folder: Path) -> list[Timing]:
    return [*_mindspeed(folder), *_mojo(folder), *_large_grids(folder), *_copies(folder)]


def akg_timings(folder: Path) -> Iterator[Timing]:
    for row in _rows(folder / "akg-triton.csv"):
        if row["time_us"] and (plan := _akg_plan(row)):
            yield Timing("AKG", row["op"], row["case"], float(row["time_us"]), find_chip("910B4"), plan)


def _rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines()))


def _shape(row: dict[str, str]) -> tuple[int, ...]:
    return tuple(int(extent) for extent in row["shape"].split("x"))


def _config(row: dict[str, str]) -> dict[str, int]:
    items = (item.split("=") for item in row["config"].split())
    return {key: int({"True": "1", "False": "0"}.get(value, value)) for key, value in items}


def _tensors(shape: tuple[int, ...], dtype: str) -> dict[str, TensorSpec]:
    return {
        **dict.fromkeys(("x", "y", "residual", "sum"), TensorSpec(shape, dtype)),
        **dict.fromkeys(("weight", "bias"), TensorSpec(shape[-1:], dtype)),
        **dict.fromkeys(("mean", "rstd"), TensorSpec(shape[:1], "fp32")),
    }


def _timing(source: str, name: str, row: dict[str, str], chip: str, kernel: Any, **values: Any) -> Timing:
    plan = plan_of(kernel, _config(row)["grid"], _tensors(_shape(row), row["dtype"]), **values)
    operator = name.partition("_")[0] + " post" * row["note"].endswith("post")
    case = f"{source} {operator} {row['shape']}"
    return Timing(
        source, name, case, float(row["time_us"]), find_chip(chip), plan, int(row["argument_bytes"])
    )


def _mindspeed(folder: Path) -> Iterator[Timing]:
    chip = find_chip("Ascend910_9382")
    for row in _rows(folder / "mindspeed-gated-norm.csv"):
        rows, width = int(row["rows"]), int(row["width"])
        tile_rows, columns = published.mindspeed_tile(width)
        values = {"M": rows, "N": width, "BT": tile_rows, "BLOCK_N": columns}
        for kernel, grid, name in (
            (published.row_per_program_norm, rows, "row_per_program"),
            (published.tiled_norm, chip.vector_cores, "tiled"),
        ):
            plan = plan_of(kernel, grid, _tensors((rows, width), "fp16"), **values)
            yield Timing("MindSpeed", name, f"MindSpeed {rows}x{width}", float(row[f"{name}_us"]), chip, plan)


def _mojo(folder: Path) -> Iterator[Timing]:
    for row in _rows(folder / "mojo-norms.csv"):
        name, config, (rows, width) = (
            row["kernel"].strip("_").removesuffix("_kernel"),
            _config(row),
            _shape(row),
        )
        passes = 1 if name.endswith(("single_pass", "small_cols")) else 2
        if name.startswith("layernorm"):
            kernel, passes = timed_kernels.layer_norm_tiles, 3 if row["note"] == "before" else passes
        else:
            kernel = timed_kernels.add_rms_norm_tiles if "add" in name else timed_kernels.rms_norm_tiles
        masks = 2 - config.get("DROP_COLS_MASK", 0) - config.get("DROP_ROWS_MASK", 0)
        values = {"M": rows, "N": width, "BT": config["BLOCK_SIZE_M"], "BLOCK_N": config["BLOCK_SIZE_N"]}
        values |= {"MASKS": masks, "PASSES": passes, "KEEPS_SUM": config.get("STORE_S", 1)}
        yield _timing("mojo_opset", name, row, "910B2", kernel, **values)


def _large_grids(folder: Path) -> Iterator[Timing]:
    for source, chip in (("fla", "910_9382"), ("vTriton", "910B3")):
        for row in _rows(folder / f"{source.lower()}-large-grids.csv"):
            op, shape = row["kernel"].partition("_")[0], _shape(row)
            by_row = source == "vTriton" and len(shape) == 2
            kernel = timed_kernels.one_row if by_row else timed_kernels.pointwise
            size, block = shape[1] if by_row else math.prod(shape), math.prod(shape) // _config(row)["grid"]
            yield _timing(source, op, row, chip, kernel, N=size, BLOCK_N=block, OP=op)


def _copies(folder: Path) -> Iterator[Timing]:
    for row in _rows(folder / "vtriton-copy-sweep.csv"):
        if (time_us := float(row["time_us"])) > 3 * HOST_FLOOR_US:
            tile = {"SHARE": _config(row)["BLOCK"], "BLOCK_N": _config(row)["TILE"]}
            row["time_us"] = str(time_us - HOST_FLOOR_US)
            yield _timing("vTriton", "copy", row, "910B3", timed_kernels.copy, **tile)


def _akg_plan(row: dict[str, str]) -> Plan | None:
    """None for the cases whose arithmetic or layout is not described well enough to write."""
    config, shape = _config(row), _shape(row)
    x = TensorSpec(shape, "fp16" if row["dtype"] == "float16" else "fp32")
    tensors, op = {"x": x, "y": x}, row["op"]
    if "all elements" in op:
        share = config["BLOCK_SIZE"]
        block = config.get("SUB_BLOCK_SIZE", share)
        return plan_of(
            published.reduce_everything,
            cdiv(shape[0], share),
            tensors,
            N=shape[0],
            SHARE=share,
            BLOCK_N=block,
        )
    if len(shape) != 2 or "elementwise" in op or not ("axis" in op or "NUM_BLOCKS" in config):
        return None
    size = {"M": shape[0], "N": shape[1]}
    if "NUM_BLOCKS" in config:
        grid, tile = config["NUM_BLOCKS"], {"BT": config["SUB_M"], "BLOCK_N": config.get("BLOCK_N", shape[1])}
        return plan_of(published.elementwise_rows, grid, tensors, ROWS=cdiv(shape[0], grid), **size, **tile)
    rows, columns = config["BLOCK_SIZE_M"], config["BLOCK_SIZE_N"]
    if "first axis" in op:
        return plan_of(
            published.reduce_first_axis, cdiv(shape[1], columns), tensors, BT=rows, BLOCK_N=columns, **size
        )
    tile = {"ROWS": rows, "BT": config.get("SUB_BLOCK_SIZE_M", rows), "BLOCK_N": columns}
    return plan_of(published.reduce_last_axis, cdiv(shape[0], rows), tensors, **size, **tile)
