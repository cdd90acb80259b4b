"""Fit the estimate's constants to timings published from Ascend hardware, and say how good it is.

    python benchmarks/estimate_fit.py DIR

DIR holds `mindspeed-gated-norm.csv` (MindSpeed-Ops' documentation), which is fitted, and `akg-triton.csv`
(MindSpore AKG's tuning notes), which was timed another way and only tests the ranking within each case.
With `vector-cycles.csv` and `bandwidth-by-cores.csv` (msopmodeling), it also fits estimates that take their
prices from those tables.
"""

import argparse
import csv
import itertools
import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, astuple, dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import published_kernels as published
from cycle_table import BandwidthTable, CycleTable
from published_kernels import plan_of, screen_for
from scipy.optimize import least_squares

from tiletune.compiler.estimate import FITTED, Constants, estimate_us
from tiletune.compiler.work import Price, Work, vector_repeats, work_by_program
from tiletune.core.chips import Chip, find_chip
from tiletune.core.integers import cdiv
from tiletune.core.workload import Workload
from tiletune.kernels.operator import load_operator
from tiletune.kernels.tensors import TensorSpec
from tiletune.kernels.tiling import base_config
from tiletune.operators.plan import Plan
from tiletune.operators.request import requests_of

# The data cannot separate all seven constants, so each is held within about a factor of two of a guess.
GUESS = Constants(1.5, 0.04, 1.0, 40, 1.5, 0.15, 100)
GUESS_SPREAD, TIMING_SPREAD = 0.7, 0.1
TIE = 1.05
"""Published times closer than this ratio have no order to get right."""
# fp32 RMSNorm on an unnamed 910B, from XPU-Forces/mojo_opset pull request 363: rows, width, BT, BLOCK_N, us.
MOJO_RMS_NORM = (
    (8, 128, 1, 128, 2.16),
    (128, 256, 8, 256, 3.12),
    (128, 2048, 4, 2048, 5.44),
    (2048, 2048, 4, 2048, 25.36),
    (2048, 4096, 4, 2048, 38.66),
)


@dataclass(frozen=True)
class Point:
    case: str
    """Points of one case are left out of the fit together, or ranked against each other."""
    kernel: str
    time_us: float
    chip: Chip
    programs: list[Work]
    double_buffered: bool

    def estimate(self, constants: Constants) -> float:
        cores = self.chip.vector_cores
        if len(self.programs) <= 8 * cores:
            return estimate_us(self.programs, self.chip, self.double_buffered, constants)
        # The same sum, much sooner: of thousands of equal programs, the first core has the most.
        one_core = replace(self.chip, vector_cores=1, bandwidth=(self.chip.bandwidth or 0) / cores)
        first = estimate_us(self.programs[::cores], one_core, self.double_buffered, constants)
        return first + (cores - 1) * constants.core_start_us


def point(case: str, time_us: float, chip: Chip, plan: Plan, price: Price) -> Iterator[Point]:
    """Nothing, if our version of the kernel does not compile."""
    ((request, compiled),) = screen_for(chip).compile(requests_of(plan))
    if compiled.verdict.fits:
        programs = work_by_program(compiled, request, price)
        yield Point(case, request.name, time_us, chip, programs, bool(compiled.verdict.multibuffer))


def timed_points(folder: Path, price: Price) -> Iterator[Point]:
    chip, operator = find_chip("Ascend910_9382"), load_operator("layer_norm")
    for row in csv.DictReader((folder / "mindspeed-gated-norm.csv").read_text().splitlines()):
        workload = Workload.create("layer_norm", "fp16", (int(row["rows"]), int(row["width"])))
        tensors = operator.inputs(workload) | operator.outputs(workload)
        tile_rows, columns = published.mindspeed_tile(workload.width)
        values = {"M": workload.rows, "N": workload.width, "BT": tile_rows, "BLOCK_N": columns}
        for kernel, grid, column in (
            (published.row_per_program_norm, workload.rows, "row_per_program_us"),
            (published.tiled_norm, chip.vector_cores, "tiled_us"),
        ):
            plan = plan_of(kernel, grid, tensors, **values)
            yield from point(workload.key, float(row[column]), chip, plan, price)
    chip = find_chip("Ascend910B2")
    for rows, width, tile_rows, columns, time_us in MOJO_RMS_NORM:
        workload = Workload.create("rms_norm", "fp32", (rows, width))
        config = base_config("whole_row" if columns >= width else "column_loop", tile_rows, columns, chip)
        plan = load_operator("rms_norm").plan(workload, config, chip)
        yield from point(workload.key, time_us, chip, plan, price)


def akg_plan(row: dict[str, str]) -> Plan | None:
    """None for the cases whose arithmetic or layout is not described well enough to write."""
    config = {key: int(value) for key, value in (item.split("=") for item in row["config"].split())}
    shape = tuple(int(extent) for extent in row["shape"].split("x"))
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


def fit(points: Sequence[Point]) -> Constants:
    guess = np.log(astuple(GUESS))

    def residuals(logarithms: Any) -> list[float]:
        constants = Constants(*np.exp(logarithms))
        errors = [math.log(one.estimate(constants) / one.time_us) / TIMING_SPREAD for one in points]
        return [*errors, *((logarithms - guess) / GUESS_SPREAD)]

    solution = least_squares(residuals, guess, diff_step=1e-3, xtol=1e-3).x
    return Constants(*(float(f"{value:.3g}") for value in np.exp(solution)))


def held_out_errors(points: Sequence[Point], by: str) -> dict[str, float]:
    """Each group of points is estimated by a fit to all the others."""
    errors = []
    for group in dict.fromkeys(getattr(one, by) for one in points):
        constants = fit([one for one in points if getattr(one, by) != group])
        errors += [
            abs(one.estimate(constants) / one.time_us - 1) for one in points if getattr(one, by) == group
        ]
    return {"median": round(median(errors), 3), "worst": round(max(errors), 3)}


def ranking(folder: Path, price: Price, constants: Constants) -> dict[str, float]:
    chip, cases = find_chip("Ascend910B4"), defaultdict(list)
    rows = [
        row for row in csv.DictReader((folder / "akg-triton.csv").read_text().splitlines()) if row["time_us"]
    ]
    for row in rows:
        if plan := akg_plan(row):
            for one in point(row["case"], float(row["time_us"]), chip, plan, price):
                cases[one.case].append((one.time_us, one.estimate(constants)))
    ranked = [sorted(times) for times in cases.values() if len(times) > 1]
    pairs = [(a, b) for times in ranked for a, b in itertools.combinations(times, 2) if b[0] > TIE * a[0]]
    regrets = [min(times, key=lambda pair: pair[1])[0] / times[0][0] for times in ranked]
    return {
        "timings": len(rows),
        "timings_ranked": sum(map(len, ranked)),
        "cases": len(ranked),
        "pairs": len(pairs),
        "pairs_in_order": sum(faster[1] < slower[1] for faster, slower in pairs),
        "cases_with_pick_within_5_percent": sum(regret <= TIE for regret in regrets),
        "worst_pick_over_best": round(max(regrets), 2),
    }


def with_bandwidth(one: Point, table: BandwidthTable) -> Point:
    cores = min(len(one.programs), one.chip.vector_cores)
    return replace(one, chip=replace(one.chip, bandwidth=table(cores)))


def report_on(folder: Path, price: Price, bandwidth: BandwidthTable | None = None) -> dict[str, object]:
    """The ranking is on another chip, and keeps that chip's bandwidth."""
    points = [with_bandwidth(one, bandwidth) if bandwidth else one for one in timed_points(folder, price)]
    constants = fit(points)
    return {
        "fitted": asdict(constants),
        "points": {
            f"{one.kernel}: {one.case}": [one.time_us, round(one.estimate(constants), 1)] for one in points
        },
        "error_on_a_shape_left_out": held_out_errors(points, "case"),
        "error_on_a_kernel_left_out": held_out_errors(points, "kernel"),
        "ranking": ranking(folder, price, constants),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DIR")
    folder = parser.parse_args().folder
    report = {"shipped": asdict(FITTED), **report_on(folder, vector_repeats)}
    if (table := folder / "vector-cycles.csv").exists():
        report["by_cycle_table"] = report_on(folder, CycleTable(table))
        report["by_cycle_table_without_bank_conflicts"] = report_on(folder, CycleTable(table, False))
    if (table := folder / "bandwidth-by-cores.csv").exists():
        report["by_bandwidth_table"] = report_on(folder, vector_repeats, BandwidthTable(table))
    print(json.dumps(report, indent=1))


if __name__ == "__main__":
    main()
