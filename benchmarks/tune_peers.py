"""Tunes Ascend kernels of Liger, fla-core and FlagGems, and tabulates the gain over what they ship.

`make .peer-kernels/flag_gems` installs them, and `peer_kernels.py` has the launchers. Without an NPU every
time is an estimate from the compiled code, which leaves out the host's cost of a launch.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from check_peers import with_peers

PROGRAM = Path(__file__).resolve().with_name("peer_kernels.py")


def tune(names: list[str], options: list[str]) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        settings = {"PYTHONPATH": with_peers(), "TILETUNE_DATABASE_URL": f"sqlite:///{folder}/tiletune.db"}
        program = shlex.join([sys.executable, str(PROGRAM), *names])
        command = [sys.executable, "-m", "tiletune", "tune", "--run", program, "--json", *options]
        done = subprocess.run(command, env=os.environ | settings, stdout=subprocess.PIPE, check=True)
    return list(json.loads(done.stdout))


def report(results: list[dict[str, Any]]) -> None:
    print("| Launcher | Shape | Source | Shipped, us | Tuned, us | Gain | Champion |")
    print("|---|---|---|--:|--:|--:|---|")
    gains = []
    for one in results:
        shipped, gain = "does not fit", ""
        if one["default_time_us"]:
            gains.append(one["default_time_us"] / one["time_us"])
            shipped, gain = f"{one['default_time_us']:.1f}", f"{gains[-1]:.2f}x"
        config = ", ".join(f"{name}={value}" for name, value in one["config"].items())
        shape = "x".join(map(str, one["shape"]))
        cells = one["op"], shape, one["source"], shipped, f"{one['time_us']:.1f}", gain, config
        print(f"| {' | '.join(cells)} |")
    if gains:
        print(f"Geometric mean of the gains: {geometric_mean(gains):.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `tiletune tune`.")
    parser.add_argument("--only", nargs="+", default=[], help="Launchers, such as fla_l2norm.")
    arguments, others = parser.parse_known_args()
    report(tune(arguments.only, others))
