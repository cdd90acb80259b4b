"""Times the commands that a user waits for, with no device, on a small input and on ten times its rows.

Each size starts with an empty database and an empty compile cache. The exit status is 1 if a command fails.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

PROGRAM = Path(__file__).resolve().with_name("range_launchers.py")
CHIP = "--chip", "910B3"


def commands(rows: int, width: int, factor: int, folder: Path) -> Iterator[tuple[str, list[str]]]:
    def program(rows: int) -> str:
        return shlex.join([sys.executable, str(PROGRAM), "centre", str(rows), str(width)])

    quick = (files("tiletune.tuner") / "shipped" / "quick.toml").read_text()
    (suite := folder / "quick.toml").write_text(
        re.sub(r'"(\d+)x', lambda one: f'"{int(one[1]) * factor}x', quick)
    )
    yield "--help", ["--help"]
    yield "check --run", ["check", "--run", program(rows * factor), *CHIP]
    yield "tune --run", ["tune", "--run", program(8), "--rows", f"1..{rows * factor}", *CHIP]
    yield "patch", ["patch", "--allow-estimates", "-o", str(folder / "tuned.diff")]
    yield "tune --suite quick", ["tune", "--suite", str(suite), *CHIP]


def seconds(rows: int, width: int, factor: int, only: list[str]) -> dict[str, float]:
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"TILETUNE_DATABASE_URL": f"sqlite:///{folder}/t.db", "TILETUNE_CACHE_DIR": folder}
        for name, words in commands(rows, width, factor, Path(folder)):
            if not only or name in only:
                start, command = time.perf_counter(), [sys.executable, "-m", "tiletune", *words]
                done = subprocess.run(command, env=env, capture_output=True, text=True)
                found[name] = time.perf_counter() - start
                if done.returncode:
                    sys.exit(f"`tiletune {name}` failed:\n{done.stderr}")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=800)
    parser.add_argument("--width", type=int, default=512)
    parser.add_argument("--only", action="append", default=[], help="Such as 'tune --run'. Repeatable.")
    given = parser.parse_args()
    small, large = (seconds(given.rows, given.width, factor, given.only) for factor in (1, 10))
    print("| Command | Small, s | Ten times the rows, s | Ratio |\n|---|--:|--:|--:|")
    for name in small:
        print(f"| `{name}` | {small[name]:.1f} | {large[name]:.1f} | {large[name] / small[name]:.1f} |")


if __name__ == "__main__":
    main()
