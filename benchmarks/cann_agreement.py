"""How often the verdicts that are inferred for CANN 8.5 and 9.0 are those of their real compilers.

    python benchmarks/cann_agreement.py --real real.json
    PYTHONPATH=.latest-triton-ascend python benchmarks/cann_agreement.py --real real.json

It needs `make compilers` and `make .peer-kernels/flag_gems`. The first run, under triton-ascend 3.2, writes
the real verdicts to the file, and later runs read it. The sample is of launches that take over half of the
UB: the peers' and our defaults, each also with a larger tile.
"""

import argparse
import json
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median
from unittest.mock import patch

from tiletune.compiler.cann import COMPILERS
from tiletune.compiler.screen import Screen
from tiletune.core.chips import OFFLINE_CHIP, find_chip
from tiletune.launchers.programs.launches import find_launches
from tiletune.operators.protocol import tunable_of
from tiletune.operators.request import KernelRequest, triton_type
from tiletune.tuner.suite import load_suite

ROOT = Path(__file__).resolve().parents[1]
CHIP = find_chip(OFFLINE_CHIP)
Needs = dict[str, dict[str, int]]
"""For each launch, the bytes that it needs under each release where it overflows."""


def peers_launches(shapes: str) -> list[KernelRequest]:
    path = os.pathsep.join(filter(None, [str(ROOT / ".peer-kernels"), os.environ.get("PYTHONPATH")]))
    with tempfile.TemporaryDirectory() as folder:
        program = [sys.executable, str(ROOT / "benchmarks/peer_launchers.py"), f"{folder}/out.json", shapes]
        command = shlex.join(["env", f"PYTHONPATH={path}", *program])
        return [
            one.request for one in find_launches(f"{command} >/dev/null 2>&1", CHIP.name, False, {}).launches
        ]


def our_launches(every: int) -> Iterator[KernelRequest]:
    for workload in load_suite("models")[::-every]:
        operator = tunable_of(workload.op)
        yield operator.requests(workload, operator.default(workload, CHIP), CHIP)[0]


def with_larger_tile(request: KernelRequest) -> KernelRequest:
    """Half as large again where a tile may have any size, and else twice."""
    for name, value in request.arguments.items():
        if name in request.constexprs and type(value) is int and re.search(r"BLOCK|TILE|^B[TD]$", name):
            larger = value * 2 if request.source else value * 3 // 2 + 1
            return replace(request, arguments={**request.arguments, name: larger})
    return request


def name_of(request: KernelRequest) -> str:
    """The same under each release of triton-ascend."""
    values = request.arguments.items()
    shown = (
        f"{name}={value if name in request.constexprs else triton_type(value)}" for name, value in values
    )
    return f"{request.name}({', '.join(shown)})"


def needs_of(requests: list[KernelRequest]) -> Needs:
    with Screen(CHIP, every_cann=True) as screen:
        build = screen.compile(requests)
    return {name_of(request): dict(one.overflows) for request, one in build if one.verdict.ub_bytes}


def real_needs(requests: list[KernelRequest]) -> Needs:
    with Screen(CHIP) as screen:
        large = [
            one for one, made in screen.compile(requests) if (made.verdict.ub_bytes or 0) > CHIP.ub_bytes / 2
        ]
    with patch.dict(os.environ, {COMPILERS: str(ROOT / ".compilers")}):
        return needs_of(large)


def report(real: Needs, inferred: Needs) -> None:
    print("| CANN | Launches | Overflow | Missed | False alarms | Same figure | Median error of the others |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    wrong = []
    for cann in ("8.5", "9.0", "9.1"):
        pairs = {name: (real[name].get(cann), inferred[name].get(cann)) for name in inferred}
        missed = [name for name, (true, told) in pairs.items() if true and not told]
        alarms = [name for name, (true, told) in pairs.items() if told and not true]
        errors = [abs(told / true - 1) for true, told in pairs.values() if true and told]
        off = [one for one in errors if one]
        counts = len(pairs), len(errors) + len(missed), len(missed), len(alarms), len(errors) - len(off)
        print(f"| {cann} | {' | '.join(map(str, counts))} | {f'{median(off):.0%}' if off else ''} |")
        wrong += [f"{cann} {name[:60]}: real and inferred {pairs[name]}" for name in missed + alarms]
    print(*wrong, sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--real", type=Path, required=True, metavar="FILE")
    parser.add_argument("--shapes", default="8x7168")
    parser.add_argument("--every", type=int, default=7, metavar="N", help="take every Nth of our workloads")
    arguments = parser.parse_args()
    given = [*peers_launches(arguments.shapes), *our_launches(arguments.every)]
    requests = {name_of(one): one for request in given for one in (request, with_larger_tile(request))}
    if not arguments.real.exists():
        arguments.real.write_text(json.dumps(real_needs(list(requests.values()))))
    real = json.loads(arguments.real.read_text())
    report(real, needs_of([request for name, request in requests.items() if name in real]))


if __name__ == "__main__":
    main()
