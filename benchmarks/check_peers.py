"""Runs `tiletune check --run` on the Ascend norms and softmaxes of Liger, fla-core and FlagGems, unedited.

`make .peer-kernels/flag_gems` installs them. The widths are chosen to reach each launcher's other kernels.
"""

import argparse
import ast
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

PEERS = Path(__file__).resolve().parents[1] / ".peer-kernels"
PROGRAM = Path(__file__).resolve().with_name("peer_launchers.py")
PACKAGES = {"liger": "liger_kernel", "fla": "fla", "gems": "flag_gems"}
Launch = dict[str, Any]


def with_peers() -> str:
    """A PYTHONPATH."""
    return os.pathsep.join(filter(None, [str(PEERS), os.environ.get("PYTHONPATH")]))


def check(shapes: str, names: list[str], chip: str) -> tuple[dict[str, str], list[Launch]]:
    """How each call compared with PyTorch, and the report of `check --run`."""
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.json")
        words = [
            "env",
            f"PYTHONPATH={with_peers()}",
            sys.executable,
            str(PROGRAM),
            str(results),
            shapes,
            *names,
        ]
        command = [sys.executable, "-m", "tiletune", "check", "--run", shlex.join(words), "--chip", chip]
        report = subprocess.run([*command, "--json"], stdout=subprocess.PIPE, check=False).stdout
        if not results.exists():
            sys.exit("No launcher was called.")
        return json.loads(results.read_text()), json.loads(report)


def unlaunched(launches: list[Launch]) -> list[str]:
    """The kernels that were not reached, in the files of those that were."""
    names = []
    for file in sorted({one["definition"].rpartition(":")[0] for one in launches}):
        tree = ast.parse(Path(file).read_text())
        jitted = {
            node.name
            for node in tree.body
            if isinstance(node, ast.FunctionDef) and "jit" in "".join(map(ast.unparse, node.decorator_list))
        }
        helpers = {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
        names += sorted(jitted - helpers - {one["kernel"] for one in launches})
    return names


def report(results: dict[str, str], launches: list[Launch]) -> None:
    print("| Project | Calls | Match PyTorch | Kernels | Launches | Fit | Overflow | Do not compile |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for name, package in PACKAGES.items():
        calls = [result for call, result in results.items() if call.startswith(name)]
        own = [one for one in launches if one["definition"].startswith(f"{PEERS / package}/")]
        causes = Counter(one["cause"] for one in own)
        verdicts = causes[None], causes["ub_overflow"], len(own) - causes[None] - causes["ub_overflow"]
        counts = len(calls), calls.count("ok"), len({one["definition"] for one in own}), len(own), *verdicts
        print(f"| {package} | {' | '.join(map(str, counts))} |")
    problems = [f"{call}: {result}" for call, result in results.items() if result != "ok"]
    for one in launches:
        for found in one["findings"]:
            place = found["location"].removeprefix(f"{PEERS}/")
            problems.append(
                f"{found['severity']}: {found['kind']}: {one['kernel']}: {place}: {found['message']}"
            )
        if one["interpreter_error"]:
            problems.append(f"{one['kernel']} {one['config']}: {one['interpreter_error']}")
    for problem in dict.fromkeys(problems):
        print(" ".join(problem.split())[:400])
    print("Not launched:", ", ".join(unlaunched(launches)) or "none")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="Only the calls that start with these, such as fla.l2norm.")
    parser.add_argument("--shapes", default="6x256,6x5120,2x32768")
    parser.add_argument("--chip", default="Ascend910_9382")
    parser.add_argument("--save", type=Path, help="Keep the whole report in this JSON file.")
    arguments = parser.parse_args()
    results, launches = check(arguments.shapes, arguments.names, arguments.chip)
    if arguments.save:
        arguments.save.write_text(json.dumps({"results": results, "launches": launches}, indent=1))
    report(results, launches)


if __name__ == "__main__":
    main()
