"""Compile the default config of every workload in a suite, for one chip of each family.

    python benchmarks/check_defaults.py [--suite models] [--chip SOC]... [--op OP]...

Exit status 1 if one does not fit, or loops over single elements other than to gather labels.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence

from tiletune.compiler.screen import Screen
from tiletune.core.chips import find_chip
from tiletune.core.results import Verdict
from tiletune.core.workload import Workload
from tiletune.kernels.operator import load_operator
from tiletune.tuner.suite import load_suite

CHIPS = ("Ascend910B3", "Ascend910_9382", "Ascend950PR_9599")
LABEL_GATHERS = ("nll_loss", "sparse_softmax_cross_entropy")


def default_verdicts(workloads: Sequence[Workload], chip: str) -> Iterator[tuple[Workload, Verdict]]:
    with Screen(find_chip(chip)) as screen:
        for workload in workloads:
            yield (
                workload,
                screen.screen(workload, [load_operator(workload.op).default(workload, screen.chip)])[0],
            )


def fault(workload: Workload, verdict: Verdict) -> str | None:
    if verdict.rejection:
        return str(verdict.rejection)
    return (
        "has a per-element scalar loop"
        if verdict.scalar_fallback and workload.op not in LABEL_GATHERS
        else None
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--suite", default="models")
    parser.add_argument("--chip", action="append")
    parser.add_argument("--op", action="append")
    arguments = parser.parse_args()
    workloads = [one for one in load_suite(arguments.suite) if one.op in (arguments.op or [one.op])]
    faults = 0
    for chip in arguments.chip or CHIPS:
        double_buffered = 0
        for workload, verdict in default_verdicts(workloads, chip):
            double_buffered += bool(verdict.multibuffer)
            if problem := fault(workload, verdict):
                faults += 1
                print(f"FAULT {chip} {workload}: {problem}", flush=True)
            elif not verdict.multibuffer:
                print(f"single-buffered {chip} {workload}", flush=True)
        print(f"{chip}: {len(workloads)} workloads, {double_buffered} double-buffered", flush=True)
    print(f"{faults} faults")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
