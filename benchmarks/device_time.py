"""A simulation of how long an NPU host takes to tune a workload, and of how good the champion is.

    python benchmarks/device_time.py [--suite quick] [--runs 100] [--noise 0.05] [--method NAME]... [--json]
    python benchmarks/device_time.py --suite qwen3-32b [--runs 3] [--model-error 0]
    python benchmarks/device_time.py --launcher [ROWS | A..B]

The tuner, the backends' logic, the store and the compiler's verdicts are real, and their time counts as it
passes. Output checks cost what they were measured to cost here. The other costs are stated in
`simulated_npu.py`. Each run starts with no stored result and no compiled kernel. Exit status 1 if `trace`,
with its processes warm, misses an aim.

A suite with ranges of row counts is tuned whole in each run. What is then served is compared with the default
at row counts between the tuned ones, at each breakpoint, and outside the ranges.

`--launcher` tunes `examples/gated_norm.py` in place of a suite, as `tune --run` does. Its planning and its
watch run for real, and its output checks cost what those of the built-in gated norm do. No aim applies to it.
"""

import argparse
import json
import os
import random
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from host_facts import Facts
from simulated_npu import START_SECONDS, Noise, SimulatedNpu

from tiletune.backends.base import Backend
from tiletune.backends.registry import METHODS
from tiletune.backends.selection import open_backend
from tiletune.cli.program_calls import calls_of_program
from tiletune.cli.program_flags import ProgramOptions
from tiletune.compiler.screen import Screen
from tiletune.core.chips import OFFLINE_CHIP, Chip, find_chip
from tiletune.core.row_ranges import TOLERANCE
from tiletune.core.values import parse_shape_range
from tiletune.core.workload import Workload
from tiletune.launchers.calls import call_cache
from tiletune.store import Store, open_store
from tiletune.tuner.cost import expected_seconds
from tiletune.tuner.groups import spell_group
from tiletune.tuner.ranges import tune_rows
from tiletune.tuner.search.space import Space
from tiletune.tuner.suite import load_groups
from tiletune.tuner.tune import tune

AIM_SECONDS = 30.0
AIM_WITHIN = 1.02
AIM_SHARE = 0.95
AIM_MODEL_SECONDS = 7 * 60.0
SAMPLED_ROWS = 150
COMMAND_START_SECONDS = 2 * START_SECONDS
"""The device's worker, and then the compile workers and the process for host times together."""
PURPOSES = ("compiles", "profiler", "launches", "checks", "planning", "watch", "restarts")
LAUNCHER = Path(__file__).parents[1] / "examples" / "gated_norm.py"


@dataclass(frozen=True)
class Run:
    seconds: float
    spent: dict[str, float]
    over_best_tried: float
    over_best: float


@contextmanager
def new_host(
    facts: Facts, chip: Chip, method: str, seed: int, arguments: argparse.Namespace
) -> Iterator[tuple[SimulatedNpu, Backend, Store]]:
    npu = SimulatedNpu(
        facts, chip, Noise(arguments.noise, arguments.trace_noise, arguments.model_error), seed
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        open_store(f"sqlite:///{folder}/tiletune.db") as store,
        npu.backend(method) as backend,
    ):
        yield npu, backend, store


def simulate(facts: Facts, chip: Chip, method: str, seed: int, arguments: argparse.Namespace) -> Run:
    [workload] = facts.group
    with new_host(facts, chip, method, seed, arguments) as (npu, backend, store):
        result = tune(workload, backend, store)
        trials = store.runs.search_trials(workload, result.champion.target, "msprof", backend.method)
        spent = {purpose: float(npu.spent[purpose]) for purpose in PURPOSES}
        facts.builds(workload, configs := Space(workload, chip).configs)
        champion_us = npu.true_us(workload, result.champion.config)
        best_tried_us = min(npu.true_us(workload, trial.config) for trial in trials if trial.time_us)
        best_us = min(npu.true_us(workload, config) for config in configs)
    return Run(result.seconds, spent, champion_us / best_tried_us, champion_us / best_us)


def simulate_range(
    facts: Facts, chip: Chip, method: str, seed: int, arguments: argparse.Namespace
) -> dict[str, float]:
    """The ratios are of the served config's true time to the default's."""
    first, last = facts.group[0], facts.group[-1]
    with new_host(facts, chip, method, seed, arguments) as (npu, backend, store):
        start = time.monotonic()
        champions = [result.champion for result in tune_rows(facts.group, backend, store)]
        seconds = time.monotonic() - start
        spent = {purpose: float(npu.spent[purpose]) for purpose in PURPOSES}

        def ratio(rows: int) -> float:
            workload = first.with_rows(max(rows - rows % first.row_multiple, first.row_multiple))
            if (match := store.champions.best(workload, chip.name)) is None:
                return 1.0
            return npu.true_us(workload, match.champion.config) / npu.true_us(
                workload, backend.default(workload)
            )

        draw = random.Random(seed)
        even = [ratio(draw.randint(first.rows, last.rows)) for _ in range(SAMPLED_ROWS)]
        span = last.rows / first.rows
        by_ratio = [ratio(round(first.rows * span ** draw.random())) for _ in range(SAMPLED_ROWS)]
        edges = [ratio(rows + step) for one in champions for rows in one.suits for step in (-1, 0, 1)]
        return {
            "seconds": seconds,
            "expected_seconds": expected_seconds(facts.group, backend.spec),
            "row_counts": len(champions),
            "configs": len({one.config for one in champions}),
            "mean_ratio": fmean(even),
            "mean_ratio_by_doubling": fmean(by_ratio),
            "worst_ratio": max(*even, *by_ratio, *edges),
            **spent,
        }


def run_ranges(facts: list[Facts], chip: Chip, arguments: argparse.Namespace) -> bool:
    """Whether the aims are met."""
    method = (arguments.method or ["trace"])[0]
    seeds = range(arguments.runs or 3)
    runs = {
        spell_group(one.group): [simulate_range(one, chip, method, seed, arguments) for seed in seeds]
        for one in facts
    }
    totals = [COMMAND_START_SECONDS + sum(own[seed]["seconds"] for own in runs.values()) for seed in seeds]
    report = {
        name: {key: (max if key == "worst_ratio" else fmean)(run[key] for run in own) for key in own[0]}
        for name, own in runs.items()
    }
    if arguments.json:
        print(json.dumps({"simulation": True, "seconds_from_cold": totals, "ranges": report}, indent=2))
    else:
        columns = list(next(iter(report.values())))
        print(
            f"A simulation of {method}, at {arguments.noise:.0%} noise. Ratios are to the default's time.\n"
        )
        print(f"| Range | {' | '.join(columns).replace('_', ' ')} |\n|---|{'--:|' * len(columns)}")
        for name, row in report.items():
            cells = (f"{row[key]:.{3 if 'ratio' in key else 0}f}" for key in columns)
            print(f"| {name} | {' | '.join(cells)} |")
        print(
            f"\nThe whole suite from cold: {fmean(totals) / 60:.1f} min, and {max(totals) / 60:.1f} at worst."
        )
    never_slower = all(row["worst_ratio"] <= TOLERANCE and row["mean_ratio"] < 1 for row in report.values())
    return never_slower and max(totals) <= AIM_MODEL_SECONDS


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
    parser.add_argument("--launcher", nargs="?", const="32768", metavar="ROWS")
    parser.add_argument("--chip", default=OFFLINE_CHIP)
    parser.add_argument("--runs", type=int, help="100, shared among the suite's workloads, or 3 of ranges")
    parser.add_argument("--noise", type=float, default=0.05, help="the standard deviation of one reading")
    parser.add_argument("--trace-noise", type=float, default=0.02, help="that of a whole trace's level")
    parser.add_argument("--model-error", type=float, default=0.05, help="that of true times about estimates")
    parser.add_argument("--method", action="append", choices=METHODS)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    chip = find_chip(arguments.chip)
    with Screen(chip) as screen, tempfile.TemporaryDirectory() as locks, ExitStack() as stack:
        os.environ["TILETUNE_LOCK_DIR"] = locks
        if arguments.launcher:
            stack.enter_context(call_cache.scratch(keeps_nothing=False))
            group = launchers_group(arguments.launcher, chip, locks)
            like = Workload.create("layer_norm_fwd_1pass", "bf16", group[-1].shape, {"gate": "after_norm"})
            facts = [stack.enter_context(closing(Facts(group, screen, like)))]
        else:
            facts = [Facts(group, screen) for group in load_groups(arguments.suite)]
        run = run_ranges if any(len(one.group) > 1 for one in facts) else run_shapes
        return 0 if run(facts, chip, arguments) or arguments.launcher else 1


def launchers_group(rows: str, chip: Chip, folder: str) -> list[Workload]:
    """The program's first run, which records its call, is real and is not counted."""
    first, last, _ = parse_shape_range(f"{rows}x1")
    options = ProgramOptions(shlex.join([sys.executable, str(LAUNCHER)]), (), {}, (first, last))
    with (
        open_backend("offline", chip.name) as backend,
        open_store(f"sqlite:///{folder}/tiletune.db") as store,
        calls_of_program(options, backend, store, None, False, True) as calls,
    ):
        return [one for one in calls.prepare(calls.families[0]).group if first <= one.rows <= last]


def run_shapes(facts: list[Facts], chip: Chip, arguments: argparse.Namespace) -> bool:
    """Whether the aims are met."""
    report = {}
    for method in arguments.method or METHODS:
        runs = [
            simulate(facts[n % len(facts)], chip, method, n, arguments) for n in range(arguments.runs or 100)
        ]
        parts = {one.group[0].key: runs[n :: len(facts)] for n, one in enumerate(facts[: len(runs)])}
        report[method] = {name: summarise(part) for name, part in {**parts, "all": runs}.items()}
    if arguments.json:
        print(json.dumps({"simulation": True, "methods": report}, indent=2))
    else:
        show(report, arguments.noise)
    trace = report.get("trace", {}).get("all")
    return not trace or (
        trace["mean_seconds"] <= AIM_SECONDS and trace["within_2_percent"] >= AIM_SHARE * trace["runs"]
    )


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
