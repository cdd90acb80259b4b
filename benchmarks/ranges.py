"""How good the configs are that a tuned range of rows is served, by estimate and with no device.

    python benchmarks/ranges.py [OP:A..BxN]... [--samples 12] [--json]

OP is a built-in operator, or a launcher of `range_launchers.py`. Each range is tuned offline in an empty
database. At seeded random row counts, what is then served is compared with every candidate there and with the
default. Half of them are uniform over the rows, and half over the doublings. The comparison with the default
is repeated at more row counts, and on both sides of each breakpoint. Exit status 1 if an aim is missed.
"""

import argparse
import contextlib
import json
import math
import random
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from tiletune.backends.base import Backend
from tiletune.backends.offline import OfflineBackend
from tiletune.cli.program_calls import calls_of_program
from tiletune.cli.program_flags import ProgramOptions
from tiletune.core.chips import find_chip
from tiletune.core.config import Config
from tiletune.core.row_ranges import TOLERANCE
from tiletune.core.values import parse_shape_range
from tiletune.core.workload import Workload
from tiletune.launchers.calls import call_cache
from tiletune.store import Store, open_store
from tiletune.tuner.groups import Group, group_of
from tiletune.tuner.ranges import tune_rows
from tiletune.tuner.search.space import Space

AIM = 1.02
LAUNCHERS = ("swiglu_norm", "centre")
CASES = (
    "layer_norm:256..4096x768",
    "layer_norm_grad:512..4096x512",
    "rms_norm:1..8192x2560",
    "swiglu_norm:8..2048x256",
    "centre:8..2048x512",
)
_MORE_SAMPLES = 200


@contextlib.contextmanager
def group_for(case: str, backend: Backend, store: Store) -> Iterator[Group]:
    op, shape = case.split(":")
    if op not in LAUNCHERS:
        yield group_of(op, "bf16", shape, {})
        return
    first, last, width = parse_shape_range(shape)
    program = Path(__file__).with_name("range_launchers.py")
    options = ProgramOptions(
        shlex.join(map(str, (sys.executable, program, op, 50, width))), (), {}, (first, last)
    )
    with (
        call_cache.scratch(keeps_nothing=False),
        calls_of_program(options, backend, store, None, False, True) as calls,
    ):
        yield calls.prepare(calls.families[0]).group


def random_rows(first: int, last: int, count: int, seed: str) -> list[int]:
    draw = random.Random(seed)
    by_doubling = [round(first * (last / first) ** draw.random()) for _ in range(count // 2)]
    return [*by_doubling, *(draw.randint(first, last) for _ in range(count - count // 2))]


def judge(group: Group, backend: Backend, store: Store, samples: int) -> dict[str, float]:
    start = time.monotonic()
    results = tune_rows(group, backend, store)
    seconds, whole = time.monotonic() - start, results[0].whole_range
    assert whole is not None
    first, last = group[0].rows, group[-1].rows

    def fastest(workload: Workload, configs: list[Config]) -> float:
        return min(one.time_us or math.inf for one in backend.estimate(workload, configs))

    def served(workload: Workload) -> float:
        match = store.champions.best(workload, backend.chip.name, allow_estimates=True)
        return fastest(workload, [match.champion.config if match else backend.default(workload)])

    def over_default(rows: int) -> float:
        workload = group[0].with_rows(rows)
        return served(workload) / fastest(workload, [backend.default(workload)])

    swept = map(group[0].with_rows, random_rows(first, last, samples, f"sweep {group[0]}"))
    over_best = [served(one) / fastest(one, Space(one, backend.chip).configs) for one in swept]
    drawn = [over_default(rows) for rows in random_rows(first, last, _MORE_SAMPLES, f"default {group[0]}")]
    edges = [
        over_default(max(rows + step, 1)) for ends, _ in whole.pieces for rows in ends for step in (-1, 0, 1)
    ]
    unserved = sum(high - low + 1 for (low, high), config in whole.pieces if config is None)
    return {
        "mean_over_best": fmean(over_best),
        "worst_over_best": max(over_best),
        "mean_over_default": fmean(drawn),
        "worst_over_default": max(*drawn, *edges),
        "share_served": 1 - unserved / (last - first + 1),
        "compiles": whole.compiles,
        "default_compiles": whole.default_compiles,
        "champions": len(results),
        "seconds": round(seconds),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES, metavar="OP:A..BxN")
    parser.add_argument("--samples", type=int, default=12, help="the row counts that get a full sweep")
    parser.add_argument("--chip", default="Ascend910B3")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    report = {}
    for case in arguments.cases:
        with (
            tempfile.TemporaryDirectory() as folder,
            open_store(f"sqlite:///{folder}/tiletune.db") as store,
            OfflineBackend(find_chip(arguments.chip)) as backend,
            group_for(case, backend, store) as group,
        ):
            report[case] = judge(group, backend, store, arguments.samples)
    if arguments.json:
        print(json.dumps({"source": "estimate", "ranges": report}, indent=2))
    else:
        columns = list(next(iter(report.values())))
        print("Ratios of estimated times.\n")
        print(f"| Range | {' | '.join(columns).replace('_', ' ')} |\n|---|{'--:|' * len(columns)}")
        for case, row in report.items():
            cells = (f"{one:.3f}" if isinstance(one, float) else str(one) for one in row.values())
            print(f"| {case} | {' | '.join(cells)} |")
    return any(
        one["mean_over_best"] > AIM or one["worst_over_default"] > TOLERANCE for one in report.values()
    )


if __name__ == "__main__":
    sys.exit(main())
