"""A simulation of 90 nights in which one model replaces another, and then CANN is upgraded.

    python benchmarks/ageing.py [--nights 90] [--change 40] [--upgrade 45] [--time-budget 7200] [--json]

The store, the plan, the steps and the tuner are real. The device, the clients and the clock are not: a
config's time is a made-up function of its tile, and the device's costs are those of `simulated_npu.py`.
The tuner's own time is left out. Exit status 1 if a live workload stays untuned for more than one night.
"""

import argparse
import contextlib
import json
import math
import random
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from statistics import fmean
from unittest.mock import patch

from tiletune.backends.base import Backend, Request, Subject
from tiletune.backends.registry import TRACE
from tiletune.core.chips import OFFLINE_CHIP, find_chip
from tiletune.core.config import Config
from tiletune.core.deadline import ensure_time_left
from tiletune.core.results import Measurement, Rejection, Verdict
from tiletune.core.serving import Wanted, is_stale
from tiletune.core.target import Toolchain
from tiletune.core.usage import Usage
from tiletune.core.workload import Workload
from tiletune.jobs.device_health import DeviceHealth
from tiletune.jobs.runner import Runner
from tiletune.nightly.plan import make_plan
from tiletune.nightly.report import conclude
from tiletune.nightly.step import environment_of
from tiletune.settings import Settings
from tiletune.store import Store, open_store
from tiletune.store.db import columns
from tiletune.store.demand.counts import nominal_time_us
from tiletune.store.pool.nightly import Limits

TRACE_SECONDS = 5.0
COMPILE_SECONDS, COMPILE_CORES = 3.0, 8
LAUNCH_SECONDS = 50e-6
CHECK_SECONDS = 0.5
NOISE = 0.05
UB_ELEMENTS = 16384
OLD, NEW = Toolchain("3.2.0", "8.5.0"), Toolchain("3.2.0", "8.5.1")
# The hidden and the head size, and the calls a day of one workload with a single row.
MODELS = {"retired": (5120, 128, 10**9), "steady": (4096, 256, 10**8), "new": (7168, 512, 10**7)}
FAMILIES = (("rms_norm", 0), ("add_rms_norm", 0), ("rms_norm", 1), ("softmax", 1))


class Clock:
    """Only the device's work and the turn of a day move it."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def now(self) -> datetime:
        return datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=self.seconds)

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        with (
            patch.object(time, "monotonic", lambda: self.seconds),
            patch.object(columns, "wall_clock", self.now),
        ):
            yield


class SimulatedHost(Backend, spec=TRACE):
    """Of one night, which starts with no compiled kernel."""

    shares_traces = True

    def __init__(self, toolchain: Toolchain, clock: Clock, draw: random.Random) -> None:
        self.chip, self.toolchain = find_chip(OFFLINE_CHIP), toolchain
        self._clock, self._draw = clock, draw
        self._compiled: set[tuple[Workload, Config]] = set()

    def screen(
        self, workload: Workload, configs: Sequence[Config], deadline: float | None = None
    ) -> list[Verdict]:
        self._compile(workload, configs, deadline)
        overflow = Verdict(Rejection("ub_overflow", "too large"))
        fits = (one == self.default(workload) or _elements(one) <= UB_ELEMENTS for one in configs)
        return [
            Verdict(code_hash=one.key) if fit else overflow for one, fit in zip(configs, fits, strict=True)
        ]

    def check(
        self, workload: Workload, configs: Sequence[Config], deadline: float | None = None
    ) -> list[Rejection | None]:
        self._spend(CHECK_SECONDS * len(configs), deadline)
        return [None] * len(configs)

    def measure(
        self, workload: Workload, subjects: Sequence[Subject], repeats: int, deadline: float | None = None
    ) -> list[Measurement]:
        return self.measure_rows([Request(workload, subjects, repeats, deadline)])[0]

    def measure_rows(self, requests: Sequence[Request]) -> list[list[Measurement]]:
        if requests:
            self._spend(TRACE_SECONDS, requests[0].deadline)
        return [[self._read(one, subject) for subject in one.subjects] for one in requests]

    def versions(self) -> dict[str, str]:
        return {}

    def close(self) -> None:
        pass

    def _read(self, request: Request, subject: Subject) -> Measurement:
        time_us = 1.5 * nominal_time_us(request.workload)
        if isinstance(subject, Config):
            self._compile(request.workload, [subject], request.deadline)
            # Larger tiles are faster, and each toolchain favours its own configs.
            luck = random.Random(f"{self.toolchain} {request.workload.width} {subject.key}").uniform(0.8, 1)
            time_us *= luck * (1 + 500 / _elements(subject))
        self._spend(request.repeats * (LAUNCH_SECONDS + time_us / 1e6), request.deadline)
        return Measurement(tuple(time_us * self._draw.gauss(1, NOISE) for _ in range(request.repeats)))

    def _compile(self, workload: Workload, configs: Sequence[Config], deadline: float | None) -> None:
        new = {(workload.with_rows(1), config) for config in configs} - self._compiled
        self._spend(math.ceil(len(new) / COMPILE_CORES) * COMPILE_SECONDS, deadline)
        self._compiled |= new

    def _spend(self, seconds: float, deadline: float | None) -> None:
        ensure_time_left(deadline)
        self._clock.seconds += seconds


@dataclass(frozen=True)
class Night:
    number: int
    cann: str | None
    seconds: float
    live: int
    """The workloads that were called that day."""
    untuned_before: int
    untuned_after: int
    """Of the live ones, those with no champion for the clients' toolchain."""
    tuned_live: int
    tuned_retired: int
    retired_ahead: int
    """The retired model's tunings that came before a live workload's."""
    timed_live: int
    timed_retired: int
    failed: int
    expired: int
    """Toolchains."""


def workloads_of(model: str, arguments: argparse.Namespace) -> list[Workload]:
    return [
        Workload.create(op, "bf16", (2**power, MODELS[model][size]))
        for op, size in FAMILIES[: arguments.families]
        for power in range(arguments.row_counts)
    ]


def simulate(store: Store, arguments: argparse.Namespace) -> Iterator[Night]:
    clock, draw = Clock(), random.Random(arguments.seed)
    limits = Limits(
        arguments.time_budget, Settings.model_fields["nightly_step_seconds"].default, arguments.trials
    )
    with clock.installed():
        for number in range(1, arguments.nights + 1):
            clock.seconds = number * 86400.0
            host = SimulatedHost(NEW if number >= arguments.upgrade else OLD, clock, draw)
            names = "steady", "new" if number >= arguments.change else "retired"
            live = {workload: name for name in names for workload in workloads_of(name, arguments)}
            untuned = _untuned(store, host, list(live))
            for name in names:
                usages = [_usage(one, host, name, one in untuned, draw) for one in live if live[one] == name]
                store.demand.add(host.chip.name, usages, model=name, toolchain=host.toolchain)

            environment = environment_of(host)
            worker_id = store.workers.register(environment, 0, None, 86400, in_pool=False)
            night = store.nightly.begin(environment, limits, make_plan(host, store, (), limits), worker_id)
            Runner(host, DeviceHealth(host, 0), store, Settings()).run_night(night.id, worker_id)
            report = conclude(store, night)
            assert report
            store.workers.stop(worker_id)
            for problem in report["problems"]:
                print(f"{problem['workload']}: {problem['error']}", file=sys.stderr)

            tuned: list[bool] = []
            timed: list[bool] = []
            for step in store.nightly_steps.close(night.id):
                (timed if step.task.reason == "retime" else tuned).extend(
                    one in live for one in step.results()
                )
            last_live = max((place for place, is_live in enumerate(tuned) if is_live), default=0)
            yield Night(
                number,
                host.toolchain.cann,
                report["used_seconds"],
                len(live),
                len(untuned),
                len(_untuned(store, host, list(live))),
                tuned.count(True),
                tuned.count(False),
                tuned[:last_live].count(False),
                timed.count(True),
                timed.count(False),
                len(report["problems"]),
                len(store.expiry.of(host.chip.name).toolchains),
            )


def _untuned(store: Store, host: Backend, workloads: Sequence[Workload]) -> set[Workload]:
    index = store.served.of(host.chip.name)
    found = {one: index.best(one, Wanted(cann=host.toolchain.cann)) for one in workloads}
    return {workload for workload, best in found.items() if not best or is_stale(best[1])}


def _usage(workload: Workload, host: Backend, model: str, untuned: bool, draw: random.Random) -> Usage:
    calls = math.ceil(MODELS[model][2] / workload.rows * draw.uniform(0.5, 1.5))
    code = host.target(workload.op).kernel_hash
    return Usage(workload, calls, kernel_hash=code, ran="default" if untuned else "measured")


def _elements(config: Config) -> int:
    return int(config["BT"]) * int(config["BLOCK_N"])


def show(nights: Sequence[Night], arguments: argparse.Namespace) -> None:
    print(f"A simulation, with {nights[0].live} live workloads and {arguments.time_budget:,g} s a night.\n")
    print(
        "| Nights | Device s a night | Untuned before | Untuned after | Live tuned | Retired tuned | "
        "of them ahead of live | Live timed | Retired timed | Failed |"
    )
    print("|---|" + "--:|" * 9)
    events = {1: "start", arguments.change: "new model", arguments.upgrade: "upgrade"}
    starts = sorted({one + after for one in events for after in (0, 1) if one + after <= len(nights)})
    for first, end in zip(starts, [*starts[1:], len(nights) + 1], strict=True):
        part = [asdict(night) for night in nights[first - 1 : end - 1]]
        name = (
            f"{first}, {events[first]}"
            if first in events
            else " to ".join(map(str, sorted({first, end - 1})))
        )
        counts = " | ".join(str(sum(one[key] for one in part)) for key in list(part[0])[4:-1])
        print(f"| {name} | {fmean(one['seconds'] for one in part):,.0f} | {counts} |")
    if expired := next((night.number for night in nights if night.expired), None):
        print(f"\nThe old toolchain's champions expired on night {expired}.")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    defaults = Settings.model_fields
    parser.add_argument("--nights", type=int, default=90)
    parser.add_argument("--change", type=int, default=40, help="the first night with the new model")
    parser.add_argument("--upgrade", type=int, default=45, help="the first night with the new CANN")
    parser.add_argument("--families", type=int, default=len(FAMILIES), help="of each model")
    parser.add_argument("--row-counts", type=int, default=14, help="of each family: 1, 2, 4 and so on")
    parser.add_argument("--time-budget", type=float, default=defaults["nightly_budget_seconds"].default)
    parser.add_argument("--trials", type=int, default=defaults["nightly_trials"].default)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args(argv)
    nights = []
    with tempfile.TemporaryDirectory() as folder, open_store(f"sqlite:///{folder}/tiletune.db") as store:
        for night in simulate(store, arguments):
            print(night, file=sys.stderr)
            nights.append(night)
    if arguments.json:
        print(json.dumps({"simulation": True, "nights": [asdict(night) for night in nights]}, indent=2))
    else:
        show(nights, arguments)
    return int(any(night.untuned_after for night in nights))


if __name__ == "__main__":
    sys.exit(main())
