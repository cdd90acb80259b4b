"""Tunes the forward norms and softmaxes of Liger, fla-core and FlagGems, unedited, and patches a copy.

`make .peer-kernels/flag_gems` installs them. The gains are those of the patched copy over the original, at a
decode and a prefill row count at which nothing was tuned. Every time is an estimate from the compiled code,
which leaves out the host's cost of a launch. Under triton-ascend 3.6, its own autotuner is compared too.
"""

import argparse
import ast
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from ascend_autotuner import compare_with_autotuner
from check_peers import PACKAGES, PEERS, PROGRAM
from peer_launchers import cases

from tiletune.core.triton_release import Release, installed
from tiletune.launchers.found_records import Records

RECORDED_ROWS = 6
REPEATS = (
    "liger.weighted",
    "fla.rms",
    "fla.group",
    "gems.softmax_of",
    "gems.smoothed",
    "gems.cross_entropy_of",
)
"""Further calls of a launcher that another call reaches. So are all vector norms but one."""
Launcher = tuple[str, str]
"""A file within the peers' folder, and a function's name."""


@dataclass
class Run:
    folder: Path
    """Holds the copy of the packages, and the database."""
    chip: str
    width: int
    names: list[str]

    def program(self, rows: int) -> str:
        words = [sys.executable, PROGRAM, self.folder / "results.json", f"{rows}x{self.width}", *self.names]
        return shlex.join(map(str, [*words, "--forward"]))

    def tiletune(self, *arguments: str) -> str:
        start, command = time.monotonic(), [sys.executable, "-m", "tiletune", *arguments, "--chip", self.chip]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout
        print(f"`{arguments[0]}` took {time.monotonic() - start:.0f} s.", flush=True)
        return output

    def check(self, rows: int) -> tuple[dict[Launcher, float], dict[str, str]]:
        """Each launcher's estimated time over all of its calls, and how each call compares with PyTorch."""
        times: dict[Launcher, float] = defaultdict(float)
        for one in json.loads(self.tiletune("check", "--run", self.program(rows), "--json")):
            if not one["autotune_trial"]:
                times[self._launcher_at(one["location"])] += one["estimate_us"] or float("nan")
        return times, json.loads((self.folder / "results.json").read_text())

    def tuned(self, results: list[dict[str, Any]]) -> set[Launcher]:
        """Those with a call that was tuned over the range."""
        records = Records(str(self.folder / "tiletune.db")).load()
        counts = Counter(one["op"] for one in results if one["max_rows"] > one["min_rows"])
        codes = [records[op].origin.code for op in counts if counts[op] > 1]
        return {(self._within(one.file or ""), one.qualified_name.rpartition(".")[2]) for one in codes}

    def _launcher_at(self, location: str) -> Launcher:
        file, _, line = location.rpartition(":")
        functions = (
            one for one in ast.walk(ast.parse(Path(file).read_bytes())) if isinstance(one, ast.FunctionDef)
        )
        around = [one.name for one in functions if one.lineno <= int(line) <= (one.end_lineno or 0)]
        return self._within(file), around[-1]

    def _within(self, file: str) -> str:
        return str(Path(file).resolve().relative_to(self.folder))


def one_call_of_each(names: list[str]) -> list[str]:
    chosen = (
        name for name in cases(1, 1) if name.startswith(tuple(names) or "") and not name.startswith(REPEATS)
    )
    return [name for name in chosen if "vector_norm" not in name or name.endswith("(2, rows)")]


def report(
    tuned: set[Launcher], before: list[dict[Launcher, float]], after: list[dict[Launcher, float]]
) -> None:
    print("| Launcher | Tuned | Decode: shipped, us | Gain | Prefill: shipped, us | Gain |")
    print("|---|---|--:|--:|--:|--:|")
    launchers = list(before[0])
    gains: list[list[float]] = [[] for _ in before]
    for launcher in launchers:
        cells = [
            f"{launcher[0].partition('/')[0]} {Path(launcher[0]).stem}.{launcher[1]}",
            "yes" if launcher in tuned else "no",
        ]
        for shipped, patched, some in zip(before, after, gains, strict=True):
            if (gain := shipped[launcher] / patched[launcher]) > 0:
                some.append(gain)
            cells += [f"{shipped[launcher]:.1f}", f"{gain:.2f}"] if gain > 0 else ["no estimate", ""]
        print(f"| {' | '.join(cells)} |")
    print(f"Tuned over the range: {len(tuned & {*launchers})} of {len(launchers)} launchers.")
    for size, some in zip(("decode", "prefill"), gains, strict=True):
        spread = f"{min(some):.2f} to {max(some):.2f}"
        print(
            f"Estimated gain at {size}: {geometric_mean(some):.2f} (geometric mean of {len(some)}, {spread})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="Only the calls that start with these, such as fla.l2norm.")
    parser.add_argument("--chip", default="Ascend910_9382")
    parser.add_argument("--width", type=int, default=1024)
    parser.add_argument("--rows", default="16..1024")
    parser.add_argument("--at", type=int, nargs=2, default=[24, 900], metavar=("DECODE", "PREFILL"))
    parser.add_argument("--keep", type=Path, help="A new folder for the patch, the copy and the database.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run = Run(
            Path(given.keep or scratch).resolve(), given.chip, given.width, one_call_of_each(given.names)
        )
        for package in PACKAGES.values():
            shutil.copytree(
                PEERS / package, run.folder / package, ignore=shutil.ignore_patterns("__pycache__")
            )
        path = filter(None, [str(run.folder), str(PEERS), os.environ.get("PYTHONPATH")])
        database = f"sqlite:///{run.folder}/tiletune.db"
        os.environ.update(PYTHONPATH=os.pathsep.join(path), TILETUNE_DATABASE_URL=database)

        before = [run.check(rows) for rows in given.at]
        program = run.program(RECORDED_ROWS)
        results = json.loads(run.tiletune("tune", "--run", program, "--rows", given.rows, "--json"))
        (run.folder / "champions.json").write_text(json.dumps(results))
        run.tiletune("patch", "--allow-estimates", "-o", str(diff := run.folder / "tuned.diff"))
        if installed() is Release.ASCEND_3_6:
            compare_with_autotuner(program, given.chip, results)
        subprocess.run(["patch", "-p1", "--quiet", "-i", diff], cwd=run.folder, check=True)
        after = [run.check(rows) for rows in given.at]
        report(run.tuned(results), [times for times, _ in before], [times for times, _ in after])
    for (_, shipped), (_, patched) in zip(before, after, strict=True):
        for call, result in patched.items():
            if result != "ok":
                who = "only after the patch" if shipped[call] == "ok" else "also as shipped"
                print(f"Differs from PyTorch, {who}: {call}: {' '.join(result.split())[:200]}")
        print(
            f"Calls that match PyTorch after the patch: {[*patched.values()].count('ok')} of {len(patched)}."
        )


if __name__ == "__main__":
    main()
