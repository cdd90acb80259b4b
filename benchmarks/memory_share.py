"""How near each operator's default config comes to the memory limit at model shapes, by the estimate.

    python benchmarks/memory_share.py [--chip SOC] [--op OP]... [--vendor CSV]

The limit is the size of the inputs and outputs over the chip's bandwidth. Nothing here is measured by us.
CSV has the columns op, dtype, rows, width, median_us, least_us, most_us and source_file, which names the
chip. Its times of the vendor's operators are printed beside our estimates. They were profiled in running
models, with whatever the L2 held, so the two are unlike and no ratio is given.
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path
from statistics import median

from check_defaults import default_estimates
from compiled_code import print_row

from tiletune.compiler.screen import Screen
from tiletune.core.chips import OFFLINE_CHIP, Chip, find_chip
from tiletune.core.workload import Workload
from tiletune.kernels.operator import load_operator
from tiletune.tuner.suite import load_suite

LARGE_BYTES = 32e6
"""On less, starting the launch takes a good part of the time."""
PROFILED_CHIP, PROFILED_TAG = "Ascend910B4-1", "910B4_1"
"""The other profiles do not say for certain which chip they are from."""


def limit_us(workload: Workload, chip: Chip) -> float:
    assert chip.bandwidth
    return load_operator(workload.op).min_bytes(workload) / chip.bandwidth * 1e6


def estimates(workloads: list[Workload], chip: Chip) -> dict[Workload, float]:
    with Screen(chip) as screen:
        screen.compile_ahead({one: load_operator(one.op).default(one, chip) for one in workloads})
        return default_estimates(workloads, screen)


def print_shares(workloads: list[Workload], chip: Chip) -> None:
    shares: dict[str, dict[Workload, float]] = defaultdict(dict)
    large = [one for one in workloads if load_operator(one.op).min_bytes(one) >= LARGE_BYTES]
    for workload, time in estimates(large, chip).items():
        shares[workload.op][workload] = limit_us(workload, chip) / time
    print_row(["Operator", "Workloads", "Estimated share, median", "Least", "Most", "Shape of the least"])
    print_row(["---", "--:", "--:", "--:", "--:", "---"])
    for op, found in sorted(shares.items(), key=lambda item: -median(item[1].values())):
        figures = (f"{pick(found.values()):.0%}" for pick in (median, min, max))
        worst = min(found, key=found.__getitem__)
        print_row([f"`{op}`", len(found), *figures, f"{worst.rows}x{worst.width}"])


def print_beside_vendor(path: Path, ops: list[str] | None) -> None:
    chip = find_chip(PROFILED_CHIP)
    rows = [
        (Workload.create(row["op"], row["dtype"], (int(row["rows"]), int(row["width"]))), row)
        for row in csv.DictReader(path.read_text().splitlines())
        if PROFILED_TAG in row["source_file"] and row["op"] in (ops or [row["op"]])
    ]
    ours = estimates([workload for workload, _ in rows], chip)
    print(f"\nOn {chip.name}, in microseconds:\n")
    print_row(["Workload", "Memory limit", "Ours, estimated", "Vendor's, profiled", "Its least to most"])
    print_row(["---", "--:", "--:", "--:", "--:"])
    for workload, row in rows:
        times = (
            f"{time:.1f}" for time in (limit_us(workload, chip), ours[workload], float(row["median_us"]))
        )
        print_row([workload, *times, f"{float(row['least_us']):.1f} to {float(row['most_us']):.1f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--chip", default=OFFLINE_CHIP, type=find_chip)
    parser.add_argument("--op", action="append")
    parser.add_argument("--vendor", type=Path, metavar="CSV")
    arguments = parser.parse_args()
    if not arguments.chip.bandwidth:
        parser.error(f"no bandwidth is published for {arguments.chip.name}")
    print_shares(
        [one for one in load_suite("models") if one.op in (arguments.op or [one.op])], arguments.chip
    )
    if arguments.vendor:
        print_beside_vendor(arguments.vendor, arguments.op)


if __name__ == "__main__":
    main()
