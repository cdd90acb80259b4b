"""A simulation of how long an NPU host takes to tune a workload, and of how good the champion is.

    python benchmarks/device_time.py [--suite quick] [--runs 100] [--noise 0.05] [--method NAME]... [--json]

The tuner, the backends' logic, the store and the compiler's verdicts are real, and their time counts as it
passes. Output checks cost what they were measured to cost here. The other costs are stated in
`simulated_npu.py`. Each run starts with no stored result and no compiled kernel. Exit status 1 if `trace`,
with its processes warm, misses an aim.
"""

import argparse
import json
import os
import sys
import tempfile
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from simulated_npu import START_SECONDS, Facts, Noise, SimulatedNpu, gather_facts

from tiletune.backends.registry import METHODS
from tiletune.compiler.screen import Screen
from tiletune.core.chips import OFFLINE_CHIP, Chip, find_chip
from tiletune.store import open_store
from tiletune.tuner.suite import load_suite
from tiletune.tuner.tune import tune

AIM_SECONDS = 60.0
AIM_WITHIN = 1.02
AIM_SHARE = 0.95
COMMAND_START_SECONDS = 2 * START_SECONDS
"""The device's worker, and then the compile workers together."""
PURPOSES = ("compiles", "profiler", "launches", "checks")


@dataclass(frozen=True)
class Run:
    seconds: float
    spent: dict[str, float]
    over_best_tried: float
    over_best: float


def simulate(facts: Facts, chip: Chip, method: str, seed: int, arguments: argparse.Namespace) -> Run:
    npu = SimulatedNpu(
        facts, chip, Noise(arguments.noise, arguments.trace_noise, arguments.model_error), seed
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        open_store(f"sqlite:///{folder}/tiletune.db") as store,
        npu.backend(method) as backend,
    ):
        result = tune(facts.workload, backend, store)
        trials = store.runs.search_trials(facts.workload, result.champion.target, "msprof", backend.method)
    champion_us = npu.true_us[result.champion.config]
    best_tried_us = min(npu.true_us[trial.config] for trial in trials if trial.time_us)
    spent = {purpose: float(npu.spent[purpose]) for purpose in PURPOSES}
    return Run(result.seconds, spent, champion_us / best_tried_us, champion_us / min(npu.true_us.values()))


def summarise(runs: list[Run]) -> dict[str, Any]:
    mean = fmean(run.seconds for run in runs)
    spent = {purpose: fmean(run.spent[purpose] for run in runs) for purpose in PURPOSES}
    return {
        "runs": len(runs),
        "mean_seconds": mean,
        "mean_seconds_from_cold": mean + COMMAND_START_SECONDS,
        "worst_seconds": max(run.seconds for run in runs),
        "within_2_percent": sum(run.over_best_tried <= AIM_WITHIN for run in runs),
        "over_best_of_space": fmean(run.over_best for run in runs),
        "mean_seconds_by_purpose": {**spent, "tuner": mean - sum(spent.values())},
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--suite", default="quick")
    parser.add_argument("--chip", default=OFFLINE_CHIP)
    parser.add_argument("--runs", type=int, default=100, help="shared among the suite's workloads")
    parser.add_argument("--noise", type=float, default=0.05, help="the standard deviation of one reading")
    parser.add_argument("--trace-noise", type=float, default=0.02, help="that of a whole trace's level")
    parser.add_argument("--model-error", type=float, default=0.05, help="that of true times about estimates")
    parser.add_argument("--method", action="append", choices=METHODS)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    chip = find_chip(arguments.chip)
    with Screen(chip) as screen:
        facts = [gather_facts(workload, screen) for workload in load_suite(arguments.suite)]
    report = {}
    with tempfile.TemporaryDirectory() as locks:
        os.environ["TILETUNE_LOCK_DIR"] = locks
        for method in arguments.method or METHODS:
            runs = [
                simulate(facts[n % len(facts)], chip, method, n, arguments) for n in range(arguments.runs)
            ]
            parts = {one.workload.key: runs[n :: len(facts)] for n, one in enumerate(facts[: len(runs)])}
            report[method] = {name: summarise(part) for name, part in {**parts, "all": runs}.items()}
    if arguments.json:
        print(json.dumps({"simulation": True, "methods": report}, indent=2))
    else:
        show(report, arguments.noise)
    trace = report.get("trace", {}).get("all")
    met = not trace or (
        trace["worst_seconds"] <= AIM_SECONDS and trace["within_2_percent"] >= AIM_SHARE * trace["runs"]
    )
    return 0 if met else 1


def show(report: dict[str, dict[str, dict[str, Any]]], noise: float) -> None:
    print(f"A simulation, at {noise:.0%} noise. From cold, a command starts its processes first.\n")
    parts = (*PURPOSES, "tuner")
    print(
        "| Method | Workload | Mean s | Worst s | Mean from cold | Within 2% | Over the space's best | "
        f"{' | '.join(parts)} |"
    )
    print("|---|---|" + "--:|" * (5 + len(parts)))
    for method, rows in report.items():
        for name, row in rows.items():
            seconds = " | ".join(f"{row['mean_seconds_by_purpose'][part]:.1f}" for part in parts)
            print(
                f"| {method} | {name} | {row['mean_seconds']:.0f} | {row['worst_seconds']:.0f} | "
                f"{row['mean_seconds_from_cold']:.0f} | "
                f"{row['within_2_percent']} of {row['runs']} | {row['over_best_of_space']:.3f} | {seconds} |"
            )


if __name__ == "__main__":
    sys.exit(main())
