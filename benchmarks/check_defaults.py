"""Compile the default config of every workload in a suite, under each compiler, for a chip of each family.

    python benchmarks/check_defaults.py [--suite models] [--compiler VERSION]... [--chip SOC]... [--op OP]...
    python benchmarks/check_defaults.py --champions [--suite models] [--chip SOC]... [--op OP]...

`make compilers` installs the older compilers; triton-ascend 3.6 uses only its own. Exit status 1 if a default
does not fit, or loops over single elements other than to gather labels. It also compares each older
compiler's estimates with the newest's.

`--champions` instead tunes each workload offline, in a throwaway database, and fails if a default's estimate
is more than 1.25 times its champion's.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from statistics import median

from tiletune.backends.estimating import estimate_of
from tiletune.backends.offline import OfflineBackend
from tiletune.compiler.screen import Screen
from tiletune.core.chips import OFFLINE_CHIP, Chip, find_chip
from tiletune.core.config import Config
from tiletune.core.errors import HostError
from tiletune.core.results import Rejection, Verdict
from tiletune.core.target import package_version
from tiletune.core.triton_release import Release, installed
from tiletune.core.workload import Workload
from tiletune.kernels.operator import load_operator
from tiletune.store import open_store
from tiletune.tuner.budget import Budget
from tiletune.tuner.suite import load_suite
from tiletune.tuner.tune import tune

CHIPS = ("Ascend910B3", "Ascend910_9382", "Ascend950PR_9599")
BUNDLED = "bundled"
COMPILERS = (BUNDLED,) if installed() is Release.ASCEND_3_6 else ("1.2.0", "1.1.0", "1.0.0")
MOST_OVER_CHAMPION = 1.25
LABEL_GATHERS = ("nll_loss", "sparse_softmax_cross_entropy")


@contextmanager
def using_compiler(version: str) -> Iterator[None]:
    """Put that release of ascendnpu-ir ahead of the installed one, here and in child processes."""
    folder = str(Path(__file__).resolve().parents[1] / ".compilers" / version)
    sys.path.insert(0, folder)
    try:
        if version not in (BUNDLED, package_version("ascendnpu-ir")):
            raise HostError(f"ascendnpu-ir {version} is not installed: run `make compilers`")
        yield
    finally:
        sys.path.remove(folder)


def default_verdicts(workloads: Sequence[Workload], screen: Screen) -> dict[Workload, Verdict]:
    defaults = {one: load_operator(one.op).default(one, screen.chip) for one in workloads}
    screen.compile_ahead(defaults)
    return {one: screen.screen(one, [config])[0] for one, config in defaults.items()}


def default_estimates(workloads: Sequence[Workload], screen: Screen) -> dict[Workload, float]:
    """Of the workloads that have one."""
    builds = {one: screen.build(one, [load_operator(one.op).default(one, screen.chip)]) for one in workloads}
    times = {one: estimate_of(build, screen.chip).time_us for one, (build,) in builds.items()}
    return {one: time for one, time in times.items() if time}


def agreement(estimates: dict[Workload, float], newest: dict[Workload, float]) -> str:
    ratios = sorted(time / newest[one] for one, time in estimates.items() if one in newest)
    if not ratios:
        return f"{len(estimates)} estimates"
    close = sum(abs(ratio - 1) <= 0.05 for ratio in ratios)
    return (
        f"estimates {ratios[0]:.2f} to {ratios[-1]:.2f} times those under {COMPILERS[0]}, {close} within 5%"
    )


def fault(workload: Workload, verdict: Verdict) -> str | None:
    if verdict.rejection:
        return str(verdict.rejection)
    return (
        "has a per-element scalar loop"
        if verdict.scalar_fallback and workload.op not in LABEL_GATHERS
        else None
    )


class UncheckedBackend(OfflineBackend):
    """Output checks are slow, and leaving them out can only make a champion faster."""

    def check(
        self, workload: Workload, configs: Sequence[Config], deadline: float | None = None
    ) -> list[Rejection | None]:
        return [None] * len(configs)


def slow_defaults(workloads: Sequence[Workload], chip: Chip, trials: int) -> int:
    ratios = []
    with (
        UncheckedBackend(chip) as backend,
        tempfile.TemporaryDirectory() as folder,
        open_store(f"sqlite:///{folder}/tiletune.db") as store,
    ):
        for workload in workloads:
            champion = tune(workload, backend, store, Budget(trials)).champion
            configs = [champion.default_config, champion.config]
            default, best = (one.time_us or 0 for one in backend.measure(workload, configs, 1))
            ratios.append(default / best)
            print(f"{ratios[-1]:.2f} {workload}: {champion.config.key}", flush=True)
    print(
        f"{chip.name}: default over champion, estimated: median {median(ratios):.2f}, worst {max(ratios):.2f}"
    )
    return sum(ratio > MOST_OVER_CHAMPION for ratio in ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--suite", default="models")
    parser.add_argument("--compiler", action="append")
    parser.add_argument("--chip", action="append")
    parser.add_argument("--op", action="append")
    parser.add_argument("--champions", action="store_true")
    parser.add_argument("--trials", default=30, type=int)
    parser.add_argument("--every", default=1, type=int, metavar="N", help="take each operator's every Nth")
    arguments = parser.parse_args()
    suite = load_suite(arguments.suite)
    workloads = [
        workload
        for op in dict.fromkeys(one.op for one in suite if one.op in (arguments.op or [one.op]))
        # From the end, where the largest are.
        for workload in [one for one in suite if one.op == op][:: -arguments.every]
    ]
    if arguments.champions:
        chips = map(find_chip, arguments.chip or [OFFLINE_CHIP])
        sys.exit(bool(sum(slow_defaults(workloads, chip, arguments.trials) for chip in chips)))
    faults = 0
    newest: dict[str, dict[Workload, float]] = {}
    for version, name in product(arguments.compiler or COMPILERS, arguments.chip or CHIPS):
        chip, label = find_chip(name), f"{version} {name}"
        if chip.family == "950" and version == "1.0.0":
            print(f"{label}: skipped, since this compiler predates the chip")
            continue
        with using_compiler(version), Screen(chip) as screen:
            verdicts = default_verdicts(workloads, screen)
            estimates = default_estimates(workloads, screen)
        for workload, verdict in verdicts.items():
            if problem := fault(workload, verdict):
                faults += 1
                print(f"FAULT {label} {workload}: {problem}")
            elif not verdict.multibuffer:
                print(f"single-buffered {label} {workload}")
        double_buffered = sum(bool(verdict.multibuffer) for verdict in verdicts.values())
        print(f"{label}: {len(workloads)} workloads, {double_buffered} double-buffered")
        print(f"{label}: {agreement(estimates, newest.get(name, {}))}", flush=True)
        if version == COMPILERS[0]:
            newest[name] = estimates
    print(f"{faults} faults")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
